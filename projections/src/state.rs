use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::answers::Answers;
use crate::board::{Board, TicketState};
use crate::config::Config;
use crate::event::{Claim, Fact, RunEvent, Stamp, SystemEvent, TicketEvent};
use crate::flow::Flow;
use crate::ids::{ExecutionId, RunId, Seq};
use crate::retention::Retention;
use crate::run::{Execution, Run};
use crate::settings::Settings;

/// Everything that the rules need: live work, counters, and a small row for each settled ticket.
///
/// Its collections are persistent, so a clone costs the same whatever it holds. That is how the
/// rules work ahead of the disk and can still go back, and how readers get a state that holds still.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct State {
    /// The last event folded in.
    pub seq: Seq,
    /// The time of that event. It never decreases.
    pub now_ms: u64,
    pub settings: Settings,
    pub board: Board,
    /// Runs that have not finished.
    pub runs: OrdMap<RunId, Arc<Run>>,
    /// Runs that want the landing span. The first has it.
    pub landing_queue: Arc<Vec<RunId>>,
    pub retention: Retention,
    pub answers: Answers,
}

impl State {
    /// Folds in the next event. One that could not have happened harms at most its own run.
    pub fn apply(&mut self, at_ms: u64, fact: &Fact) {
        self.seq += 1;
        self.now_ms = self.now_ms.max(at_ms);
        let stamp = Stamp { seq: self.seq, at_ms };
        match fact {
            Fact::System(SystemEvent::OpenTriggerQueued { trigger }) => {
                self.board.queue_open_trigger(stamp.seq, &trigger.0);
            }
            Fact::System(event) => self.settings.apply(event),
            Fact::Ticket(id, event) => {
                self.board.apply(stamp, id, event);
                if let TicketEvent::MergedByHand { .. } = event
                    && let Some(run) = self.board.get(id).and_then(|ticket| ticket.last_run())
                {
                    self.retention.start_clock(&run, at_ms);
                }
            }
            Fact::Run(id, event) => self.apply_to_run(stamp, id, event),
            Fact::Refusal(..) => {}
        }
        if let Some(ticket) = fact.ticket() {
            self.board.count_event(ticket);
        }
    }

    pub fn run(&self, id: &RunId) -> Option<&Run> {
        self.runs.get(id).map(Arc::as_ref)
    }

    /// An execution of a live run.
    pub fn execution(&self, id: &ExecutionId) -> Option<(&Run, &Execution)> {
        let run = self.run(&id.run)?;
        Some((run, run.execution(id.key)?))
    }

    /// The config and flow that a run was claimed under.
    pub fn snapshot_of(&self, claim: &Claim) -> Option<(&Config, &Flow)> {
        let config = self.settings.config_by_hash(&claim.config)?;
        Some((config, config.flows.get(&claim.flow)?))
    }

    fn apply_to_run(&mut self, stamp: Stamp, id: &RunId, event: &RunEvent) {
        let Some(run) = self.runs.get_mut(id) else {
            match event {
                RunEvent::TicketClaimed(claim) => self.claim(stamp, id, &claim.0),
                RunEvent::WorkspaceExpired {} => self.retention.expire(id),
                RunEvent::WorkspaceRemoved { .. } => self.retention.forget(id),
                _ => {}
            }
            return;
        };
        Arc::make_mut(run).apply(stamp, event);
        match event {
            RunEvent::LandingQueued {} if !self.landing_queue.contains(id) => {
                Arc::make_mut(&mut self.landing_queue).push(id.clone());
            }
            RunEvent::LandingLeft {} | RunEvent::LandingObstructed(_) => self.leave_queue(id),
            RunEvent::RunFinished(end) => {
                self.retention.keep(run, end.outcome, stamp.at_ms);
                self.runs.remove(id);
                self.leave_queue(id);
                self.board.settle(&id.ticket, end);
            }
            _ => {}
        }
    }

    fn claim(&mut self, stamp: Stamp, id: &RunId, claim: &Arc<Claim>) {
        let Some(ticket) = self.board.get(&id.ticket) else { return };
        if ticket.state() != TicketState::Ready || id.number.checked_sub(1) != Some(ticket.runs) {
            return;
        }
        match (&claim.resume, ticket.last_run()) {
            (Some(resume), _) => drop(self.retention.take(&resume.run)),
            (None, Some(previous)) => self.retention.start_clock(&previous, stamp.at_ms),
            (None, None) => {}
        }
        self.board.claim(id, claim.trigger);
        self.runs.insert(id.clone(), Arc::new(Run::new(id.clone(), stamp, Arc::clone(claim))));
    }

    fn leave_queue(&mut self, id: &RunId) {
        if self.landing_queue.contains(id) {
            Arc::make_mut(&mut self.landing_queue).retain(|queued| queued != id);
        }
    }
}
