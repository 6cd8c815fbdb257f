use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use super::display_as_word;
use crate::Json;
use crate::config::Agent;
use crate::flow::{AgentRequest, Duty};
use crate::ids::{CommitId, ConfigHash, ExecutionKey, RunId, Seq};

/// What happens to one run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunEvent {
    /// Always a run's first event.
    TicketClaimed(Json<Claim>),
    WorkspacePrepared {
        head: CommitId,
    },
    StageStarted {
        index: u32,
        stage: String,
        attempt: u32,
    },
    /// The intent to start a process. It is durable before the process exists.
    ExecutionStarted {
        execution: ExecutionKey,
        stage: String,
        duty: Duty,
        agent: Option<Json<Agent>>,
        timeout_ms: u64,
    },
    /// From here the execution's token is dead, and its processes are being ended.
    ExecutionStopping {
        execution: ExecutionKey,
        stage: String,
        timed_out: bool,
    },
    /// Every process of the execution is gone.
    ExecutionEnded {
        execution: ExecutionKey,
        stage: String,
        ending: Ending,
        output: Output,
    },
    VerdictReported(Report),
    NoteRecorded {
        text: String,
    },
    TreeInspected(Tree),
    /// What a process left in the worktree was saved as a commit off the branch, and removed.
    ChangesSetAside {
        by: Duty,
        /// Whether untracked files went too.
        untracked: bool,
        evidence: Evidence,
    },
    /// What a builder left uncommitted is back for its repair, unless it no longer `applied`.
    ChangesReturned {
        commit: CommitId,
        applied: bool,
    },
    SeatsPrepared {},
    /// The worktrees of an isolated panel are gone. Seats that changed theirs are listed.
    SeatsRemoved {
        tampered: Vec<(u32, Evidence)>,
    },
    BranchSynced {
        onto: CommitId,
        head: CommitId,
    },
    GitFailed(GitFailure),
    LandingQueued {},
    LandingLeft {},
    /// The intent to move the target branch. The run can no longer be cancelled.
    LandingStarted {
        commit: CommitId,
    },
    /// Something of the user's is in the way. The intent is withdrawn and the run gives up its slot.
    LandingObstructed(Obstacle),
    LandingCleared {},
    /// A run that had given up its slot has one again.
    RunResumed {},
    /// The target branch is at `commit`, durably, and so is the run's worktree.
    Merged {
        commit: CommitId,
    },
    /// `reason` is `None` where the reports give it: a panel's tally is derived, never stored.
    StageFinished {
        stage: String,
        attempt: u32,
        verdict: Verdict,
        source: VerdictSource,
        reason: Option<String>,
    },
    /// The walk goes back to stage `index`, or stays there and launches a process again.
    RetryScheduled {
        reason: RetryReason,
        index: u32,
        stage: String,
    },
    CancelRequested {},
    /// A run's one terminal event. Only events about its kept workspace may follow.
    RunFinished(RunEnd),
    WorkspaceExpired {},
    /// `error` says why some of it is still there.
    WorkspaceRemoved {
        error: Option<String>,
    },
}

/// All that a run takes with it when it starts. Later edits to ticket or config do not reach it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub trigger: u64,
    pub config: ConfigHash,
    pub flow: String,
    /// The event that holds the ticket's text.
    pub ticket_at: Seq,
    pub agent: AgentRequest,
    pub workspace: Workspace,
    pub resume: Option<Resume>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub branch: String,
    /// Relative to the repository's root.
    pub worktree: String,
    pub target_branch: String,
}

/// A run that continues in the workspace of an earlier one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    pub run: RunId,
    pub stage: u32,
    /// What that run's builder left uncommitted, if it is still set aside.
    pub leftovers: Option<CommitId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Ending {
    Exited {
        code: i32,
    },
    Signalled {
        signal: i32,
    },
    TimedOut,
    /// Silent for longer than the stall limit.
    Stalled,
    /// Ended on request.
    Stopped,
    NotStarted {
        message: String,
    },
    /// Its supervisor died without a result, as in a reboot.
    Lost,
}

impl Ending {
    pub fn succeeded(&self) -> bool {
        self.exit_code() == Some(0)
    }

    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited { code } => Some(*code),
            _ => None,
        }
    }
}

/// What the log keeps of a process's output. The rest is in a file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Output {
    pub bytes: u64,
    /// The blake3 hash of that file.
    pub hash: String,
    /// The last 4 KiB, without secrets.
    pub tail: String,
}

/// One worker's verdict. Its stage, attempt and seat come from the worker's token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Report {
    pub stage: String,
    pub attempt: u32,
    /// The panel seat; `None` for a `reported` stage.
    pub reviewer: Option<u32>,
    pub verdict: Verdict,
    pub confidence: Confidence,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
}

/// Recorded and shown, never weighed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Low,
    #[default]
    Medium,
    High,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VerdictSource {
    /// An exit status, or what git showed.
    ExitCode,
    Reported,
    Panel,
}

/// A worktree as git found it after a process ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Tree {
    /// The tip of the run's work. A reviewer cannot move it.
    pub head: CommitId,
    /// Whether `head` has commits that the target branch lacks.
    pub unmerged: bool,
    /// Whether some of those are new since the stage began.
    pub added: bool,
    /// Whether tracked files, the index or `HEAD` differ from `head` on the run's branch.
    pub changed: bool,
    /// Whether there are untracked files that are not ignored, and that no command made.
    pub strays: bool,
}

/// Changes that were taken out of a worktree. A ref under `refs/assize/` keeps `commit` alive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Evidence {
    pub commit: CommitId,
    /// The first few that differ from the run's work.
    pub paths: Vec<String>,
}

impl Evidence {
    pub fn describe_tampering(&self) -> String {
        let what = match self.paths.as_slice() {
            [] => "HEAD".into(),
            paths => paths.join(", "),
        };
        format!(
            "a reviewer changed the work under review ({what}); the change was undone, and is kept \
             as commit {}",
            self.commit.short()
        )
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct GitFailure {
    pub kind: GitFailureKind,
    pub message: String,
    /// The target branch's tip, where that is what the run's work met.
    pub target: Option<CommitId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GitFailureKind {
    Conflict,
    FfOnlyRefused,
    ExecutionError,
}

/// Why the target branch cannot move from `from` to `to` yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Obstacle {
    pub message: String,
    pub from: CommitId,
    pub to: CommitId,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RetryReason {
    /// A failed stage spent one of its `return_to` attempts.
    ReturnTo,
    /// The target branch moved while the run waited for a person. This costs no attempt.
    TargetMoved,
    /// A process was lost with its supervisor.
    Lost,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct RunEnd {
    pub outcome: Outcome,
    /// Why the walk stopped short of the flow's end, if it did.
    pub halt: Option<Halt>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Merged,
    /// Success with nothing to land.
    Done,
    Failed,
    NeedsReview,
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Halt {
    FailAction,
    ReturnBudgetExhausted,
    /// git could not do its part, which no repair would mend.
    IntegrationBlocked,
    /// A process could not be started, or kept being lost.
    CouldNotRun,
    CorruptLog,
}

display_as_word!(Verdict, Confidence, VerdictSource, Outcome, Halt, Duty);
