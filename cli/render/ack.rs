//! What a command says when it has worked.

use serde_json::Value;

use super::{items, state, text};

pub fn registered(data: &Value) -> String {
    let lines = items(&data["tickets"]).map(|entry| {
        let ticket = &entry["ticket"];
        let (id, now) = (text(&ticket["id"]), text(&ticket["state"]));
        let verb = if entry["created"] == true { "registered" } else { "updated" };
        let source =
            ticket["file"].as_str().map(|file| format!(" from {file}")).unwrap_or_default();
        let next = match (now.as_str(), entry["trigger"].is_object()) {
            ("blocked", true) => "queued behind the tickets that it waits for".into(),
            (_, true) => "queued".into(),
            ("held", _) => format!("held; `assize ready {id}` releases it"),
            ("ready" | "blocked", _) => format!("not queued; `assize run {id}` runs it"),
            ("claimed", _) => "its live run keeps the earlier text".into(),
            ("failed" | "needs_review", _) => {
                format!("not queued, as it is {now}; `assize retry {id}` runs it")
            }
            _ => format!("not queued, as it is {now}"),
        };
        format!("{id} {verb}{source}: {next}\n")
    });
    lines.collect()
}

pub fn queued(data: &Value) -> String {
    let trigger = &data["trigger"];
    let subject = match (trigger["ticket"].as_str(), trigger["project"].as_str()) {
        (Some(ticket), _) => ticket.into(),
        (None, Some(project)) => format!("the next ready ticket of {project}"),
        (None, None) => "the next ready ticket".into(),
    };
    format!("a run of {subject} is queued ({})", text(&trigger["id"]))
}

pub fn moved(data: &Value) -> String {
    let (id, now) = (text(&data["ticket"]), text(&data["state"]));
    let next = match (now.as_str(), data["queued"] == true) {
        ("ready" | "blocked", true) => ", and queued".into(),
        ("ready", false) => format!("; `assize run {id}` queues it"),
        _ => String::new(),
    };
    format!("{id} is {}{next}", state(now))
}
