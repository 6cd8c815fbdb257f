//! The verbs that the page is drawn from.

use serde_json::{Value, json};

use super::{Ui, opened, world_with};
use crate::board::{each, reason};
use crate::flows::{BUILD, MERGE, SYNC, stages};
use crate::world::{COMMIT, World, assert_has, items, text, wait_until};

/// A ticket in each situation: merged, failed, at a gate, held, after that, idle, blocked, claimed
/// from outside, and at work.
fn crowded() -> (World, Ui) {
    let builder =
        format!(r#"case "$1" in *Doomed*) exit 1;; *Slow*) mark slow; await go;; esac; {COMMIT}"#);
    let world = world_with(&builder);
    world.ticket_ends("merged");
    world.await_state(&world.add(&["Doomed"]), "failed");
    world.add(&["Gated", "--flow", "gated"]);
    wait_until("the gate waits", || reason(&world, "TICK-3").contains("approval"));
    world.add(&["Held", "--hold"]);
    world.add(&["Later", "--after", "TICK-4"]);
    ["Idle", "Blocked", "Outside"].iter().for_each(|title| _ = world.add(&[title, "--manual"]));
    world.ok(&["block", "TICK-7", "--reason", "which one?"]);
    world.ok(&["claim", "TICK-8", "--as", "east"]);
    world.add(&["Slow"]);
    world.await_mark("slow");
    let ui = Ui::open(&world);
    (world, ui)
}

fn lanes(cards: &Value) -> Value {
    let lanes = cards["lanes"].as_object().unwrap().iter().filter(|(_, it)| !items(it).is_empty());
    Value::from_iter(lanes.map(|(lane, cards)| (lane, each(items(cards), "name"))))
}

#[test]
fn cards_are_in_their_lanes_and_the_rules_accept_what_each_offers() {
    let (world, ui) = crowded();
    let (cards, then) = (ui.call("cards", json!({})), ui.head());
    let expected = json!({
        "needs_you": ["Gated", "Blocked", "Doomed"], "waiting": ["Later", "Held"], "ready": ["Idle"],
        "running": ["Outside", "Slow"], "finished": ["A ticket"],
    });
    assert_eq!(lanes(&cards), expected);
    assert_eq!(
        lanes(&ui.call("cards", json!({ "search": "LE tick-6" }))),
        json!({ "ready": ["Idle"] })
    );
    assert_eq!(lanes(&ui.call("cards", json!({ "target": "other" }))), json!({}));
    let first = ui.call("cards", json!({ "limit": 1 }));
    assert_eq!(
        (&lanes(&first)["needs_you"], &first["counts"]["needs_you"]),
        (&json!(["Gated"]), &json!(3))
    );

    world.ok(&["pause"]);
    let mut offered = Vec::new();
    for card in cards["lanes"].as_object().unwrap().values().flat_map(items) {
        let verb = text(&card["actions"][0]);
        let of_run = json!({ "run": card["run"] });
        ui.call(verb, if card["run"].is_null() { json!({ "ticket": card["id"] }) } else { of_run });
        offered.push(verb);
    }
    offered.sort();
    assert_eq!(
        offered,
        ["approve", "cancel", "hold", "ready", "reclaim", "retry", "revert", "run", "unblock"]
    );
    assert_eq!(lanes(&ui.call("cards", json!({ "as_of": then }))), expected);
}

#[test]
fn the_graph_has_linked_tickets_and_for_one_ticket_only_its_own_kin() {
    let (world, ui) = opened();
    for (title, after) in [
        ("A", None),
        ("B", Some("TICK-1")),
        ("C", Some("TICK-1")),
        ("Alone", None),
        ("D", None),
        ("E", Some("TICK-5")),
    ] {
        ui.call("add", json!({ "title": title, "manual": true, "after": after.as_slice() }));
    }
    let names = |args| each(items(&ui.call("graph", args)["tickets"]), "name").join(" ");
    assert_eq!(names(json!({})), "A B C D E");
    assert_eq!(names(json!({ "ref": "TICK-2" })), "A B C");
    assert_eq!(names(json!({ "ref": "TICK-4" })), "Alone");
    world.ok(&["remove", "TICK-6"]);
    assert_eq!(names(json!({})), "A B C");
}

#[test]
fn a_patch_is_the_runs_own_work_though_it_has_synced_and_landed() {
    let builder = format!(r#"case "$1" in *Slow*) mark slow; await go;; esac; {COMMIT}"#);
    let world = World::new();
    world.configure(json!({ "scheduler": { "max_parallel_tasks": 2 } }), &[("builder", &builder)]);
    world.flow("default", &stages(&[BUILD, SYNC, MERGE]));
    let ui = Ui::open(&world);
    world.add(&["Slow"]);
    world.await_mark("slow");
    world.ticket_ends("merged");
    let before = ui.head();
    world.release("go");
    world.await_state("TICK-1", "merged");
    world.ticket_ends("merged");

    for ticket in ["TICK-1", "TICK-2"] {
        let patch = ui.call("patch", json!({ "run": ticket }))["text"].take();
        assert_eq!(text(&patch).matches("diff --git").count(), 1, "{patch}");
        assert_has(text(&patch), &format!("+++ b/{ticket}.work\n@@ -0,0 +1 @@\n+{ticket}-r1\n"));
    }
    assert_eq!(ui.call("patch", json!({ "run": "TICK-1", "as_of": before }))["text"], "");
}

#[test]
fn output_events_and_spend_are_as_they_were_and_in_the_terminals_words() {
    let world = world_with(&format!(r"printf '\033[31mearly\n'; await go; echo late; {COMMIT}"));
    let ui = Ui::open(&world);
    world.add(&["Talks", "--body", "**Be** <i>brief</i>"]);
    let said = |as_of: Value| {
        let page = ui.post("/page/logs", json!({ "run": "TICK-1", "as_of": as_of }));
        each(items(&page["lines"]), "text").join(" ")
    };
    wait_until("it has printed", || said(Value::Null) == "early");
    world.ok(&["comment", "TICK-1", "a moment"]);
    let then = ui.head();
    world.release("go");
    world.await_state("TICK-1", "merged");
    assert_eq!([said(json!(then)), said(Value::Null)], ["early", "early late"]);
    let executions =
        |as_of| ui.call("spend", json!({ "as_of": as_of }))["total"]["executions"].take();
    assert_eq!([executions(then), executions(ui.head())], [0, 1]);

    let last = ui.post("/page/events", json!({ "as_of": then, "tail": 1 }))["events"][0].take();
    assert_eq!((&last["seq"], text(&last["text"])), (&json!(then), "operator: a moment"));
    let printed = world.say(&["events"]);
    for (event, line) in
        items(&ui.post("/page/events", json!({}))["events"]).iter().zip(printed.lines())
    {
        assert!(line.ends_with(text(&event["text"])), "{line}: {event}");
    }
    let pieces = ui.post("/page/show", json!({ "ref": "TICK-1" }))["value"]["markdown"].take();
    assert_eq!((&pieces[1], &pieces[5]), (&json!({ "open": "strong" }), &json!({ "text": "<i>" })));
}
