//! How a report gets in: by `assize report`, or as the last object that a worker prints.

use serde_json::json;

use super::{REJECTED, REPORT, blocking_review, comments, completed, metadata};
use crate::world::{World, assert_has, kill};

#[test]
fn a_malformed_or_oversized_report_is_refused_with_the_complaint_and_may_be_sent_again() {
    let script = format!(
        r#"for bad in "$OUT"/bad.*; do assize report - <"$bad" 2>"$bad.said" || mark refused; done
{REPORT}"#
    );
    let world = World::with_worker(&script, &[completed("SHIP")]);
    let nested = format!("{}{}", "[".repeat(70), "]".repeat(70));
    let cases = [
        (String::new(), "not JSON"),
        ("All done!".into(), "not JSON"),
        ("[]".into(), "must be a JSON object"),
        (r#"{"status": "done", "summary": ""}"#.into(), "`status` must be \"completed\""),
        (r#"{"status": "completed"}"#.into(), "`summary` must be a string, but is missing"),
        (r#"{"verdict": "SHIP or BLOCK"}"#.into(), "`verdict` must be"),
        (r#"{"findings": "none"}"#.into(), "`findings` must be a list"),
        (format!(r#"{{"status": "completed", "summary": "", "findings": {nested}}}"#), "64"),
        (completed(&"x".repeat(1 << 20)).to_string(), "1 MiB"),
    ];
    for (n, (report, _)) in cases.iter().enumerate() {
        std::fs::write(world.out(&format!("bad.{n}")), report).unwrap();
    }
    let ticket = world.await_state(&world.add_review(&[]), "done");
    assert_eq!(world.marks("refused").len(), cases.len());
    for (n, (_, complaint)) in cases.iter().enumerate() {
        assert_has(world.read(&format!("bad.{n}.said")), complaint);
    }
    assert_eq!(metadata(&ticket)["goal_turn"], 1);
    assert_eq!(world.events("turn_reported").len(), 1);
}

#[test]
fn the_largest_report_still_reaches_a_judge_with_its_summary() {
    let mut report = completed("The summary survives.");
    report["artifacts"] = json!(["x".repeat((1 << 20) - 100)]);
    let world = World::with_worker(REPORT, std::slice::from_ref(&report));
    assert_eq!(world.await_state(&world.add_goal(&[]), "done")["result"]["report"], report);
    assert_has(world.read("judge.1"), "The summary survives.");
    assert_has(world.read("judge.1"), "`assize brief` has all of it");
}

#[test]
fn the_last_report_sent_stands_whatever_is_printed_and_however_the_worker_ends() {
    let script = format!(r#"{REPORT}; assize report "$OUT/report.2"; cat "$OUT/report.1"; exit 1"#);
    let world = World::with_worker(&script, &[completed("SHIP"), blocking_review()]);
    let ticket = world.await_state(&world.add_review(&[]), "done");
    assert_eq!(ticket["result"]["report"], blocking_review());
    assert_eq!(world.launches("worker"), 1);
}

#[test]
fn without_a_report_the_last_json_object_printed_counts() {
    let script = r#"echo 'A draft {in braces}:'; cat "$OUT/report.1"
printf '\n```json\n'; cat "$OUT/report.2"; printf '\n```\nThat is all.\n'; cat "$OUT/report.1" >&2"#;
    let world = World::with_worker(script, &[completed("SHIP"), blocking_review()]);
    let ticket = world.await_state(&world.add_review(&[]), "done");
    assert_eq!(ticket["result"]["report"], blocking_review());
}

#[test]
fn a_printed_report_that_is_malformed_is_rejected_with_the_complaint() {
    let reports = [json!({ "status": "success", "summary": "SHIP" }), completed("SHIP")];
    let world = World::with_worker(r#"cat "$OUT/report.$n""#, &reports);
    let ticket = world.await_state(&world.add_review(&[]), "done");
    assert_has(comments(&ticket, REJECTED)[0], "`status` must be");
    assert_has(world.read("worker.2"), "but is \"success\"");
}

#[test]
fn silence_an_echoed_prompt_and_what_a_failing_worker_printed_are_no_report() {
    let script = r#"case $n in
2) printf %s "$1";;
3) cat "$OUT/report.1"; exit 1;;
4) cat "$OUT/deep";;
esac"#;
    let world = World::with_worker(script, &[completed("SHIP")]);
    let deep = format!(r#"{{"status": {}{}}}"#, "[".repeat(126), "]".repeat(126));
    std::fs::write(world.out("deep"), deep).unwrap();
    let body = format!("For example: {}", completed("SHIP"));
    let ticket = world.add(&["The cache", "--kind", "review", "--max-turns", "3", "--body", &body]);
    let ticket = world.await_state(&ticket, "blocked");
    let rejections = comments(&ticket, REJECTED);
    assert_eq!((rejections.len(), world.launches("worker")), (3, 4));
    rejections.iter().for_each(|it| assert_has(it, "the turn ended without a report"));
    kill(world.daemon_pid());
    assert_eq!(world.show("TICK-1")["comments"], ticket["comments"]);
}
