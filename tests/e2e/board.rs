//! The board: its columns, and the verbs that change a ticket on it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::socket::Connection;
use crate::tickets::building;
use crate::world::{COMMIT, World, assert_has, is_alive, items, text};

pub const KEEP_PROMPT: &str = r#"printf %s "$1" >"$OUT/$ASSIZE_RUN_ID""#;

/// Each row's `field`, as text.
pub fn each<'a>(rows: &'a [Value], field: &str) -> Vec<&'a str> {
    rows.iter().map(|row| text(&row[field])).collect()
}

/// Why a ticket is where it is.
pub fn reason(world: &World, ticket: &str) -> String {
    world.show(ticket)["reason"].as_str().unwrap_or_default().into()
}

/// What each of `count` threads gives, all of them having begun at once.
pub fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count);
    let work = |n| {
        start.wait();
        work(n)
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..count).map(|n| scope.spawn(move || work(n))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn the_board_has_a_column_for_each_state_in_the_order_of_work() {
    let world = building("");
    assert_has(world.say(&["board"]), "the board is empty");
    world.ticket_ends("merged");
    world.add(&["Low", "--manual", "--priority", "-1"]);
    world.add(&["High", "--manual", "--priority", "5"]);
    world.add(&["Parked", "--hold"]);
    world.add(&["Later", "--after", "TICK-2"]);

    let columns = world.ok(&["board"])["columns"].take();
    let names = |state| each(items(&columns[state]), "name");
    assert_eq!(names("ready"), ["High", "Low"]);
    assert_eq!(
        [names("held"), names("blocked"), names("merged")],
        [["Parked"], ["Later"], ["A ticket"]]
    );
    assert!(names("failed").is_empty());
    let said = world.say(&["board", "-n", "1"]);
    for part in [
        "ready (2)",
        "and 1 more",
        "`assize ready TICK-4`",
        "`assize unlink TICK-5 --after TICK-2`",
    ] {
        assert_has(&said, part);
    }
}

#[test]
fn a_project_narrows_the_board_and_what_run_chooses() {
    let world = building("");
    world.write(".agents/assize/projects/billing.md", "# Billing\n");
    world.add(&["Elsewhere", "--manual", "--priority", "9"]);
    world.add(&["Invoice", "--manual", "--project", "billing"]);
    let board = world.ok(&["board", "--project", "billing"]);
    assert_eq!(each(items(&board["columns"]["ready"]), "id"), ["TICK-2"]);
    assert_has(world.refused("not_found", &["board", "--project", "biling"]), "`billing`");

    world.ok(&["run", "--project", "billing"]);
    world.await_state("TICK-2", "merged");
    assert_eq!(world.show("TICK-1")["state"], "ready");
}

#[test]
fn an_edit_changes_only_what_it_names_and_a_new_target_brings_its_own_model() {
    let world = World::new();
    let models = json!({ "a": { "model": "small" }, "b": { "model": "large" } });
    world.configure(json!({ "agent": { "targets": models } }), &[("a", ""), ("b", "")]);
    world.add(&["Old", "--body", "Keep me.", "--manual"]);
    world.ok(&["edit", "TICK-1", "--title", "New", "--priority", "3", "--target", "b"]);
    let ticket = world.show("TICK-1");
    let fields = ["name", "body", "priority", "model", "state"].map(|key| &ticket[key]);
    assert_eq!(json!(fields), json!(["New", "Keep me.", 3, "large", "ready"]));

    let refusal =
        world.refused("invalid_arguments", &["edit", "TICK-1", "--title", "X", "--flow", "none"]);
    assert_has(refusal, "nothing was changed");
    world.refused("invalid_arguments", &["edit", "TICK-1"]);
    assert_eq!(world.show("TICK-1"), ticket);
}

#[test]
fn a_live_run_keeps_the_text_that_it_began_with() {
    let world = building(r#"mark began; await go; assize brief >"$OUT/brief""#);
    world.add(&["Work", "--body", "First text."]);
    world.await_mark("began");
    assert_has(world.say(&["edit", "TICK-1", "--body", "Second text."]), "keeps the earlier text");
    world.release("go");
    assert_eq!(world.await_state("TICK-1", "merged")["body"], "Second text.");
    assert_has(world.read("brief"), "First text.");
}

#[test]
fn a_link_holds_a_ticket_back_until_it_is_unlinked_and_never_closes_a_cycle() {
    let world = building("");
    for name in ["A", "B", "C"] {
        world.add(&[name, "--manual"]);
    }
    assert_has(world.say(&["link", "TICK-2", "--after", "TICK-1"]), "waits for TICK-1");
    world.ok(&["link", "TICK-3", "--after", "TICK-2"]);
    for parent in ["TICK-3", "TICK-1"] {
        assert_has(
            world.refused("invalid_arguments", &["link", "TICK-1", "--after", parent]),
            "cycle",
        );
    }
    assert_eq!(world.show("TICK-1")["blocked_by"], json!([]));
    world.refused("not_found", &["unlink", "TICK-3", "--after", "TICK-1"]);
    assert_has(world.refused("conflict", &["unblock", "TICK-3"]), "`assize unlink TICK-3");

    world.ok(&["run", "TICK-3"]);
    assert_eq!(world.show("TICK-3")["state"], "blocked");
    world.ok(&["unlink", "TICK-3", "--after", "TICK-2"]);
    world.await_state("TICK-3", "merged");
}

#[test]
fn an_unknown_id_is_refused_by_every_verb_and_changes_nothing() {
    let world = building("");
    world.add(&["Known", "--manual"]);
    let before = world.ok(&["board"]);
    for line in [
        "edit NONE --title T",
        "link NONE --after TICK-1",
        "link TICK-1 --after NONE",
        "unlink NONE --after TICK-1",
        "comment NONE hello",
        "block NONE --reason R",
        "unblock NONE",
        "remove NONE",
        "claim NONE --as east",
        "heartbeat TICK-1-r1",
        "complete TICK-1-r1",
        "reclaim NONE-r1",
        "approve NONE-r1",
        "reject NONE-r1 --reason R",
        "cancel TR9",
    ] {
        world.refused("not_found", &Vec::from_iter(line.split(' ')));
    }
    assert_eq!(world.ok(&["board"]), before);
}

#[test]
fn comments_keep_their_author_and_order_and_reach_the_terminal_as_text() {
    let world = building("");
    world.add(&["Work", "--manual"]);
    world.ok(&["comment", "TICK-1", "first"]);
    world.ok(&["comment", "tick-1", "second \u{1b}[2J", "--as", "east"]);
    world.refused("invalid_arguments", &["comment", "TICK-1", " "]);
    assert_has(world.refused("invalid_arguments", &["comment", "TICK-1"]), "TICKET TEXT");

    let comments = world.show("TICK-1")["comments"].take();
    assert_eq!(each(items(&comments), "author"), ["operator", "east"]);
    assert_eq!(each(items(&comments), "body"), ["first", "second \u{1b}[2J"]);
    assert!(!world.say(&["show", "TICK-1"]).contains('\u{1b}'));
}

#[test]
fn only_a_person_lifts_a_persons_block() {
    let world = building("");
    world.add(&["Parent", "--manual"]);
    world.write("child.md", "---\nafter: TICK-1\n---\n# Child\n");
    world.ok(&["post", "child.md"]);
    world.ok(&["block", "TICK-2", "--kind", "dependency", "--reason", "ask legal"]);
    world.ok(&["run", "TICK-1"]);
    world.await_state("TICK-1", "merged");
    assert_has(world.say(&["post", "child.md"]), "`assize unblock TICK-2`");
    world.ok(&["daemon", "restart"]);
    world.refused("conflict", &["claim", "TICK-2", "--as", "east"]);

    let child = world.show("TICK-2");
    assert_eq!(child["block"], json!({ "kind": "dependency", "reason": "ask legal" }));
    assert_eq!(child["runs"], json!([]));
    world.ok(&["unblock", "TICK-2"]);
    assert!(world.await_state("TICK-2", "merged")["block"].is_null());
}

#[test]
fn unblocking_a_ticket_that_was_never_queued_starts_nothing() {
    let world = building("");
    world.add(&["Work", "--manual"]);
    world.ok(&["block", "TICK-1", "--reason", "wait"]);
    assert_has(world.say(&["unblock", "TICK-1"]), "`assize run TICK-1`");
    assert!(world.events("ticket_claimed").is_empty());
}

#[test]
fn a_block_ends_a_live_run_and_unblock_goes_on_from_its_commits() {
    let agent = format!(r#"[ ! -e TICK-1.work ] || exit 0; {COMMIT}; mark pid $$; await never"#);
    let world = World::new();
    world.configure(json!({}), &[("builder", &agent)]);
    world.add(&["Work"]);
    let pid = world.await_mark("pid").parse().unwrap();
    assert_has(world.refused("conflict", &["remove", "TICK-1"]), "`assize cancel TICK-1-r1`");
    world.ok(&["block", "TICK-1", "--reason", "not today"]);
    assert!(!is_alive(pid));
    assert_eq!(world.show("TICK-1")["block"]["kind"], "needs_input");

    world.ok(&["unblock", "TICK-1"]);
    world.await_state("TICK-1", "merged");
    assert_eq!(world.git("show main:TICK-1.work"), "TICK-1-r1");
}

#[test]
fn removing_an_unfinished_parent_keeps_its_history_and_does_not_release_its_child() {
    let world = building("");
    let file = world.write("parent.md", "# Parent\n");
    world.ok(&["post", "parent.md", "--manual"]);
    world.ok(&["comment", "TICK-1", "obsolete"]);
    world.add(&["Child", "--after", "TICK-1"]);
    world.ok(&["remove", "TICK-1"]);

    assert!(file.exists());
    assert_eq!(world.await_state("TICK-1", "archived")["comments"][0]["body"], "obsolete");
    assert_has(reason(&world, "TICK-2"), "blocked by TICK-1 (archived); `assize unlink");
    assert!(world.events("ticket_claimed").is_empty());
    assert_eq!(world.ok(&["remove", "TICK-1", "--force"])["file_deleted"], true);
    assert!(!file.exists());
}

#[test]
fn removing_a_parent_that_succeeded_does_not_block_its_child_again() {
    let world = building("");
    world.ticket_ends("merged");
    world.add(&["Child", "--after", "TICK-1", "--manual"]);
    world.ok(&["remove", "TICK-1"]);
    assert_eq!(world.show("TICK-2")["state"], "ready");
}

#[test]
fn eight_concurrent_creators_of_fifty_keys_make_fifty_tickets() {
    let world = building("");
    world.daemon_pid();
    let answers = together(8, |creator| {
        let mut socket = Connection::operator(&world);
        Vec::from_iter((0..50).map(|n| {
            let key = format!("key-{}", (n + creator * 7) % 50);
            let data = socket.call("add", json!({ "title": key, "key": key, "manual": true }));
            (key, text(&data["ticket"]["id"]).to_owned(), data["created"] == true)
        }))
    })
    .concat();

    assert_eq!(answers.iter().filter(|(.., created)| *created).count(), 50);
    assert_eq!(BTreeSet::from_iter(answers.iter().map(|(key, id, _)| (key, id))).len(), 50);
    assert_eq!(world.events("ticket_registered").len(), 50);
    world.ok(&["daemon", "restart"]);
    assert_eq!(world.ok(&["add", "Other", "--key", "key-3"])["ticket"]["name"], "key-3");
    assert!(world.events("trigger_queued").is_empty());
}
