//! `digest`, and `spend --since`.

use serde_json::json;

use super::night;
use crate::landing::train;
use crate::world::{COMMIT, assert_has, items, text};

/// The lines of the digest about one ticket.
fn entry<'a>(digest: &'a str, ticket: &str) -> Vec<&'a str> {
    let mut lines = digest.lines().skip_while(|line| !line.starts_with(&format!("  {ticket} ")));
    lines.next().into_iter().chain(lines.take_while(|line| line.starts_with("      "))).collect()
}

#[test]
fn a_night_of_twenty_tickets_is_understood_and_settled_from_the_digest_alone() {
    let world = night();
    let digest = world.say(&["digest"]);
    println!("{digest}");
    let told = [
        ("TICK-3", "1/1 votes · 1 repair(s)"),
        ("TICK-1", "1 file(s) +1 -0"),
        ("TICK-4:", "`verify` failed, and then passed on the same tree"),
        ("TICK-5", "stage `verify` failed (exit 1), and then stage `build` failed (no new commit)"),
        ("TICK-5", "test totals ... FAILED: 100 != 101"),
        ("TICK-5", "Should tax be rounded per line?"),
        ("TICK-6", "It copies the parser instead of calling it"),
        ("TICK-7", "Out of ideas."),
        ("TICK-8", "Which database should it use?"),
        ("TICK-9", "Did you mean the old importer?"),
        ("TICK-10", "stage `sign-off` waits for approval"),
        ("TICK-11", "the change to ci/run"),
        ("TICK-12", "cancelled"),
        ("TICK-13", "the flow ended with commits left"),
        ("TICK-15", "late-agent"),
        ("TICK-16", "Entries outlive their lease"),
        ("TICK-17", "Check the links"),
        ("TICK-20", "a follow-up that TICK-19-r1 added"),
    ];
    told.iter().for_each(|(ticket, part)| assert_has(entry(&digest, ticket).join("\n"), part));
    assert_has(
        world.say(&["digest", "--markdown"]),
        "Escape \\<b\\>names\\</b\\> for @\u{200b}all \\*now\\*",
    );

    let manual =
        include_str!("../../../docs/morning.md").split("$ assize digest\n").nth(1).unwrap();
    let parts = manual.split("```").next().unwrap().split(['\n', '·']);
    parts
        .filter(|it| !it.trim().bytes().all(|it| it.is_ascii_hexdigit()))
        .for_each(|it| assert_has(&digest, it));

    world.dawn();
    for waiting in items(&world.ok(&["digest"])["needs_you"]) {
        let commands = entry(&digest, text(&waiting["ticket"])).pop().unwrap();
        let first =
            commands.split("  or  ").next().unwrap().trim().strip_prefix("assize ").unwrap();
        world.say(&Vec::from_iter(first.split(' ')));
    }
    world.await_rest();
    let after = world.ok(&["digest"]);
    assert_eq!(after["needs_you"], json!([]));
    let tickets = &world.ok(&["show"])["tickets"];
    assert_eq!([&after["landed_total"], &tickets["merged"], &tickets["done"]], [18, 18, 2]);
}

#[test]
fn since_leaves_out_what_landed_and_was_spent_before_but_not_what_still_waits() {
    let world = train(json!({}), &format!("[ $ASSIZE_TICKET_ID != TICK-2 ]\n{COMMIT}"));
    ["merged", "failed"].iter().for_each(|state| _ = world.ticket_ends(state));
    let since = world.events("").len().to_string();
    world.ticket_ends("merged");
    let digest = world.ok(&["digest", "--since", &since]);
    assert_eq!(
        [&digest["landed"][0]["ticket"], &digest["needs_you"][0]["ticket"]],
        ["TICK-3", "TICK-2"]
    );
    assert_eq!([&digest["landed_total"], &digest["spend"]["executions"]], [1, 1]);
    assert_eq!(world.ok(&["spend", "--since", &since])["total"]["executions"], 1);
    assert_eq!(world.ok(&["spend", "--since", "1h"]), world.ok(&["spend"]));
}

#[test]
fn a_stopped_ticket_names_those_that_wait_for_it() {
    let world = train(json!({}), "false");
    world.ticket_ends("failed");
    world.add(&["Then this", "--after", "TICK-1"]);
    world.add(&["And last this", "--after", "TICK-2"]);
    assert_eq!(world.ok(&["digest"])["needs_you"][0]["holds_up"], json!(["TICK-2", "TICK-3"]));
    assert_has(entry(&world.say(&["digest"]), "TICK-1").concat(), "holds up TICK-2");
}
