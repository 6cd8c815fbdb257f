//! Why a ticket or a run is where it is, and which command helps.

use assize_projections::board::{Ticket, TicketState};
use assize_projections::event::Outcome;
use assize_projections::run::{Landing, Run, Slot};

use super::Reader;
use crate::decide::slots_in_use;
use crate::text::list;

impl Reader<'_> {
    pub(super) fn ticket_reason(&self, ticket: &Ticket) -> Option<String> {
        let id = &ticket.id;
        let ended = ticket.last_end.as_ref().and_then(|end| end.reason.as_deref());
        let last_run = ticket.last_run();
        Some(match ticket.state() {
            TicketState::Ready => self.why_not_started(ticket),
            TicketState::Held => format!("held; `assize ready {id}` releases it"),
            TicketState::Blocked => {
                let blockers = self.state.board.blockers(ticket);
                let blockers = blockers.map(|parent| format!("{} ({})", parent.id, parent.state()));
                format!("blocked by {}", list(blockers, 5))
            }
            TicketState::Claimed => {
                let run = self.state.run(&last_run?)?;
                self.run_wait(run).unwrap_or_else(|| format!("claimed by run {}", run.id))
            }
            TicketState::Failed => format!("{}; `assize retry {id}` runs it again", ended?),
            TicketState::NeedsReview => {
                let kept = self.state.retention.kept(&last_run?).filter(|kept| kept.unmerged);
                let accept = kept
                    .map(|kept| format!("merge {} to accept it, or ", kept.claim.workspace.branch));
                format!(
                    "{}; {}`assize retry {id}` runs it again",
                    ended?,
                    accept.unwrap_or_default()
                )
            }
            _ if ticket.last_end.as_ref()?.outcome == Outcome::NeedsReview => {
                "merged by hand".into()
            }
            _ => ended?.into(),
        })
    }

    fn why_not_started(&self, ticket: &Ticket) -> String {
        let settings = &self.state.settings;
        let slots = settings.config().map_or(0, |config| config.max_parallel_tasks);
        if ticket.trigger.is_none() {
            format!("ready but no queued trigger; enqueue with `assize run {}`", ticket.id)
        } else if settings.paused {
            "queued, but the daemon is paused; `assize resume` continues".into()
        } else if settings.stopping {
            "queued, but the daemon is stopping".into()
        } else {
            let busy = slots_in_use(self.state);
            format!(
                "queued for a slot ({busy} of {slots} busy); `scheduler.max_parallel_tasks` sets how many"
            )
        }
    }

    /// What a live run is waiting for, other than its own processes.
    pub(super) fn run_wait(&self, run: &Run) -> Option<String> {
        let queue = &self.state.landing_queue;
        if run.cancelled {
            Some("being cancelled".into())
        } else if let Landing::Obstructed { obstacle, .. } = &run.landing {
            Some(format!("waiting to land: {}, and it will land by itself", obstacle.message))
        } else if run.slot == Slot::Wanted {
            Some("waiting for a slot to go on in".into())
        } else {
            let place = queue.iter().position(|queued| *queued == run.id)?;
            Some(format!(
                "waiting for its turn to land, behind {}",
                queue.get(place.checked_sub(1)?)?
            ))
        }
    }
}
