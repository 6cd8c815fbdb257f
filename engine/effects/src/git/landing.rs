//! Sync and merge. Anything that can conflict happens in the run's worktree; the target branch
//! only ever moves forward, to a commit that is already whole and on disk.

use std::path::PathBuf;

use assize_core::text::list;
use assize_projections::event::{GitFailureKind, Obstacle, RunEvent};
use assize_projections::ids::CommitId;

use super::checkout::Way;
use super::command::GitError;
use super::status::{Status, unfinished_operation};
use super::{WorktreeHandle, durable, failure, refs};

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
        if base.is_some() {
            self.begin_speculation(head)?;
        } else if unfinished_operation(&self.worktree).is_some() {
            self.put_branch_at(head)?;
        }
        let (onto, workspace) =
            (base.cloned().map_or_else(|| self.target_tip(), Ok)?, self.workspace);
        let message =
            format!("Merge branch '{}' into {}", workspace.target_branch, workspace.branch);
        match self.merge(&onto, &message, &onto) {
            Ok(Ok(head)) => {
                self.update_submodules(&self.worktree)?;
                Ok(RunEvent::BranchSynced { onto, head })
            }
            Ok(Err(conflict)) => self.put_branch_at(head).map(|()| conflict),
            Err(error) => self.put_branch_at(head).and(Err(error)),
        }
    }

    /// Merges `other` into the worktree's `HEAD`, with the repository's hooks. The inner error is
    /// the event for a conflict with `target`.
    fn merge(
        &self,
        other: &CommitId,
        message: &str,
        target: &CommitId,
    ) -> Result<Result<CommitId, RunEvent>, GitError> {
        let verb = "merge --quiet --ff --commit --no-squash --no-edit --no-autostash \
                    --no-rerere-autoupdate -m";
        let merge = || self.git.call(&self.worktree, verb).args([message, other.as_str()]);
        let merged = match merge().run() {
            // Without a committer's identity git fails before it changes anything, so retry as
            // Assize.
            Err(GitError::Failed { .. }) if !self.git.knows_the_committer(&self.worktree) => {
                merge().signed_as_assize().run()
            }
            first => first,
        };
        let Err(error) = merged else {
            let ask = || self.git.call(&self.worktree, "rev-parse HEAD").commit();
            return refs::head_of(&self.repo.git_dir, &self.worktree).map_or_else(ask, Ok).map(Ok);
        };
        let conflicted = Status::of_worktree(&self.git, &self.worktree)?.conflicted;
        if conflicted.is_empty() {
            return Err(error);
        }
        let files = list(conflicted.iter().map(|path| path.display()), 20);
        let message = format!("conflict with {} in {files}", self.workspace.target_branch);
        Ok(Err(failure(GitFailureKind::Conflict, message, Some(target))))
    }

    /// Lands `head`, and leaves the run's worktree at what landed, or else at `head`.
    pub(super) fn land(
        &self,
        head: &CommitId,
        ff_only: bool,
        message: &str,
    ) -> Result<RunEvent, GitError> {
        let mut moved_worktree = false;
        let message = message.replace(char::is_control, " ");
        let result = self.try_landing(head, ff_only, &message, &mut moved_worktree);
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
        let (root, target) = (&self.repo.root, &self.workspace.target_branch);
        for _ in 0..MOST_TRIES {
            let (tip, checkout) = match self.shared_remote() {
                Some(remote) => (remote.fetch_branch(target)?, None),
                None => self.target_and_its_checkout()?,
            };
            let base =
                self.git.call(root, "merge-base").args([head.as_str(), tip.as_str()]).commit()?;
            let candidate = if base == *head {
                // An earlier daemon landed the work, and died before it could record that.
                return self.landed(self.arrival_of(head, &tip)?);
            } else if base == tip {
                head.clone()
            } else if ff_only {
                let message =
                    format!("{target} has moved, so it cannot be fast-forwarded to this work");
                return Ok(failure(GitFailureKind::FfOnlyRefused, message, Some(&tip)));
            } else {
                // Merge from the target's side, so that its first-parent history stays its own.
                *moved_worktree = true;
                let verb = "checkout --quiet --force --no-recurse-submodules --detach";
                self.git.call(&self.worktree, verb).without_hooks().arg(tip.as_str()).run()?;
                match self.merge(head, message, &tip)? {
                    Ok(merged) => merged,
                    Err(conflict) => return Ok(conflict),
                }
            };
            let moved = match self.workspace.remote {
                Some(_) => self.push_landing(&tip, candidate),
                None => self.advance_target(tip, checkout, candidate, message),
            };
            if let Some(event) = moved? {
                return Ok(event);
            }
        }
        Err(GitError::Unusable(format!("{target} kept changing while this run tried to land")))
    }

    /// Moves the target forward. `None` means that somebody else got in first, so start again.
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
        let (way, synced) = std::thread::scope(|scope| {
            let syncing =
                scope.spawn(|| durable::sync_objects(self.git.timeout, self.repo, &from, &to));
            (self.survey(at, &from, &to), syncing.join())
        });
        let way = way?;
        if let Way::Blocked(message) = way {
            return Ok(Some(obstructed(message)));
        }
        synced.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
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
        if let (Some(checkout), Way::Clear) = (at, way) {
            self.take_files_back(checkout, &from, &to);
        }
        match self.explain_refusal(at, &from, &to)? {
            Some(message) => Ok(Some(obstructed(message))),
            // A brief lock, as from an editor's `git status`, is gone by now, so try again.
            None if error.to_string().contains(".lock") => Ok(None),
            None => Err(error),
        }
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
