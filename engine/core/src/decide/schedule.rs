//! After every input: moving each run as far as it can go, and giving free slots to waiting work.

use assize_projections::board::{Queued, Ticket, TicketState};
use assize_projections::event::{
    Block, BlockKind, Claim, Purpose, Resume, RunEvent, SystemEvent, TicketEvent, Trigger,
};
use assize_projections::ids::{RunId, Seq};
use assize_projections::run::{Run, Slot};
use assize_projections::{Json, State};

use super::admission::Admission;
use super::cluster::{nodes, placement, stranded};
use super::landing::speculation;
use super::run::budget;
use super::run::walk::{self, Step};
use super::{Transaction, board, family, services, talk};

/// How many steps in a row a run may take with no effect between them. No flow needs nearly so many.
const MOST_STEPS: u32 = 4096;
/// How often one input goes round the runs. Each slot that it fills takes two rounds.
const MOST_ROUNDS: u32 = 4096;

pub(crate) fn advance(tx: &mut Transaction) {
    budget::stop_running(tx);
    speculation::review(tx);
    if !comes_to_rest(tx) && !tx.state.settings.deferred {
        tx.emit_system(SystemEvent::SchedulingDeferred {});
    }
    nodes::release_stopped(tx);
    board::drop_spent_triggers(tx);
}

/// Goes round until no run can move, since one run's step can free the landing span or a slot for
/// another. Returns `false` if it leaves work for the next input.
fn comes_to_rest(tx: &mut Transaction) -> bool {
    // Runs that end at once free their slots again, and a whole backlog would go into one commit.
    let slots = tx.state.settings.config().map_or(0, |config| config.max_parallel_tasks);
    let (mut claims_left, most_rounds) = match tx.rules.defers_scheduling() {
        true => (slots, MOST_ROUNDS),
        false => (u32::MAX, u32::MAX),
    };
    for _ in 0..most_rounds {
        family::review(tx);
        if walk_runs(tx) || talk::follow_up(tx) {
            continue;
        }
        // A node fills only its own slots, so one that has fallen silent gets no work.
        match taker(&tx.state, tx.node, tx.now_ms) {
            None => return true,
            Some(Taker::Waiting(run)) => {
                let (cause, id) = (run.last_seq, run.id.clone());
                tx.emit_run(Some(cause), &id, RunEvent::RunResumed {});
            }
            Some(Taker::New(..)) if claims_left == 0 => return false,
            Some(Taker::New(ticket, queued)) => match start(tx, &ticket.clone(), &queued.clone()) {
                Some(()) => claims_left -= 1,
                None => return true,
            },
        }
    }
    false
}

/// Whether any run moved.
fn walk_runs(tx: &mut Transaction) -> bool {
    let state = &tx.state;
    let movable = state.runs.values().filter(|run| matches!(walk::next(state, run), Step::Emit(_)));
    let movable: Vec<RunId> = movable.map(|run| run.id.clone()).collect();
    for id in &movable {
        if (0..MOST_STEPS).all(|_| take_step(tx, id)) {
            let reason = format!(
                "the run took {MOST_STEPS} steps without starting anything; look for a loop in its flow"
            );
            let block = Block::new(BlockKind::NeedsInput, reason);
            tx.emit_run(Some(tx.state.seq), id, RunEvent::BlockRequested { block, grace_ms: 0 });
        }
    }
    !movable.is_empty()
}

/// Records the run's next step. Returns `false` if the run waits, or is over.
fn take_step(tx: &mut Transaction, id: &RunId) -> bool {
    let Some(run) = tx.state.run(id) else { return false };
    let Step::Emit(events) = walk::next(&tx.state, run) else { return false };
    let cause = run.last_seq;
    for event in events {
        // Seats that start together share a cause. An ending follows from the order to end, or
        // else from the event before.
        let ends = matches!(event, RunEvent::RunFinished(_));
        let ending = tx.state.run(id).filter(|_| ends);
        let last = ending.map(|run| run.told_to_end_at.unwrap_or(run.last_seq));
        let hands_back = stranded::hands_back(&tx.state, id, &event);
        let goes_on = ending.is_some_and(|run| !run.cancel_deferred && !run.is_ending());
        let event = family::qualify_end(&tx.state, id, event);
        let seq = services::step(tx, last.or(Some(cause)), id, event);
        if goes_on {
            family::start_builders_children(tx, seq, &id.ticket);
        }
        if ends {
            family::contest::end_recurrence(tx, seq, &id.ticket);
        }
        if hands_back {
            stranded::queue_successor(tx, seq, &id.ticket);
        }
    }
    speculation::review(tx);
    true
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

/// Claims `ticket` for the trigger `queued`. `None` if no run of it can be made.
fn start(tx: &mut Transaction, ticket: &Ticket, queued: &Queued) -> Option<()> {
    let (run, claim) = claim(tx, ticket, Some(&queued.trigger))?;
    let pinned = ticket.trigger.as_ref() == Some(queued);
    let event = RunEvent::TicketClaimed(Json::new(claim));
    let claimed = services::step(tx, Some(queued.at), &run, event);
    rearm(tx, claimed, &queued.trigger, pinned.then_some(&run));
    Some(())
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
    let (workspace, mut resume) = placement::workspace(state, ticket, trigger, &run, node)?;
    if let Some(resume) = resume.as_mut().filter(|_| tx.rules.builds_landing_commits())
        && let Some(kept) = state.retention.kept(&resume.run)
    {
        (resume.bases, resume.behind) = (kept.bases.clone(), kept.behind.clone());
        resume.approved.clone_from(&kept.approved);
    }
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
    claim.revision = trigger.map(|it| it.revision.clone()).unwrap_or_default();
    claim.acceptance = trigger.and_then(|it| placement::acceptance(state, ticket, it)).cloned();
    claim.flow = claim.acceptance.as_ref().map_or(claim.flow, |it| it.flow.clone());
    if claim.acceptance.is_none() {
        give_purpose(state, ticket, &mut claim);
    }
    Some((run, claim))
}

/// Adds what a run takes with it that is not for its ticket's whole flow.
fn give_purpose(state: &State, ticket: &Ticket, claim: &mut Claim) {
    let base = |parent: &Ticket| parent.family.as_ref()?.base.clone();
    claim.purpose = state.board.purpose_of(ticket);
    match (claim.purpose, &ticket.spec.fork) {
        (Purpose::Plan, _) => (claim.flow, claim.max_turns) = ("plan".into(), None),
        (Purpose::Trial, _) => claim.base = state.board.parent(ticket).and_then(base),
        (Purpose::Choice, _) => {
            (claim.flow, claim.max_turns) = ("choice".into(), None);
            (claim.base, claim.entrants) = (base(ticket), family::contest::entrants(state, ticket));
        }
        (Purpose::Fork, Some(fork)) if claim.resume.is_none() => {
            // If the stage has since left the flow, nothing may be skipped.
            let stage = state.next_flow(ticket).and_then(|flow| flow.index_of(&fork.stage));
            let mut resume = Resume::new(fork.run.clone(), stage.unwrap_or(0));
            (resume.commit, resume.bases) = (Some(fork.commit.clone()), fork.bases.clone());
            claim.resume = Some(resume);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use assize_projections::ids::{CommitId, LogId};
    use serde_json::{Value, json};

    use super::*;
    use crate::decide::{decide, next_deadline};
    use crate::input::{Caller, Command, Input, Observation, Stimulus};

    /// Decides an input, and gives the types of its events.
    fn submit(state: &mut State, stimulus: Stimulus) -> Vec<&'static str> {
        let decision = decide(state, "", Input { at_ms: 1, stimulus });
        assert!(decision.answer.as_ref().is_none_or(Result::is_ok), "{:?}", decision.answer);
        *state = decision.state;
        decision.commit.iter().flat_map(|it| &it.events).map(|it| it.fact.kind()).collect()
    }

    fn configure(state: &mut State, targets: Value, stages: &Value) {
        let config = json!({
            "max_parallel_tasks": 2, "default_target": "a", "targets": targets,
            "flows": { "default": { "stages": stages } },
        });
        let config = serde_json::from_value(config).unwrap();
        let started = Observation::DaemonStarted { log_id: LogId::new("l"), branch: "main".into() };
        submit(state, Stimulus::Observation(started));
        submit(state, Stimulus::Observation(Observation::ConfigRead(config)));
    }

    fn command(verb: &str, args: Value) -> Stimulus {
        Stimulus::command(Caller::Operator, Command::parse(verb, args).unwrap())
    }

    fn stage(name: &str, action: Value, check: Value, on_fail: Value) -> Value {
        json!({ "name": name, "action": action, "check": check, "on_fail": on_fail })
    }

    #[test]
    fn a_backlog_of_runs_that_end_at_once_is_spread_over_many_commits() {
        let build = json!({ "agent": { "agent": {} } });
        let stages = json!([stage("build", build, json!("none"), json!("fail"))]);
        let mut state = State::default();
        configure(&mut state, json!({ "a": { "cmd": ["true"] } }), &stages);
        submit(&mut state, command("pause", json!({})));
        for _ in 0..7 {
            submit(&mut state, command("add", json!({ "ticket": { "name": "A", "body": "A" } })));
        }
        configure(&mut state, json!({}), &stages);

        let claims = |kinds: Vec<_>| kinds.iter().filter(|it| **it == "ticket_claimed").count();
        let mut claimed = vec![claims(submit(&mut state, command("resume", json!({}))))];
        while next_deadline(&state) == Some(state.now_ms) {
            claimed.push(claims(submit(&mut state, Stimulus::Deadline)));
        }
        assert_eq!((claimed, state.board.count(TicketState::Failed)), (vec![2, 2, 2, 1], 7));
    }

    #[test]
    fn a_run_that_goes_round_without_starting_anything_is_blocked() {
        let panel = json!({ "panel": {
            "prompt": "", "seats": [{}], "quorum": 1, "parallel": true, "isolate": true,
        } });
        let for_ever = json!({ "return_to": { "stage": 0, "attempts": u32::MAX } });
        let stages = json!([
            stage("sync", json!("sync"), json!("none"), json!("fail")),
            stage("review", json!({ "exec": ["true"] }), panel, for_ever),
        ]);
        let (mut state, targets) = (State::default(), json!({ "a": { "cmd": ["true"] } }));
        // In a folder, the first stage passes at once and the second fails at once.
        configure(&mut state, targets.clone(), &json!([stages[0]]));
        submit(&mut state, command("pause", json!({})));
        let ticket = json!({ "name": "A", "body": "A", "place": "scratch", "flow": "default" });
        submit(&mut state, command("add", json!({ "ticket": ticket })));
        configure(&mut state, targets, &stages);
        submit(&mut state, command("resume", json!({})));

        let answer = RunEvent::WorkspacePrepared { head: CommitId::untracked() };
        let run = "TICK-1-r1".parse().unwrap();
        submit(
            &mut state,
            Stimulus::Observation(Observation::GitAnswered { run, step: 0, answer }),
        );
        let block = state.board.find("TICK-1").unwrap().block.clone().unwrap();
        assert!(block.reason.contains("look for a loop"), "{block:?}");
    }
}
