//! The rules: from a state and an input to events, and from a state to the effects that it wants.
//!
//! Nothing here reads a clock, a file or the environment. The daemon and the tests drive the same
//! three functions: [`decide`], [`wanted`] and [`next_deadline`].

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod board;
mod control;
mod deadline;
mod draft;
mod effect;
mod landing;
mod launch;
mod observe;
mod panel;
mod register;
mod route;
mod schedule;
mod stage;
mod walk;
mod worker;

use assize_projections::State;
use assize_projections::event::{Fact, Refusal, Subject};

pub(crate) use self::board::trigger_json;
pub use self::deadline::next_deadline;
use self::draft::Draft;
pub use self::effect::{Effect, GitTask, wanted};
pub(crate) use self::launch::describe_ending;
pub(crate) use self::schedule::slots_in_use;
use crate::answer::{Answer, Code};
use crate::input::{Caller, Command, Commit, Input, Stimulus, earlier_answer};
use crate::text::clip;

/// Raised whenever the same state and input could give other events than before.
pub const RULES_VERSION: u32 = 1;

const REFUSAL_LIMIT: usize = 2048;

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
    let mut draft = Draft::new(state, input.at_ms);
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
        Command::Post { tickets } => register::submit(draft, tickets),
        Command::Add { ticket } => register::submit(draft, std::slice::from_ref(ticket)),
        Command::Run { ticket: Some(ticket), project: None, only, .. } if only.is_empty() => {
            board::run_ticket(draft, ticket)
        }
        Command::Run { ticket: Some(_), .. } => {
            Err(Code::InvalidArguments
                .because("name a ticket, or use --project or --only, not both"))
        }
        Command::Run { project, only, .. } => board::run_any(draft, project.as_deref(), only),
        Command::Retry { ticket, from } => board::retry(draft, ticket, from.as_deref()),
        Command::Hold { ticket } => board::hold(draft, ticket),
        Command::Ready { ticket } => board::release(draft, ticket),
        Command::Cancel { run } => control::cancel(draft, run),
        Command::Pause {} => control::set_paused(draft, true),
        Command::Resume {} => control::set_paused(draft, false),
        Command::Stop { force } => control::stop(draft, *force),
        Command::Note { .. } | Command::Verdict { .. } => Err(Code::Unauthorized
            .because(format!("`{}` is for a worker inside a run, with its token", command.verb()))),
    }
}

fn subject(state: &State, caller: &Caller, command: &Command) -> Subject {
    let named = || {
        let reference = command.reference()?;
        let ticket = state.board.find(reference).map(|ticket| Subject::Ticket(ticket.id.clone()));
        ticket.or_else(|| state.board.find_run(reference).map(Subject::Run))
    };
    match caller {
        Caller::Worker(execution) => Subject::Run(execution.run.clone()),
        Caller::Operator => named().unwrap_or(Subject::System),
    }
}
