//! The landing queue. Runs take turns at the landing span, which is the stages from the last sync
//! to the merge, so that none loses a race to another.

pub(crate) mod push;
pub(crate) mod speculation;

use assize_projections::event::{GitFailure, GitFailureKind, RunEvent, Tree};
use assize_projections::flow::Duty;
use assize_projections::run::{Attempt, Landing, Run, Slot};

use crate::decide::GitTask;
use crate::decide::run::stage::pass;
use crate::decide::run::walk::{Step, Walk};
use crate::text::duration;

/// How long a run waits for a person to clear their checkout, or to answer at a gate.
pub(crate) const PATIENCE_MS: u64 = 7 * 24 * 60 * 60 * 1000;

pub(crate) fn give_up(run: &Run) -> RunEvent {
    let obstacle = match &run.landing {
        Landing::Obstructed { obstacle, .. } => obstacle.message.as_str(),
        _ => "",
    };
    RunEvent::GitFailed(GitFailure::new(
        GitFailureKind::ExecutionError,
        format!("still could not land after {}: {obstacle}", duration(PATIENCE_MS)),
        None,
    ))
}

impl Walk<'_> {
    pub(crate) fn in_landing_span(&self) -> bool {
        self.flow.landing_span().is_some_and(|span| span.contains(&self.run.cursor))
    }

    /// Joins, waits in or leaves the queue, as the run's next stage needs. `None` means to proceed.
    pub(crate) fn take_turn(&self) -> Option<Step> {
        let in_span = self.in_landing_span() && self.run.has_worktree();
        match (in_span, self.state.landing_place(&self.run.id)) {
            (true, Some(0)) | (false, None) => None,
            (true, Some(_)) if self.may_run_ahead() => None,
            (true, Some(_)) => Some(Step::Wait),
            (true, None) => Some(RunEvent::LandingQueued {}.into()),
            (false, Some(_)) => Some(RunEvent::LandingLeft {}.into()),
        }
    }

    /// Whether the run's next stage may start before the run's turn to land.
    fn may_run_ahead(&self) -> bool {
        match self.run.speculation {
            Some(_) => self.flow.merge() != Some(self.run.cursor),
            None => self.speculate().is_some(),
        }
    }

    pub(crate) fn sync(&self, tree: &Tree) -> Step {
        let base = self.run.speculation.as_ref().map(|speculation| speculation.base.clone());
        match self.state.landing_place(&self.run.id) {
            Some(1..) if base.is_none() => self.speculate().map_or(Step::Wait, Into::into),
            _ => Step::Git(GitTask::Sync { head: tree.head.clone(), base }),
        }
    }

    /// Whether other runs could land while this one waited or speculated, and its flow has a sync.
    /// If so, it lands only by fast-forward, and may sync again without using up an attempt.
    pub(crate) fn gave_up_its_turn(&self) -> bool {
        self.run.lost_its_turn && self.flow.last_sync().is_some()
    }

    pub(crate) fn land(&self, attempt: &Attempt, tree: &Tree, ff_only: bool) -> Step {
        let head = tree.head.clone();
        match &self.run.landing {
            Landing::Landed(_) => pass(attempt, None),
            Landing::Started => {
                Step::Git(GitTask::Land { head, ff_only: ff_only || self.gave_up_its_turn() })
            }
            Landing::Obstructed { obstacle, .. } => {
                Step::Git(GitTask::AwaitCheckout(obstacle.clone()))
            }
            Landing::NotStarted if !tree.unmerged => pass(attempt, Some("nothing to merge")),
            Landing::NotStarted if let Some(push) = self.push_before_landing(tree) => push,
            Landing::NotStarted if self.run.slot != Slot::Held => Step::Wait,
            Landing::NotStarted => self
                .take_turn()
                // A merge commit is made in the run's worktree, which git wants clean.
                .or_else(|| self.make_way(tree, Duty::Command).filter(|_| tree.changed))
                .unwrap_or_else(|| RunEvent::LandingStarted { commit: head }.into()),
        }
    }
}
