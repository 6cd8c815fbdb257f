//! Checks of the agents and the commands that the config names.

use std::collections::BTreeSet;

use assize_config::{self as config, AGENTS};
use assize_core::text::list;
use assize_effects::agents::openhands;
use assize_effects::git::health;
use assize_host::paths::RepoPaths;
use assize_host::program;
use assize_projections::config::{AUTO, Config, Driver, Target};
use assize_projections::flow::{Action, Check};

use super::{Findings, PATIENCE, Status};

pub fn installed_agents(found: &mut Findings, repo: &RepoPaths) {
    let survey = config::Survey::of(&repo.root);
    let over_acp = survey.acp_agents.iter().map(|(_, cmd)| format!("{} (ACP)", cmd[0]));
    let installed = Vec::from_iter(survey.agents.iter().map(ToString::to_string).chain(over_acp));
    if installed.is_empty() {
        let fix = format!("install one of {}, or name your own in config.yaml", AGENTS.join(", "));
        return found.add(Status::Warning, "no known agent is on the PATH", fix);
    }
    found.ok(format!("on the PATH: {}", installed.join(", ")));
}

/// Checks each target. A broken one is only a warning if nothing but a ticket could select it.
pub fn agents(found: &mut Findings, repo: &RepoPaths, config: &Config) {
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
    let Some(program) = program::of_target(target) else {
        let fix = format!(
            "start the server, or correct `url`, `api_key_env` or `agent_profile` under \
             `agent.targets.{name}`"
        );
        return openhands::probe(target, PATIENCE).map_err(|fault| (fault, fix));
    };
    let key = if target.cmd.is_empty() { "bin" } else { "cmd" };
    let describe = |path: std::path::PathBuf| {
        let could_listen =
            matches!(target.driver, Driver::Claude | Driver::Codex) && target.live_input.is_none();
        let note =
            " (a script, so `steer` interrupts it; if it passes all on, set `live_input: true`)";
        format!(
            "{}{}",
            path.display(),
            if could_listen && program::is_shell_script(&path) { note } else { "" }
        )
    };
    program::find(program, &repo.root).map(describe).ok_or_else(|| {
        let fix = format!("install it, or correct `agent.targets.{name}.{key}` in config.yaml");
        (format!("the program `{program}` was not found"), fix)
    })
}

/// Every program that runs of this config will look for.
pub fn needed(config: &Config) -> BTreeSet<&str> {
    let targets = targets_in_use(config).into_iter().filter_map(|name| config.targets.get(name));
    targets.filter_map(program::of_target).chain(of_commands(config)).chain(["git"]).collect()
}

/// The commands that run in a worktree.
fn in_worktrees(config: &Config) -> impl Iterator<Item = &Vec<String>> {
    let stages = config.flows.values().flat_map(|flow| &flow.stages);
    let of_stages = stages.flat_map(|stage| {
        let action = match &stage.action {
            Action::Exec(argv) => Some(argv),
            Action::Prove(proof) => Some(&proof.cmd),
            _ => None,
        };
        let check = if let Check::Exec(argv) = &stage.check { Some(argv) } else { None };
        action.into_iter().chain(check)
    });
    of_stages.chain(&config.setup)
}

fn of_commands(config: &Config) -> impl Iterator<Item = &str> {
    let all = in_worktrees(config).chain(&config.notify).chain(&config.ticket_source);
    let all = all.chain(config.forges().filter_map(|(_, forge)| forge.token_command.as_ref()));
    // `assize` itself is always on a worker's `PATH`.
    all.filter_map(|argv| Some(argv.first()?.as_str())).filter(|program| *program != "assize")
}

pub fn commands(found: &mut Findings, repo: &RepoPaths, config: &Config) {
    let (there, missing): (BTreeSet<_>, BTreeSet<_>) =
        of_commands(config).partition(|program| program::find(program, &repo.root).is_some());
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

/// A relative path in a command leads into the run's worktree, which has only what is committed.
pub fn uncommitted_scripts(found: &mut Findings, repo: &RepoPaths, config: &Config) {
    let of_targets = config.targets.values().flat_map(|it| it.cmd.iter().chain(&it.bin));
    let words = BTreeSet::from_iter(in_worktrees(config).flatten().chain(of_targets));
    let files = words.into_iter().filter(|it| !it.starts_with('/') && repo.root.join(it).is_file());
    for file in files.filter(|it| health::is_uncommitted(repo, it)) {
        let message = format!("a command names {file}, and runs will not see it as you have it");
        found.add(Status::Warning, message, "commit it, or name it by an absolute path");
    }
}
