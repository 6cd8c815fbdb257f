//! The transaction in which the rules build one commit's events.

use std::sync::Arc;

use assize_projections::State;
use assize_projections::board::Ticket;
use assize_projections::config::Config;
use assize_projections::event::{Event, Fact, RunEvent, SystemEvent, TicketEvent};
use assize_projections::ids::{RunId, Seq, TicketId};
use assize_projections::run::Run;

use super::Rules;
use crate::answer::{Code, Rejection};
use crate::text::clip;

/// A commit being written. Each event is folded in at once, so the next rule sees its result.
pub(crate) struct Transaction<'a> {
    pub rules: Rules,
    before: &'a State,
    pub state: State,
    /// The node that is deciding.
    pub node: &'a str,
    pub now_ms: u64,
    events: Vec<Event>,
}

impl<'a> Transaction<'a> {
    pub fn new(rules: Rules, before: &'a State, node: &'a str, now_ms: u64) -> Self {
        Self { rules, before, state: before.clone(), node, now_ms, events: Vec::new() }
    }

    pub fn emit(&mut self, cause: Option<Seq>, fact: Fact) -> Seq {
        self.state.apply(self.now_ms, &fact);
        self.events.push(Event { cause, fact });
        self.state.seq
    }

    pub fn emit_system(&mut self, event: SystemEvent) -> Seq {
        self.emit(None, Fact::System(event))
    }

    pub fn emit_ticket(&mut self, cause: Option<Seq>, id: &TicketId, event: TicketEvent) -> Seq {
        self.emit(cause, Fact::Ticket(id.clone(), event))
    }

    pub fn emit_run(&mut self, cause: Option<Seq>, id: &RunId, event: RunEvent) -> Seq {
        self.emit(cause, Fact::Run(id.clone(), event))
    }

    /// Takes back every event so far.
    pub fn discard(&mut self) {
        self.state = self.before.clone();
        self.events.clear();
    }

    pub fn finish(self) -> (State, Vec<Event>) {
        (self.state, self.events)
    }

    pub fn config(&self) -> Result<Arc<Config>, Rejection> {
        self.state.settings.config().cloned().ok_or_else(Rejection::no_config)
    }

    pub fn ticket(&self, reference: &str) -> Result<Ticket, Rejection> {
        self.state.board.find(reference).cloned().ok_or_else(|| {
            let reference = clip(reference, 80);
            Code::NotFound
                .because(format!("there is no ticket `{reference}`; `assize show` lists them"))
        })
    }

    /// The run that `reference` names by its own id, if it is still live.
    pub fn live_run(&self, reference: &str) -> Result<&Run, Rejection> {
        if let Some(ticket) = self.state.board.find(reference) {
            let message = format!("name the run, such as {}-r1, as `claim` gave it", ticket.id);
            return Err(Code::InvalidArguments.because(message));
        }
        let id = self.run_id(reference)?;
        self.state.run(&id).ok_or_else(|| {
            Code::Conflict.because(format!(
                "{id} is over, so the ticket is no longer its to speak for; see `assize show {}`",
                id.ticket
            ))
        })
    }

    pub fn run_id(&self, reference: &str) -> Result<RunId, Rejection> {
        self.state.board.find_run(reference).ok_or_else(|| {
            let reference = clip(reference, 80);
            Code::NotFound
                .because(format!("there is no run `{reference}`; `assize show` lists them"))
        })
    }
}
