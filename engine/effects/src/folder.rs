//! Workspaces that are plain folders.

use std::{fs, io};

use assize_host::paths::RepoPaths;
use assize_projections::event::{Place, Workspace};

pub fn prepare(repo: &RepoPaths, workspace: &Workspace) -> io::Result<()> {
    let directory = repo.workspace_dir(workspace);
    match workspace.place {
        Place::Scratch => fs::create_dir_all(directory),
        _ if directory.is_dir() => Ok(()),
        _ => Err(io::Error::other(format!("the folder {} is gone", directory.display()))),
    }
}

/// Removes the workspace if it is a scratch folder. Any other folder is the user's.
pub fn remove(repo: &RepoPaths, workspace: &Workspace) -> io::Result<()> {
    let directory = repo.workspace_dir(workspace);
    match workspace.place {
        Place::Scratch if directory.exists() => fs::remove_dir_all(directory),
        _ => Ok(()),
    }
}
