//! The files of a cluster's target branch, as the remote has it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

use super::command::{Git, GitError};
use super::shared_remote::SharedRemote;
use super::status::paths;

pub struct Target<'a> {
    git: Git,
    repo: &'a RepoPaths,
    pub tip: CommitId,
}

impl<'a> Target<'a> {
    pub fn fetch(
        repo: &'a RepoPaths,
        remote: &str,
        branch: &str,
        timeout: Duration,
    ) -> Result<Self, GitError> {
        let git = Git::reading(repo, timeout);
        // `remote` must be a configured remote's name: a URL or a path would have no tracking ref.
        git.call(&repo.root, "remote get-url --").arg(remote).run()?;
        let tip = SharedRemote { git: &git, repo, remote }.fetch_branch(branch)?;
        Ok(Self { git, repo, tip })
    }

    /// Copies the `wanted` files and directories from the branch into `folder`. Returns whether the
    /// branch had any file that `folder` lacked.
    pub fn copy(&self, wanted: &[PathBuf], folder: &Path) -> Result<bool, GitError> {
        let scratch = tempfile::tempdir_in(&self.repo.state_dir)?;
        let call = |verb| {
            let call =
                self.git.call(folder, verb).without_hooks().config("core.sparseCheckout=false");
            call.env("GIT_DIR", &self.repo.git_dir)
                .env("GIT_WORK_TREE", folder)
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
                .env("GIT_LITERAL_PATHSPECS", "1")
        };
        let listed = call("ls-tree -r -z --name-only")
            .arg(self.tip.as_str())
            .arg("--")
            .args(wanted)
            .run()?;
        if wanted.is_empty()
            || paths(&listed).all(|path| folder.join(path).symlink_metadata().is_ok())
        {
            return Ok(false);
        }
        let list = scratch.path().join("list");
        std::fs::write(&list, listed)?;
        let restore = call(
            "restore --quiet --no-recurse-submodules --pathspec-file-nul --pathspec-from-file",
        );
        restore.arg(list).args(["--source", self.tip.as_str()]).run().map(|_| true)
    }
}
