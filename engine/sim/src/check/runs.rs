//! Checkers of a run's life: a ticket has one at a time, and it ends once and is never corrupt.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{Halt, RunEvent};

use super::case::Moment;
use super::{Case, Finding};
use crate::trace::{Truth, directory};

pub fn one_live_run_a_ticket(case: &Case) -> Finding {
    let mut live = BTreeSet::new();
    for (run, event) in case.run_events() {
        match event {
            RunEvent::TicketClaimed(_) => {
                ensure!(live.insert(&run.ticket), "{run} began while its ticket had a live run");
            }
            RunEvent::RunFinished(_) => _ = live.remove(&run.ticket),
            _ => {}
        }
    }
    Ok(())
}

pub fn one_terminal_event_a_run(case: &Case) -> Finding {
    let (mut live, mut ended) = (BTreeSet::new(), BTreeSet::new());
    for (run, event) in case.run_events() {
        let in_place = match event {
            RunEvent::TicketClaimed(_) => !ended.contains(run) && live.insert(run),
            RunEvent::RunFinished(_) => live.remove(run) && ended.insert(run),
            RunEvent::WorkspaceExpired {} | RunEvent::WorkspaceRemoved { .. } => {
                ended.contains(run)
            }
            _ => live.contains(run),
        };
        ensure!(in_place, "{run} is on the wrong side of its claim or its end for {event:?}");
    }
    live.first().map_or(Ok(()), |run| Err(format!("{run} never ended")))
}

pub fn no_run_is_corrupt(case: &Case) -> Finding {
    for (run, event) in case.run_events() {
        if let RunEvent::RunFinished(end) = event {
            ensure!(end.halt != Some(Halt::CorruptLog), "{run} is corrupt: {:?}", end.reason);
        }
    }
    Ok(())
}

pub fn a_live_run_keeps_its_worktree(case: &Case) -> Finding {
    let mut owners = BTreeMap::new();
    for moment in case.moments() {
        match moment {
            Moment::Run(run, RunEvent::TicketClaimed(claim)) if claim.outside.is_none() => {
                let earlier = owners.insert(directory(&claim.workspace), run);
                ensure!(earlier.is_none(), "{run} was given the worktree of a live run");
            }
            Moment::Run(run, RunEvent::RunFinished(_)) => owners.retain(|_, owner| *owner != run),
            Moment::World(Truth::WorktreeRemoved(path)) => {
                ensure!(!owners.contains_key(path.as_str()), "{path} was removed under a live run");
            }
            _ => {}
        }
    }
    Ok(())
}
