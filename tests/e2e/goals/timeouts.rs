//! A turn or a judge that runs out of time is launched again, and is no rejection.

use serde_json::json;

use super::{PASS, REJECTED, REPORT, comments, completed, metadata};
use crate::world::{World, assert_has, items, text};

const HANG_AT_FIRST: &str = "[ $n != 1 ] || await never";

/// The `timeout` is that of the goal's stage. Two failed launches block the ticket.
fn impatient(timeout: &str, worker: &str, judge: &str) -> World {
    let settings = json!({ "scheduler": { "breaker": { "failures": 2, "backoff": "1ms" } } });
    let world = World::for_goals(settings, &[("worker", worker), ("judge", judge)]);
    let stage =
        format!("- {{ name: build, action: agent, result_check: goal, timeout: {timeout} }}");
    world.flow("goal", &stage);
    world.will_report(&[completed("Done."), completed("Done.")])
}

#[test]
fn a_turn_and_its_judge_each_time_out_and_go_on_without_spending_a_turn() {
    let [worker, judge] = [REPORT, PASS].map(|then| format!("{HANG_AT_FIRST}\n{then}"));
    let world = impatient("4s", &worker, &judge);
    let ticket = world.await_state(&world.add_goal(&["--max-turns", "1"]), "done");
    assert_eq!((&metadata(&ticket)["goal_turn"], &ticket["comments"]), (&json!(1), &json!([])));
    let executions = items(&ticket["runs"][0]["executions"]).iter();
    assert_eq!(
        Vec::from_iter(executions.map(|it| [text(&it["target"]), text(&it["ending"]["kind"])])),
        [
            ["worker", "timed_out"],
            ["worker", "exited"],
            ["judge", "timed_out"],
            ["judge", "exited"]
        ]
    );
}

#[test]
fn a_turn_or_a_judge_that_always_times_out_blocks_the_ticket_and_approves_nothing() {
    for (timeout, worker, reason) in [
        ("200ms", "await never", "the agent `worker` gave no report in 2"),
        ("3s", REPORT, "the judge `judge` gave no verdict in 2"),
    ] {
        let world = impatient(timeout, worker, "await never");
        let ticket = world.await_state(&world.add_goal(&[]), "blocked");
        assert_eq!(ticket["block"]["kind"], "transient");
        assert_has(text(&ticket["block"]["reason"]), reason);
        assert_has(text(&ticket["block"]["reason"]), "timed out");
        assert!(comments(&ticket, REJECTED).is_empty());
        assert_eq!(world.events("turn_started").len(), 1);
    }
}
