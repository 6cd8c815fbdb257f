//! A worktree's commits as a patch, for a reviewer that cannot run git.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use super::command::{Git, GitError};
use crate::site::Site;

const LIMIT: u64 = 200 << 10;

/// What `worktree` has committed since it left the ref `base`. The list of files comes first, so
/// that it survives if the patch must be cut.
pub fn diff(
    site: &Site,
    worktree: &Path,
    base: &str,
    timeout: Duration,
) -> Result<String, GitError> {
    let git = Git::reading(site, timeout);
    let (patch, mut start) = (git.scratch_file()?, Vec::new());
    let call = git.call(worktree, "diff --no-color --no-ext-diff --stat=200 --patch --output");
    call.arg(patch.path()).arg(format!("{base}...HEAD")).arg("--").run()?;
    let whole = patch.take(LIMIT).read_to_end(&mut start)? < LIMIT as usize;
    let rest = if whole { "" } else { "\n[cut short: read the files for the rest]" };
    Ok(String::from_utf8_lossy(&start).into_owned() + rest)
}
