//! A run's commits as a patch, for a person, or for a reviewer that cannot run git.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

use super::command::{Call, Git, GitError};

const LIMIT: u64 = 200 << 10;

/// What `worktree` has committed since it left the ref `base`. The list of files comes first, so
/// that it survives if the patch must be cut.
pub fn diff(
    repo: &RepoPaths,
    worktree: &Path,
    base: &str,
    timeout: Duration,
) -> Result<String, GitError> {
    let git = Git::reading(repo, timeout);
    let call = git.call(worktree, "diff --stat=200");
    let (start, whole) = start_of_patch(&git, call, &format!("{base}...HEAD"))?;
    Ok(start + if whole { "" } else { "\n[cut short: read the files for the rest]" })
}

/// The patch of what `head` has added since it left `base`, and whether the patch is complete. Its
/// format does not depend on the user's git config.
pub fn patch(
    repo: &RepoPaths,
    base: &str,
    head: &CommitId,
    timeout: Duration,
) -> Result<(String, bool), GitError> {
    let git = Git::reading(repo, timeout);
    let call = git.call(&repo.root, "diff --no-textconv --src-prefix=a/ --dst-prefix=b/");
    let call = call.config("core.quotePath=false").config("diff.suppressBlankEmpty=false");
    start_of_patch(&git, call, &format!("{base}...{head}"))
}

fn start_of_patch(git: &Git, diff: Call, range: &str) -> Result<(String, bool), GitError> {
    let (patch, mut start) = (git.scratch_file()?, Vec::new());
    let diff = diff.args(["--no-color", "--no-ext-diff", "--patch", "--output"]).arg(patch.path());
    diff.args(["--end-of-options", range, "--"]).run()?;
    let whole = patch.take(LIMIT).read_to_end(&mut start)? < LIMIT as usize;
    Ok((String::from_utf8_lossy(&start).into(), whole))
}
