//! `init`, the offer of it by `add`, and `doctor`. The agents that they find are scripts of ours:
//! see [`World::hide_the_machines_programs`].

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::world::{BINARY, World, assert_has, items, kill, text};

const CONFIG: &str = ".agents/assize/config.yaml";

/// Builds or reviews, as its prompt says.
const AGENT: &str = r#"read -r role
case $role in
*reviewing*) echo "${0##*/}" >>"$OUT/reviewers"; assize verdict pass --reason Fine >&2 ;;
*) echo "${0##*/}" >work; git add work; git commit -qm Work ;;
esac
echo '{"type":"result","is_error":false,"status":"success","result":"Done"}'
echo '{"type":"turn.completed"}'"#;

impl World {
    /// Leaves only git, sh and `true` on the `PATH`, so that no real agent can be found or run.
    pub fn hide_the_machines_programs(mut self) -> Self {
        fs::create_dir(self.bin("")).unwrap();
        self.lend(&["git", "sh", "true"]);
        self.environment.push(("PATH".into(), self.bin("").display().to_string()));
        self
    }

    /// Puts some of the machine's programs back.
    pub fn lend(&self, programs: &[&str]) {
        for program in programs {
            let path = std::env::var_os("PATH").unwrap();
            let mut places = std::env::split_paths(&path).map(|folder| folder.join(program));
            let real = places.find(|place| place.is_file()).unwrap();
            std::os::unix::fs::symlink(real, self.bin(program)).unwrap();
        }
    }

    pub fn bin(&self, name: &str) -> PathBuf {
        self.root.with_file_name("bin").join(name)
    }

    pub fn install(&self, name: &str, body: &str) {
        let _ = fs::remove_file(self.bin(name));
        fs::write(self.bin(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(self.bin(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

fn machine_with(agents: &[&str]) -> World {
    let world = World::new().hide_the_machines_programs();
    agents.iter().for_each(|name| world.install(name, AGENT));
    world
}

fn with_makefile(world: World) -> World {
    world.write("Makefile", "test:\n");
    world.commit("Tests");
    world.install("make", r#"echo "$*" >>"$OUT/made""#);
    world
}

#[test]
fn two_vendors_get_a_panel_and_the_first_ticket_merges() {
    let world = with_makefile(machine_with(&["codex", "claude"]));
    let said = world.say(&["init"]);
    for line in ["builder   claude", "claude, codex; 2 of 2 must pass", "make test (from Makefile)"]
    {
        assert_has(&said, line);
    }
    world.ticket_ends("merged");
    let mut reviewers = world.marks("reviewers");
    reviewers.sort();
    assert_eq!(reviewers, ["claude", "codex"]);
    assert_eq!(
        (world.git("show main:work"), world.read("made")),
        ("claude".into(), "test\n".into())
    );
}

#[test]
fn init_and_doctor_look_at_agents_without_running_them() {
    let world = machine_with(&[]);
    for name in ["gemini", "opencode", "codex", "claude"] {
        world.install(name, r#"echo ran >>"$OUT/ran""#);
    }
    fs::set_permissions(world.bin("claude"), fs::Permissions::from_mode(0o644)).unwrap();
    let data = world.ok(&["init"]);
    let agents = json!(["codex", "opencode", "gemini"]);
    let expected = json!({
        "agents": agents, "default_target": "codex", "reviewers": agents, "quorum": 2, "tests": null,
        "remote": null, "sandbox": null,
    });
    assert_eq!(data["chosen"], expected);
    assert_has(text(&data["warnings"][0]), "no test command was found");
    assert_has(text(&data["warnings"][1]), "install the package `bubblewrap`");
    assert_eq!(world.ok(&["doctor"])["healthy"], true);
    assert_eq!(world.read("ran"), "");
}

#[test]
fn without_an_agent_each_verb_names_the_next_step() {
    let world = machine_with(&[]);
    assert_has(world.refused("invalid_arguments", &["add", "X", "--init"]), "install one");
    assert!(!world.root.join(".agents").exists());
    assert_has(text(&world.ok(&["init"])["warnings"][0]), "none of claude, codex");
    assert_has(fault(&world, "agents"), "the program `claude` was not found: install it");
    world.install("claude", AGENT);
    world.ticket_ends("merged");
}

#[test]
fn an_agent_that_is_not_installed_is_named_at_its_first_launch() {
    let world = machine_with(&[]);
    world.ok(&["init"]);
    let said = String::from_utf8(world.run(&["add", "Fix it", "--wait"]).stdout).unwrap();
    assert_has(said.split_once("it will run again").unwrap().0, "`claude` was not found");
}

#[test]
fn add_sets_a_repository_up_only_when_told_to() {
    let world = with_makefile(machine_with(&["claude"]));
    assert_has(world.refused("invalid_arguments", &["add", "Fix it"]), "--init");
    assert!(!world.root.join(".agents").exists());
    assert_eq!(world.ok(&["add", "Fix it", "--init", "--wait"])["ticket"]["state"], "merged");
    assert_eq!(world.marks("reviewers"), ["claude"]);
}

/// The person's end of a new terminal, and the program's.
pub fn terminal() -> (File, File) {
    let near = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&near).unwrap();
    let far = pty::ioctl_tiocgptpeer(
        &near,
        OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC,
    );
    (File::from(near), File::from(far.unwrap()))
}

/// Whether `add --wait` succeeds when `answer` is typed at its terminal, and what that shows.
fn add_at_a_terminal(world: &World, answer: &str) -> (bool, String) {
    at_a_terminal(world, &["add", "Fix it", "--wait"], answer)
}

fn at_a_terminal(world: &World, arguments: &[&str], answer: &str) -> (bool, String) {
    let (mut near, far) = terminal();
    near.write_all(answer.as_bytes()).unwrap();
    let mut command = world.command(BINARY);
    command.args(arguments).stdin(far.try_clone().unwrap()).stderr(far);
    let succeeded = command.output().unwrap().status.success();
    drop(command);
    let mut shown = Vec::new();
    // A terminal whose other end has closed ends with an error.
    let _ = near.read_to_end(&mut shown);
    (succeeded, String::from_utf8(shown).unwrap())
}

#[test]
fn at_a_terminal_add_asks() {
    let world = machine_with(&["claude"]);
    for refusal in ["n\n", "\x04"] {
        let (succeeded, shown) = add_at_a_terminal(&world, refusal);
        assert_has(&shown, "builder   claude");
        assert_has(&shown, "[Y/n]");
        assert!(!succeeded && !world.root.join(".agents").exists());
    }
    assert!(add_at_a_terminal(&world, "\n").0);
    assert_eq!(world.show("TICK-1")["state"], "merged");
}

#[test]
fn init_chooses_squash_and_turns_pushing_on_only_when_told_to() {
    for (answer, pushes) in [(None, false), (Some("\n"), false), (Some("y\n"), true)] {
        let world = machine_with(&["claude"]).and_an_origin();
        match answer {
            Some(it) => {
                assert_has(at_a_terminal(&world, &["init"], it).1, "pushing to origin/main")
            }
            None => assert_has(world.ok(&["init"]).to_string(), "`landing.remote: origin`"),
        }
        world.ticket_ends("merged");
        assert_has(world.git("log -1 --format=%B"), "Assize-Reviewed-By: claude");
        assert_eq!(world.origin("rev-parse main") == world.git("rev-parse main"), pushes);
        for flow in ["default", "goal"] {
            let path = world.root.join(format!(".agents/assize/flows/{flow}.yaml"));
            let flow = fs::read_to_string(path).unwrap();
            assert!(flow.contains("retries: 1") && flow.contains("baseline: true"));
        }
    }
}

fn findings(world: &World, check: &str, status: &str) -> Vec<String> {
    let output = world.run(&["--json", "doctor"]);
    let data = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["data"];
    assert_eq!(output.status.code(), Some(i32::from(data["healthy"] != true)));
    let found = items(&data["checks"]).iter();
    let found = found.filter(|it| it["check"] == check && it["status"] == status);
    found.map(|it| format!("{}: {}", text(&it["message"]), text(&it["fix"]))).collect()
}

/// The one fault under `check`, with its fix.
#[track_caller]
fn fault(world: &World, check: &str) -> String {
    assert_eq!(world.run(&["doctor"]).status.code(), Some(1));
    let [only] = findings(world, check, "fault").try_into().unwrap();
    only
}

#[test]
fn doctor_leads_from_an_empty_folder_to_a_working_repository() {
    let world = World::without_repository().hide_the_machines_programs();
    assert_has(fault(&world, "git"), "`git init`");
    world.git("init -qb main");
    world.refused("invalid_arguments", &["add", "Too soon"]);
    assert_has(fault(&world, "git"), "no commits yet: make one");
    assert_has(fault(&world, "config"), "`assize init`");
    world.write("go.mod", "");
    world.commit("First");
    world.install("claude", AGENT);
    world.ok(&["init"]);
    assert_has(fault(&world, "commands"), "`go` was not found");
    world.install("go", "");
    let said = world.say(&["doctor"]);
    assert_has(&said, "not running");
    assert_has(&said, "No faults");
    assert_eq!(world.ok(&["stop"])["running"], false);

    world.write(CONFIG, "version: 1\nshceduler: {}\n");
    assert_has(fault(&world, "config"), "config.yaml:2: ");
    world.install("git", "echo git version 2.9.5");
    assert_has(&findings(&world, "git", "fault")[0], "git 2.9.5 is too old");
    fs::remove_file(world.bin("git")).unwrap();
    assert_has(fault(&world, "git"), "git was not found: install git");
}

#[test]
fn doctor_warns_of_a_script_that_no_worktree_would_have() {
    let world =
        World::with("- { name: lint, action: { exec: [sh, ci/lint.sh] } }", &[("agent", "true")]);
    world.write("ci/lint.sh", "true");
    let [warning] = findings(&world, "commands", "warning").try_into().unwrap();
    assert_has(warning, "names ci/lint.sh, and runs will not see it");
    world.commit("Add the script");
    assert_eq!(findings(&world, "commands", "warning"), [""; 0]);
}

#[test]
fn doctor_names_the_token_that_a_service_lacks_and_never_shows_one() {
    let mut world = World::new();
    let services = json!({
        "github": { "api_url": "http://127.0.0.1:1", "repositories": [{ "name": "a/b" }] },
        "slack": { "api_url": "http://127.0.0.1:1", "token_env": "CHAT", "channels": ["C1"] },
    });
    world.configure(services, &[("builder", "")]);
    world.environment.push(("CHAT".into(), "made-up-token".into()));
    assert_has(fault(&world, "tokens"), "GITHUB_TOKEN, which `github.token_env` names, is not set");
    world.environment.push(("GITHUB_TOKEN".into(), "made-up-token".into()));
    let said = world.say(&["doctor"]);
    assert!(said.contains("CHAT is set") && !said.contains("made-up"), "{said}");
}

#[test]
fn a_missing_agent_that_nothing_uses_is_only_a_warning() {
    let world = machine_with(&[]);
    let spare = json!({ "agent": { "targets": { "spare": { "driver": "codex" } } } });
    world.configure(spare, &[("builder", "")]);
    assert_has(&findings(&world, "agents", "warning")[0], "spare: the program `codex`");
    world.say(&["doctor"]);
}

#[test]
fn doctor_sees_a_dead_daemon_and_a_damaged_log_and_its_fix_works() {
    let world = machine_with(&["claude"]);
    world.ok(&["add", "Fix it", "--init", "--wait"]);
    world.ok(&["pause"]);
    assert_has(&findings(&world, "daemon", "warning")[0], "`assize resume`");
    let mirror = world.state_dir().join("log.mirror");
    kill(world.daemon_pid());
    assert_has(&findings(&world, "daemon", "warning")[0], "without `assize stop`");
    world.ok(&["daemon"]);
    world.ok(&["stop"]);

    File::options().write(true).open(&mirror).unwrap().write_all_at(b"damage", 400).unwrap();
    let damaged = fs::read(&mirror).unwrap();
    assert_has(fault(&world, "log"), "damaged at event");
    assert_eq!(fs::read(&mirror).unwrap(), damaged);
    world.ok(&["log", "verify"]);
    assert_has(world.say(&["doctor"]), "hashes intact");
}

#[test]
fn doctor_finds_a_target_branch_that_is_gone_with_or_without_a_daemon() {
    let world = machine_with(&[]);
    world.configure(json!({}), &[("builder", "")]);
    world.daemon_pid();
    world.git("checkout -qb elsewhere");
    assert_has(world.say(&["doctor"]), "work lands on `main`");
    world.git("branch -qm main trunk");
    assert_has(fault(&world, "git"), "there is no branch `main`");
    world.ok(&["stop"]);
    assert_has(fault(&world, "git"), "correct `target_branch`");
    world.configure(json!({ "target_branch": "trunk" }), &[("builder", "")]);
    assert_has(world.say(&["doctor"]), "work lands on `trunk`");
}

#[test]
fn doctor_asks_the_remote_for_a_target_branch_that_lives_there() {
    let world = machine_with(&[]);
    world.configure(json!({ "landing": { "remote": "origin" } }), &[("builder", "")]);
    world.git("clone -q --bare . ../out/remote.git");
    world.git("remote add origin ../out/remote.git");
    world.git("fetch -q origin");
    world.daemon_pid();
    world.git("branch -qm main mine");
    assert_has(world.say(&["doctor"]), "work lands on `main` of origin");
    world.git("-C ../out/remote.git branch -qm main trunk");
    assert_has(fault(&world, "git"), "origin has no branch `main`");
    fs::remove_dir_all(world.out("remote.git")).unwrap();
    assert_has(&findings(&world, "git", "warning")[0], "the remote cannot be reached");
}

#[test]
fn doctor_finds_a_daemon_whose_path_is_older_than_the_shells() {
    let mut world = machine_with(&[]);
    world.configure(json!({ "setup": ["new-tool"] }), &[("builder", "")]);
    world.daemon_pid();
    assert_eq!(findings(&world, "daemon", "warning"), [""; 0]);
    let path = format!("{}:{}", world.out("").display(), world.bin("").display());
    world.environment.push(("PATH".into(), path));
    assert_has(&findings(&world, "daemon", "warning")[0], "/out/, which this shell's has");

    world.install("new-tool", "");
    fs::rename(world.bin("new-tool"), world.out("new-tool")).unwrap();
    assert_has(fault(&world, "daemon"), "its PATH lacks `new-tool`");
    assert_has(fault(&world, "daemon"), "`assize stop`");
    world.install("new-tool", "");
    assert_has(&findings(&world, "daemon", "warning")[0], "its PATH finds `new-tool` at");

    world.ok(&["stop"]);
    world.daemon_pid();
    assert_eq!(findings(&world, "daemon", "warning"), [""; 0]);
}

#[test]
fn doctor_names_the_keys_that_are_newer_than_the_daemons_and_shows_no_value() {
    let mut world = machine_with(&[]);
    let slack = json!({ "api_url": "http://127.0.0.1:1", "token_env": "CHAT", "channels": ["C1"] });
    world.configure(json!({ "slack": slack, "secrets": ["LOGIN"] }), &[("builder", "")]);
    let export = |world: &mut World, names: &[&str], value: &str| {
        world.environment.extend(names.iter().map(|name| (name.to_string(), value.into())));
    };
    export(&mut world, &["ROTATED_KEY", "KEPT_KEY"], "made-up-old");
    world.daemon_pid();
    export(&mut world, &["ROTATED_KEY", "NEW_TOKEN", "LOGIN", "CHAT", "EDITOR"], "made-up-new");

    assert_has(fault(&world, "daemon"), "it lacks CHAT, which this shell has and a service needs");
    let [lacking, changed] = findings(&world, "daemon", "warning").try_into().unwrap();
    assert_has(lacking, "it lacks LOGIN, NEW_TOKEN, which");
    assert_has(changed, "its value of ROTATED_KEY is not");
    assert!(!String::from_utf8(world.run(&["doctor"]).stdout).unwrap().contains("made-up"));
}
