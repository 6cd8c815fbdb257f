//! Questions that any log can answer through the trait.

use std::ops::ControlFlow;

use assize_projections::State;
use assize_projections::event::{Event, Stamp};
use assize_projections::history::History;
use assize_projections::ids::{Seq, TicketId};

use super::{Log, LogError};
use crate::input::Commit;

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
    log.scan(state.seq, &mut |commit| {
        let wanted = state.seq + 1..=last;
        for (stamp, event) in commit.stamped().filter(|(stamp, _)| wanted.contains(&stamp.seq)) {
            state.apply(stamp.at_ms, &event.fact);
        }
        if state.seq == commit.last_seq() {
            commit.keep_answer(&mut state);
        }
        if state.seq < last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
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

/// The commits that name `ticket`, up to `state`, which knows how many events they must hold.
pub fn commits_about(
    log: &dyn Log,
    state: &State,
    ticket: &TicketId,
) -> Result<Vec<Commit>, LogError> {
    let read = || {
        let mut commits = log.about(ticket)?;
        commits.retain(|commit| commit.seq <= state.seq);
        Ok::<_, LogError>(commits)
    };
    let commits = read()?;
    let expected = state.board.get(ticket).map_or(0, |ticket| ticket.events);
    if events_about(&commits, state, ticket).count() as u64 >= expected {
        return Ok(commits);
    }
    log.rebuild_indexes()?;
    read()
}

/// The story of `ticket` up to `state`.
pub fn history(log: &dyn Log, state: &State, ticket: &TicketId) -> Result<History, LogError> {
    let mut history = History::default();
    for (stamp, event) in events_about(&commits_about(log, state, ticket)?, state, ticket) {
        history.apply(stamp, &event.fact);
    }
    Ok(history)
}

fn events_about<'a>(
    commits: &'a [Commit],
    state: &'a State,
    ticket: &'a TicketId,
) -> impl Iterator<Item = (Stamp, &'a Event)> {
    let events = commits.iter().flat_map(Commit::stamped);
    events
        .filter(move |(stamp, event)| stamp.seq <= state.seq && event.fact.ticket() == Some(ticket))
}
