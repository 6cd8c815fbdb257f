//! What the model is told about each tool. The schemas keep to the part of JSON Schema that every
//! model API takes: one type for each property, `items` for each list, and no references.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

pub fn all() -> Vec<Tool> {
    let brief = "Your assignment: the ticket, your duty, and what counts as done.";
    let note = "Leave a note on your run, for whoever looks at it later.";
    let comment = "Comment on your ticket. People, and its later runs, read the comments.";
    vec![
        reading("brief", brief),
        reading("show", "The fields and state of your own ticket, as JSON."),
        recording("note", note, &["text"], json!({ "text": text("The note") })),
        verdict(),
        report(),
        recording("comment", comment, &["text"], json!({ "text": text("The comment") })),
        block(),
        add(),
    ]
}

fn verdict() -> Tool {
    recording(
        "verdict",
        "For a reviewer or judge: give your verdict, once. Without it you have approved nothing.",
        &["verdict", "reason"],
        json!({
            "verdict": one_of(&["pass", "fail"], "Whether the work may go on as it is"),
            "reason": text("Why; for `fail`, what must change"),
            "confidence": one_of(&["low", "medium", "high"], "Recorded, never weighed"),
        }),
    )
}

fn report() -> Tool {
    recording(
        "report",
        "For the worker of a goal: report on this turn, as the last thing that you do in it.",
        &["status", "summary"],
        json!({
            "status": one_of(&["completed", "incomplete", "blocked"], "How the objective stands"),
            "summary": text("What you did"),
            "verdict": one_of(&["SHIP", "BLOCK"], "Only for a review; BLOCK needs a finding"),
            "changed_files": list("Paths that you changed"),
            "tests_run": list("Commands that you ran, with their results"),
            "artifacts": list("Whatever else you made"),
            "findings": list("The faults that a review found"),
            "blockers": list("What keeps you from finishing"),
        }),
    )
}

fn block() -> Tool {
    let kinds = ["needs_input", "dependency", "capability", "transient", "budget"];
    recording(
        "block",
        "For a builder that cannot go on without a person: block your ticket. This ends your run.",
        &["reason"],
        json!({
            "reason": text("What you need"),
            "kind": one_of(&kinds, "The default is needs_input"),
        }),
    )
}

fn add() -> Tool {
    recording(
        "add",
        "Add a follow-up ticket, for work that does not belong in yours.",
        &["title"],
        json!({
            "title": text("What the ticket is for, in a line"),
            "body": text("The assignment in full"),
            "after": list("Tickets that must succeed first, such as your own"),
            "priority": { "type": "integer", "description": "Higher runs first" },
            "key": text("Adding again under the same key gives the same ticket"),
        }),
    )
}

fn reading(name: &'static str, about: &'static str) -> Tool {
    let hints = ToolAnnotations::new().read_only(true).open_world(false);
    Tool::new(name, about, schema(&[], json!({}))).annotate(hints)
}

/// These only add to the log. Without the hints a client must take them to be destructive.
fn recording(name: &'static str, about: &'static str, required: &[&str], fields: Value) -> Tool {
    let hints = ToolAnnotations::new().read_only(false).destructive(false).open_world(false);
    Tool::new(name, about, schema(required, fields)).annotate(hints)
}

fn schema(required: &[&str], fields: Value) -> JsonObject {
    let parts = [("type", json!("object")), ("properties", fields), ("required", json!(required))];
    parts.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

fn text(about: &str) -> Value {
    json!({ "type": "string", "description": about })
}

fn one_of(choices: &[&str], about: &str) -> Value {
    json!({ "type": "string", "enum": choices, "description": about })
}

fn list(about: &str) -> Value {
    json!({ "type": "array", "items": { "type": "string" }, "description": about })
}
