//! Comparing two decisions without the sentences that Assize composed for people.
//!
//! Hints and explanations may be reworded in any release, with no new version of the rules. What a
//! person or an agent said is still compared, in the event that records it.

use assize_core::input::{Commit, Stimulus};
use assize_projections::event::{Event, Fact};
use serde_json::{Value, json};

/// Each type of event, with the fields in it that hold composed sentences, at any depth.
const COMPOSED: [(&str, &[&str]); 8] = [
    ("command_refused", &["message"]),
    ("stage_finished", &["reason"]),
    ("turn_judged", &["reason"]),
    ("run_concluded", &["reason"]),
    ("run_finished", &["reason"]),
    ("request_lapsed", &["reason"]),
    ("errand_failed", &["error"]),
    ("errand_queued", &["body", "fallback", "summary", "text"]),
];

/// The same, except that the verb named last puts its caller's own words there.
const COMPOSED_UNLESS: [(&str, &[&str], &str); 3] = [
    ("block_requested", &["reason"], "block"),
    ("ticket_blocked", &["reason"], "block"),
    ("comment_added", &["body"], "comment"),
];

/// Whether two commits of one input hold the same events, wording aside.
pub(super) fn decided_alike(recorded: &Commit, decided: &Commit) -> bool {
    let (stimulus, mut pairs) =
        (&recorded.input.stimulus, recorded.events.iter().zip(&decided.events));
    recorded.events.len() == decided.events.len()
        && pairs
            .all(|(then, now)| then == now || substance(then, stimulus) == substance(now, stimulus))
}

fn substance(event: &Event, stimulus: &Stimulus) -> Value {
    let (subject, mut body) = match &event.fact {
        Fact::System(body) => (Value::Null, json!(body)),
        Fact::Ticket(ticket, body) => (json!(ticket), json!(body)),
        Fact::Run(run, body) => (json!(run), json!(body)),
        Fact::Refusal(subject, body) => (json!(format!("{subject:?}")), json!(body)),
    };
    let unless = COMPOSED_UNLESS.into_iter().filter(|(.., verb)| *verb != stimulus.name());
    let mut composed = COMPOSED.into_iter().chain(unless.map(|(kind, fields, _)| (kind, fields)));
    if let Some((_, fields)) = composed.find(|(kind, _)| *kind == event.fact.kind()) {
        blank(&mut body, fields);
    }
    json!([event.cause, subject, body])
}

/// Empties each text under one of `names`. Whether there is a text at all still counts.
fn blank(value: &mut Value, names: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| blank(item, names)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match field {
            Value::String(text) if names.contains(&name.as_str()) => text.clear(),
            other => blank(other, names),
        }),
        _ => {}
    }
}
