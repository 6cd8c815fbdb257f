//! What `doctor` asks of git.

use std::time::Duration;

use super::command::{Git, GitError};
use crate::site::Site;

const PATIENCE: Duration = Duration::from_secs(10);

/// Such as `2.47.3`.
pub fn version(site: &Site) -> Result<String, GitError> {
    let said = Git::reading(site, PATIENCE).call(&site.root, "version").text()?;
    Ok(said.split(' ').nth(2).unwrap_or_default().into())
}

pub fn knows_a_committer(site: &Site) -> bool {
    Git::reading(site, PATIENCE).knows_the_committer(&site.root)
}
