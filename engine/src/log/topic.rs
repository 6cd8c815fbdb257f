//! What the log is indexed by.

use std::collections::BTreeSet;
use std::fmt;

use assize_projections::State;
use assize_projections::event::{Fact, Subject, SystemEvent};
use assize_projections::ids::TicketId;

use crate::input::Commit;

/// What an event is about. Each has exactly one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Config, pauses, cooldowns and whatever else names no ticket or key.
    Installation,
    Ticket(TicketId),
    Key(String),
}

impl Topic {
    pub fn of(fact: &Fact) -> Self {
        match (fact, fact.ticket()) {
            (_, Some(ticket)) => Self::Ticket(ticket.clone()),
            (
                Fact::System(SystemEvent::KvRecorded { key, .. })
                | Fact::Refusal(Subject::Key(key), _),
                _,
            ) => Self::Key(key.clone()),
            _ => Self::Installation,
        }
    }

    pub fn covers(&self, fact: &Fact) -> bool {
        Self::of(fact) == *self
    }

    /// The topics under which `commit` is found. A refusal that names nothing is under none: an
    /// idle outside worker makes them without end, and they change nothing.
    pub fn all_in(commit: &Commit) -> BTreeSet<Self> {
        let facts = commit.events.iter().map(|event| &event.fact);
        facts
            .filter(|fact| !matches!(fact, Fact::Refusal(Subject::System, _)))
            .map(Self::of)
            .collect()
    }

    /// How many of its events there are at least, in the log that `state` was folded from.
    pub fn events_in(&self, state: &State) -> u64 {
        match self {
            Self::Installation => state.settings.events,
            Self::Ticket(id) => state.board.get(id).map_or(0, |ticket| ticket.events),
            Self::Key(key) => state.kv.contains_key(key).into(),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Installation => "installation",
            Self::Ticket(_) => "ticket",
            Self::Key(_) => "key",
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Installation => f.write_str("the installation"),
            Self::Ticket(id) => id.fmt(f),
            Self::Key(key) => key.fmt(f),
        }
    }
}
