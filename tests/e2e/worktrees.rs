//! The worktrees of runs: hooks, submodules, odd paths, and their removal.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::landing::{HELD, TRAIN, commit_file, train};
use crate::world::{COMMIT, World, assert_has, is_alive, text, wait_until};

/// Installs a hook that acts only for git commands that the daemon runs itself.
pub fn hook(world: &World, name: &str, body: &str) {
    let script = world.script(name, body);
    let text = format!("#!/bin/sh\n[ -z \"$ASSIZE_GIT\" ] || exec sh '{script}' \"$@\"\n");
    let path = world.write(&format!(".git/hooks/{name}"), &text);
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

/// Runs `body` when `main` is about to move (`prepared`) or has moved (`committed`).
pub fn on_moving_main(world: &World, moment: &str, body: &str) {
    let guard = format!(r#"case "$1 $(cat)" in {moment}*refs/heads/main*) ;; *) exit 0 ;; esac"#);
    hook(world, "reference-transaction", &format!("{guard}\n{body}"));
}

pub fn worktree_of(run: &Value) -> PathBuf {
    text(&run["worktree"]).into()
}

fn await_removal(world: &World, run: &str) -> Value {
    let mut event = None;
    wait_until(&format!("the workspace of {run} is dealt with"), || {
        event = world.events("workspace_removed").into_iter().find(|event| event["run"] == run);
        event.is_some()
    });
    event.unwrap()["data"]["error"].take()
}

#[test]
fn worktrees_stay_out_of_git_status_and_hide_nothing_else() {
    let world = train(json!({}), COMMIT);
    world.commit("Configure");
    for _ in 0..2 {
        assert!(worktree_of(&world.ticket_ends("merged")).join("README").exists());
    }
    assert_eq!(world.git("status --porcelain -uall"), "");
    world.write(".worktrees/mine/notes", "Mine.\n");
    assert_eq!(world.git("status --porcelain -uall"), "?? .worktrees/mine/notes");
    let rules = fs::read_to_string(world.root.join(".git/info/exclude")).unwrap();
    assert_eq!(rules.matches(".worktrees").count(), 1, "{rules}");
}

#[test]
fn the_repositorys_hooks_run_for_a_checkout_a_sync_and_a_landing() {
    let world = train(json!({}), HELD);
    hook(&world, "post-checkout", r#"test -e README; mark hooks "checkout $3 $(pwd -P)""#);
    hook(&world, "pre-merge-commit", r#"mark hooks "merging $(pwd -P)""#);
    hook(&world, "post-merge", r#"mark hooks "merged $(pwd -P)""#);
    let ticket = world.add(&["Work"]);
    world.await_mark("working");
    commit_file(&world, "other", "Moved on.\n");
    world.release("go");
    world.await_state(&ticket, "merged");

    let (worktree, root) = (worktree_of(&world.show("TICK-1-r1")), world.root.display());
    let worktree = worktree.display();
    let in_worktree = ["checkout 1", "merging", "merged"].map(|what| format!("{what} {worktree}"));
    assert_eq!(world.marks("hooks"), [&in_worktree[..], &[format!("merged {root}")]].concat());
}

#[test]
fn a_refusing_checkout_hook_stops_the_run_with_its_text() {
    let world = train(json!({}), HELD);
    hook(&world, "post-checkout", "echo 'no licence server' >&2; exit 1");
    let run = world.ticket_ends("failed");
    assert_has(text(&run["reason"]), "no licence server");
    assert_eq!(world.read("working"), "");
}

#[test]
fn a_refusing_merge_hook_stops_the_run_with_its_text_and_is_not_sent_to_the_agent() {
    let world = train(json!({}), HELD);
    hook(&world, "pre-merge-commit", "echo 'merges are frozen'; exit 1");
    let ticket = world.add(&["Work"]);
    world.await_mark("working");
    let tip = commit_file(&world, "other", "Moved on.\n");
    world.release("go");

    assert_has(text(&world.await_state(&ticket, "needs_review")["reason"]), "merges are frozen");
    assert_eq!(world.marks("working").len(), 1);
    assert_eq!(world.git("rev-parse main"), tip);
    let worktree = worktree_of(&world.show("TICK-1-r1"));
    assert_eq!(world.git(&format!("-C '{}' status --porcelain", worktree.display())), "");
}

#[test]
fn a_hanging_hook_is_ended_after_the_git_timeout() {
    let world = train(json!({ "scheduler": { "git_timeout": "2s" } }), COMMIT);
    hook(&world, "post-checkout", "mark hook $$; await never");
    let run = world.ticket_ends("failed");
    assert_has(text(&run["reason"]), "timed out after 2s");
    assert_has(text(&run["reason"]), "scheduler.git_timeout");
    assert!(!is_alive(world.await_mark("hook").parse().unwrap()));
}

#[test]
fn a_hook_that_hangs_after_the_branch_has_moved_does_not_undo_the_landing() {
    let world = train(json!({ "scheduler": { "git_timeout": "2s" } }), COMMIT);
    hook(&world, "post-merge", "await never");
    let run = world.ticket_ends("merged");
    assert_eq!(run["landed"], world.git("rev-parse main"));
}

#[test]
fn a_hooks_background_child_holds_nothing_up() {
    let world = train(json!({}), COMMIT);
    hook(&world, "post-checkout", "await never & mark child $!");
    world.ticket_ends("merged");
    assert!(is_alive(world.await_mark("child").parse().unwrap()));
}

#[test]
fn initialised_submodules_are_checked_out_and_a_landing_leaves_the_users_copy_alone() {
    let agent = r#"mark seen "$(cat used/version) $(ls unused | wc -l)"
git -C used checkout -q v2; git commit -qam 'Use version 2'"#;
    let world = train(json!({ "worktree_retention": "0s" }), agent);
    world.git("init -qb main ../library");
    for version in ["1", "2"] {
        world.write("../library/version", version);
        world.git("-C ../library add version");
        world.git(&format!("-C ../library commit -qm {version}"));
        world.git(&format!("-C ../library tag v{version}"));
    }
    for name in ["used", "unused"] {
        world.git(&format!("-c protocol.file.allow=always submodule -q add ../library {name}"));
    }
    world.git("-C used checkout -q v1");
    world.commit("Add submodules");
    world.git("submodule -q deinit unused");
    world.git("config submodule.recurse true");

    let run = world.ticket_ends("merged");
    assert_eq!(world.marks("seen"), ["1 0"]);
    assert_eq!(world.git("rev-parse main:used"), world.git("-C ../library rev-parse v2"));
    assert_eq!(await_removal(&world, "TICK-1-r1"), Value::Null);
    assert!(!worktree_of(&run).exists());
    assert_eq!(fs::read_to_string(world.root.join("used/version")).unwrap(), "1");
    assert_eq!(world.git("status --porcelain"), " M used");
}

#[test]
fn paths_may_hold_spaces_and_accents() {
    let mut world = World::new();
    let moved = world.root.with_file_name("mon dépôt [1]");
    fs::rename(&world.root, &moved).unwrap();
    world.root = moved;
    let agent = "echo oui >'à faire.txt'; git add -A; git commit -qm Fait";
    world.configure(json!({ "worktree_dir": "arbres d'été [2]" }), &[("builder", agent)]);
    world.flow("default", TRAIN);
    world.commit("Configure");
    let run = world.ticket_ends("merged");
    assert!(worktree_of(&run).starts_with(world.root.join("arbres d'été [2]")));
    assert_eq!(fs::read_to_string(world.root.join("à faire.txt")).unwrap(), "oui\n");
    assert_eq!(world.git("status --porcelain"), "");
}

#[test]
fn retention_removes_only_what_the_run_made() {
    let world = train(json!({ "worktree_retention": "0s" }), COMMIT);
    world.git("worktree add -q -b assize/mine .worktrees/TICK-1-r1");
    let notes = world.write(".worktrees/notes", "Mine.\n");
    let run = world.ticket_ends("merged");

    assert_eq!(await_removal(&world, "TICK-1-r1"), Value::Null);
    assert!(!worktree_of(&run).exists());
    assert!(notes.exists() && world.root.join(".worktrees/TICK-1-r1/README").exists());
    assert_eq!(world.git("branch --format='%(refname:short)'"), "assize/mine\nmain");
    assert_eq!(world.git("worktree list").lines().count(), 2);
}

/// A ticket whose first run has failed, and whose second would land.
fn failed_once() -> (World, Value) {
    let agent = format!("{COMMIT}\n[ \"$ASSIZE_RUN_ID\" != TICK-1-r1 ]");
    let world = train(json!({ "worktree_retention": "0s" }), &agent);
    let run = world.ticket_ends("failed");
    (world, run)
}

fn git_in(world: &World, worktree: &Path, arguments: &str) -> String {
    world.git(&format!("-C '{}' {arguments}", worktree.display()))
}

#[test]
fn a_failed_runs_worktree_is_kept_until_its_ticket_is_retried() {
    let (world, failed) = failed_once();
    // A later run's removal shows that the earlier one was passed over.
    world.ticket_ends("merged");
    await_removal(&world, "TICK-2-r1");
    assert!(worktree_of(&failed).join("TICK-1.work").exists());

    world.ok(&["retry", "TICK-1"]);
    assert_eq!(await_removal(&world, "TICK-1-r1"), Value::Null);
    assert!(!worktree_of(&failed).exists());
}

#[test]
fn retention_keeps_a_branch_with_commits_that_a_person_added() {
    let (world, failed) = failed_once();
    git_in(&world, &worktree_of(&failed), "commit -q --allow-empty -m 'By hand'");
    world.ok(&["retry", "TICK-1"]);
    assert_has(text(&await_removal(&world, "TICK-1-r1")), "newer commits");
    assert_eq!(world.git(&format!("log -1 --format=%s {}", text(&failed["branch"]))), "By hand");
}

#[test]
fn retention_keeps_a_worktree_that_a_person_locked() {
    let (world, failed) = failed_once();
    git_in(&world, &worktree_of(&failed), "worktree lock .");
    world.ok(&["retry", "TICK-1"]);
    assert_has(text(&await_removal(&world, "TICK-1-r1")), "locked");
    assert_eq!(git_in(&world, &worktree_of(&failed), "log -1 --format=%s"), "TICK-1");
}

#[test]
fn a_run_continues_from_its_branch_when_its_worktree_was_deleted_or_never_filled() {
    for half_made in [false, true] {
        let (world, failed) = failed_once();
        let (worktree, branch) = (worktree_of(&failed), text(&failed["branch"]));
        fs::remove_dir_all(&worktree).unwrap();
        if half_made {
            // What a crash leaves if it comes between the steps of making it again.
            world.git(&format!("worktree add -qf --no-checkout '{}' {branch}", worktree.display()));
        }
        world.ok(&["retry", "TICK-1", "--from", "sync"]);
        world.await_state("TICK-1", "merged");
        assert_eq!(world.git("show main:TICK-1.work"), "TICK-1-r1");
        assert_eq!(world.events("changes_set_aside"), [] as [Value; 0]);
    }
}
