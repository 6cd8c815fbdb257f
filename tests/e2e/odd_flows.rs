//! Flows that are valid but unusual.

use serde_json::json;

use crate::landing::commit_file;
use crate::world::{COMMIT, World, assert_has, stage, text, wait_until};

const BUILD: &str = "{ name: build, action: agent }";
const MERGE: &str = "{ name: merge, action: { builtin: merge, ff_only: true } }";
const SYNC: &str = "{ name: sync, action: { builtin: sync }, fail_action: continue }";
const GOAL: &str = "{ name: goal, action: agent, target: reporter, result_check: goal }";

fn with_stages(stages: &[&str], builder: &str, report: &str) -> World {
    let reporter = format!("echo '{report}' | assize report -");
    World::with(
        &format!("[{}]", stages.join(", ")),
        &[("builder", builder), ("reporter", &reporter)],
    )
}

#[test]
fn a_sync_that_keeps_failing_gets_one_free_return_and_no_more() {
    let builder = "mark working; await go; echo theirs >README; git commit -qam Edit";
    let world = with_stages(&[BUILD, SYNC, MERGE], builder, "");
    let ticket = world.add(&["Edit"]);
    world.await_mark("working");
    commit_file(&world, "README", "ours\n");
    world.release("go");
    world.await_state(&ticket, "needs_review");

    world.ok(&["retry", &ticket, "--from", "sync"]);
    world.await_state("TICK-1-r2", "needs_review");
    assert_eq!(world.events("retry_scheduled").len(), 1);
}

#[test]
fn a_ticket_with_a_folder_skips_a_sync_that_no_merge_follows() {
    let world = with_stages(&["{ name: work, action: { exec: ['true'] } }", SYNC], "", "");
    let ticket = world.add(&["Take notes", "--workspace", "scratch", "--flow", "default"]);
    world.await_state(&ticket, "done");
    assert_eq!(stage(&world.show("TICK-1-r1"), "sync", 1)["state"], "passed");
}

#[test]
fn a_ticket_with_a_folder_fails_if_its_flow_has_since_gained_an_isolated_panel() {
    let review = "{ name: review, result_check: { panel: { reviewers: [{}], isolate: false } } }";
    let world = with_stages(&[review], "", "");
    let ticket =
        world.add(&["Take notes", "--workspace", "scratch", "--flow", "default", "--manual"]);
    world.flow("default", &format!("[{}]", review.replace("false", "true")));
    wait_until("the new flow is in force", || world.events("config_recorded").len() == 2);
    world.ok(&["run", &ticket]);
    assert_has(text(&world.await_state(&ticket, "failed")["reason"]), "needs a worktree");
}

#[test]
fn a_goal_that_fails_after_the_merge_leaves_the_ticket_merged_not_blocked() {
    let report = json!({ "status": "blocked", "summary": "No access" }).to_string();
    let world = with_stages(&[BUILD, MERGE, GOAL], COMMIT, &report);
    world.ticket_ends("merged");
    assert_eq!(stage(&world.show("TICK-1-r1"), "goal", 1)["state"], "failed");
}

#[test]
fn a_review_whose_flow_built_something_is_not_simply_done() {
    let report = json!({ "status": "completed", "summary": "", "verdict": "SHIP" }).to_string();
    for (stages, state) in [(&[BUILD, GOAL][..], "needs_review"), (&[BUILD, MERGE, GOAL], "merged")]
    {
        let world = with_stages(stages, COMMIT, &report);
        world.await_state(&world.add(&["Look", "--kind", "review", "--flow", "default"]), state);
    }
}

#[test]
fn a_gate_after_a_sync_that_keeps_failing_does_not_send_the_run_round_for_ever() {
    let builder = "mark working; await go; echo theirs >README; git commit -qam Edit";
    let world =
        with_stages(&[BUILD, SYNC, "{ name: gate, result_check: human }", MERGE], builder, "");
    let ticket = world.add(&["Edit"]);
    world.await_mark("working");
    commit_file(&world, "README", "ours\n");
    world.release("go");
    for asked in 1..=2 {
        wait_until("the gate asks", || world.events("run_waiting").len() == asked);
        world.ok(&["approve", &ticket]);
    }
    world.await_state(&ticket, "needs_review");
    assert_eq!(world.events("retry_scheduled").len(), 1);
}
