//! Landing: runs take the span from sync to merge in turn, so that none loses a race to another.

use assize_projections::event::{GitFailure, GitFailureKind, RunEvent, Tree};
use assize_projections::flow::Duty;
use assize_projections::run::{Attempt, Landing, Run, Slot};

use super::GitTask;
use super::stage::pass;
use super::walk::{Step, Walk};
use crate::text::duration;

/// How long a landing waits for the user's checkout.
pub(super) const PATIENCE_MS: u64 = 7 * 24 * 60 * 60 * 1000;

pub(super) fn give_up(run: &Run) -> RunEvent {
    let obstacle = match &run.landing {
        Landing::Obstructed { obstacle, .. } => obstacle.message.as_str(),
        _ => "",
    };
    RunEvent::GitFailed(GitFailure {
        kind: GitFailureKind::ExecutionError,
        message: format!("still could not land after {}: {obstacle}", duration(PATIENCE_MS)),
        target: None,
    })
}

impl Walk<'_> {
    /// Joins, waits in or leaves the queue, as the stage at the cursor needs. `None` means go on.
    pub(super) fn take_turn(&self) -> Option<Step> {
        let in_span = self.flow.landing_span().is_some_and(|span| span.contains(&self.run.cursor));
        let place = self.state.landing_queue.iter().position(|queued| *queued == self.run.id);
        match (in_span, place) {
            (true, Some(0)) | (false, None) => None,
            (true, Some(_)) => Some(Step::Wait),
            (true, None) => Some(RunEvent::LandingQueued {}.into()),
            (false, Some(_)) => Some(RunEvent::LandingLeft {}.into()),
        }
    }

    /// Whether this merge waited for the user, while other runs could land, in a flow that can
    /// verify again. It then lands only what was verified, and syncs again at no cost if it must.
    pub(super) fn gave_up_its_turn(&self, attempt: &Attempt) -> bool {
        attempt.obstructed_at_ms.is_some() && self.flow.last_sync().is_some()
    }

    pub(super) fn land(&self, attempt: &Attempt, tree: &Tree, ff_only: bool) -> Step {
        let head = tree.head.clone();
        match &self.run.landing {
            Landing::Landed(_) => pass(attempt, None),
            Landing::Started => Step::Git(GitTask::Land {
                head,
                ff_only: ff_only || self.gave_up_its_turn(attempt),
            }),
            Landing::Obstructed { obstacle, .. } => {
                Step::Git(GitTask::AwaitCheckout(obstacle.clone()))
            }
            Landing::NotStarted if !tree.unmerged => pass(attempt, Some("nothing to merge")),
            Landing::NotStarted if self.run.slot != Slot::Held => Step::Wait,
            Landing::NotStarted => self
                .take_turn()
                // A merge commit is made in the run's worktree, which git wants clean.
                .or_else(|| self.make_way(tree, Duty::Command).filter(|_| tree.changed))
                .unwrap_or_else(|| RunEvent::LandingStarted { commit: head }.into()),
        }
    }
}
