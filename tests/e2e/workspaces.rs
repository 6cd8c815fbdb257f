//! Tickets that work in a scratch folder, or in a folder of the user's, instead of a worktree.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::board::reason;
use crate::world::{World, assert_has, wait_until};

/// The worker runs `script`, leaves a file and reports. Workspaces are removed at once.
fn working(script: &str) -> World {
    let world = World::new();
    let worker = format!(
        r#"mark where "$PWD"; {script}
        echo made >"$ASSIZE_TICKET_ID.txt"
        echo '{{"status":"completed","summary":"made it"}}' | assize report -"#
    );
    let settings = json!({
        "worktree_retention": "0s", "goal": { "judge": "judge" },
        "scheduler": { "max_parallel_tasks": 2 },
    });
    let judge = r#"test -e "$ASSIZE_TICKET_ID.txt"; assize verdict pass --reason there"#;
    world.configure(settings, &[("worker", &worker), ("judge", judge)]);
    fs::create_dir(world.out("folder")).unwrap();
    world
}

#[test]
fn a_scratch_ticket_works_outside_git_lands_nothing_and_is_cleared_away() {
    let world = working("git rev-parse --git-dir || mark no-git");
    let head = world.git("rev-parse main");
    world.add(&["Research", "--workspace", "scratch"]);
    assert_eq!(world.await_state("TICK-1", "done")["result"]["report"]["summary"], "made it");
    world.await_mark("no-git");
    assert_eq!(world.git("rev-parse main"), head);
    assert_eq!(world.git("branch --list 'assize/*'"), "");
    wait_until("the folder is removed", || !Path::new(&world.await_mark("where")).exists());
}

#[test]
fn the_users_own_folder_is_never_deleted() {
    let world = working("");
    fs::write(world.out("folder/mine.txt"), "mine").unwrap();
    world.add(&["Tidy", "--workspace", "../out/folder"]);
    world.await_state("TICK-1", "done");
    world.ok(&["remove", "TICK-1", "--force"]);
    wait_until("retention has passed", || !world.events("workspace_removed").is_empty());
    assert_eq!(
        [world.read("folder/mine.txt"), world.read("folder/TICK-1.txt")],
        ["mine", "made\n"]
    );
}

#[test]
fn one_folder_has_one_run_at_a_time_however_it_is_spelt() {
    let world = working("await go");
    std::os::unix::fs::symlink(world.out("folder"), world.out("alias")).unwrap();
    world.add(&["First", "--workspace", "../out/folder"]);
    world.add(&["Second", "--workspace", "../out/alias/"]);
    assert_has(reason(&world, "TICK-2"), "until TICK-1-r1 has left its folder");
    world.release("go");
    world.await_state("TICK-2", "done");
}

#[test]
fn a_folder_that_is_missing_is_refused_or_named_and_never_made() {
    let world = working("");
    let refusal = world.refused("invalid_arguments", &["add", "A", "--workspace", "absent"]);
    assert_has(refusal, "there is no folder");
    let review = ["add", "A", "--workspace", "scratch", "--kind", "review"];
    assert_has(world.refused("invalid_arguments", &review), "need a worktree");

    world.add(&["A", "--workspace", "../out/folder", "--manual"]);
    fs::remove_dir(world.out("folder")).unwrap();
    world.ok(&["run", "TICK-1"]);
    wait_until("the ticket says why", || reason(&world, "TICK-1").contains("folder is gone"));
    assert!(!world.out("folder").exists());
}
