//! Candidates: waiting for them, choosing one, and seeing that one land.
//!
//! Until it is chosen, a candidate walks a flow that has no landing stage. That alone keeps a second
//! one from landing.

use assize_projections::State;
use assize_projections::board::{Family, Stragglers, Ticket, TicketState};
use assize_projections::event::{
    Choice, Entrant, Outcome, Pick, Purpose, RunEnd, RunEvent, TicketEvent, Trigger, TriggerKind,
    Verdict, VerdictSource,
};
use assize_projections::ids::{RunId, Seq, TicketId};
use assize_projections::retention::Kept;
use assize_projections::run::Run;
use serde_json::Value;

use super::{children, reach};
use crate::answer::{Code, Rejection};
use crate::decide::Transaction;
use crate::decide::board::{self, block};
use crate::decide::goal::REASON_LIMIT;
use crate::decide::run::stage::finished;
use crate::text::{clip, dollars, list};

pub(super) const MOST_CANDIDATES: usize = 16;

replies! {
    /// The reply to `pick`.
    pub struct Picked {
        /// The ticket that has the candidates.
        pub ticket: TicketId,
        #[serde(flatten)]
        pub choice: Choice,
        /// The chosen candidate's state now.
        pub state: TicketState,
    }
}

/// The work that `candidate` passed its checks with, for as long as that is kept.
pub fn passed_work<'a>(state: &'a State, candidate: &Ticket) -> Option<&'a Kept> {
    let has_passed = candidate.has_passed()
        || (candidate.is_dropped() && candidate.last_end.as_ref().is_some_and(|end| end.interim));
    state.retention.kept(&candidate.last_run()?).filter(|_| has_passed)
}

/// The candidates of `parent` that wait for the choice, in the order in which they passed.
pub fn passers<'a>(state: &'a State, parent: &Ticket) -> Vec<&'a Ticket> {
    let mut passed = Vec::from_iter(state.board.children(parent).filter(|it| it.has_passed()));
    passed.sort_by_key(|it| passed_work(state, it).map(|kept| kept.finished_at));
    passed
}

/// What the judge of `parent` chooses among. They are in the order of their commits' ids, which says
/// nothing of who wrote them or when.
pub(crate) fn entrants(state: &State, parent: &Ticket) -> Vec<Entrant> {
    let work = |it: &Ticket| passed_work(state, it)?.head.clone().zip(it.last_run());
    let mut all = Vec::from_iter(passers(state, parent).into_iter().filter_map(work));
    all.sort();
    let labelled = ('A'..='Z').zip(all);
    labelled.map(|(label, (head, run))| Entrant::new(label.into(), run, head)).collect()
}

/// The entrant that a judge's `report` names, or what is wrong with it.
pub(crate) fn entrant_in<'a>(run: &'a Run, report: &Value) -> Result<&'a Entrant, String> {
    let (named, entrants) =
        (report["choice"].as_str().unwrap_or_default().trim(), &run.claim.entrants);
    let last_word = named.rsplit(' ').next().unwrap_or_default();
    entrants.iter().find(|it| it.label.eq_ignore_ascii_case(last_word)).ok_or_else(|| {
        format!(
            "`choice` must be one of {}",
            list(entrants.iter().map(|it| &it.label), MOST_CANDIDATES)
        )
    })
}

pub(super) fn review(tx: &mut Transaction, cause: Seq, parent: &Ticket) {
    let Some(family) = parent.family.as_deref() else { return };
    let merged = tx.state.board.children(parent).find(|it| it.succeeded).map(|it| it.id.clone());
    match (&family.choice, merged, parent.live_run()) {
        (Some(choice), ..) => see_through(tx, cause, parent, choice),
        (_, Some(id), _) => {
            let choice = Choice::new(id, Pick::Human, "a person merged its work".into());
            announce(tx, Some(cause), parent, choice);
        }
        (.., Some(judge)) => _ = hear_judge(tx, cause, parent, &judge),
        _ if family.cancelled && tx.state.board.has_open_children(parent) => {}
        _ if parent.block.is_some() || parent.state() == TicketState::Held => {}
        _ => weigh(tx, cause, parent, family),
    }
}

/// Ends `run --every` for a candidate that has just passed, which otherwise could never be chosen.
pub(crate) fn end_recurrence(tx: &mut Transaction, cause: Seq, id: &TicketId) {
    let recurs = |it: &Ticket| it.trigger.as_ref().is_some_and(|it| it.trigger.every_ms.is_some());
    let has_passed = |it: &Ticket| it.last_end.as_ref().is_some_and(|end| end.interim);
    if tx.state.board.get(id).is_some_and(|it| it.spec.is_candidate && has_passed(it) && recurs(it))
    {
        tx.emit_ticket(Some(cause), id, TicketEvent::TriggerCancelled {});
    }
}

/// Dismisses the losers, and settles `parent` once they are gone and the winner's fate is known.
fn see_through(tx: &mut Transaction, cause: Seq, parent: &Ticket, choice: &Choice) {
    let (winners, losers): (Vec<_>, Vec<_>) =
        children(tx, parent).into_iter().partition(|it| it.id == choice.candidate);
    losers.iter().for_each(|loser| reach::dismiss(tx, cause, loser));
    let is_at_rest = parent.live_run().is_none() && !tx.state.board.has_open_children(parent);
    let Some(winner) = winners.first().filter(|_| is_at_rest) else { return };
    let has_landed = winner.state() == TicketState::Merged || winner.change.is_some();
    let (outcome, how) = match (winner.succeeded, has_landed) {
        (true, true) => (Outcome::Merged, "landed"),
        (true, false) => (Outcome::Done, "had nothing to land"),
        _ if parent.state() == TicketState::Failed => return,
        _ => (Outcome::Failed, "was removed before it landed"),
    };
    let reason = format!("{} {how}; {}", name(winner), describe_choice(choice));
    tx.emit_ticket(Some(cause), &parent.id, TicketEvent::FamilySettled { outcome, reason });
}

fn name(candidate: &Ticket) -> String {
    format!("{} ({})", candidate.id, candidate.spec.agent.target.as_deref().unwrap_or_default())
}

/// Who chose, and why, as the end of a sentence about the candidate.
pub fn describe_choice(Choice { by, reason, .. }: &Choice) -> String {
    format!("chosen by `{by}`: {reason}")
}

/// Takes the next step towards a choice.
fn weigh(tx: &mut Transaction, cause: Seq, parent: &Ticket, family: &Family) {
    let (state, all) = (tx.state.clone(), children(tx, parent));
    let pick = parent.spec.contest.as_ref().map(|it| it.pick).unwrap_or_default();
    let is_at_work = |it: &&Ticket| match it.live_run().and_then(|run| state.run(&run)) {
        Some(run) => !run.is_ending(),
        None => it.trigger.is_some() && !it.is_stopped() && it.state() != TicketState::Held,
    };
    let (passed, at_work) =
        (passers(&state, parent), Vec::from_iter(all.iter().filter(is_at_work)));
    let is_lost = all.iter().all(|it| it.is_stopped() || it.is_over());
    let is_moot = match family.asked {
        Some(Pick::Judge) => passed.len() < 2,
        asked => {
            passed.is_empty() && (asked.is_some() || family.stragglers != Stragglers::NotAwaited)
        }
    };
    let event = match (parent.state() == TicketState::Failed, is_lost) {
        (true, true) => return,
        (false, true) => TicketEvent::FamilySettled {
            outcome: Outcome::Failed,
            reason: format!("none of its {} candidates passed", all.len()),
        },
        // The judge's own run has failed, and asking again would go on for ever.
        (true, false) if family.asked.is_some() && !is_moot => return,
        (has_failed, false) if has_failed || is_moot => TicketEvent::FamilyResumed {},
        _ if passed.is_empty() || family.asked.is_some() => return,
        _ if pick != Pick::First
            && !at_work.is_empty()
            && family.stragglers != Stragglers::TimedOut =>
        {
            let until_ms = patience(tx, family, &at_work);
            if family.stragglers == Stragglers::Until(until_ms) {
                return;
            }
            TicketEvent::StragglersAwaited { until_ms }
        }
        _ if let Some(choice) = by_rule(&state, pick, &passed, &at_work) => {
            return choose(tx, Some(cause), parent, choice);
        }
        _ => TicketEvent::ChoiceRequested { of: pick },
    };
    let is_for_a_judge = event == TicketEvent::ChoiceRequested { of: Pick::Judge };
    let cause = tx.emit_ticket(Some(cause), &parent.id, event);
    if is_for_a_judge {
        // A straggler may hold the very slot that the judge needs.
        at_work.iter().for_each(|late| reach::halt(tx, Some(cause), late));
        board::queue(tx, Some(cause), &parent.id, Trigger::default());
    }
}

/// Until when those `at_work` are waited for. One that had to queue for a slot gets its full time.
fn patience(tx: &Transaction, family: &Family, at_work: &[&Ticket]) -> u64 {
    let wait_ms = tx.state.settings.config().map_or(0, |config| config.straggler_wait_ms);
    let firsts =
        at_work.iter().filter(|it| it.runs == 1).filter_map(|it| tx.state.run(&it.live_run()?));
    let promised = match family.stragglers {
        Stragglers::Until(until_ms) => until_ms,
        _ => tx.now_ms.saturating_add(wait_ms),
    };
    firsts.map(|run| run.claimed_at_ms.saturating_add(wait_ms)).fold(promised, u64::max)
}

/// The choice, if it takes neither a person nor a judge.
fn by_rule(state: &State, pick: Pick, passed: &[&Ticket], late: &[&Ticket]) -> Option<Choice> {
    let used = |it: &Ticket| state.spend.of_ticket(&it.id);
    let (chosen, reason) = match (pick, passed) {
        (Pick::First, [first, ..]) => (*first, "it was the first to pass".into()),
        (Pick::Human, _) => return None,
        (_, [only]) if late.is_empty() => (*only, "it was the only one to pass".into()),
        (_, [only]) => (*only, "it was the only one to pass in time".into()),
        (Pick::Cheapest, _) => {
            // An agent that names no price is not taken to be free.
            let tokens = |it: &Ticket| Some(used(it).tokens()).filter(|count| *count > 0);
            let price = |it: &&&Ticket| {
                [used(it).cost_micro_usd, tokens(it)].map(|it| it.unwrap_or(u64::MAX))
            };
            let (cheapest, count) = (*passed.iter().min_by_key(price)?, passed.len());
            let reason = match (used(cheapest).cost_micro_usd, tokens(cheapest)) {
                (Some(cost), _) => {
                    format!("at {}, it cost least of the {count} that passed", dollars(cost))
                }
                (_, Some(tokens)) => {
                    format!("at {tokens}, it used the fewest tokens of the {count} that passed")
                }
                _ => {
                    format!("it was the first of the {count} that passed, and none reported a cost")
                }
            };
            (cheapest, reason)
        }
        _ => return None,
    };
    Some(Choice::new(chosen.id.clone(), pick, reason))
}

/// Ends the run of a judge whose report has been accepted, and makes its choice.
fn hear_judge(tx: &mut Transaction, cause: Seq, parent: &Ticket, id: &RunId) -> Option<()> {
    let run = tx.state.run(id).filter(|run| !run.is_ending() && !run.stranded)?;
    let attempt = run.open_attempt()?;
    let turn =
        attempt.turns.last().filter(|it| it.judgement.as_ref().is_some_and(|it| it.accepted))?;
    let report = turn.report.as_deref()?;
    let entrant = entrant_in(run, report).ok()?.clone();
    let said = clip(report["summary"].as_str().unwrap_or_default().trim(), REASON_LIMIT);
    let reason =
        format!("as candidate {}{}{said}", entrant.label, if said.is_empty() { "" } else { ", " });
    let passed = finished(attempt, Verdict::Pass, VerdictSource::Goal, None);
    let cause = tx.emit_run(Some(cause), id, passed);
    let end =
        RunEnd::new(Outcome::Done, None, Some(format!("the judge chose {}", entrant.run.ticket)));
    let cause = tx.emit_run(Some(cause), id, RunEvent::RunFinished(end.for_now()));
    let candidate = tx.state.board.get(&entrant.run.ticket)?;
    if candidate.has_passed() && candidate.runs == entrant.run.number {
        let choice = Choice::new(entrant.run.ticket, Pick::Judge, reason);
        choose(tx, Some(cause), parent, choice);
    } else {
        // A person has removed or revised that work meanwhile, so the choice is open again.
        tx.emit_ticket(Some(cause), &parent.id, TicketEvent::FamilyResumed {});
    }
    Some(())
}

/// Records the choice, and ends any judge that is still at it.
fn announce(tx: &mut Transaction, cause: Option<Seq>, parent: &Ticket, choice: Choice) -> Seq {
    let seq = tx.emit_ticket(cause, &parent.id, TicketEvent::CandidateChosen(choice));
    reach::halt(tx, Some(seq), parent);
    seq
}

/// Records the choice of a candidate that has passed, and queues the run that lands it.
fn choose(tx: &mut Transaction, cause: Option<Seq>, parent: &Ticket, choice: Choice) {
    let id = choice.candidate.clone();
    let cause = Some(announce(tx, cause, parent, choice));
    if tx.state.board.get(&id).is_some_and(Ticket::is_dropped) {
        tx.emit_ticket(cause, &id, TicketEvent::TicketRestored {});
    }
    let from = tx.state.board.get(&id).and_then(|winner| landing_stage(&tx.state, winner));
    board::queue(tx, cause, &id, Trigger::new(TriggerKind::Auto, from));
}

/// The stage at which the next run of `ticket` goes on with its work, if it is a chosen candidate.
pub(crate) fn landing_stage(state: &State, ticket: &Ticket) -> Option<String> {
    let kept = state.retention.kept(&ticket.last_run()?);
    let kept = kept.filter(|it| it.resumable && it.unmerged && state.board.is_chosen(ticket))?;
    let (flow, (_, walked)) = (state.next_flow(ticket)?, state.snapshot_of(&kept.claim)?);
    let index = match kept.claim.purpose {
        Purpose::Trial if !ticket.last_end.as_ref()?.interim => return None,
        Purpose::Trial if *walked == flow.trial() => flow.after_trial()?,
        // The flow has changed, so the work has yet to take its checks.
        Purpose::Trial => flow.after_building(),
        _ if *walked == *flow => kept.stage.min(flow.after_trial()?),
        _ => return None,
    };
    Some(flow.stage(index)?.name.clone())
}

/// The parent of `candidate`, if a person may still choose that one.
pub fn open_to_choice<'a>(state: &'a State, candidate: &Ticket) -> Result<&'a Ticket, String> {
    let (board, id) = (&state.board, &candidate.id);
    let Some(parent) = board.parent(candidate).filter(|_| candidate.spec.is_candidate) else {
        let passed = list(passers(state, candidate).iter().map(|it| &it.id), MOST_CANDIDATES);
        return Err(match (&candidate.spec.contest, passed.is_empty()) {
            (Some(_), false) => format!("name one of the candidates of {id} that passed: {passed}"),
            (Some(_), true) => format!("name a candidate of {id}; `assize show {id}` lists them"),
            (None, _) => format!("{id} is no candidate; `assize add --candidates` makes some"),
        });
    };
    let former = parent.choice().and_then(|choice| board.get(&choice.candidate));
    match former.filter(|former| former.id != *id) {
        _ if parent.is_over() => {
            Err(format!("{} is {}, so the choice is over", parent.id, parent.state()))
        }
        Some(former) if former.succeeded || former.change.is_some() => {
            Err(format!("{} was chosen, and has landed", former.id))
        }
        Some(former) if former.live_run().is_some() => Err(format!(
            "{0} was chosen, and is on its way to landing; `assize cancel {0}` first",
            former.id
        )),
        _ => Ok(parent),
    }
}

pub(crate) fn pick(
    tx: &mut Transaction,
    reference: &str,
    reason: Option<&str>,
) -> Result<Picked, Rejection> {
    let run = tx.run_id(reference).ok();
    let candidate = tx.ticket(run.as_ref().map_or(reference, |run| run.ticket.as_str()))?;
    let (id, conflict) = (&candidate.id, |why: String| Code::Conflict.because(why));
    let parent = open_to_choice(&tx.state, &candidate).map_err(conflict)?.clone();
    if let Some(run) = run.filter(|run| run.number != candidate.runs) {
        return Err(conflict(format!("{id} has run again since {run}; see `assize show {id}`")));
    }
    if passed_work(&tx.state, &candidate).is_none() {
        return Err(conflict(match candidate.state() {
            _ if tx.state.board.is_chosen(&candidate) => {
                format!("{id} is already chosen; see `assize show {id}`")
            }
            _ if candidate.is_stopped() => {
                format!("{id} did not pass; `assize accept {id}` chooses it all the same")
            }
            TicketState::Archived => format!("{id} did not pass, or its work is no longer kept"),
            _ if let Some((queued, end)) =
                candidate.trigger.as_ref().zip(candidate.last_end.as_ref())
                && end.interim =>
            {
                let number = queued.trigger.number;
                format!(
                    "{id} passed, but is to run again; `assize cancel TR{number}` drops that run"
                )
            }
            _ => format!("{id} has yet to pass its checks; see `assize show {id}`"),
        }));
    }
    let reason = reason.map(|it| block::checked(None, it)).transpose()?;
    let reason = reason.map_or("a person picked it".into(), |it| it.reason);
    let choice = Choice::new(id.clone(), Pick::Human, reason);
    choose(tx, None, &parent, choice.clone());
    Ok(Picked { ticket: parent.id, choice, state: tx.ticket(id.as_str())?.state() })
}

/// To accept the work of a candidate is to choose it.
pub(crate) fn choose_accepted(tx: &mut Transaction, candidate: &Ticket) -> Result<(), Rejection> {
    if candidate.spec.is_candidate && !tx.state.board.is_chosen(candidate) {
        let parent =
            open_to_choice(&tx.state, candidate).map_err(|why| Code::Conflict.because(why))?;
        let choice = Choice::new(candidate.id.clone(), Pick::Human, "a person accepted it".into());
        announce(tx, None, &parent.clone(), choice);
    }
    Ok(())
}
