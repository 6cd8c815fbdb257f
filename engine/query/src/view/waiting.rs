//! Why a ticket or a run is where it is, and which command helps.

use assize_core::decide::{
    Unavailable, WaitReason, day_spent, is_stopped_by_failure, next_day_ms, wait_reason,
    waits_for_a_target,
};
use assize_core::text::list;
use assize_projections::board::{Ticket, TicketState};
use assize_projections::config::Config;
use assize_projections::event::{Outcome, Wait};
use assize_projections::nodes::Node;
use assize_projections::run::{Fate, Landing, Run, Slot, Speculation};

use super::Reader;

impl Reader<'_> {
    pub(super) fn ticket_reason(&self, ticket: &Ticket) -> Option<String> {
        let (id, last_run) = (&ticket.id, ticket.last_run());
        let ended = ticket.last_end.as_ref().and_then(|end| end.reason.as_deref());
        Some(match ticket.state() {
            TicketState::Ready => self.why_not_started(ticket),
            TicketState::Held => {
                let origin = ticket
                    .spec
                    .origin
                    .as_ref()
                    .map(|run| format!(", as a follow-up that {run} added"));
                format!("held{}; `assize ready {id}` releases it", origin.unwrap_or_default())
            }
            TicketState::Blocked => match &ticket.block {
                Some(block) => format!(
                    "{}: {}; `assize unblock {id}` lifts the block",
                    block.kind, block.reason
                ),
                None => self.blocked_by(ticket),
            },
            TicketState::Claimed => {
                let run = self.state.run(&last_run?)?;
                self.run_wait(run).unwrap_or_else(|| format!("claimed by run {}", run.id))
            }
            TicketState::Failed => {
                format!("{}; see `assize logs {id}`, and `assize retry {id}` runs it again", ended?)
            }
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
            TicketState::Archived => self.state.errands.dealings(id).lapsed.clone()?,
            _ if ticket.last_end.as_ref()?.outcome == Outcome::NeedsReview => {
                "merged by hand".into()
            }
            _ => ended?.into(),
        })
    }

    pub(super) fn blocked_by(&self, ticket: &Ticket) -> String {
        let blockers = || self.state.board.blockers(ticket);
        let named = blockers().map(|parent| match parent.state() {
            TicketState::Done => format!("{} (done, with a BLOCK verdict)", parent.id),
            state => format!("{} ({state})", parent.id),
        });
        let stuck = blockers().find(|parent| parent.state().settled() || parent.block.is_some());
        let way_out = stuck.or_else(|| blockers().next()).map(|parent| {
            format!("; `assize unlink {} --after {}` stops the wait", ticket.id, parent.id)
        });
        format!("blocked by {}{}", list(named, 5), way_out.unwrap_or_default())
    }

    fn why_not_started(&self, ticket: &Ticket) -> String {
        let (settings, id) = (&self.state.settings, &ticket.id);
        let Some(config) = settings.config().filter(|_| ticket.trigger.is_some()) else {
            return format!("ready but no queued trigger; enqueue with `assize run {id}`");
        };
        let closed = config.running_hours.as_ref().filter(|hours| !hours.is_open(self.now_ms));
        match (self.wait_reason(config, ticket), closed) {
            (Some(WaitReason::NotBefore(at_ms)), _) => {
                format!(
                    "scheduled for {}; `assize run {id}` runs it now",
                    self.machine.local_time(at_ms)
                )
            }
            _ if settings.paused => {
                "queued, but the daemon is paused; `assize resume` continues".into()
            }
            _ if settings.stopping => "queued, but the daemon is stopping".into(),
            (_, Some(hours)) => {
                format!(
                    "queued until the running hours open at {}; see `scheduler.running_hours`",
                    self.machine.local_time(hours.next_opening(self.now_ms))
                )
            }
            (Some(WaitReason::Target(Unavailable::Cooling(targets))), _) => {
                format!(
                    "{}; `assize edit {id} --target T` chooses another",
                    self.out_of_quota(&targets)
                )
            }
            (Some(WaitReason::Target(Unavailable::Busy(target))), _) => {
                format!(
                    "queued until target `{target}` has room; its `max_concurrent` sets how much"
                )
            }
            (Some(WaitReason::DaySpent), _) => self.out_of_budget(),
            (Some(WaitReason::FolderInUse(run)), _) => {
                format!(
                    "queued until {run} has left its folder; `assize cancel {run}` ends that run"
                )
            }
            (Some(WaitReason::OnlyOn(node)), _) => format!(
                "queued for node {node}, which has its files; `assize nodes` shows how that stands"
            ),
            (Some(WaitReason::NotInstalled(targets)), _) => format!(
                "queued until a node that takes work has {} installed; see `assize nodes`",
                list(&targets, 5)
            ),
            (None, None)
                if config.cluster.is_some() && !self.state.nodes.all().any(Node::takes_work) =>
            {
                "queued, but no node takes work; see `assize nodes`".into()
            }
            (None, None) => {
                let (busy, slots) = self.slots();
                format!(
                    "queued for a slot ({busy} of {slots} busy); `scheduler.max_parallel_tasks` sets how many"
                )
            }
        }
    }

    /// In a cluster, what hinders the node that comes nearest to taking it.
    fn wait_reason(&self, config: &Config, ticket: &Ticket) -> Option<WaitReason> {
        let nodes = self.state.nodes.all().filter(|node| node.takes_work());
        let each = nodes.map(|node| wait_reason(self.state, config, ticket, Some(node)));
        let nearest = each.min_by_key(|found| match found {
            None => 0,
            Some(WaitReason::OnlyOn(_)) => 3,
            Some(WaitReason::NotInstalled(_)) => 2,
            Some(_) => 1,
        });
        nearest.unwrap_or_else(|| wait_reason(self.state, config, ticket, None))
    }

    fn out_of_quota(&self, targets: &[String]) -> String {
        let first =
            targets.iter().filter_map(|target| self.state.settings.cooling.get(target)).min();
        let until = self.machine.local_time(first.copied().unwrap_or(self.now_ms));
        let down = targets.iter().all(|target| self.state.settings.down.contains(target));
        let why = if down { "provider outage" } else { "out of quota" };
        format!("{why}: {} cooling down until {until}", list(targets, 5))
    }

    fn out_of_budget(&self) -> String {
        let (spent, until) = (
            day_spent(self.state).unwrap_or_default(),
            self.machine.local_time(next_day_ms(self.state)),
        );
        format!(
            "waiting for budget: the day has used {spent}; it goes on at {until}, or when you raise that"
        )
    }

    /// What a live run is waiting for, other than its own processes.
    pub(super) fn run_wait(&self, run: &Run) -> Option<String> {
        let id = &run.id;
        Some(match (&run.landing, &run.wait, run.claim.outside.as_ref().zip(run.lease_until_ms)) {
            _ if run.is_ending() => "its processes are being ended".into(),
            (Landing::Started, ..) if run.stranded => {
                "its node is gone; another is finding out whether it landed".into()
            }
            _ if let Some(pending) = self.state.errands.holding(&id.ticket) => {
                match &pending.last_error {
                    None => format!("waiting to {}", pending.errand.task),
                    Some(error) => {
                        let when = pending.retry_at_ms.map_or("now".into(), |at_ms| {
                            format!("at {}", self.machine.local_time(at_ms))
                        });
                        format!(
                            "{error}; it is tried again {when}, and `assize retry {}` hastens that",
                            id.ticket
                        )
                    }
                }
            }
            (_, Some(Wait::PullRequest { .. }), _) => {
                let proposed = self.state.errands.dealings(&id.ticket).proposed.clone()?;
                format!(
                    "waiting for {} to be merged; `assize cancel {id}` stops the wait",
                    proposed.url
                )
            }
            (.., Some((outside, until_ms))) => {
                format!(
                    "{} holds it as {id} until {}; `assize reclaim {id}` takes it back",
                    outside.worker,
                    self.machine.local_time(until_ms)
                )
            }
            (Landing::Obstructed { obstacle, .. }, ..) => {
                format!("waiting to land: {}, and it will land by itself", obstacle.message)
            }
            (_, Some(Wait::Approval { .. }), _) => format!(
                "stage `{}` waits for approval; `assize approve {id}`, or `assize reject {id} --reason R`",
                run.open_attempt()?.stage
            ),
            (_, Some(Wait::Quota { targets }), _) => {
                format!("{}; `assize cancel {id}` gives up", self.out_of_quota(targets))
            }
            (_, Some(Wait::Budget), _) => self.out_of_budget(),
            (_, Some(Wait::Backoff { until_ms }), _) => {
                format!(
                    "its agent failed, and is launched again at {}; see `assize logs {id}`",
                    self.machine.local_time(*until_ms)
                )
            }
            _ if run.slot == Slot::Wanted => {
                "waiting for a slot; `scheduler.max_parallel_tasks` sets how many there are".into()
            }
            _ if waits_for_a_target(self.state, run) => {
                "waiting for room under a target's `max_concurrent`".into()
            }
            _ => self.place_in_queue(run)?,
        })
    }

    fn place_in_queue(&self, run: &Run) -> Option<String> {
        let Some(Speculation { behind, fate, .. }) = &run.speculation else {
            let place = self.state.landing_place(&run.id)?;
            let ahead = self.state.landing_queue.get(place.checked_sub(1)?)?;
            return Some(format!("waiting for its turn to land, behind {ahead}"));
        };
        Some(match fate {
            Fate::Confirmed => return None,
            Fate::Abandoned => format!("going back to its own commits, from on top of {behind}"),
            Fate::Open if is_stopped_by_failure(self.state, run) => {
                format!("failed on top of {behind}, which counts only if that run lands")
            }
            Fate::Open if run.open_attempt().is_some() => {
                format!("being verified on top of {behind}, which has yet to land")
            }
            Fate::Open => format!("verified, and waiting to land behind {behind}"),
        })
    }
}
