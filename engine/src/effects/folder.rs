//! Workspaces that are plain folders.

use std::{fs, io};

use assize_projections::event::{Place, Workspace};

use crate::site::Site;

pub fn prepare(site: &Site, workspace: &Workspace) -> io::Result<()> {
    let directory = site.workspace_dir(workspace);
    match workspace.place {
        Place::Scratch => fs::create_dir_all(directory),
        _ if directory.is_dir() => Ok(()),
        _ => Err(io::Error::other(format!("the folder {} is gone", directory.display()))),
    }
}

/// Only a scratch folder is ours to remove.
pub fn remove(site: &Site, workspace: &Workspace) -> io::Result<()> {
    let directory = site.workspace_dir(workspace);
    match workspace.place {
        Place::Scratch if directory.exists() => fs::remove_dir_all(directory),
        _ => Ok(()),
    }
}
