//! Making and removing worktrees.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use assize_core::decide::Wording;
use assize_host::paths::git_dir_of;
use assize_projections::event::{Claim, Evidence};
use assize_projections::flow::Panel;
use assize_projections::ids::CommitId;

use super::command::{Git, GitError, side_by_side};
use super::examine::{predates_review, trust_index};
use super::include::Settings;
use super::{WorktreeHandle, refs, seat_worktree, shelf_of, workspace_name};
use crate::files;

/// Locks the list of worktrees. git fails if it lists them while one is half registered or removed.
pub fn worktree_list() -> MutexGuard<'static, ()> {
    static LIST: Mutex<()> = Mutex::new(());
    LIST.lock().unwrap_or_else(PoisonError::into_inner)
}

impl WorktreeHandle<'_> {
    /// Gives the run of `claim` its worktree, and returns the commit that this is at.
    pub(super) fn prepare_for(
        &self,
        claim: &Claim,
        wording: &Wording,
    ) -> Result<CommitId, GitError> {
        let taken_over = claim.resume.as_ref().and_then(|resume| resume.commit.as_ref());
        let taken_over = taken_over.or(claim.base.as_ref().filter(|_| claim.resume.is_none()));
        self.fetch_target_and(taken_over)?;
        claim.entrants.iter().try_for_each(|entrant| self.obtain(&entrant.head))?;
        // The user may have mended one of those files since.
        if claim.resumes_in_place()
            && !self.workspace.foreign
            && self.worktree.join(".git").exists()
        {
            self.copy_included(&self.worktree)?;
        }
        let change = claim.reverts.as_ref().filter(|_| claim.resume.is_none());
        let message = wording.without_trailers().sign(&wording.summary);
        let revert = change.map(|change| self.revert_commit(change, &message)).transpose()?;
        let start =
            taken_over.or(revert.as_ref()).map(CommitId::as_str).or(claim.git_ref.as_deref());
        self.prepare(claim.resumes_in_place(), start)
    }

    /// Creates the worktree, or reuses it when `resuming`.
    fn prepare(&self, resuming: bool, git_ref: Option<&str>) -> Result<CommitId, GitError> {
        let (root, branch) = (&self.repo.root, &self.workspace.branch);
        self.hide_from_status()?;
        if resuming {
            let gone = || {
                GitError::Unusable(format!(
                    "the branch {branch} is gone; a plain `assize retry` starts afresh"
                ))
            };
            let head = self.git.resolve(root, &self.branch_ref())?.ok_or_else(gone)?;
            if !self.worktree.exists() {
                self.add_worktree(&self.worktree, &["--force"], branch, &head)?;
            } else if git_dir_of(&self.worktree).is_ok_and(|own| !own.join("index").exists()) {
                // git writes the index last, so the creation of this worktree was interrupted.
                self.reclaim_worktree()?;
                self.fill_worktree(&self.worktree, &head, &self.hooks_and_filters()?)?;
            } else if self.git.resolve(root, &self.workspace.landing_branch())?.is_some() {
                self.reclaim_worktree()?;
                return self.leave_stray_landing_commit(&head);
            }
            return Ok(head);
        }
        let base = match git_ref {
            Some(name) => self.git.resolve(root, name)?.ok_or_else(|| {
                GitError::Unusable(format!(
                    "the ticket's ref `{name}` names no commit; fetch or create it, and retry"
                ))
            })?,
            None => self.target_tip()?,
        };
        // An existing worktree is left from an interrupted try, and no process has worked in it.
        self.discard_worktree(&self.worktree)?;
        self.add_worktree(&self.worktree, &["-B", branch], base.as_str(), &base)?;
        Ok(base)
    }

    pub(super) fn target_tip(&self) -> Result<CommitId, GitError> {
        let name = self.target_ref();
        let ask = || self.git.resolve(&self.repo.root, &name)?.ok_or_else(|| self.no_target());
        refs::loose(&self.repo.git_dir, &name).map_or_else(ask, Ok)
    }

    pub(super) fn no_target(&self) -> GitError {
        GitError::Unusable(format!(
            "the target branch `{}` does not exist; create it, or set `target_branch` in config.yaml",
            self.workspace.target_branch
        ))
    }

    /// Does `git worktree add` in two steps, so that only the quick one holds the lock.
    fn add_worktree(
        &self,
        path: &Path,
        options: &[&str],
        start: &str,
        commit: &CommitId,
    ) -> Result<(), GitError> {
        let register = || {
            let add = self.git.call(&self.repo.root, "worktree add --quiet --no-checkout");
            let _listing = worktree_list();
            add.args(options).arg(path).arg(start).run()
        };
        let (registered, settings) = side_by_side(register, || self.hooks_and_filters());
        match registered {
            // A crash may have left the worktree registered with its directory gone.
            Err(GitError::Failed { .. }) if !path.exists() => {
                let _ = self.unregister(path, "worktree remove --force --force");
                register()
            }
            first => first,
        }?;
        self.fill_worktree(path, commit, &settings?)
    }

    fn fill_worktree(
        &self,
        path: &Path,
        commit: &CommitId,
        settings: &Settings,
    ) -> Result<(), GitError> {
        // git gives a new worktree the patterns of the user's sparse checkout.
        files::remove(&git_dir_of(path)?.join("info/sparse-checkout"))?;
        self.link_filter_keys(path, settings)?;
        if self.workspace.foreign {
            return self.fill_with_care(path).and_then(|()| Ok(trust_index(path)?));
        }
        self.git.call(path, "reset --quiet --hard --no-recurse-submodules").run()?;
        trust_index(path)?;
        self.update_submodules(path)?;
        self.copy_hooks(path, settings)?;
        self.copy_included(path)?;
        if !self.may_have_hook("post-checkout", settings) {
            return Ok(());
        }
        let nothing = "0".repeat(commit.as_str().len());
        let hook = self.git.call(path, "hook run --ignore-missing post-checkout --");
        hook.args([&nothing, commit.as_str(), "1"]).run().map(drop)
    }

    /// Adds one line to `.git/info/exclude`, matching this log's worktrees and nothing else.
    fn hide_from_status(&self) -> io::Result<()> {
        let Ok(inside) = self.worktree.strip_prefix(&self.repo.root) else { return Ok(()) };
        let inside = inside.to_string_lossy();
        let (directory, name) = inside.rsplit_once('/').unwrap_or_default();
        let escape = |c: char| "\\*?[ !#".contains(c).then_some('\\').into_iter().chain([c]);
        let directory: String = directory.chars().flat_map(escape).collect();
        let pattern = format!("/{directory}/*-{}*/", name.rsplit('-').next().unwrap_or(name));

        let (_alone, info) = (worktree_list(), self.repo.git_dir.join("info"));
        let rules = fs::read(info.join("exclude")).unwrap_or_default();
        if rules.split(|byte| *byte == b'\n').any(|line| line == pattern.as_bytes()) {
            return Ok(());
        }
        fs::create_dir_all(&info)?;
        let mut file = File::options().append(true).create(true).open(info.join("exclude"))?;
        file.write_all(format!("\n# The worktrees of Assize\n{pattern}\n").as_bytes())
    }

    /// Checks that the worktree is still valid, and clears locks that killed processes left. None
    /// of the run's processes is alive during a git task, so such a lock has no owner.
    pub(super) fn reclaim_worktree(&self) -> Result<(), GitError> {
        let git_dir = super::own_git_dir(&self.worktree).map_err(|error| {
            GitError::Unusable(format!(
                "{} is no longer a worktree: {error}",
                self.workspace.worktree
            ))
        })?;
        let branches = [self.workspace.branch.clone(), self.workspace.landing_branch()];
        let branches =
            branches.map(|name| self.repo.git_dir.join(format!("refs/heads/{name}.lock")));
        let evidence = self.repo.git_dir.join("refs/assize").join(workspace_name(self.workspace));
        let below = [git_dir, evidence].into_iter().flat_map(|folder| {
            walkdir::WalkDir::new(folder)
                .into_iter()
                .filter_entry(|it| it.file_name() != "objects")
                .flatten()
        });
        let locks = below.filter(|it| it.file_type().is_file()).map(walkdir::DirEntry::into_path);
        for lock in locks.filter(|it| it.extension().is_some_and(|it| it == "lock")).chain(branches)
        {
            ignore_missing(fs::remove_file(lock))?;
        }
        self.take_back(&self.worktree, None)
    }

    pub(super) fn discard_worktree(&self, path: &Path) -> Result<(), GitError> {
        if path.exists() {
            files::remove(path)?;
            // This fails if the worktree was never registered.
            let _ = self.unregister(path, "worktree remove --force --force");
        }
        Ok(())
    }

    fn unregister(&self, path: &Path, verb: &str) -> Result<(), GitError> {
        let _listing = worktree_list();
        self.git.call(&self.repo.root, verb).arg(path).run().map(drop)
    }

    pub(super) fn prepare_seats(&self, seats: u32, head: &CommitId) -> Result<(), GitError> {
        (0..seats)
            .try_for_each(|seat| self.prepare_checkout(&seat_worktree(&self.worktree, seat), head))
    }

    /// Makes a new worktree at `commit`, on no branch.
    pub(super) fn prepare_checkout(&self, path: &Path, commit: &CommitId) -> Result<(), GitError> {
        self.discard_worktree(path)?;
        self.add_worktree(path, &["--force", "--detach"], commit.as_str(), commit)
    }

    /// Removes the seats' worktrees. Returns the seats that changed theirs, with what they changed.
    pub(super) fn remove_seats(
        &self,
        seats: u32,
        head: &CommitId,
        evidence_ref: &str,
    ) -> Result<Vec<(u32, Evidence)>, GitError> {
        let mut tampered = Vec::new();
        for seat in 0..seats {
            let (path, name) =
                (seat_worktree(&self.worktree, seat), format!("{evidence_ref}-seat{seat}"));
            self.take_back(&path, None)?;
            let mut commit = self.git.resolve(&self.repo.root, &name)?;
            if commit.is_none() && path.join(".git").exists() {
                let status = self.examine(&path)?;
                if !predates_review(&path, &status) || status.head.as_ref() != Some(head) {
                    commit = Some(self.keep_as_evidence(&path, &status, &status.staged, &name)?);
                }
            }
            if let Some(commit) = commit {
                tampered.push((seat, self.describe_evidence(head, commit)?));
            }
            self.discard_worktree(&path)?;
        }
        Ok(tampered)
    }

    /// Removes the worktree, and the branch unless it has work that came after `head`.
    pub fn remove(&self, head: Option<&CommitId>) -> Result<(), GitError> {
        let (root, branch) = (&self.repo.root, &self.workspace.branch);
        for seat in 0..Panel::MOST_SEATS {
            self.discard_worktree(&seat_worktree(&self.worktree, seat))?;
        }
        self.take_back(&self.worktree, None)?;
        self.spare_lone_commits()?;
        files::remove(&shelf_of(&self.worktree))?;
        // git refuses a worktree that the user has locked, and one that was never made.
        let removed = self.unregister(&self.worktree, "worktree remove --force");
        let is_locked = git_dir_of(&self.worktree).is_ok_and(|own| own.join("locked").exists());
        if is_locked {
            removed?;
        } else {
            // git gives up on a folder that a tool has made read-only.
            self.discard_worktree(&self.worktree)?;
        }
        self.delete_landing_branch()?;
        // Agents commit elsewhere, so on a machine where nobody else does, nothing would pack objects.
        _ = self.git.call(root, "gc --auto --quiet").config("gc.autoDetach=false").run();
        if let Some(tip) = self.git.resolve(root, &self.branch_ref())? {
            if Some(&tip) != head && !self.git.contains(root, &self.target_ref(), tip.as_str())? {
                return Err(GitError::Unusable(format!(
                    "{branch} has newer commits, and was kept"
                )));
            }
            let _listing = worktree_list();
            self.git.call(root, "branch --quiet -D").arg(branch).run()?;
        }
        Ok(ignore_missing(fs::remove_file(Git::lock_path(
            self.repo,
            workspace_name(self.workspace),
        )))?)
    }
}

/// In a reftable `refs/heads` is a file, so what is below that is missing too.
pub fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{NotADirectory, NotFound};
    result.or_else(|error| {
        if matches!(error.kind(), NotFound | NotADirectory) { Ok(()) } else { Err(error) }
    })
}
