//! Landing through a pull request: the stage waits, without a slot, for what people decide there.

use std::collections::BTreeMap;

use assize_projections::event::{
    Outcome, Proposal, Proposed, RunEnd, RunEvent, Task, Tree, Verdict, VerdictSource, Wait,
};
use assize_projections::flow::{Check, Duty, Flow, Stage};
use assize_projections::ids::{CommitId, RunId, Seq};
use assize_projections::panel::Tally;
use assize_projections::run::{Attempt, Run};

use super::markup::{self, BODY_LIMIT, code};
use super::provenance::{Posted, signature, unknown};
use super::{errand, review, thread};
use crate::decide::Transaction;
use crate::decide::landing::PATIENCE_MS;
use crate::decide::run::stage::{finished, pass};
use crate::decide::run::walk::{Step, Walk, comment};
use crate::input::Fate;
use crate::text::{clip, duration};

const DISCLOSURE: &str = "_This pull request was opened by an AI agent (Assize)._";
const TITLE_LIMIT: usize = 240;
const OBJECTION_LIMIT: usize = 32 << 10;

impl Walk<'_> {
    pub fn propose(&self, attempt: &Attempt, tree: &Tree, stage: &Stage) -> Step {
        let patience_ms = stage.timeout_ms.unwrap_or(PATIENCE_MS);
        if !self.run.has_worktree() || !tree.unmerged {
            return pass(attempt, Some("nothing to merge"));
        }
        if attempt.asked {
            let reason =
                format!("the pull request was not merged within {}", duration(patience_ms));
            return Step::Emit(abandon(attempt, reason));
        }
        self.make_way(tree, Duty::Command).unwrap_or_else(|| {
            let until_ms = self.state.now_ms.saturating_add(patience_ms);
            RunEvent::RunWaiting(Wait::PullRequest { until_ms }).into()
        })
    }
}

/// No repair would help, so the stage's `fail_action` does not apply.
fn abandon(attempt: &Attempt, reason: String) -> Vec<RunEvent> {
    vec![
        finished(attempt, Verdict::Fail, VerdictSource::PullRequest, Some(reason.clone())),
        RunEvent::RunFinished(RunEnd::new(Outcome::NeedsReview, None, Some(reason))),
    ]
}

pub(super) fn task(tx: &Transaction, id: &RunId) -> Option<Task> {
    let state = &tx.state;
    let (run, ticket) = (state.run(id)?, state.board.get(&id.ticket)?);
    let ((_, flow), workspace) = (state.snapshot_of(&run.claim)?, &run.claim.workspace);
    let before = state.errands.dealings(&id.ticket).proposed.clone();
    let builders = run.executions.iter().map(|it| &**it).filter(|it| it.duty == Duty::Builder);
    let footer = markup::footer(&signature(builders).unwrap_or_else(unknown));
    let words = review::last_words(run).unwrap_or_default();
    let text = format!("{}\n\n{words}", evidence(run, flow)?);
    let mut proposal = Proposal::new(flow.proposes_to()?.into(), workspace, run.head()?.clone());
    if let Some(branch) = workspace.remote.as_ref().and_then(|it| it.proposal_branch.as_ref()) {
        proposal.branch.clone_from(branch);
    }
    proposal.pushed = before.filter(|it| it.branch == proposal.branch).map(|it| it.head);
    proposal.title = clip(&ticket.spec.name.replace(char::is_control, " "), TITLE_LIMIT).into();
    proposal.body = markup::framed(DISCLOSURE, text.trim(), &footer, BODY_LIMIT);
    Some(Task::Propose(proposal))
}

/// Every verdict so far, with the commit that it was about.
fn evidence(run: &Run, flow: &Flow) -> Option<String> {
    let rows = run.attempts.iter().filter_map(|attempt| {
        let (finish, check) = (attempt.finish.as_ref()?, &flow.stage(attempt.index)?.check);
        let how = match check {
            Check::Panel(panel) => Tally::of(panel, attempt).to_string(),
            Check::None => String::new(),
            other => other.name().into(),
        };
        let (stage, number, commit) = (code(&attempt.stage), attempt.number, finish.commit.short());
        let verdict = match finish.source {
            VerdictSource::Skipped => {
                return Some(format!("| `{stage}` | {number} | skipped | | |\n"));
            }
            _ => finish.verdict,
        };
        Some(format!("| `{stage}` | {number} | {verdict} | {how} | {commit} |\n"))
    });
    Some(format!(
        "The evidence of run `{}`, for commit {}:\n\n| Stage | Attempt | Verdict | Check | Commit |\n\
         |---|---|---|---|---|\n{}",
        run.id,
        run.head()?,
        rows.collect::<String>().trim_end()
    ))
}

/// Whoever asked in Slack hears where the work went, since the run may wait there for days.
pub(super) fn opened(tx: &mut Transaction, cause: Seq, id: &RunId, proposed: &Proposed) {
    let first = |run: &Run| run.open_attempt().is_some_and(|attempt| attempt.number == 1);
    if tx.state.run(id).is_some_and(|run| run.claim.thread().is_some() && first(run)) {
        let text = format!("The work is in {}", proposed.url);
        errand::queue(tx, Some(cause), &id.ticket, thread::reply(&tx.state, &id.ticket, text));
    }
}

/// The pull request that `run` is waiting on.
pub fn awaited(state: &assize_projections::State, run: &Run) -> Option<Proposed> {
    let waits = matches!(run.wait, Some(Wait::PullRequest { .. })) && !run.is_ending();
    let pushed = state.errands.holding(&run.id.ticket).is_none();
    state.errands.dealings(&run.id.ticket).proposed.clone().filter(|_| waits && pushed)
}

/// The reviews that ask for changes to `head` and are their authors' last word. `reviews` are oldest
/// first. Anybody may review a public pull request, but only a member's words may reach an agent.
pub fn objections<'a>(reviews: &'a [Posted], head: &CommitId) -> Vec<&'a Posted> {
    let decisive = reviews.iter().filter(|review| {
        review.by_member && matches!(&*review.state, "APPROVED" | "CHANGES_REQUESTED" | "DISMISSED")
    });
    let last_words: BTreeMap<&str, &Posted> = decisive.map(|it| (&*it.author, it)).collect();
    let objects = |it: &&Posted| it.state == "CHANGES_REQUESTED" && it.commit == head.as_str();
    last_words.into_values().filter(objects).collect()
}

pub(super) fn decided(
    tx: &mut Transaction,
    id: &RunId,
    head: &CommitId,
    fate: &Fate,
) -> Option<()> {
    let run = tx.state.run(id)?;
    let proposed = awaited(&tx.state, run).filter(|proposed| proposed.head == *head)?;
    let (attempt, url) = (run.open_attempt()?, &proposed.url);
    let verdict = |verdict, why| finished(attempt, verdict, VerdictSource::PullRequest, Some(why));
    let mut events = vec![RunEvent::WaitEnded {}];
    match fate {
        Fate::Merged { commit, head: merged } => {
            events.push(RunEvent::PullRequestMerged { commit: commit.clone() });
            events.extend((merged != head).then(|| {
                let (theirs, ours) = (merged.short(), head.short());
                comment(format!("{url} was merged at {theirs}, and this run's work ends at {ours}"))
            }));
            events.push(verdict(Verdict::Pass, format!("merged in {url}")));
        }
        Fate::Closed => events.extend(abandon(attempt, format!("{url} was closed unmerged"))),
        Fate::Objected(words) => {
            events.push(verdict(Verdict::Fail, clip(words, OBJECTION_LIMIT).into()));
        }
    }
    let mut cause = run.last_seq;
    for event in events {
        cause = super::step(tx, Some(cause), id, event);
    }
    if matches!(fate, Fate::Merged { .. }) {
        // The tickets that wait for this one start from the local branch.
        errand::hold_run(tx, cause, &id.ticket, Task::CatchUp { repository: proposed.repository });
    }
    Some(())
}
