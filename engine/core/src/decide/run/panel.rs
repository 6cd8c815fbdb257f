//! Starting a panel's reviewers, and reading the tally once each has voted or ended.

use assize_projections::event::{Tree, VerdictSource};
use assize_projections::flow::{Duty, Panel};
use assize_projections::ids::Role;
use assize_projections::panel::Tally;
use assize_projections::run::{Attempt, SeatWorktrees, Slot};

use super::retry::Progress;
use super::stage::finished;
use super::walk::{Step, Walk};
use crate::decide::GitTask;

impl Walk<'_> {
    pub(crate) fn convene(&self, attempt: &Attempt, tree: &Tree, panel: &Panel) -> Step {
        let (seats, head) = (panel.seats.len() as u32, tree.head.clone());
        let pending: Vec<_> =
            (0..seats).filter_map(|seat| self.pending_for_seat(attempt, panel, seat)).collect();
        if pending.is_empty() {
            return match attempt.seat_worktrees {
                SeatWorktrees::Prepared => Step::Git(GitTask::RemoveSeats { seats, head }),
                _ => finished(
                    attempt,
                    Tally::of(panel, attempt).verdict(),
                    VerdictSource::Panel,
                    None,
                )
                .into(),
            };
        }
        if self.run.slot != Slot::Held {
            return Step::Wait;
        }
        if let Some(step) = self.make_way(tree, Duty::Reviewer) {
            return step;
        }
        if panel.isolate && attempt.seat_worktrees == SeatWorktrees::None {
            return Step::Git(GitTask::PrepareSeats { seats, head });
        }
        // Record the retries first, so that the retried seats start together with the others.
        let retrying = pending.iter().any(|(_, progress)| matches!(progress, Progress::Retry(_)));
        let (mut events, mut waits) = (Vec::new(), Vec::new());
        for (role, progress) in pending {
            if matches!(progress, Progress::Retry(_)) == retrying
                && (panel.parallel || events.is_empty())
            {
                match self.launch(Some(attempt), role, progress, &events) {
                    Ok(more) => events.extend(more),
                    Err(unavailable) => waits.push(unavailable),
                }
            }
        }
        // A seat that cannot start yet is waited for. It is never counted as silent.
        match waits.into_iter().next() {
            Some(unavailable) if events.is_empty() => unavailable.into(),
            _ => Step::Emit(events),
        }
    }

    /// The process that this seat still needs, if any. A seat whose `setup` failed casts no vote.
    fn pending_for_seat(
        &self,
        attempt: &Attempt,
        panel: &Panel,
        seat: u32,
    ) -> Option<(Role, Progress<'_>)> {
        if attempt.report(Some(seat)).is_some() {
            return None;
        }
        let setup = (panel.isolate && self.setup().is_some()).then_some(Role::SeatSetup(seat));
        for role in setup.into_iter().chain([Role::Seat(seat)]) {
            match self.progress(attempt, role) {
                Progress::Ended(_, ending) if ending.succeeded() => {}
                Progress::Ended(..) | Progress::GaveUp(_) => break,
                pending => return Some((role, pending)),
            }
        }
        None
    }
}
