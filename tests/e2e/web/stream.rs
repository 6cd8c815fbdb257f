//! The log as server-sent events.

use std::net::TcpStream;

use serde_json::{Value, json};

use super::http::Response;
use super::opened;

fn take(stream: &mut Response, count: usize) -> Vec<Value> {
    (0..count).map(|_| stream.event().unwrap()).collect()
}

#[test]
fn the_stream_gives_the_log_then_what_follows_and_resumes_after_a_restart() {
    let (world, ui) = opened();
    let mut stream = ui.send("GET /api/v1/events", &[], "");
    assert_eq!(stream.headers["content-type"], "text/event-stream");
    world.add(&["Before", "--hold", "--body", "a\nid: 99\n\ndata: forged"]);
    let before = world.events("");
    assert_eq!(take(&mut stream, before.len()), before);

    world.ok(&["daemon", "restart"]);
    assert_eq!(stream.event(), None);
    world.add(&["After", "--hold"]);
    let last = before.len().to_string();
    let mut resumed = ui.send("GET /api/v1/events?tail=0", &[("Last-Event-ID", &last)], "");
    let missed = &world.events("")[before.len()..];
    assert_eq!(take(&mut resumed, missed.len()), missed);
}

#[test]
fn the_stream_is_filtered_as_events_is_and_a_bad_filter_is_refused() {
    let (world, ui) = opened();
    world.add(&["One", "--hold"]);
    world.add(&["Two", "--hold"]);
    world.ok(&["comment", "TICK-2", "too early"]);
    let mut stream =
        ui.send("GET /api/v1/events?ref=TICK-2&type=comment_added,merged&tail=0", &[], "");
    world.ok(&["comment", "TICK-1", "another's"]);
    world.ok(&["edit", "TICK-2", "--priority", "1"]);
    world.ok(&["comment", "TICK-2", "wanted"]);
    assert_eq!(stream.event().unwrap()["data"]["body"], "wanted");

    for (query, header) in [
        ("?type=merge", None),
        ("?after=x", None),
        ("?typo=1", None),
        ("", Some(("Last-Event-ID", "-1"))),
    ] {
        let response = ui.send(&format!("GET /api/v1/events{query}"), header.as_slice(), "");
        assert_eq!(response.json()["error"]["code"], "invalid_arguments", "{query}");
    }
}

#[test]
fn readers_that_take_nothing_hold_up_no_command_and_miss_nothing() {
    let (world, ui) = opened();
    let mut stalled = ui.send("GET /api/v1/events?type=kv_recorded", &[], "");
    // More than the kernel holds for one connection.
    let keys = Vec::from_iter((0..12).map(|number| format!("key{number}")));
    for key in &keys {
        ui.call("kv_set", json!({ "key": key, "value": "x".repeat(1_000_000) }));
    }
    let idle = Vec::from_iter((0..200).map(|_| TcpStream::connect(&ui.address).unwrap()));
    world.ticket_ends("merged");

    let events = take(&mut stalled, keys.len());
    assert!(events.iter().map(|event| &event["data"]["key"]).eq(&keys));
    world.ok(&["stop"]);
    drop(idle);
}
