//! What `doctor` asks of git.

use std::time::Duration;

use assize_host::paths::RepoPaths;

use super::command::{Git, GitError};

const PATIENCE: Duration = Duration::from_secs(10);

/// git's version, such as `2.47.3`.
pub fn version(repo: &RepoPaths) -> Result<String, GitError> {
    let said = Git::reading(repo, PATIENCE).call(&repo.root, "version").text()?;
    Ok(said.split(' ').nth(2).unwrap_or_default().into())
}

pub fn knows_a_committer(repo: &RepoPaths) -> bool {
    Git::reading(repo, PATIENCE).knows_the_committer(&repo.root)
}
