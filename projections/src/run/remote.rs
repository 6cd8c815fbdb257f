//! What a run has pushed to the shared remote, and so where another node could resume it.

use serde::{Deserialize, Serialize};

use super::{Landing, Run, Slot};
use crate::event::{Claim, RunEvent, Verdict};
use crate::ids::CommitId;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The commit that the run's branch has on the remote.
    pub head: Option<CommitId>,
    /// The commit on the run's throwaway ref, from which other runs can speculate.
    pub trial: Option<CommitId>,
    pub checkpoint: Option<Checkpoint>,
}

/// A commit on the remote that has passed every stage before `stage`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub stage: u32,
    pub commit: CommitId,
    /// The `interrupted` flag for a [`Resume`](crate::event::Resume) from this checkpoint.
    pub interrupted: bool,
}

impl Pushed {
    pub(super) fn inherited(claim: &Claim) -> Self {
        let Some(resume) = &claim.resume else { return Self::default() };
        let (stage, interrupted) = (resume.stage, resume.interrupted);
        let checkpoint =
            resume.commit.clone().map(|commit| Checkpoint { stage, commit, interrupted });
        Self { head: resume.pushed.clone(), trial: None, checkpoint }
    }
}

impl Run {
    /// Applies `event`, or returns `None` if it could not have happened.
    pub(super) fn step_remote(&mut self, event: &RunEvent) -> Option<()> {
        match event {
            RunEvent::WorkPushed { head, trial: false } => self.pushed.head = Some(head.clone()),
            RunEvent::WorkPushed { head, trial: true } => self.pushed.trial = Some(head.clone()),
            RunEvent::RunStranded {} => (self.stranded, self.slot) = (true, Slot::Released),
            RunEvent::LandingWithdrawn {} if self.landing == Landing::Started => {
                self.landing = Landing::NotStarted;
            }
            _ => return None,
        }
        Some(())
    }

    /// Moves the checkpoint forward, if the run is between two stages and the remote has its work.
    pub(super) fn note_checkpoint(&mut self) {
        let Some(commit) = self.pushed.head.clone().filter(|it| Some(it) == self.head()) else {
            return;
        };
        let interrupted = match self.attempts.last() {
            None => self.claim.resume.as_ref().map(|resume| resume.interrupted),
            Some(last) => {
                let passed = last.finish.as_ref().is_some_and(|it| it.verdict == Verdict::Pass);
                (passed && last.discarded_at_ms.is_none()).then_some(false)
            }
        };
        if let Some(interrupted) = interrupted.filter(|_| self.speculation.is_none()) {
            self.pushed.checkpoint = Some(Checkpoint { stage: self.cursor, commit, interrupted });
        }
    }
}
