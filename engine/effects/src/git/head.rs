//! Moving a worktree's `HEAD`.

use std::fs;

use assize_host::paths::git_dir_of;
use assize_projections::ids::CommitId;

use super::command::{Call, GitError};
use super::workspace::ignore_missing;
use super::{WorktreeHandle, refs};

/// Where a worktree's `HEAD` belongs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Head {
    OnBranch,
    /// On the branch that holds a landing commit, while the run's own keeps the work as written.
    OnLandingBranch,
    /// On no branch, as when the worktree holds another run's work that has yet to land.
    Detached,
}

impl WorktreeHandle<'_> {
    pub(super) fn branch_for(&self, place: Head) -> Option<String> {
        match place {
            Head::OnBranch => Some(self.workspace.branch.clone()),
            Head::OnLandingBranch => Some(self.workspace.landing_branch()),
            Head::Detached => None,
        }
    }

    /// The commit that the worktree is at.
    pub(super) fn head(&self) -> Result<CommitId, GitError> {
        let ask = || self.git.call(&self.worktree, "rev-parse HEAD").commit();
        refs::head_of(&self.repo.git_dir, &self.worktree).map_or_else(ask, Ok)
    }

    fn checkout(&self, place: Head) -> Call<'_> {
        let verb = "checkout --quiet --no-recurse-submodules --ignore-other-worktrees";
        let checkout = self.git.call(&self.worktree, verb).without_hooks();
        match self.branch_for(place) {
            Some(branch) => checkout.args(["-B", &branch]),
            None => checkout.arg("--detach"),
        }
    }

    /// Moves `HEAD`, and any branch that it is to be on, to `commit`. Uncommitted changes stay, and
    /// git refuses if they cannot.
    pub(super) fn switch_to(&self, place: Head, commit: &CommitId) -> Result<(), GitError> {
        self.checkout(place).arg(commit.as_str()).run().map(drop)
    }

    /// Like `switch_to`, but it resets the tracked files and abandons any unfinished git operation.
    pub(super) fn check_out(&self, place: Head, commit: &CommitId) -> Result<(), GitError> {
        let git_dir = git_dir_of(&self.worktree)?;
        for state in ["rebase-merge", "rebase-apply", "sequencer"] {
            ignore_missing(fs::remove_dir_all(git_dir.join(state)))?;
        }
        self.checkout(place).args(["--force", commit.as_str()]).run().map(drop)
    }

    /// Resets the worktree to `commit`, with `HEAD` where it belongs.
    pub(super) fn put_branch_at(&self, commit: &CommitId) -> Result<(), GitError> {
        self.check_out(self.head, commit)?;
        self.update_submodules(&self.worktree)
    }
}
