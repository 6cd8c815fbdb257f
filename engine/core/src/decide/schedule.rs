//! After every input: moving each run as far as it can go, and giving free slots to waiting work.

use std::sync::Arc;

use assize_projections::board::{Queued, Ticket, TicketState};
use assize_projections::event::{Claim, RunEvent, SystemEvent, TicketEvent, Trigger};
use assize_projections::ids::{RunId, Seq};
use assize_projections::run::{Run, Slot};
use assize_projections::{Json, State};

use super::admission::Admission;
use super::cluster::{nodes, placement, stranded};
use super::landing::speculation;
use super::run::walk::{self, Step};
use super::{Transaction, board, services};

pub(crate) fn advance(tx: &mut Transaction) {
    speculation::review(tx);
    // One run's step can free the landing span or a slot for another, so go round until all rest.
    while walk_runs(tx) || fill_slot(tx) {}
    nodes::release_stopped(tx);
    board::drop_spent_triggers(tx);
}

/// Whether any run moved.
fn walk_runs(tx: &mut Transaction) -> bool {
    let state = &tx.state;
    let movable = state.runs.values().filter(|run| matches!(walk::next(state, run), Step::Emit(_)));
    let movable: Vec<RunId> = movable.map(|run| run.id.clone()).collect();
    for id in &movable {
        while let Some(run) = tx.state.run(id)
            && let Step::Emit(events) = walk::next(&tx.state, run)
        {
            let cause = run.last_seq;
            for event in events {
                // Seats that start together share a cause. An ending follows from the order to
                // end, or else from the event before.
                let ends = matches!(event, RunEvent::RunFinished(_));
                let last = tx
                    .state
                    .run(id)
                    .filter(|_| ends)
                    .map(|run| run.told_to_end_at.unwrap_or(run.last_seq));
                let hands_back = stranded::hands_back(&tx.state, id, &event);
                let seq = services::step(tx, last.or(Some(cause)), id, event);
                if hands_back {
                    stranded::queue_successor(tx, seq, &id.ticket);
                }
            }
            speculation::review(tx);
        }
    }
    !movable.is_empty()
}

enum Taker<'a> {
    Waiting(&'a Run),
    New(&'a Ticket, &'a Queued),
}

/// Who gets a slot on `node`, if one is free. A run that was only waiting goes before any new one,
/// at any hour.
fn taker<'a>(state: &'a State, node: &str, now_ms: u64) -> Option<Taker<'a>> {
    let admission = Admission::at(state, node, now_ms).filter(Admission::has_room)?;
    let waiting = state.runs_on(node).filter(|run| run.slot == Slot::Wanted);
    if let Some(run) = waiting.min_by_key(|run| run.last_seq) {
        return Some(Taker::Waiting(run));
    }
    // While nothing at all may start, the queue is not searched.
    let next = admission.is_open().then(|| next_ticket(state, &admission))?;
    next.map(|(ticket, queued)| Taker::New(ticket, queued))
}

/// Whether this node could have taken a ticket at the last event, and can no longer.
pub(crate) fn has_just_missed_the_hours(tx: &Transaction) -> bool {
    let (state, node) = (&tx.state, tx.node);
    state.settings.config().is_some_and(|config| config.running_hours.is_some())
        && taker(state, node, state.now_ms).is_some()
        && taker(state, node, tx.now_ms).is_none()
}

/// Whether a slot was taken. A node fills only its own, so one that has fallen silent gets no work.
fn fill_slot(tx: &mut Transaction) -> bool {
    let state = &tx.state;
    let (ticket, queued) = match taker(state, tx.node, tx.now_ms) {
        None => return false,
        Some(Taker::New(ticket, queued)) => (ticket, queued),
        Some(Taker::Waiting(run)) => {
            let (cause, id) = (run.last_seq, run.id.clone());
            tx.emit_run(Some(cause), &id, RunEvent::RunResumed {});
            return true;
        }
    };
    let Some((run, claim)) = claim(tx, ticket, Some(&queued.trigger)) else {
        return false;
    };
    let pinned = ticket.trigger.as_ref() == Some(queued);
    let (cause, trigger) = (queued.at, Arc::clone(&queued.trigger));
    let claimed = services::step(tx, Some(cause), &run, RunEvent::TicketClaimed(Json::new(claim)));
    rearm(tx, claimed, &trigger, pinned.then_some(&run));
    true
}

/// Queues a recurring trigger again. Intervals that were missed are not made up.
fn rearm(tx: &mut Transaction, cause: Seq, trigger: &Trigger, pinned: Option<&RunId>) {
    let (Some(every_ms @ 1..), Some(due_ms)) = (trigger.every_ms, trigger.due_at_ms) else {
        return;
    };
    let intervals = tx.now_ms.saturating_sub(due_ms) / every_ms + 1;
    let mut next = trigger.clone();
    next.due_at_ms = Some(due_ms.saturating_add(intervals.saturating_mul(every_ms)));
    let trigger = Json::new(next);
    match pinned {
        Some(run) => {
            tx.emit_ticket(Some(cause), &run.ticket, TicketEvent::TriggerQueued { trigger })
        }
        None => tx.emit_system(SystemEvent::OpenTriggerQueued { trigger }),
    };
}

fn next_ticket<'a>(state: &'a State, admission: &Admission) -> Option<(&'a Ticket, &'a Queued)> {
    let board = &state.board;
    let can_start = |ticket: &&Ticket| admission.check(ticket).is_ok();
    let mut pinned = board.queued_in_state(TicketState::Ready).filter(can_start);
    pinned.find_map(|ticket| Some((ticket, ticket.trigger.as_ref()?))).or_else(|| {
        board.open_triggers().filter(|queued| queued.not_before_ms.is_none()).find_map(|queued| {
            let trigger = &queued.trigger;
            let fits = |ticket: &&Ticket| {
                trigger.project.as_ref().is_none_or(|project| *project == ticket.spec.project)
            };
            // A trigger whose tickets never get ready must not cost a search of the backlog.
            let named = trigger.only.iter().filter_map(|id| board.get(id));
            let named = named.filter(|ticket| ticket.state() == TicketState::Ready);
            let ticket = match trigger.only.is_empty() {
                true => board.in_state(TicketState::Ready).filter(fits).find(can_start),
                false => named.filter(fits).filter(can_start).min_by_key(|ticket| ticket.rank()),
            };
            Some((ticket?, queued))
        })
    })
}

/// The ticket's next run, and what that takes with it.
pub(crate) fn claim(
    tx: &Transaction,
    ticket: &Ticket,
    trigger: Option<&Trigger>,
) -> Option<(RunId, Claim)> {
    let (state, node, spec) = (&tx.state, tx.node, &ticket.spec);
    let run = RunId { ticket: ticket.id.clone(), number: ticket.runs.checked_add(1)? };
    let (workspace, resume) = placement::workspace(state, ticket, trigger, &run, node)?;
    let continued = match spec.request.as_ref().and_then(|request| request.pull()) {
        Some(pull) => services::pull::previous_run(state, pull),
        None => resume.as_ref().map(|resume| resume.run.clone()),
    };
    let continued = continued.and_then(|run| state.retention.kept(&run));
    // An agent's program keeps its conversations on its own machine.
    let continued = continued.filter(|kept| kept.claim.belongs_to(node));
    let mut claim =
        Claim::new(spec, ticket.text_at, state.settings.config_hash.clone()?, workspace);
    claim.conversations = continued.map(|kept| kept.conversations.clone()).unwrap_or_default();
    (claim.trigger, claim.resume) = (trigger.map_or(0, |trigger| trigger.number), resume);
    claim.node = state.cluster().map(|_| node.into());
    claim.rules = tx.rules.version();
    Some((run, claim))
}
