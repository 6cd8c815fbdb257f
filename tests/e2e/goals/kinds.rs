//! Which tickets are reviews.

use serde_json::json;

use crate::world::{World, assert_has};

const REVIEWS: &[(&str, &str)] = &[
    ("Independent read-only review of the queue", "Do not edit, commit or push.\nSHIP or BLOCK?"),
    ("Review the retry logic", "Give a verdict."),
    ("Review PR #18", "Return strict SHIP or BLOCK with file and line."),
    ("Audit the parser", "Read-only. Reply with SHIP/BLOCK."),
    ("Release gate", "This is a read-only review. End with a verdict."),
    ("Security review of the login form", "Make no changes. We need your verdict by Friday."),
    ("Is 2.4 ready?", "Look through the branch without editing it, and answer SHIP or BLOCK."),
    ("Re-review the fix", "Change nothing and give your verdict.\n```\nfix: add a lock\n```"),
    ("Review the cache", "Commit: 41c9e07\nCommit 41c9e07 adds expiry.\nVerdict: SHIP or BLOCK"),
    ("Review the pool", "Do not:\n- edit files\n- push the branch\n\nReturn SHIP or BLOCK."),
    ("Review the pool", "Do not edit files, comment,\npush tags or deploy. Return SHIP or BLOCK."),
    ("Review the importer", "No edits, commit or push. Say whether to approve or reject it."),
    ("Merge readiness review", "Read only.\n\n1. Run the tests\n2. Give a go/no-go answer"),
    ("Review the answer", "The author wrote:\n> Fix the leak first.\n\nGive one verdict."),
    (
        "Final review",
        "Don’t modify anything. Write a verdict, and report what must be fixed if any.",
    ),
    ("Verify the migration", "Never edit, commit, or open a PR. Conclude with SHIP or BLOCK."),
];

const WORK: &[(&str, &str)] = &[
    ("Fix the review findings", "The verdict was BLOCK. Get it to SHIP."),
    ("Address review comments", "Return SHIP or BLOCK when you are done."),
    ("Speed up the importer", "Then open a PR for review."),
    ("Explain the scheduler", "Do not edit, commit or push."),
    ("Audit the licences", "Make no changes, and write up your findings."),
    ("Review the parser and fix what you find", "Give a verdict."),
    ("Review the parser, fixing any bugs", "Give a verdict."),
    ("Review the parser", "Whatever is broken should be fixed. Give a verdict."),
    ("Review the logging and clean it up", "End with a verdict."),
    ("Review the pool", "Do not edit the tests, but fix the code. SHIP or BLOCK."),
    ("Review the pool", "Don't worry about style, fix what is broken. Give a verdict."),
    ("Review the pool", "Do not touch the tests, fix the leak and answer SHIP or BLOCK."),
    ("Review the pool", "Do not stop at reading, fix leaks or races. Give a verdict."),
    ("Review the pool", "1. Read it\n2. Repair every leak\n3. Return SHIP or BLOCK"),
    ("Review the pool", "Do not touch the tests\nFix the leak\nGive a verdict"),
    ("Add a read-only review mode", "It returns SHIP or BLOCK as its verdict."),
    ("Review page shows the wrong verdict", "It says SHIP where the API says BLOCK."),
    ("Audit log drops the verdict field", "Seen on the read-only replica."),
    ("Read-only users cannot see a review's verdict", "Return the verdict from the API too."),
    ("Review endpoint should return a verdict", "Today it returns null."),
    ("Evaluate verdict expressions lazily", "Do not change the public API."),
    ("Mend the blockers", "- Repair each one\n- Return the pushed commit"),
    ("Fix: crash in the review tool", "Give a verdict on the old workaround too."),
    ("Review", ""),
];

fn assert_all_are(kind: &str, tickets: &[(&str, &str)]) {
    let world = World::for_goals(json!({}), &[("worker", "")]);
    let kind_of = |(title, body): &(&str, &str)| {
        world.show(&world.add(&[title, &format!("--body={body}"), "--hold"]))["kind"].take()
    };
    let others: Vec<_> = tickets.iter().filter(|ticket| kind_of(ticket) != kind).collect();
    assert!(others.is_empty(), "not taken for {kind}: {others:#?}");
}

#[test]
fn a_read_only_request_for_a_verdict_is_a_review() {
    assert_all_are("review", REVIEWS);
}

#[test]
fn a_ticket_that_asks_for_a_change_or_for_no_verdict_is_implementation() {
    assert_all_are("implementation", WORK);
}

#[test]
fn a_stated_kind_outranks_the_words_and_a_stated_review_is_a_goal() {
    let world = World::for_goals(json!({}), &[("worker", "")]);
    let review = world.show(&world.add(&["Fix the cache", "--kind", "review", "--hold"]));
    assert_eq!((&review["kind"], &review["flow"]), (&json!("review"), &json!("goal")));
    let work = world.add_review(&["--kind", "implementation", "--hold"]);
    assert_eq!(world.show(&work)["kind"], "implementation");
}

#[test]
fn a_kind_is_decided_once_whatever_is_edited_or_said_later() {
    let world = World::for_goals(json!({}), &[("worker", "")]);
    let (review, work) = (world.add_review(&["--hold"]), world.add_goal(&["--hold"]));
    world.ok(&["edit", &review, "--body", "Fix the cache."]);
    world.ok(&["comment", &work, "Read-only review, please. Answer SHIP or BLOCK."]);
    assert_eq!(world.show(&review)["kind"], "review");
    assert_eq!(world.show(&work)["kind"], "implementation");

    let post = |kind| world.write("t.md", &format!("---\nname: Cache\nkind: {kind}\n---\nLook.\n"));
    post("review");
    world.ok(&["post", "t.md", "--hold"]);
    post("implementation");
    assert_has(world.refused("invalid_arguments", &["post", "t.md"]), "a kind never changes");
}

#[test]
fn an_inferred_review_is_not_handed_to_a_builder() {
    let world = World::for_goals(json!({}), &[("worker", "")]);
    let flow =
        || world.show(&world.add(&[REVIEWS[0].0, "--body", REVIEWS[0].1, "--hold"]))["flow"].take();
    assert_eq!(flow(), "goal");
    world.flow("default", "stages: [{ name: work, action: agent, result_check: goal }]");
    assert_eq!(flow(), "default");
}
