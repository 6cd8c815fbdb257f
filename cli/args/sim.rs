//! The simulator's arguments.

use std::path::PathBuf;

use clap::{Args, value_parser};

#[derive(Args)]
pub struct Sim {
    /// The first run's seed; those of further runs count up from it
    #[arg(long, value_name = "N")]
    pub seed: u64,
    /// How many worlds to simulate, each from an empty log until it comes to rest
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub runs: u32,
    /// Export one run's log: the first with a violation, or else the first
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}
