//! `review` for a local branch, and config that cannot work.

use serde_json::json;

use super::{REPORTS, Site};
use crate::world::{World, assert_has, text};

fn with_a_branch(script: &str) -> (World, String) {
    let world = World::new();
    world.git("switch -qc widen");
    world.write("cache.c", "wide\n");
    world.commit("Widen");
    let head = world.git("rev-parse HEAD");
    world.git("switch -q main");
    world.configure(json!({}), &[("reader", script)]);
    (world, head)
}

#[test]
fn a_local_branch_is_reviewed_at_its_commit_and_nothing_lands() {
    let report = json!({ "status": "completed", "summary": "Too wide.", "verdict": "BLOCK", "findings": ["cache.c:1 overflows"] });
    let (world, head) = with_a_branch(&format!(
        "mark head $(git rev-parse HEAD); echo '{report}' | assize report -"
    ));
    let output = world.run(&["review", "widen", "--wait"]);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_has(String::from_utf8_lossy(&output.stdout), "cache.c:1 overflows");
    let ticket = world.show("TICK-1");
    assert_eq!((&ticket["state"], &ticket["result"]["verdict"]), (&json!("done"), &json!("BLOCK")));
    assert_eq!(world.marks("head"), [head]);
    assert_eq!(world.git("log --format=%s main"), "First");
    assert_has(world.refused("not_found", &["review", "nowhere"]), "names no commit");
    assert_has(world.refused("not_found", &["review", "team/app#1"]), "github.repositories");
}

#[test]
fn a_panel_can_review_the_branch_that_is_checked_out() {
    let (world, _) = with_a_branch("assize verdict pass --reason Sound");
    world.flow("panel", "[{ name: panel, result_check: { panel: { reviewers: [{}, {}] } } }]");
    world.daemon_pid();
    world.git("switch -q widen");
    let ticket = world.ok(&["review", "--flow", "panel", "--wait"])["ticket"].take();
    assert_eq!(ticket["state"], "done");
    assert_has(text(&ticket["name"]), "Review widen at ");
    assert_has(world.refused("invalid_arguments", &["review", "--flow", "default"]), "would land");
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_next_step() {
    let site = Site::new(REPORTS, json!({}));
    site.flow("panel", "[{ name: panel, result_check: { panel: { reviewers: [{}] } } }]");
    for (pointer, value, complaint) in [
        ("repositories", json!([{ "name": "team" }]), "write it like `owner/repo`"),
        ("repositories", json!([{ "name": "team/.." }]), "write it like `owner/repo`"),
        ("repositories", json!([{ "name": "a/b" }, { "name": "A/B" }]), "listed twice"),
        (
            "repositories",
            json!([{ "name": "a/b", "flow": "pr-reveiw" }]),
            "did you mean `pr-review`",
        ),
        ("repositories", json!([{ "name": "a/b", "flow": "goal" }]), "would sync or land"),
        (
            "repositories",
            json!([{ "name": "a/b", "flow": "panel", "publish": "agent" }]),
            "publish: engine",
        ),
        (
            "repositories",
            json!([{ "name": "a/b", "remote": "https://x:hunter2@127.0.0.1/b" }]),
            "no user or password",
        ),
        ("token_env", json!("pasted-hunter2"), "the name of an environment variable"),
    ] {
        site.set_up(REPORTS, json!({}), |config| config["github"][pointer] = value);
        let message = site.refused("invalid_arguments", &["daemon"]);
        assert_has(&message, complaint);
        assert!(!message.contains("hunter2"), "{message}");
    }
    site.set_up(REPORTS, json!({}), |_| {});
    site.flow(
        "late",
        "[{ name: open, action: { builtin: pull_request } }, { name: after, action: agent }]",
    );
    assert_has(site.refused("invalid_arguments", &["daemon"]), "must be the last stage");
}
