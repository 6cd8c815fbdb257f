//! What `doctor` asks of git.

use std::time::Duration;

use assize_host::paths::RepoPaths;

use super::command::{Git, GitError};
use super::shared_remote::SharedRemote;

const PATIENCE: Duration = Duration::from_secs(10);

/// git's version, such as `2.47.3`.
pub fn version(repo: &RepoPaths) -> Result<String, GitError> {
    let said = Git::reading(repo, PATIENCE).call(&repo.root, "version").text()?;
    Ok(said.split(' ').nth(2).unwrap_or_default().into())
}

pub fn knows_a_committer(repo: &RepoPaths) -> bool {
    Git::reading(repo, PATIENCE).knows_the_committer(&repo.root)
}

/// Asks the remote itself, and fetches nothing.
pub fn remote_has_branch(repo: &RepoPaths, remote: &str, branch: &str) -> Result<bool, GitError> {
    let remote = SharedRemote { git: &Git::reading(repo, PATIENCE), repo, remote };
    Ok(remote.look_up(&format!("refs/heads/{branch}"))?.is_some())
}

/// Where the user's checkout has its hooks: an absolute path, or one from its root.
pub fn hooks_dir(repo: &RepoPaths) -> Result<std::path::PathBuf, GitError> {
    Ok(Git::reading(repo, PATIENCE).call(&repo.root, "rev-parse --git-path hooks").text()?.into())
}

/// Whether the user's checkout has the file at `path` otherwise than its commit does. An ignored one
/// does not count.
pub fn is_uncommitted(repo: &RepoPaths, path: &str) -> bool {
    let git = Git::reading(repo, PATIENCE);
    let status = git.call(&repo.root, "status --porcelain -uall --").arg(path);
    status.env("GIT_LITERAL_PATHSPECS", "1").run().is_ok_and(|listed| !listed.is_empty())
}
