//! `publish: agent`. The test posts for the agent, so that it can post wrongly too.

use serde_json::{Value, json};

use super::github::{BOT, GitHub};
use super::{APPROVED, CHANGES, DISCLOSURE, FOOTER, FORGED, Site, outage};
use crate::loopback::{Fault, Server};
use crate::world::{assert_has, kill, text, wait_until};

/// Says which marker it was given, and ends with words but no report.
const POSTS: &str = r#"printf %s "$1" >"$OUT/prompt"; env >"$OUT/environment"
mark marker "$(printf %s "$1" | grep -o '<!-- assize-review-run: [0-9A-Za-z-]* -->')"
await go; echo 'My last words.'"#;

fn settings() -> Value {
    json!({ "publish": "agent", "maintainers": ["one"] })
}

/// A site whose agent is at work, and that agent's marker.
fn at_work() -> (Site, String) {
    let site = Site::new(POSTS, settings());
    site.github.with(|github| github.issues.insert(7, vec!["priority:high"]));
    site.labelled();
    let marker = site.await_mark("marker");
    (site, marker)
}

fn body(marker: &str) -> String {
    format!("{DISCLOSURE}\n{marker}\n\nSound.\n\n{APPROVED}")
}

fn key(marker: &str, review: u64) -> String {
    format!("review-provenance-{}-{review}", marker.split(' ').nth(2).unwrap())
}

impl Site {
    fn post(&self, body: &str) -> u64 {
        self.github.with(|github| github.review(1, BOT, "COMMENTED", body))
    }

    fn finish(&self) -> Value {
        self.release("go");
        self.await_ticket(1, "done")
    }

    fn await_body(&self, place: usize, body: &str) {
        wait_until(&format!("review {place} reads {body}"), || {
            self.reviews()[place]["body"] == body
        });
    }

    fn alter(&self, body: &str) {
        self.github.with(|github| github.pull(1).reviews[0]["body"] = body.into());
    }

    fn edits(&self) -> usize {
        self.await_poll();
        self.github.count("PUT")
    }
}

#[test]
fn the_agent_gets_its_marker_and_only_the_token_that_was_granted() {
    let mut site = Site::new(POSTS, settings());
    site.set_up(POSTS, settings(), |config| config["github"]["agent_token_env"] = "GRANTED".into());
    site.labelled();
    assert_has(text(&site.await_ticket(1, "blocked")["block"]["reason"]), "GRANTED is not set");
    site.ok(&["stop"]);
    site.world.environment.push(("GRANTED".into(), "made-up-agent-token".into()));
    site.ok(&["unblock", "TICK-1"]);
    site.await_mark("marker");
    let (prompt, environment) = (site.read("prompt"), site.read("environment"));
    assert_eq!(site.marks("marker").len(), 1);
    assert_has(&prompt, "Write no footer");
    assert!(!prompt.contains("LLM profile:") && !environment.contains(super::github::TOKEN));
    assert_has(&environment, "GITHUB_TOKEN=made-up-agent-token");
    assert_has(&environment, &format!("GITHUB_API_URL={}", site.github.url));
}

#[test]
fn its_own_reviews_get_the_true_footer_after_their_snapshots_and_a_right_one_is_left() {
    let (site, marker) = at_work();
    let half_true = "LLM profile: `made-up` · Model: `acme/large`";
    for footer in ["", FORGED, half_true, FOOTER] {
        site.post(format!("{}\n\n{footer}", body(&marker)).trim());
    }
    assert_eq!(site.finish()["result"]["verdict"], "SHIP");
    (0..4).for_each(|place| site.await_body(place, &format!("{}\n\n{FOOTER}", body(&marker))));
    assert_eq!((site.edits(), site.comments().len(), site.marks("marker").len()), (3, 0, 1));
    let events = site.events("");
    let cause = |event: &Value| events[event["cause"].as_u64().unwrap() as usize - 1].clone();
    let stamped = events.iter().find(|event| event["type"] == "footer_stamped").unwrap();
    let snapshot = cause(&cause(stamped))["data"].take();
    assert_eq!(snapshot["key"], key(&marker, stamped["data"]["review"].as_u64().unwrap()));
    assert_eq!(snapshot["value"]["model"], "acme/large");
}

#[test]
fn a_review_that_is_not_provably_its_own_is_never_edited_and_never_repeated() {
    let (site, marker) = at_work();
    let foreign = "<!-- openhands-review-run: 0a1b -->";
    site.post(&format!("Unmarked.\n\n{CHANGES}\n\n{FORGED}"));
    for markers in
        ["<!-- assize-review-run: other -->", &format!("{marker}\n> {foreign}"), &marker.repeat(2)]
    {
        site.post(&body(markers));
    }
    let before = site.reviews();
    assert_eq!(site.finish()["reason"], "BLOCK verdict");
    site.await_poll();
    assert_eq!(
        (site.reviews(), site.writes()),
        (before, vec!["DELETE issues/1/labels/assize-review".into()])
    );
    assert!(site.events("kv_recorded").is_empty());
}

#[test]
fn a_pending_foreign_or_old_review_is_left_and_the_last_words_go_out_as_one_comment() {
    let (site, marker) = at_work();
    for (field, value) in [
        ("state", json!("PENDING")),
        ("user", json!({ "login": "one" })),
        ("user", Value::Null),
        ("commit_id", json!("old")),
    ] {
        site.post(&body(&marker));
        site.github.with(|github| github.pull(1).reviews.last_mut().unwrap()[field] = value);
    }
    site.github.fail("POST /comments", 1, Fault::LoseReply);
    assert_has(text(&site.finish()["reason"]), "posted no review");
    let comments = site.comments();
    assert_eq!(
        (comments.len(), site.edits(), site.github.count("POST /requested_reviewers")),
        (1, 0, 0)
    );
    assert!(comments[0].ends_with(&format!(
        "My last words.\n\n_This comment was posted by an AI agent (Assize)._\n\n{FOOTER}"
    )));
}

#[test]
fn a_failed_lookup_or_fallback_keeps_the_ticket_open_until_it_works() {
    for pattern in ["GET /reviews", "POST /comments"] {
        let (site, _) = at_work();
        site.github.fail(pattern, usize::MAX, outage());
        site.release("go");
        site.await_event("errand_failed");
        assert_eq!(site.show("TICK-1")["state"], "claimed");
        site.github.mend();
        site.await_ticket(1, "done");
        assert_eq!(site.comments().len(), 1);
    }
}

#[test]
fn two_installations_on_one_account_and_head_each_stamp_only_their_own() {
    let (site, marker) = at_work();
    let other = Site::new(POSTS, settings());
    other.set_up(POSTS, json!({ "publish": "agent" }), |config| {
        config["github"]["api_url"] = site.github.url.clone().into();
        config["agent"]["targets"]["reader"]["model"] = "acme/small".into();
    });
    other.daemon_pid();
    let its_marker = other.await_mark("marker");
    assert_ne!(marker, its_marker);
    site.post(&body(&marker));
    site.post(&body(&its_marker));
    site.finish();
    other.finish();
    site.await_body(0, &format!("{}\n\n{FOOTER}", body(&marker)));
    site.await_body(1, &format!("{}\n\n{}", body(&its_marker), FOOTER.replace("large", "small")));
    assert_eq!(site.edits(), 2);
}

#[test]
fn a_footer_outlasts_edits_to_the_target_and_is_restored_when_altered() {
    let (site, marker) = at_work();
    site.post(&body(&marker));
    site.set_up(POSTS, settings(), |config| {
        config["agent"]["targets"]["reader"]["model"] = "edited".into()
    });
    site.finish();
    let stamped = format!("{}\n\n{FOOTER}", body(&marker));
    site.await_body(0, &stamped);
    assert_eq!(site.edits(), 1);
    site.ok(&["stop"]);
    site.alter(&stamped.replace("reader", "made-up"));
    site.daemon_pid();
    site.await_body(0, &stamped);
    assert_eq!((site.edits(), site.events("kv_recorded").len()), (2, 1));
}

#[test]
fn a_failed_stamp_is_logged_and_retried_and_holds_up_nothing() {
    let (site, marker) = at_work();
    let first = site.post(&body(&marker));
    site.post(&format!("{}\n\n{FORGED}", body(&marker)));
    site.github.fail(&format!("PUT /{first}"), usize::MAX, outage());
    site.finish();
    let stamped = format!("{}\n\n{FOOTER}", body(&marker));
    site.await_body(1, &stamped);
    assert_eq!(
        (site.field("requested_reviewers"), site.field("labels")),
        (json!([{ "login": "one" }]), json!([]))
    );
    site.await_event("errand_failed");
    let trace = std::fs::read_to_string(site.state_dir().join("daemon.log")).unwrap();
    let line = trace.lines().find(|line| line.contains("llm_provenance_error")).unwrap();
    let logged: Value = serde_json::from_str(line).unwrap();
    assert_eq!((&logged["repository"], &logged["pr"]), (&json!("team/app"), &json!(1)));
    assert_has(text(&logged["llm_provenance_error"]), "502");

    site.set_up(POSTS, settings(), |config| {
        config["agent"]["targets"]["reader"]["model"] = "edited".into()
    });
    kill(site.daemon_pid());
    site.github.mend();
    site.daemon_pid();
    site.await_body(0, &stamped);
}

#[test]
fn the_first_snapshot_wins_even_an_unknown_one_and_without_a_valid_one_there_is_no_edit() {
    let (site, marker) = at_work();
    let (forged, mark) =
        (format!("{}\n\n{FORGED}", body(&marker)), marker.split(' ').nth(2).unwrap());
    let snapshot = |id, profile, model| {
        json!({ "conversation_id": id, "profile": profile, "model": model }).to_string()
    };
    let firsts = [
        snapshot(mark, "first", "writer"),
        snapshot(mark, "unknown", "unknown"),
        snapshot("other", "a", "b"),
        snapshot(mark, "", "b"),
    ];
    for first in firsts {
        let key = key(&marker, site.post(&forged));
        site.ok(&["kv", "set", &key, &first]);
        site.refused("conflict", &["kv", "set", &key, &snapshot(mark, "second", "writer")]);
    }
    site.github.fail("PUT", 1, Fault::LoseReply);
    site.finish();
    site.await_body(0, &format!("{}\n\nLLM profile: `first` · Model: `writer`", body(&marker)));
    site.await_body(1, &format!("{}\n\nLLM profile: `unknown` · Model: `unknown`", body(&marker)));
    wait_until("both stamps are on record", || site.events("footer_stamped").len() == 2);
    assert_eq!((site.edits(), site.events("kv_recorded").len()), (2, 4));
    assert!(site.reviews()[2..].iter().all(|review| review["body"] == forged));
}

#[test]
fn what_a_crashed_or_cancelled_agent_posted_is_stamped_and_hands_nothing_off() {
    for cancels in [false, true] {
        let site = Site::new(&format!("{POSTS}; exit 1"), settings());
        site.github.with(|github| github.issues.insert(7, vec!["priority:high"]));
        site.labelled();
        let marker = site.await_mark("marker");
        site.post(&format!("{}\n\n{FORGED}", body(&marker)));
        if cancels {
            drop(site.ok(&["cancel", "TICK-1"]))
        } else {
            site.release("go")
        }
        site.await_ticket(1, if cancels { "ready" } else { "blocked" });
        site.await_body(0, &format!("{}\n\n{FOOTER}", body(&marker)));
        assert_eq!(site.github.count("POST"), 0);
    }
}

#[test]
fn an_unmarked_approval_above_a_footer_hands_off() {
    let (site, _) = at_work();
    site.post(&format!("{}\n\n{FORGED}", body("")));
    site.finish();
    assert_eq!(
        site.writes(),
        ["POST pulls/1/requested_reviewers", "DELETE issues/1/labels/assize-review"]
    );
}

#[test]
fn where_nothing_is_known_only_a_forged_footer_is_touched() {
    // It refuses every request, so it never says which profile or model it has.
    let (site, server) = (Site::new(POSTS, settings()), Server::start(GitHub::default()));
    site.set_up(POSTS, settings(), |config| {
        config["agent"]["targets"]["reader"] = json!({ "driver": "openhands", "url": server.url });
    });
    site.labelled();
    site.await_ticket(1, "blocked");
    let mark = site.events("errand_queued")[1]["data"]["mark"].take();
    let bare = body(&format!("<!-- assize-review-run: {} -->", text(&mark)));
    site.post(&bare);
    assert_eq!((site.edits(), site.events("kv_recorded").len()), (0, 0));
    site.alter(&format!("{bare}\n\n{FORGED}"));
    site.await_body(0, &format!("{bare}\n\nLLM profile: `unknown` · Model: `unknown`"));
}
