//! After every input: moving each run as far as it can go, and giving free slots to waiting work.

use std::sync::Arc;

use assize_projections::board::{Queued, Ticket, TicketState};
use assize_projections::config::Config;
use assize_projections::event::{Claim, Resume, RunEvent, Workspace};
use assize_projections::ids::RunId;
use assize_projections::run::Slot;
use assize_projections::{Json, State};

use super::Draft;
use super::walk::{self, Step};

pub(super) fn advance(draft: &mut Draft) {
    // One run's step can free the landing span or a slot for another, so go round until all rest.
    while walk_runs(draft) || fill_slot(draft) {}
}

/// Whether any run moved.
fn walk_runs(draft: &mut Draft) -> bool {
    let state = &draft.state;
    let movable = state.runs.values().filter(|run| matches!(walk::next(state, run), Step::Emit(_)));
    let movable: Vec<RunId> = movable.map(|run| run.id.clone()).collect();
    for id in &movable {
        while let Some(run) = draft.state.run(id)
            && let Step::Emit(events) = walk::next(&draft.state, run)
        {
            let cause = Some(run.last_seq);
            for event in events {
                draft.emit_run(cause, id, event);
            }
        }
    }
    !movable.is_empty()
}

pub(crate) fn slots_in_use(state: &State) -> usize {
    state.runs.values().filter(|run| run.slot == Slot::Held).count()
}

/// Whether a slot was taken. A run that was only waiting goes before any new one, paused or not.
fn fill_slot(draft: &mut Draft) -> bool {
    let state = &draft.state;
    let Some(config) = state.settings.config() else { return false };
    if slots_in_use(state) >= config.max_parallel_tasks as usize || state.settings.stopping {
        return false;
    }
    let waiting = state.runs.values().filter(|run| run.slot == Slot::Wanted);
    let (cause, run, event) = if let Some(run) = waiting.min_by_key(|run| run.last_seq) {
        (run.last_seq, run.id.clone(), RunEvent::RunResumed {})
    } else if !state.settings.paused
        && let Some((ticket, queued)) = next_ticket(state)
        && let Some((run, claim)) = claim(state, config, ticket, queued)
    {
        (queued.at, run, RunEvent::TicketClaimed(Json::new(claim)))
    } else {
        return false;
    };
    draft.emit_run(Some(cause), &run, event);
    true
}

fn next_ticket(state: &State) -> Option<(&Ticket, &Queued)> {
    let board = &state.board;
    let mut pinned = board.queued_in_state(TicketState::Ready);
    pinned.find_map(|ticket| Some((ticket, ticket.trigger.as_ref()?))).or_else(|| {
        board.open_triggers().find_map(|queued| {
            let trigger = &queued.trigger;
            let fits = |ticket: &&Ticket| {
                trigger.project.as_ref().is_none_or(|project| *project == ticket.spec.project)
                    && (trigger.only.is_empty() || trigger.only.contains(&ticket.id))
            };
            Some((board.in_state(TicketState::Ready).find(fits)?, queued))
        })
    })
}

fn claim(
    state: &State,
    config: &Arc<Config>,
    ticket: &Ticket,
    queued: &Queued,
) -> Option<(RunId, Claim)> {
    let run = RunId { ticket: ticket.id.clone(), number: ticket.runs.checked_add(1)? };
    let (workspace, resume) = match resumption(state, config, ticket, queued) {
        Some((workspace, resume)) => (workspace, Some(resume)),
        None => {
            let name = format!("{run}-{}", state.settings.log_id.as_ref()?.short());
            let workspace = Workspace {
                branch: format!("assize/{name}"),
                worktree: format!("{}/{name}", config.worktree_dir),
                target_branch: state.settings.target_branch()?.into(),
            };
            (workspace, None)
        }
    };
    let claim = Claim {
        trigger: queued.trigger.number,
        config: state.settings.config_hash.clone()?,
        flow: ticket.spec.flow.clone(),
        ticket_at: ticket.text_at,
        agent: ticket.spec.agent.clone(),
        workspace,
        resume,
    };
    Some((run, claim))
}

/// `None` also when the stage has left the flow since `retry --from`: then nothing may be skipped.
fn resumption(
    state: &State,
    config: &Config,
    ticket: &Ticket,
    queued: &Queued,
) -> Option<(Workspace, Resume)> {
    let stage =
        config.flows.get(&ticket.spec.flow)?.index_of(queued.trigger.from_stage.as_ref()?)?;
    let run = ticket.last_run()?;
    let kept = state.retention.kept(&run)?;
    Some((kept.claim.workspace.clone(), Resume { run, stage, leftovers: kept.leftovers.clone() }))
}
