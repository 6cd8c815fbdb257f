//! Questions that any log can answer through the trait.

use std::borrow::Borrow;
use std::ops::ControlFlow;

use assize_core::input::Commit;
use assize_projections::State;
use assize_projections::event::{Event, Fact, Stamp, SystemEvent};
use assize_projections::history::History;
use assize_projections::ids::{Seq, TicketId};
use serde_json::Value;

use super::record::Stored;
use super::{Log, LogError, Topic, scan_ahead};

/// Folds the events after `state` into it.
pub fn catch_up(log: &dyn Log, state: State) -> Result<State, LogError> {
    fold_up_to(log, state, Seq::MAX)
}

/// The state just after event `seq`, even if that is in the middle of a commit.
pub fn state_at(log: &dyn Log, seq: Seq) -> Result<State, LogError> {
    let head = log.head().seq;
    if seq > head {
        return Err(LogError::NoSuchEvent { seq, head });
    }
    fold_up_to(log, log.snapshot_up_to(seq).unwrap_or_default(), seq)
}

fn fold_up_to(log: &dyn Log, mut state: State, last: Seq) -> Result<State, LogError> {
    scan_ahead(log, state.seq, last, Stored::changes, &mut |it| it.fold_into(&mut state, last))?;
    Ok(state)
}

/// The commit that holds event `seq`.
pub fn commit_at(log: &dyn Log, seq: Seq) -> Result<Option<Commit>, LogError> {
    let Some(before) = seq.checked_sub(1) else { return Ok(None) };
    let mut found = None;
    log.scan(before, &mut |commit| {
        found = Some(commit);
        ControlFlow::Break(())
    })?;
    Ok(found)
}

/// The last event at or before `at_ms`, or 0 if there is none. Times never decrease.
pub fn seq_at_time(log: &dyn Log, at_ms: u64) -> Result<Seq, LogError> {
    let (mut low, mut high) = (0, log.head().seq);
    while low < high {
        let seq = low + (high - low).div_ceil(2);
        let commit = commit_at(log, seq)?.ok_or(LogError::Damaged { seq })?;
        match commit.input.at_ms <= at_ms {
            true => low = commit.last_seq(),
            false => high = commit.seq - 1,
        }
    }
    Ok(low)
}

/// The key and value that event `seq` recorded, if it did.
pub fn value_at(log: &dyn Log, seq: Seq) -> Result<Option<(String, Value)>, LogError> {
    let commit = commit_at(log, seq)?;
    let mut events = commit.iter().flat_map(Commit::stamped);
    Ok(events.find_map(|(stamp, event)| match &event.fact {
        Fact::System(SystemEvent::KvRecorded { key, value }) if stamp.seq == seq => {
            Some((key.clone(), Value::clone(value)))
        }
        _ => None,
    }))
}

/// The commits on `topic`, up to `state`, which knows how many events they must hold.
pub fn commits_on(log: &dyn Log, state: &State, topic: &Topic) -> Result<Vec<Commit>, LogError> {
    commits_on_as(log, state, topic, |commit| commit)
}

/// Like [`commits_on`], but each commit goes through `keep` before the next is decoded.
#[doc(hidden)]
pub fn commits_on_as<T: Borrow<Commit>>(
    log: &dyn Log,
    state: &State,
    topic: &Topic,
    keep: fn(Commit) -> T,
) -> Result<Vec<T>, LogError> {
    let read = || {
        let mut commits = Vec::new();
        log.scan_about(topic, &mut |it| commits.extend((it.seq <= state.seq).then(|| keep(it))))?;
        Ok::<_, LogError>(commits)
    };
    let commits = read()?;
    if events_on(&commits, state, topic).count() as u64 >= topic.events_in(state) {
        return Ok(commits);
    }
    log.rebuild_indexes()?;
    read()
}

/// The commits that concern a ticket or its runs, in order.
pub fn commits_about(
    log: &dyn Log,
    state: &State,
    ticket: &TicketId,
) -> Result<Vec<Commit>, LogError> {
    commits_on(log, state, &Topic::Ticket(ticket.clone()))
}

/// The story of `ticket` up to `state`.
pub fn history(log: &dyn Log, state: &State, ticket: &TicketId) -> Result<History, LogError> {
    let (mut history, topic) = (History::default(), Topic::Ticket(ticket.clone()));
    for (stamp, event) in events_on(&commits_on(log, state, &topic)?, state, &topic) {
        history.apply(stamp, &event.fact);
    }
    Ok(history)
}

fn events_on<'a>(
    commits: &'a [impl Borrow<Commit>],
    state: &'a State,
    topic: &'a Topic,
) -> impl Iterator<Item = (Stamp, &'a Event)> {
    let events = commits.iter().flat_map(|commit| commit.borrow().stamped());
    events.filter(move |(stamp, event)| stamp.seq <= state.seq && topic.covers(&event.fact))
}
