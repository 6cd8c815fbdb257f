//! What is known of the target branch's own health.

use std::sync::Arc;

use imbl::Vector;
use serde::{Deserialize, Serialize};

use crate::event::{Claim, RunEvent, Stamp, Verdict};
use crate::ids::{CommitId, RunId};
use crate::run::Run;

/// How long a run waits for a red target to be mended, before its failure counts.
pub const RED_PATIENCE_MS: u64 = 60 * 60 * 1000;
/// How many results are kept. Runs fail on recent commits, so older ones would not be asked for.
const MOST_RESULTS: usize = 32;

/// The target branch, while it fails a stage by itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RedTarget {
    pub commit: CommitId,
    pub stage: String,
    /// The run that found it so, and that run's claim, which says where the branch is.
    pub run: RunId,
    pub claim: Arc<Claim>,
    pub since: Stamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Baselines {
    /// For a commit and a hash of some commands, their verdict there. The newest come first.
    results: Vector<(CommitId, String, Option<Verdict>)>,
    pub red: Option<RedTarget>,
    /// Whether people have been told of a red target, and nothing has passed on it since.
    pub announced: bool,
}

impl Baselines {
    /// The outer `None` means not tried, and the inner that the commands could not be run.
    pub fn result(&self, commit: &CommitId, commands: &str) -> Option<Option<Verdict>> {
        let found = self.results.iter().find(|it| it.0 == *commit && it.1 == commands);
        found.map(|(.., verdict)| *verdict)
    }

    pub fn is_red_at(&self, commit: &CommitId) -> bool {
        self.red.as_ref().is_some_and(|red| red.commit == *commit)
    }

    /// `run` is as it was before `event`.
    pub(crate) fn apply(&mut self, stamp: Stamp, run: &Run, event: &RunEvent) {
        match (event, &run.baseline) {
            (RunEvent::BaselineFinished { verdict }, Some(it)) => {
                self.results.push_front((it.commit.clone(), it.commands.clone(), *verdict));
                self.results.truncate(self.results.len().min(MOST_RESULTS));
                self.announced &= self.red.is_some() || *verdict != Some(Verdict::Pass);
            }
            (RunEvent::TargetRed { commit, stage, .. }, _) => {
                let (commit, stage, claim) = (commit.clone(), stage.clone(), run.claim.clone());
                self.red =
                    Some(RedTarget { commit, stage, run: run.id.clone(), claim, since: stamp });
                self.announced = true;
            }
            (RunEvent::Merged { .. }, _) => self.announced = false,
            _ => {}
        }
    }
}
