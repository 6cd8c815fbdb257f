//! The rules for GitHub and Slack. A request becomes an ordinary ticket, and whatever goes back is
//! an errand: an intent that is durable first, then an outcome.

pub(crate) mod errand;
pub(crate) mod handoff;
pub(crate) mod markup;
pub(crate) mod proposal;
pub(crate) mod provenance;
mod publish;
pub(crate) mod pull;
mod review;
pub(crate) mod thread;

use assize_projections::event::{
    Outcome, Request, RunEnd, RunEvent, SystemEvent, Task, TicketEvent, Wait,
};
use assize_projections::ids::{RunId, Seq};
use assize_projections::run::Run;

use super::Draft;
use crate::answer::Answer;
use crate::input::News;
use crate::text::clip;

/// The subject of a problem with the tickets that requests should become.
const REGISTRATION: &str = "tickets";
const PROBLEM_LIMIT: usize = 1024;

pub(super) fn hear(draft: &mut Draft, news: &News) {
    match news {
        News::ErrandAnswered { id, answer } => errand::answered(draft, id, answer),
        News::PullRequestSeen(sighting) => pull::seen(draft, sighting),
        News::PullRequestMoved { run, reason } => {
            // Once the run has concluded, its errands look for themselves.
            if draft.state.run(run).is_some_and(|run| run.conclusion.is_none()) {
                pull::lapse(draft, None, run, reason);
            }
        }
        News::FooterAmiss { ticket, mark, review } => {
            provenance::stamp(draft, None, ticket, mark, *review);
        }
        News::ProposalDecided { run, head, fate } => _ = proposal::decided(draft, run, head, fate),
        News::MessageSeen(message) => _ = thread::heard(draft, message),
        News::ChannelRead { channel, through } => {
            if draft.state.errands.cursors.get(channel).is_some_and(|cursor| cursor < through) {
                let (channel, through) = (channel.clone(), through.clone());
                draft.emit_system(SystemEvent::ChannelRead { channel, through });
            }
        }
        News::ServiceChecked { subject, problem } => note(draft, subject, problem.as_deref()),
    }
}

/// Records a problem when it appears, changes or goes.
fn note(draft: &mut Draft, subject: &str, problem: Option<&str>) {
    let problem = problem.map(|problem| clip(problem, PROBLEM_LIMIT).into_owned());
    if draft.state.errands.problems.get(subject) != problem.as_ref() {
        draft.emit_system(SystemEvent::ServiceChecked { subject: subject.into(), problem });
    }
}

/// Nobody is at a terminal to hear that a request could not become a ticket, so `show` says it.
fn note_registration(draft: &mut Draft, answer: &Answer) {
    note(draft, REGISTRATION, answer.as_ref().err().map(|refusal| &*refusal.message));
}

/// Records a step of a run, with the errands that come of it.
pub(super) fn step(draft: &mut Draft, cause: Option<Seq>, id: &RunId, event: RunEvent) -> Seq {
    if let RunEvent::RunFinished(end) = event {
        return finish(draft, cause, id, end);
    }
    let task: fn(&Draft, &RunId) -> Option<Task> = match event {
        RunEvent::TicketClaimed(_) => preflight,
        RunEvent::RunWaiting(Wait::PullRequest { .. }) => proposal::task,
        _ => |_, _| None,
    };
    let seq = draft.emit_run(cause, id, event);
    if let Some(task) = task(draft, id) {
        errand::hold_run(draft, seq, &id.ticket, task);
    }
    seq
}

/// What must be known before any model is paid for.
fn preflight(draft: &Draft, id: &RunId) -> Option<Task> {
    let run = draft.state.run(id).filter(|run| run.has_worktree())?;
    if run.claim.pull().is_some() {
        return Some(Task::Fetch);
    }
    let repository = draft.state.snapshot_of(&run.claim)?.1.proposes_to()?;
    Some(Task::CheckAccess { repository: repository.into() })
}

/// A run that owes an answer first concludes, and finishes only once the answer is out. One that
/// was told to end waits for nothing.
fn finish(draft: &mut Draft, cause: Option<Seq>, id: &RunId, mut end: RunEnd) -> Seq {
    let lapsed = draft.state.errands.dealings(&id.ticket).lapsed.clone();
    let mut parting = None;
    // The run that takes over from one that is handed back will answer in its place.
    let answers = |run: &&Run| {
        run.conclusion.is_none() && !run.is_outside() && end.outcome != Outcome::Reclaimed
    };
    if let Some(run) = draft.state.run(id).filter(answers) {
        let task = match &run.claim.request {
            Some(Request::Thread(_)) => thread::answer(&draft.state, run, &end),
            Some(_) => publish::conclude(&draft.state, run, &mut end),
            None => None,
        };
        if run.is_ending() || run.corrupt_at.is_some() {
            parting = task;
        } else if let Some(task) = task {
            let concluded = draft.emit_run(cause, id, RunEvent::RunConcluded(end));
            errand::release_slot(draft, concluded, id);
            return errand::hold_run(draft, concluded, &id.ticket, task);
        }
    }
    let lapsed = lapsed.filter(|_| end.outcome == Outcome::Cancelled);
    end.reason = lapsed.clone().or(end.reason);
    // Whoever ends a run does not want the next one to start by itself.
    let was_answered = draft.state.run(id).is_some_and(|run| !run.is_ending());
    let finished = draft.emit_run(cause, id, RunEvent::RunFinished(end));
    if let Some(task) = parting {
        errand::queue(draft, Some(finished), &id.ticket, task);
    }
    if lapsed.is_some() {
        draft.emit_ticket(Some(finished), &id.ticket, TicketEvent::TicketArchived {});
    }
    if was_answered {
        thread::take_up(draft, finished, &id.ticket);
    }
    finished
}
