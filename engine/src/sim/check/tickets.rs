//! When a ticket may start: asked for, not held, and after its parents have succeeded.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{Fact, Outcome, RunEvent, SystemEvent, TicketEvent};
use assize_projections::ids::TicketId;

use super::case::Moment;
use super::{Case, Finding};

#[derive(Default)]
struct Card<'a> {
    parents: &'a [TicketId],
    trigger: Option<u64>,
    held: bool,
    /// Running, or at an end that only a person can reopen.
    taken: bool,
    succeeded: bool,
}

#[derive(Default)]
struct Cards<'a> {
    cards: BTreeMap<&'a TicketId, Card<'a>>,
    open_triggers: BTreeSet<u64>,
    paused: bool,
}

pub fn tickets_start_when_due_and_never_before(case: &Case) -> Finding {
    let mut board = Cards::default();
    for moment in case.moments() {
        match moment {
            Moment::Run(run, RunEvent::TicketClaimed(claim)) => {
                if let Some(hindrance) = board.hindrance(&run.ticket) {
                    return Err(format!("{run} started although {hindrance}"));
                }
                ensure!(board.spend(&run.ticket, claim.trigger), "nobody asked for {run}");
            }
            Moment::Run(run, RunEvent::RunFinished(end)) => {
                let card = board.card(&run.ticket);
                card.taken = end.outcome != Outcome::Cancelled;
                card.succeeded = matches!(end.outcome, Outcome::Merged | Outcome::Done);
            }
            Moment::Other(Fact::Ticket(id, event)) => board.card(id).note(event),
            Moment::Other(Fact::System(SystemEvent::Paused {})) => board.paused = true,
            Moment::Other(Fact::System(SystemEvent::Resumed {})) => board.paused = false,
            Moment::Other(Fact::System(SystemEvent::OpenTriggerQueued { trigger })) => {
                board.open_triggers.insert(trigger.number);
            }
            _ => {}
        }
    }
    for (id, card) in &board.cards {
        ensure!(card.trigger.is_none() || board.hindrance(id).is_some(), "{id} was left waiting");
    }
    Ok(())
}

impl<'a> Cards<'a> {
    fn card(&mut self, id: &'a TicketId) -> &mut Card<'a> {
        self.cards.entry(id).or_default()
    }

    fn hindrance(&self, id: &TicketId) -> Option<&'static str> {
        let succeeded = |parent| self.cards.get(parent).is_some_and(|card: &Card| card.succeeded);
        match self.cards.get(id) {
            None => Some("it was never registered"),
            Some(_) if self.paused => Some("the daemon was paused"),
            Some(card) if card.held => Some("it was held"),
            Some(card) if card.taken => Some("it was running or settled"),
            Some(card) if !card.parents.iter().all(succeeded) => Some("a parent had not succeeded"),
            Some(_) => None,
        }
    }

    /// Whether `trigger` was there to be spent on this ticket.
    fn spend(&mut self, id: &'a TicketId, trigger: u64) -> bool {
        let card = self.card(id);
        card.taken = true;
        card.trigger.take_if(|own| *own == trigger).is_some() || self.open_triggers.remove(&trigger)
    }
}

impl<'a> Card<'a> {
    fn note(&mut self, event: &'a TicketEvent) {
        match event {
            TicketEvent::TicketRegistered { spec, .. }
            | TicketEvent::TicketUpdated { spec, .. } => {
                self.parents = &spec.blocked_by;
            }
            TicketEvent::TicketHeld {} => self.held = true,
            TicketEvent::TicketReleased {} => self.held = false,
            TicketEvent::TicketReopened {} | TicketEvent::TicketUnblocked {} => {
                self.taken = self.succeeded
            }
            TicketEvent::TriggerQueued { trigger } => self.trigger = Some(trigger.number),
            TicketEvent::MergedByHand { .. } => self.succeeded = true,
            _ => {}
        }
    }
}
