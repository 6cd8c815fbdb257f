//! Leases, timeouts, waits and cooldowns last as long as was promised.

use std::collections::BTreeMap;

use assize_core::input::Stimulus;
use assize_projections::event::{Fact, RunEvent, SystemEvent, Wait};
use assize_projections::ids::{ExecutionKey, Role, RunId};

use super::case::Moment;
use super::{Case, Finding};

/// The rules keep a deadline's commit small, so one of this many events may leave timers unfired.
const EVENTS_A_DEADLINE: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Timer<'a> {
    Lease(&'a RunId),
    Timeout(&'a RunId, ExecutionKey),
    Wait(&'a RunId),
    Question(&'a RunId),
    Cooldown(&'a str),
}

#[derive(Default)]
struct Clock<'a> {
    now_ms: u64,
    armed: Vec<(Timer<'a>, u64)>,
    /// The time that each agent had left when it asked its question.
    left_ms: BTreeMap<&'a RunId, i64>,
}

/// No timer fires early, and a deadline input fires every timer that is due.
pub fn timers_fire_on_time(case: &Case) -> Finding {
    let (mut clock, mut at_deadline) = (Clock::default(), false);
    for moment in case.moments() {
        match moment {
            Moment::Commit(commit) => {
                let overdue =
                    clock.armed.iter().find(|(_, due_ms)| at_deadline && *due_ms <= clock.now_ms);
                ensure!(overdue.is_none(), "{overdue:?} was still armed at event {}", commit.seq);
                at_deadline = commit.input.stimulus == Stimulus::Deadline
                    && commit.events.len() < EVENTS_A_DEADLINE;
                clock.now_ms = commit.input.at_ms;
            }
            Moment::Run(run, event) => clock.note(case, run, event)?,
            Moment::Other(Fact::System(SystemEvent::TargetCooling {
                target, until_ms, ..
            })) => clock.arm(Timer::Cooldown(target), *until_ms),
            Moment::Other(Fact::System(SystemEvent::TargetCooled { target })) => {
                clock.fire(Timer::Cooldown(target))?
            }
            _ => {}
        }
    }
    ensure!(clock.armed.is_empty(), "{:?} never fired", clock.armed);
    Ok(())
}

impl<'a> Clock<'a> {
    fn note(&mut self, case: &Case, run: &'a RunId, event: &RunEvent) -> Finding {
        match event {
            RunEvent::TicketClaimed(_) | RunEvent::LeaseRenewed { .. } => {
                if let Some(outside) = &case.terms(run)?.claim.outside {
                    self.arm(Timer::Lease(run), self.now_ms + outside.ttl_ms);
                }
            }
            RunEvent::LeaseExpired {} => self.fire(Timer::Lease(run))?,
            RunEvent::ExecutionStarted { execution, .. } => {
                let terms = case.terms(run)?;
                let stage = (execution.role != Role::Setup)
                    .then(|| &terms.stages[execution.stage as usize]);
                let own_ms = stage.and_then(|it| it.timeout_ms);
                self.arm(
                    Timer::Timeout(run, *execution),
                    self.now_ms + own_ms.unwrap_or(terms.config.timeout_ms),
                );
            }
            RunEvent::ExecutionStopping { execution, timed_out: true, .. } => {
                self.fire(Timer::Timeout(run, *execution))?;
                self.fire(Timer::Question(run))?;
            }
            RunEvent::ExecutionEnded { execution, .. }
            | RunEvent::ExecutionStopping { execution, .. }
            | RunEvent::ExecutionInterrupted { execution, .. } => {
                self.disarm(Timer::Timeout(run, *execution));
                self.disarm(Timer::Question(run));
            }
            RunEvent::QuestionAsked { execution, .. } => {
                let timeout =
                    self.armed.iter().find(|(it, _)| *it == Timer::Timeout(run, *execution));
                self.left_ms
                    .extend(timeout.map(|(_, due_ms)| (run, *due_ms as i64 - self.now_ms as i64)));
                self.disarm(Timer::Timeout(run, *execution));
                self.arm(
                    Timer::Question(run),
                    self.now_ms + case.terms(run)?.config.ask_timeout_ms,
                );
            }
            RunEvent::QuestionAnswered { execution } => {
                let asked = self.armed.iter().find(|(it, _)| *it == Timer::Question(run));
                let until_ms = asked.map(|(_, due_ms)| self.now_ms.min(*due_ms));
                if let Some((until_ms, left_ms)) = until_ms.zip(self.left_ms.remove(run)) {
                    self.arm(
                        Timer::Timeout(run, *execution),
                        until_ms.saturating_add_signed(left_ms),
                    );
                }
                self.disarm(Timer::Question(run));
            }
            RunEvent::RunWaiting(Wait::Backoff { until_ms } | Wait::Approval { until_ms }) => {
                self.arm(Timer::Wait(run), *until_ms)
            }
            RunEvent::VerdictReported(_) => self.disarm(Timer::Wait(run)),
            RunEvent::WaitEnded {} => self.fire(Timer::Wait(run))?,
            RunEvent::CancelRequested {}
            | RunEvent::BlockRequested { .. }
            | RunEvent::RunFinished(_) => {
                self.armed.retain(|(timer, _)| !matches!(timer, Timer::Lease(its) | Timer::Timeout(its, _) | Timer::Wait(its) | Timer::Question(its) if *its == run));
            }
            _ => {}
        }
        Ok(())
    }

    fn arm(&mut self, timer: Timer<'a>, due_ms: u64) {
        self.disarm(timer);
        self.armed.push((timer, due_ms));
    }

    fn disarm(&mut self, timer: Timer) {
        self.armed.retain(|(armed, _)| *armed != timer);
    }

    fn fire(&mut self, timer: Timer) -> Finding {
        let early =
            self.armed.iter().any(|(armed, due_ms)| *armed == timer && self.now_ms < *due_ms);
        ensure!(!early, "{timer:?} fired early");
        self.disarm(timer);
        Ok(())
    }
}
