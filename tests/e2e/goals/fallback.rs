//! Exhausted quotas and restarts, neither of which says anything about the work.

use serde_json::{Value, json};

use super::{PASS, REJECTED, REPORT, blocking_review, comments, completed, metadata};
use crate::crashes::marked_pid;
use crate::world::{COMMIT, World, assert_has, items, kill, stage, text, wait_until};

const SPENT: &str = "echo 'Error: Usage limit reached' >&2; exit 1";
const FALLBACK: &str = "Provider fallback: first -> second";
const LONG: &str = "1h";
const SHORT: &str = "50ms";

/// Two providers, in that order for `target: auto`.
fn providers(cooldown: &str, first: &str, second: &str) -> World {
    let agent = json!({ "fallback": ["first", "second"], "cooldown": cooldown });
    World::for_goals(json!({ "agent": agent }), &[("first", first), ("second", second)])
}

/// Out of quota for its first launches, more of them than the breaker would allow.
fn spent_at_first(then: &str) -> String {
    format!("[ $n -gt 4 ] || exit 75\n{then}")
}

fn await_quota_wait(world: &World, ticket: &str) -> String {
    let reason = || world.show(ticket)["reason"].as_str().unwrap_or_default().to_owned();
    wait_until("the ticket waits for quota", || reason().contains("cooling down until"));
    reason()
}

fn with_panel(world: &World, seats: Value) {
    let panel = json!({ "panel": { "reviewers": seats } });
    let review = json!({ "name": "review", "action": { "exec": ["true"] }, "result_check": panel });
    world.flow("default", &json!([review]).to_string());
}

#[test]
fn a_review_falls_back_to_the_next_provider_within_its_turn() {
    let world = providers(LONG, SPENT, REPORT).will_report(&[blocking_review()]);
    let ticket = world.add_review(&["--target", "auto", "--max-turns", "1"]);
    let ticket = world.await_state(&ticket, "done");
    assert_eq!(metadata(&ticket)["provider"], "second");
    assert_eq!(metadata(&ticket)["goal_turn"], 1);
    assert_eq!(comments(&ticket, ""), [FALLBACK]);
    assert_eq!((world.launches("first"), world.launches("second")), (1, 1));
}

#[test]
fn a_plain_stage_falls_back_within_its_attempt_and_later_tickets_skip_the_cooling_target() {
    let world = providers(
        LONG,
        "echo half >draft; exit 75",
        &format!("touch draft; git add draft\n{COMMIT}"),
    );
    let ticket = world.await_state(&world.add(&["Work", "--target", "auto"]), "merged");
    assert_eq!(comments(&ticket, ""), [FALLBACK]);
    assert_eq!(stage(&world.show("TICK-1-r1"), "build", 1)["state"], "passed");
    assert_eq!(world.git("show main:draft"), "half");
    assert_has(world.read("second.1"), "An agent before you was cut short");

    world.await_state(&world.add(&["More", "--target", "auto"]), "merged");
    assert_eq!(world.launches("first"), 1);
    assert_has(world.say(&["show"]), "out of quota: first until");
}

#[test]
fn a_pinned_target_is_waited_for_and_holds_up_nobody_else() {
    let world = providers(LONG, SPENT, COMMIT);
    for ticket in [world.add(&["Plain"]), world.add_goal(&[])] {
        assert_has(await_quota_wait(&world, &ticket), "out of quota: first cooling");
    }
    assert_eq!(world.launches("second"), 0);
    world.await_state(&world.add(&["Other", "--target", "second"]), "merged");
    assert_eq!(world.show("TICK-1")["comments"], json!([]));
}

#[test]
fn when_every_target_is_cooling_tickets_say_until_when_even_after_a_restart() {
    let world = providers(LONG, SPENT, "exit 75");
    let goal = world.add_goal(&["--target", "auto"]);
    let reason = await_quota_wait(&world, &goal);
    assert_has(&reason, "first, second cooling down until 2");
    kill(world.daemon_pid());
    assert_eq!(await_quota_wait(&world, &goal), reason);
    assert_has(
        await_quota_wait(&world, &world.add(&["Plain", "--target", "auto"])),
        "first, second",
    );
    assert_eq!((world.launches("first"), world.launches("second")), (1, 1));
    world.ok(&["cancel", "TICK-1-r1"]);
    world.await_state("TICK-1-r1", "cancelled");
}

#[test]
fn cooldowns_end_and_cost_a_stage_no_attempt() {
    for target in ["first", "auto"] {
        let world = providers(SHORT, &spent_at_first(COMMIT), "exit 75");
        world.await_state(&world.add(&["Work", "--target", target]), "merged");
        let run = world.show("TICK-1-r1");
        assert!(items(&run["stages"]).iter().all(|row| row["attempt"] == 1), "{run:#}");
        assert_eq!(world.launches("first"), 5);
    }
}

#[test]
fn cooldowns_cost_a_goal_no_turn_whether_the_worker_or_the_judge_waits() {
    let (worker, judge) = (spent_at_first(REPORT), spent_at_first(PASS));
    let settings = json!({ "agent": { "cooldown": SHORT } });
    let world = World::for_goals(settings, &[("worker", &worker), ("judge", &judge)])
        .will_report(&vec![completed("Done."); 5]);
    let ticket = world.await_state(&world.add_goal(&["--max-turns", "1"]), "done");
    assert_eq!((&metadata(&ticket)["goal_turn"], &ticket["comments"]), (&json!(1), &json!([])));
    assert_eq!((world.launches("worker"), world.launches("judge")), (5, 5));
}

#[test]
fn a_judge_on_auto_falls_back_too() {
    let settings =
        json!({ "agent": { "fallback": ["first", "second"] }, "goal": { "judge": "auto" } });
    let agents = [("worker", REPORT), ("first", SPENT), ("second", PASS)];
    let world = World::for_goals(settings, &agents).will_report(&[completed("Done.")]);
    let ticket = world.await_state(&world.add_goal(&[]), "done");
    assert_eq!(comments(&ticket, ""), [FALLBACK]);
    assert_eq!(metadata(&ticket)["provider"], "worker");
}

#[test]
fn a_seat_out_of_quota_is_waited_for_and_not_counted_as_silent() {
    let world = providers(SHORT, &spent_at_first(PASS), PASS);
    with_panel(&world, json!([{ "target": "first" }, { "target": "second" }]));
    assert_eq!(stage(&world.ticket_ends("done"), "review", 1)["state"], "passed");
    assert_eq!((world.launches("first"), world.launches("second")), (5, 1));
}

#[test]
fn a_seat_on_auto_falls_back_and_waits_when_it_has_nowhere_to_go() {
    let world = providers(LONG, SPENT, &format!("[ $n = 1 ] || exit 75\n{PASS}"));
    with_panel(&world, json!([{ "target": "auto" }]));
    world.ticket_ends("done");
    assert_eq!(comments(&world.show("TICK-1"), ""), [FALLBACK]);
    assert_has(await_quota_wait(&world, &world.add(&["Another"])), "first, second");
}

#[test]
fn an_agent_that_hit_its_quota_has_not_succeeded_whatever_it_committed_or_reported() {
    for (first, more) in
        [(COMMIT.to_owned(), "--flow=default"), (format!("{COMMIT}\n{REPORT}"), "--goal")]
    {
        let world =
            providers(LONG, &format!("{first}\n{SPENT}"), "").will_report(&[completed("Done.")]);
        let ticket = world.add(&["Work", more]);
        await_quota_wait(&world, &ticket);
        assert_eq!(world.show("TICK-1-r1")["executions"][0]["ending"]["kind"], "out_of_quota");
        assert!(world.events("stage_finished").is_empty());
        assert_eq!(world.launches("judge"), 0);
    }
}

#[test]
fn a_quota_pattern_counts_only_in_the_last_lines_of_an_agent_that_failed() {
    let script = format!(
        "case $n in
1) echo 'No CREDITS left'; {COMMIT};;
2) echo 'No CREDITS left'; seq 30; exit 1;;
3) {SPENT};;
*) echo 'No CREDITS left'; exit 1;;
esac"
    );
    let settings = json!({ "agent": { "quota_patterns": ["no credits? left"] } });
    let world = World::for_goals(settings, &[("worker", &script)]);
    for state in ["merged", "failed", "failed"] {
        world.ticket_ends(state);
    }
    await_quota_wait(&world, &world.add(&["Work"]));
}

#[test]
fn a_command_that_exits_75_has_simply_failed() {
    let world = providers(LONG, "", "");
    world.flow("default", "- { name: check, action: { exec: [sh, -c, 'exit 75'] } }");
    assert_has(text(&world.ticket_ends("failed")["reason"]), "exit 75");
}

/// Spends three turns, and then works until it is released or killed.
const FOURTH_TURN: &str = r#"[ $n -gt 3 ] || exec assize report "$OUT/report.2"
mark supervisor $PPID; mark process $$; await go"#;

/// As a power cut would.
fn lose_everything(world: &World) {
    let processes = ["supervisor", "process"].map(|name| marked_pid(world, name));
    kill(world.daemon_pid());
    processes.into_iter().for_each(kill);
}

fn reviews_in_turn_four(cooldown: &str, first: &str, second: &str) -> World {
    let world = providers(cooldown, first, second);
    let world = world.will_report(&[blocking_review(), completed("I have looked.")]);
    world.add_review(&["--target", "auto"]);
    world.await_mark("process");
    world
}

#[track_caller]
fn assert_done_once_in_turn_four(world: &World, provider: &str) -> Value {
    let ticket = world.await_state("TICK-1", "done");
    assert_eq!(metadata(&ticket)["goal_turn"], 4);
    assert_eq!(metadata(&ticket)["provider"], provider);
    assert_eq!(comments(&ticket, REJECTED).len(), 3);
    assert_eq!((world.events("turn_started").len(), world.events("run_finished").len()), (4, 1));
    ticket
}

const CONCLUDE: &str = r#"exec assize report "$OUT/report.1""#;

#[test]
fn a_turn_outlives_its_daemon() {
    let world = reviews_in_turn_four(LONG, &format!("{FOURTH_TURN}\n{CONCLUDE}"), "");
    kill(world.daemon_pid());
    world.release("go");
    assert_done_once_in_turn_four(&world, "first");
    assert_eq!(world.launches("first"), 4);
}

#[test]
fn a_lost_turn_is_played_again_under_its_own_number() {
    let world = reviews_in_turn_four(LONG, &format!("[ $n = 5 ] && {CONCLUDE}\n{FOURTH_TURN}"), "");
    lose_everything(&world);
    let ticket = assert_done_once_in_turn_four(&world, "first");
    assert!(comments(&ticket, "Restart-time").is_empty());
    assert_has(world.read("first.5"), "This is turn 4 of at most 8");
}

#[test]
fn a_lost_turn_that_resumes_on_a_provider_that_has_recovered_says_so() {
    let first = format!("[ -e \"$OUT/recovered\" ] || exit 75\n{CONCLUDE}");
    let world = reviews_in_turn_four(SHORT, &first, FOURTH_TURN);
    wait_until("the cooldown is over", || {
        world.events("target_cooled").len() == world.events("target_cooling").len()
    });
    world.release("recovered");
    lose_everything(&world);
    let ticket = assert_done_once_in_turn_four(&world, "first");
    assert_eq!(
        comments(&ticket, "Restart-time"),
        ["Restart-time provider change: second -> first"]
    );
}

#[test]
fn a_lost_turn_whose_own_provider_now_refuses_it_says_so_too() {
    let world =
        reviews_in_turn_four(LONG, &format!("[ $n = 5 ] && exit 75\n{FOURTH_TURN}"), CONCLUDE);
    lose_everything(&world);
    let ticket = assert_done_once_in_turn_four(&world, "second");
    assert_eq!(
        comments(&ticket, "Restart-time"),
        ["Restart-time provider change: first -> second"]
    );
}
