//! What git's answers hold.

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::ids::CommitId;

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
    /// Looked up only after a goal's turn, for its judge.
    pub work: Option<Work>,
}

/// The first few of each.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct Work {
    /// Those that the target branch lacks, each as its short id and its subject.
    pub commits: Vec<String>,
    pub changed_files: Vec<String>,
    pub uncommitted_files: Vec<String>,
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
