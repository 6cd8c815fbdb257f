//! Making a landing survive a power cut. By default git syncs packs, but neither loose objects
//! nor the directories that name its files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

use super::command::{Git, GitError};
use super::workspace::ignore_missing;

/// Syncs a file or directory to disk. A missing one has been packed, and git syncs packs.
fn sync(path: &Path) -> io::Result<()> {
    ignore_missing(File::open(path).and_then(|file| file.sync_all()))
}

/// Syncs every object that `to` has and `from` lacks.
pub fn sync_objects(
    timeout: Duration,
    repo: &RepoPaths,
    from: &CommitId,
    to: &CommitId,
) -> Result<(), GitError> {
    let git = Git::reading(repo, timeout);
    let list = git.call(&repo.root, "rev-list --objects --no-object-names");
    let names = list.args([to.as_str(), "--not", from.as_str(), "--"]).text()?;
    let objects = repo.git_dir.join("objects");
    let mut directories = BTreeSet::from([objects.clone(), objects.join("pack")]);
    for (directory, file) in names.lines().filter_map(|name| name.split_at_checked(2)) {
        sync(&objects.join(directory).join(file))?;
        directories.insert(objects.join(directory));
    }
    Ok(directories.iter().try_for_each(|directory| sync(directory))?)
}

pub fn sync_ref(repo: &RepoPaths, name: &str) -> io::Result<()> {
    let tables = repo.git_dir.join("reftable");
    if tables.is_dir() {
        return sync(&tables);
    }
    let file = repo.git_dir.join(name);
    file.ancestors().take(2).try_for_each(sync)
}
