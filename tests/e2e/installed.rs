//! What comes with an installation, and installing over a daemon that is at work.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::setup::terminal;
use crate::tickets::building;
use crate::world::{BINARY, World, assert_has};

/// Puts a new copy of the binary at `$OUT/name`, as `cargo install` would.
fn install(world: &World, name: &str) -> PathBuf {
    // By another process: one that a parallel test forks must not inherit the open file.
    assert!(world.command("cp").arg(BINARY).arg(world.out("new")).status().unwrap().success());
    fs::rename(world.out("new"), world.out(name)).unwrap();
    world.out(name)
}

fn complaints(world: &World, program: impl AsRef<Path>, arguments: &[&str]) -> String {
    String::from_utf8(world.command(program).args(arguments).output().unwrap().stderr).unwrap()
}

#[test]
fn a_daemon_that_was_installed_over_is_named_and_a_restart_upgrades_it_under_its_agent() {
    let world = building("mark launches; await finish; assize note 'Still here'");
    assert_eq!(complaints(&world, install(&world, "assize"), &["add", "Slow"]), "");
    world.await_mark("launches");

    let new = install(&world, "assize");
    let said = complaints(&world, &new, &["show"]);
    assert_has(said, "the daemon is older than the installed binary; `assize daemon restart`");
    assert_eq!(world.ok(&["daemon"])["outdated"], true);
    assert_eq!(complaints(&world, &new, &["daemon", "restart"]), "");
    assert_eq!(world.ok(&["daemon"])["outdated"], false);

    world.release("finish");
    assert_eq!(world.await_state("TICK-1", "merged")["notes"][0]["text"], "Still here");
    assert_eq!(world.marks("launches").len(), 1);
}

#[test]
fn a_daemon_of_another_version_is_named_and_becomes_the_binary_that_restarts_it() {
    let world = building("");
    complaints(&world, install(&world, "old"), &["daemon"]);
    let record = world.state_dir().join("daemon.json");
    let mut server: Value = serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
    server["version"] = json!("0.0.1");
    fs::write(record, server.to_string()).unwrap();

    let named = "the daemon is version 0.0.1, and this command is";
    assert_has(complaints(&world, BINARY, &["board"]), named);
    assert_has(world.say(&["doctor"]), named);
    assert_has(world.refused("invalid_arguments", &["add", " "]), named);
    assert_eq!(complaints(&world, BINARY, &["--json", "board"]), "");

    assert_eq!(complaints(&world, BINARY, &["daemon", "restart"]), "");
    let serving = fs::read_link(format!("/proc/{}/exe", world.daemon_pid())).unwrap();
    assert_eq!(serving, Path::new(BINARY).canonicalize().unwrap());
}

#[test]
fn completions_man_pages_and_schemas_need_no_repository() {
    let world = World::without_repository();
    for shell in ["bash", "zsh", "fish"] {
        let script = world.say(&["completions", shell]);
        assert!(script.contains("body-file") && !script.contains("supervise"), "{script}");
    }
    assert_has(world.say(&["man"]), ".TH assize 1");
    world.say(&["man", "--dir", "man1"]);
    let page = fs::read_to_string(world.root.join("man1/assize-kv-set.1")).unwrap();
    assert_has(page, r"\-\-if\-absent");
    for kind in ["config", "flow"] {
        let schema: Value = serde_json::from_str(&world.say(&["schema", kind])).unwrap();
        assert_eq!(schema["title"], format!("Assize {kind}"));
        assert_eq!(world.ok(&["schema", kind])["schema"], schema);
    }
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let world = building("");
    world.add(&["Waiting", "--hold"]);
    for arguments in [&["show"][..], &["hold", "TICK-9"], &["--help"]] {
        let is_coloured = |no_color| {
            let (mut near, far) = terminal();
            let mut command = world.command(BINARY);
            command.args(arguments).env("TERM", "xterm").env("NO_COLOR", no_color);
            let mut child = command.stdout(far.try_clone().unwrap()).stderr(far).spawn().unwrap();
            drop(command);
            let mut shown = Vec::new();
            // A terminal whose other end has closed ends with an error.
            let _ = near.read_to_end(&mut shown);
            child.wait().unwrap();
            assert!(!shown.is_empty());
            shown.contains(&0x1b)
        };
        assert_eq!(["", "1"].map(is_coloured), [true, false], "{arguments:?}");
    }
}
