//! Seating a panel, and reading its tally once every seat has been heard or has gone.

use assize_projections::event::{RunEvent, Tree, VerdictSource};
use assize_projections::flow::{Duty, Panel};
use assize_projections::ids::Role;
use assize_projections::panel::Tally;
use assize_projections::run::{Attempt, SeatWorktrees};

use super::GitTask;
use super::launch::Progress;
use super::stage::conclude;
use super::walk::{Step, Walk};

impl Walk<'_> {
    pub(super) fn convene(&self, attempt: &Attempt, tree: &Tree, panel: &Panel) -> Step {
        let (seats, head) = (panel.seats.len() as u32, tree.head.clone());
        let at_once = if panel.parallel { panel.seats.len() } else { 1 };
        let due = (0..seats).filter_map(|seat| self.due_for_seat(attempt, panel, seat));
        let launches: Vec<RunEvent> = due.take(at_once).flatten().collect();
        if launches.is_empty() {
            return match attempt.seat_worktrees {
                SeatWorktrees::Prepared => Step::Git(GitTask::RemoveSeats { seats, head }),
                _ => conclude(
                    attempt,
                    Tally::of(panel, attempt).verdict(),
                    VerdictSource::Panel,
                    None,
                ),
            };
        }
        self.make_way(tree, Duty::Reviewer).unwrap_or(match attempt.seat_worktrees {
            SeatWorktrees::None if panel.isolate => {
                Step::Git(GitTask::PrepareSeats { seats, head })
            }
            _ => Step::Emit(launches),
        })
    }

    /// What this seat needs launched, if anything. One whose `setup` failed stays silent.
    fn due_for_seat(&self, attempt: &Attempt, panel: &Panel, seat: u32) -> Option<Vec<RunEvent>> {
        if attempt.report(Some(seat)).is_some() {
            return None;
        }
        if panel.isolate && self.config.setup.is_some() {
            let role = Role::SeatSetup(seat);
            match self.progress(attempt, role) {
                Progress::Due(launch) => return Some(self.launch(Some(attempt), role, launch)),
                Progress::Ended(_, ending) if ending.succeeded() => {}
                Progress::Ended(..) => return None,
            }
        }
        match self.progress(attempt, Role::Seat(seat)) {
            Progress::Due(launch) => Some(self.launch(Some(attempt), Role::Seat(seat), launch)),
            Progress::Ended(..) => None,
        }
    }
}
