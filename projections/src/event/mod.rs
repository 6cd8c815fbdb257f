//! The vocabulary of the log.
//!
//! bincode stores these types by position. Once a format is released, its variants are frozen and
//! new ones go at the end; what must keep growing travels as [`Json`](crate::Json). The serde
//! attributes only shape what `assize events --json` prints.

mod claim;
mod errand;
mod git;
mod run;
mod system;
mod ticket;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use strum::VariantNames;

pub use self::claim::*;
pub use self::errand::*;
pub use self::git::*;
pub use self::run::*;
pub use self::system::*;
pub use self::ticket::*;
use crate::ids::{RunId, Seq, TicketId};

#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub struct Event {
    /// The earlier event that led to this one. `None` when it came from outside.
    pub cause: Option<Seq>,
    pub fact: Fact,
}

#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub enum Fact {
    System(SystemEvent),
    Ticket(TicketId, TicketEvent),
    Run(RunId, RunEvent),
    /// An input that changed nothing, kept so that the loser of a race is on record.
    Refusal(Subject, Refusal),
}

/// What a refused input was about, as far as that is known.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub enum Subject {
    System,
    Ticket(TicketId),
    Run(RunId),
    Key(String),
}

#[derive(
    Debug,
    Clone,
    PartialEq,
    Serialize,
    Deserialize,
    Encode,
    Decode,
    strum::VariantNames,
    strum::IntoStaticStr,
)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Refusal {
    CommandRefused {
        verb: String,
        code: String,
        message: String,
    },
    /// An effect reported back after its run had moved on.
    ObservationRefused {
        observation: String,
    },
}

impl RunEvent {
    /// The name of its type.
    pub fn kind(&self) -> &'static str {
        self.into()
    }
}

impl Fact {
    /// The name of its type.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::System(event) => event.into(),
            Self::Ticket(_, event) => event.into(),
            Self::Run(_, event) => event.into(),
            Self::Refusal(_, event) => event.into(),
        }
    }
    pub fn ticket(&self) -> Option<&TicketId> {
        match self {
            Self::Ticket(ticket, _) | Self::Refusal(Subject::Ticket(ticket), _) => Some(ticket),
            _ => self.run().map(|run| &run.ticket),
        }
    }

    pub fn run(&self) -> Option<&RunId> {
        match self {
            Self::Run(run, _) | Self::Refusal(Subject::Run(run), _) => Some(run),
            _ => None,
        }
    }
}

/// The name of every type of event.
pub fn event_types() -> Vec<&'static str> {
    [SystemEvent::VARIANTS, TicketEvent::VARIANTS, RunEvent::VARIANTS, Refusal::VARIANTS].concat()
}

/// Where and when an event stands in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub seq: Seq,
    pub at_ms: u64,
}

/// Implements `Display` for enums without fields, as the word that serde gives each variant.
macro_rules! display_as_word {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

pub(crate) use display_as_word;
