//! The bounds on slots, repairs and launches.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{RetryReason, RunEvent, Verdict};
use assize_projections::flow::FailAction;
use assize_projections::ids::ExecutionKey;

use super::case::Moment;
use super::{Case, Finding};
use crate::sim::trace::Truth;

const MOST_LAUNCHES: u32 = 3;

/// Lowering the limit stops no run, so it binds only at the moment when a slot is taken.
pub fn slots_are_never_overdrawn(case: &Case) -> Finding {
    let (mut limit, mut holders) = (0, BTreeSet::new());
    for moment in case.moments() {
        match moment {
            Moment::Config(config) => limit = config.max_parallel_tasks as usize,
            Moment::Run(run, RunEvent::TicketClaimed(_) | RunEvent::RunResumed {}) => {
                holders.insert(run);
                ensure!(holders.len() <= limit, "{run} took a slot beyond the {limit} allowed");
            }
            Moment::Run(
                run,
                RunEvent::LandingObstructed(_) | RunEvent::RunWaiting(_) | RunEvent::RunFinished(_),
            ) => {
                holders.remove(run);
            }
            Moment::Run(
                run,
                RunEvent::ExecutionStarted { .. } | RunEvent::LandingStarted { .. },
            ) => {
                ensure!(holders.contains(run), "{run} worked without a slot");
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn returns_stay_within_their_attempts(case: &Case) -> Finding {
    let (mut failed, mut spent) = (BTreeMap::new(), BTreeMap::new());
    let mut obstructed = BTreeSet::new();
    for (run, event) in case.run_events() {
        match event {
            RunEvent::StageFinished { stage, verdict: Verdict::Fail, .. } => {
                failed.insert(run, stage);
            }
            RunEvent::LandingObstructed(_) | RunEvent::RunWaiting(_) => _ = obstructed.insert(run),
            RunEvent::TicketClaimed(claim) if claim.resume.is_some() => _ = obstructed.insert(run),
            RunEvent::RetryScheduled { reason: RetryReason::TargetMoved, .. } => {
                ensure!(obstructed.remove(run), "{run} went back for free without having waited");
            }
            RunEvent::RetryScheduled { reason: RetryReason::ReturnTo, index, .. } => {
                let Some(name) = failed.remove(run) else {
                    return Err(format!("{run} went back without a failure"));
                };
                let returns = spent.entry((run, name)).or_insert(0);
                *returns += 1;
                let allowed = matches!(
                    case.stage(run, name)?.1.on_fail,
                    FailAction::ReturnTo { stage, attempts } if stage == *index && *returns <= attempts
                );
                ensure!(allowed, "{run} may not make return {returns} from `{name}` to {index}");
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn only_a_lost_process_is_launched_again(case: &Case) -> Finding {
    let mut lost = BTreeSet::new();
    for truth in case.truths() {
        match truth {
            Truth::ProcessEnded(id, ending) if ending.exit_code().is_none() => {
                lost.insert((&id.run, id.key));
            }
            Truth::ProcessStarted { id, .. } if id.key.launch != 1 => {
                let previous = ExecutionKey { launch: id.key.launch.saturating_sub(1), ..id.key };
                ensure!(lost.contains(&(&id.run, previous)), "{id} follows no lost process");
                ensure!(id.key.launch < 2 * MOST_LAUNCHES, "{id} is one launch too many");
            }
            _ => {}
        }
    }
    Ok(())
}
