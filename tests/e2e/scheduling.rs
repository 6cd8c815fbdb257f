//! When a queued ticket starts: caps, running hours and timed triggers.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::board::{each, reason};
use crate::tickets::building;
use crate::world::{COMMIT, World, assert_has, kill, text, wait_until};

const HOUR_MS: i64 = 3_600_000;

/// What a clock in UTC will show in so many hours.
fn clock_in(hours: i64) -> String {
    (Timestamp::now() + hours.hours())
        .to_zoned_datetime(TimeZone::UTC)
        .strftime("%H:%M")
        .to_string()
}

fn open_between(world: &World, from_hours: i64, to_hours: i64, agent: &str) {
    let hours = json!({ "start": clock_in(from_hours), "end": clock_in(to_hours) });
    world.configure(json!({ "scheduler": { "running_hours": hours } }), &[("builder", agent)]);
}

fn hours_until(at_ms: &Value) -> i64 {
    (at_ms.as_i64().unwrap() - Timestamp::now().as_millisecond() + HOUR_MS / 2) / HOUR_MS
}

#[test]
fn a_full_target_holds_back_only_its_own_tickets_and_each_says_what_it_waits_for() {
    let (world, agent) = (World::new(), format!("await go; {COMMIT}"));
    let settings = json!({
        "scheduler": { "max_parallel_tasks": 2 },
        "agent": { "targets": { "scarce": { "max_concurrent": 1 } } },
    });
    world.configure(settings, &[("scarce", &agent), ("plenty", &agent)]);
    world.ok(&["pause"]);
    let tickets =
        ["scarce", "scarce", "plenty", "plenty"].map(|it| world.add(&["Work", "--target", it]));
    assert_has(reason(&world, "TICK-1"), "`assize resume`");
    world.ok(&["resume"]);

    assert_eq!(each(&world.events("ticket_claimed"), "ticket"), ["TICK-1", "TICK-3"]);
    assert_has(reason(&world, "TICK-2"), "target `scarce` has room; its `max_concurrent`");
    assert_has(reason(&world, "TICK-4"), "(2 of 2 busy); `scheduler.max_parallel_tasks`");
    world.release("go");
    tickets.iter().for_each(|ticket| drop(world.await_state(ticket, "merged")));
}

#[test]
fn outside_the_running_hours_nothing_starts_overnight_or_otherwise() {
    let world = World::new();
    open_between(&world, 2, 4, COMMIT);
    world.add(&["Now"]);
    world.add(&["Overnight", "--manual"]);
    world.ok(&["run", "TICK-2", "--overnight"]);
    for ticket in ["TICK-1", "TICK-2"] {
        assert_has(reason(&world, ticket), "until the running hours open at");
    }
    let dashboard = world.ok(&["show"]);
    let wake: Timestamp = text(&dashboard["next_wake"]).parse().unwrap();
    assert_eq!(dashboard["gate"]["closed_until_ms"], wake.as_millisecond());
    assert_eq!(hours_until(&dashboard["gate"]["closed_until_ms"]), 2);

    open_between(&world, -1, 1, COMMIT);
    world.await_state("TICK-2", "merged");
}

#[test]
fn queued_work_starts_by_itself_when_the_hours_open() {
    // A zone in which midnight is three seconds away.
    let (mut world, opening) = (World::new(), Timestamp::now().as_second() + 3);
    let behind = opening % 86_400;
    let zone = format!("LOCAL{}:{:02}:{:02}", behind / 3600, behind / 60 % 60, behind % 60);
    world.environment.push(("TZ".into(), zone));
    let hours = json!({ "start": "00:00", "end": "06:00" });
    world.configure(json!({ "scheduler": { "running_hours": hours } }), &[("builder", COMMIT)]);
    world.ticket_ends("merged");
    assert!(world.events("ticket_claimed")[0]["at_ms"].as_i64().unwrap() >= opening * 1000);
}

#[test]
fn a_run_under_way_finishes_after_the_hours_close() {
    let (world, agent) = (World::new(), format!("mark began; await go; {COMMIT}"));
    open_between(&world, -1, 1, &agent);
    world.add(&["Work"]);
    world.await_mark("began");
    open_between(&world, 2, 4, &agent);
    assert_has(world.say(&["show"]), "running hours: closed until");
    world.release("go");
    world.await_state("TICK-1", "merged");
}

#[test]
fn at_means_the_next_such_time_on_the_local_clock_and_survives_a_crash() {
    let mut world = building("");
    world.environment.push(("TZ".into(), "EAST-5".into()));
    let added = world.ok(&["add", "Later", "--at", &clock_in(4)]);
    assert_eq!(hours_until(&added["trigger"]["due_at_ms"]), 23, "there, that was an hour ago");
    kill(world.daemon_pid());
    assert_has(reason(&world, "TICK-1"), "EAST; `assize run TICK-1` runs it now");
    world.refused("not_found", &["claim", "--as", "east"]);
    assert_has(world.refused("invalid_arguments", &["run", "TICK-1", "--at", "25:00"]), "`02:30`");

    world.ok(&["run", "TICK-1"]);
    world.await_state("TICK-1", "merged");
    assert_eq!(world.ok(&["show"])["queued_triggers"], json!([]));
}

#[test]
fn every_takes_one_ticket_an_interval_until_it_is_cancelled() {
    let world = building("");
    world.add(&["First", "--manual"]);
    world.add(&["Second", "--manual"]);
    world.refused("invalid_arguments", &["run", "--every", "10ms"]);
    let trigger = world.ok(&["run", "--every", "1s"])["trigger"].take();
    world.await_state("TICK-2", "merged");
    let first_ms = trigger["due_at_ms"].as_u64().unwrap();
    for (n, claim) in (0..).zip(world.events("ticket_claimed")) {
        assert!(claim["at_ms"].as_u64().unwrap() >= first_ms + n * 1000);
    }

    world.ok(&["cancel", text(&trigger["id"])]);
    assert_eq!(world.ok(&["show"])["queued_triggers"], json!([]));
    world.refused("not_found", &["cancel", text(&trigger["id"])]);
}

#[test]
fn a_recurring_run_of_one_ticket_ends_with_its_merge_or_its_cancellation() {
    let world = building("");
    world.add(&["Soon", "--manual"]);
    world.add(&["Never", "--manual"]);
    world.ok(&["run", "TICK-1", "--every", "1s"]);
    assert_has(world.say(&["run", "TICK-2", "--every", "1h"]), "and every 1h after (TR2)");
    world.ok(&["cancel", "TR2"]);
    assert_has(reason(&world, "TICK-2"), "`assize run TICK-2`");
    wait_until("no trigger is left", || world.ok(&["show"])["queued_triggers"] == json!([]));
    assert_eq!(world.show("TICK-1")["state"], "merged");
}
