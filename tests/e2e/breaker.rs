//! Agents that cannot start, crash, time out or stall: tried again a few times, and then blocked.

use serde_json::{Value, json};

use crate::board::reason;
use crate::world::{COMMIT, World, assert_has};

fn with(mut settings: Value, agent: &str) -> World {
    let world = World::new();
    settings["scheduler"]["breaker"] = json!({ "backoff": "40ms" });
    world.configure(settings, &[("builder", agent)]);
    world.add(&["Work"]);
    world
}

#[track_caller]
fn assert_trips(world: &World, kind: &str, cause: &str) {
    assert_eq!(world.await_state("TICK-1", "blocked")["block"]["kind"], kind);
    for part in [cause, "3 launches", "`assize unblock TICK-1`"] {
        assert_has(reason(world, "TICK-1"), part);
    }
    assert_eq!(world.events("retry_scheduled").len(), 2);
    let times =
        |kind| Vec::from_iter(world.events(kind).iter().map(|it| it["at_ms"].as_u64().unwrap()));
    let (starts, ends) = (times("execution_started"), times("execution_ended"));
    assert_eq!(starts.len(), 3);
    assert!(starts[1] >= ends[0] + 40 && starts[2] >= ends[1] + 80, "the pause doubles");
}

#[test]
fn a_missing_program_blocks_the_ticket_until_the_config_is_mended() {
    let missing = json!({ "builder": { "cmd": ["no-such-agent"] } });
    let world = with(json!({ "agent": { "targets": missing } }), "");
    assert_trips(&world, "capability", "`no-such-agent` was not found");
    world.configure(json!({}), &[("builder", COMMIT)]);
    world.ok(&["unblock", "TICK-1"]);
    world.await_state("TICK-1", "merged");
}

#[test]
fn three_crashes_block_the_ticket() {
    assert_trips(&with(json!({}), "kill -9 $$"), "transient", "signal 9");
}

#[test]
fn three_timeouts_block_the_ticket() {
    let world = with(json!({ "scheduler": { "timeout": "200ms" } }), "await never");
    assert_trips(&world, "transient", "timed out");
}

#[test]
fn three_stalls_block_the_ticket() {
    let world = with(json!({ "scheduler": { "stall_after": "200ms" } }), "await never");
    assert_trips(&world, "transient", "200ms");
}

#[test]
fn one_crash_costs_only_a_launch() {
    let agent = format!(r#"[ -e "$OUT/crashed" ] || {{ mark crashed; kill -9 $$; }}; {COMMIT}"#);
    let world = with(json!({}), &agent);
    world.await_state("TICK-1", "merged");
    assert_eq!(world.events("retry_scheduled").len(), 1);
    assert_eq!(world.events("ticket_claimed").len(), 1);
}

#[test]
fn an_agent_that_exits_with_an_error_has_failed_and_is_not_launched_again() {
    let world = with(json!({}), "exit 3");
    world.await_state("TICK-1", "failed");
    assert_eq!(world.events("execution_started").len(), 1);
}

#[test]
fn a_backoff_frees_the_slot_says_until_when_and_can_be_cancelled() {
    let world = World::new();
    let settings = json!({ "scheduler": { "breaker": { "backoff": "1h" } } });
    world.configure(settings, &[("builder", COMMIT), ("crasher", "kill -9 $$")]);
    world.add(&["Crashes", "--target", "crasher"]);
    world.ticket_ends("merged");
    assert_has(reason(&world, "TICK-1"), "is launched again at");
    world.ok(&["cancel", "TICK-1"]);
    assert_eq!(world.show("TICK-1")["state"], "ready");
}
