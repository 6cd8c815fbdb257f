//! Comparing a worktree with its commit, by means that no agent controls.
//!
//! `git status` believes the index, in which an agent can hide an edit. So a second index is kept that
//! only our git writes, and files are compared through that.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use assize_host::paths::git_dir_of;

use super::WorktreeHandle;
use super::command::{GitError, side_by_side};
use super::status::{Status, overlooked_entries, paths, unfinished_operation};
use crate::files;

/// Beside a worktree's index: the one that is believed.
const TRUSTED: &str = "assize-index";
/// A file beside it that was made when the worktree's reviewers began.
const REVIEW_BEGAN: &str = "assize-review-began";

/// Believes the index of `worktree`, which our git has just written.
pub(super) fn trust_index(worktree: &Path) -> std::io::Result<()> {
    let own = git_dir_of(worktree)?;
    files::copy(&own.join("index"), &own.join(TRUSTED))
}

/// The index of `worktree` that is believed.
pub(super) fn trusted_index(worktree: &Path) -> std::io::Result<PathBuf> {
    let own = git_dir_of(worktree)?;
    Ok(Some(own.join(TRUSTED)).filter(|it| it.exists()).unwrap_or(own.join("index")))
}

/// Drops whatever others have put into the index of `worktree`.
pub(super) fn restore_index(worktree: &Path) -> std::io::Result<()> {
    files::copy(&trusted_index(worktree)?, &git_dir_of(worktree)?.join("index"))
}

/// Notes the time, unless another seat of the panel has, so that no older change is held against them.
pub fn note_review_begins(worktree: &Path) -> std::io::Result<()> {
    let note = super::own_git_dir(worktree)?.join(REVIEW_BEGAN);
    fs::File::options().append(true).create(true).open(note).map(drop)
}

pub(super) fn forget_review(worktree: &Path) -> std::io::Result<()> {
    files::remove(&git_dir_of(worktree)?.join(REVIEW_BEGAN))
}

/// Whether all that `status` lists had changed before the reviewers began.
pub(super) fn predates_review(worktree: &Path, status: &Status) -> bool {
    let changed_at =
        |path: &Path| path.symlink_metadata().ok().map(|it| (it.ctime(), it.ctime_nsec()));
    let began = git_dir_of(worktree).ok().and_then(|own| changed_at(&own.join(REVIEW_BEGAN)));
    // The time of a deletion is that of the folder.
    let is_older = |path| worktree.join(path).ancestors().find_map(changed_at) < began;
    status.changed.iter().chain(&status.conflicted).all(is_older)
}

impl WorktreeHandle<'_> {
    /// All in which `worktree` differs from its `HEAD`, but for ignored files.
    pub(super) fn examine(&self, worktree: &Path) -> Result<Status, GitError> {
        let own = git_dir_of(worktree)?;
        let is_trusted = fs::read(own.join(TRUSTED))
            .is_ok_and(|it| fs::read(own.join("index")).ok() == Some(it));
        let top = Path::new("");
        let list = || self.list_folders(worktree, top);
        let (status, listed) = match is_trusted {
            true => side_by_side(|| Status::of_worktree(&self.git, worktree), list),
            false => (Ok(self.examine_afresh(worktree, &own)?), list()),
        };
        let mut status = status?;
        self.pardon_unconverted(worktree, &mut status)?;
        if !is_trusted && !status.has_changes() && unfinished_operation(worktree).is_none() {
            restore_index(worktree)?;
        }
        self.look_into_folders(worktree, top, &listed?, &mut status)?;
        Ok(status)
    }

    fn examine_afresh(&self, worktree: &Path, own: &Path) -> Result<Status, GitError> {
        let index = own.join(TRUSTED);
        // The agents' settings are left out of a pull request's worktree on purpose.
        if !index.exists() && self.workspace.foreign {
            trust_index(worktree)?;
        }
        let call = |verb| self.git.call(worktree, verb).without_hooks();
        let read =
            call("read-tree --reset --no-recurse-submodules HEAD").env("GIT_INDEX_FILE", &index);
        if !super::error::succeeded(read.run())? {
            // `HEAD` is on a branch with no commit.
            return Status::of_worktree(&self.git, worktree);
        }
        let mut status = Status::through(&self.git, worktree, Some(&index))?;
        if status.has_changes() && self.restore_left_out(worktree, &index, &status)? {
            status = Status::through(&self.git, worktree, Some(&index))?;
        }
        let staged = call("diff-index --cached -z --name-only --diff-filter=A HEAD --").run()?;
        status.staged =
            paths(&staged).filter(|it| worktree.join(it).symlink_metadata().is_ok()).collect();
        status.untracked.retain(|path| !status.staged.contains(path));
        status.changed.extend(status.staged.iter().cloned());
        Ok(status)
    }

    /// Puts back the files that a sparse checkout has taken away, since nobody meant to delete them.
    /// Returns whether there were any.
    fn restore_left_out(
        &self,
        worktree: &Path,
        index: &Path,
        status: &Status,
    ) -> Result<bool, GitError> {
        let listed = self.git.call(worktree, "ls-files -v -z --stage").run()?;
        let changed = std::collections::BTreeSet::from_iter(&status.changed);
        let hidden = overlooked_entries(&listed).map(|(path, _)| path);
        let is_gone = |path: &PathBuf| worktree.join(path).symlink_metadata().is_err();
        let gone = Vec::from_iter(hidden.filter(|path| changed.contains(path) && is_gone(path)));
        for some in gone.chunks(200) {
            let restore = self.git.call(worktree, "checkout-index --force --index --");
            restore.without_hooks().env("GIT_INDEX_FILE", index).args(some).run()?;
        }
        Ok(!gone.is_empty())
    }

    /// The index of the repository at `inner`, and what that lacks, with a folder as one entry.
    fn list_folders(&self, worktree: &Path, inner: &Path) -> Result<Vec<u8>, GitError> {
        let verb = "ls-files -z -t --stage --others --directory --exclude-standard";
        let mut list = self.git.call(&worktree.join(inner), verb).beside_another();
        if inner == "" {
            list = list.env("GIT_INDEX_FILE", trusted_index(worktree)?);
        }
        list.run()
    }

    /// Adds what `git status` passes over in the repository at `inner`: empty folders, and files in a
    /// folder of which the commit holds only the name of another commit.
    fn look_into_folders(
        &self,
        worktree: &Path,
        inner: &Path,
        listed: &[u8],
        status: &mut Status,
    ) -> Result<(), GitError> {
        let at = worktree.join(inner);
        for entry in listed.split(|byte| *byte == 0) {
            let named = |bytes| inner.join(std::ffi::OsStr::from_bytes(bytes));
            if let Some(path) = entry.strip_prefix(b"? ").map(named) {
                if files::holds_only_folders(&worktree.join(&path)) {
                    status.empty_folders.push(path);
                } else if inner != "" && self.has_unignored_files(&at, &worktree.join(&path))? {
                    status.unrecordable.push(path);
                }
            } else if entry.get(2..9) == Some(b"160000 ") {
                let path = named(entry.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default());
                let folder = worktree.join(&path);
                if super::submodules::git_dir_of_submodule(worktree, &folder).is_some() {
                    let listed = self.list_folders(worktree, &path)?;
                    self.look_into_folders(worktree, &path, &listed, status)?;
                } else if !folder.is_symlink()
                    && fs::read_dir(folder).is_ok_and(|mut it| it.next().is_some())
                {
                    status.unrecordable.push(path);
                }
            }
        }
        Ok(())
    }

    fn has_unignored_files(&self, at: &Path, path: &Path) -> Result<bool, GitError> {
        let list = self.git.call(at, "ls-files --others --exclude-standard --").arg(path);
        Ok(!list.env("GIT_LITERAL_PATHSPECS", "1").run()?.is_empty())
    }
}
