//! What is amiss with the target branch itself.

use assize_projections::ids::{CommitId, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reader;

/// The target branch fails a stage by itself, without any run's work.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TargetRed {
    pub commit: CommitId,
    pub stage: String,
    /// The run that found it so, whose logs hold the output.
    pub run: RunId,
    pub since_ms: u64,
}

/// The local target branch lacks commits of its upstream, so runs start from old work.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TargetBehind {
    /// Such as `origin/main`.
    pub upstream: String,
    /// How many, as of the last fetch.
    pub commits: u32,
}

impl Reader<'_> {
    pub(super) fn target_red(&self) -> Option<TargetRed> {
        let red = self.state.baselines.red.clone()?;
        Some(TargetRed {
            commit: red.commit,
            stage: red.stage,
            run: red.run,
            since_ms: red.since.at_ms,
        })
    }

    /// git can say this only of the present, and it matters only where work lands locally.
    pub(super) fn target_behind(&self) -> Option<TargetBehind> {
        let (settings, is_now) = (&self.state.settings, self.state.seq == self.latest.seq);
        settings
            .config()
            .filter(|it| is_now && it.landing.remote.is_none() && it.cluster.is_none())?;
        let (upstream, commits) = self.machine.behind_upstream(settings.target_branch()?)?;
        (commits > 0).then_some(TargetBehind { upstream, commits })
    }
}
