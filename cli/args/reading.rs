//! The arguments of verbs that look things up.

use std::num::NonZeroUsize;

use assize_engine::view::Moment;
use clap::{Args, Subcommand};
use serde::Serialize;

use super::AsOf;

#[derive(Subcommand)]
pub enum Kv {
    /// Print a key's value
    Get {
        key: String,
        #[command(flatten)]
        when: AsOf,
    },
    /// Set a key
    Set {
        key: String,
        /// Any JSON value, or - to read one from standard input
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        value: String,
        /// Refuse if the key is set, so that the first writer wins
        #[arg(long)]
        if_absent: bool,
    },
    /// Print keys and their values
    List {
        prefix: Option<String>,
        #[command(flatten)]
        when: AsOf,
    },
}

#[derive(Args, Serialize)]
pub struct Board {
    #[arg(long)]
    pub project: Option<String>,
    /// The most tickets in a column [default: 12, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    #[serde(flatten)]
    pub when: AsOf,
}

#[derive(Args, Default, Serialize)]
pub struct Show {
    /// A ticket's id or name, a run, a project, or a regular expression
    #[arg(value_name = "REF")]
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// List at most this many tickets
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// Print events as they happen; for a ticket or run, until it settles
    #[arg(short, long, conflicts_with = "as_of")]
    #[serde(skip)]
    pub follow: bool,
    /// With --follow, print nothing and only exit with the outcome
    #[arg(short, long, requires = "follow")]
    #[serde(skip)]
    pub quiet: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub when: AsOf,
}

#[derive(Args)]
pub struct Logs {
    /// A run, or a ticket for its latest run
    pub run: String,
    /// Only this stage, or one attempt at it, as in build#2
    #[arg(long)]
    pub stage: Option<String>,
    /// Only the last N pieces of output [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub tail: Option<u16>,
    /// Keep printing until the run ends
    #[arg(short, long)]
    pub follow: bool,
    /// Print an agent's JSON lines as they are, not as messages and commands
    #[arg(long)]
    pub raw: bool,
}

#[derive(Args)]
pub struct Events {
    /// Only those of a ticket, run, project or pattern
    #[arg(value_name = "REF")]
    pub reference: Option<String>,
    /// Only those of this type; may be repeated
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    pub types: Vec<String>,
    /// Only those after this event, or from a time such as 03:20 or 15m on
    #[arg(long, value_name = "SEQ|TIME")]
    pub since: Option<Moment>,
    /// Only the last N
    #[arg(long, value_name = "N")]
    pub tail: Option<usize>,
    /// Keep printing new ones
    #[arg(short, long)]
    pub follow: bool,
}
