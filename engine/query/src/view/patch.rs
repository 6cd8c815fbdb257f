//! What a run has committed, as a patch.

use std::time::Duration;

use assize_core::answer::{Code, Rejection};
use assize_core::input::Commit;
use assize_log as log;
use assize_projections::event::{Fact, GitFailure, RunEvent};
use assize_projections::ids::{CommitId, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reader;

/// The arguments of `patch`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PatchQuery {
    pub run: String,
}

/// What `patch` answers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Patch {
    pub run: RunId,
    /// The patch is from where `head` left this. Both are null for a run without a worktree.
    pub base: Option<String>,
    pub head: Option<CommitId>,
    pub text: String,
    /// Whether `text` is all of it.
    pub complete: bool,
}

impl Reader<'_> {
    pub(crate) fn patch(&self, query: &PatchQuery) -> Result<Patch, Rejection> {
        let run = self.find_run(&query.run)?;
        let Some((base, head)) = self.ends_of_work(&run)? else {
            return Ok(Patch { run, base: None, head: None, text: String::new(), complete: true });
        };
        let config = self.state.settings.config().cloned().unwrap_or_default();
        let timeout = Duration::from_millis(config.git_timeout_ms);
        let patch = self.machine.patch(&base, &head, timeout).ok_or_else(|| {
            Code::NotFound.because(format!(
                "an export holds no commits; in the repository, `git diff {base}...{head}` shows them"
            ))
        })?;
        let (text, complete) = patch.map_err(|error| {
            Code::NotFound.because(format!("the commits of {run} cannot be read: {error}"))
        })?;
        Ok(Patch { run, base: Some(base), head: Some(head), text, complete })
    }

    /// The last of the target branch that the run has met, and its own last commit before it landed.
    /// The branch's name would not do, since that moves on and takes the run's work in.
    fn ends_of_work(&self, id: &RunId) -> Result<Option<(String, CommitId)>, Rejection> {
        let history = self.history(&id.ticket)?;
        let Some(run) = history.run(id).filter(|run| run.has_worktree()) else { return Ok(None) };
        let lineage = Vec::from_iter(history.lineage(run).into_iter().map(|run| &run.id));

        let mut base = run.claim.is_requested_review().then(|| run.claim.diff_base());
        let mut last = None;
        let commits = log::commits_about(self.log, self.state, &id.ticket)?;
        let events = commits.iter().flat_map(Commit::stamped);
        for (_, event) in events.take_while(|(stamp, _)| stamp.seq <= self.state.seq) {
            let Fact::Run(of, event) = &event.fact else { continue };
            match event {
                _ if !lineage.contains(&of) => {}
                RunEvent::WorkspacePrepared { head } => {
                    let reverted = run.claim.reverts.as_ref().map(|change| &change.head);
                    base.get_or_insert_with(|| reverted.unwrap_or(head).to_string());
                    last = Some(head);
                }
                RunEvent::TreeInspected(tree) => last = Some(&tree.head),
                RunEvent::SpeculationEnded { head } | RunEvent::LandingCommitDropped { head } => {
                    last = Some(head)
                }
                RunEvent::BranchSynced { onto, head }
                | RunEvent::BranchCaughtUp { onto, head }
                | RunEvent::LandingBuilt { onto, commit: head } => {
                    (base, last) = (Some(onto.to_string()), Some(head));
                }
                // Its agent is about to merge that in.
                RunEvent::GitFailed(GitFailure { target: Some(target), .. }) => {
                    base = Some(target.to_string());
                }
                RunEvent::Merged { .. } => break,
                _ => {}
            }
        }
        Ok(base.zip(last.cloned()))
    }
}
