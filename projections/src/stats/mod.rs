//! The fold behind `stats`: a small record of each run, and a clock for each open ticket.
//!
//! No rule reads it. It lets a question about all runs be answered without reading their events.

mod count;
mod record;
mod time;
mod what_if;

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

pub use self::count::{BuilderCounts, CheckCounts, Counts, PairCounts, ReviewerCounts, Selection};
use self::record::Names;
pub use self::record::{AgentName, Landed, RunRecord, Used};
use self::time::{Clock, Downtime};
pub use self::time::{Phase, Timesheet};
pub use self::what_if::{OtherPanel, Retally, Reversal};
use crate::board::{Board, Ticket, TicketState};
use crate::event::{Fact, Outcome, RunEnd, RunEvent, Stamp, SystemEvent, TicketEvent};
use crate::ids::{CommitId, RunId, Seq, TicketId};
use crate::retention::Retention;
use crate::run::{Landing, Run};
use crate::settings::Settings;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    records: OrdMap<RunId, Arc<RunRecord>>,
    names: Names,
    clocks: OrdMap<TicketId, Arc<Clock>>,
    downtime: Downtime,
}

/// The other folds, once they have taken in the event.
pub(crate) struct Folds<'a> {
    pub settings: &'a Settings,
    pub board: &'a Board,
    pub runs: &'a OrdMap<RunId, Arc<Run>>,
    pub landing_queue: &'a [RunId],
    pub retention: &'a Retention,
}

impl Stats {
    pub fn record(&self, run: &RunId) -> Option<&RunRecord> {
        self.records.get(run).map(Arc::as_ref)
    }

    /// The records that `wanted` accepts, in the order in which their runs were claimed.
    pub fn records_where(&self, wanted: &dyn Fn(&RunRecord) -> bool) -> Vec<(&RunId, &RunRecord)> {
        let all = self.records.iter().map(|(id, record)| (id, &**record));
        let mut found = Vec::from_iter(all.filter(|(_, record)| wanted(record)));
        found.sort_by_key(|(_, record)| record.claimed.seq);
        found
    }

    /// Every landing, in no useful order.
    pub fn landings(&self) -> Vec<(&RunId, &Landed)> {
        self.records.iter().filter_map(|(id, it)| Some((id, it.landing.as_deref()?))).collect()
    }

    /// When `ticket` joined the queue, if it waits there now.
    pub fn queued_at(&self, ticket: &Ticket) -> Option<Seq> {
        let clock = self.clocks.get(&ticket.id).filter(|_| ticket.live_run().is_none())?;
        (clock.phase == Phase::Queue).then_some(clock.since.seq)
    }

    /// Where the time of `ticket` has gone: all of it, or that of one run and the wait before it.
    pub fn time_of(&self, ticket: &Ticket, run: Option<&RunId>, now_ms: u64) -> Timesheet {
        let mut sheet = Timesheet::default();
        for (_, record) in self.of(&ticket.id).filter(|(id, _)| run.is_none_or(|run| run == *id)) {
            sheet.add(&record.time);
        }
        let is_open = run.is_none() || run == ticket.live_run().as_ref();
        if let Some(clock) = self.clocks.get(&ticket.id).filter(|_| is_open) {
            sheet.add(&clock.read(&self.downtime, now_ms));
        }
        sheet
    }

    fn of(&self, ticket: &TicketId) -> impl DoubleEndedIterator<Item = (&RunId, &Arc<RunRecord>)> {
        let id = |number| RunId { ticket: ticket.clone(), number };
        self.records.range(id(0)..=id(u32::MAX))
    }

    pub(crate) fn apply(&mut self, folds: &Folds, stamp: Stamp, fact: &Fact) {
        match fact {
            Fact::System(SystemEvent::TargetCooling { target, .. }) => {
                self.downtime.set(target, true, stamp.at_ms)
            }
            Fact::System(SystemEvent::TargetCooled { target }) => {
                self.downtime.set(target, false, stamp.at_ms)
            }
            Fact::Run(id, event) if let Some(run) = folds.runs.get(id) => {
                if matches!(event, RunEvent::TicketClaimed(_)) && !self.records.contains_key(id) {
                    self.open(folds.board, stamp, run);
                }
                let phase = Phase::of_run(run, folds.landing_queue.contains(id));
                self.enter(&id.ticket, stamp, phase, || None);
            }
            Fact::Run(id, RunEvent::RunFinished(_)) => self.follow(folds, stamp, &id.ticket, true),
            Fact::Ticket(id, event) => {
                use TicketEvent::{FamilySettled, MergedByHand, TicketClosed, TicketRestored};
                if let MergedByHand { commit } = event {
                    self.land_by_hand(folds, stamp, id, commit);
                }
                let frees = matches!(
                    event,
                    FamilySettled { .. }
                        | MergedByHand { .. }
                        | TicketClosed { .. }
                        | TicketRestored {}
                );
                self.follow(folds, stamp, id, frees);
            }
            _ => {}
        }
    }

    fn open(&mut self, board: &Board, claimed: Stamp, run: &Run) {
        let Some(ticket) = board.get(&run.id.ticket) else { return };
        let queue = self.clocks.get(&ticket.id).filter(|clock| clock.phase == Phase::Queue);
        let resumed = run.claim.resume.as_ref().map(|resume| &resume.run);
        let record = RunRecord {
            claimed,
            queued_at: queue.map(|clock| clock.since.seq),
            priority: ticket.spec.priority,
            ordinal: ticket.spec.ordinal,
            is_outside: run.is_outside(),
            continues: resumed.filter(|it| it.ticket == ticket.id).map(|it| it.number),
            ..RunRecord::default()
        };
        self.records.insert(run.id.clone(), Arc::new(record));
    }

    /// Completes the record of a run that has just finished, while its story is still at hand.
    pub(crate) fn close(
        &mut self,
        settings: &Settings,
        board: &Board,
        at: Stamp,
        run: &Run,
        end: &RunEnd,
    ) {
        let Some(record) = self.records.get_mut(&run.id).map(Arc::make_mut) else { return };
        (record.ended, record.is_done) = (Some(at), end.outcome == Outcome::Done && !end.interim);
        record.later_config = settings.config_hash.clone().filter(|it| *it != run.claim.config);
        if let Some(clock) = self.clocks.remove(&run.id.ticket) {
            record.time = clock.read(&self.downtime, at.at_ms);
        }
        if let Some(config) = settings.config_by_hash(&run.claim.config)
            && let Some(flow) = settings.flow_of(&run.claim)
        {
            record.note_work(&mut self.names, run, config, flow);
        }
        if let Landing::Landed(commit) = &run.landing {
            let built = run.landing_commit.as_ref().filter(|it| it.commit == *commit);
            let (commit, onto) = (commit.clone(), built.map(|it| it.onto.clone()));
            self.land(
                board,
                &run.id,
                Landed { at, commit, onto, by_hand: false, is_reverted: false },
            );
        }
    }

    fn land_by_hand(&mut self, folds: &Folds, at: Stamp, id: &TicketId, commit: &CommitId) {
        let ticket = folds.board.get(id).filter(|it| it.state() == TicketState::Merged);
        let left = folds.retention.unmerged(id).find(|(_, it)| it.head.as_ref() == Some(commit));
        if let Some(run) = ticket.and_then(|it| left.map(|(run, _)| run.clone()).or(it.last_run()))
        {
            let commit = commit.clone();
            self.land(
                folds.board,
                &run,
                Landed { at, commit, onto: None, by_hand: true, is_reverted: false },
            );
        }
    }

    fn land(&mut self, board: &Board, run: &RunId, landed: Landed) {
        let Some(record) = self.records.get_mut(run).map(Arc::make_mut) else { return };
        record.landing = Some(Box::new(landed));
        // A revert takes its ticket's work back, and a revert of that restores it.
        let reverted = |it: &&Ticket| {
            let original = board.get(&it.spec.reverts.as_ref()?.ticket)?;
            (original.registered_at < it.registered_at).then_some(original)
        };
        let chain = std::iter::successors(board.get(&run.ticket), reverted).skip(1);
        for (ticket, is_reverted) in chain.zip([true, false].into_iter().cycle()) {
            let last = self.of(&ticket.id).rfind(|(_, it)| it.landing.is_some());
            let last = last.map(|(id, _)| id.clone()).and_then(|id| self.records.get_mut(&id));
            if let Some(landed) = last.and_then(|it| Arc::make_mut(it).landing.as_mut()) {
                landed.is_reverted = is_reverted;
            }
        }
    }

    /// Sets the clock of a ticket between runs, and perhaps those of the tickets that wait for it.
    fn follow(&mut self, folds: &Folds, stamp: Stamp, id: &TicketId, with_dependents: bool) {
        let Some(ticket) = folds.board.get(id) else { return };
        let dependents = with_dependents.then(|| folds.board.dependents(ticket));
        for ticket in [ticket].into_iter().chain(dependents.into_iter().flatten()) {
            match Phase::of_ticket(ticket) {
                _ if ticket.state() == TicketState::Claimed => {}
                Some(phase) => self.enter(&ticket.id, stamp, phase, || {
                    let config = folds.settings.config().filter(|_| phase == Phase::Queue)?;
                    time::first_target(config, ticket)
                }),
                None => self.stop(ticket, stamp),
            }
        }
    }

    fn enter(
        &mut self,
        id: &TicketId,
        since: Stamp,
        phase: Phase,
        needs: impl Fn() -> Option<String>,
    ) {
        let earlier = match self.clocks.get(id) {
            Some(clock) if clock.phase == phase => return,
            Some(clock) => clock.read(&self.downtime, since.at_ms),
            None => Timesheet::default(),
        };
        let needs =
            needs().map(|it| (self.downtime.of(&it, since.at_ms), it)).map(|(ms, it)| (it, ms));
        let clock = Clock { phase, since, needs, earlier };
        match self.clocks.get_mut(id) {
            Some(old) => *Arc::make_mut(old) = clock,
            None => _ = self.clocks.insert(id.clone(), Arc::new(clock)),
        }
    }

    /// The wait for the person who settled a ticket goes to the run that had left it waiting.
    fn stop(&mut self, ticket: &Ticket, stamp: Stamp) {
        if let Some(clock) = self.clocks.remove(&ticket.id)
            && let Some(record) = ticket.last_run().and_then(|run| self.records.get_mut(&run))
        {
            Arc::make_mut(record).time.add(&clock.read(&self.downtime, stamp.at_ms));
        }
    }
}
