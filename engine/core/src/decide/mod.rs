//! The rules: from a state and an input to events, and from a state to the effects that it wants.
//!
//! Nothing here reads a clock, a file or the environment. The daemon and the tests drive the same
//! three functions: [`decide`], [`wanted`] and [`next_deadline`].

mod admission;
mod board;
mod cluster;
mod config_hash;
mod control;
mod deadline;
mod effect;
#[doc(hidden)]
pub mod goal;
mod kv;
mod landing;
mod observe;
mod run;
mod schedule;
#[doc(hidden)]
pub mod services;
mod transaction;
mod versions;

use assize_projections::State;
use assize_projections::event::{Fact, Refusal, Subject, Verdict};

#[doc(hidden)]
pub use self::admission::{WaitReason, slots_in_use, wait_reason, why_not_started};
use self::board::register::{self, Sender};
#[doc(hidden)]
pub use self::board::spec::MOST_TURNS;
use self::board::{block, edit};
#[doc(hidden)]
pub use self::board::{require_project, trigger_json};
use self::cluster::nodes;
#[doc(hidden)]
pub use self::control::can_be_stopped;
pub use self::deadline::next_deadline;
pub use self::effect::{Effect, GitTask, wanted};
#[doc(hidden)]
pub use self::effect::{STOP_GRACE_MS, wanted_anywhere};
#[doc(hidden)]
pub use self::landing::speculation::is_stopped_by_failure;
#[doc(hidden)]
pub use self::run::budget::{day_spent, next_day_ms};
#[doc(hidden)]
pub use self::run::cause::{EndCause, needs_its_run};
#[doc(hidden)]
pub use self::run::launch::describe_ending;
#[doc(hidden)]
pub use self::run::targets::Unavailable;
#[doc(hidden)]
pub use self::run::walk::waits_for_a_target;
use self::run::{outside, worker};
use self::transaction::Transaction;
pub use self::versions::RULES_VERSION;
#[doc(hidden)]
pub use self::versions::Rules;
use crate::answer::{Answer, Code};
use crate::input::{Caller, Command, Commit, Input, Stimulus, earlier_answer};
use crate::text::clip;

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
pub fn decide(state: &State, node: &str, input: Input) -> Decision {
    decide_by(Rules::CURRENT, state, node, input)
}

/// Decides `input` as an earlier or the current version of the rules would.
#[doc(hidden)]
pub fn decide_by(rules: Rules, state: &State, node: &str, mut input: Input) -> Decision {
    input.at_ms = input.at_ms.max(state.now_ms);
    if let Some(answer) = earlier_answer(state, &input) {
        return Decision { commit: None, answer: Some(answer), state: state.clone() };
    }
    let mut tx = Transaction::new(rules, state, node, input.at_ms);
    let mut answer = None;
    match &input.stimulus {
        Stimulus::Command { caller, command, .. } => {
            answer = Some(obey_or_refuse(&mut tx, caller, command));
        }
        Stimulus::Observation(observation) => observe::record(&mut tx, observation),
        Stimulus::Deadline => deadline::pass(&mut tx),
    }
    schedule::advance(&mut tx);

    let (mut after, events) = tx.finish();
    let commit = (!events.is_empty()).then(|| {
        let kept = answer.as_ref().filter(|_| input.stimulus.answer_key().is_some());
        let kept_answer = kept.and_then(|answer| serde_json::to_string(answer).ok());
        let (seq, node) = (state.seq + 1, node.to_owned());
        Commit { seq, node, rules: rules.version(), input, events, kept_answer }
    });
    if let Some(commit) = &commit {
        commit.keep_answer(&mut after);
    }
    Decision { commit, answer, state: after }
}

fn obey_or_refuse(tx: &mut Transaction, caller: &Caller, command: &Command) -> Answer {
    let answer = match caller {
        Caller::Operator => obey_operator(tx, command),
        Caller::Worker(execution) => worker::obey(tx, execution, command),
    };
    if let Err(rejection) = &answer {
        tx.discard();
        let refusal = Refusal::CommandRefused {
            verb: command.verb().into(),
            code: rejection.code.to_string(),
            message: clip(&rejection.message, REFUSAL_LIMIT).into(),
        };
        tx.emit(None, Fact::Refusal(subject(&tx.state, caller, command), refusal));
    }
    answer
}

fn obey_operator(tx: &mut Transaction, command: &Command) -> Answer {
    match command {
        Command::Reindex { tickets } if tickets.is_empty() => {
            Ok(serde_json::json!({ "tickets": [], "warnings": [] }))
        }
        Command::Post { tickets } => register::submit(tx, tickets, Sender::Person),
        Command::Reindex { tickets } => register::submit(tx, tickets, Sender::Index),
        Command::Add { ticket } => {
            register::submit(tx, std::slice::from_ref(ticket), Sender::Person)
        }
        Command::Run { ticket: Some(ticket), project: None, only, trigger } if only.is_empty() => {
            board::run_ticket(tx, ticket, trigger)
        }
        Command::Run { ticket: Some(_), .. } => {
            Err(Code::InvalidArguments
                .because("name a ticket, or use --project or --only, not both"))
        }
        Command::Run { project, only, trigger, .. } => {
            board::run_any(tx, project.as_deref(), only, trigger)
        }
        Command::Retry { ticket, from } => board::retry(tx, ticket, from.as_deref()),
        Command::Hold { ticket } => board::hold(tx, ticket),
        Command::Ready { ticket } => board::release(tx, ticket),
        Command::Cancel { run } => control::cancel(tx, run),
        Command::Pause {} => control::set_paused(tx, true),
        Command::Resume {} => control::set_paused(tx, false),
        Command::Stop { force } => control::stop(tx, *force),
        Command::Edit(changes) => edit::edit(tx, changes),
        Command::Link { ticket, after } => edit::link(tx, ticket, after, true),
        Command::Unlink { ticket, after } => edit::link(tx, ticket, after, false),
        Command::Remove { ticket, .. } => edit::archive(tx, ticket),
        Command::Comment { ticket: Some(ticket), text, author } => {
            comment(tx, ticket, author.as_deref(), text)
        }
        Command::Block { ticket: Some(ticket), kind, reason } => {
            block::block(tx, ticket, block::checked(*kind, reason)?)
        }
        Command::Comment { .. } => Err(Code::InvalidArguments
            .because("give the ticket and the text: `assize comment TICKET TEXT`")),
        Command::Block { .. } => {
            Err(Code::InvalidArguments.because("name the ticket or the run to block"))
        }
        Command::Unblock { ticket } => block::unblock(tx, ticket),
        Command::Approve { run, reason } => {
            block::answer_gate(tx, run, Verdict::Pass, reason.as_deref())
        }
        Command::Reject { run, reason } => {
            block::answer_gate(tx, run, Verdict::Fail, reason.as_deref())
        }
        Command::Claim { ticket, worker, ttl } => {
            outside::claim(tx, ticket.as_deref(), worker, ttl.as_deref())
        }
        Command::Heartbeat { run, ttl } => outside::heartbeat(tx, run, ttl.as_deref()),
        Command::Complete { run, summary } => outside::complete(tx, run, summary),
        Command::Reclaim { run } => outside::reclaim(tx, run),
        Command::KvSet { key, value, if_absent } => kv::set(tx, key, value, *if_absent),
        Command::NodesDrain { node } => nodes::set_draining(tx, node, true),
        Command::NodesResume { node } => nodes::set_draining(tx, node, false),
        Command::Review { pull_request, again } => {
            services::pull::review_now(tx, pull_request, *again)
        }
        Command::Note { .. } | Command::Verdict { .. } | Command::Report { .. } => {
            Err(Code::Unauthorized.because(format!(
                "`{}` is for a worker inside a run, with its token",
                command.verb()
            )))
        }
    }
}

fn comment(tx: &mut Transaction, ticket: &str, author: Option<&str>, text: &str) -> Answer {
    let author = outside::check_name(author.unwrap_or("operator"))?;
    let ticket =
        tx.run_id(ticket).map(|run| run.ticket).or_else(|_| tx.ticket(ticket).map(|it| it.id))?;
    edit::comment(tx, None, &ticket, author, text)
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
