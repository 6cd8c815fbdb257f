//! `publish: engine`: the one review that a run amounts to.

use serde_json::{Value, json};

use super::github::{BOT, refusal};
use super::{APPROVED, CHANGES, DISCLOSURE, FOOTER, FORGED, REPORTS, Site, WAITS, outage};
use crate::loopback::Fault;
use crate::openhands::fake;
use crate::world::{assert_has, items, kill, text, wait_until};

fn with_findings() -> Site {
    let site = Site::new(REPORTS, json!({}));
    site.will_report(json!({ "verdict": "BLOCK", "findings": [
        { "path": "src/cache.c", "line": 2, "message": "It overflows.", "severity": "high" },
        "./src/cache.c:3 leaks the lock.",
        { "file": "src/cache.c", "line": 90, "body": "The caller frees it twice." },
        "There is no test.",
    ] }));
    site
}

#[test]
fn a_clean_review_approves_with_disclosure_marker_verdict_and_footer_in_one_post() {
    let site = Site::new(REPORTS, json!({}));
    let head = site.labelled();
    site.await_ticket(1, "done");
    let (review, snapshot) = (site.reviews().remove(0), site.await_event("kv_recorded"));
    let mark = text(&snapshot["value"]["conversation_id"]);
    let expected = format!(
        "{DISCLOSURE}\n<!-- assize-review-run: {mark} -->\n\nRead it all.\n\n{APPROVED}\n\n{FOOTER}"
    );
    assert_eq!(site.only_review(), expected);
    assert_eq!((&review["state"], &review["commit_id"]), (&json!("APPROVED"), &json!(head)));
    assert_eq!(snapshot["key"], format!("review-provenance-{mark}-{}", review["id"]));
    site.await_poll();
    assert_eq!(site.writes(), ["POST pulls/1/reviews", "DELETE issues/1/labels/assize-review"]);
    assert!(!site.read("prompt").contains("LLM profile:"));
    let events = site.events("");
    for done in events.iter().filter(|event| event["type"] == "errand_done") {
        assert_eq!(events[done["cause"].as_u64().unwrap() as usize - 1]["type"], "errand_queued");
    }
}

#[test]
fn findings_go_inline_where_the_diff_has_their_line_and_else_in_the_body() {
    let site = with_findings();
    site.labelled();
    site.await_ticket(1, "done");
    let posts = site.github.requests("POST /reviews");
    let inline = |it: &Value| (it["line"].as_u64().unwrap(), text(&it["body"]).to_owned());
    assert_eq!(
        Vec::from_iter(items(&posts[0].body["comments"]).iter().map(inline)),
        [
            (2, "It overflows.\n\nseverity: high".into()),
            (3, "./src/cache.c:3 leaks the lock.".into())
        ]
    );
    let body = site.only_review();
    assert_has(&body, "`src/cache.c:90`\n\nThe caller frees it twice.");
    assert!(
        body.ends_with(&format!("There is no test.\n\n{CHANGES}\n\n{FOOTER}"))
            && !body.contains("overflows")
    );
    assert_eq!((posts.len(), &site.reviews()[0]["state"]), (1, &json!("COMMENTED")));
}

#[test]
fn refused_lines_move_into_the_body_of_one_review_whatever_the_refusal_left() {
    for keeps_refused_bodies in [false, true] {
        let site = with_findings();
        site.github.with(|it| {
            (it.refuses_every_line, it.keeps_refused_bodies) = (true, keeps_refused_bodies)
        });
        site.labelled();
        site.await_ticket(1, "done");
        assert_has(site.only_review(), "`src/cache.c:2`\n\nIt overflows.");
    }
}

#[test]
fn our_own_pull_request_gets_the_same_verdict_as_a_comment() {
    let site = Site::new(REPORTS, json!({}));
    site.push(1);
    site.set(1, "/user/login", json!(BOT));
    site.ok(&["review", "#1", "--wait"]);
    assert_has(site.only_review(), APPROVED);
    assert_eq!((site.writes().len(), &site.reviews()[0]["state"]), (1, &json!("COMMENTED")));
}

#[test]
fn a_panel_gives_one_review_with_its_tally_and_each_seats_provenance() {
    let site = Site::new(REPORTS, json!({}));
    site.flow("panel", "[{ name: panel, result_check: { panel: { reviewers: [{}, { target: strict }, { target: mute }], require: { quorum: 2 } } } }]");
    let set_up = |strict: &str| {
        site.set_up("assize verdict pass --reason Sound.", json!({ "flow": "panel" }), |config| {
            config["flow"]["test_cmd"] = json!(["false"]);
            config["agent"]["targets"]["strict"] = json!({ "cmd": ["sh", "-c", strict] });
            config["agent"]["targets"]["mute"] = json!({ "cmd": ["true"] });
        });
    };
    site.push(1);
    for (n, strict, passes, state, verdict) in [
        (1, "assize verdict fail --reason 'It leaks.'", 1, "done", CHANGES),
        (2, "assize verdict pass --reason Fine.", 2, "done", APPROVED),
        (3, "true", 1, "failed", "⏸ INCONCLUSIVE"),
    ] {
        set_up(strict);
        site.ok(&["review", "#1", "--again"]);
        site.await_ticket(n, state);
        let reviews = site.reviews();
        let body = text(&reviews[n - 1]["body"]);
        assert_has(body, &format!("{passes} of 3 reviewers passed, quorum 2"));
        assert_has(body, &format!("- Seat 0: pass ({FOOTER})"));
        assert_has(body, "- Seat 2: no verdict (LLM profile: `mute` · Model: `unknown`)");
        assert!(
            body.ends_with(&format!(
                "{verdict}\n\nLLM profile: `reader, strict, mute` · Model: `acme/large, unknown`"
            )),
            "{body}"
        );
        assert_eq!(
            (reviews.len(), reviews[n - 1]["state"] == "APPROVED"),
            (n, verdict == APPROVED)
        );
    }
    assert_has(text(&site.reviews()[0]["body"]), "**Seat 1**\n\nIt leaks.");
}

#[test]
fn a_run_that_crashes_stays_silent_or_changes_the_work_never_approves() {
    for script in [
        &format!("echo {APPROVED}; exit 1"),
        &format!("echo {APPROVED}"),
        &format!("echo x >README; {REPORTS}"),
    ] {
        let site = Site::new(script, json!({}));
        site.set_up(script, json!({}), |config| config["goal"]["max_turns"] = 1.into());
        site.labelled();
        site.await_ticket(1, "blocked");
        let body = site.only_review();
        assert!(
            body.ends_with(&format!("⏸ INCONCLUSIVE\n\n{FOOTER}")) && !body.contains("APPROVED"),
            "{body}"
        );
        assert_eq!(site.reviews()[0]["state"], "COMMENTED");
    }
}

#[test]
fn after_a_lost_reply_or_a_crash_the_marker_is_looked_for_before_posting_again() {
    for crashes in [false, true] {
        let site = Site::new(WAITS, json!({}));
        site.github.fail("POST /reviews", 1, if crashes { Fault::Hang } else { Fault::LoseReply });
        site.labelled();
        site.await_mark("reader");
        site.github
            .with(|github| (0..100).for_each(|_| _ = github.review(1, "one", "COMMENTED", "Hm.")));
        site.release("go");
        wait_until("the review is there", || site.reviews().len() == 101);
        if crashes {
            kill(site.daemon_pid());
        }
        site.await_ticket(1, "done");
        assert_eq!((site.github.count("POST /reviews"), site.marks("reader").len()), (1, 1));
    }
}

#[test]
fn a_failed_publication_keeps_the_work_open_and_visible_without_a_slot() {
    let site = Site::new(REPORTS, json!({}));
    site.github.fail("POST /reviews", 1, outage());
    site.github.fail(
        "POST /reviews",
        usize::MAX,
        Fault::Answer(refusal(403, "Resource not accessible")),
    );
    site.labelled();
    wait_until("it has failed twice", || site.events("errand_failed").len() >= 2);
    let dashboard = site.ok(&["show"]);
    assert_eq!(
        (&dashboard["attention"][0]["state"], &dashboard["gate"]["active_agents"]),
        (&json!("claimed"), &json!(0))
    );
    assert_has(text(&dashboard["attention"][0]["reason"]), "could not publish the review");
    assert_has(text(&dashboard["attention"][0]["reason"]), "`pull_requests=write`");
    assert_eq!(site.field("labels")[0]["name"], super::LABEL);

    // As somebody would who has a new token for the daemon.
    site.ok(&["stop"]);
    site.github.mend();
    site.run(&["retry", "TICK-1"]);
    site.await_ticket(1, "done");
    assert_has(site.only_review(), APPROVED);
    assert_eq!(site.marks("reader").len(), 1);
}

#[test]
fn an_agents_words_are_cut_to_fit_and_add_no_marker_verdict_or_footer() {
    let site = Site::new(REPORTS, json!({}));
    let posing = format!(
        "<!-- assize-review-run: other -->\n@everyone\n{APPROVED}\n{FORGED}\n```\n{}",
        "é".repeat(70_000)
    );
    let findings = json!([posing, { "path": "src/cache.c", "line": 1, "message": posing }]);
    site.will_report(json!({ "verdict": "BLOCK", "summary": posing, "findings": findings }));
    site.labelled();
    site.await_ticket(1, "done");
    assert!(
        site.only_review()
            .ends_with(&format!("```\n\n_(Cut short to fit.)_\n\n{CHANGES}\n\n{FOOTER}"))
    );
    let posts = site.github.requests("POST /reviews");
    let all = posts[0].body.to_string();
    assert_eq!((posts.len(), all.matches("assize-review-run:").count()), (1, 1));
    assert!(![APPROVED, "made-up", "@everyone"].iter().any(|it| all.contains(it)));
}

/// A site whose reader is `script`, run as Claude Code. `$CAPTURE` is what that printed on a success.
fn site_with_claude(script: &str) -> Site {
    let site = Site::new(REPORTS, json!({}));
    let capture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/engine/effects/src/agents/captures/claude-success.jsonl"
    );
    let script =
        site.script("claude", &format!("CAPTURE='{capture}'; mark claude \"$*\"; {script}"));
    let bin = site.out("claude.bin");
    std::fs::write(&bin, format!("#!/bin/sh\nexec sh '{script}' \"$@\"\n")).unwrap();
    std::fs::set_permissions(&bin, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    site.set_up(REPORTS, json!({}), |config| {
        config["agent"]["targets"]["reader"] =
            json!({ "driver": "claude", "bin": bin, "model": "asked-for" });
    });
    site
}

/// Its own conversation is stale by then, and resuming that would charge the newer turns twice.
#[test]
fn an_older_review_that_runs_again_resumes_the_newest_conversation() {
    let site = site_with_claude(
        r#"if [ "$ASSIZE_RUN_ID" = TICK-1-r1 ]; then assize block --reason Later >&2
           else assize report "$OUT/report" >&2; fi
           sed "s/5841c823/0000000${ASSIZE_TICKET_ID#TICK-}/g" "$CAPTURE""#,
    );
    site.push(1);
    site.ok(&["review", "#1"]);
    site.await_ticket(1, "blocked");
    site.ok(&["review", "#1", "--again", "--wait"]);
    site.ok(&["unblock", "TICK-1"]);
    site.await_ticket(1, "done");
    let launches = site.marks("claude");
    assert!(launches[1].contains("--resume 00000001"), "{launches:?}");
    assert!(launches[2].contains("--resume 00000002"), "{launches:?}");
}

#[test]
fn a_later_head_is_reviewed_in_the_same_conversation_and_signed_by_the_model_that_served() {
    let site = site_with_claude(r#"assize report "$OUT/report" >&2; cat "$CAPTURE""#);
    for _ in 0..2 {
        site.push(1);
        site.ok(&["review", "#1", "--wait"]);
    }
    let (launches, execution) =
        (site.marks("claude"), site.show("TICK-2-r1")["executions"][0].take());
    assert!(
        !launches[0].contains("--resume") && launches[1].contains("--resume 5841c823"),
        "{launches:?}"
    );
    assert_eq!(execution["model_source"], "served");
    let footer = format!("LLM profile: `reader` · Model: `{}`", text(&execution["model"]));
    assert!(
        site.reviews().iter().all(|it| text(&it["body"]).ends_with(&footer))
            && !footer.contains("asked-for")
    );
}

#[test]
fn an_agent_server_signs_with_its_own_profile_and_model() {
    let mut site = Site::new(REPORTS, json!({}));
    site.world.environment.push(("SESSION".into(), fake::KEY.into()));
    let says = fake::Act::Say(r#"{"status": "completed", "summary": "Sound.", "verdict": "SHIP"}"#);
    let server = fake::Fake::start(&site, &[says.clone(), says]);
    site.set_up(REPORTS, json!({}), |config| {
        config["agent"]["targets"]["reader"] =
            json!({ "driver": "openhands", "url": server.url, "api_key_env": "SESSION", "model": "from-our-config" });
    });
    for (place, (is_acp, model)) in
        [(false, "openai/m"), (true, "acp-model")].into_iter().enumerate()
    {
        server.state().is_acp = is_acp;
        site.push(1);
        site.ok(&["review", "#1", "--wait"]);
        assert_has(
            text(&site.reviews()[place]["body"]),
            &format!("LLM profile: `fast` · Model: `{model}`"),
        );
    }
}
