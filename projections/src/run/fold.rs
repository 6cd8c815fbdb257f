//! How each event changes its run.

use std::sync::Arc;

use super::{Attempt, Execution, ExecutionEnd, Finish, Landing, Run, SeatWorktrees, Slot};
use crate::event::{Claim, RetryReason, RunEvent, Stamp, Tree};
use crate::flow::Duty;
use crate::ids::{ExecutionKey, Role, RunId};

impl Run {
    pub(crate) fn new(id: RunId, stamp: Stamp, claim: Arc<Claim>) -> Self {
        let resume = claim.resume.as_ref();
        Self {
            id,
            claimed_at_ms: stamp.at_ms,
            started_at_ms: None,
            last_seq: stamp.seq,
            cursor: resume.map_or(0, |resume| resume.stage),
            attempts: Vec::new(),
            executions: Vec::new(),
            git_steps: 0,
            git_failure: None,
            base: None,
            tree: None,
            // Whoever worked in a kept worktree since, a person perhaps, did so as its builder.
            last_writer: Duty::Builder,
            inspected: resume.is_none(),
            leftovers: resume.and_then(|resume| resume.leftovers.clone()),
            landing: Landing::NotStarted,
            slot: Slot::Held,
            cancelled: false,
            corrupt_at: None,
            end: None,
            claim,
        }
    }

    pub(crate) fn apply(&mut self, stamp: Stamp, event: &RunEvent) {
        if self.end.is_some() {
            return;
        }
        if self.step(stamp, event).is_none() {
            self.corrupt_at.get_or_insert(stamp.seq);
        }
        if !matches!(event, RunEvent::NoteRecorded { .. }) {
            self.last_seq = stamp.seq;
        }
    }

    /// `None` when the event could not have happened.
    fn step(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::StageStarted { .. }
            | RunEvent::VerdictReported(_)
            | RunEvent::StageFinished { .. }
            | RunEvent::RetryScheduled { .. } => self.step_stage(stamp, event)?,
            RunEvent::ExecutionStarted { .. }
            | RunEvent::ExecutionStopping { .. }
            | RunEvent::ExecutionEnded { .. } => self.step_execution(stamp, event)?,
            RunEvent::WorkspacePrepared { .. }
            | RunEvent::TreeInspected(_)
            | RunEvent::ChangesSetAside { .. }
            | RunEvent::ChangesReturned { .. }
            | RunEvent::SeatsPrepared {}
            | RunEvent::SeatsRemoved { .. }
            | RunEvent::BranchSynced { .. }
            | RunEvent::GitFailed(_) => {
                self.git_steps += 1;
                self.step_worktree(stamp, event)?;
            }
            RunEvent::LandingObstructed(_)
            | RunEvent::LandingCleared {}
            | RunEvent::Merged { .. } => {
                self.git_steps += 1;
                self.step_landing(stamp, event)?;
            }
            RunEvent::LandingStarted { .. } => self.step_landing(stamp, event)?,
            RunEvent::RunResumed {} => self.slot = Slot::Held,
            RunEvent::CancelRequested {} => self.cancelled = true,
            RunEvent::RunFinished(end) => self.end = Some((stamp.at_ms, end.clone())),
            RunEvent::NoteRecorded { .. }
            | RunEvent::LandingQueued {}
            | RunEvent::LandingLeft {} => {}
            RunEvent::TicketClaimed(_)
            | RunEvent::WorkspaceExpired {}
            | RunEvent::WorkspaceRemoved { .. } => return None,
        }
        Some(())
    }

    fn step_stage(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::StageStarted { index, stage, attempt } => {
                require(self.open_attempt().is_none() && *index == self.cursor)?;
                require(*attempt as usize == self.attempts_of(*index).count() + 1)?;
                let tree = self.tree.as_mut()?;
                tree.added = false;
                self.attempts.push(Arc::new(Attempt {
                    index: *index,
                    stage: stage.clone(),
                    number: *attempt,
                    started_at_ms: stamp.at_ms,
                    start_commit: tree.head.clone(),
                    reports: Vec::new(),
                    set_aside: Vec::new(),
                    returned: None,
                    seat_worktrees: SeatWorktrees::None,
                    tampered_seats: Vec::new(),
                    synced: false,
                    obstructed_at_ms: None,
                    finish: None,
                }));
            }
            RunEvent::VerdictReported(report) => {
                let open = self.named_attempt_mut(&report.stage, report.attempt)?;
                require(open.report(report.reviewer).is_none())?;
                open.reports.push(report.clone());
            }
            RunEvent::StageFinished { stage, attempt, verdict, source, reason } => {
                let finish = Finish {
                    at_ms: stamp.at_ms,
                    verdict: *verdict,
                    source: *source,
                    reason: reason.clone(),
                    commit: self.head()?.clone(),
                    git_failure: self.git_failure.take(),
                    retry: None,
                };
                self.named_attempt_mut(stage, *attempt)?.finish = Some(finish);
                self.cursor = self.cursor.checked_add(1)?;
            }
            RunEvent::RetryScheduled { reason: RetryReason::Lost, .. } => {}
            RunEvent::RetryScheduled { reason, index, .. } => {
                let last = Arc::make_mut(self.attempts.last_mut()?);
                require(last.failed() && *index < last.index)?;
                last.finish.as_mut()?.retry = Some(*reason);
                self.cursor = *index;
            }
            _ => return None,
        }
        Some(())
    }

    fn step_execution(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::ExecutionStarted { execution, stage, duty, agent, timeout_ms } => {
                require(self.tree.is_some() && self.execution(*execution).is_none())?;
                self.executions.push(Arc::new(Execution {
                    key: *execution,
                    stage: stage.clone(),
                    duty: *duty,
                    agent: agent.as_ref().map(|agent| Arc::clone(&agent.0)),
                    started: stamp,
                    timeout_ms: *timeout_ms,
                    stopping: false,
                    timed_out: false,
                    end: None,
                }));
            }
            RunEvent::ExecutionStopping { execution, timed_out, .. } => {
                let live = self.live_execution_mut(*execution)?;
                (live.stopping, live.timed_out) = (true, *timed_out);
            }
            RunEvent::ExecutionEnded { execution, ending, output, .. } => {
                let live = self.live_execution_mut(*execution)?;
                let (ending, output) = (ending.clone(), output.clone());
                live.end = Some(ExecutionEnd { at_ms: stamp.at_ms, ending, output });
                let duty = live.duty;
                if !matches!(execution.role, Role::SeatSetup(_)) {
                    (self.last_writer, self.inspected) = (duty, false);
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn step_worktree(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::WorkspacePrepared { head } => {
                require(self.tree.is_none())?;
                self.started_at_ms = Some(stamp.at_ms);
                self.base = Some(head.clone());
                let head = head.clone();
                self.tree = Some(Tree {
                    head,
                    unmerged: false,
                    added: false,
                    changed: false,
                    strays: false,
                });
            }
            RunEvent::TreeInspected(tree) => {
                *self.tree.as_mut()? = tree.clone();
                self.inspected = true;
            }
            RunEvent::ChangesSetAside { by, untracked, evidence } => {
                let tree = self.tree.as_mut()?;
                let tampered = *by == Duty::Reviewer && tree.changed;
                tree.changed = false;
                tree.strays &= !untracked;
                if *by == Duty::Builder {
                    self.leftovers = Some(evidence.commit.clone());
                }
                // A reviewer's untracked notes are swept like a command's litter, and fail nothing.
                let by = if *by == Duty::Reviewer && !tampered { Duty::Command } else { *by };
                self.open_attempt_mut()?.set_aside.push((by, evidence.clone()));
            }
            RunEvent::ChangesReturned { commit, applied } => {
                self.leftovers.take()?;
                self.last_writer = Duty::Builder;
                self.open_attempt_mut()?.returned = Some((commit.clone(), *applied));
            }
            RunEvent::SeatsPrepared {} => {
                self.open_attempt_mut()?.seat_worktrees = SeatWorktrees::Prepared;
            }
            RunEvent::SeatsRemoved { tampered } => {
                let open = self.open_attempt_mut()?;
                open.seat_worktrees = SeatWorktrees::Removed;
                open.tampered_seats.clone_from(tampered);
            }
            RunEvent::BranchSynced { onto, head } => {
                self.open_attempt_mut()?.synced = true;
                let tree = self.tree.as_mut()?;
                (tree.head, tree.unmerged) = (head.clone(), head != onto);
            }
            RunEvent::GitFailed(failure) => {
                self.git_failure = Some(failure.clone());
                if !matches!(self.landing, Landing::Landed(_)) {
                    self.landing = Landing::NotStarted;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn step_landing(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        self.landing = match (&self.landing, event) {
            (Landing::NotStarted, RunEvent::LandingStarted { .. }) => Landing::Started,
            (Landing::Started, RunEvent::LandingObstructed(obstacle)) => {
                let since_ms =
                    *self.open_attempt_mut()?.obstructed_at_ms.get_or_insert(stamp.at_ms);
                self.slot = Slot::Released;
                Landing::Obstructed { obstacle: obstacle.clone(), since_ms }
            }
            (Landing::Obstructed { .. }, RunEvent::LandingCleared {}) => {
                self.slot = Slot::Wanted;
                Landing::NotStarted
            }
            (Landing::Started, RunEvent::Merged { commit }) => {
                let tree = self.tree.as_mut()?;
                (tree.head, tree.unmerged) = (commit.clone(), false);
                Landing::Landed(commit.clone())
            }
            _ => return None,
        };
        Some(())
    }

    fn open_attempt_mut(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| attempt.finish.is_none()).map(Arc::make_mut)
    }

    fn named_attempt_mut(&mut self, stage: &str, number: u32) -> Option<&mut Attempt> {
        self.open_attempt_mut().filter(|open| open.stage == stage && open.number == number)
    }

    fn live_execution_mut(&mut self, key: ExecutionKey) -> Option<&mut Execution> {
        let mut executions = self.executions.iter_mut();
        executions
            .rfind(|execution| execution.key == key && execution.end.is_none())
            .map(Arc::make_mut)
    }
}

fn require(possible: bool) -> Option<()> {
    possible.then_some(())
}
