//! Passing a reviewed pull request on to a maintainer.

use serde_json::{Value, json};

use super::{REPORTS, Site};
use crate::loopback::Fault;
use crate::world::{assert_has, text, wait_until};

fn site(roster: Value) -> Site {
    let site = Site::new(REPORTS, json!({ "maintainers": roster }));
    site.github.with(|github| github.issues.insert(7, vec!["bug", "Priority:Medium"]));
    site
}

fn asked(site: &Site) -> Vec<String> {
    let requests = site.github.requests("POST /requested_reviewers");
    requests.iter().map(|request| text(&request.body["reviewers"][0]).into()).collect()
}

#[test]
fn the_maintainer_who_knows_the_files_is_asked_once_and_then_the_label_goes() {
    let site = site(json!(["author", "one", "two", "three"]));
    site.github.with(|github| github.committers = vec!["author", "author", "two", "one"]);
    site.github.fail("POST /requested_reviewers", 1, Fault::LoseReply);
    site.labelled();
    site.await_ticket(1, "done");
    site.github.with(|github| github.review(1, "two", "COMMENTED", "Looking."));
    site.await_poll();
    assert_eq!(asked(&site), ["two"]);
    assert_eq!(
        site.writes(),
        [
            "POST pulls/1/reviews",
            "POST pulls/1/requested_reviewers",
            "DELETE issues/1/labels/assize-review"
        ]
    );
}

#[test]
fn a_tie_goes_to_the_lightest_load_and_then_by_the_roster() {
    let site = site(json!(["nobody", "one", "three", "two"]));
    site.github.with(|github| github.loads = [("one", 4), ("two", 1), ("three", 1)].into());
    site.will_report(json!({ "verdict": "SHIP", "maintainer_decision": true }));
    site.labelled();
    site.await_ticket(1, "done");
    assert_eq!(asked(&site), ["three"]);
    assert_has(site.only_review(), "\n\n🛑 MAINTAINER DECISION REQUIRED\n\n");
    assert_eq!(site.reviews()[0]["state"], "COMMENTED");
    assert_eq!(
        site.github.requests("GET /search/issues")[1].query["q"],
        "is:pr is:open org:team review-requested:one"
    );
}

#[test]
fn nobody_is_asked_without_a_pressing_issue_or_an_approval_or_when_one_has_it() {
    let site = site(json!(["one", "two"]));
    site.github.with(|github| github.issues.insert(8, vec!["priority:low"]));
    site.push(1);
    let review = || site.run(&["review", "#1", "--again", "--wait"]);
    site.set(1, "/body", json!("Fixes #8, closes #404, and see #7"));
    review();
    site.set(1, "/body", json!("Fixes #7"));
    site.will_report(json!({ "verdict": "BLOCK", "findings": ["It leaks."] }));
    review();
    site.will_report(json!({ "verdict": "SHIP" }));
    site.github.with(|github| github.review(1, "two", "APPROVED", ""));
    review();
    assert_eq!((site.github.count("POST /reviews"), asked(&site).len()), (3, 0));
}

#[test]
fn a_head_that_moves_before_the_hand_off_stops_it_and_keeps_the_label() {
    let site = site(json!(["one"]));
    site.github.fail("GET /issues/7", usize::MAX, super::outage());
    site.labelled();
    site.await_event("errand_failed");
    // Its checks keep the new head from a review of its own.
    site.github.with(|github| {
        github
            .statuses
            .insert("b".repeat(40), vec![json!({ "context": "lint", "state": "pending" })]);
        github.pull(1).fields["head"]["sha"] = "b".repeat(40).into();
    });
    site.github.mend();
    site.await_ticket(1, "done");
    assert_eq!(site.writes(), ["POST pulls/1/reviews"]);
}

#[test]
fn a_roster_that_cannot_be_asked_gets_one_notice() {
    for roster in ["author", "nobody"] {
        let site = site(json!([roster]));
        site.labelled();
        site.await_ticket(1, "done");
        wait_until("the notice is there", || !site.comments().is_empty());
        site.await_poll();
        assert_eq!((site.comments().len(), site.field("labels")), (1, json!([])));
        assert_has(&site.comments()[0], "no AI was used to generate this comment");
    }
}
