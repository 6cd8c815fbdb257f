//! The command line. Where a struct is `Serialize`, its fields are the socket's arguments too.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::Serialize;

/// Runs coding agents unattended, and keeps the evidence
#[derive(Parser)]
#[command(
    name = "assize",
    version,
    after_help = "Start with `assize demo`, or `assize init` in a repository."
)]
pub struct Arguments {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Watch scripted agents take a ticket to a merge, in a scratch repository
    Demo(Demo),
    /// Write a starting config to .agents/assize/
    Init,
    /// Print an annotated example of a file
    Template { kind: TemplateKind },
    /// Add a ticket, without a file
    Add(Box<Add>),
    /// Register or update tickets from files, all or nothing
    Post(Post),
    /// Queue a run of a ticket, or of whichever is ready
    Run(Run),
    /// Show the dashboard, a ticket, a run, a project, or the tickets that match a pattern
    Show(Show),
    /// Show the dashboard
    Status,
    /// Print what a run's processes printed
    Logs(Logs),
    /// Print the event log
    Events(Events),
    /// End a run and all its processes, keeping its worktree
    Cancel(RunRef),
    /// Run a ticket again that failed or needs review
    Retry(Retry),
    /// Keep a ticket from running
    Hold(TicketRef),
    /// Release a held ticket
    Ready(TicketRef),
    /// Start no new runs
    Pause,
    /// Start runs again
    Resume,
    /// Start this repository's daemon if need be, and say where it is
    Daemon(Daemon),
    /// Stop the daemon
    Stop(Stop),
    /// For a worker: print your assignment
    Brief,
    /// For a worker: leave a note on your run
    Note {
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// For a reviewer: report your verdict, once
    Verdict(Verdict),
    /// sloop's name for `show --follow`
    #[command(hide = true)]
    Watch { reference: Option<String> },
    /// sloop's name for `show --follow --quiet`
    #[command(hide = true)]
    Wait(RunRef),
    #[command(hide = true)]
    Supervise { directory: PathBuf },
}

#[derive(Args)]
pub struct Demo {
    /// Make the scratch repository here, instead of in the temporary directory
    #[arg(long, value_name = "EMPTY_DIR")]
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TemplateKind {
    Config,
    Flow,
    Ticket,
    Project,
}

#[derive(Args, Serialize)]
pub struct Add {
    /// What the ticket is for, in a line
    pub title: String,
    /// The assignment in full
    #[arg(long, allow_hyphen_values = true)]
    pub body: Option<String>,
    /// Read the body from a file, or from standard input with -
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    #[serde(skip)]
    pub body_file: Option<PathBuf>,
    /// Wait for this ticket to succeed first; may be repeated
    #[arg(long, value_name = "TICKET", value_delimiter = ',')]
    pub after: Vec<String>,
    /// Higher runs first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    #[arg(long)]
    pub project: Option<String>,
    #[arg(long)]
    pub flow: Option<String>,
    /// The agent target, from config.yaml
    #[arg(long)]
    pub target: Option<String>,
    #[arg(long)]
    pub model: Option<String>,
    #[arg(long)]
    pub effort: Option<String>,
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
}

#[derive(Args)]
pub struct Post {
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[arg(long)]
    pub project: Option<String>,
    #[arg(long)]
    pub flow: Option<String>,
    /// Queue a run of each (the default)
    #[arg(long, group = "start")]
    pub auto: bool,
    /// Do not queue a run
    #[arg(long, group = "start")]
    pub manual: bool,
    /// Register them as held
    #[arg(long, group = "start")]
    pub hold: bool,
}

#[derive(Args, Serialize)]
pub struct Run {
    #[arg(conflicts_with_all = ["project", "only"])]
    pub ticket: Option<String>,
    /// Choose only from this project
    #[arg(long)]
    pub project: Option<String>,
    /// Choose only from these tickets
    #[arg(long, value_name = "T1,T2", value_delimiter = ',')]
    pub only: Vec<String>,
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
    #[arg(short, long)]
    #[serde(skip)]
    pub follow: bool,
    /// With --follow, print nothing and only exit with the outcome
    #[arg(short, long, requires = "follow")]
    #[serde(skip)]
    pub quiet: bool,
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
}

#[derive(Args)]
pub struct Events {
    /// Only those of a ticket, run, project or pattern
    #[arg(value_name = "REF")]
    pub reference: Option<String>,
    /// Only those of this type; may be repeated
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    pub types: Vec<String>,
    /// Only those after this sequence number
    #[arg(long, value_name = "SEQ")]
    pub since: Option<u64>,
    /// Only the last N
    #[arg(long, value_name = "N")]
    pub tail: Option<usize>,
    /// Keep printing new ones
    #[arg(short, long)]
    pub follow: bool,
}

#[derive(Args, Serialize)]
pub struct TicketRef {
    pub ticket: String,
}

#[derive(Args, Serialize)]
pub struct RunRef {
    /// A run, or a ticket for its latest run
    pub run: String,
}

#[derive(Args, Serialize)]
pub struct Retry {
    pub ticket: String,
    /// Continue at this stage, on the branch that the last run left
    #[arg(long, value_name = "STAGE")]
    pub from: Option<String>,
}

#[derive(Args)]
pub struct Daemon {
    #[command(subcommand)]
    pub action: Option<DaemonAction>,
    /// Be the daemon, as under a service manager
    #[arg(long)]
    pub foreground: bool,
    /// Leave the terminal, and say on standard output how the start went
    #[arg(long, hide = true, requires = "foreground")]
    pub detach: bool,
}

#[derive(Subcommand)]
pub enum DaemonAction {
    /// Replace the daemon with the binary installed now, without stopping any agent
    Restart,
}

#[derive(Args, Serialize)]
pub struct Stop {
    /// Cancel active runs first
    #[arg(long)]
    pub force: bool,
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

/// The process's arguments, with sloop's `show -5` spelt as `show -n5`.
pub fn words() -> impl Iterator<Item = std::ffi::OsString> {
    let is_show = std::env::args_os()
        .skip(1)
        .find(|word| word != "--json")
        .is_some_and(|verb| verb == "show");
    std::env::args_os().map(move |word| {
        let count = word.to_str().and_then(|word| word.strip_prefix('-')?.parse::<u32>().ok());
        count.filter(|_| is_show).map_or(word, |count| format!("-n{count}").into())
    })
}
