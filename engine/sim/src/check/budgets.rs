//! Checkers of the limits on slots, repairs and launches.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{Ending, RetryReason, RunEvent, Verdict};
use assize_projections::flow::{Action, FailAction};
use assize_projections::ids::{ExecutionKey, Role};

use super::case::{Moment, Terms};
use super::{Case, Finding};
use crate::dice::HOUR_MS;

const MOST_LOSSES: u32 = 3;

/// The limit is checked only when a run takes a slot, since lowering it stops no run.
pub fn slots_are_never_overdrawn(case: &Case) -> Finding {
    let (mut limit, mut holders) = (0, BTreeSet::new());
    for moment in case.moments() {
        match moment {
            Moment::Config(config) => limit = config.max_parallel_tasks as usize,
            Moment::Run(_, RunEvent::TicketClaimed(claim)) if claim.outside.is_some() => {}
            Moment::Run(run, RunEvent::TicketClaimed(_) | RunEvent::RunResumed {}) => {
                holders.insert(run);
                let node_of = |run| case.terms(run).map(|terms| &terms.claim.node);
                let busy = holders.iter().filter(|other| node_of(other) == node_of(run)).count();
                ensure!(busy <= limit, "{run} took a slot beyond the {limit} allowed");
            }
            Moment::Run(
                run,
                RunEvent::LandingObstructed(_)
                | RunEvent::RunWaiting(_)
                | RunEvent::RunStranded {}
                | RunEvent::RunFinished(_),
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
            RunEvent::LandingObstructed(_)
            | RunEvent::RunWaiting(_)
            | RunEvent::SpeculationStarted { .. } => _ = obstructed.insert(run),
            RunEvent::TicketClaimed(claim) if claim.resume.is_some() => _ = obstructed.insert(run),
            RunEvent::RetryScheduled { reason: RetryReason::TargetMoved, .. } => {
                // Others may push to a remote at any time, and a red target is for `blame` to judge.
                let stage = failed.remove(run).map(|name| case.stage(run, name)).transpose()?;
                let is_excused = case.terms(run)?.claim.workspace.remote.is_some()
                    || stage.is_some_and(|(_, it)| {
                        it.baseline || it.action == Action::Merge { ff_only: false }
                    });
                ensure!(
                    is_excused || obstructed.remove(run),
                    "{run} went back for free without having waited"
                );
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

/// The record of one role's launches in one attempt.
#[derive(Default)]
struct Launches {
    losses: u32,
    crashes: u32,
    failures: u32,
    machine_faults: u32,
    /// The losses, crashes and machine faults before the last ending.
    before_last: (u32, u32, u32),
    was_set_up_again: bool,
    /// The earliest time for the next launch, or `None` if no more are allowed.
    next_ms: Option<u64>,
}

/// A process is launched again only if it gave no result about the work. Relaunches are limited,
/// and after a crash they wait for a backoff.
pub fn launches_stay_within_the_breaker(case: &Case) -> Finding {
    let mut roles: BTreeMap<_, Launches> = BTreeMap::new();
    let mut interrupted = BTreeSet::new();
    for (now_ms, moment) in case.timed_moments() {
        match moment {
            Moment::Run(run, RunEvent::ExecutionStarted { execution, .. }) => {
                let earlier = roles.get_mut(&(run, ExecutionKey { launch: 0, ..*execution }));
                let allowed = earlier.map_or(execution.launch == 1, |earlier| {
                    earlier.next_ms.take().is_some_and(|next_ms| next_ms <= now_ms)
                });
                ensure!(allowed, "{run}/{execution} was launched too soon, or once too often");
                // Once the work goes on, a `setup` that is still due gets new tries.
                let setup = ExecutionKey { role: Role::SetupAgain, launch: 0, ..*execution };
                if let Some(it) =
                    roles.get_mut(&(run, setup)).filter(|_| !execution.role.is_setup())
                {
                    *it = Launches { next_ms: Some(now_ms), ..Launches::default() };
                }
            }
            Moment::Run(run, RunEvent::ExecutionInterrupted { execution, .. }) => {
                _ = interrupted.insert((run, execution))
            }
            // An interruption counts towards no limit.
            Moment::Run(run, RunEvent::ExecutionEnded { execution, .. })
                if interrupted.contains(&(run, execution)) => {}
            Moment::Run(run, RunEvent::ExecutionEnded { execution, ending, .. }) => {
                let launches =
                    roles.entry((run, ExecutionKey { launch: 0, ..*execution })).or_default();
                launches.next_ms = launches
                    .pause_ms(case.terms(run)?, *execution, ending)
                    .map(|pause_ms| now_ms + pause_ms);
            }
            Moment::Run(run, RunEvent::RetryScheduled { reason, execution: Some(key), .. }) => {
                let launches = roles.entry((run, ExecutionKey { launch: 0, ..*key })).or_default();
                match reason {
                    RetryReason::Interrupted => launches.resume(interrupted.contains(&(run, key))),
                    RetryReason::StaleSetup => {
                        let is_in_doubt = case.terms(run)?.config.setup_inputs.is_none();
                        ensure!(
                            is_in_doubt && !launches.was_set_up_again,
                            "{run}/{key} blamed `setup` once too often"
                        );
                        launches.was_set_up_again = true;
                        launches.failures = launches.failures.saturating_sub(1);
                    }
                    _ => continue,
                }
                launches.next_ms = Some(now_ms);
            }
            _ => {}
        }
    }
    Ok(())
}

impl Launches {
    /// An agent that had reported, and goes on for a message, is not charged for how it ended.
    fn resume(&mut self, was_interrupted: bool) {
        if !was_interrupted {
            (self.losses, self.crashes, self.machine_faults) = self.before_last;
        }
    }

    fn pause_ms(&mut self, terms: Terms, key: ExecutionKey, ending: &Ending) -> Option<u64> {
        // A candidate's flow may have no stage at all, and `setup` runs even so.
        let stage = terms.stages.get(key.stage as usize);
        let by_agent = || stage.is_some_and(|it| matches!(it.action, Action::Agent { .. }));
        let retries = stage.map_or(0, |it| it.retries);
        self.before_last = (self.losses, self.crashes, self.machine_faults);
        let crashed = match (ending, key.role) {
            (Ending::OutOfQuota | Ending::Outage | Ending::ConversationGone, _) => return Some(0),
            (Ending::Lost, _) => {
                self.losses += 1;
                return (self.losses < MOST_LOSSES).then_some(0);
            }
            (Ending::MachineFault { .. }, _) => {
                self.machine_faults += 1;
                return (self.machine_faults < 10).then_some(0);
            }
            // These run once for each commit that needs them, each time with limits of its own.
            (_, Role::SetupAgain | Role::CleanSetup | Role::BaselineSetup) => {
                (self.losses, self.machine_faults) = (0, 0);
                return Some(0);
            }
            (_, Role::Action | Role::Check) if retries > 0 && super::blame::failed(ending) => {
                self.failures += 1;
                return (self.failures <= retries).then_some(0);
            }
            (_, Role::Judge(_)) => true,
            (Ending::Exited { code }, role) => *code != 0 && matches!(role, Role::Turn(_)),
            (_, role) => matches!(role, Role::Turn(_) | Role::Action) && by_agent(),
        };
        self.crashes += u32::from(crashed);
        (crashed && self.crashes < terms.config.breaker_failures)
            .then(|| HOUR_MS.min(terms.config.breaker_backoff_ms * 2_u64.pow(self.crashes - 1)))
    }
}

/// However many runs end at once, no commit claims more tickets than there are slots.
pub fn no_commit_claims_a_whole_backlog(case: &Case) -> Finding {
    let mut claims = 0;
    for moment in case.moments() {
        match moment {
            Moment::Commit(_) => claims = 0,
            Moment::Run(run, RunEvent::TicketClaimed(claim)) if claim.outside.is_none() => {
                claims += 1;
                let slots = case.terms(run)?.config.max_parallel_tasks;
                ensure!(claims <= slots, "{run} is claim {claims} of one commit");
            }
            _ => {}
        }
    }
    Ok(())
}
