//! A simulator proves nothing about what it never reaches.

use std::collections::BTreeSet;

use assize_core::input::{Command, Stimulus};
use assize_projections::event::{
    Ending, Fact, GitFailureKind, Halt, Outcome, Refusal, RetryReason, RunEvent, SystemEvent,
    TicketEvent,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::SEEDS;
use crate::commits;

/// The variants of `T` that `seen` lacks. serde's complaint about an unknown one lists them all,
/// so a new variant is demanded here without anybody remembering to.
fn missed<T: DeserializeOwned>(seen: &[Value], tag: Option<&str>) -> Vec<String> {
    let unknown = tag.map_or(json!("?"), |tag| json!({ tag: "?" }));
    let complaint = serde_json::from_value::<T>(unknown).err().unwrap().to_string();
    let variants: Vec<&str> = complaint.split('`').skip(3).step_by(2).collect();
    assert!(!variants.is_empty(), "{complaint}");
    let seen: BTreeSet<&str> =
        seen.iter().filter_map(|value| tag.map_or(value, |tag| &value[tag]).as_str()).collect();
    variants.into_iter().filter(|variant| !seen.contains(variant)).map(Into::into).collect()
}

#[test]
fn the_usual_seeds_reach_every_command_event_and_outcome() {
    let (mut commands, mut events) = (Vec::new(), Vec::new());
    for commit in (0..SEEDS).flat_map(|seed| commits(seed.into())) {
        if let Stimulus::Command { command, .. } = &commit.input.stimulus {
            commands.push(json!({ "verb": command.verb() }));
        }
        events.extend(commit.events.iter().map(|event| match &event.fact {
            Fact::System(event) => json!(event),
            Fact::Ticket(_, event) => json!(event),
            Fact::Run(_, event) => json!(event),
            Fact::Refusal(_, refusal) => json!(refusal),
        }));
    }
    let field = |of: &str, name: &str| -> Vec<Value> {
        let events = events.iter().filter(|event| event["type"] == of);
        events.map(|event| event["data"][name].clone()).collect()
    };
    let missed = [
        missed::<Command>(&commands, Some("verb")),
        missed::<SystemEvent>(&events, Some("type")),
        missed::<TicketEvent>(&events, Some("type")),
        missed::<RunEvent>(&events, Some("type")),
        missed::<Refusal>(&events, Some("type")),
        missed::<Outcome>(&field("run_finished", "outcome"), None),
        missed::<Halt>(&field("run_finished", "halt"), None),
        missed::<Ending>(&field("execution_ended", "ending"), Some("kind")),
        missed::<RetryReason>(&field("retry_scheduled", "reason"), None),
        missed::<GitFailureKind>(&field("git_failed", "kind"), None),
    ];
    // Only a forged event leads there.
    assert_eq!(missed.concat(), ["corrupt_log"]);
}
