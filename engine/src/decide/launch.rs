//! Starting a process, and starting it again when it was lost.

use assize_projections::Json;
use assize_projections::config::{Agent, Config};
use assize_projections::event::{Ending, RetryReason, RunEvent, Tree};
use assize_projections::flow::{Action, Check, Duty};
use assize_projections::ids::{ExecutionKey, Role};
use assize_projections::run::{Attempt, Execution};

use super::GitTask;
use super::walk::{Step, Walk};
use crate::text::duration;

/// A process that takes its machine down with it must not do so for ever.
const MOST_LAUNCHES: u32 = 3;

/// Where one role stands while none of the run's processes is alive.
pub(super) enum Progress<'a> {
    /// Launch number so-and-so is due.
    Due(u32),
    Ended(&'a Execution, &'a Ending),
}

impl<'a> Progress<'a> {
    pub fn of(latest: Option<&'a Execution>) -> Self {
        match latest.and_then(|execution| Some((execution, execution.ending()?))) {
            None => Self::Due(1),
            Some((lost, Ending::Lost)) if lost.key.launch < MOST_LAUNCHES => {
                Self::Due(lost.key.launch + 1)
            }
            Some((execution, ending)) => Self::Ended(execution, ending),
        }
    }
}

impl Walk<'_> {
    pub(super) fn progress(&self, attempt: &Attempt, role: Role) -> Progress<'_> {
        Progress::of(self.run.latest(attempt, role))
    }

    /// The events that start `role`. `attempt` is `None` for the run's own setup.
    pub(super) fn launch(
        &self,
        attempt: Option<&Attempt>,
        role: Role,
        launch: u32,
    ) -> Vec<RunEvent> {
        let (index, number) = attempt.map_or((0, 0), |attempt| (attempt.index, attempt.number));
        let stage = attempt.map_or("setup", |attempt| &attempt.stage).to_owned();
        let own_timeout = attempt.and_then(|_| self.flow.stage(index)?.timeout_ms);
        let retry = (launch > 1).then(|| RunEvent::RetryScheduled {
            reason: RetryReason::Lost,
            index,
            stage: stage.clone(),
        });
        let start = RunEvent::ExecutionStarted {
            execution: ExecutionKey { stage: index, attempt: number, role, launch },
            stage,
            duty: self.duty(index, role),
            agent: self.agent(index, role).map(Json::new),
            timeout_ms: own_timeout.unwrap_or(self.config.timeout_ms),
        };
        retry.into_iter().chain([start]).collect()
    }

    /// Gets the worktree ready for `role`, and then launches it.
    pub(super) fn start(&self, attempt: &Attempt, tree: &Tree, role: Role, launch: u32) -> Step {
        self.make_way(tree, self.duty(attempt.index, role))
            .unwrap_or_else(|| Step::Emit(self.launch(Some(attempt), role, launch)))
    }

    /// The git task, if any, that must come before a process with the duty `next`. A judge sees
    /// only the committed tree, and a builder gets back what was hidden from the judges.
    pub(super) fn make_way(&self, tree: &Tree, next: Duty) -> Option<Step> {
        let by = self.run.last_writer;
        let tracked = tree.changed && !(by == Duty::Builder && next == Duty::Builder);
        let untracked = tree.strays
            && match next {
                Duty::Builder => false,
                Duty::Reviewer => by == Duty::Builder,
                Duty::Command => true,
            };
        if tracked || untracked {
            return Some(Step::Git(GitTask::SetAside { by, untracked, head: tree.head.clone() }));
        }
        let leftovers = self.run.leftovers.clone().filter(|_| next == Duty::Builder)?;
        Some(Step::Git(GitTask::Return { leftovers }))
    }

    fn duty(&self, index: u32, role: Role) -> Duty {
        match role {
            Role::Action => self.flow.duty(index),
            Role::Seat(_) => Duty::Reviewer,
            Role::Setup | Role::SeatSetup(_) | Role::Check => Duty::Command,
        }
    }

    fn agent(&self, index: u32, role: Role) -> Option<Agent> {
        let stage = self.flow.stage(index)?;
        match (role, &stage.action, &stage.check) {
            (Role::Action, Action::Agent { agent, .. }, _) => {
                self.config.stage_agent(agent, &self.run.claim.agent).ok()
            }
            // The ticket says how the work is done, not who judges it.
            (Role::Seat(seat), _, Check::Panel(panel)) => {
                self.config.agent(panel.seats.get(seat as usize)?).ok()
            }
            _ => None,
        }
    }
}

/// How a process ended, in a few words.
pub(crate) fn describe_ending(config: &Config, execution: &Execution) -> String {
    match execution.ending() {
        None => "still running".into(),
        Some(Ending::Exited { code }) => format!("exit {code}"),
        Some(Ending::Signalled { signal }) => format!("killed by signal {signal}"),
        Some(Ending::TimedOut) => format!("timed out after {}", duration(execution.timeout_ms)),
        Some(Ending::Stalled) => {
            format!("stalled: no output for {}", duration(config.stall_after_ms))
        }
        Some(Ending::Stopped) => "stopped".into(),
        Some(Ending::NotStarted { message }) => message.clone(),
        Some(Ending::Lost) => {
            format!(
                "lost with its supervisor, on launch {} of {MOST_LAUNCHES}",
                execution.key.launch
            )
        }
    }
}
