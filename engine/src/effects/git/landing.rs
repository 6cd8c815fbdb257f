//! Sync and merge. Anything that can conflict happens in the run's worktree; the target branch
//! only ever moves forward, to a commit that is already whole and on disk.

use assize_projections::event::{GitFailureKind, Obstacle, RunEvent};
use assize_projections::ids::CommitId;

use super::command::GitError;
use super::status::{Status, unfinished_operation};
use super::{Workbench, durable, failure};
use crate::text::list;

/// How often a landing starts again because somebody else moved the target under it.
const MOST_TRIES: u32 = 3;

impl Workbench<'_> {
    pub(super) fn sync(&self, head: &CommitId) -> Result<RunEvent, GitError> {
        if unfinished_operation(&self.worktree).is_some() {
            self.put_branch_at(head)?;
        }
        let (onto, workspace) = (self.target_tip()?, self.workspace);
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
        let merge = self.git.call(&self.worktree, verb).with_identity(&self.worktree);
        let Err(error) = merge.args([message, other.as_str()]).run() else {
            return self.git.call(&self.worktree, "rev-parse HEAD").commit().map(Ok);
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
            // Whatever happens to the worktree now, the work has landed, and that must be said.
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
        let (root, target) = (&self.site.root, &self.workspace.target_branch);
        for _ in 0..MOST_TRIES {
            let (tip, checkout) = self.target_and_its_checkout()?;
            let base =
                self.git.call(root, "merge-base").args([head.as_str(), tip.as_str()]).commit()?;
            let candidate = if base == *head {
                // An earlier daemon landed it, and died before it could say so.
                return self.landed(tip);
            } else if base == tip {
                head.clone()
            } else if ff_only {
                let message =
                    format!("{target} has moved, so it cannot be fast-forwarded to this work");
                return Ok(failure(GitFailureKind::FfOnlyRefused, message, Some(&tip)));
            } else {
                // From the target's side, so that its first-parent history stays its own.
                *moved_worktree = true;
                let verb = "checkout --quiet --force --no-recurse-submodules --detach";
                self.git.call(&self.worktree, verb).without_hooks().arg(tip.as_str()).run()?;
                match self.merge(head, message, &tip)? {
                    Ok(merged) => merged,
                    Err(conflict) => return Ok(conflict),
                }
            };
            let obstructed = |message| {
                RunEvent::LandingObstructed(Obstacle {
                    message,
                    from: tip.clone(),
                    to: candidate.clone(),
                })
            };
            if let Some(message) = self.obstacle(checkout.as_deref(), &tip, &candidate)? {
                return Ok(obstructed(message));
            }
            durable::sync_objects(&self.git, self.site, &tip, &candidate)?;
            let moved = self.move_target(checkout.as_deref(), &tip, &candidate, message);
            // A hook can fail or hang after the branch has moved, so look instead of believing.
            if self.git.contains(root, &self.target_ref(), candidate.as_str())? {
                return self.landed(candidate);
            }
            if self.target_tip()? == tip {
                if let Some(message) = self.obstacle(checkout.as_deref(), &tip, &candidate)? {
                    return Ok(obstructed(message));
                }
                // A lock that an editor's `git status` held for a moment is gone by now.
                if let Err(error) = moved
                    && !error.to_string().contains(".lock")
                {
                    return Err(error);
                }
            }
        }
        Err(GitError::Unusable(format!("{target} kept changing while this run tried to land")))
    }

    fn landed(&self, commit: CommitId) -> Result<RunEvent, GitError> {
        durable::sync_ref(self.site, &self.target_ref())?;
        Ok(RunEvent::Merged { commit })
    }
}
