//! The arguments of verbs that speak to, or for, a run.

use clap::Args;
use serde::Serialize;

#[derive(Args, Serialize)]
pub struct Approve {
    pub run: String,
    #[arg(long, allow_hyphen_values = true)]
    pub reason: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Reject {
    pub run: String,
    /// What is wrong; an agent that is sent back reads it
    #[arg(long, allow_hyphen_values = true)]
    pub reason: String,
}

#[derive(Args, Serialize)]
pub struct Claim {
    /// [default: the first that is ready]
    pub ticket: Option<String>,
    /// Your name
    #[arg(long = "as", value_name = "NAME")]
    #[serde(rename = "as")]
    pub worker: String,
    /// How long the lease lasts without a heartbeat [default: 15m]
    #[arg(long)]
    pub ttl: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Heartbeat {
    pub run: String,
    /// [default: that of the claim]
    #[arg(long)]
    pub ttl: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Complete {
    pub run: String,
    /// What was done; tickets that wait for this one read it
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    pub summary: String,
}

#[derive(Args, Serialize)]
pub struct RunRef {
    /// A run, or a ticket for its latest run
    pub run: String,
}

#[derive(Args, Serialize)]
pub struct Verdict {
    #[arg(value_parser = ["pass", "fail"])]
    pub verdict: String,
    /// Why; a panel reviewer must give one
    #[arg(long, allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// Recorded, never weighed [default: medium]
    #[arg(long, value_parser = ["low", "medium", "high"])]
    pub confidence: Option<String>,
}
