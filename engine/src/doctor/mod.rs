//! `assize doctor`: whether everything that a run needs is in place. It starts no daemon and no
//! agent, and mends nothing.

mod daemon;
mod environment;
mod findings;
mod git;
mod guards;
mod log;
mod programs;
mod sandbox;

use std::path::Path;
use std::time::Duration;

use assize_config as config;
use assize_core::text::list;
use assize_effects::disk;
use assize_host::paths::RepoPaths;

use self::findings::Findings;
pub use self::findings::{Finding, Status};
#[doc(hidden)]
pub use self::git::upstream_here;
use crate::daemon::Storage;

const PATIENCE: Duration = Duration::from_secs(10);

/// Examines the repository around `directory`.
pub fn examine(directory: &Path) -> Vec<Finding> {
    let mut found = Findings::default();
    let repo = match RepoPaths::discover(directory) {
        Ok(repo) => repo,
        Err(error) => {
            found.under("git").advise(Status::Fault, error);
            return found.all;
        }
    };
    if let Err(error) = repo.make_private_dirs() {
        found.under("log").fault(error, "make it yours and writable, or set XDG_STATE_HOME");
        return found.all;
    }
    let storage = Storage::of(&repo);
    let logged = storage.as_ref().ok().and_then(Storage::first_branch);
    let named = config::load(&repo.root).config.ok().and_then(|it| it.target_branch);
    let config = crate::rules::load(&repo, named.as_deref().or(logged.as_deref())).config;
    git::check(found.under("git"), &repo, config.as_ref().ok(), logged.as_deref());
    found.under("config");
    match &config {
        Ok(config) => {
            found.ok(format!("flows: {}", list(config.flows.keys(), 12)));
            guards::check(&mut found, &repo, config);
            programs::agents(found.under("agents"), &repo, config);
            programs::commands(found.under("commands"), &repo, config);
            programs::uncommitted_scripts(&mut found, &repo, config);
            environment::tokens(found.under("tokens"), &repo, config);
            sandbox::check(found.under("sandbox"), &repo, config);
        }
        Err(problems) => {
            for problem in problems {
                let line = Some(problem.line).filter(|line| *line > 0);
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                found.fault(format!("{}{line}: {}", problem.file, problem.message), &problem.hint);
            }
            programs::installed_agents(found.under("agents"), &repo);
        }
    }
    daemon::check(found.under("daemon"), &repo);
    if let Ok(config) = &config {
        environment::compare_with_the_daemons(found.under("daemon"), &repo, config);
    }
    found.under("log");
    let worktrees = repo.locate(config.as_ref().map_or("", |it| &it.worktree_dir));
    if let Some(full) =
        disk::lack_of_room(&[&repo.git_dir, &repo.state_dir, &worktrees], disk::LEAST_ROOM)
    {
        found.advise(Status::Fault, full);
    }
    match storage {
        Ok(storage) if storage.database().is_none() => log::on_disk(&mut found, &repo),
        Ok(storage) => log::in_the_database(&mut found, &storage),
        Err(error) => found.advise(Status::Fault, error),
    }
    found.all
}
