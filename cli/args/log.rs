//! The arguments of verbs that examine the log itself.

use std::path::PathBuf;

use assize_engine::view::Moment;
use clap::{Args, Subcommand};
use serde::Serialize;

#[derive(Args, Default, Serialize)]
pub struct AsOf {
    /// Answer as of an event's number, or a time such as 03:20, 15m or 2027-01-31T03:20Z
    #[arg(long, value_name = "SEQ|TIME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Moment>,
}

#[derive(Args, Serialize)]
pub struct Why {
    /// A ticket, a run, a key, or an event's number
    #[arg(value_name = "REF")]
    #[serde(rename = "ref")]
    pub reference: String,
    /// Print every link of the chain, not only its turns
    #[arg(long)]
    #[serde(skip)]
    pub all: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub when: AsOf,
}

#[derive(Args, Serialize)]
pub struct Diff {
    /// An event's number, or a time
    pub a: Moment,
    /// Likewise [default: now]
    pub b: Option<Moment>,
}

#[derive(Args, Serialize)]
pub struct Replay {
    /// Also decide every input again, and exit 1 at the first difference
    #[arg(long)]
    pub check: bool,
    /// Decide again with the inputs behind two events exchanged; this writes and starts nothing
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with = "check", action = clap::ArgAction::Set)]
    pub swap: Option<Vec<u64>>,
}

#[derive(Args, Serialize)]
pub struct Races {
    /// Only those on one ticket or key
    #[arg(value_name = "REF")]
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// Only those after this event, or from this time on
    #[arg(long, value_name = "SEQ|TIME")]
    pub since: Option<Moment>,
    /// How close in time two inputs must be [default: 5s]
    #[arg(long, value_name = "DURATION")]
    pub window: Option<String>,
}

#[derive(Subcommand)]
pub enum Log {
    /// Print the last event's number, the hash of the log and the hash of the state
    Head,
    /// Read both copies in full, and heal what can be healed
    Verify,
    /// Copy the log to one file; it holds the text of tickets and the end of agents' output
    Export { file: PathBuf },
    /// Make an export this repository's log, which must be empty
    Import { file: PathBuf },
}
