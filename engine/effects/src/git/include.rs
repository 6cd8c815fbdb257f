//! What a new worktree needs from the user's checkout, and git does not give it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use assize_host::paths::git_dir_of;

use super::WorktreeHandle;
use super::command::GitError;
use super::status::{nul_separated, paths};
use crate::files;

/// Patterns, as in `.gitignore`, for the ignored files to copy.
const INCLUDE: &str = ".worktreeinclude";

pub(super) type Settings = Vec<(String, String)>;

impl WorktreeHandle<'_> {
    pub(super) fn hooks_and_filters(&self) -> Result<Settings, GitError> {
        let list = self.git.call(&self.repo.root, "config -z --type=path --get-regexp");
        list.arg(r"^(core\.hookspath|hook\..*\.event|includeif\..*|filter\..*\.clean)$")
            .beside_another()
            .pairs()
    }

    /// Whether git might find a hook of this name. An `includeIf` may name more for a worktree.
    pub(super) fn may_have_hook(&self, name: &str, settings: &Settings) -> bool {
        settings.iter().any(|(key, _)| !key.starts_with("filter."))
            || self.repo.git_dir.join("hooks").join(name).exists()
    }

    /// A filter such as git-crypt looks for its keys in a folder of its name, in the worktree's own git
    /// directory.
    pub(super) fn link_filter_keys(
        &self,
        worktree: &Path,
        settings: &Settings,
    ) -> std::io::Result<()> {
        let filters = settings
            .iter()
            .filter_map(|(key, _)| key.strip_prefix("filter.")?.strip_suffix(".clean"));
        // git-crypt's filter for a named key has that name after its own.
        for name in
            filters.map(|name| if name.starts_with("git-crypt") { "git-crypt" } else { name })
        {
            let (keys, link) = (self.repo.git_dir.join(name), git_dir_of(worktree)?.join(name));
            if name != "lfs" && keys.is_dir() && !link.exists() {
                // A relative link outlasts a move of the repository.
                symlink(Path::new("../..").join(name), link)?;
            }
        }
        Ok(())
    }

    /// Copies the ignored hooks that a manager such as husky keeps in the checkout.
    pub(super) fn copy_hooks(&self, worktree: &Path, settings: &Settings) -> Result<(), GitError> {
        let folder =
            settings.iter().rfind(|(key, _)| key == "core.hookspath").map(|(_, it)| Path::new(it));
        let Some(folder) =
            folder.filter(|it| it.is_relative() && !it.starts_with("..") && *it != "")
        else {
            return Ok(());
        };
        let list =
            self.git.call(&self.repo.root, "ls-files -z --others --ignored --exclude-standard --");
        let listed = list.env("GIT_LITERAL_PATHSPECS", "1").arg(folder).run()?;
        self.copy_in(worktree, paths(&listed))
    }

    /// Copies the files that `.worktreeinclude` lists. Only one that is ignored there too, so none can land.
    pub(super) fn copy_included(&self, worktree: &Path) -> Result<(), GitError> {
        if !self.repo.root.join(INCLUDE).is_file() {
            return Ok(());
        }
        let list = self.git.call(&self.repo.root, "ls-files -z --others --ignored --exclude-from");
        let listed = list.arg(INCLUDE).run()?;
        let (names, wanted) = (self.git.scratch_file()?, paths(&listed));
        fs::write(
            &names,
            nul_separated(&Vec::from_iter(wanted.filter(|it| !files::passes_a_link(worktree, it)))),
        )?;
        let ignored = self.git.call(worktree, "check-ignore -z --stdin").input(names.reopen()?);
        self.copy_in(worktree, paths(&ignored.yes_or_no()?.unwrap_or_default()))
    }

    fn copy_in(
        &self,
        worktree: &Path,
        names: impl Iterator<Item = PathBuf>,
    ) -> Result<(), GitError> {
        for name in names.filter(|name| !files::passes_a_link(worktree, name)) {
            let (from, to) = (self.repo.root.join(&name), worktree.join(&name));
            if from.is_file() {
                fs::create_dir_all(to.with_file_name(""))?;
                files::copy(&from, &to)?;
            } else if let Ok(elsewhere) = from.canonicalize().and_then(|_| from.read_link()) {
                fs::create_dir_all(to.with_file_name(""))?;
                files::remove(&to)?;
                symlink(elsewhere, to)?;
            }
        }
        Ok(())
    }
}
