//! What a command says when it has worked.

use assize_engine::text::{duration, list};
use assize_engine::view::Standing;
use serde_json::Value;

use super::{DIM, clock, items, paint, state, text};

pub fn registered(data: &Value) -> String {
    let lines = items(&data["tickets"]).map(|entry| {
        let ticket = &entry["ticket"];
        let (id, now) = (text(&ticket["id"]), text(&ticket["state"]));
        let verb = if entry["created"] == true {
            "registered"
        } else if entry["changed"] == true {
            "updated"
        } else {
            "is unchanged"
        };
        let source =
            ticket["file"].as_str().map(|file| format!(" from {file}")).unwrap_or_default();
        let review = if ticket["kind"] == "review" && entry["created"] == true {
            " as a review"
        } else {
            ""
        };
        let parents = || list(items(&entry["waits_for"]).map(text), 5);
        let next = match (now.as_str(), entry["queued"] == true) {
            ("held", _) => format!("held; `assize ready {id}` releases it"),
            ("blocked", _) if !ticket["block"].is_null() => {
                format!("blocked; `assize unblock {id}` lifts the block")
            }
            ("blocked", true) => format!("queued behind {}", parents()),
            ("blocked", false) => {
                format!("waits for {}, and is not queued; `assize run {id}` queues it", parents())
            }
            ("claimed", _) if entry["changed"] == true && entry["created"] == false => {
                "its live run keeps the earlier text".into()
            }
            ("ready", true) => format!("queued{}", due(&entry["trigger"])),
            ("ready", false) => format!("not queued; `assize run {id}` runs it"),
            ("failed" | "needs_review", _) => {
                format!("not queued, as it is {now}; `assize retry {id}` runs it")
            }
            _ => format!("not queued, as it is {now}"),
        };
        format!("{id} {verb}{source}{review}: {next}\n")
    });
    Some(lines.collect::<String>())
        .filter(|lines| !lines.is_empty())
        .unwrap_or("there are no tickets to register".into())
}

fn due(trigger: &Value) -> String {
    let first = trigger["due_at_ms"].as_u64().map(|at_ms| format!(" for {}", clock(at_ms)));
    let again =
        trigger["interval_ms"].as_u64().map(|ms| format!(" and every {} after", duration(ms)));
    first.into_iter().chain(again).collect()
}

pub fn queued(data: &Value) -> String {
    let trigger = &data["trigger"];
    let subject = match (trigger["ticket"].as_str(), trigger["project"].as_str()) {
        (Some(ticket), _) => ticket.into(),
        (None, Some(project)) => format!("the next ready ticket of {project}"),
        (None, None) => "the next ready ticket".into(),
    };
    format!("a run of {subject} is queued{} ({})", due(trigger), text(&trigger["id"]))
}

pub fn moved(data: &Value) -> String {
    let (id, now) = (text(&data["ticket"]), text(&data["state"]));
    if let Some(count) = data["errands_retried"].as_u64() {
        return format!("{count} errand(s) of {id} are tried again now");
    }
    let next = match (now.as_str(), data["queued"] == true) {
        ("ready" | "blocked", true) => ", and queued".into(),
        ("blocked", _) if !data["block"].is_null() => {
            format!("; `assize unblock {id}` lifts the block")
        }
        ("ready", false) if data.get("queued").is_some() => {
            format!("; `assize run {id}` queues it")
        }
        _ => String::new(),
    };
    format!("{id} is {}{next}", state(now))
}

pub fn cancelled(data: &Value) -> String {
    let kept = data["worktree"].as_str().filter(|path| !path.is_empty());
    format!(
        "{} cancelled{}",
        text(&data["id"]),
        kept.map(|path| format!("; its work is kept at {path}")).unwrap_or_default()
    )
}

pub fn answered(data: &Value) -> String {
    let answer = if data["verdict"] == "pass" { "approved" } else { "rejected" };
    format!("stage {} of {} is {answer}", text(&data["stage"]), text(&data["run"]))
}

pub fn claimed(data: &Value) -> String {
    let run = text(&data["run"]["id"]);
    format!(
        "{run} is yours until {}; `assize heartbeat {run}` renews it, and `assize complete {run} --summary S` ends it\n\n{}",
        clock(data["lease_expires_at_ms"].as_u64().unwrap_or(0)),
        text(&data["context"]),
    )
}

pub fn renewed(data: &Value) -> String {
    format!(
        "{} is yours until {}",
        text(&data["run"]),
        clock(data["lease_expires_at_ms"].as_u64().unwrap_or(0))
    )
}

pub fn where_to_look(standing: &Standing, has_result: bool) -> String {
    let id = &standing.id;
    paint(
        DIM,
        match has_result {
            true => format!("`assize show {id}` has its result"),
            false => {
                format!("`assize show {id}` has its stages, and `assize logs {id}` their output")
            }
        },
    )
}
