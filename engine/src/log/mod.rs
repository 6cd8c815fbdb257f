//! The append-only log of commits. docs/storage.md gives the formats and the reasons.

mod disk;
mod memory;
mod mirror;
mod record;
mod salvage;
mod store;

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;

use assize_projections::State;
use assize_projections::history::History;
use assize_projections::ids::{Seq, TicketId};

pub use self::disk::DiskLog;
pub use self::memory::MemoryLog;
use crate::input::Commit;

/// The end of a log: its last event, and the hash that vouches for everything up to it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Head {
    pub seq: Seq,
    pub hash: blake3::Hash,
}

impl Head {
    pub const EMPTY: Self = Self { seq: 0, hash: blake3::Hash::from_bytes([0; 32]) };
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LogError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("the log has moved on since event {expected}")]
    Conflict { expected: Seq },
    #[error("a commit cannot be stored: {0}")]
    Unencodable(String),
    #[error("the log is damaged at event {seq}")]
    Damaged { seq: Seq },
    #[error(
        "both copies of the log are damaged: event {seq} cannot be read, and the log had reached \
         event {head}. Nothing was changed; restore {} from a backup",
        directory.display()
    )]
    Lost { seq: Seq, head: Seq, directory: PathBuf },
    #[error("the log is in format {0}, which a newer Assize wrote; upgrade to open it")]
    NewerFormat(u8),
}

pub type Visit<'a> = &'a mut dyn FnMut(Commit) -> ControlFlow<()>;

/// Where commits are kept. One thread appends; any may read, and sees all that was appended.
pub trait Log: Send + Sync {
    fn head(&self) -> Head;

    /// Makes `group` durable, all of it or none, if the log still ends at event `expected`.
    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError>;

    /// Visits, in order, the commits that hold any event after `after`.
    fn scan(&self, after: Seq, visit: Visit) -> Result<(), LogError>;

    /// The commits that name `ticket`, in order, without reading the others.
    fn about(&self, ticket: &TicketId) -> Result<Vec<Commit>, LogError>;

    /// The last state that was saved. It is a cache, so any fault only makes this `None`.
    fn load_snapshot(&self) -> Option<State> {
        None
    }

    fn save_snapshot(&self, _state: &State) {}

    /// Does the work that `append` left for later.
    fn maintain(&self) {}

    /// Called when a reader has found an index incomplete.
    fn rebuild_indexes(&self) -> Result<(), LogError> {
        Ok(())
    }
}

/// Folds the events after `state` into it.
pub fn catch_up(log: &dyn Log, mut state: State) -> Result<State, LogError> {
    log.scan(state.seq, &mut |commit| {
        commit.fold_into(&mut state);
        ControlFlow::Continue(())
    })?;
    Ok(state)
}

/// The commits that name `ticket`, up to `state`, which knows how many events they must hold.
pub fn commits_about(
    log: &dyn Log,
    state: &State,
    ticket: &TicketId,
) -> Result<Vec<Commit>, LogError> {
    let expected = state.board.get(ticket).map_or(0, |ticket| ticket.events);
    let read = || {
        let mut commits = log.about(ticket)?;
        commits.retain(|commit| commit.seq <= state.seq);
        Ok(commits)
    };
    let commits: Result<Vec<Commit>, LogError> = read();
    let events = commits.iter().flatten().flat_map(|commit| &commit.events);
    if events.filter(|event| event.fact.ticket() == Some(ticket)).count() as u64 >= expected {
        return commits;
    }
    log.rebuild_indexes()?;
    read()
}

/// The story of `ticket` up to `state`.
pub fn history(log: &dyn Log, state: &State, ticket: &TicketId) -> Result<History, LogError> {
    let mut history = History::default();
    for (stamp, event) in commits_about(log, state, ticket)?.iter().flat_map(Commit::stamped) {
        if stamp.seq <= state.seq && event.fact.ticket() == Some(ticket) {
            history.apply(stamp, &event.fact);
        }
    }
    Ok(history)
}

/// Locks `mutex`. What these locks guard is whole between statements, so a panic spoils nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
