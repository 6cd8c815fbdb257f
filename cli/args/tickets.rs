//! The arguments of verbs that make and change tickets.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

/// What `add` sets and `edit` changes.
#[derive(Args, Serialize)]
pub struct Fields {
    /// The assignment in full
    #[arg(long, allow_hyphen_values = true)]
    pub body: Option<String>,
    /// Read the body from a file, or from standard input with -
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    #[serde(skip)]
    pub body_file: Option<PathBuf>,
    /// Higher runs first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// The project that it belongs to
    #[arg(long)]
    pub project: Option<String>,
    /// The flow that its runs walk
    #[arg(long)]
    pub flow: Option<String>,
    /// The agent target, from config.yaml, or auto
    #[arg(long)]
    pub target: Option<String>,
    /// The model to ask that target for
    #[arg(long)]
    pub model: Option<String>,
    /// How hard the model is to think, in its program's own words
    #[arg(long)]
    pub effort: Option<String>,
    /// The most turns that its goal may take
    #[arg(long, value_name = "N")]
    pub max_turns: Option<u32>,
}

#[derive(Args, Serialize)]
pub struct Add {
    /// What the ticket is for, in a line
    pub title: String,
    #[command(flatten)]
    #[serde(flatten)]
    pub fields: Fields,
    /// Wait for this ticket to succeed first; may be repeated
    #[arg(long, value_name = "TICKET", value_delimiter = ',')]
    pub after: Vec<String>,
    /// Adding again under the same key gives the same ticket
    #[arg(long)]
    pub key: Option<String>,
    /// Work in turns until a judge accepts the result
    #[arg(long)]
    pub goal: bool,
    /// A review gives a verdict and changes nothing [default: inferred from the text]
    #[arg(long, value_parser = ["review", "implementation"])]
    pub kind: Option<String>,
    /// Start from this branch, tag or commit instead of the target branch
    #[arg(long = "ref", value_name = "REF")]
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    /// Where to work: worktree, scratch, or the path of a folder [default: worktree]
    #[arg(long, value_name = "WHERE")]
    pub workspace: Option<String>,
    /// Queue it for the next time that the clock shows HH:MM
    #[arg(long, value_name = "HH:MM", conflicts_with_all = ["manual", "hold"])]
    pub at: Option<String>,
    /// Do not queue a run
    #[arg(long, group = "start")]
    pub manual: bool,
    /// Register it as held
    #[arg(long, group = "start")]
    pub hold: bool,
    /// Show its progress until it settles, and exit 1 unless it succeeds
    #[arg(long, group = "start")]
    #[serde(skip)]
    pub wait: bool,
    /// If the repository has no config, do what `assize init` does without asking
    #[arg(long)]
    #[serde(skip)]
    pub init: bool,
}

#[derive(Args)]
pub struct Post {
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Put them in this project, whatever the files say
    #[arg(long)]
    pub project: Option<String>,
    /// Give them this flow, whatever the files say
    #[arg(long)]
    pub flow: Option<String>,
    /// Queue a run of each (the default)
    #[arg(long, group = "start")]
    pub auto: bool,
    /// Queue them for the next time that the clock shows HH:MM
    #[arg(long, value_name = "HH:MM", group = "start")]
    pub at: Option<String>,
    /// Do not queue a run
    #[arg(long, group = "start")]
    pub manual: bool,
    /// Register them as held
    #[arg(long, group = "start")]
    pub hold: bool,
}

#[derive(Args)]
pub struct Run {
    #[arg(conflicts_with_all = ["project", "only"])]
    pub ticket: Option<String>,
    /// Choose only from this project
    #[arg(long)]
    pub project: Option<String>,
    /// Choose only from these tickets
    #[arg(long, value_name = "T1,T2", value_delimiter = ',')]
    pub only: Vec<String>,
    /// The next time that the clock shows HH:MM
    #[arg(long, value_name = "HH:MM", group = "when")]
    pub at: Option<String>,
    /// Again and again, first after one interval, such as 30m
    #[arg(long, value_name = "INTERVAL", group = "when", value_parser = duration)]
    pub every: Option<u64>,
    /// When the running hours are next open
    #[arg(long, group = "when")]
    pub overnight: bool,
}

fn duration(text: &str) -> Result<u64, &'static str> {
    assize_engine::text::parse_duration(text).ok_or("write it like 30s, 15m, 2h or 7d")
}

#[derive(Args, Serialize)]
pub struct Edit {
    pub ticket: String,
    /// Its new name
    #[arg(long)]
    pub title: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub fields: Fields,
}

#[derive(Args, Serialize)]
pub struct Link {
    pub ticket: String,
    /// The ticket that comes first; may be repeated
    #[arg(long, required = true, value_name = "TICKET", value_delimiter = ',')]
    pub after: Vec<String>,
}

#[derive(Args)]
pub struct Comment {
    /// A worker may leave out its own ticket
    #[arg(value_name = "TICKET")]
    pub first: String,
    #[arg(allow_hyphen_values = true)]
    pub text: Option<String>,
    /// Who is speaking [default: operator]
    #[arg(long = "as", value_name = "NAME")]
    pub author: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Remove {
    pub ticket: String,
    /// Also delete the file that it was posted from
    #[arg(short, long)]
    pub force: bool,
}

#[derive(Args, Serialize)]
pub struct Block {
    /// A worker may leave out its own
    #[arg(value_name = "TICKET|RUN")]
    pub ticket: Option<String>,
    /// What stands in the way [default: needs_input]
    #[arg(long, value_parser = ["dependency", "needs_input", "capability", "transient", "budget"])]
    pub kind: Option<String>,
    /// What it would take to go on
    #[arg(long, allow_hyphen_values = true)]
    pub reason: String,
}

#[derive(Args, Serialize)]
pub struct TicketRef {
    pub ticket: String,
}

#[derive(Args, Serialize)]
pub struct Retry {
    pub ticket: String,
    /// Continue at this stage, on the branch that the last run left
    #[arg(long, value_name = "STAGE")]
    pub from: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Review {
    /// A pull request, as owner/repo#42 or by its address; or a branch, tag or commit [default: HEAD]
    #[arg(value_name = "REF")]
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// For a local branch: a flow, such as one with a panel [default: pr-review]
    #[arg(long)]
    pub flow: Option<String>,
    /// For a local branch: the agent target, from config.yaml
    #[arg(long)]
    pub target: Option<String>,
    /// Review a pull request's head though this verb has had it reviewed before
    #[arg(long)]
    pub again: bool,
    /// Show its progress and its findings, and exit 1 unless it approves
    #[arg(long)]
    #[serde(skip)]
    pub wait: bool,
}
