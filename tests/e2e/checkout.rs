//! The user's checkout is theirs: a landing leaves their work as it is, or waits.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::landing::{HELD, PLAIN_MERGE, TRAIN, assert_checkout_is_clean, commit_file, train};
use crate::worktrees::{hook, on_moving_main};
use crate::world::{BINARY, COMMIT, World, assert_has, stage, text, wait_until};

/// An agent that changes `README`, and adds `new` and `build/kept`.
const EDITOR: &str = "echo landed >README; echo landed >new; mkdir build; echo landed >build/kept
git add -f README new build; git commit -qm Edit";

fn content(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok()
}

/// Waits until the ticket says that it cannot land, and gives the reason.
fn await_obstacle(world: &World, ticket: &str) -> String {
    let mut reason = String::new();
    wait_until("the ticket waits to land", || {
        let shown = world.show(ticket);
        assert_eq!(shown["state"], "claimed", "{}", shown["reason"]);
        reason = text(&shown["reason"]).into();
        reason.starts_with("waiting to land")
    });
    reason
}

/// `obstruct` puts something at `path`. The landing waits, saying `why`, until `clear` is run.
fn waits_for(path: &str, obstruct: impl Fn(&World), why: &str, clear: &str) {
    let world = train(json!({}), EDITOR);
    obstruct(&world);
    let snapshot = || {
        let files = [path, "README", "new"].map(|path| content(world.root.join(path)));
        (files, world.git("ls-files --stage"), world.git("rev-parse main HEAD"))
    };
    let before = snapshot();
    let ticket = world.add(&["Edit"]);
    assert_has(await_obstacle(&world, &ticket), why);
    assert_eq!(snapshot(), before);

    assert!(world.command("sh").args(["-ec", clear]).status().unwrap().success());
    world.await_state(&ticket, "merged");
    for path in ["README", "new", "build/kept"] {
        assert_eq!(content(world.root.join(path)).unwrap(), "landed\n");
    }
    assert_checkout_is_clean(&world);
}

#[test]
fn work_lands_on_the_target_when_another_branch_is_checked_out() {
    let world = train(json!({}), EDITOR);
    world.daemon_pid();
    world.git("checkout -qb mine");
    let mine = commit_file(&world, "mine", "Mine.\n");
    let edited = world.write("README", "My edit.\n");
    world.ticket_ends("merged");
    assert_eq!(world.git("ls-tree --name-only main"), "README\nbuild\nnew");
    assert_eq!(world.git("rev-parse HEAD"), mine);
    assert_eq!(content(edited).unwrap(), "My edit.\n");
    assert_eq!(world.git("status --porcelain -uno"), " M README");
}

#[test]
fn a_target_that_is_checked_out_in_a_linked_worktree_is_waited_for_and_moved_there() {
    let world = train(json!({ "target_branch": "main" }), EDITOR);
    world.git("checkout -qb mine");
    world.git("worktree add -q ../linked main");
    let edited = world.write("../linked/README", "My edit.\n");
    let ticket = world.add(&["Edit"]);
    assert_has(await_obstacle(&world, &ticket), "/linked are in the way");
    world.git("-C ../linked checkout -q README");

    world.await_state(&ticket, "merged");
    assert_eq!(content(edited).unwrap(), "landed\n");
    assert_eq!(world.git("-C ../linked status --porcelain"), "");
    assert!(!world.root.join("new").exists());
}

#[test]
fn a_branch_that_is_checked_out_during_a_landing_is_not_moved() {
    let world = World::with(PLAIN_MERGE, &[("builder", HELD)]);
    hook(&world, "pre-merge-commit", "mark merging yes; await merge");
    let ticket = world.add(&["Work"]);
    world.await_mark("working");
    let tip = commit_file(&world, "other", "Moved on.\n");
    world.release("go");
    world.await_mark("merging");
    world.git("checkout -qb mine");
    world.release("merge");

    world.await_state(&ticket, "merged");
    assert_eq!(world.git("rev-parse mine"), tip);
    assert_eq!(world.git("show main:TICK-1.work"), "TICK-1-r1");
    assert_checkout_is_clean(&world);
}

/// Leaves work of every kind in the checkout, and gives a way to see that it is all still there.
fn work_in_progress(world: &World) -> impl Fn() -> Vec<Option<String>> {
    const PATHS: [&str; 6] = ["edited", "staged", "deleted", "added", "untracked", "build/mine"];
    for path in &PATHS[..3] {
        commit_file(world, path, "Committed.\n");
    }
    commit_file(world, ".gitignore", "build/\n");
    for path in ["staged", "added"] {
        world.write(path, "Staged.\n");
        world.git(&format!("add {path}"));
    }
    for path in PATHS {
        world.write(path, "Mine,\r\nwith no last newline");
    }
    fs::remove_file(world.root.join("deleted")).unwrap();
    || {
        let views = ["status --porcelain", "diff", "diff --cached", "stash list"];
        let files = PATHS.map(|path| content(world.root.join(path)));
        files.into_iter().chain(views.map(|view| Some(world.git(view)))).collect()
    }
}

#[test]
fn unrelated_edits_staged_changes_and_untracked_files_survive_a_landing() {
    let world = train(json!({}), EDITOR);
    let snapshot = work_in_progress(&world);
    let before = snapshot();
    world.ticket_ends("merged");
    assert_eq!(snapshot(), before);
    assert_eq!(content(world.root.join("build/kept")).unwrap(), "landed\n");
}

#[test]
fn a_landing_that_a_hook_refuses_leaves_the_checkout_as_it_was() {
    let world = train(json!({}), EDITOR);
    on_moving_main(&world, "prepared", "echo 'main is frozen' >&2; exit 1");
    let snapshot = work_in_progress(&world);
    let before = snapshot();
    let ticket = world.add(&["Edit"]);
    wait_until("the landing is over", || {
        let shown = world.show(&ticket);
        shown["state"] != "claimed" || text(&shown["reason"]).starts_with("waiting to land")
    });
    assert_eq!(snapshot(), before);
    assert_has(text(&world.await_state(&ticket, "needs_review")["reason"]), "main is frozen");
}

#[test]
fn a_landing_waits_for_an_edited_file() {
    let edit = |world: &World| drop(world.write("README", "My edit.\n"));
    waits_for("README", edit, "changes to README", "git stash -q");
}

#[test]
fn a_landing_waits_for_a_staged_change() {
    let stage = |world: &World| {
        world.write("new", "Mine.\n");
        world.git("add new");
    };
    waits_for("new", stage, "changes to new", "git rm -qf new");
}

#[test]
fn a_landing_waits_for_a_deleted_file() {
    let delete = |world: &World| fs::remove_file(world.root.join("README")).unwrap();
    waits_for("README", delete, "changes to README", "git checkout -q README");
}

#[test]
fn a_landing_waits_for_an_untracked_file() {
    waits_for("new", |world| drop(world.write("new", "Mine.\n")), "changes to new", "rm new");
}

#[test]
fn a_landing_waits_for_a_file_where_it_needs_a_directory() {
    let create = |world: &World| drop(world.write("build", "Mine.\n"));
    waits_for("build", create, "changes to build", "rm build");
}

#[test]
fn a_landing_waits_for_an_ignored_file() {
    let create = |world: &World| {
        commit_file(world, ".gitignore", "build/\n");
        world.write("build/kept", "Mine.\n");
    };
    waits_for("build/kept", create, "changes to build/", "rm build/kept");
}

#[test]
fn a_landing_waits_for_an_edit_that_git_was_told_to_overlook() {
    for flag in ["skip-worktree", "assume-unchanged"] {
        let hide = |world: &World| {
            world.git(&format!("update-index --{flag} README"));
            world.write("README", "My edit.\n");
        };
        let clear = format!("git update-index --no-{flag} README; git checkout -q README");
        waits_for("README", hide, "changes to README", &clear);
    }
}

#[test]
fn a_landing_waits_for_a_lock_and_never_removes_it() {
    for lock in [".git/index.lock", ".git/HEAD.lock", ".git/refs/heads/main.lock"] {
        waits_for(lock, |world| drop(world.write(lock, "")), lock, &format!("rm {lock}"));
    }
}

#[test]
fn a_landing_waits_for_a_merge_in_progress() {
    let merge = |world: &World| {
        world.git("checkout -qb side");
        commit_file(world, "side", "Side.\n");
        world.git("checkout -q main");
        world.git("merge -q --no-ff --no-commit side");
    };
    waits_for(".git/MERGE_HEAD", merge, "a merge is in progress", "git merge --abort");
}

#[test]
fn a_landing_waits_for_a_rebase_of_the_target() {
    let rebase = |world: &World| {
        commit_file(world, "other", "Mine.\n");
        world.daemon_pid();
        world.git("-c sequence.editor='echo break >' rebase -qi HEAD~");
    };
    waits_for("other", rebase, "main is being rebased", "git rebase --abort");
}

#[test]
fn a_waiting_ticket_frees_its_slot_and_is_verified_again_at_no_cost_after_the_user_commits() {
    let world = World::new();
    let appender = "echo landed >>list; git commit -qam Append";
    world.configure(json!({}), &[("appender", appender), ("builder", COMMIT)]);
    // With no way back from the merge, only a sync that costs nothing can land this.
    world.flow("default", &TRAIN.replace(", fail_action: { return_to: sync }", ""));
    commit_file(&world, "list", "1\n2\n3\n4\n5\n");
    let list = world.write("list", "mine\n1\n2\n3\n4\n5\n");
    let ticket = world.add(&["Append"]);
    await_obstacle(&world, &ticket);
    let dashboard = world.ok(&["show"]);
    assert_eq!(dashboard["gate"]["active_agents"], 0);
    assert_eq!(dashboard["attention"][0]["id"], ticket);

    world.await_state(&world.add(&["Overtake", "--target", "builder"]), "merged");
    wait_until("it has synced and waits again", || world.events("landing_obstructed").len() == 2);
    world.git("commit -qam Mine");
    world.await_state(&ticket, "merged");
    assert_eq!(content(list).unwrap(), "mine\n1\n2\n3\n4\n5\nlanded\n");
    assert_eq!(world.marks("verified").last(), Some(&world.git("rev-parse main")));
    assert_eq!(stage(&world.show("TICK-1-r1"), "verify", 3)["state"], "passed");
}

#[test]
fn a_waiting_ticket_can_be_cancelled() {
    let world = train(json!({}), EDITOR);
    world.write("new", "Mine.\n");
    await_obstacle(&world, &world.add(&["Edit"]));
    world.ok(&["cancel", "TICK-1-r1"]);
    assert_eq!(world.await_state("TICK-1-r1", "cancelled")["landed"], Value::Null);
}

#[test]
fn the_users_merge_settings_change_nothing() {
    for (flow, fast_forward) in [(TRAIN, "false"), (TRAIN, "only"), (PLAIN_MERGE, "only")] {
        let world = World::with(flow, &[("builder", &format!("mark working; await go\n{EDITOR}"))]);
        world.git(&format!("config merge.ff {fast_forward}"));
        world.git("config merge.autoStash true");
        world.git("config branch.main.mergeOptions '--squash --no-commit'");
        let ticket = world.add(&["Edit"]);
        world.await_mark("working");
        let snapshot = work_in_progress(&world);
        let before = snapshot();
        world.release("go");

        let ticket = world.await_state(&ticket, "merged");
        assert_eq!(ticket["runs"][0]["landed"], world.git("rev-parse main"));
        assert_eq!(world.git("rev-list --merges --count main"), "1");
        assert_eq!(snapshot(), before);
    }
}

#[test]
fn a_daemon_started_from_a_git_hook_is_not_misled_by_its_variables() {
    let world = train(json!({}), COMMIT);
    let snapshot = work_in_progress(&world);
    let before = snapshot();
    let mut daemon = world.command(BINARY);
    daemon.args(["daemon", "--foreground"]).stdout(std::process::Stdio::piped());
    daemon.env("GIT_DIR", world.root.join(".git")).env("GIT_WORK_TREE", &world.root);
    daemon.env("GIT_INDEX_FILE", world.root.join(".git/index"));
    let mut daemon = daemon.env("GIT_AUTHOR_DATE", "@1000000000 +0000").spawn().unwrap();
    std::io::Read::read_exact(daemon.stdout.as_mut().unwrap(), &mut [0]).unwrap();

    world.ticket_ends("merged");
    assert_eq!(world.daemon_pid() as u32, daemon.id());
    assert_eq!(world.git("show --name-only --format= main"), "TICK-1.work");
    assert_ne!(world.git("log -1 --format=%at main"), "1000000000");
    assert_eq!(snapshot(), before);
    world.ok(&["stop"]);
    assert!(daemon.wait().unwrap().success());
}
