use std::collections::BTreeMap;

use assize_projections::config::Problem;
use assize_projections::event::{Confidence, Verdict};
use assize_projections::flow::AgentRequest;
use assize_projections::ids::TicketId;
use serde::{Deserialize, Serialize};

/// A verb that may change state, with its arguments. Files have been read by now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verb", content = "args", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Command {
    Post {
        tickets: Vec<Submission>,
    },
    Add {
        ticket: Box<Submission>,
    },
    Run {
        ticket: Option<String>,
        project: Option<String>,
        #[serde(default)]
        only: Vec<String>,
        #[serde(default)]
        trigger: When,
    },
    Retry {
        ticket: String,
        from: Option<String>,
    },
    Hold {
        ticket: String,
    },
    Ready {
        ticket: String,
    },
    Cancel {
        run: String,
    },
    Pause {},
    Resume {},
    Stop {
        #[serde(default)]
        force: bool,
    },
    Note {
        text: String,
    },
    Verdict {
        verdict: Verdict,
        reason: Option<String>,
        confidence: Option<Confidence>,
    },
}

impl Command {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Post { .. } => "post",
            Self::Add { .. } => "add",
            Self::Run { .. } => "run",
            Self::Retry { .. } => "retry",
            Self::Hold { .. } => "hold",
            Self::Ready { .. } => "ready",
            Self::Cancel { .. } => "cancel",
            Self::Pause {} => "pause",
            Self::Resume {} => "resume",
            Self::Stop { .. } => "stop",
            Self::Note { .. } => "note",
            Self::Verdict { .. } => "verdict",
        }
    }

    /// The ticket or run that it names, as it was typed.
    pub(crate) fn reference(&self) -> Option<&str> {
        match self {
            Self::Run { ticket, .. } => ticket.as_deref(),
            Self::Retry { ticket, .. } | Self::Hold { ticket } | Self::Ready { ticket } => {
                Some(ticket)
            }
            Self::Cancel { run } => Some(run),
            _ => None,
        }
    }
}

/// When a `run` is wanted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum When {
    #[default]
    Now,
}

/// Whether registering a ticket also asks for a run of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Start {
    #[default]
    Auto,
    Manual,
    Hold,
}

/// A ticket as its author gave it, not yet checked against the board.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Submission {
    pub file: Option<String>,
    pub id: Option<TicketId>,
    pub name: String,
    pub body: String,
    pub project: Option<String>,
    pub blocked_by: Vec<String>,
    pub flow: Option<String>,
    pub agent: AgentRequest,
    pub priority: i32,
    pub start: Start,
    /// The line of each frontmatter key, for errors that only the board can find.
    pub lines: BTreeMap<String, u32>,
    /// What reading the file found, so that all of its errors can come at once.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}
