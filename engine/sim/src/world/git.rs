//! The simulated git tasks. A restart may run one twice, so each checks before it acts.

use assize_core::decide::GitTask;
use assize_projections::event::{
    Claim, Evidence, GitFailure, GitFailureKind, Obstacle, Place, RunEvent, Tree, Workspace,
};
use assize_projections::flow::Duty;
use assize_projections::ids::{CommitId, RunId};

use super::repository::{Oid, Worktree};
use super::{Chore, Happening, World};
use crate::Fault;
use crate::dice::SECOND_MS;
use crate::trace::{Dirt, Truth, directory};

const TASK_MS: u64 = 3 * SECOND_MS;

impl World {
    /// Once started, a task goes through even if its run no longer wants it.
    pub(super) fn start_git(&mut self, run: RunId, step: u32, task: GitTask) {
        let Some(claim) = self.durable.run(&run).map(|run| run.claim.clone()) else { return };
        if self.durable.landing_queue.first() == Some(&run)
            && self.faults.strikes(Fault::RacingOperator)
        {
            self.race_a_landing(TASK_MS, &run);
        }
        self.within(TASK_MS, Happening::Chore(Chore::Git { run, step, task, claim }));
    }

    pub(super) fn start_removal(&mut self, run: RunId) {
        let Some(kept) = self.durable.retention.expired().get(&run) else { return };
        let claim = kept.claim.clone();
        self.within(TASK_MS, Happening::Chore(Chore::RemoveWorkspace { run, claim }));
    }

    /// Removes a worktree, and returns the error if that fails.
    pub(super) fn remove_workspace(&mut self, workspace: &Workspace) -> Option<String> {
        if self.faults.strikes(Fault::GitError) {
            return Some("permission denied".into());
        }
        self.repository.worktrees.remove(&workspace.worktree);
        self.witness(Truth::WorktreeRemoved(workspace.worktree.clone()));
        None
    }

    /// Runs a git task, and returns its event. Returns `None` while the task has to wait.
    pub(super) fn run_git(
        &mut self,
        run: &RunId,
        task: &GitTask,
        claim: &Claim,
    ) -> Option<RunEvent> {
        let (path, resumed) = (directory(&claim.workspace), claim.resumes_in_place());
        if claim.workspace.place != Place::Worktree {
            // As in the daemon, this is the only answer for a plain folder.
            self.worktree(path);
            return Some(RunEvent::WorkspacePrepared { head: CommitId::untracked() });
        }
        match task {
            GitTask::AwaitCheckout(_) => {
                return (!self.repository.user_edits).then_some(RunEvent::LandingCleared {});
            }
            // The real task waits for an unreachable remote, so no fault is injected here.
            GitTask::WithdrawLanding { head } => return Some(self.withdraw_landing(path, head)),
            GitTask::Land { head, .. } if self.repository.has_landed(Oid::of(head)) => {
                return Some(self.landed(path));
            }
            _ => self.witness(Truth::GitRan(path.into())),
        }
        let creates = *task == GitTask::PrepareWorkspace && !resumed;
        let missing = !creates && !self.repository.worktrees.contains_key(path);
        if missing || self.faults.strikes(Fault::GitError) {
            return Some(self.failure(GitFailureKind::ExecutionError));
        }
        self.perform(run, task, claim)
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn perform(&mut self, run: &RunId, task: &GitTask, claim: &Claim) -> Option<RunEvent> {
        let path = directory(&claim.workspace);
        Some(match task {
            GitTask::PrepareWorkspace => {
                self.take_over(run, path, claim);
                self.prepare(path)
            }
            GitTask::Inspect { since, .. } => self.inspect(path, since.as_ref()),
            GitTask::SetAside { by, untracked, head, .. } => {
                self.set_aside(path, *by, *untracked, head)
            }
            GitTask::Return { leftovers, .. } => self.give_back(path, leftovers),
            GitTask::PrepareSeats { seats, .. } => self.prepare_seats(path, *seats),
            GitTask::RemoveSeats { head, .. } => self.remove_seats(path, head),
            GitTask::Sync { head, base, .. } => {
                base.iter().for_each(|base| self.obtain(run, base));
                self.sync_branch(path, Oid::of(head), base.as_ref())
            }
            GitTask::Push { head, trial } => self.push(path, head, *trial),
            GitTask::EndSpeculation { head, keep, .. } => self.end_speculation(path, head, *keep),
            GitTask::Land { head, ff_only, .. } => self.land(run, path, Oid::of(head), *ff_only),
            GitTask::AwaitCheckout(_) | GitTask::WithdrawLanding { .. } => return None,
            _ => unreachable!("clippy holds this match to every task"),
        })
    }

    fn worktree(&mut self, path: &str) -> &mut Worktree {
        self.repository.add_worktree(path)
    }

    pub(super) fn witness_authors(&mut self, path: &str) {
        let work = self.worktree(path).work;
        let mut authors = self.repository.authors(work);
        authors.retain(|it| self.remote.inherited.get(path).is_none_or(|own| !own.contains(it)));
        self.witness(Truth::Unlanded { worktree: path.into(), authors });
    }

    fn prepare(&mut self, path: &str) -> RunEvent {
        self.witness_authors(path);
        let Worktree { work, dirt, .. } = self.worktree(path);
        // A person who resumes a run vouches for its worktree: all of it is the builder's now.
        dirt.tracked = dirt.tracked.and(Some(Duty::Builder));
        dirt.untracked = dirt.untracked.and(Some(Duty::Builder));
        RunEvent::WorkspacePrepared { head: work.id() }
    }

    fn inspect(&mut self, path: &str, since: Option<&CommitId>) -> RunEvent {
        let Worktree { work, dirt, .. } = *self.worktree(path);
        let unmerged = !self.repository.has_landed(work);
        let mut tree = Tree::at(work.id());
        tree.unmerged = unmerged;
        tree.added = unmerged && since.is_some_and(|since| Oid::of(since) != work);
        (tree.changed, tree.strays) = (dirt.tracked.is_some(), dirt.untracked.is_some());
        RunEvent::TreeInspected(tree)
    }

    fn set_aside(&mut self, path: &str, by: Duty, untracked: bool, head: &CommitId) -> RunEvent {
        let dirt = &mut self.worktree(path).dirt;
        *dirt = Dirt { tracked: None, untracked: dirt.untracked.filter(|_| !untracked) };
        RunEvent::ChangesSetAside { by, untracked, evidence: self.evidence(head) }
    }

    fn give_back(&mut self, path: &str, leftovers: &CommitId) -> RunEvent {
        let applies = !self.dice.one_in(5);
        let dirt = &mut self.worktree(path).dirt;
        dirt.tracked = dirt.tracked.or(applies.then_some(Duty::Builder));
        RunEvent::ChangesReturned { commit: leftovers.clone(), applied: dirt.tracked.is_some() }
    }

    fn prepare_seats(&mut self, path: &str, seats: u32) -> RunEvent {
        let worktree = self.worktree(path);
        worktree.seats = vec![Dirt::default(); seats as usize];
        worktree.tampered_seats.clear();
        RunEvent::SeatsPrepared {}
    }

    fn remove_seats(&mut self, path: &str, head: &CommitId) -> RunEvent {
        let Worktree { seats, tampered_seats, .. } = self.worktree(path);
        let changed = (0..).zip(seats.drain(..)).filter(|(_, dirt)| dirt.tracked.is_some());
        tampered_seats.extend(changed.map(|(seat, _)| seat));
        let seats = tampered_seats.clone().into_iter();
        RunEvent::SeatsRemoved { tampered: seats.map(|seat| (seat, self.evidence(head))).collect() }
    }

    fn sync_branch(&mut self, path: &str, head: Oid, base: Option<&CommitId>) -> RunEvent {
        self.let_others_commit();
        let worktree = self.worktree(path);
        if worktree.synced_from == Some(head) {
            worktree.work = head;
        }
        let (work, onto) = (worktree.work, base.map_or(self.repository.target(), Oid::of));
        let Some(merged) = self.repository.merge(work, onto) else {
            return self.failure(GitFailureKind::Conflict);
        };
        let worktree = self.worktree(path);
        (worktree.work, worktree.synced_from) = (merged, Some(work));
        RunEvent::BranchSynced { onto: onto.id(), head: merged.id() }
    }

    fn end_speculation(&mut self, path: &str, head: &CommitId, keep: bool) -> RunEvent {
        let worktree = self.worktree(path);
        (worktree.work, worktree.synced_from) = (Oid::of(head), None);
        if !keep {
            worktree.dirt = Dirt::default();
        }
        self.witness_authors(path);
        RunEvent::SpeculationEnded { head: head.clone() }
    }

    fn land(&mut self, run: &RunId, path: &str, head: Oid, ff_only: bool) -> RunEvent {
        self.let_others_commit();
        self.let_user_edit();
        let from = self.repository.target();
        let fast_forward = self.repository.contains(head, from);
        if ff_only && !fast_forward {
            return self.failure(GitFailureKind::FfOnlyRefused);
        }
        let Some(to) = self.repository.merge(from, head) else {
            return self.failure(GitFailureKind::Conflict);
        };
        if self.repository.user_edits {
            let message = "your uncommitted edits would be overwritten".into();
            return RunEvent::LandingObstructed(Obstacle::new(message, from.id(), to.id()));
        }
        if self.in_cluster() && !self.remote.branches.remove(path) {
            return self.failure(GitFailureKind::ExecutionError);
        }
        self.witness_authors(path);
        self.repository.move_target(to);
        let work = self.worktree(path).work.id();
        self.witness(Truth::Landed { run: run.clone(), head: head.id(), work, fast_forward });
        self.landed(path)
    }

    /// Moves the worktree to what landed, since the stages after the merge work on that.
    fn landed(&mut self, path: &str) -> RunEvent {
        let target = self.repository.target();
        self.worktree(path).work = target;
        RunEvent::Merged { commit: target.id() }
    }

    fn evidence(&mut self, head: &CommitId) -> Evidence {
        let commit = self.repository.commit([Oid::of(head); 2], false).id();
        Evidence::new(commit, vec!["src/lib.rs".into()])
    }

    fn failure(&self, kind: GitFailureKind) -> RunEvent {
        let (message, met_target) = match kind {
            GitFailureKind::Conflict => ("conflict in src/lib.rs", true),
            GitFailureKind::FfOnlyRefused => ("the target branch has moved", true),
            _ => ("git failed", false),
        };
        let target = met_target.then(|| self.repository.target().id());
        RunEvent::GitFailed(GitFailure::new(kind, message.into(), target))
    }
}
