//! The fold of ticket state: one small row a ticket, and the indexes that keep scheduling and the
//! dashboard independent of how many tickets have settled.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::event::{Outcome, RunEnd, Stamp, TicketEvent, TicketSpec, Trigger, display_as_word};
use crate::ids::{RunId, Seq, TicketId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TicketState {
    Ready,
    Held,
    Blocked,
    Claimed,
    Merged,
    Done,
    Failed,
    NeedsReview,
    Archived,
}

display_as_word!(TicketState);

impl TicketState {
    pub const ALL: [Self; 9] = [
        Self::Ready,
        Self::Held,
        Self::Blocked,
        Self::Claimed,
        Self::Merged,
        Self::Done,
        Self::Failed,
        Self::NeedsReview,
        Self::Archived,
    ];

    pub fn succeeded(self) -> bool {
        matches!(self, Self::Merged | Self::Done)
    }

    /// Whether nothing more will happen without a command.
    pub fn settled(self) -> bool {
        self.succeeded() || matches!(self, Self::Failed | Self::NeedsReview | Self::Archived)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ticket {
    pub id: TicketId,
    pub spec: Arc<TicketSpec>,
    /// The event that registered it, which orders tickets by age.
    pub registered_at: Seq,
    /// The event that holds its current text.
    pub text_at: Seq,
    /// Its state, leaving dependencies aside: see [`Ticket::state`].
    own_state: TicketState,
    /// How many of `blocked_by` have yet to succeed.
    unmet: u32,
    pub trigger: Option<Queued>,
    pub runs: u32,
    /// How its last run ended; `None` while one is live.
    pub last_end: Option<Arc<RunEnd>>,
    /// How many events name it, so that a reader can tell that its history is whole.
    pub events: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Queued {
    pub trigger: Arc<Trigger>,
    pub at: Seq,
}

impl Ticket {
    pub fn state(&self) -> TicketState {
        match self.own_state {
            TicketState::Ready if self.unmet > 0 => TicketState::Blocked,
            state => state,
        }
    }

    pub fn last_run(&self) -> Option<RunId> {
        (self.runs > 0).then(|| RunId { ticket: self.id.clone(), number: self.runs })
    }

    pub fn live_run(&self) -> Option<RunId> {
        self.last_run().filter(|_| self.own_state == TicketState::Claimed)
    }

    /// Sorts by priority, highest first, and then by age.
    fn rank(&self) -> Rank {
        (-i64::from(self.spec.priority), self.registered_at)
    }
}

type Rank = (i64, Seq);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Board {
    by_id: OrdMap<TicketId, Seq>,
    by_age: OrdMap<Seq, Arc<Ticket>>,
    by_file: OrdMap<String, TicketId>,
    by_state: OrdSet<(TicketState, Rank)>,
    /// Tickets with a trigger.
    queued: OrdSet<(TicketState, Rank)>,
    /// Pairs of a ticket and one that it blocks.
    dependents: OrdSet<(Seq, Seq)>,
    counts: [u64; TicketState::ALL.len()],
    highest_number: OrdMap<String, u64>,
    open_triggers: OrdMap<u64, Queued>,
    triggers_issued: u64,
}

impl Board {
    pub fn get(&self, id: &TicketId) -> Option<&Ticket> {
        self.by_age.get(self.by_id.get(id)?).map(Arc::as_ref)
    }

    /// The ticket that a user means by `text`, who may have typed `tick-3` for `TICK-3`.
    pub fn find(&self, text: &str) -> Option<&Ticket> {
        let lookup = |text: &str| self.get(&text.parse().ok()?);
        lookup(text).or_else(|| lookup(&text.to_ascii_uppercase()))
    }

    /// The run that a user means by `text`. A ticket's id means its latest run.
    pub fn find_run(&self, text: &str) -> Option<RunId> {
        let Ok(RunId { ticket, number }) = text.parse() else {
            return self.find(text)?.last_run();
        };
        let ticket = self.find(ticket.as_str())?;
        (1..=ticket.runs).contains(&number).then(|| RunId { ticket: ticket.id.clone(), number })
    }

    pub fn by_file(&self, file: &str) -> Option<&Ticket> {
        self.get(self.by_file.get(file)?)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Ticket> {
        self.by_age.values().rev().map(Arc::as_ref)
    }

    /// In the order in which they would run.
    pub fn in_state(&self, state: TicketState) -> impl Iterator<Item = &Ticket> {
        self.slice(&self.by_state, state)
    }

    /// Those that have a trigger, in the order in which they would run.
    pub fn queued_in_state(&self, state: TicketState) -> impl Iterator<Item = &Ticket> {
        self.slice(&self.queued, state)
    }

    /// Triggers that name no ticket, oldest first.
    pub fn open_triggers(&self) -> impl Iterator<Item = &Queued> {
        self.open_triggers.values()
    }

    /// The tickets in `ticket.blocked_by` that have yet to succeed.
    pub fn blockers<'a>(&'a self, ticket: &'a Ticket) -> impl Iterator<Item = &'a Ticket> {
        let parents = ticket.spec.blocked_by.iter().filter_map(|id| self.get(id));
        parents.filter(|parent| !parent.own_state.succeeded())
    }

    pub fn count(&self, state: TicketState) -> u64 {
        self.counts[state as usize]
    }

    pub fn total(&self) -> usize {
        self.by_age.len()
    }

    pub fn highest_number(&self, prefix: &str) -> u64 {
        self.highest_number.get(prefix).copied().unwrap_or(0)
    }

    pub fn next_trigger_number(&self) -> u64 {
        self.triggers_issued.saturating_add(1)
    }

    fn slice<'a>(
        &'a self,
        index: &'a OrdSet<(TicketState, Rank)>,
        state: TicketState,
    ) -> impl Iterator<Item = &'a Ticket> {
        let entries = index.range((state, (i64::MIN, 0))..=(state, (i64::MAX, Seq::MAX)));
        entries.filter_map(|(_, (_, age))| self.by_age.get(age).map(Arc::as_ref))
    }

    pub(crate) fn apply(&mut self, stamp: Stamp, id: &TicketId, event: &TicketEvent) {
        use TicketState::{Failed, Held, Merged, NeedsReview, Ready};
        match event {
            TicketEvent::TicketRegistered { spec, .. } => self.register(stamp.seq, id, &spec.0),
            TicketEvent::TicketUpdated { spec, .. } => self.update(id, |ticket| {
                ticket.spec = Arc::clone(&spec.0);
                ticket.text_at = stamp.seq;
            }),
            TicketEvent::TicketHeld {} => self.shift(id, &[Ready], Held),
            TicketEvent::TicketReleased {} => self.shift(id, &[Held], Ready),
            TicketEvent::TicketReopened {} => self.shift(id, &[Failed, NeedsReview], Ready),
            TicketEvent::MergedByHand { .. } => self.shift(id, &[NeedsReview], Merged),
            TicketEvent::TriggerQueued { trigger } => {
                let queued = self.issue(stamp.seq, &trigger.0);
                self.update(id, |ticket| ticket.trigger = Some(queued));
            }
        }
    }

    pub(crate) fn queue_open_trigger(&mut self, at: Seq, trigger: &Arc<Trigger>) {
        let queued = self.issue(at, trigger);
        self.open_triggers.insert(trigger.number, queued);
    }

    pub(crate) fn claim(&mut self, run: &RunId, trigger: u64) {
        self.open_triggers.remove(&trigger);
        self.update(&run.ticket, |ticket| {
            ticket.own_state = TicketState::Claimed;
            ticket.runs = run.number;
            ticket.last_end = None;
            ticket.trigger.take_if(|queued| queued.trigger.number == trigger);
        });
    }

    pub(crate) fn settle(&mut self, id: &TicketId, end: &RunEnd) {
        self.update(id, |ticket| {
            ticket.last_end = Some(Arc::new(end.clone()));
            ticket.own_state = match end.outcome {
                Outcome::Merged => TicketState::Merged,
                Outcome::Done => TicketState::Done,
                Outcome::Failed => TicketState::Failed,
                Outcome::NeedsReview => TicketState::NeedsReview,
                Outcome::Cancelled => TicketState::Ready,
            };
        });
    }

    pub(crate) fn count_event(&mut self, id: &TicketId) {
        if let Some(ticket) = self.by_id.get(id).and_then(|age| self.by_age.get_mut(age)) {
            Arc::make_mut(ticket).events += 1;
        }
    }

    fn issue(&mut self, at: Seq, trigger: &Arc<Trigger>) -> Queued {
        self.triggers_issued = self.triggers_issued.max(trigger.number);
        Queued { trigger: Arc::clone(trigger), at }
    }

    fn register(&mut self, at: Seq, id: &TicketId, spec: &Arc<TicketSpec>) {
        if self.by_id.contains_key(id) {
            return;
        }
        if let Some((prefix, number)) = id.numbered() {
            self.highest_number.insert(prefix.into(), number.max(self.highest_number(prefix)));
        }
        self.by_id.insert(id.clone(), at);
        let ticket = Ticket {
            id: id.clone(),
            spec: Arc::clone(spec),
            registered_at: at,
            text_at: at,
            own_state: TicketState::Ready,
            unmet: 0,
            trigger: None,
            runs: 0,
            last_end: None,
            events: 0,
        };
        self.link(&ticket);
        self.put(ticket);
    }

    fn shift(&mut self, id: &TicketId, from: &[TicketState], to: TicketState) {
        self.update(id, |ticket| {
            if from.contains(&ticket.own_state) {
                ticket.own_state = to;
            }
        });
    }

    /// The one way in which a row changes, so that no index can fall out of step.
    fn update(&mut self, id: &TicketId, change: impl FnOnce(&mut Ticket)) {
        let Some(before) = self.get(id).cloned() else { return };
        let mut ticket = before.clone();
        change(&mut ticket);
        let newly_succeeded = ticket.own_state.succeeded() && !before.own_state.succeeded();
        if ticket.own_state.succeeded() {
            ticket.trigger = None;
        }
        if !Arc::ptr_eq(&before.spec, &ticket.spec) {
            self.unlink(&before);
            self.link(&ticket);
        }
        self.take(&before);
        self.put(ticket);
        if newly_succeeded {
            self.recount_dependents(before.registered_at);
        }
    }

    fn recount_dependents(&mut self, parent: Seq) {
        let pairs = self.dependents.range((parent, 0)..=(parent, Seq::MAX));
        let children: Vec<_> = pairs.filter_map(|(_, age)| self.by_age.get(age).cloned()).collect();
        for child in children {
            self.take(&child);
            self.put(Ticket::clone(&child));
        }
    }

    fn take(&mut self, ticket: &Ticket) {
        let entry = (ticket.state(), ticket.rank());
        self.by_state.remove(&entry);
        self.queued.remove(&entry);
        self.counts[ticket.state() as usize] -= 1;
    }

    fn put(&mut self, mut ticket: Ticket) {
        ticket.unmet = self.blockers(&ticket).count() as u32;
        let entry = (ticket.state(), ticket.rank());
        self.by_state.insert(entry);
        if ticket.trigger.is_some() {
            self.queued.insert(entry);
        }
        self.counts[ticket.state() as usize] += 1;
        self.by_age.insert(ticket.registered_at, Arc::new(ticket));
    }

    fn link(&mut self, ticket: &Ticket) {
        for parent in ticket.spec.blocked_by.iter().filter_map(|id| self.by_id.get(id)) {
            self.dependents.insert((*parent, ticket.registered_at));
        }
        if let Some(file) = &ticket.spec.file {
            self.by_file.insert(file.clone(), ticket.id.clone());
        }
    }

    fn unlink(&mut self, ticket: &Ticket) {
        for parent in ticket.spec.blocked_by.iter().filter_map(|id| self.by_id.get(id)) {
            self.dependents.remove(&(*parent, ticket.registered_at));
        }
        if let Some(file) = &ticket.spec.file
            && self.by_file.get(file) == Some(&ticket.id)
        {
            self.by_file.remove(file);
        }
    }
}
