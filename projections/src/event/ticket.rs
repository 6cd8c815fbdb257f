use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use super::display_as_word;
use crate::Json;
use crate::flow::AgentRequest;
use crate::ids::{CommitId, TicketId};

/// What happens to a ticket outside its runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum TicketEvent {
    TicketRegistered {
        spec: Json<TicketSpec>,
        body: String,
    },
    TicketUpdated {
        spec: Json<TicketSpec>,
        body: String,
    },
    TicketHeld {},
    TicketReleased {},
    /// A person sent a `failed` or `needs_review` ticket back to `ready`.
    TicketReopened {},
    /// Demand for a run of this ticket. It replaces any earlier demand.
    TriggerQueued {
        trigger: Json<Trigger>,
    },
    /// A person merged the branch that the ticket's last run left.
    MergedByHand {
        commit: CommitId,
    },
}

/// Everything about a ticket but its body, which may be long.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TicketSpec {
    pub name: String,
    pub project: String,
    /// The file that it was posted from: relative if inside the repository.
    pub file: Option<String>,
    pub blocked_by: Vec<TicketId>,
    pub flow: String,
    pub agent: AgentRequest,
    /// Higher runs first.
    pub priority: i32,
}

/// The record that somebody wants a run. A ready ticket does not start without one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trigger {
    /// Shown as `TR7`.
    pub number: u64,
    pub kind: TriggerKind,
    /// For a trigger without a ticket: choose only from this project.
    pub project: Option<String>,
    /// For a trigger without a ticket: choose only from these. Empty allows any.
    pub only: Vec<TicketId>,
    /// Start at this stage, on the branch that the last run left.
    pub from_stage: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TriggerKind {
    /// Queued along with its ticket.
    #[default]
    Auto,
    Now,
    Retry,
}

display_as_word!(TriggerKind);
