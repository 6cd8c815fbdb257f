//! What the target branch has dropped stays dropped.

use serde_json::json;

use super::{METHODS, TWO_COMMITS, landing_by};
use crate::landing::{PLAIN_MERGE, TRAIN, commit_file};
use crate::worktrees::worktree_of;
use crate::world::{World, assert_has};

#[track_caller]
fn assert_never_had(world: &World, branch: &str, path: &str) {
    assert_eq!(world.git(&format!("log --format=%s --full-history {branch} -- {path}")), "");
}

#[test]
fn a_commit_that_was_reset_or_amended_away_does_not_come_back() {
    let amend = "rm -q secret && git commit -q --amend --allow-empty -m Clean";
    for method in METHODS {
        for (flow, rewind) in [(TRAIN, "reset -q --hard HEAD^"), (PLAIN_MERGE, amend)] {
            let world = landing_by(method, TWO_COMMITS);
            world.flow("default", flow);
            commit_file(&world, "secret", "hunter2\n");
            world.await_state(&world.work_while(&[], || _ = world.git(rewind)), "merged");
            assert_eq!(world.files("main"), "README TICK-1.a TICK-1.b");
            assert_never_had(&world, "main", "secret");
        }
    }
}

#[test]
fn a_force_push_to_the_remote_is_respected() {
    let world = World::with_remote(json!({}), TWO_COMMITS);
    world.colleague_pushes("secret");
    let ticket = world.work_while(&[], || _ = world.colleague("push -qf origin HEAD^:main"));
    world.await_state(&ticket, "merged");
    assert_eq!(world.files("origin/main"), "README TICK-1.a TICK-1.b");
    assert_never_had(&world, "origin/main", "secret");
}

#[test]
fn a_ticket_with_a_ref_brings_the_refs_commits_but_not_what_the_target_dropped() {
    for method in METHODS {
        let world = landing_by(method, TWO_COMMITS);
        commit_file(&world, "secret", "hunter2\n");
        world.git("checkout -qb feature");
        commit_file(&world, "feature", "\n");
        world.git("checkout -q main");
        let ticket =
            world.work_while(&["--ref", "feature"], || _ = world.git("reset -q --hard @^"));
        world.await_state(&ticket, "merged");
        assert_eq!(world.files("main"), "README TICK-1.a TICK-1.b feature");
        assert_never_had(&world, "main", "secret");
    }
}

#[test]
fn a_run_that_is_continued_later_keeps_its_base() {
    let world = landing_by("merge", TWO_COMMITS);
    world.flow(
        "default",
        &TRAIN.replace("- git rev-parse", "- test -e \"$OUT/mended\" || exit; git rev-parse"),
    );
    commit_file(&world, "secret", "hunter2\n");
    let ticket = world.work_while(&[], || {});
    world.await_state(&ticket, "needs_review");
    world.git("reset -q --hard @^");
    world.release("mended");
    world.ok(&["retry", &ticket, "--from", "verify"]);
    world.await_state("TICK-1-r2", "merged");
    assert_never_had(&world, "main", "secret");
}

#[test]
fn work_that_builds_on_a_dropped_commit_goes_back_with_the_way_to_leave_it() {
    let agent = r#"if [ "$ASSIZE_ATTEMPT" = 1 ]; then
    echo more >>secret; git commit -qam More; mark TICK-1; await TICK-1.go; exit
fi
printf %s "$1" >"$OUT/prompt"; rebase=${1#*'`git rebase '}
git rebase -q ${rebase%%'`'*} || { git rm -q secret; echo more >own; git add own; GIT_EDITOR=: git rebase --continue; }"#;
    let world = landing_by("squash", agent);
    commit_file(&world, "secret", "hunter2\n");
    world.await_state(&world.work_while(&[], || _ = world.git("reset -q --hard @^")), "merged");
    assert_has(world.read("prompt"), "main has dropped commits");
    assert_eq!(world.files("main"), "README own");
    assert_never_had(&world, "main", "secret");
}

#[test]
fn a_dropped_commit_that_an_agent_had_pulled_stays_out() {
    let agent = format!(
        "{TWO_COMMITS}\ngit pull -q --no-rebase --no-edit origin main; mark pulled; await on"
    );
    for method in METHODS {
        let world = World::with_remote(json!({ "landing": { "method": method } }), &agent);
        let ticket = world.work_while(&[], || world.colleague_pushes("secret"));
        world.await_mark("pulled");
        world.colleague("push -qf origin HEAD^:main");
        world.git("fetch -q");
        world.release("on");
        world.await_state(&ticket, "merged");
        assert_eq!(world.files("origin/main"), "README TICK-1.a TICK-1.b");
        assert_never_had(&world, "origin/main", "secret");
    }
}

#[test]
fn a_dropped_commit_that_a_person_had_rebased_onto_stays_out() {
    let world = landing_by("rebase", TWO_COMMITS);
    world.flow("unmerged", "stages: [{ name: build, action: agent }]");
    let ticket = world.work_while(&["--flow", "unmerged"], || {});
    world.await_state(&ticket, "needs_review");
    commit_file(&world, "secret", "hunter2\n");
    world.git(&format!("-C {} rebase -q main", worktree_of(&world.show("TICK-1-r1")).display()));
    world.git("reset -q --hard @^");
    world.ok(&["accept", &ticket]);
    world.await_state("TICK-1-r2", "merged");
    assert_eq!(world.subjects("main"), ["First", "TICK-1 a", "TICK-1 b"]);
}
