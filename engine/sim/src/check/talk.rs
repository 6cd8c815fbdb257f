//! Checkers of talking to agents: messages, and takeovers.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::board::TicketState;
use assize_projections::event::{Delivery, Fact, RunEvent, TicketEvent, Verdict, Wait};
use assize_projections::ids::{ExecutionId, Seq, TicketId};

use super::case::Moment;
use super::{Case, Finding};
use crate::trace::Truth;

/// Every message, by its number, with its ticket and the agent that was at work.
fn messages<'a>(case: &Case<'a>) -> BTreeMap<Seq, (&'a TicketId, &'a Option<ExecutionId>)> {
    let events = case.trace.commits.iter().flat_map(|commit| (commit.seq..).zip(&commit.events));
    let queued = events.filter_map(|(seq, event)| match &event.fact {
        Fact::Ticket(ticket, TicketEvent::MessageQueued { to, .. }) => Some((seq, (ticket, to))),
        _ => None,
    });
    queued.collect()
}

/// The log says that a message was delivered exactly if an agent heard it, and no agent hears it
/// again. One that nobody heard waits for the next builder, or is reported if there will be none.
pub fn a_message_is_heard_once_or_reported(case: &Case) -> Finding {
    let (mut open, mut heard, mut stranded) = (messages(case), BTreeMap::new(), BTreeSet::new());
    for moment in case.moments() {
        match moment {
            // An orphaned run's conversation is lost with its node, and so is what it had heard.
            Moment::Run(run, RunEvent::RunStranded {}) => {
                stranded.insert(run);
                heard.retain(|_, by: &mut &ExecutionId| by.run != *run);
            }
            Moment::World(Truth::Heard(id, message)) if !stranded.contains(&id.run) => {
                let is_new = open.contains_key(message) && heard.insert(*message, id).is_none();
                ensure!(is_new, "{id} was given message {message} again");
            }
            Moment::Run(run, RunEvent::MessageDelivered { execution, message, by }) => {
                let hearer = heard.remove(message).map(|id| (&id.run, id.key));
                let is_true = hearer == (*by != Delivery::Reply).then_some((run, *execution));
                ensure!(
                    is_true && open.remove(message).is_some(),
                    "{run}/{execution} never got message {message}"
                );
            }
            Moment::Other(Fact::Ticket(_, TicketEvent::MessageUndelivered { message })) => {
                ensure!(open.remove(message).is_some(), "message {message} was settled twice")
            }
            _ => {}
        }
    }
    ensure!(heard.is_empty(), "the log does not know that these were heard: {heard:?}");
    for (message, (ticket, _)) in open {
        let state = &case.trace.state;
        let is_over = state.board.get(ticket).is_none_or(|it| {
            matches!(it.state(), TicketState::Merged | TicketState::Done | TicketState::Archived)
        });
        ensure!(
            !is_over && state.talk.message(ticket, message).is_some(),
            "message {message} was lost"
        );
    }
    Ok(())
}

/// An agent that ends ahead of a message, however it ends, is started again before its stage can pass.
pub fn no_agent_finishes_ahead_of_its_messages(case: &Case) -> Finding {
    let (mut unread, mut owed) = (messages(case), BTreeSet::new());
    for (run, event) in case.run_events() {
        match event {
            RunEvent::MessageDelivered { message, .. } => _ = unread.remove(message),
            RunEvent::ExecutionEnded { execution, .. } => {
                let id = Some(ExecutionId { run: run.clone(), key: *execution });
                owed.extend(unread.values().any(|(_, to)| **to == id).then_some(run));
            }
            RunEvent::ExecutionStarted { agent: Some(_), .. } => _ = owed.remove(run),
            RunEvent::StageFinished { stage, verdict, .. } => {
                ensure!(
                    !owed.remove(run) || *verdict != Verdict::Pass,
                    "{run} passed `{stage}` with a message unread"
                )
            }
            _ => {}
        }
    }
    Ok(())
}

/// No process starts while a person has the run, and their commits are recorded as theirs.
pub fn a_run_that_is_taken_over_is_the_persons(case: &Case) -> Finding {
    let (mut held, mut committed) = (BTreeSet::new(), BTreeSet::new());
    for moment in case.moments() {
        match moment {
            Moment::Run(
                run,
                RunEvent::RunTakenOver {} | RunEvent::RunWaiting(Wait::Person { .. }),
            ) => _ = held.insert(run),
            Moment::World(Truth::CommittedByHand(run)) => _ = committed.insert(run),
            Moment::Run(run, RunEvent::ExecutionStarted { execution, .. }) => {
                ensure!(!held.contains(run), "{run}/{execution} started beside a person")
            }
            Moment::Run(run, RunEvent::WorkHandedBack { from, to, .. }) => {
                held.remove(run);
                ensure!(
                    committed.remove(run) == (from != to),
                    "{run} has the wrong commits as a person's"
                );
            }
            // Git failed before the person got the workspace, or after they gave it back.
            Moment::Run(run, RunEvent::GitFailed(_)) => {
                _ = (held.remove(run), committed.remove(run))
            }
            _ => {}
        }
    }
    Ok(())
}
