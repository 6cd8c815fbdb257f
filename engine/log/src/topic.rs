//! What the log is indexed by.

use std::collections::BTreeSet;
use std::fmt;

use assize_core::input::Commit;
use assize_projections::State;
use assize_projections::event::{Concern, Fact};
use assize_projections::ids::TicketId;

/// What an event is about. Each has exactly one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Topic {
    /// Config, pauses, cooldowns and whatever else names no ticket or key.
    Installation,
    Ticket(TicketId),
    Key(String),
}

impl Topic {
    pub fn of(fact: &Fact) -> Self {
        match fact.concern() {
            Concern::Ticket(ticket) => Self::Ticket(ticket.clone()),
            Concern::Key(key) => Self::Key(key.into()),
            Concern::Installation | Concern::Nothing => Self::Installation,
        }
    }

    #[doc(hidden)]
    pub fn covers(&self, fact: &Fact) -> bool {
        Self::of(fact) == *self
    }

    /// The topics under which `commit` is found. A refusal that names nothing is under none: an
    /// idle outside worker makes them without end, and they change nothing.
    #[doc(hidden)]
    pub fn all_in(commit: &Commit) -> BTreeSet<Self> {
        let facts = commit.events.iter().map(|event| &event.fact);
        facts.filter(|fact| fact.concern() != Concern::Nothing).map(Self::of).collect()
    }

    /// How many of its events there are at least, in the log that `state` was folded from.
    #[doc(hidden)]
    pub fn events_in(&self, state: &State) -> u64 {
        match self {
            Self::Installation => state.settings.events,
            Self::Ticket(id) => state.board.get(id).map_or(0, |ticket| ticket.events),
            Self::Key(key) => state.kv.contains_key(key).into(),
        }
    }

    #[doc(hidden)]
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
