//! Checkers of whose fault a failed command is taken to be.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::input::Command;
use assize_projections::event::{Ending, Halt, RetryReason, RunEvent, Verdict, Wait};
use assize_projections::flow::{Action, Check, FailAction};
use assize_projections::ids::{Role, RunId};

use super::case::{Moment, command_of};
use super::{Case, Finding};
use crate::dice::HOUR_MS;
use crate::trace::Truth;

/// Whether a command ran, and failed.
pub fn failed(ending: &Ending) -> bool {
    use Ending::{Exited, Signalled, Stalled, TimedOut};
    matches!(ending, Exited { code: 1.. } | Signalled { .. } | Stalled | TimedOut)
}

/// What the commands of a run's current attempt have done.
#[derive(Default)]
struct Tries {
    failures: BTreeMap<Role, u32>,
    /// The last process to end, if it was a command that failed and git has not failed since.
    last_failed: Option<Role>,
    has_committed: bool,
}

impl Tries {
    fn note(&mut self, event: &RunEvent) {
        match event {
            RunEvent::StageStarted { .. } => *self = Self::default(),
            RunEvent::GitFailed(_) => self.last_failed = None,
            // Neither failure is held against the work.
            RunEvent::TreeInspected(tree) if tree.dropped => self.last_failed = None,
            RunEvent::RetryScheduled { reason: RetryReason::StaleSetup, .. } => {
                self.last_failed
                    .take()
                    .iter()
                    .for_each(|role| *self.failures.entry(*role).or_default() -= 1);
            }
            RunEvent::ExecutionEnded { execution, ending, .. } if !execution.role.is_baseline() => {
                let is_a_test = matches!(execution.role, Role::Action | Role::Check);
                self.last_failed = Some(execution.role).filter(|_| is_a_test && failed(ending));
                *self.failures.entry(execution.role).or_default() +=
                    u32::from(self.last_failed.is_some());
            }
            _ => {}
        }
    }
}

/// A command fails its stage only when its retries are spent, and a pass after a failure says so.
pub fn a_failed_command_gets_its_retries(case: &Case) -> Finding {
    let mut runs = BTreeMap::<&RunId, Tries>::new();
    for moment in case.moments() {
        match moment {
            Moment::World(Truth::Committed(id)) => {
                runs.entry(&id.run).or_default().has_committed = true
            }
            Moment::Run(run, RunEvent::StageFinished { stage, verdict, reason, .. }) => {
                let (tries, stage) = (runs.entry(run).or_default(), case.stage(run, stage)?.1);
                if let Some(role) =
                    tries.last_failed.filter(|it| *it == Role::Check || !tries.has_committed)
                {
                    let times = tries.failures[&role];
                    ensure!(
                        times > stage.retries,
                        "{run} failed `{}` after {times} tries",
                        stage.name
                    );
                }
                let is_plain = matches!(stage.check, Check::None | Check::Exec(_));
                let is_flaky =
                    *verdict == Verdict::Pass && tries.failures.values().any(|it| *it > 0);
                let says_so = reason.as_ref().is_some_and(|it| it.starts_with("flaky"));
                let is_a_command = matches!(stage.action, Action::Exec(_));
                ensure!(
                    !is_a_command || !is_plain || is_flaky == says_so,
                    "{run} hid a flaky pass"
                );
            }
            Moment::Run(run, event) => runs.entry(run).or_default().note(event),
            _ => {}
        }
    }
    Ok(())
}

/// What is known of whether a run's last failure is its own.
#[derive(Default)]
struct Plea {
    tries: Tries,
    /// Whether a stage with a baseline has failed, and that has yet to count.
    is_open: bool,
    /// Whether the last stage to finish has a baseline, however it ended.
    has_a_baseline: bool,
    /// Whether a command of the run's own baseline for that failure has failed.
    baseline_failed: bool,
    waiting_since_ms: Option<u64>,
    /// Whether the run has been excused before, or has run out of patience.
    may_be_denied: bool,
}

/// A failure that the target branch shares costs nothing, until the hour is up or a person says so.
pub fn a_red_target_costs_no_attempt(case: &Case) -> Finding {
    let (mut runs, mut is_a_retry) = (BTreeMap::<&RunId, Plea>::new(), false);
    for (now_ms, moment) in case.timed_moments() {
        match moment {
            Moment::Commit(it) => {
                is_a_retry = matches!(command_of(it), Some((_, Command::Retry { .. })))
            }
            Moment::Run(run, event) => {
                runs.entry(run).or_default().note(case, run, event, now_ms, is_a_retry)?
            }
            _ => {}
        }
    }
    Ok(())
}

impl Plea {
    fn note(
        &mut self,
        case: &Case,
        run: &RunId,
        event: &RunEvent,
        now_ms: u64,
        is_a_retry: bool,
    ) -> Finding {
        self.tries.note(event);
        match event {
            RunEvent::StageFinished { stage, .. } => {
                let stage = case.stage(run, stage)?.1;
                let matters = stage.on_fail != FailAction::Continue && case.terms(run)?.in_git();
                self.is_open = stage.baseline && matters && self.tries.last_failed.is_some();
                (self.has_a_baseline, self.baseline_failed) = (stage.baseline, false);
            }
            RunEvent::ExecutionEnded { execution, ending, .. } if execution.role.is_baseline() => {
                self.baseline_failed = execution.role != Role::BaselineSetup && failed(ending)
            }
            RunEvent::TargetRed { .. } => {
                ensure!(self.baseline_failed, "{run} calls a sound target red")
            }
            RunEvent::RunWaiting(Wait::Target { .. }) => {
                _ = self.waiting_since_ms.get_or_insert(now_ms)
            }
            RunEvent::FailureCounted { target_red } => {
                let is_overdue = self.waiting_since_ms.is_some_and(|it| now_ms >= it + HOUR_MS);
                let is_fair = match target_red {
                    true => is_overdue || is_a_retry || self.may_be_denied,
                    false => !self.baseline_failed,
                };
                ensure!(is_fair, "{run} was blamed for a red target");
                (self.is_open, self.may_be_denied) = (false, self.may_be_denied || *target_red);
            }
            RunEvent::RetryScheduled { reason: RetryReason::TargetMoved, .. } => {
                (self.is_open, self.may_be_denied) =
                    (false, self.may_be_denied || self.has_a_baseline)
            }
            RunEvent::RetryScheduled { reason: RetryReason::ReturnTo, .. } => {
                ensure!(!self.is_open, "{run} spent an attempt without a baseline")
            }
            RunEvent::RunFinished(end) if self.is_open => {
                let is_blamed =
                    matches!(end.halt, Some(Halt::FailAction | Halt::ReturnBudgetExhausted));
                ensure!(!is_blamed, "{run} was stopped without a baseline");
            }
            _ => {}
        }
        Ok(())
    }
}

/// This also checks that people hear once of a target that stays red.
pub fn a_baseline_runs_once_for_each_commit(case: &Case) -> Finding {
    /// Fewer results than the rules remember.
    const RECENT: usize = 16;
    let (mut taking, mut taken, mut is_announced) = (BTreeMap::new(), Vec::new(), false);
    for (run, event) in case.run_events() {
        match event {
            RunEvent::BaselineStarted { commit, commands } => {
                let known =
                    BTreeSet::from_iter(taken.iter().rev().take(RECENT).chain(taking.values()));
                ensure!(!known.contains(&(commit, commands)), "{run} tried {commit} again");
                taking.insert(run, (commit, commands));
            }
            RunEvent::BaselineFinished { verdict } => {
                taken.extend(taking.remove(run));
                is_announced &= *verdict != Some(Verdict::Pass);
            }
            RunEvent::RunFinished(_) | RunEvent::RunStranded {} => _ = taking.remove(run),
            RunEvent::Merged { .. } => is_announced = false,
            RunEvent::TargetRed { first, .. } => {
                ensure!(!(*first && is_announced), "{run} announced the same red target again");
                is_announced = true;
            }
            _ => {}
        }
    }
    Ok(())
}
