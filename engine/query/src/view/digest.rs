//! `digest`: what needs a person, and what has happened since they last looked.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use assize_core::answer::Rejection;
use assize_projections::board::{Ticket, TicketState};
use assize_projections::event::{Fact, Outcome, ReviewVerdict, TicketEvent, Verdict, Wait};
use assize_projections::history::History;
use assize_projections::ids::{CommitId, RunId, TicketId};
use assize_projections::run::{Landing, Run};
use assize_projections::spend::Spend;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::period::Ended;
use super::{Moment, NextCommand, Notable, Reader, SpendRow, TicketRow};

const DEFAULT_PERIOD_MS: u64 = 12 * 60 * 60 * 1000;
/// The most entries of each list. Its total says how many there are.
const MOST: usize = 200;

/// The arguments of `digest`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DigestQuery {
    /// By default, twelve hours ago.
    pub since: Option<Moment>,
}

/// What `digest` answers.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Digest {
    /// When the period began. `None` if that was given as an event.
    pub since_ms: Option<u64>,
    /// However long they have waited, newest first.
    pub needs_you: Vec<NeedsYou>,
    pub needs_you_total: usize,
    /// Oldest first. If there are too many, the newest.
    pub landed: Vec<Landed>,
    pub landed_total: usize,
    /// What finished with nothing to land, such as a review.
    pub done: Vec<Done>,
    pub done_total: usize,
    pub notable: Vec<Notable>,
    pub notable_total: usize,
    pub spend: PeriodSpend,
    /// How many runs are at work now, and how many tickets are queued.
    pub running: usize,
    pub queued: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NeedsYou {
    /// The same as `id`.
    pub ticket: TicketId,
    #[serde(flatten)]
    pub row: TicketRow,
    pub last_message: Option<String>,
    pub failed_lines: Option<String>,
    /// The tickets that wait for it, directly or through others.
    #[serde(default)]
    pub holds_up: Vec<TicketId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Landed {
    pub ticket: TicketId,
    pub name: String,
    pub run: Option<RunId>,
    pub commit: Option<CommitId>,
    pub at_ms: u64,
    pub by_hand: bool,
    pub reverted_by: Option<TicketId>,
    /// `None` if git cannot say.
    pub size: Option<Size>,
    pub votes: Votes,
    /// How often it went back to its builder.
    pub repairs: usize,
    /// Of all its runs.
    pub cost: SpendRow,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Size {
    pub files: u64,
    pub added: u64,
    pub removed: u64,
}

/// The last votes of each stage's reviewers, judge or person. A seat that stayed silent is against.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Votes {
    pub passed: u32,
    pub failed: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Done {
    pub ticket: TicketId,
    pub name: String,
    pub verdict: Option<ReviewVerdict>,
    pub last_message: Option<String>,
}

/// What the processes that ended in the period used.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PeriodSpend {
    #[serde(flatten)]
    pub total: SpendRow,
    pub agents_ms: u64,
    /// Checks and `setup`.
    pub commands_ms: u64,
}

impl Reader<'_> {
    pub(crate) fn digest(&self, query: &DigestQuery) -> Result<Digest, Rejection> {
        let since =
            query.since.unwrap_or(Moment::TimeMs(self.now_ms.saturating_sub(DEFAULT_PERIOD_MS)));
        since.last_event(self.log, self.latest.seq)?;
        let (mut notable, mut by_hand) = (BTreeSet::new(), Vec::new());
        let tickets = self.period(since, |stamp, fact| {
            notable.extend(Notable::of_event(fact));
            if let Fact::Ticket(id, TicketEvent::MergedByHand { .. }) = fact {
                by_hand.push((id.clone(), stamp.at_ms));
            }
        })?;
        let (mut digest, mut spend, mut landed) = (Digest::default(), Spend::default(), Vec::new());
        let mut waiting = self.attention();
        // These go on by themselves, but only once somebody has mended something.
        let is_held_up =
            |run: &Run| run.fault.is_some() || matches!(run.wait, Some(Wait::Target { .. }));
        let held_up = self.state.runs.values().filter(|run| is_held_up(run));
        waiting.extend(held_up.filter_map(|run| self.state.board.get(&run.id.ticket)));
        for (ticket, ended) in
            tickets.iter().filter_map(|(id, it)| Some((self.state.board.get(id)?, it)))
        {
            let history = self.history(&ticket.id)?;
            ended.add_to(&mut spend, &history);
            digest.spend.add_time(ended, &history);
            for run in history.runs.iter().filter(|run| ended.runs.contains(&run.id.number)) {
                notable.extend(self.notable_of_run(run));
                landed.extend(run.has_landed().then(|| self.landed(ticket, &history, run)));
            }
            if ended.runs.contains(&ticket.runs) {
                waiting.extend(is_left_open(ticket).then_some(ticket));
                digest.done.extend(done(ticket, &history));
            }
        }
        let by_hand =
            by_hand.iter().filter_map(|(id, at_ms)| Some((self.state.board.get(id)?, *at_ms)));
        landed.extend(by_hand.map(|(ticket, at_ms)| {
            (Landed { by_hand: true, ..self.bare_landing(ticket, at_ms) }, None)
        }));

        waiting.sort_by_key(|ticket| Reverse(ticket.registered_at));
        waiting.dedup_by_key(|ticket| ticket.registered_at);
        digest.needs_you =
            waiting.iter().take(MOST).map(|it| self.needs_you(it)).collect::<Result<_, _>>()?;
        digest.notable = self.notable_now().into_iter().chain(notable).collect();
        (digest.needs_you_total, digest.landed_total) = (waiting.len(), landed.len());
        (digest.done_total, digest.notable_total) = (digest.done.len(), digest.notable.len());
        digest.done.truncate(MOST);
        digest.notable.truncate(MOST);
        digest.landed = self.with_sizes(landed);
        digest.spend.total = (&spend.total).into();
        digest.running = self
            .state
            .runs
            .values()
            .filter(|run| !run.waits_for_a_person() && !is_held_up(run))
            .count();
        digest.queued = self.state.board.queued_in_state(TicketState::Ready).count();
        digest.since_ms = if let Moment::TimeMs(at_ms) = since { Some(at_ms) } else { None };
        Ok(digest)
    }

    fn needs_you(&self, ticket: &Ticket) -> Result<NeedsYou, Rejection> {
        let (history, mut row) = (self.history(&ticket.id)?, self.row(ticket));
        match ticket.state() {
            TicketState::Ready => {
                row.cause = Some("its run was cancelled, and no other is queued".into())
            }
            TicketState::Done => row.next.push(
                NextCommand::on_ticket("close", &ticket.id, "overrules the review")
                    .needing("reason"),
            ),
            _ => {}
        }
        let failed_lines = history.runs.last().and_then(super::run::failed_lines);
        Ok(NeedsYou {
            ticket: ticket.id.clone(),
            row,
            last_message: super::ticket::last_message(&history),
            failed_lines,
            holds_up: self.held_up_by(ticket),
        })
    }

    fn held_up_by(&self, ticket: &Ticket) -> Vec<TicketId> {
        let (mut found, mut next) = (vec![ticket], 0);
        while let Some(first) = found.get(next).copied().filter(|_| found.len() <= MOST) {
            for it in self.state.board.dependents(first).take(MOST).filter(|_| !first.succeeded) {
                if it.waits_for_others() && found.iter().all(|known| known.id != it.id) {
                    found.push(it);
                }
            }
            next += 1;
        }
        found[1..].iter().take(MOST).map(|it| it.id.clone()).collect()
    }

    fn bare_landing(&self, ticket: &Ticket, at_ms: u64) -> Landed {
        Landed {
            ticket: ticket.id.clone(),
            name: ticket.spec.name.clone(),
            run: None,
            commit: None,
            at_ms,
            by_hand: false,
            reverted_by: self.state.board.reverted_by(ticket).map(|it| it.id.clone()),
            size: None,
            votes: Votes::default(),
            repairs: 0,
            cost: (&self.state.spend.by_ticket.get(&ticket.id).copied().unwrap_or_default()).into(),
        }
    }

    /// What `run` landed, and the commit that it landed on.
    fn landed(&self, ticket: &Ticket, history: &History, run: &Run) -> (Landed, Option<CommitId>) {
        let lineage = history.lineage(run);
        let built =
            lineage.iter().flat_map(|run| run.executions.iter().map(|it| (run.id.number, it)));
        let builds = built.filter(|(_, it)| it.duty == assize_projections::flow::Duty::Builder);
        let builds =
            BTreeSet::from_iter(builds.map(|(run, it)| (it.stage.clone(), run, it.key.attempt)));
        let stages = BTreeSet::from_iter(builds.iter().map(|(stage, ..)| stage));
        let landed = Landed {
            run: Some(run.id.clone()),
            commit: if let Landing::Landed(commit) = &run.landing {
                Some(commit.clone())
            } else {
                None
            },
            votes: votes(&lineage),
            repairs: builds.len() - stages.len(),
            ..self.bare_landing(ticket, run.end.as_ref().map_or(self.now_ms, |(at_ms, _)| *at_ms))
        };
        (landed, run.landing_commit.as_ref().map(|it| it.onto.clone()))
    }

    fn with_sizes(&self, mut landed: Vec<(Landed, Option<CommitId>)>) -> Vec<Landed> {
        landed.sort_by_key(|(it, _)| it.at_ms);
        landed.drain(..landed.len().saturating_sub(MOST));
        let ranges = Vec::from_iter(
            landed.iter().filter_map(|(it, onto)| onto.as_ref().zip(it.commit.as_ref())),
        );
        let mut sizes = self.machine.sizes(&ranges).into_iter();
        let sized = landed.into_iter().map(|(it, onto)| {
            let size = onto.and(it.commit.as_ref()).and_then(|_| sizes.next()?);
            Landed {
                size: size.map(|[files, added, removed]| Size { files, added, removed }),
                ..it
            }
        });
        sized.collect()
    }
}

impl PeriodSpend {
    fn add_time(&mut self, ended: &Ended, history: &History) {
        for (_, execution) in ended.executions(history) {
            let took_ms = execution
                .end
                .as_ref()
                .map_or(0, |end| end.at_ms.saturating_sub(execution.started.at_ms));
            *(if execution.agent.is_some() {
                &mut self.agents_ms
            } else {
                &mut self.commands_ms
            }) += took_ms;
        }
    }
}

/// Whether the ticket looks at rest, though its work was cancelled, or its review said BLOCK.
fn is_left_open(ticket: &Ticket) -> bool {
    match ticket.state() {
        TicketState::Ready => ticket.trigger.is_none(),
        state => state == TicketState::Done && !ticket.succeeded,
    }
}

fn done(ticket: &Ticket, history: &History) -> Option<Done> {
    let end = ticket
        .last_end
        .as_ref()
        .filter(|end| end.outcome == Outcome::Done && ticket.succeeded && !end.interim)?;
    let summary = super::TicketResult::of(history)
        .and_then(|it| Some(it.report["summary"].as_str()?.to_owned()));
    let last_message = summary.or_else(|| super::ticket::last_message(history));
    Some(Done {
        ticket: ticket.id.clone(),
        name: ticket.spec.name.clone(),
        verdict: end.verdict,
        last_message,
    })
}

pub(super) fn votes(lineage: &[&Run]) -> Votes {
    let (mut votes, mut counted) = (Votes::default(), BTreeSet::new());
    let attempts =
        lineage.iter().rev().flat_map(|run| run.attempts.iter().rev().map(move |it| (run, it)));
    for (run, attempt) in attempts.filter(|(_, it)| it.discarded_at_ms.is_none()) {
        let silent = run.silent_seats(attempt).into_iter().map(|_| Verdict::Fail);
        let judge = attempt.turns.last().and_then(|turn| turn.judges_report.as_ref());
        let all =
            Vec::from_iter(attempt.reports.iter().chain(judge).map(|it| it.verdict).chain(silent));
        // A stage that `accept` skipped keeps the votes that were overruled.
        if !all.is_empty() && counted.insert(&attempt.stage) {
            votes.passed += all.iter().filter(|it| **it == Verdict::Pass).count() as u32;
            votes.failed += all.iter().filter(|it| **it == Verdict::Fail).count() as u32;
        }
    }
    votes
}
