use std::collections::BTreeMap;

use assize_projections::config::Problem;
use assize_projections::event::{BlockKind, Confidence, Place, Request, TicketKind, Verdict};
use assize_projections::flow::AgentRequest;
use assize_projections::ids::TicketId;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::Sighting;
use crate::answer::{Rejection, arguments};

/// A verb that may change state, with its arguments. Files have been read by now.
///
/// Most verbs may gain arguments, so other crates make them with [`Command::parse`].
#[derive(
    Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
#[serde(tag = "verb", content = "args", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Command {
    Post {
        tickets: Vec<Submission>,
    },
    Add {
        ticket: Box<Submission>,
    },
    #[non_exhaustive]
    Run {
        ticket: Option<String>,
        project: Option<String>,
        #[serde(default)]
        only: Vec<String>,
        #[serde(default)]
        trigger: When,
    },
    #[non_exhaustive]
    Retry {
        ticket: String,
        from: Option<String>,
    },
    #[non_exhaustive]
    Hold {
        ticket: String,
    },
    #[non_exhaustive]
    Ready {
        ticket: String,
    },
    #[non_exhaustive]
    Cancel {
        run: String,
    },
    Pause {},
    Resume {},
    #[non_exhaustive]
    Stop {
        #[serde(default)]
        force: bool,
    },
    #[non_exhaustive]
    Note {
        text: String,
    },
    #[non_exhaustive]
    Verdict {
        verdict: Verdict,
        reason: Option<String>,
        confidence: Option<Confidence>,
    },
    #[non_exhaustive]
    Report {
        report: Value,
    },
    /// Like `post`, but it queues nothing and may have no tickets.
    Reindex {
        tickets: Vec<Submission>,
    },
    Edit(Box<Edit>),
    #[non_exhaustive]
    Link {
        ticket: String,
        #[serde(deserialize_with = "one_or_many")]
        after: Vec<String>,
    },
    #[non_exhaustive]
    Unlink {
        ticket: String,
        #[serde(deserialize_with = "one_or_many")]
        after: Vec<String>,
    },
    /// A worker may leave out its own ticket.
    #[non_exhaustive]
    Comment {
        ticket: Option<String>,
        text: String,
        #[serde(rename = "as")]
        author: Option<String>,
    },
    #[non_exhaustive]
    Block {
        #[serde(alias = "run", alias = "ref")]
        ticket: Option<String>,
        kind: Option<BlockKind>,
        reason: String,
    },
    #[non_exhaustive]
    Unblock {
        ticket: String,
    },
    #[non_exhaustive]
    Remove {
        ticket: String,
        #[serde(default)]
        force: bool,
    },
    #[non_exhaustive]
    Claim {
        ticket: Option<String>,
        #[serde(rename = "as")]
        worker: String,
        ttl: Option<String>,
    },
    #[non_exhaustive]
    Heartbeat {
        run: String,
        ttl: Option<String>,
    },
    #[non_exhaustive]
    Complete {
        run: String,
        #[serde(default)]
        summary: String,
    },
    #[non_exhaustive]
    Reclaim {
        run: String,
    },
    #[non_exhaustive]
    Approve {
        run: String,
        reason: Option<String>,
    },
    #[non_exhaustive]
    Reject {
        run: String,
        reason: Option<String>,
    },
    #[non_exhaustive]
    KvSet {
        key: String,
        value: Value,
        #[serde(default)]
        if_absent: bool,
    },
    /// A pull request, as the daemon has just found it. A local branch is reviewed by an `Add`.
    #[non_exhaustive]
    Review {
        pull_request: Box<Sighting>,
        again: bool,
    },
    NodesDrain {
        node: String,
    },
    NodesResume {
        node: String,
    },
}

/// What `edit` changes. `None` leaves a field as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Edit {
    pub ticket: String,
    pub title: Option<String>,
    pub body: Option<String>,
    pub priority: Option<i32>,
    pub project: Option<String>,
    pub flow: Option<String>,
    pub target: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub max_turns: Option<u32>,
}

/// A flag that may be repeated, which a client may well send as one string.
#[doc(hidden)]
pub fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(from)? {
        Value::String(one) => Ok(vec![one]),
        many => Vec::deserialize(many).map_err(serde::de::Error::custom),
    }
}

impl Command {
    /// Reads a verb with the arguments that the socket takes. `post`, `add`, `reindex` and `review`
    /// differ: here they take what the daemon would have read for them.
    pub fn parse(verb: &str, args: Value) -> Result<Self, Rejection> {
        let args = if args.is_null() { json!({}) } else { args };
        arguments(verb, json!({ "verb": verb, "args": args }))
    }

    /// Its name on the socket.
    pub fn verb(&self) -> &'static str {
        self.into()
    }

    /// The ticket or run that it names, as it was typed.
    #[doc(hidden)]
    pub fn reference(&self) -> Option<&str> {
        match self {
            Self::Run { ticket, .. }
            | Self::Comment { ticket, .. }
            | Self::Block { ticket, .. }
            | Self::Claim { ticket, .. } => ticket.as_deref(),
            Self::Retry { ticket, .. }
            | Self::Hold { ticket }
            | Self::Ready { ticket }
            | Self::Link { ticket, .. }
            | Self::Unlink { ticket, .. }
            | Self::Unblock { ticket }
            | Self::Remove { ticket, .. } => Some(ticket),
            Self::Edit(edit) => Some(&edit.ticket),
            Self::Cancel { run }
            | Self::Heartbeat { run, .. }
            | Self::Complete { run, .. }
            | Self::Reclaim { run }
            | Self::Approve { run, .. }
            | Self::Reject { run, .. } => Some(run),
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
    /// The daemon works out `at_ms`, the next time that the clock shows `local_time`.
    At {
        local_time: String,
        #[serde(default)]
        at_ms: u64,
    },
    Every {
        interval_ms: u64,
    },
    Overnight,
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
    /// As for [`When::At`].
    At {
        time: String,
        #[serde(default)]
        at_ms: u64,
    },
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
    /// For an edit that leaves the body as it is.
    pub keeps_body: bool,
    pub project: Option<String>,
    pub blocked_by: Vec<String>,
    pub flow: Option<String>,
    pub agent: AgentRequest,
    pub priority: i32,
    pub start: Start,
    pub key: Option<String>,
    /// `None` has it inferred.
    pub kind: Option<TicketKind>,
    pub goal: bool,
    pub max_turns: Option<u32>,
    pub git_ref: Option<String>,
    pub place: Place,
    pub request: Option<Request>,
    /// The line of each frontmatter key, for errors that only the board can find.
    pub lines: BTreeMap<String, u32>,
    /// What reading the file found, so that all of its errors can come at once.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}
