//! The speculative landing queue: runs are verified together, each on top of the one ahead.

use serde_json::{Value, json};

use crate::landing::{assert_checkout_is_clean, commit_file};
use crate::worktrees::worktree_of;
use crate::world::{COMMIT, World, assert_has, is_alive, items, kill, stage, text, wait_until};

/// Each ticket's verify marks what it sees, leaves a file made from that, and waits for the test to
/// release `TICK-N`. It fails on a tree that holds a ticket for which `TICK-N.bad` is released.
const VERIFY: &str = r#"seen=$(echo *.work); echo "$seen" >"seen-$ASSIZE_ATTEMPT"
mark "$ASSIZE_TICKET_ID.pid" $$; mark "$ASSIZE_TICKET_ID.saw" "$seen"
await "$ASSIZE_TICKET_ID"
for file in *.work; do [ ! -e "$OUT/${file%.work}.bad" ]; done
mark passed "$(git rev-parse HEAD)""#;

/// No stage has an attempt to spare, so any that was spent would end its run.
fn queue_with(scheduler: Value, agent: &str, check: &str) -> World {
    let world = World::new();
    world.configure(json!({ "scheduler": scheduler }), &[("builder", agent)]);
    let verify = world.script("verify", VERIFY);
    let flow = format!(
        "- {{ name: build, action: agent }}
- {{ name: sync, action: {{ builtin: sync }} }}
- {{ name: verify, action: {{ exec: [sh, '{verify}'] }}, result_check: {check} }}
- {{ name: merge, action: {{ builtin: merge, ff_only: true }} }}"
    );
    world.flow("default", &flow);
    world
}

/// `length` tickets, all in their verify.
fn queue(length: usize) -> World {
    let world = queue_with(json!({ "max_parallel_tasks": 4 }), COMMIT, "none");
    for _ in 0..length {
        world.await_mark(&format!("{}.saw", world.add(&["Work"])));
    }
    world
}

fn await_reason(world: &World, ticket: &str, part: &str) {
    wait_until(&format!("{ticket} says {part}"), || {
        world.show(ticket)["reason"].as_str().is_some_and(|reason| reason.contains(part))
    });
}

fn files_on(world: &World, branch: &str) -> String {
    world.git(&format!("ls-tree --name-only {branch}")).replace('\n', " ")
}

fn files_on_branch_of(world: &World, run: &str) -> String {
    files_on(world, text(&world.show(run)["branch"]))
}

#[track_caller]
fn assert_only_verified_commits_landed(world: &World) {
    for merge in world.events("merged") {
        assert_has(world.read("passed"), text(&merge["data"]["commit"]));
    }
    assert_checkout_is_clean(world);
}

#[test]
fn runs_are_verified_together_and_land_in_order() {
    let world = queue(3);
    assert_eq!(world.marks("TICK-3.saw"), ["TICK-1.work TICK-2.work TICK-3.work"]);
    assert_eq!(files_on_branch_of(&world, "TICK-3-r1"), "README TICK-3.work");
    world.release("TICK-3");
    await_reason(&world, "TICK-3", "verified, and waiting to land behind TICK-2-r1");
    assert_has(
        world.say(&["show"]),
        "  1. TICK-1-r1  in verify\n  2. TICK-2-r1  in verify, on top of TICK-1-r1\n  \
         3. TICK-3-r1  waiting, on top of TICK-2-r1\n",
    );
    assert_eq!(files_on(&world, "main"), "README");

    world.release("TICK-2");
    world.release("TICK-1");
    world.await_state("TICK-3", "merged");
    let merges = world.events("merged");
    let order: Vec<_> = merges.iter().map(|event| text(&event["ticket"])).collect();
    assert_eq!(order, ["TICK-1", "TICK-2", "TICK-3"]);
    assert_eq!(world.marks("passed").len(), 3);
    assert_eq!(world.events("speculation_confirmed")[0]["cause"], merges[0]["seq"]);
    let branch = world.show("TICK-3-r1")["branch"].take();
    assert_eq!(world.git(&format!("rev-parse {}", text(&branch))), world.git("rev-parse main"));
    assert_only_verified_commits_landed(&world);
}

#[test]
fn a_failure_ahead_sends_the_rest_back_to_their_own_commits_at_no_cost() {
    let world = queue(3);
    let still_verifying = world.await_mark("TICK-3.pid").parse().unwrap();
    world.release("TICK-1.bad");
    world.release("TICK-2");
    await_reason(&world, "TICK-2", "failed on top of TICK-1-r1, which counts only if");
    world.release("TICK-1");
    world.await_state("TICK-1", "needs_review");
    let second = world.await_state("TICK-2-r1", "merged");
    wait_until("the stale verify is ended", || !is_alive(still_verifying));
    world.release("TICK-3");
    world.await_state("TICK-3", "merged");

    assert_eq!(files_on(&world, "main"), "README TICK-2.work TICK-3.work");
    assert!(!world.git("log --format=%s main").lines().any(|subject| subject == "TICK-1"));
    assert_eq!(stage(&second, "verify", 1)["state"], "discarded");
    assert_eq!(stage(&second, "verify", 2)["state"], "passed");
    assert!(!worktree_of(&second).join("seen-1").exists());
    assert_eq!(world.events("retry_scheduled"), [] as [Value; 0]);
    assert_only_verified_commits_landed(&world);
}

#[test]
fn a_failure_counts_once_its_base_has_landed_and_holds_up_nobody_meanwhile() {
    let world = queue(3);
    world.release("TICK-2.bad");
    world.release("TICK-2");
    wait_until("the third is verified again", || world.marks("TICK-3.saw").len() == 2);
    assert_eq!(world.marks("TICK-3.saw")[1], "TICK-1.work TICK-3.work");
    assert_eq!(world.show("TICK-2")["state"], "claimed");

    world.release("TICK-3");
    world.release("TICK-1");
    assert_has(text(&world.await_state("TICK-2", "needs_review")["reason"]), "`verify` failed");
    world.await_state("TICK-3", "merged");
    assert_eq!(world.marks("TICK-2.saw").len(), 1);
    assert_eq!(files_on(&world, "main"), "README TICK-1.work TICK-3.work");
    assert_only_verified_commits_landed(&world);
}

#[test]
fn a_conflict_with_the_run_ahead_counts_only_if_that_run_lands() {
    let agent = format!("echo \"$ASSIZE_TICKET_ID\" >README; git add README\n{COMMIT}");
    for (first_is_bad, outcome, readme) in
        [(true, "merged", "TICK-2"), (false, "needs_review", "TICK-1")]
    {
        let world = queue_with(json!({ "max_parallel_tasks": 2 }), &agent, "none");
        world.await_mark(&format!("{}.saw", world.add(&["First"])));
        world.release(&world.add(&["Second"]));
        await_reason(&world, "TICK-2", "failed on top of TICK-1-r1");
        if first_is_bad {
            world.release("TICK-1.bad");
        }
        world.release("TICK-1");
        world.await_state("TICK-2", outcome);
        assert_eq!(world.git("show main:README"), readme);
        assert_eq!(files_on_branch_of(&world, "TICK-2-r1"), "README TICK-2.work");
    }
}

#[test]
fn a_commit_from_outside_costs_the_runs_behind_nothing() {
    let world = queue(2);
    world.release("TICK-2");
    await_reason(&world, "TICK-2", "verified");
    commit_file(&world, "other", "Moved on.\n");
    world.release("TICK-1");
    world.await_state("TICK-1", "needs_review");
    world.await_state("TICK-2", "merged");
    assert_eq!(files_on(&world, "main"), "README TICK-2.work other");

    // This one's base lands, and only then does the branch move.
    world.await_mark(&format!("{}.saw", world.add(&["Third"])));
    world.await_mark(&format!("{}.saw", world.add(&["Fourth"])));
    world.release("TICK-3");
    world.await_state("TICK-3", "merged");
    commit_file(&world, "other", "Moved on again.\n");
    world.release("TICK-4");
    world.await_state("TICK-4", "merged");
    assert_eq!(world.marks("TICK-4.saw").len(), 2);
    assert_only_verified_commits_landed(&world);
}

#[test]
fn a_cancelled_run_keeps_only_its_own_work_also_after_a_crash() {
    let world = queue(3);
    kill(world.daemon_pid());
    world.ok(&["cancel", "TICK-2-r1"]);
    let worktree = worktree_of(&world.await_state("TICK-2-r1", "cancelled"));
    assert_eq!(files_on_branch_of(&world, "TICK-2-r1"), "README TICK-2.work");
    assert!(worktree.join("TICK-2.work").exists() && !worktree.join("TICK-1.work").exists());

    kill(world.daemon_pid());
    world.release("TICK-1");
    world.release("TICK-3");
    world.await_state("TICK-3", "merged");
    assert_eq!(files_on(&world, "main"), "README TICK-1.work TICK-3.work");
    assert_only_verified_commits_landed(&world);
}

#[test]
fn a_run_that_is_taken_up_again_brings_nothing_of_the_run_that_was_ahead() {
    let world = queue(2);
    world.ok(&["block", "TICK-2", "--reason", "Not yet"]);
    world.await_state("TICK-2", "blocked");
    world.ok(&["cancel", "TICK-1-r1"]);
    world.release("TICK-2");
    world.ok(&["unblock", "TICK-2"]);
    world.await_state("TICK-2", "merged");
    assert_eq!(files_on(&world, "main"), "README TICK-2.work");
}

#[test]
fn a_command_that_commits_has_the_runs_behind_verified_again() {
    let tidy = "{ exec: [sh, -c, 'git commit -q --allow-empty -m \"Tidy $ASSIZE_TICKET_ID\"'] }";
    let world = queue_with(json!({ "max_parallel_tasks": 2 }), COMMIT, tidy);
    world.await_mark(&format!("{}.saw", world.add(&["First"])));
    world.release(&world.add(&["Second"]));
    await_reason(&world, "TICK-2", "verified, and waiting");
    world.release("TICK-1");
    world.await_state("TICK-2", "merged");
    assert_eq!(world.git("log --format=%s --grep=Tidy main"), "Tidy TICK-2\nTidy TICK-1");
    assert_eq!(world.marks("TICK-2.saw").len(), 2);
}

#[test]
fn runs_wait_their_turn_outside_the_window_or_with_more_than_commands_to_run() {
    for (window, check) in [(1, "none"), (20, "human")] {
        let scheduler = json!({ "max_parallel_tasks": 2, "landing_window": window });
        let world = queue_with(scheduler, COMMIT, check);
        world.await_mark(&format!("{}.saw", world.add(&["First"])));
        world.add(&["Second"]);
        await_reason(&world, "TICK-2", "waiting for its turn to land, behind TICK-1-r1");
        let stages = world.show("TICK-2-r1")["stages"].take();
        assert!(items(&stages)[1..].iter().all(|row| row["state"] == "pending"), "{stages}");
    }
}
