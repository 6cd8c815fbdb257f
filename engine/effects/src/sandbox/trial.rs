//! A sandbox whose process we wait for ourselves: for `assize sandbox`, `doctor` and git's hooks.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use assize_host::paths::RepoPaths;
use assize_projections::config::Target;
use assize_projections::event::Ending;
use assize_projections::sandbox::Sandbox;
use tokio::signal::unix::{SignalKind, signal};

use super::{Plan, Request, Session, cache_dir, throwaway_git_dir};
use crate::git::{self, Private};
use crate::process::launch::inherited_environment;

const GIT_TIMEOUT: Duration = Duration::from_secs(600);
const IF_MISSING: &str = "install it, or show it with `sandbox.read`";

pub struct Trial<'a> {
    pub repo: &'a RepoPaths,
    pub policy: &'a Sandbox,
    pub target: Option<&'a Target>,
    pub argv: &'a [String],
    /// The branch that no push may move.
    pub branch: &'a str,
    /// The folder of the runs' worktrees.
    pub worktrees: Option<PathBuf>,
}

/// Where a trial runs.
#[derive(Clone, Copy)]
pub enum Ground<'a> {
    /// In a copy of what this checkout has committed.
    CopyOf(&'a Path),
    /// In this worktree, for git. The files that the arguments name may be changed.
    Worktree(&'a Path),
    /// In an empty folder, and in silence.
    Nowhere,
}

/// Makes a sandbox for real. The error says why that cannot be done here.
pub fn probe(repo: &RepoPaths, policy: &Sandbox) -> Result<(), String> {
    let argv = &["sh", "-c", ":"].map(String::from);
    let trial = Trial { repo, policy, target: None, argv, branch: "", worktrees: None };
    match trial.run(Ground::Nowhere).map_err(|error| error.to_string())? {
        Ending::NoSandbox { message } | Ending::NotStarted { message } => Err(message),
        _ => Ok(()),
    }
}

impl Trial<'_> {
    /// Runs the command on our own standard streams. This blocks.
    pub fn run(&self, ground: Ground) -> io::Result<Ending> {
        let scratch = tempfile::Builder::new().prefix("assize-sandbox").tempdir()?.keep();
        let ending = self.plan(ground, &scratch).and_then(|plan| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let ending = runtime.block_on(self.wait_for(&plan, matches!(ground, Ground::Nowhere)));
            runtime.shutdown_background();
            ending
        });
        crate::files::remove(&scratch).and(ending)
    }

    fn plan(&self, ground: Ground, scratch: &Path) -> io::Result<Plan> {
        let (repo, git_dir, empty) =
            (self.repo, throwaway_git_dir(scratch), scratch.join("workspace"));
        let (mut environment, mut policy) = (inherited_environment(), self.policy.clone());
        let private = Private { repo, at: &git_dir, target: self.branch, is_sandboxed: true };
        std::fs::create_dir(&empty)?;
        if let Ground::CopyOf(checkout) | Ground::Worktree(checkout) = ground {
            repo.make_private_dirs()?;
            git::install_scripts(repo)?;
            private.make_throwaway(checkout, GIT_TIMEOUT).map_err(io::Error::other)?;
            Private::announce(repo, &git_dir, &mut environment);
        }
        let workspace = match ground {
            Ground::CopyOf(_) => private
                .check_out(&empty, GIT_TIMEOUT)
                .map(|()| &*empty)
                .map_err(io::Error::other)?,
            Ground::Nowhere => &empty,
            Ground::Worktree(worktree) => {
                let is_ours = |it: &&String| {
                    [&repo.state_dir, &repo.git_dir]
                        .iter()
                        .any(|ours| Path::new(it).starts_with(ours))
                };
                let files =
                    self.argv.iter().skip(1).filter(is_ours).filter(|it| Path::new(it).is_file());
                policy.write.get_or_insert_default().extend(files.cloned());
                worktree
            }
        };
        let has_git = !matches!(ground, Ground::Nowhere);
        let mut plan = Plan::new(&Request {
            repo,
            policy: &policy,
            argv: self.argv,
            environment: &environment,
            granted: Vec::new(),
            agent: self.target.map(|target| (target, target.model.as_deref())),
            workspace,
            gets_a_copy: false,
            git_dir: has_git.then_some(&git_dir),
            worktrees: self.worktrees.clone(),
            scratch,
            cache: has_git.then(|| cache_dir(repo, false)),
            conversations: None,
        })?;
        // A supervisor is started with these, and we were not.
        for name in ["PATH", "GIT_CONFIG_GLOBAL"] {
            let value = environment.get(std::ffi::OsStr::new(name)).filter(|_| has_git);
            plan.set.extend(value.map(|it| (name.into(), it.to_string_lossy().into())));
        }
        Ok(plan)
    }

    async fn wait_for(&self, plan: &Plan, is_silent: bool) -> io::Result<Ending> {
        // Ctrl-C is for the command, and we stay to tidy up.
        let _ignored = (!is_silent).then(|| signal(SignalKind::interrupt())).transpose()?;
        let refused = |host: &str| {
            eprintln!(
                "assize: the sandbox refused {host}; `sandbox: {{ network: [\"{host}\"] }}` would allow it"
            )
        };
        let session = Session::open(plan, self.argv, IF_MISSING, true, refused)?;
        let mut command = tokio::process::Command::from(session.command());
        if is_silent {
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        }
        let output = match command.spawn() {
            Ok(child) => child.wait_with_output().await?,
            Err(error) => return Ok(Ending::NoSandbox { message: Session::explain(&error) }),
        };
        let ending = Ending::Exited { code: output.status.code().unwrap_or(130) };
        Ok(session.ending(ending, &String::from_utf8_lossy(&output.stderr)))
    }
}
