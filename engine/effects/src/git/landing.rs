//! Moving the target branch. It only ever moves forward, to a commit that is already whole and on
//! disk.
//!
//! `sync` and `land` are how a run that release 0.1 claimed finishes, with no landing commit.

use std::path::PathBuf;

use assize_projections::event::{GitFailureKind, Obstacle, RunEvent, Workspace};
use assize_projections::ids::CommitId;

use super::checkout::Way;
use super::command::{GitError, side_by_side};
use super::replay::Made;
use super::status::unfinished_operation;
use super::{Head, WorktreeHandle, durable, failure};

/// How often a landing starts again because somebody else moved the target under it.
const MOST_TRIES: u32 = 3;

impl WorktreeHandle<'_> {
    /// Merges the target branch into the run's work. If given, `base` is merged instead: it is the
    /// commit that the target branch is expected to reach.
    pub(super) fn sync(
        &self,
        head: &CommitId,
        base: Option<&CommitId>,
    ) -> Result<RunEvent, GitError> {
        self.fetch_target_and(base)?;
        if base.is_some() {
            self.begin_speculation(head)?;
        } else if unfinished_operation(&self.worktree).is_some() {
            self.put_branch_at(head)?;
        }
        let onto = base.cloned().map_or_else(|| self.target_tip(), Ok)?;
        match self.merge_target(&onto) {
            Ok(Ok(head)) => {
                self.update_submodules(&self.worktree)?;
                Ok(RunEvent::BranchSynced { onto, head })
            }
            Ok(Err(conflict)) => self.put_branch_at(head).map(|()| conflict),
            Err(error) => self.put_branch_at(head).and(Err(error)),
        }
    }

    /// Merges `onto`, which stands for the target branch, into the worktree's `HEAD`.
    pub(super) fn merge_target(&self, onto: &CommitId) -> Result<Made, GitError> {
        let Workspace { target_branch, branch, .. } = self.workspace;
        self.merge(onto, "--ff", &format!("Merge branch '{target_branch}' into {branch}"), onto)
    }

    /// Merges `other` into the worktree's `HEAD`, with the repository's hooks. `how` is `--ff` or
    /// `--no-ff`, and a conflict is reported as one with `target`.
    pub(super) fn merge(
        &self,
        other: &CommitId,
        how: &str,
        message: &str,
        target: &CommitId,
    ) -> Result<Made, GitError> {
        let verb = "merge --quiet --commit --no-squash --no-edit --no-log --no-autostash \
                    --no-rerere-autoupdate --no-verify-signatures";
        let merge =
            || self.git.call(&self.worktree, verb).args([how, "-m", message, other.as_str()]);
        let merged = match self.despite_unconverted(&self.worktree, || merge().run()) {
            // Without a committer's identity git fails before it changes anything, so retry as
            // Assize.
            Err(GitError::Failed { .. }) if !self.git.knows_the_committer(&self.worktree) => {
                self.despite_unconverted(&self.worktree, || merge().signed_as_assize().run())
            }
            first => first,
        };
        let Err(error) = merged else { return self.head().map(Ok) };
        Ok(Err(self.conflict(target, &self.files_in_conflict()?.ok_or(error)?)))
    }

    /// Moves the target branch from `onto` to the landing commit, unless it has that already.
    pub(super) fn land_commit(
        mut self,
        commit: &CommitId,
        onto: &CommitId,
        why: &str,
    ) -> Result<RunEvent, GitError> {
        let event = self.advance_to(commit, onto, why)?;
        if matches!(event, RunEvent::Merged { .. }) {
            // The work has landed, and that must be reported whatever else fails.
            if std::mem::replace(&mut self.head, Head::OnBranch) == Head::OnLandingBranch {
                _ = self.switch_to(self.head, commit).and_then(|()| self.delete_landing_branch());
            }
            if self.workspace.remote.is_some() && !self.workspace.shares_its_work() {
                _ = self.fast_forward_target(commit, why);
            }
        }
        Ok(event)
    }

    fn advance_to(
        &self,
        commit: &CommitId,
        onto: &CommitId,
        why: &str,
    ) -> Result<RunEvent, GitError> {
        for _ in 0..MOST_TRIES {
            let (tip, checkout) = self.look_at_target()?;
            if tip != *onto {
                // An earlier daemon may have landed it, and died before it could record that.
                return match self.git.contains(&self.repo.root, tip.as_str(), commit.as_str())? {
                    true => self.landed(commit.clone()),
                    false => Ok(self.target_has_moved(&tip)),
                };
            }
            if let Some(event) = self.move_from(tip, checkout, commit.clone(), why)? {
                return Ok(event);
            }
        }
        Err(self.kept_changing())
    }

    /// Moves the local target branch to a commit that has landed elsewhere, if that is a fast-forward.
    /// The user's checkout is protected as in any landing.
    pub fn fast_forward_target(self, commit: &CommitId, why: &str) -> Result<RunEvent, GitError> {
        let mut workspace = self.workspace.clone();
        workspace.remote = None;
        WorktreeHandle { workspace: &workspace, ..self }.try_landing(commit, true, why, &mut false)
    }

    /// The target branch's tip now, and the worktree that has it checked out, if any.
    fn look_at_target(&self) -> Result<(CommitId, Option<PathBuf>), GitError> {
        match self.shared_remote() {
            Some(remote) => Ok((remote.fetch_branch(&self.workspace.target_branch)?, None)),
            None => self.target_and_its_checkout(),
        }
    }

    /// Moves the target forward. `None` means that somebody else got in first, so start again.
    fn move_from(
        &self,
        tip: CommitId,
        checkout: Option<PathBuf>,
        to: CommitId,
        why: &str,
    ) -> Result<Option<RunEvent>, GitError> {
        match self.workspace.remote {
            Some(_) => self.push_landing(&tip, to),
            None => self.advance_target(tip, checkout, to, why),
        }
    }

    pub(super) fn target_has_moved(&self, tip: &CommitId) -> RunEvent {
        let target = &self.workspace.target_branch;
        let message = format!("{target} has moved, so it cannot be fast-forwarded to this work");
        failure(GitFailureKind::FfOnlyRefused, message, Some(tip))
    }

    fn kept_changing(&self) -> GitError {
        let target = &self.workspace.target_branch;
        GitError::Unusable(format!("{target} kept changing while this run tried to land"))
    }

    /// Lands `head`, and leaves the run's worktree at what landed, or else at `head`.
    pub(super) fn land(
        &self,
        head: &CommitId,
        ff_only: bool,
        message: &str,
    ) -> Result<RunEvent, GitError> {
        let mut moved_worktree = false;
        let result = self.try_landing(head, ff_only, message, &mut moved_worktree);
        match &result {
            // The work has landed, and that must be reported even if the worktree cannot be
            // updated.
            Ok(RunEvent::Merged { commit }) if commit != head => _ = self.put_branch_at(commit),
            _ if moved_worktree => self.put_branch_at(head)?,
            _ => {}
        }
        result
    }

    fn try_landing(
        &self,
        head: &CommitId,
        ff_only: bool,
        message: &str,
        moved_worktree: &mut bool,
    ) -> Result<RunEvent, GitError> {
        let root = &self.repo.root;
        for _ in 0..MOST_TRIES {
            let (tip, checkout) = self.look_at_target()?;
            let base =
                self.git.call(root, "merge-base").args([head.as_str(), tip.as_str()]).commit()?;
            let candidate = if base == *head {
                // An earlier daemon landed the work, and died before it could record that.
                return self.landed(self.arrival_of(head, &tip)?);
            } else if base == tip {
                head.clone()
            } else if ff_only {
                return Ok(self.target_has_moved(&tip));
            } else {
                // Merge from the target's side, so that its first-parent history stays its own.
                *moved_worktree = true;
                self.check_out(Head::Detached, &tip)?;
                match self.merge(head, "--ff", message, &tip)? {
                    Ok(merged) => merged,
                    Err(conflict) => return Ok(conflict),
                }
            };
            if let Some(event) = self.move_from(tip, checkout, candidate, message)? {
                return Ok(event);
            }
        }
        Err(self.kept_changing())
    }

    /// Moves the local target branch forward. `None` means to start again.
    fn advance_target(
        &self,
        from: CommitId,
        checkout: Option<PathBuf>,
        to: CommitId,
        why: &str,
    ) -> Result<Option<RunEvent>, GitError> {
        let at = checkout.as_deref();
        let obstructed = |message| {
            let (from, to) = (from.clone(), to.clone());
            RunEvent::LandingObstructed(Obstacle::new(message, from, to))
        };
        // Every run behind this one is waiting, so sync to disk while the checkout is inspected.
        let (way, synced) = side_by_side(
            || self.survey(at, &from, &to),
            || durable::sync_objects(self.git.timeout, self.repo, &from, &to),
        );
        let way = way?;
        if let Way::Blocked(message) = way {
            return Ok(Some(obstructed(message)));
        }
        synced?;
        // Check again: those steps took time, and a merge moves whichever branch is checked out
        // now.
        let is_as_found =
            || self.target_and_its_checkout().map(|now| now.0 == from && now.1 == checkout);
        if !is_as_found()? {
            return Ok(None);
        }
        let moved = self.move_target(at, &from, &to, why);
        // A hook can fail or hang after the branch has moved, so check the branch, not git's
        // result.
        let tip = self.target_tip()?;
        if tip == to || self.git.contains(&self.repo.root, tip.as_str(), to.as_str())? {
            return self.landed(to).map(Some);
        }
        let (Err(error), true) = (moved, is_as_found()?) else { return Ok(None) };
        // On a full disk that would only cut files short, so they wait for the branch to follow.
        if let (Some(checkout), Way::Clear, Ok(())) = (at, way, self.git.ensure_room()) {
            self.take_files_back(checkout, &from, &to);
        }
        self.explain_refusal(at, &from, &to)?.map(|message| Some(obstructed(message))).ok_or(error)
    }

    /// The commit that brought `head` into `tip`: a merge commit, or `head` after a fast-forward.
    pub(super) fn arrival_of(&self, head: &CommitId, tip: &CommitId) -> Result<CommitId, GitError> {
        let verb = "rev-list --ancestry-path --topo-order --reverse --parents";
        let later = self.git.call(&self.repo.root, verb).arg(format!("{head}..{tip}")).text()?;
        let mut child = later.split_whitespace();
        Ok(match (child.next(), child.next()) {
            (Some(merge), Some(first_parent)) if first_parent != head.as_str() => {
                CommitId::new(merge)
            }
            _ => head.clone(),
        })
    }

    fn landed(&self, commit: CommitId) -> Result<RunEvent, GitError> {
        durable::sync_ref(self.repo, &self.target_ref())?;
        Ok(RunEvent::Merged { commit })
    }
}
