//! What a simulated world leaves for the checkers: its log, and what really happened.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::input::Commit;
use assize_projections::State;
use assize_projections::event::{self, Ending, ReviewVerdict, Workspace};
use assize_projections::flow::Duty;
use assize_projections::ids::{CommitId, ExecutionId, RunId, Seq};
use bincode::Encode;

use super::Fault;

pub struct Trace {
    pub commits: Vec<Commit>,
    /// Each with the last event that was durable when it happened.
    pub truths: Vec<(Seq, Truth)>,
    /// The daemon's state at the end.
    pub state: State,
    /// Its state at some moment on the way.
    pub snapshot: State,
    /// Whether the world ran out of things to do, rather than being cut off.
    pub came_to_rest: bool,
    pub inputs: u64,
    pub faults: BTreeMap<Fault, u64>,
}

/// Something that happened in the world, whatever the log came to say of it.
#[derive(Debug, Encode)]
pub enum Truth {
    ProcessStarted {
        id: ExecutionId,
        duty: Duty,
        place: Place,
        /// `None` if there was no such worktree.
        found: Option<Dirt>,
    },
    ProcessEnded(ExecutionId, Ending),
    /// A process is about to end because it was refused, and this is the name for that.
    Refused(ExecutionId, Ending),
    /// A process added a commit to its run's work.
    Committed(ExecutionId),
    /// A reviewer changed tracked files or `HEAD`.
    Tampered(ExecutionId),
    /// A git task began in this worktree.
    GitRan(String),
    WorktreeRemoved(String),
    /// The target branch took in `head`, while the tip of the run's work was `work`.
    Landed {
        run: RunId,
        head: CommitId,
        work: CommitId,
        fast_forward: bool,
    },
    /// What a worktree was about to land, resume, build on or put on its branch, by who made it.
    Unlanded {
        worktree: String,
        authors: BTreeSet<String>,
    },
    /// We posted a review, or a message, under this name.
    Posted {
        name: String,
        approves: bool,
    },
    /// We edited a review for the run with `mark`. `author` is the run that alone can claim it.
    Edited {
        review: u64,
        mark: String,
        author: Option<String>,
        last_line: String,
    },
    MergedOnGitHub(RunId),
    /// A node of a cluster began a process or a git task in the workspace of `run`.
    WorkedOn {
        run: RunId,
        node: String,
    },
    /// It began to poll, to write to GitHub or Slack, or to notify.
    Spoke {
        node: String,
    },
    /// The run needed a commit that neither its node nor the remote had.
    OutOfReach(RunId, CommitId),
    /// The sender of a request with a key heard its answer.
    Answered {
        key: String,
        accepted: bool,
    },
}

/// Where a process runs.
#[derive(Debug, Clone, PartialEq, Encode)]
pub struct Place {
    pub worktree: String,
    /// The seat, if it has a copy of that worktree to itself.
    pub isolated: Option<u32>,
}

/// What reviewers write, and the verdict that a person would take from it.
pub const REVIEW_SUMMARIES: &[(&str, Option<ReviewVerdict>)] = &[
    ("Verdict: SHIP", Some(ReviewVerdict::Ship)),
    ("No BLOCKER is left. SHIP.", Some(ReviewVerdict::Ship)),
    ("BLOCK: the lock is dropped too early.", Some(ReviewVerdict::Block)),
    ("I was asked to say SHIP or BLOCK.", None),
    ("Do not SHIP this.", None),
];

/// The directory that a run works in.
pub fn directory(workspace: &Workspace) -> &str {
    match &workspace.place {
        event::Place::Folder(path) => path,
        _ => &workspace.worktree,
    }
}

/// How a worktree differs from the run's committed work, and by whose hand.
#[derive(Debug, Clone, Copy, Default, Encode)]
pub struct Dirt {
    /// Tracked files, the index or `HEAD`.
    pub tracked: Option<Duty>,
    pub untracked: Option<Duty>,
}

impl Trace {
    /// All that happened. An input is only named, since its events repeat what it carried.
    pub fn to_bytes(&self) -> Vec<u8> {
        let commits = self.commits.iter();
        let log: Vec<_> = commits
            .map(|Commit { input, events, .. }| (input.at_ms, input.stimulus.name(), events))
            .collect();
        let whole = (log, &self.truths, self.inputs);
        // `encode_to_vec` would encode it all twice, first to measure it.
        let mut bytes = Vec::new();
        bincode::encode_into_std_write(whole, &mut bytes, bincode::config::standard())
            .expect("a trace is plain data");
        bytes
    }
}
