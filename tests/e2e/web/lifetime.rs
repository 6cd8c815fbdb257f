//! Opening and closing the board, with a daemon, an export or the demo behind it.

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{Serving, Ui, opened};
use crate::world::{World, assert_has, is_alive, kill, text, wait_until};

#[test]
fn the_board_comes_back_with_every_daemon_until_it_is_closed() {
    let (world, ui) = opened();
    assert_has(world.say(&["ui"]), &format!("http://{}/?sign-in=", ui.address));
    kill(world.daemon_pid());
    let pid = world.daemon_pid();
    assert_eq!(ui.call("stop", json!({}))["pid"], pid);
    wait_until("the daemon has stopped", || !is_alive(pid));
    world.daemon_pid();

    let mut stream = ui.send("GET /api/v1/events?tail=0", &[], "");
    assert_eq!(world.ok(&["ui", "--close"])["closed"], true);
    assert_eq!(stream.event(), None);
    world.ok(&["daemon", "restart"]);
    assert_eq!(world.ok(&["ui", "--close"])["closed"], false);
    let reopened = Ui { address: Ui::open(&world).address, ..ui };
    assert_eq!(reopened.send("GET /metrics", &[], "").status, 401);
}

#[test]
fn a_port_that_is_taken_costs_neither_the_open_board_nor_the_daemon() {
    let (world, ui) = opened();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_has(world.refused("conflict", &["ui", "--listen", &address]), "any free port");
    ui.call("pause", json!({}));

    world.ok(&["stop"]);
    let _squatter = TcpListener::bind(&ui.address).unwrap();
    let elsewhere = Ui::open(&world);
    assert!(elsewhere.address != ui.address && elsewhere.token != ui.token);

    drop(taken);
    let moved = Ui::of(&world.ok(&["ui", "--listen", &address]));
    assert_eq!((&moved.address, &moved.token), (&address, &elsewhere.token));
    assert_eq!(moved.call("overview", json!({}))["paused"], true);
}

#[test]
fn an_export_is_served_for_reading_with_no_repository() {
    let (world, _) = opened();
    world.ticket_ends("merged");
    let export = world.out("export").display().to_string();
    world.ok(&["log", "export", &export]);

    let elsewhere = World::without_repository();
    let Serving { ui, .. } = &Serving::start(&elsewhere, &["ui", "--log", &export]);
    assert_eq!(ui.post("/page/overview", json!({}))["read_only"], true);
    assert_eq!(ui.call("cards", json!({}))["lanes"]["finished"][0]["id"], "TICK-1");
    assert_eq!(ui.send("GET /api/v1/events", &[], "").event().unwrap()["type"], "log_created");
    for (verb, args, why) in
        [("pause", "{}", "needs a daemon"), ("patch", r#"{"run":"TICK-1"}"#, "git diff")]
    {
        let reply = ui.send(&format!("POST /api/v1/{verb}"), &[], args).json();
        assert_has(text(&reply["error"]["message"]), why);
    }
}

#[test]
fn the_demo_opens_the_board_on_its_log_and_takes_it_down_when_interrupted() {
    let world = World::without_repository();
    let directory = world.out("demo").display().to_string();
    let demo = Serving::start(&world, &["demo", "--ui", "--dir", &directory]);
    assert_eq!(demo.ui.call("races", json!({}))["races"][0]["subject"], "TICK-4");
    assert_has(
        text(&demo.ui.call("patch", json!({ "run": "TICK-1" }))["text"]),
        "+echo \"Hello, ${1:-world}!\"",
    );
    let (address, pid) = (demo.ui.address.clone(), demo.ui.call("daemon", json!({}))["pid"].take());
    drop(demo);
    assert!(!is_alive(pid.as_i64().unwrap() as i32) && TcpStream::connect(address).is_err());
}
