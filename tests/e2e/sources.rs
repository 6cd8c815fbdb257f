//! `reindex`, from the ticket directory or from a command.

use serde_json::json;

use crate::tickets::building;
use crate::world::{COMMIT, World, assert_has, wait_until};

/// A world whose source prints `$OUT/tickets`, and marks each request.
fn with_source() -> World {
    let world = World::new();
    let source = world.script("source", r#"mark requests "$(cat)"; cat "$OUT/tickets""#);
    let settings = json!({ "sources": { "tickets": { "exec": ["sh", source] } } });
    world.configure(settings, &[("builder", COMMIT)]);
    world
}

#[test]
fn reindex_registers_every_file_once_and_queues_nothing() {
    let world = building("");
    assert_has(world.say(&["reindex"]), "no tickets");
    world.write(".agents/assize/tickets/a.md", "# A\n");
    world.write(".agents/assize/tickets/later/b.md", "---\nhold: true\n---\n# B\n");
    world.write(".agents/assize/tickets/notes.txt", "Not a ticket.\n");
    world.ok(&["reindex"]);
    assert_eq!(world.show("TICK-2")["state"], "held");

    world.ok(&["ready", "TICK-2"]);
    world.write(".agents/assize/tickets/a.md", "# A, revised\n");
    assert_has(world.say(&["reindex", "--wait"]), "TICK-1 updated");
    assert_eq!(world.show("TICK-2")["state"], "ready", "a release stands");
    assert_eq!(world.events("ticket_registered").len(), 2);
    assert!(world.events("trigger_queued").is_empty());
}

#[test]
fn a_source_is_pulled_instead_of_the_files_and_told_each_outcome() {
    let world = with_source();
    world.write(".agents/assize/tickets/ignored.md", "# Ignored\n");
    let tickets = json!([
        { "name": "Second", "body": "Then this.", "blocked_by": ["EXT-7"] },
        { "id": "EXT-7", "name": "First", "body": "Do this." },
    ]);
    std::fs::write(world.out("tickets"), tickets.to_string()).unwrap();
    world.ok(&["reindex"]);
    world.ok(&["reindex"]);
    assert_eq!(world.events("ticket_registered").len(), 2);
    assert_eq!(world.show("TICK-1")["state"], "blocked");

    world.ok(&["run", "EXT-7"]);
    wait_until("the source is told", || world.marks("requests").len() == 3);
    let requests = world.marks("requests");
    assert_eq!(requests[0], r#"{"verb":"pull"}"#);
    assert_eq!(requests[2], r#"{"outcome":"merged","ticket":"EXT-7","verb":"report"}"#);
}

#[test]
fn a_source_that_fails_or_prints_a_bad_ticket_registers_nothing() {
    let world = with_source();
    assert_has(world.refused("invalid_arguments", &["reindex"]), "No such file");
    for (output, complaint) in [
        ("Welcome!", "must print a JSON list"),
        (r#"[{"name":"A","body":"a","colour":1}]"#, "colour"),
        (r#"[{"name":"A","body":"a"},{"name":"B","body":"b","blocked_by":["X"]}]"#, "`X`"),
    ] {
        std::fs::write(world.out("tickets"), output).unwrap();
        assert_has(world.refused("invalid_arguments", &["reindex"]), complaint);
    }
    assert!(world.events("ticket_registered").is_empty());
}
