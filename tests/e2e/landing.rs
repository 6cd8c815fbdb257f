//! Sync and merge: taking turns, conflicts, and agents that leave their branch.

use std::fs;

use serde_json::{Value, json};

use crate::worktrees::{hook, on_moving_main};
use crate::world::{COMMIT, World, assert_has, stage, text, wait_until};

/// `verify` marks `verified` with the commit that it saw, and waits while `$OUT/slow` exists.
pub const TRAIN: &str = r#"stages:
  - { name: build, action: agent }
  - { name: sync, action: { builtin: sync }, fail_action: { return_to: build } }
  - name: verify
    action:
      exec:
        - sh
        - -c
        - git rev-parse HEAD >>"$OUT/verified"; while [ -e "$OUT/slow" ]; do sleep 0.02; done
  - { name: merge, action: { builtin: merge, ff_only: true }, fail_action: { return_to: sync } }
"#;

pub const PLAIN_MERGE: &str = "stages:
  - { name: build, action: agent }
  - { name: merge, action: { builtin: merge }, fail_action: { return_to: build } }
";

/// An agent that marks `working`, and commits once `go` is released.
pub const HELD: &str = r#"mark working; await go
echo "$ASSIZE_RUN_ID" >>"$ASSIZE_TICKET_ID.work"; git add -A; git commit -qm "$ASSIZE_TICKET_ID""#;

pub fn train(settings: Value, agent: &str) -> World {
    let world = World::new();
    world.configure(settings, &[("builder", agent)]);
    world.flow("default", TRAIN);
    world
}

/// Commits one file in the user's checkout, and gives the commit.
pub fn commit_file(world: &World, path: &str, content: &str) -> String {
    world.write(path, content);
    world.git(&format!("add '{path}'"));
    world.git(&format!("commit -qm 'Write {path}'"));
    world.git("rev-parse HEAD")
}

#[track_caller]
pub fn assert_checkout_is_clean(world: &World) {
    assert_eq!(world.git("status --porcelain -- ':!.agents'"), "");
    assert!(!world.root.join(".git/MERGE_HEAD").exists());
}

#[test]
fn parallel_runs_all_land_and_each_is_verified_once_as_it_lands() {
    let world = train(json!({ "scheduler": { "max_parallel_tasks": 8 } }), HELD);
    let tickets: Vec<_> = (0..12).map(|_| world.add(&["Work"])).collect();
    wait_until("eight agents are at work", || world.marks("working").len() == 8);
    world.release("go");
    for ticket in &tickets {
        world.await_state(ticket, "merged");
        assert_eq!(world.git(&format!("show main:{ticket}.work")), format!("{ticket}-r1"));
    }
    let merges = world.events("merged");
    let landed: Vec<_> = merges.iter().map(|event| text(&event["data"]["commit"])).collect();
    assert_eq!(landed.len(), tickets.len());
    // They are verified side by side, so in any order.
    let (mut verified, mut landed) = (world.marks("verified"), landed);
    verified.sort();
    landed.sort_unstable();
    assert_eq!(verified, landed);
    assert_checkout_is_clean(&world);
}

fn a_conflict_goes_back_to_the_agent(flow: &str, failing_stage: &str) {
    let agent = r#"if [ "$ASSIZE_ATTEMPT" = 1 ]; then
    mark working; await go; echo theirs >README; git commit -qam Theirs; exit
fi
git status --porcelain >"$OUT/status"; printf %s "$1" >"$OUT/prompt"; mark repairing; await repair
commit=${1#*'`git merge '}
git merge -q "${commit%%'`'*}" || { echo both >README; git commit -qam Both; }"#;
    let world = World::with(flow, &[("builder", agent)]);
    let ticket = world.add(&["Work"]);
    world.await_mark("working");
    let ours = commit_file(&world, "README", "ours\n");
    world.release("go");

    world.await_mark("repairing");
    assert_has(world.read("prompt"), &format!("git merge {ours}"));
    assert_has(world.read("prompt"), "conflict with main in README");
    assert_eq!(world.read("status"), "");
    assert_eq!(world.git("rev-parse main"), ours);
    assert_checkout_is_clean(&world);

    world.release("repair");
    world.await_state(&ticket, "merged");
    assert_eq!(stage(&world.show("TICK-1-r1"), failing_stage, 1)["state"], "failed");
    assert_eq!(fs::read_to_string(world.root.join("README")).unwrap(), "both\n");
    assert_checkout_is_clean(&world);
}

#[test]
fn a_conflict_in_a_sync_goes_back_to_the_agent_with_the_commit_to_merge() {
    a_conflict_goes_back_to_the_agent(TRAIN, "sync");
}

#[test]
fn a_conflict_in_a_plain_merge_goes_back_to_the_agent_and_never_reaches_the_checkout() {
    a_conflict_goes_back_to_the_agent(PLAIN_MERGE, "merge");
}

#[test]
fn a_conflict_that_nobody_resolves_does_not_hold_up_later_tickets() {
    let stubborn = "mark working; await go; date +%N >README; git commit -qam Theirs";
    let world = World::with(PLAIN_MERGE, &[("stubborn", stubborn), ("builder", COMMIT)]);
    let first = world.add(&["Clash"]);
    world.await_mark("working");
    commit_file(&world, "README", "ours\n");
    world.release("go");
    assert_has(text(&world.await_state(&first, "needs_review")["reason"]), "conflict with main");
    world.await_state(&world.add(&["Work", "--target", "builder"]), "merged");
    assert_eq!(world.git("show main:README"), "ours");
    assert_checkout_is_clean(&world);
}

#[test]
fn work_is_verified_again_when_somebody_moves_the_target_during_verification() {
    let world = train(json!({}), COMMIT);
    world.release("slow");
    let ticket = world.add(&["Work"]);
    world.await_mark("verified");
    let outside = commit_file(&world, "other", "Moved on.\n");
    fs::remove_file(world.out("slow")).unwrap();

    world.await_state(&ticket, "merged");
    assert_eq!(world.marks("verified")[1..], [world.git("rev-parse main")]);
    world.git(&format!("merge-base --is-ancestor {outside} main"));
}

#[test]
fn a_plain_merge_starts_again_when_the_target_moves_under_it() {
    let world = World::with(PLAIN_MERGE, &[("builder", HELD)]);
    hook(&world, "pre-merge-commit", "mark merging yes; await merge");
    let ticket = world.add(&["Work"]);
    world.await_mark("working");
    commit_file(&world, "first", "Moved on.\n");
    world.release("go");
    world.await_mark("merging");
    let latest = commit_file(&world, "second", "Moved on again.\n");
    world.release("merge");

    world.await_state(&ticket, "merged");
    assert_eq!(world.git("rev-parse main^1"), latest);
    assert_eq!(world.git("log --merges --format=%s main"), "Merge TICK-1: Work");
    assert_checkout_is_clean(&world);
}

#[test]
fn a_run_that_is_landing_cannot_be_cancelled() {
    let world = train(json!({}), COMMIT);
    on_moving_main(&world, "prepared", "mark landing yes; await land");
    let ticket = world.add(&["Work"]);
    world.await_mark("landing");
    assert_has(world.refused("conflict", &["cancel", "TICK-1-r1"]), "is landing");
    world.release("land");
    world.await_state(&ticket, "merged");
}

#[test]
fn cancelling_the_run_whose_turn_it_is_lets_the_next_one_land() {
    let scheduler = json!({ "max_parallel_tasks": 2, "landing_window": 1 });
    let world = train(json!({ "scheduler": scheduler }), COMMIT);
    world.release("slow");
    world.add(&["First"]);
    world.await_mark("verified");
    let second = world.add(&["Second"]);
    wait_until("the second waits for its turn", || {
        text(&world.show(&second)["reason"]).contains("behind TICK-1-r1")
    });
    world.ok(&["cancel", "TICK-1-r1"]);
    fs::remove_file(world.out("slow")).unwrap();
    world.await_state(&second, "merged");
    assert_eq!(world.git("ls-tree --name-only main"), "README\nTICK-2.work");
}

#[test]
fn a_branch_merged_by_hand_settles_its_ticket_and_releases_its_dependents() {
    let world = train(json!({}), COMMIT);
    world.flow("unmerged", "stages: [{ name: build, action: agent }]");
    let first = world.add(&["First", "--flow", "unmerged"]);
    let second = world.add(&["Second", "--after", &first]);
    let branch = world.await_state(&first, "needs_review")["runs"][0]["branch"].take();
    assert_eq!(world.show(&second)["state"], "blocked");

    world.git(&format!("merge -q --no-ff -m 'By hand' {}", text(&branch)));
    world.await_state(&second, "merged");
    let first = world.show(&first);
    assert_eq!((text(&first["state"]), text(&first["reason"])), ("merged", "merged by hand"));
}

#[test]
fn a_merge_by_hand_is_noticed_although_git_fails_at_first() {
    let mut world = train(json!({}), COMMIT);
    world.wrap_git(
        r#"case "$*" in *--ignore-missing*)
            if [ -e "$OUT/broken" ]; then mark failed yes; exit 128; fi
        esac"#,
    );
    world.flow("unmerged", "stages: [{ name: build, action: agent }]");
    let ticket = world.add(&["First", "--flow", "unmerged"]);
    let branch = world.await_state(&ticket, "needs_review")["runs"][0]["branch"].take();
    world.release("broken");
    world.git(&format!("merge -q --no-ff -m 'By hand' {}", text(&branch)));
    // By the third failure, the branch's files have long stopped changing.
    wait_until("git has failed three times", || world.marks("failed").len() >= 3);
    fs::remove_file(world.out("broken")).unwrap();
    wait_until("the merge is noticed", || world.show(&ticket)["state"] == "merged");
}

#[test]
fn work_on_an_agents_own_branch_or_a_detached_head_lands() {
    for leave in ["git checkout -qb feature", "git checkout -q --detach"] {
        let world = train(json!({}), &format!("{leave}\n{COMMIT}"));
        let run = world.ticket_ends("merged");
        assert_eq!(world.git("show main:TICK-1.work"), "TICK-1-r1");
        assert_eq!(world.git(&format!("rev-parse {}", text(&run["branch"]))), run["landed"]);
    }
}

#[test]
fn an_agent_that_destroys_its_worktree_harms_nothing_of_the_users() {
    for destroy in [r#"rm -rf "$PWD""#, "rm .git"] {
        // Without `.git`, git would look upwards and find the user's repository.
        let agent = format!("{destroy}\ngit commit -qam Stray || :\ngit reset -q --hard || :");
        let world = train(json!({}), &agent);
        let (tip, edited) = (world.git("rev-parse main"), world.write("README", "My edit.\n"));
        let ticket = world.add(&["Work"]);
        wait_until("the run ends", || world.show(&ticket)["runs"][0]["terminal"] == true);

        assert_has(text(&world.show(&ticket)["reason"]), "is no longer a worktree");
        assert_eq!(world.git("rev-parse main"), tip);
        assert_eq!(fs::read_to_string(edited).unwrap(), "My edit.\n");
        assert_eq!(world.git("status --porcelain -uno"), " M README");
    }
}

#[test]
fn merges_need_no_git_identity() {
    let agent = format!(
        "export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@example.invalid \
         GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@example.invalid\n{HELD}\necho left >over"
    );
    for flow in [TRAIN, PLAIN_MERGE] {
        let world = World::with(flow, &[("builder", &agent)]);
        let ticket = world.add(&["Work"]);
        world.await_mark("working");
        commit_file(&world, "other", "Moved on.\n");
        world.write("../home/.gitconfig", "[user]\nuseConfigOnly = true\n");
        world.release("go");
        world.await_state(&ticket, "merged");
        assert_eq!(world.git("log --merges --format=%an main"), "Assize");
    }
}
