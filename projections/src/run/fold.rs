//! How each event changes its run.

use std::sync::Arc;

use super::{
    Attempt, Execution, ExecutionEnd, Finish, Landing, Pushed, Run, SeatWorktrees, Slot, Turn,
};
use crate::baselines::RED_PATIENCE_MS;
use crate::event::{Claim, Place, RetryReason, RunEvent, Stamp, Tree, Wait};
use crate::flow::Duty;
use crate::ids::{ExecutionKey, Role, RunId};

impl Run {
    pub(crate) fn new(id: RunId, stamp: Stamp, claim: Arc<Claim>) -> Self {
        let resume = claim.resume.as_ref();
        // A revert begins on top of the commit that it takes back, however old that is.
        let reverted = claim.reverts.as_ref().map(|change| change.head.clone());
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
            bases: resume.map_or(Vec::from_iter(reverted.clone()), |resume| resume.bases.clone()),
            inspected: (resume.is_none() && reverted.is_none())
                || claim.workspace.place != Place::Worktree,
            behind: resume.map_or(reverted, |resume| resume.behind.clone()),
            landing_commit: None,
            change: None,
            fault: None,
            checkout: None,
            worktree_setup: Default::default(),
            protected: None,
            gate_returns: 0,
            takeover: None,
            hand_work: Vec::new(),
            revisions: Vec::from_iter((!claim.revision.is_empty()).then(|| {
                Arc::new(super::Revision {
                    comments: claim.revision.clone(),
                    commit: None,
                    after_attempts: 0,
                })
            })),
            approved: resume.map(|resume| resume.approved.clone()).unwrap_or_default(),
            baseline: None,
            excused_by: None,
            excused_until_ms: None,
            tree: None,
            // Changes made in a kept worktree since its last run, perhaps by a person, count as the
            // builder's.
            last_writer: Duty::Builder,
            leftovers: resume.and_then(|resume| resume.leftovers.clone()),
            landing: Landing::NotStarted,
            slot: if claim.outside.is_some() { Slot::Released } else { Slot::Held },
            wait: None,
            lost_its_turn: resume.is_some(),
            in_line: false,
            speculation: None,
            speculations: 0,
            pushed: Pushed::inherited(&claim),
            stranded: false,
            cancelled: false,
            cancel_deferred: false,
            plan: None,
            told_to_end_at: None,
            blocking: None,
            lease_until_ms: claim
                .outside
                .as_ref()
                .map(|outside| stamp.at_ms.saturating_add(outside.ttl_ms)),
            summary: None,
            follow_ups: 0,
            corrupt_at: None,
            conclusion: None,
            end: None,
            claim,
        }
    }

    pub(crate) fn apply(&mut self, stamp: Stamp, event: &RunEvent) {
        if self.end.is_some() {
            return;
        }
        if self.is_answer_of_git(event) {
            (self.git_steps, self.fault) = (self.git_steps + 1, None);
        }
        if self.step(stamp, event).is_none() {
            self.corrupt_at.get_or_insert(stamp.seq);
        }
        if matches!(
            event,
            RunEvent::WorkPushed { .. }
                | RunEvent::StageFinished { .. }
                | RunEvent::TreeInspected(_)
        ) {
            self.note_checkpoint();
        }
        if self.is_ending() {
            self.told_to_end_at.get_or_insert(stamp.seq);
        }
        if advances_the_run(event) {
            self.last_seq = stamp.seq;
        }
    }

    /// Whether `event` ends the git task that is under way, as its answer or by voiding it.
    fn is_answer_of_git(&self, event: &RunEvent) -> bool {
        match event {
            RunEvent::WorkspacePrepared { .. }
            | RunEvent::TreeInspected(_)
            | RunEvent::ChangesSetAside { .. }
            | RunEvent::ChangesReturned { .. }
            | RunEvent::SeatsPrepared {}
            | RunEvent::SeatsRemoved { .. }
            | RunEvent::BranchSynced { .. }
            | RunEvent::GitFailed(_)
            | RunEvent::LandingObstructed(_)
            | RunEvent::LandingCleared {}
            | RunEvent::Merged { .. }
            | RunEvent::SpeculationEnded { .. }
            | RunEvent::WorkPushed { .. }
            | RunEvent::RunStranded {}
            | RunEvent::LandingWithdrawn {}
            | RunEvent::LandingBuilt { .. }
            | RunEvent::LandingCommitDropped { .. }
            | RunEvent::BranchCaughtUp { .. }
            | RunEvent::RemoteUnreachable { .. }
            | RunEvent::MachineFault { .. }
            | RunEvent::CheckoutPrepared { .. }
            | RunEvent::SetupInputsRead { .. }
            | RunEvent::ProtectedRead(_)
            | RunEvent::ProofPrepared(_)
            | RunEvent::TargetRead { .. } => true,
            // The task gives way to the one that puts the worktree back on the run's branch.
            RunEvent::CancelRequested {} | RunEvent::BlockRequested { .. } => self.is_apart(),
            _ => false,
        }
    }

    /// Applies `event`, or returns `None` if it could not have happened.
    #[expect(clippy::too_many_lines, reason = "it is a table, with a line for each event")]
    fn step(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::StageStarted { .. }
            | RunEvent::VerdictReported(_)
            | RunEvent::StageFinished { .. } => self.step_stage(stamp, event)?,
            RunEvent::RetryScheduled { reason, index, execution, .. } => match execution {
                Some(key) => self.relaunch(*key, *reason)?,
                None => self.go_back(stamp, *reason, *index)?,
            },
            RunEvent::CheckoutTaken { .. }
            | RunEvent::CheckoutPrepared { .. }
            | RunEvent::SetupInputsRead { .. } => self.step_setup(event)?,
            RunEvent::ProtectedRead(_)
            | RunEvent::ProtectedApproved { .. }
            | RunEvent::ProofPrepared(_)
            | RunEvent::FailureQuoted { .. }
            | RunEvent::RevisionRequested { .. }
            | RunEvent::ProofChecked(_) => self.step_evidence(event)?,
            RunEvent::ExecutionStarted { .. }
            | RunEvent::ExecutionStopping { .. }
            | RunEvent::NetworkRefused { .. }
            | RunEvent::ExecutionEnded { .. } => self.step_execution(stamp, event)?,
            RunEvent::WorkspacePrepared { .. }
            | RunEvent::TreeInspected(_)
            | RunEvent::ChangesSetAside { .. }
            | RunEvent::ChangesReturned { .. }
            | RunEvent::SeatsPrepared {}
            | RunEvent::SeatsRemoved { .. }
            | RunEvent::BranchSynced { .. }
            | RunEvent::RemoteUnreachable { .. }
            | RunEvent::MachineFault { .. }
            | RunEvent::GitFailed(_) => self.step_worktree(stamp, event)?,
            RunEvent::LandingBuilt { .. }
            | RunEvent::LandingCommitDropped { .. }
            | RunEvent::BranchCaughtUp { .. } => self.step_landing_commit(event)?,
            RunEvent::LandingStarted { .. }
            | RunEvent::LandingObstructed(_)
            | RunEvent::LandingCleared {}
            | RunEvent::Merged { .. }
            | RunEvent::ObjectionsHeard { .. }
            | RunEvent::PullRequestBehind { .. }
            | RunEvent::PullRequestMerged { .. } => self.step_landing(stamp, event)?,
            RunEvent::BaselineStarted { .. }
            | RunEvent::TargetRead { .. }
            | RunEvent::BaselineFinished { .. }
            | RunEvent::TargetRed { .. }
            | RunEvent::FailureCounted { .. } => self.step_blame(event)?,
            RunEvent::SpeculationStarted { .. }
            | RunEvent::SpeculationConfirmed {}
            | RunEvent::SpeculationAbandoned {}
            | RunEvent::SpeculationEnded { .. } => self.step_speculation(stamp, event)?,
            RunEvent::WorkPushed { .. }
            | RunEvent::RunStranded {}
            | RunEvent::LandingWithdrawn {} => self.step_remote(event)?,
            RunEvent::LandingQueued {} | RunEvent::LandingLeft {} => self.in_line = false,
            RunEvent::TurnStarted { .. }
            | RunEvent::TurnReported { .. }
            | RunEvent::PlanProposed { .. }
            | RunEvent::TurnJudged { .. } => self.step_goal(stamp, event)?,
            RunEvent::RunWaiting(_) | RunEvent::WaitEnded {} => self.step_wait(event)?,
            RunEvent::RunResumed {} => self.step_wait(event)?,
            RunEvent::LeaseRenewed { .. }
            | RunEvent::LeaseExpired {}
            | RunEvent::WorkCompleted { .. }
            | RunEvent::BlockRequested { .. }
            | RunEvent::CancelRequested {}
            | RunEvent::CancelDeferred {}
            | RunEvent::RunConcluded(_)
            | RunEvent::RunFinished(_) => self.step_end(stamp, event)?,
            RunEvent::NoteRecorded { .. } | RunEvent::CommentAdded(_) => {}
            // This finds impossible whatever it does not know either, such as a second claim.
            _ => self.step_talk(stamp, event)?,
        }
        Some(())
    }

    fn step_end(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::LeaseRenewed { until_ms } => *self.lease_until_ms.as_mut()? = *until_ms,
            RunEvent::LeaseExpired {} => _ = self.lease_until_ms.take()?,
            RunEvent::WorkCompleted { summary } => self.summary = Some(summary.as_str().into()),
            RunEvent::BlockRequested { block, grace_ms } => {
                self.blocking = Some((block.clone(), stamp.at_ms.saturating_add(*grace_ms)))
            }
            RunEvent::CancelRequested {} => self.cancelled = true,
            RunEvent::CancelDeferred {} => self.cancel_deferred = true,
            RunEvent::RunConcluded(end) => self.conclusion = Some(end.clone()),
            RunEvent::RunFinished(end) => {
                (self.end, self.tree) = (Some((stamp.at_ms, end.clone())), self.own_tree())
            }
            _ => return None,
        }
        Some(())
    }

    fn step_evidence(&mut self, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::ProtectedRead(change) => {
                self.protected = Some((self.head()?.clone(), Arc::new(change.clone())))
            }
            RunEvent::FailureQuoted { execution, lines, .. } => {
                self.live_execution_mut(*execution)?.failed_lines = Some(lines.as_str().into())
            }
            RunEvent::RevisionRequested { comments } => {
                let (commit, after_attempts) =
                    (Some(self.head()?.clone()), self.attempts.len() as u32);
                self.revisions.push(Arc::new(super::Revision {
                    comments: comments.clone(),
                    commit,
                    after_attempts,
                }));
            }
            RunEvent::ProtectedApproved { digest } => self.approved.push(digest.clone()),
            RunEvent::ProofPrepared(trees) => {
                self.open_attempt_mut()?.proof_trees = Some(trees.clone())
            }
            RunEvent::ProofChecked(result) => self.open_attempt_mut()?.proofs.push(result.clone()),
            _ => return None,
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
                    tampering: None,
                    dropped_work: false,
                    proof_trees: None,
                    proofs: Vec::new(),
                    turns: Vec::new(),
                    asked: false,
                    returned: None,
                    seat_worktrees: SeatWorktrees::None,
                    tampered_seats: Vec::new(),
                    synced: false,
                    behind: None,
                    obstructed_at_ms: None,
                    finish: None,
                    discarded_at_ms: None,
                }));
                self.renew_setup();
            }
            RunEvent::VerdictReported(report) if report.turn.is_some() => {
                let turn = self.open_turn_mut(report.turn?)?;
                require(turn.judges_report.is_none())?;
                turn.judges_report = Some(report.clone());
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
                    counted: false,
                };
                self.named_attempt_mut(stage, *attempt)?.finish = Some(finish);
                (self.cursor, self.checkout) = (self.cursor.checked_add(1)?, None);
                self.takeover = None;
            }
            _ => return None,
        }
        Some(())
    }

    fn relaunch(&mut self, key: ExecutionKey, reason: RetryReason) -> Option<()> {
        let mut executions = self.executions.iter_mut();
        let ended =
            executions.rfind(|execution| execution.key == key && execution.end.is_some())?;
        let ended = Arc::make_mut(ended);
        (ended.retried, ended.spent_a_retry) = (true, reason == RetryReason::CommandFailed);
        ended.interrupted |= reason == RetryReason::Interrupted;
        if reason == RetryReason::StaleSetup {
            self.distrust_setup();
        }
        if key.role == Role::Action && reason == RetryReason::Interrupted {
            self.open_attempt_mut()?.reports.retain(|report| report.reviewer.is_some());
        }
        // A relaunch starts its turn afresh.
        if let Role::Turn(turn) = key.role {
            *self.open_turn_mut(turn)? = Turn { number: turn, ..Turn::default() };
        }
        Some(())
    }

    fn go_back(&mut self, stamp: Stamp, reason: RetryReason, index: u32) -> Option<()> {
        if reason == RetryReason::Unapproved {
            require(self.open_attempt().is_none() && index < self.cursor)?;
            (self.cursor, self.in_line) = (index, false);
            self.gate_returns += 1;
            return Some(());
        }
        let is_free = reason == RetryReason::TargetMoved;
        let may_repeat = is_free || reason == RetryReason::Revised;
        let last = Arc::make_mut(self.attempts.last_mut()?);
        require(last.failed() && (index < last.index || (may_repeat && index == last.index)))?;
        let finish = last.finish.as_mut()?;
        finish.retry = Some(reason);
        // Where neither git nor a forge had a part in the failure, it is a red target that has moved.
        if is_free && finish.git_failure.is_none() && last.behind.is_none() {
            self.excused_by = self.target_commit().cloned();
            self.excused_until_ms.get_or_insert(stamp.at_ms.saturating_add(RED_PATIENCE_MS));
            self.behind.clone_from(&self.excused_by);
        }
        (self.cursor, self.in_line) = (index, false);
        // Each wait allows only one free return, even if the sync that follows fails.
        self.lost_its_turn &= !is_free;
        Some(())
    }

    fn step_goal(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::PlanProposed { tickets, by_a_person } => {
                let (tickets, by_a_person) = (Arc::clone(&tickets.0), *by_a_person);
                self.plan = Some(super::Plan { tickets, by_a_person, seq: stamp.seq });
            }
            RunEvent::TurnStarted { turn, .. } => {
                require(
                    self.open_attempt()?.turns.iter().all(|earlier| earlier.judgement.is_some()),
                )?;
                require(*turn as usize == self.turns().count() + 1)?;
                self.open_attempt_mut()?
                    .turns
                    .push(Arc::new(Turn { number: *turn, ..Turn::default() }));
            }
            RunEvent::TurnReported { turn, report } => {
                self.open_turn_mut(*turn)?.report = Some(Arc::clone(&report.0))
            }
            RunEvent::TurnJudged { turn, judgement } => {
                self.open_turn_mut(*turn)?.judgement = Some(judgement.clone())
            }
            _ => return None,
        }
        Some(())
    }

    fn step_wait(&mut self, event: &RunEvent) -> Option<()> {
        match (event, self.wait.take()) {
            (RunEvent::RunWaiting(wait), None) => {
                match wait {
                    // It may also come before the first stage, or after the last.
                    Wait::Errand => {}
                    Wait::Person { .. } => {
                        self.takeover = Some(super::Takeover::Begun(self.head()?.clone()))
                    }
                    Wait::Target { until_ms, .. } => self.excused_until_ms = Some(*until_ms),
                    _ => {
                        self.open_attempt_mut()?.asked |=
                            matches!(wait, Wait::Approval { .. } | Wait::PullRequest { .. })
                    }
                }
                (self.wait, self.slot, self.lost_its_turn) =
                    (Some(wait.clone()), Slot::Released, true);
                self.checkout = None;
            }
            (RunEvent::WaitEnded {}, Some(wait)) => {
                self.slot = Slot::Wanted;
                // The person who was asked may have changed the worktree before answering.
                if matches!(wait, Wait::Approval { .. } | Wait::Person { .. }) {
                    self.note_writer(Duty::Builder);
                }
            }
            (RunEvent::RunResumed {}, None) => self.slot = Slot::Held,
            _ => return None,
        }
        Some(())
    }

    fn note_writer(&mut self, duty: Duty) {
        (self.last_writer, self.inspected) = (duty, !self.has_worktree());
    }

    fn step_execution(&mut self, stamp: Stamp, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::ExecutionStarted { execution, stage, duty, agent, timeout_ms, sandboxed } => {
                require(self.tree.is_some() && self.execution(*execution).is_none())?;
                // A panel that follows a clean command sits in the run's own worktree.
                self.checkout.take_if(|_| execution.role.seat().is_some());
                self.executions.push(Arc::new(Execution {
                    key: *execution,
                    stage: stage.clone(),
                    duty: *duty,
                    agent: agent.as_ref().map(|agent| Arc::clone(&agent.0)),
                    started: stamp,
                    timeout_ms: *timeout_ms,
                    stopping: false,
                    timed_out: false,
                    told_to_stop_at: None,
                    end: None,
                    retried: false,
                    spent_a_retry: false,
                    checkout: self.checkout.as_ref().map(|held| held.number),
                    sandboxed: *sandboxed,
                    refused_hosts: Vec::new(),
                    failed_lines: None,
                    interrupted: false,
                    so_far: None,
                    pause: None,
                }));
            }
            RunEvent::ExecutionStopping { execution, timed_out, .. } => {
                let live = self.live_execution_mut(*execution)?;
                (live.stopping, live.timed_out) = (true, *timed_out);
                live.told_to_stop_at = Some(stamp.seq);
            }
            RunEvent::NetworkRefused { execution, host, .. } => {
                self.live_execution_mut(*execution)?.refused_hosts.push(host.clone())
            }
            RunEvent::ExecutionEnded { execution, ending, output, account, .. } => {
                let live = self.live_execution_mut(*execution)?;
                let account = account.as_ref().map(|account| Arc::clone(&account.0));
                let (at_ms, output) = (stamp.at_ms, output.clone());
                live.end = Some(ExecutionEnd { at_ms, ending: ending.clone(), output, account });
                let (duty, is_elsewhere) = (live.duty, live.checkout.is_some());
                if !is_elsewhere && !matches!(execution.role, Role::SeatSetup(_)) {
                    self.note_writer(duty);
                }
                self.note_end_for_setup(execution.role, ending);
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
                self.tree = Some(Tree::at(head.clone()));
                if self.claim.resume.is_none()
                    && self.claim.git_ref.is_none()
                    && self.bases.is_empty()
                {
                    self.note_base(head);
                }
            }
            RunEvent::TreeInspected(tree) => {
                *self.tree.as_mut()? = Tree { work: None, ..tree.clone() };
                if let Some(turn) = self.turn_that_just_worked() {
                    turn.work.clone_from(&tree.work);
                }
                self.inspected = true;
                tree.base.iter().for_each(|base| self.note_base(base));
            }
            RunEvent::ChangesSetAside { by, untracked, evidence } => {
                let tree = self.tree.as_mut()?;
                let (tampered, dropped) =
                    (*by == Duty::Reviewer && tree.changed, std::mem::take(&mut tree.dropped));
                tree.changed = false;
                tree.strays &= !untracked;
                if *by == Duty::Builder {
                    self.leftovers = Some(evidence.commit.clone());
                }
                let open = self.open_attempt_mut()?;
                open.set_aside.push((*by, evidence.clone()));
                open.dropped_work |= dropped;
                match self.turn_that_just_worked() {
                    _ if !tampered => {}
                    Some(turn) => turn.tampering = Some(evidence.clone()),
                    None => self.open_attempt_mut()?.tampering = Some(evidence.clone()),
                }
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
                (self.lost_its_turn, self.in_line) = (self.speculation.is_some(), true);
                self.move_head(onto, head)?;
            }
            RunEvent::RemoteUnreachable { message } | RunEvent::MachineFault { message } => {
                self.fault = Some((stamp.at_ms, message.clone()))
            }
            RunEvent::GitFailed(failure) => {
                // A builder may be about to merge that commit in.
                failure.target.iter().for_each(|target| self.note_base(target));
                self.git_failure = Some(failure.clone());
                if !self.has_landed() {
                    self.landing = Landing::NotStarted;
                }
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn open_attempt_mut(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| attempt.is_open()).map(Arc::make_mut)
    }

    fn open_turn_mut(&mut self, number: u32) -> Option<&mut Turn> {
        let last = self.open_attempt_mut()?.turns.last_mut();
        last.filter(|turn| turn.number == number && turn.judgement.is_none()).map(Arc::make_mut)
    }

    fn turn_that_just_worked(&mut self) -> Option<&mut Turn> {
        let Role::Turn(turn) = self.executions.last()?.key.role else { return None };
        self.open_turn_mut(turn)
    }

    fn named_attempt_mut(&mut self, stage: &str, number: u32) -> Option<&mut Attempt> {
        self.open_attempt_mut().filter(|open| open.stage == stage && open.number == number)
    }

    pub(super) fn live_execution_mut(&mut self, key: ExecutionKey) -> Option<&mut Execution> {
        let mut executions = self.executions.iter_mut();
        executions
            .rfind(|execution| execution.key == key && execution.end.is_none())
            .map(Arc::make_mut)
    }
}

fn advances_the_run(event: &RunEvent) -> bool {
    !matches!(
        event,
        RunEvent::NoteRecorded { .. }
            | RunEvent::CommentAdded(_)
            | RunEvent::NetworkRefused { .. }
            | RunEvent::UsageRecorded { .. }
            | RunEvent::MessagePassed { .. }
            | RunEvent::MessageDelivered { .. }
    )
}

fn require(possible: bool) -> Option<()> {
    possible.then_some(())
}
