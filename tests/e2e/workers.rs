//! What our own workers may do to the board, and what they are told of it.

use serde_json::json;

use crate::board::{KEEP_PROMPT, each, reason};
use crate::socket::Connection;
use crate::tickets::building;
use crate::world::{COMMIT, World, assert_has, is_alive, items, text, wait_until};

#[test]
fn a_worker_asks_and_blocks_and_its_next_run_reads_the_answer() {
    let world = building(&format!(
        r#"{KEEP_PROMPT}
        if [ "$ASSIZE_RUN_ID" = TICK-1-r1 ]; then
          echo half >draft; assize comment "two databases here"
          assize block --reason "which database?"; mark left; exit
        fi
        test -e draft"#
    ));
    world.add(&["Migrate"]);
    let ticket = world.await_state("TICK-1", "blocked");
    assert_eq!(ticket["block"], json!({ "kind": "needs_input", "reason": "which database?" }));
    assert_eq!(ticket["comments"][0]["author"], "TICK-1-r1");
    assert_eq!(world.marks("left").len(), 1, "it had time to exit by itself");

    world.ok(&["comment", "TICK-1", "the new one"]);
    world.ok(&["unblock", "TICK-1"]);
    world.await_state("TICK-1", "merged");
    for part in ["TICK-1-r1 ended as blocked: which database?", "operator: the new one"] {
        assert_has(world.read("TICK-1-r2"), part);
    }
}

#[test]
fn a_worker_that_lingers_after_blocking_is_ended_and_lands_nothing() {
    let world =
        building(&format!("{COMMIT}; mark pid $$; assize block --reason stuck; await never"));
    world.add(&["Work"]);
    world.await_state("TICK-1", "blocked");
    assert!(!is_alive(world.await_mark("pid").parse().unwrap()));
    assert_eq!(world.git("log --format=%s main"), "First");
}

#[test]
fn a_worker_speaks_only_for_its_own_ticket() {
    let world = building(
        r#"for line in "comment TICK-1 hello" "block TICK-1 --reason R" "unblock TICK-1" \
          "edit TICK-2 --title T" "claim --as me" "approve TICK-2-r1" "add T --workspace $OUT"
        do assize --json $line 2>>"$OUT/refusals" || true; done"#,
    );
    world.add(&["Another's", "--manual"]);
    let before = world.show("TICK-1");
    world.ticket_ends("merged");
    assert_eq!(world.read("refusals").matches(r#""code":"unauthorized""#).count(), 7);
    assert_eq!(world.show("TICK-1"), before);
}

#[test]
fn a_follow_up_stays_in_the_project_and_is_held_until_a_person_releases_it() {
    let world = building(r#"[ "$ASSIZE_TICKET_ID" != TICK-1 ] || assize add More --after TICK-1"#);
    world.write(".agents/assize/projects/billing.md", "# Billing\n");
    world.add(&["Work", "--project", "billing"]);
    world.await_state("TICK-1", "merged");
    assert_eq!(world.await_state("TICK-2", "held")["project"], "billing");
    assert_has(reason(&world, "TICK-2"), "follow-up that TICK-1-r1 added; `assize ready TICK-2`");
    assert_eq!(each(items(&world.ok(&["show"])["attention"]), "id"), ["TICK-2"]);
    world.ok(&["ready", "TICK-2"]);
    world.await_state("TICK-2", "merged");
}

#[test]
fn a_run_adds_at_most_twenty_follow_ups() {
    let world = building(r#"while assize add More 2>"$OUT/refusal"; do :; done"#);
    world.ticket_ends("merged");
    assert_has(world.read("refusal"), "limit of 20");
    assert_eq!(world.ok(&["show"])["tickets"]["held"], 20);
}

#[test]
fn follow_ups_that_run_by_themselves_do_not_beget_each_other_for_ever() {
    let world = World::new();
    let agent = format!(r#"assize add More 2>>"$OUT/refusal" || true; {COMMIT}"#);
    world.configure(json!({ "agent": { "follow_ups": "run" } }), &[("builder", &agent)]);
    world.add(&["Work"]);
    wait_until("the line ends", || world.read("refusal").contains("limit of 3 in a row"));
    world.await_state("TICK-4", "merged");
    assert_eq!(world.events("ticket_registered").len(), 4);
}

#[test]
fn the_brief_keeps_the_latest_of_a_long_past_and_says_how_much_it_left_out() {
    let world = building(&format!(r#"{KEEP_PROMPT}; assize --json brief >"$OUT/brief""#));
    let mut socket = Connection::operator(&world);
    world.add(&["Parent", "--manual"]);
    socket.call("claim", json!({ "as": "east" }));
    socket.call("complete", json!({ "run": "TICK-1-r1", "summary": "found ".repeat(9000) }));
    world.add(&["Child", "--after", "TICK-1", "--manual"]);
    for run in 1..=12 {
        socket.call("claim", json!({ "as": "east" }));
        socket.call("reclaim", json!({ "run": format!("TICK-2-r{run}") }));
    }
    for n in 1..=35 {
        let words = format!("remark {n}. {}", "é".repeat(9000));
        socket.call("comment", json!({ "ticket": "TICK-2", "text": words }));
    }
    world.ok(&["run", "TICK-2"]);
    world.await_state("TICK-2", "merged");

    let context = world.read_json("brief")["data"]["context"].take();
    let (runs, comments) = (items(&context["earlier_runs"]), items(&context["comments"]));
    assert_eq!((runs.len(), comments.len(), &context["omitted"]), (10, 30, &json!(7)));
    assert_eq!(runs[9]["run"], "TICK-2-r12");
    assert!(each(comments, "body").iter().all(|body| body.len() <= 2048 + "…".len()));
    assert!(text(&context["parents"][0]["result"]).len() <= 2048 + "…".len());
    for part in ["remark 35.", "found found", "TICK-2-r12"] {
        assert_has(world.read("TICK-2-r13"), part);
    }
}
