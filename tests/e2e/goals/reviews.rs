//! Review tickets: accepted by rule, with no judge, and with nothing to land.

use serde_json::json;

use super::{READ_ONLY_GUARD, REJECTED, REPORT, blocking_review, comments, completed, metadata};
use crate::world::{COMMIT, World, assert_has, text};

#[test]
fn a_block_verdict_finishes_a_review_on_its_first_turn_without_a_judge() {
    let world = World::with_worker(REPORT, &[blocking_review()]);
    let before = world.git("rev-parse main");
    let ticket = world.await_state(&world.add_review(&[]), "done");
    assert_eq!(ticket["result"]["verdict"], "BLOCK");
    assert_eq!(metadata(&ticket)["goal_turn"], 1);
    assert_eq!(metadata(&ticket)["goal_judge_reason"], "BLOCK verdict with 1 finding(s)");
    assert_eq!(ticket["comments"], json!([]));
    assert_eq!((world.launches("worker"), world.launches("judge")), (1, 0));
    assert_eq!(world.git("rev-parse main"), before);

    let ends = world.events("run_finished");
    assert_eq!(Vec::from_iter(ends.iter().map(|end| &end["run"])), ["TICK-1-r1"]);
    let shown = world.say(&["show", "TICK-1"]);
    assert_has(&shown, "cache.c:88");
    assert_has(&shown, "build:ok -> sync:skipped -> verify:skipped -> merge:skipped");
}

#[test]
fn a_report_is_kept_as_it_was_given_and_its_reason_stays_short() {
    let mut report = blocking_review();
    report["summary"] = json!(format!("BLOCK. {}", "Très \"long\".\n".repeat(2000)));
    report["findings"] = json!(vec![json!({ "file": "cache.c", "line": 88 }); 300]);
    report["confidence"] = json!(0.5);
    let world = World::with_worker(REPORT, std::slice::from_ref(&report));
    let ticket = world.await_state(&world.add_review(&[]), "done");
    assert_eq!(ticket["result"]["report"], report);
    assert_eq!(metadata(&ticket)["findings"], report["findings"]);
    assert_eq!(metadata(&ticket)["goal_judge_reason"], "BLOCK verdict with 300 finding(s)");
}

#[test]
fn block_keeps_dependents_waiting_and_fails_a_wait_where_ship_does_neither() {
    let world = World::with_worker(REPORT, &[blocking_review(), completed("SHIP")]);
    for (review, exit, state) in [("TICK-1", 1, "blocked"), ("TICK-3", 0, "ready")] {
        let waited = world.run(&["add", "The cache", "--kind", "review", "--wait"]);
        assert_eq!(waited.status.code(), Some(exit), "{waited:?}");
        assert_eq!(world.show(review)["state"], "done");
        let dependent = world.add(&["Release", "--after", review, "--manual"]);
        assert_eq!(world.show(&dependent)["state"], state);
    }
    assert_has(text(&world.show("TICK-2")["reason"]), "TICK-1 (done, with a BLOCK verdict)");
}

#[test]
fn a_review_without_a_verdict_goes_on_and_is_not_asked_to_edit() {
    let world = World::with_worker(REPORT, &[completed("I have looked."), blocking_review()]);
    let ticket = world.await_state(&world.add_review(&["--max-turns", "2"]), "done");
    assert_eq!(metadata(&ticket)["goal_turn"], 2);
    let [rejection] = comments(&ticket, REJECTED)[..] else { panic!("{ticket:#}") };
    assert_has(rejection, READ_ONLY_GUARD);

    assert!(!world.read("worker.1").contains("Goal-loop continuation"));
    let prompt = world.read("worker.2");
    let (_, continuation) = prompt.split_once("Goal-loop continuation").unwrap();
    assert_has(continuation, "no single verdict");
    assert_has(continuation, READ_ONLY_GUARD);
    assert!(!prompt.contains("commit your work"), "{prompt}");
}

#[test]
fn a_review_that_spends_its_turns_blocks_with_a_reason_that_forbids_edits() {
    let world = World::with_worker(REPORT, &[completed("I have looked."), completed("SHIP")]);
    let ticket = world.await_state(&world.add_review(&["--max-turns", "1"]), "blocked");
    assert_eq!((&ticket["block"]["kind"], &ticket["result"]), (&json!("budget"), &json!(null)));
    assert_has(text(&ticket["block"]["reason"]), READ_ONLY_GUARD);
    assert_eq!(world.events("run_finished").len(), 1);

    world.ok(&["unblock", "TICK-1"]);
    assert_eq!(world.await_state("TICK-1", "done")["result"]["verdict"], "SHIP");
}

#[test]
fn what_only_looks_like_a_verdict_finishes_nothing() {
    let with_finding =
        |summary| json!({ "status": "completed", "summary": summary, "findings": ["A leak"] });
    let reports = [
        with_finding("One BLOCKER in the pool."),
        with_finding("Do not SHIP."),
        with_finding("I was asked for SHIP or BLOCK."),
        with_finding("Verdict: SHIP. Verdict: BLOCK."),
        with_finding("Two SHIP blockers remain."),
        completed("Verdict: BLOCK"),
        json!({ "status": "completed", "summary": "", "verdict": "BLOCK", "findings": [" "] }),
        json!({ "status": "incomplete", "summary": "Half read.", "verdict": "SHIP" }),
        with_finding("Asked for SHIP or BLOCK. Do not SHIP: BLOCK."),
    ];
    let world = World::with_worker(REPORT, &reports);
    let ticket = world.await_state(&world.add_review(&["--max-turns", "9"]), "done");
    assert_eq!(metadata(&ticket)["goal_turn"], 9);
    assert_eq!(ticket["result"]["verdict"], "BLOCK");
    let rejections = comments(&ticket, REJECTED);
    assert_eq!(rejections.len(), 8);
    assert_has(rejections[5], "needs at least one entry in `findings`");
    assert_eq!(world.launches("judge"), 0);
}

#[test]
fn the_verdict_field_outranks_the_summary() {
    let mut report = blocking_review();
    report["verdict"] = json!("ship");
    let world = World::with_worker(REPORT, &[report]);
    assert_eq!(world.await_state(&world.add_review(&[]), "done")["result"]["verdict"], "SHIP");
}

#[test]
fn git_and_not_the_report_says_whether_a_reviewer_changed_anything() {
    let script = format!(
        "cat README >>\"$OUT/seen\"
case $n in 1) echo mended >README;; 2) {COMMIT};; 3) git checkout -q --detach;; *) echo x >notes;; esac
{REPORT}"
    );
    let world = World::with_worker(&script, &vec![completed("SHIP"); 4]);
    let before = world.git("rev-parse main");
    let ticket = world.await_state(&world.add_review(&[]), "done");
    assert_eq!(metadata(&ticket)["goal_turn"], 4);
    let rejections = comments(&ticket, REJECTED);
    for (rejection, changed) in rejections.iter().zip(["(README)", "(TICK-1.work)", "(HEAD)"]) {
        assert_has(rejection, changed);
        assert_has(rejection, READ_ONLY_GUARD);
    }
    assert_eq!(world.marks("seen"), ["A scratch repository."; 4]);
    assert_eq!(world.git("rev-parse main"), before);
}

#[test]
fn a_review_of_a_ref_sees_that_ref_and_ship_does_not_land_it() {
    let world =
        World::with_worker(&format!("mark seen $(cat new)\n{REPORT}"), &[completed("SHIP")]);
    world.git("checkout -qb feature");
    world.write("new", "proposed\n");
    world.git("add new");
    world.git("commit -qm Propose");
    world.git("checkout -q main");
    let before = world.git("rev-parse main feature");
    world.await_state(&world.add_review(&["--ref", "feature"]), "done");
    assert_eq!(world.marks("seen"), ["proposed"]);
    assert_has(world.read("worker.1"), "feature checked out, and `git diff main...HEAD`");
    assert_eq!(world.git("rev-parse main feature"), before);
}

#[test]
fn a_ref_that_names_nothing_fails_before_any_agent_starts() {
    let world = World::with_worker(REPORT, &[]);
    let ticket = world.await_state(&world.add_review(&["--ref", "absent"]), "failed");
    assert_has(text(&ticket["reason"]), "`absent` names no commit");
    assert_eq!(world.launches("worker"), 0);
}
