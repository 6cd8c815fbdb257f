//! Workers that Assize did not start: claims, leases and fencing.

use std::collections::BTreeSet;

use serde_json::json;

use crate::board::{each, reason, together};
use crate::socket::Connection;
use crate::world::{World, assert_has, items, kill, text};

/// A board with `count` ready tickets, and no agents of its own.
pub fn with_tickets(count: usize) -> World {
    let world = World::new();
    world.write(".agents/assize/config.yaml", "");
    for _ in 0..count {
        world.add(&["Work", "--body", "Do it well.", "--manual"]);
    }
    world
}

#[test]
fn a_claim_starts_nothing_and_its_summary_reaches_the_next_worker() {
    let world = with_tickets(1);
    world.add(&["Next", "--after", "TICK-1", "--manual"]);
    world.refused("conflict", &["claim", "TICK-2", "--as", "west"]);
    let claim = world.ok(&["claim", "--as", "east"]);
    assert_eq!(claim["run"], json!({ "id": "TICK-1-r1", "alias": "TICK-1-r1" }));
    assert_has(text(&claim["context"]), "Do it well.");
    assert_has(reason(&world, "TICK-1"), "`assize reclaim TICK-1-r1`");
    assert!(!world.root.join(".worktrees").exists());

    world.ok(&["complete", "TICK-1-r1", "--summary", "the port is 8080"]);
    assert_eq!(world.show("TICK-1")["state"], "done");
    assert_has(world.say(&["claim", "--as", "west"]), "the port is 8080");
    assert!(world.events("execution_started").is_empty());
}

#[test]
fn without_agents_a_ticket_cannot_be_queued_and_says_why() {
    let world = with_tickets(1);
    assert_has(world.refused("invalid_arguments", &["add", "Queued"]), "no agent target");
    world.ok(&["run", "TICK-1"]);
    crate::world::wait_until("it says why", || {
        reason(&world, "TICK-1").contains("no agent target")
    });
}

#[test]
fn of_many_claims_at_once_one_wins_and_the_losers_are_on_record() {
    let world = with_tickets(1);
    let replies = together(8, |n| {
        let args = json!({ "ticket": "TICK-1", "as": format!("worker-{n}") });
        Connection::operator(&world).ask(json!({ "verb": "claim", "args": args }))
    });
    let winner = replies.iter().position(|reply| reply["ok"] == true).unwrap();
    let losers = Vec::from_iter(replies.iter().filter(|it| it["error"]["code"] == "conflict"));
    assert_eq!(losers.len(), 7);
    assert_has(text(&losers[0]["error"]["message"]), &format!("worker-{winner} already holds"));
    assert_eq!(world.events("ticket_claimed").len(), 1);
    assert_eq!(world.events("command_refused").len(), 7);
}

#[test]
fn workers_on_the_socket_share_out_the_board_with_no_ticket_twice() {
    let world = with_tickets(12);
    let tickets = together(4, |_| {
        let mut socket = Connection::operator(&world);
        Vec::from_iter((0..3).map(|_| {
            let claim = socket.call("claim", json!({ "as": "east", "ttl": "1h" }));
            let (ticket, run) = (&claim["ticket"]["id"], &claim["run"]["id"]);
            socket.call("heartbeat", json!({ "run": run }));
            socket.call("comment", json!({ "ticket": ticket, "text": "half way" }));
            socket.call("complete", json!({ "run": run, "summary": "done" }));
            text(ticket).to_owned()
        }))
    });
    assert_eq!(BTreeSet::from_iter(tickets.concat()).len(), 12);
    assert_eq!(world.ok(&["show"])["tickets"]["done"], 12);
    assert_has(world.refused("not_found", &["claim", "--as", "east"]), "no ticket is ready");
}

#[test]
fn a_stale_worker_cannot_speak_for_its_successor_with_or_without_a_run_id() {
    let world = with_tickets(1);
    world.ok(&["claim", "--as", "east"]);
    world.ok(&["reclaim", "TICK-1-r1"]);
    world.ok(&["claim", "--as", "west"]);
    for verb in ["heartbeat", "complete", "reclaim"] {
        world.refused("conflict", &[verb, "TICK-1-r1"]);
        assert_has(world.refused("invalid_arguments", &[verb, "TICK-1"]), "name the run");
        let unnamed = json!({ "verb": verb, "args": {} });
        assert_eq!(Connection::operator(&world).refusal(unnamed), "invalid_arguments");
    }
    world.refused("conflict", &["block", "TICK-1-r1", "--reason", "stuck"]);
    assert_has(reason(&world, "TICK-1"), "west holds it as TICK-1-r2");
}

#[test]
fn a_run_has_one_terminal_event_whichever_ending_comes_first() {
    let world = with_tickets(1);
    world.ok(&["claim", "--as", "east"]);
    let replies = together(8, |n| {
        let (verb, mut args) =
            (["complete", "reclaim", "block", "cancel"][n % 4], json!({ "run": "TICK-1-r1" }));
        if verb == "block" {
            args["reason"] = json!("stuck");
        }
        Connection::operator(&world).ask(json!({ "verb": verb, "args": args }))
    });
    assert_eq!(replies.iter().filter(|reply| reply["ok"] == true).count(), 1);
    assert_eq!(replies.iter().filter(|reply| reply["error"]["code"] == "conflict").count(), 7);
    assert_eq!(world.events("run_finished").len(), 1);
}

#[test]
fn a_lease_outlives_a_crash_and_ends_when_its_last_heartbeat_says() {
    let world = with_tickets(1);
    let until = |data: serde_json::Value| data["lease_expires_at_ms"].as_u64().unwrap();
    let first = until(world.ok(&["claim", "--as", "east"]));
    kill(world.daemon_pid());
    assert!(until(world.ok(&["heartbeat", "TICK-1-r1"])) > first);
    let last = until(world.ok(&["heartbeat", "TICK-1-r1", "--ttl", "50ms"]));
    world.await_state("TICK-1", "ready");
    assert!(world.events("lease_expired")[0]["at_ms"].as_u64().unwrap() >= last);
    world.refused("conflict", &["complete", "TICK-1-r1"]);
}

#[test]
fn three_lapsed_leases_in_a_row_block_the_ticket() {
    let world = with_tickets(1);
    for state in ["ready", "ready", "blocked"] {
        world.ok(&["claim", "--as", "east", "--ttl", "1ms"]);
        world.await_state("TICK-1", state);
    }
    assert_has(reason(&world, "TICK-1"), "transient: the lease of east ran out, which makes 3");
    world.ok(&["unblock", "TICK-1"]);
    assert_has(world.say(&["claim", "--as", "west"]), "TICK-1-r3 ended as blocked");
}

#[test]
fn an_outside_worker_blocks_by_its_run_and_unblock_leaves_the_ticket_to_be_claimed() {
    let world = with_tickets(1);
    world.ok(&["claim", "--as", "east"]);
    let args = json!({ "run": "TICK-1-r1", "kind": "capability", "reason": "no GPU" });
    Connection::operator(&world).call("block", args);
    assert_eq!(world.show("TICK-1")["block"], json!({ "kind": "capability", "reason": "no GPU" }));
    world.ok(&["unblock", "TICK-1"]);
    world.ok(&["claim", "--as", "west"]);
    assert_eq!(items(&world.show("TICK-1")["runs"]).len(), 2);
}

#[test]
fn a_bad_name_or_lease_claims_nothing_and_our_own_run_is_not_an_outsiders() {
    let world = crate::tickets::building("mark began; await never");
    world.add(&["Work", "--manual"]);
    for (name, ttl) in [(" ", "1m"), ("a\nb", "1m"), ("east", "soon"), ("east", "0s")] {
        world.refused("invalid_arguments", &["claim", "--as", name, "--ttl", ttl]);
    }
    world.ok(&["run", "TICK-1"]);
    world.await_mark("began");
    assert_has(world.refused("conflict", &["complete", "TICK-1-r1"]), "run by Assize itself");
    assert_eq!(each(&world.events("ticket_claimed"), "run"), ["TICK-1-r1"]);
}
