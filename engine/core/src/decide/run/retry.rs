//! Whether a process that has ended is launched again. Each kind of failure has its own limit.

use assize_projections::event::{BlockKind, Ending, RetryReason, RunEvent, Wait};
use assize_projections::ids::Role;
use assize_projections::run::{Attempt, Execution};

use super::walk::Walk;
use crate::decide::talk::delivery::has_missed_one;

/// The most lost launches, so that a process that crashes its machine is not retried for ever.
const MOST_LOSSES: u32 = 3;
/// How often a process may meet a fault of the machine. The run waits for each one to pass.
const MOST_MACHINE_FAULTS: u32 = 10;
/// The most launches that a provider may refuse. With the default cooldown that is well over a day.
const MOST_REFUSALS: u32 = 500;
const LONGEST_BACKOFF_MS: u64 = 60 * 60 * 1000;

/// The status of one role's launches, while none of the run's processes is alive.
pub(crate) enum Progress<'a> {
    /// The launch with this number is due, replacing the given execution, if any.
    Due(u32, Option<&'a Execution>),
    /// These events schedule another launch.
    Retry(Vec<RunEvent>),
    /// The process ran, and its ending is evidence about the work.
    Ended(&'a Execution, &'a Ending),
    /// The process gave no evidence about the work, and its retries are spent.
    GaveUp(&'a Execution),
}

pub(crate) fn block_kind(last: &Execution) -> BlockKind {
    match last.ending() {
        Some(Ending::NotStarted { .. }) => BlockKind::Capability,
        _ => BlockKind::Transient,
    }
}

impl Walk<'_> {
    pub(crate) fn progress(&self, attempt: &Attempt, role: Role) -> Progress<'_> {
        let launches = self.run.launches(attempt, role);
        let reported = match role {
            Role::Turn(_) => attempt.turns.last().is_some_and(|turn| turn.report.is_some()),
            _ => false,
        };
        self.progress_of(&launches.collect::<Vec<_>>(), reported)
    }

    /// The status of one role's `launches`. `reported` is whether the last sent its turn's report.
    pub(crate) fn progress_of<'e>(
        &self,
        launches: &[&'e Execution],
        reported: bool,
    ) -> Progress<'e> {
        let Some((last, ending)) = launches.last().and_then(|last| Some((*last, last.ending()?)))
        else {
            return Progress::Due(1, None);
        };
        if last.retried {
            return Progress::Due(last.key.launch + 1, Some(last));
        }
        // A report still counts after a crash, but an agent that its provider cut off had not
        // finished.
        let cut_off = |reason: &_| matches!(reason, RetryReason::OutOfQuota | RetryReason::Outage);
        let reason = trouble(last).filter(|reason| !reported || cut_off(reason));
        if let Some(event) = self.resumption(last).filter(|_| reason.is_none()) {
            return Progress::Retry(vec![event]);
        }
        let Some(reason) = reason else { return Progress::Ended(last, ending) };
        let times = launches.iter().filter(|launch| trouble(launch) == Some(reason)).count() as u32;
        let limit = match reason {
            RetryReason::Crashed => self.config.breaker_failures,
            RetryReason::OutOfQuota | RetryReason::Outage => MOST_REFUSALS,
            RetryReason::MachineFault => MOST_MACHINE_FAULTS,
            _ => MOST_LOSSES,
        };
        if times >= limit {
            return Progress::GaveUp(last);
        }
        let mut events = vec![relaunch(last, reason)];
        if reason == RetryReason::Crashed {
            let pause_ms = self.config.breaker_backoff_ms.saturating_mul(1 << (times - 1).min(32));
            let until_ms = self.state.now_ms.saturating_add(pause_ms.min(LONGEST_BACKOFF_MS));
            events.push(RunEvent::RunWaiting(Wait::Backoff { until_ms }));
        }
        Progress::Retry(events)
    }

    /// The event that starts an agent again, if a person interrupted it or it missed their message.
    pub(crate) fn resumption(&self, last: &Execution) -> Option<RunEvent> {
        (last.interrupted || has_missed_one(self.state, self.run, last))
            .then(|| relaunch(last, RetryReason::Interrupted))
    }
}

pub(crate) fn relaunch(last: &Execution, reason: RetryReason) -> RunEvent {
    let (index, stage, execution) = (last.key.stage, last.stage.clone(), Some(last.key));
    RunEvent::RetryScheduled { reason, index, stage, execution }
}

/// The reason to retry an execution, if something kept it from giving evidence about the work. A
/// command's crash and a seat's silence are evidence: they count as a fail.
fn trouble(execution: &Execution) -> Option<RetryReason> {
    let crashed = match (execution.ending()?, execution.key.role) {
        _ if execution.interrupted => return None,
        (Ending::Lost, _) => return Some(RetryReason::Lost),
        (Ending::MachineFault { .. }, _) => return Some(RetryReason::MachineFault),
        (Ending::OutOfQuota, _) => return Some(RetryReason::OutOfQuota),
        (Ending::Outage, _) => return Some(RetryReason::Outage),
        (Ending::ConversationGone, _) => return Some(RetryReason::ConversationGone),
        // This is reached only for a judge that gave no verdict.
        (_, Role::Judge(_)) => true,
        (ending, Role::Turn(_)) => !ending.succeeded(),
        (ending, Role::Action) => execution.agent.is_some() && ending.exit_code().is_none(),
        _ => false,
    };
    crashed.then_some(RetryReason::Crashed)
}
