//! The rules: from a state and an input to events, and from a state to the effects that it wants.
//!
//! Nothing here reads a clock, a file or the environment. The daemon and the tests drive the same
//! three functions: [`decide`], [`wanted`] and [`next_deadline`].

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod account;
mod block;
mod board;
mod budget;
mod control;
mod deadline;
mod draft;
mod edit;
mod effect;
pub(crate) mod goal;
mod kv;
mod landing;
mod launch;
mod nodes;
mod observe;
mod outside;
mod panel;
mod placement;
mod push;
mod register;
mod retry;
mod route;
mod schedule;
pub(crate) mod services;
mod spec;
mod speculation;
mod stage;
mod stranded;
mod targets;
mod walk;
mod worker;

use assize_projections::State;
use assize_projections::event::{Fact, Refusal, Subject, Verdict};

pub(crate) use self::board::{require_project, trigger_json};
pub(crate) use self::budget::{day_spent, next_day_ms};
pub use self::deadline::next_deadline;
use self::draft::Draft;
pub(crate) use self::effect::wanted_anywhere;
pub use self::effect::{Effect, GitTask, wanted};
pub(crate) use self::launch::describe_ending;
use self::register::Sender;
pub(crate) use self::schedule::{Hindrance, hindrance, slots_in_use};
pub(crate) use self::spec::MOST_TURNS;
pub(crate) use self::speculation::is_stopped_by_failure;
pub(crate) use self::targets::Unavailable;
pub(crate) use self::walk::waits_for_a_target;
use crate::answer::{Answer, Code};
use crate::input::{Caller, Command, Commit, Input, Stimulus, earlier_answer};
use crate::text::clip;

/// Raised whenever the same state and input could give other events than before.
pub const RULES_VERSION: u32 = 1;

const REFUSAL_LIMIT: usize = 2048;

/// What the rules made of one input. Nothing of it is durable yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decision {
    /// `None` when the input changed nothing and was not refused.
    pub commit: Option<Commit>,
    /// `None` unless the input was a command.
    pub answer: Option<Answer>,
    /// The state with `commit` folded in.
    pub state: State,
}

/// Decides `input`, on the node named `node`. An input from the past is taken to arrive now.
pub fn decide(state: &State, node: &str, mut input: Input) -> Decision {
    input.at_ms = input.at_ms.max(state.now_ms);
    if let Some(answer) = earlier_answer(state, &input) {
        return Decision { commit: None, answer: Some(answer), state: state.clone() };
    }
    let mut draft = Draft::new(state, node, input.at_ms);
    let mut answer = None;
    match &input.stimulus {
        Stimulus::Command { caller, command, .. } => {
            answer = Some(obey_or_refuse(&mut draft, caller, command));
        }
        Stimulus::Observation(observation) => observe::record(&mut draft, observation),
        Stimulus::Deadline => deadline::pass(&mut draft),
    }
    schedule::advance(&mut draft);

    let (mut after, events) = draft.finish();
    let commit = (!events.is_empty()).then(|| {
        let kept = answer.as_ref().filter(|_| input.stimulus.answer_key().is_some());
        let kept_answer = kept.and_then(|answer| serde_json::to_string(answer).ok());
        let (seq, node) = (state.seq + 1, node.to_owned());
        Commit { seq, node, rules: RULES_VERSION, input, events, kept_answer }
    });
    if let Some(commit) = &commit {
        commit.keep_answer(&mut after);
    }
    Decision { commit, answer, state: after }
}

fn obey_or_refuse(draft: &mut Draft, caller: &Caller, command: &Command) -> Answer {
    let answer = match caller {
        Caller::Operator => obey_operator(draft, command),
        Caller::Worker(execution) => worker::obey(draft, execution, command),
    };
    if let Err(rejection) = &answer {
        draft.discard();
        let refusal = Refusal::CommandRefused {
            verb: command.verb().into(),
            code: rejection.code.to_string(),
            message: clip(&rejection.message, REFUSAL_LIMIT).into(),
        };
        draft.emit(None, Fact::Refusal(subject(&draft.state, caller, command), refusal));
    }
    answer
}

fn obey_operator(draft: &mut Draft, command: &Command) -> Answer {
    match command {
        Command::Reindex { tickets } if tickets.is_empty() => {
            Ok(serde_json::json!({ "tickets": [], "warnings": [] }))
        }
        Command::Post { tickets } => register::submit(draft, tickets, Sender::Person),
        Command::Reindex { tickets } => register::submit(draft, tickets, Sender::Index),
        Command::Add { ticket } => {
            register::submit(draft, std::slice::from_ref(ticket), Sender::Person)
        }
        Command::Run { ticket: Some(ticket), project: None, only, trigger } if only.is_empty() => {
            board::run_ticket(draft, ticket, trigger)
        }
        Command::Run { ticket: Some(_), .. } => {
            Err(Code::InvalidArguments
                .because("name a ticket, or use --project or --only, not both"))
        }
        Command::Run { project, only, trigger, .. } => {
            board::run_any(draft, project.as_deref(), only, trigger)
        }
        Command::Retry { ticket, from } => board::retry(draft, ticket, from.as_deref()),
        Command::Hold { ticket } => board::hold(draft, ticket),
        Command::Ready { ticket } => board::release(draft, ticket),
        Command::Cancel { run } => control::cancel(draft, run),
        Command::Pause {} => control::set_paused(draft, true),
        Command::Resume {} => control::set_paused(draft, false),
        Command::Stop { force } => control::stop(draft, *force),
        Command::Edit(changes) => edit::edit(draft, changes),
        Command::Link { ticket, after } => edit::link(draft, ticket, after, true),
        Command::Unlink { ticket, after } => edit::link(draft, ticket, after, false),
        Command::Remove { ticket, .. } => edit::archive(draft, ticket),
        Command::Comment { ticket: Some(ticket), text, author } => {
            comment(draft, ticket, author.as_deref(), text)
        }
        Command::Block { ticket: Some(ticket), kind, reason } => {
            block::block(draft, ticket, block::checked(*kind, reason)?)
        }
        Command::Comment { .. } => Err(Code::InvalidArguments
            .because("give the ticket and the text: `assize comment TICKET TEXT`")),
        Command::Block { .. } => {
            Err(Code::InvalidArguments.because("name the ticket or the run to block"))
        }
        Command::Unblock { ticket } => block::unblock(draft, ticket),
        Command::Approve { run, reason } => {
            block::answer_gate(draft, run, Verdict::Pass, reason.as_deref())
        }
        Command::Reject { run, reason } => {
            block::answer_gate(draft, run, Verdict::Fail, reason.as_deref())
        }
        Command::Claim { ticket, worker, ttl } => {
            outside::claim(draft, ticket.as_deref(), worker, ttl.as_deref())
        }
        Command::Heartbeat { run, ttl } => outside::heartbeat(draft, run, ttl.as_deref()),
        Command::Complete { run, summary } => outside::complete(draft, run, summary),
        Command::Reclaim { run } => outside::reclaim(draft, run),
        Command::KvSet { key, value, if_absent } => kv::set(draft, key, value, *if_absent),
        Command::NodesDrain { node } => nodes::set_draining(draft, node, true),
        Command::NodesResume { node } => nodes::set_draining(draft, node, false),
        Command::Review { pull_request, again } => {
            services::pull::review_now(draft, pull_request, *again)
        }
        Command::Note { .. } | Command::Verdict { .. } | Command::Report { .. } => {
            Err(Code::Unauthorized.because(format!(
                "`{}` is for a worker inside a run, with its token",
                command.verb()
            )))
        }
    }
}

fn comment(draft: &mut Draft, ticket: &str, author: Option<&str>, text: &str) -> Answer {
    let author = outside::check_name(author.unwrap_or("operator"))?;
    let ticket = draft
        .run_id(ticket)
        .map(|run| run.ticket)
        .or_else(|_| draft.ticket(ticket).map(|it| it.id))?;
    edit::comment(draft, None, &ticket, author, text)
}

fn subject(state: &State, caller: &Caller, command: &Command) -> Subject {
    let named = || {
        let reference = command.reference()?;
        let ticket = state.board.find(reference).map(|ticket| Subject::Ticket(ticket.id.clone()));
        ticket.or_else(|| state.board.find_run(reference).map(Subject::Run))
    };
    match caller {
        Caller::Worker(execution) => Subject::Run(execution.run.clone()),
        Caller::Operator => match command {
            Command::KvSet { key, .. } if state.kv.contains_key(key) => Subject::Key(key.clone()),
            _ => named().unwrap_or(Subject::System),
        },
    }
}
