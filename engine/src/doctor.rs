//! `assize doctor`: whether everything that a run needs is in place. It starts no daemon and no
//! agent, and mends nothing.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use assize_config::{self as config, AGENTS};
use assize_core::text::list;
use assize_effects::agents::openhands;
use assize_effects::git::{Repository, Upstream, health};
use assize_effects::sandbox::trial;
use assize_host::paths::RepoPaths;
use assize_host::program;
use assize_projections::config::{AUTO, Config, Driver, Target};
use assize_projections::flow::{Action, Check};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::daemon::Storage;
use crate::daemon::client::Client;
use crate::log::{DiskLog, LogError};

const OLDEST_GIT: [u32; 2] = [2, 36];
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The check's name: `git`, `config`, `agents`, `commands`, `tokens`, `sandbox`, `daemon` or `log`.
    pub check: String,
    pub status: Status,
    pub message: String,
    /// What to do about the finding. `None` only if all is well.
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Something is amiss, but tickets can still be worked on.
    Warning,
    Fault,
}

/// The findings so far, and the check that they are being added under.
#[derive(Default)]
struct Findings {
    all: Vec<Finding>,
    check: &'static str,
}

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
    let (config, log) = (config::load(&repo.root).config, DiskLog::glance(&repo.state_dir));
    git(found.under("git"), &repo, config.as_ref().ok(), matches!(log, Ok(None)));
    found.under("config");
    match &config {
        Ok(config) => {
            found.ok(format!("flows: {}", list(config.flows.keys(), 12)));
            agents(found.under("agents"), &repo, config);
            commands(found.under("commands"), &repo, config);
            tokens(found.under("tokens"), config);
            sandbox(found.under("sandbox"), &repo, config);
        }
        Err(problems) => {
            for problem in problems {
                let line = Some(problem.line).filter(|line| *line > 0);
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                found.fault(format!("{}{line}: {}", problem.file, problem.message), &problem.hint);
            }
            installed_agents(found.under("agents"), &repo);
        }
    }
    let logged = daemon(found.under("daemon"), &repo);
    if let Some(config) = config.as_ref().ok().filter(|config| config.cluster.is_none()) {
        remote(found.under("git"), &repo, config, logged.as_deref());
    }
    match Storage::of(&repo) {
        Ok(storage) if storage.database().is_none() => the_log(found.under("log"), &repo, log),
        Ok(storage) => the_database(found.under("log"), &storage),
        Err(error) => found.under("log").advise(Status::Fault, error),
    }
    found.all
}

fn git(found: &mut Findings, repo: &RepoPaths, config: Option<&Config>, log_is_new: bool) {
    let version = match health::version(repo) {
        Ok(version) => version,
        Err(error) => return found.advise(Status::Fault, error),
    };
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    match numbers[..] < OLDEST_GIT[..] {
        true => found.fault(format!("git {version} is too old"), "install git 2.36 or later"),
        false => found.ok(format!("git {version}, in {}", repo.root.display())),
    }
    // In any other case the log records the branch, so what is checked out does not matter.
    let configured = config.and_then(|config| config.target_branch.as_deref());
    if configured.is_some() || log_is_new {
        match Repository::new(repo, PATIENCE).first_branch(configured) {
            Ok(branch) => found.ok(format!("work lands on `{branch}`")),
            Err(error) => found.advise(Status::Fault, error),
        }
    }
    if !health::knows_a_committer(repo) {
        let fix = "set `git config --global user.name NAME` and `user.email ADDRESS`";
        found.add(Status::Warning, "git knows no committer, so an agent's commits may fail", fix);
    }
}

/// Checks where work lands against the remotes, as they were last fetched. `logged` is the target
/// branch, if a daemon has said.
fn remote(found: &mut Findings, repo: &RepoPaths, config: &Config, logged: Option<&str>) {
    let git = Repository::new(repo, PATIENCE);
    if let Some(name) = config.landing.remote.as_ref().filter(|name| !git.has_remote(name)) {
        let fix = format!("run `git remote add {name} URL`, or correct that key");
        return found
            .fault(format!("`landing.remote` is `{name}`, and git has no such remote"), fix);
    }
    let Ok(branch) = git.first_branch(config.target_branch.as_deref().or(logged)) else { return };
    let Ok(Some(Upstream { remote, name, ahead, behind })) = git.upstream(&branch) else { return };
    let (message, fix) = match &config.landing.remote {
        None if behind > 0 => (
            format!("`{branch}` is {behind} commit(s) behind {name}, so runs start from old work"),
            format!("pull it, or set `landing.remote: {remote}` to land there"),
        ),
        Some(own) if *own == remote && ahead > 0 => (
            format!("`{branch}` has {ahead} commit(s) that {name} lacks, and no run sees them"),
            format!(
                "push them if they are yours, or run `git reset --keep {name}` if they were removed \
                 there; until then it cannot follow what lands"
            ),
        ),
        Some(own) if *own == remote && behind > 0 => (
            format!("`{branch}` is {behind} commit(s) behind {name}, where work lands"),
            "pull it to see that work".into(),
        ),
        _ => return,
    };
    found.add(Status::Warning, message, fix);
}

/// The remote that the checked-out branch tracks, and the name of its branch there.
#[doc(hidden)]
pub fn upstream_here(repo: &RepoPaths) -> Option<(String, String)> {
    let git = Repository::new(repo, PATIENCE);
    let branch = git.first_branch(None).ok()?;
    let Upstream { remote, name, .. } = git.upstream(&branch).ok()??;
    // Work would be pushed under the local name, so any other is not on offer.
    (name == format!("{remote}/{branch}")).then_some((remote, name))
}

fn installed_agents(found: &mut Findings, repo: &RepoPaths) {
    let installed = config::Survey::of(&repo.root).agents;
    if installed.is_empty() {
        let fix = format!("install one of {}, or name your own in config.yaml", AGENTS.join(", "));
        return found.add(Status::Warning, "no known agent is on the PATH", fix);
    }
    found.ok(format!("on the PATH: {}", installed.join(", ")));
}

/// Checks each target. A broken one is only a warning if nothing but a ticket could select it.
fn agents(found: &mut Findings, repo: &RepoPaths, config: &Config) {
    if config.targets.is_empty() {
        let fix = "add one under `agent.targets`, as `assize template config` shows";
        return found.add(Status::Warning, "there is no agent target", fix);
    }
    let in_use = targets_in_use(config);
    for (name, target) in &config.targets {
        match look_for(repo, name, target) {
            Ok(place) => found.ok(format!("{name}: {place}")),
            Err((fault, fix)) if in_use.contains(name) => {
                found.fault(format!("{name}: {fault}"), fix)
            }
            Err((fault, fix)) => found.add(Status::Warning, format!("{name}: {fault}"), fix),
        }
    }
}

fn targets_in_use(config: &Config) -> BTreeSet<&String> {
    let stages = config.flows.values().flat_map(|flow| &flow.stages);
    let judges = stages.flat_map(|stage| match &stage.check {
        Check::Panel(panel) => panel.seats.as_slice(),
        Check::Goal(goal) => std::slice::from_ref(&goal.judge),
        _ => &[],
    });
    let requests = config.flows.values().flat_map(|flow| flow.agent_requests()).chain(judges);
    let named = requests.filter_map(|request| request.target.as_ref()).filter(|it| *it != AUTO);
    named.chain(&config.default_target).chain(&config.fallback).collect()
}

/// Where the target's agent is, or what is wrong and how to put it right.
fn look_for(repo: &RepoPaths, name: &str, target: &Target) -> Result<String, (String, String)> {
    let (program, key) = match target.driver {
        Driver::Openhands => {
            let fix = format!(
                "start the server, or correct `url`, `api_key_env` or `agent_profile` under \
                 `agent.targets.{name}`"
            );
            return openhands::probe(target, PATIENCE).map_err(|fault| (fault, fix));
        }
        Driver::Cmd => (target.cmd.first().map_or("", String::as_str), "cmd"),
        driver => (target.bin.as_deref().unwrap_or(driver.name()), "bin"),
    };
    program::find(program, &repo.root).map(|path| path.display().to_string()).ok_or_else(|| {
        let fix = format!("install it, or correct `agent.targets.{name}.{key}` in config.yaml");
        (format!("the program `{program}` was not found"), fix)
    })
}

fn commands(found: &mut Findings, repo: &RepoPaths, config: &Config) {
    let stages = config.flows.values().flat_map(|flow| &flow.stages);
    let of_stages = stages.flat_map(|stage| {
        let action = if let Action::Exec(argv) = &stage.action { Some(argv) } else { None };
        let check = if let Check::Exec(argv) = &stage.check { Some(argv) } else { None };
        action.into_iter().chain(check)
    });
    let all = of_stages.chain(&config.setup).chain(&config.notify).chain(&config.ticket_source);
    // `assize` itself is always on a worker's `PATH`.
    let programs = all.filter_map(|argv| argv.first()).filter(|program| *program != "assize");
    let (there, missing): (BTreeSet<_>, BTreeSet<_>) =
        programs.partition(|program| program::find(program, &repo.root).is_some());
    if !there.is_empty() {
        found.ok(list(there, 12));
    }
    for program in missing {
        // A program with a path may be built in the worktree, by `setup` or an earlier stage.
        let status = if program.contains('/') { Status::Warning } else { Status::Fault };
        let fix = "install it, or correct the command in config.yaml or in its flow";
        found.add(status, format!("the program `{program}` was not found"), fix);
    }
}

/// Checks only that each token is set. No service is contacted, and no value is shown.
fn tokens(found: &mut Findings, config: &Config) {
    let github = config.github.iter().filter(|github| !github.repositories.is_empty());
    let github = github.flat_map(|it| {
        [
            ("github.token_env", Some(&it.token_env)),
            ("github.agent_token_env", it.agent_token_env.as_ref()),
        ]
    });
    let slack = config.slack.iter().filter(|slack| !slack.channels.is_empty());
    for (key, variable) in github.chain(slack.map(|it| ("slack.token_env", Some(&it.token_env)))) {
        let Some(variable) = variable else { continue };
        match std::env::var(variable).is_ok_and(|token| !token.trim().is_empty()) {
            true => found.ok(format!("{variable} is set")),
            false => found.fault(
                format!("{variable}, which `{key}` names, is not set"),
                "export it, and run `assize stop` so that the next daemon has it",
            ),
        }
    }
}

/// Makes a sandbox for real, if the config asks for any.
fn sandbox(found: &mut Findings, repo: &RepoPaths, config: &Config) {
    if config.sandboxes_asked_for().next().is_none() {
        return found.ok("none is asked for, so agents run with your full rights");
    }
    if config.sandbox_declined {
        let fix = "remove `sandbox: false` there, once this machine can make one";
        return found.add(
            Status::Warning,
            "your own defaults turn it off, so agents run with your full rights",
            fix,
        );
    }
    let place = |text: &String| {
        let at_home = text.strip_prefix("~/").and_then(|it| Some(std::env::home_dir()?.join(it)));
        at_home.unwrap_or_else(|| repo.root.join(text))
    };
    let named =
        config.sandboxes_asked_for().flat_map(|it| it.read.iter().flatten().chain(&it.hide));
    for path in BTreeSet::from_iter(named.filter(|it| !place(it).exists())) {
        found.add(
            Status::Warning,
            format!("there is no `{path}` to show or hide"),
            "correct it under `sandbox`",
        );
    }
    match trial::probe(repo, &config.sandbox_of(None, None).unwrap_or_default()) {
        Err(why) if trial::probe(repo, &Default::default()).is_ok() => {
            found.fault(format!("none can be made with these settings: {why}"), "correct `sandbox` in config.yaml")
        }
        Ok(()) => found.ok("one was made, and a command ran in it"),
        Err(why) => found.fault(
            format!("none can be made: {why}"),
            format!(
                "{}; or go without, with `defaults: {{ sandbox: false }}` in ~/.config/assize/config.yaml",
                crate::sandbox::FIX
            ),
        ),
    }
    let in_a_server = config.targets.iter().filter(|(_, it)| it.driver == Driver::Openhands);
    for (name, _) in in_a_server.filter(|(name, _)| config.sandbox_of(None, Some(name)).is_some()) {
        let fix =
            format!("set `agent.targets.{name}.sandbox: false`, and confine that server yourself");
        found.fault(format!("{name}: its agent runs in a server, outside any sandbox here"), fix);
    }
}

/// Returns the target branch, if a daemon is there to say.
fn daemon(found: &mut Findings, repo: &RepoPaths) -> Option<String> {
    let mut client = Client::operator(repo.clone());
    if !client.daemon_exists() {
        match client.may_have_orphans() {
            true => found.add(
                Status::Warning,
                "it was ended without `assize stop`, and may have left runs unfinished",
                "`assize daemon` starts it, and takes them up",
            ),
            false => found.ok("not running; any command that needs it starts it"),
        }
        return None;
    }
    client.never_start_daemon();
    let mismatch = client.mismatch();
    let (answered, answers) = mpsc::channel();
    std::thread::spawn(move || {
        _ = answered.send(["daemon", "show"].map(|verb| client.call(verb, json!({})).ok()));
    });
    let Ok([Some(about), Some(dashboard)]) = answers.recv_timeout(PATIENCE) else {
        let fix = format!(
            "see {}; if it is stuck, end it and run `assize daemon`, which loses nothing",
            repo.daemon_log().display()
        );
        found.fault("it is there, but does not answer", fix);
        return None;
    };
    let version = about["version"].as_str().unwrap_or_default();
    found.ok(format!("pid {}, version {version}", about["pid"]));
    if let Some(mismatch) = mismatch {
        found.advise(Status::Warning, mismatch);
    }
    if dashboard["daemon"]["paused"] == true {
        found.add(Status::Warning, "it is paused, so no run starts", "run `assize resume`");
    }
    if let Some(reason) = dashboard["gate"]["storage"]["reason"].as_str() {
        let fix = match reason.starts_with("the database") {
            true => "bring the database back; it then goes on".into(),
            false => format!("free some space for {}; it then goes on", repo.state_dir.display()),
        };
        found.fault(format!("it cannot write its log: {reason}"), fix);
    }
    dashboard["target_branch"].as_str().map(Into::into)
}

fn the_database(found: &mut Findings, storage: &Storage) {
    match storage.last_in_database() {
        Ok(seq) => found.ok(format!("{} events, in PostgreSQL", seq.unwrap_or(0))),
        Err(error) => found.fault(error, "see that it is running, and that its address is right"),
    }
}

fn the_log(found: &mut Findings, repo: &RepoPaths, log: Result<Option<u64>, LogError>) {
    let place = repo.state_dir.display();
    match log {
        Ok(None) => found.ok(format!("none yet; it will be in {place}")),
        Ok(Some(seq)) => found.ok(format!("{seq} events with their hashes intact, in {place}")),
        Err(error @ LogError::Damaged { .. }) => found.fault(
            error,
            format!(
                "run `assize log verify`, which heals it from its second copy; failing that, \
                 restore {place} from a backup"
            ),
        ),
        Err(error) => found.advise(Status::Fault, error),
    }
}

impl Findings {
    fn under(&mut self, check: &'static str) -> &mut Self {
        self.check = check;
        self
    }

    fn ok(&mut self, message: impl ToString) {
        let (check, message) = (self.check.into(), message.to_string());
        self.all.push(Finding { check, status: Status::Ok, message, fix: None });
    }

    fn fault(&mut self, message: impl ToString, fix: impl ToString) {
        self.add(Status::Fault, message, fix);
    }

    fn add(&mut self, status: Status, message: impl ToString, fix: impl ToString) {
        let (check, message) = (self.check.into(), message.to_string());
        self.all.push(Finding { check, status, message, fix: Some(fix.to_string()) });
    }

    /// Adds a finding from one of our errors, which read "what is wrong; what to do".
    fn advise(&mut self, status: Status, error: impl ToString) {
        let error = error.to_string();
        let (message, fix) = error.split_once("; ").unwrap_or((&error, "put that right"));
        self.add(status, message, fix);
    }
}
