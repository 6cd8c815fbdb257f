//! What people do to the repository behind the daemon's back.

use assize_core::decide::{Effect, GitTask};
use assize_core::input::Observation;
use assize_projections::board::TicketState;
use assize_projections::ids::RunId;

use super::repository::Oid;
use super::{Happening, World};
use crate::Fault;
use crate::dice::{DAY_MS, Dice, HOUR_MS, MINUTE_MS};

impl World {
    pub(super) fn let_others_commit(&mut self) {
        if self.faults.strikes(Fault::TargetMoved) {
            let contested = self.faults.strikes(Fault::ConflictingCommit);
            let commit = self.repository.commit([self.repository.target(); 2], contested);
            self.repository.move_target(commit);
        }
    }

    pub(super) fn let_user_edit(&mut self) {
        // A cluster lands on the remote, where nobody has a checkout.
        if !self.in_cluster()
            && !self.repository.user_edits
            && self.faults.strikes(Fault::UserEdits)
        {
            self.repository.user_edits = true;
            // The longest delay exceeds the time for which a landing waits.
            let most_ms = self.dice.pick(&[MINUTE_MS, 10 * MINUTE_MS, HOUR_MS, 14 * DAY_MS]);
            self.within(most_ms, Happening::UserTidiesUp);
        }
    }

    pub(super) fn tidy_checkout(&mut self) {
        self.repository.user_edits = false;
        for effect in self.under_way().to_vec() {
            if let Effect::Git { run, step, task: task @ GitTask::AwaitCheckout(_), .. } = effect {
                self.start_git(run, step, task);
            }
        }
    }

    pub(super) fn merge_by_hand(&mut self, dice: &mut Dice) {
        let Some((_, head)) = dice.pick_any(self.branches_in_review()) else { return };
        let commit = self.repository.commit([self.repository.target(), head], false);
        self.repository.move_target(commit);
        self.on_the_speaker(|world| {
            if world.under_way().contains(&Effect::WatchForMerges) {
                world.look_for_merges();
            }
        });
    }

    pub(super) fn look_for_merges(&mut self) {
        let merged =
            self.branches_in_review().filter(|(_, head)| self.repository.has_landed(*head));
        for (run, head) in merged.collect::<Vec<_>>() {
            self.report(Observation::BranchMerged { run, commit: head.id() });
        }
    }

    fn branches_in_review(&self) -> impl Iterator<Item = (RunId, Oid)> {
        self.durable.board.in_state(TicketState::NeedsReview).filter_map(|ticket| {
            let run = ticket.last_run()?;
            let kept = self.durable.retention.kept(&run).filter(|kept| kept.unmerged)?;
            Some((run, Oid::of(kept.head.as_ref()?)))
        })
    }
}
