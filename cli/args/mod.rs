//! The command line. Where a struct is `Serialize`, its fields are the socket's arguments too.

mod log;
mod reading;
mod runs;
mod sim;
mod tickets;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::Serialize;

pub use self::log::*;
pub use self::reading::*;
pub use self::runs::*;
pub use self::sim::*;
pub use self::tickets::*;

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
    /// Read an export instead of this repository's log; needs no daemon and no repository
    #[arg(long, global = true, value_name = "FILE")]
    pub log: Option<PathBuf>,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Watch scripted agents take a ticket to a merge, in a scratch repository
    Demo(Demo),
    /// Write a config for the agents and tests that are found here, to .agents/assize/
    Init,
    /// Check git, the agents, the config, the daemon and the log, and say how to fix each fault
    Doctor,
    /// Print an annotated example of a file
    Template { kind: TemplateKind },
    /// Print the JSON Schema of a file, for an editor
    Schema { kind: SchemaKind },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write it to this directory instead, with a page for each verb
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Add a ticket, without a file
    Add(Box<Add>),
    /// Review a pull request, or a local branch
    Review(Review),
    /// Register or update tickets from files, all or nothing
    Post(Post),
    /// Register every ticket file, or pull from the ticket source, without queueing
    Reindex {
        /// sloop's flags; nothing here has to be waited for
        #[arg(long, hide = true)]
        wait: bool,
        #[arg(long, hide = true)]
        timeout: Option<u64>,
    },
    /// Change a ticket; a live run keeps the text that it began with
    Edit(Box<Edit>),
    /// Make a ticket wait for others
    Link(Link),
    /// Stop a ticket waiting for others
    Unlink(Link),
    /// Comment on a ticket; its agents read the latest comments
    Comment(Comment),
    /// Archive a ticket; its history stays
    Remove(Remove),
    /// Queue a run of a ticket, or of whichever is ready
    Run(Run),
    /// Show the tickets in columns
    Board(Board),
    /// Serve the board as a web page, with an HTTP API and metrics, and print a link to it
    Ui(crate::web::UiArgs),
    /// Show the dashboard, a ticket, a run, a project, or the tickets that match a pattern
    Show(Show),
    /// Show the dashboard
    Status,
    /// Print what a run's processes printed
    Logs(Logs),
    /// Print the event log
    Events(Events),
    /// Total agents' tokens and cost by day, target and ticket
    Spend,
    /// Follow the causes of a ticket's or run's state back to a command or an outside event
    Why(Why),
    /// Show what changed between two events or times
    Diff(Diff),
    /// Fold the log from its first event, check it against the rules, or try another order
    Replay(Replay),
    /// Find inputs that were close in time and whose order decided something
    Races(Races),
    /// Hash, verify, export or import the log
    Log {
        #[command(subcommand)]
        action: Log,
    },
    /// End a run and all its processes, keeping its worktree; or drop a trigger, such as TR3
    Cancel(RunRef),
    /// Run a ticket again that failed or needs review
    Retry(Retry),
    /// Keep a ticket from running
    Hold(TicketRef),
    /// Release a held ticket
    Ready(TicketRef),
    /// Block a ticket until a person unblocks it, ending any live run
    Block(Block),
    /// Lift a block, and continue the work that it stopped
    Unblock(TicketRef),
    /// Pass a stage that waits for a person
    Approve(Approve),
    /// Fail a stage that waits for a person
    Reject(Reject),
    /// For an outside worker: take a ready ticket under a lease
    Claim(Claim),
    /// For an outside worker: renew your lease
    Heartbeat(Heartbeat),
    /// For an outside worker: finish your run
    Complete(Complete),
    /// Take a ticket back from an outside worker
    Reclaim(RunRef),
    /// Read and write keys in the log
    Kv {
        #[command(subcommand)]
        action: Kv,
    },
    /// Test the rules in simulated worlds full of faults; needs no repository
    Sim(Sim),
    /// Start no new runs
    Pause,
    /// Start runs again
    Resume,
    /// List the machines that share this board, or drain one
    Nodes {
        #[command(subcommand)]
        action: Option<Nodes>,
    },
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
    /// For the worker of a goal: end your turn with a JSON report
    Report {
        /// The report's file, or - for standard input
        file: PathBuf,
    },
    /// For a worker: serve the worker verbs as MCP tools, on standard input and output
    Mcp,
    /// sloop's name for `show --follow`
    #[command(hide = true)]
    Watch {
        reference: Option<String>,
        #[arg(long)]
        tail: Option<usize>,
    },
    /// sloop's name for `show --follow --quiet`
    #[command(hide = true)]
    Wait {
        run: String,
        #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
        timeout: u64,
    },
    #[command(hide = true)]
    List,
    #[command(hide = true)]
    Supervise { directory: PathBuf },
    #[command(hide = true)]
    Openhands { order: String },
}

#[derive(Args)]
pub struct Demo {
    /// Make the scratch repository here, instead of in the temporary directory
    #[arg(long, value_name = "EMPTY_DIR")]
    pub dir: Option<PathBuf>,
    /// Then serve the web board on the demo's log, until Ctrl-C
    #[arg(long)]
    pub ui: bool,
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TemplateKind {
    Config,
    Flow,
    Ticket,
    Project,
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaKind {
    Config,
    Flow,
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
pub enum Nodes {
    /// Let a node finish its runs, and give it no new one
    Drain { node: String },
    /// Give a drained node work again
    Resume { node: String },
}

#[derive(Subcommand)]
pub enum DaemonAction {
    /// Replace the daemon with this binary, without stopping any agent
    Restart,
}

#[derive(Args, Serialize)]
pub struct Stop {
    /// Cancel active runs first
    #[arg(long)]
    pub force: bool,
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
