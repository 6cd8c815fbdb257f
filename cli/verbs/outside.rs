//! The verbs by which a worker that Assize did not start takes and finishes a ticket.

use assize_engine::verbs::{ClaimArgs, CompleteArgs, HeartbeatArgs, ReclaimArgs, Verb as _, args};
use clap::Subcommand;

use crate::render::ack;
use crate::session::{Outcome, Session};

#[derive(Subcommand)]
pub enum Verb {
    /// For an outside worker: take a ready ticket under a lease
    Claim {
        /// [default: the first that is ready]
        ticket: Option<String>,
        /// Your name
        #[arg(long = "as", value_name = "NAME")]
        worker: String,
        /// How long the lease lasts without a heartbeat [default: 15m]
        #[arg(long)]
        ttl: Option<String>,
    },
    /// For an outside worker: renew your lease
    Heartbeat {
        run: String,
        /// [default: that of the claim]
        #[arg(long)]
        ttl: Option<String>,
    },
    /// For an outside worker: finish your run
    Complete {
        run: String,
        /// What was done; tickets that wait for this one read it
        #[arg(long, default_value = "", allow_hyphen_values = true)]
        summary: String,
    },
    #[command(about = ReclaimArgs::SUMMARY)]
    Reclaim {
        /// A run, or a ticket for its latest run
        run: String,
    },
}

pub fn dispatch(session: &mut Session, verb: Verb) -> Outcome {
    match verb {
        Verb::Claim { ticket, worker, ttl } => {
            session.ask(&args!(ClaimArgs { ticket, worker, ttl }), ack::claimed)
        }
        Verb::Heartbeat { run, ttl } => {
            session.ask(&args!(HeartbeatArgs { run, ttl }), ack::renewed)
        }
        Verb::Complete { run, summary } => {
            session.ask(&args!(CompleteArgs { run, summary }), ack::ended)
        }
        Verb::Reclaim { run } => session.ask(&args!(ReclaimArgs { run }), ack::ended),
    }
}
