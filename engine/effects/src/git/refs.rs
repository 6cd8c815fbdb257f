//! Reading a ref from its own file, which saves starting git.
//!
//! In git's `files` format such a file, if it exists, is authoritative. A ref that is packed or in
//! a reftable has none; then these functions return `None`, and the caller must ask git.

use std::fs;
use std::path::Path;

use assize_host::paths::git_dir_of;
use assize_projections::ids::CommitId;

pub fn loose(git_dir: &Path, name: &str) -> Option<CommitId> {
    CommitId::parse(fs::read_to_string(git_dir.join(name)).ok()?.trim_end())
}

/// The full name of the branch that `checkout` is on.
pub fn branch_of(checkout: &Path) -> Option<String> {
    let text = fs::read_to_string(git_dir_of(checkout).ok()?.join("HEAD")).ok()?;
    Some(text.strip_prefix("ref: ")?.trim_end().into())
}

/// The commit that `checkout` is at. `git_dir` is the one that all worktrees share.
pub fn head_of(git_dir: &Path, checkout: &Path) -> Option<CommitId> {
    match branch_of(checkout) {
        Some(branch) => loose(git_dir, &branch),
        None => loose(&git_dir_of(checkout).ok()?, "HEAD"),
    }
}
