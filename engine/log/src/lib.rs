//! The append-only log of commits. docs/storage.md gives the formats and the reasons.
//!
//! This crate is a part of `assize-engine`, which re-exports what is supported. Depend on that.

mod ahead;
mod changes;
mod format1;
pub mod journal;
mod memory;
mod query;
pub mod record;
pub mod snapshot;
mod topic;

use std::io;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;

use assize_core::answer::{Code, Rejection};
use assize_core::input::Commit;
use assize_projections::State;
use assize_projections::ids::Seq;

pub use self::memory::MemoryLog;
pub use self::query::{
    catch_up, commit_at, commits_about, commits_on, commits_on_as, history, seq_at_time, state_at,
    value_at,
};
use self::record::Stored;
pub use self::topic::Topic;
#[doc(hidden)]
pub use self::{ahead::scan_ahead, changes::Changes};

/// The end of a log: its last event, and the hash that vouches for everything up to it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Head {
    pub seq: Seq,
    pub hash: blake3::Hash,
}

impl Head {
    pub const EMPTY: Self = Self { seq: 0, hash: blake3::Hash::from_bytes([0; 32]) };

    /// For an implementation of [`Log`].
    pub fn new(seq: Seq, hash: blake3::Hash) -> Self {
        Self { seq, hash }
    }
}

/// Why a log cannot be opened, read or added to. Each message is fit to show to a person.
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
    #[error("event {seq} is intact but of an unknown kind; a newer Assize may have written it")]
    Undecodable { seq: Seq },
    #[error("there is no event {seq}: the log ends at event {head}")]
    NoSuchEvent { seq: Seq, head: Seq },
    #[error("{} is not an Assize log", .0.display())]
    NotALog(PathBuf),
    #[error("{} is cut short after event {after}", path.display())]
    CutShort { path: PathBuf, after: Seq },
    #[error("the log already reaches event {head}; only an empty one can take an import")]
    NotEmpty { head: Seq },
    #[error("an exported log cannot be changed")]
    ReadOnly,
    #[error(
        "it is no PostgreSQL address; write it like `postgres://USER:PASSWORD@HOST/DATABASE`, with `sslmode` as `disable`, `prefer`, `require`, `verify-ca` or `verify-full`"
    )]
    NotAnAddress,
    #[error("the database cannot be used: {0}")]
    Database(String),
    /// The group is in the log once or not at all, and a later append finds out which.
    #[error("the database did not confirm a write: {0}")]
    InDoubt(String),
    #[error(
        "the database lacks event {seq} as this machine saw it, so it holds another log or was restored from an older backup"
    )]
    Diverged { seq: Seq },
    #[error("the database's log is damaged at event {seq}")]
    DamagedInDatabase { seq: Seq },
    #[error("the repository or its state directory was deleted, moved or replaced")]
    Displaced,
}

impl From<LogError> for Rejection {
    fn from(error: LogError) -> Self {
        match error {
            LogError::NoSuchEvent { .. } => Code::NotFound.because(error),
            _ => Code::Internal.because(error),
        }
    }
}

/// Takes each commit of a scan, and says whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(Commit) -> ControlFlow<()>;

#[doc(hidden)]
pub type VisitStored<'a> = &'a mut dyn FnMut(Stored) -> ControlFlow<()>;

/// Where commits are kept. One thread appends; any may read, and sees all that was appended.
pub trait Log: Send + Sync {
    fn head(&self) -> Head;

    /// Makes `group` durable, all of it or none, if the log still ends at event `expected`.
    /// After a `Conflict`, reads give what the others have appended.
    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError>;

    /// Visits, in order, the commits that hold any event after `after`.
    fn scan(&self, after: Seq, visit: Visit) -> Result<(), LogError>;

    /// Like `scan`, but a log that keeps bytes leaves it to the visitor to decode them.
    #[doc(hidden)]
    fn scan_stored(&self, after: Seq, visit: VisitStored) -> Result<(), LogError> {
        self.scan(after, &mut |commit| visit(Stored::Decoded(commit)))
    }

    /// The commits on `topic`, in order, without reading the others.
    fn about(&self, topic: &Topic) -> Result<Vec<Commit>, LogError>;

    /// Like `about`, but a log that keeps bytes decodes one commit at a time.
    #[doc(hidden)]
    fn scan_about(&self, topic: &Topic, visit: &mut dyn FnMut(Commit)) -> Result<(), LogError> {
        self.about(topic)?.into_iter().for_each(visit);
        Ok(())
    }

    /// The hash of the log up to the end of the commit that holds event `seq`.
    fn hash_at(&self, seq: Seq) -> Result<blake3::Hash, LogError>;

    /// A span of events after `after`, before which there is none of the types in `kinds`. It may
    /// be empty of them too.
    #[doc(hidden)]
    fn next_span_with(&self, _kinds: &[String], after: Seq) -> RangeInclusive<Seq> {
        after + 1..=Seq::MAX
    }

    /// The newest state that was saved. It is a cache, so a fault only makes it older or `None`.
    fn load_snapshot(&self) -> Option<State> {
        self.snapshot_up_to(Seq::MAX)
    }

    /// The newest saved state that holds no event after `seq`.
    fn snapshot_up_to(&self, _seq: Seq) -> Option<State> {
        None
    }

    fn save_snapshot(&self, _state: &State) {}

    /// Does the work that `append` left for later.
    #[doc(hidden)]
    fn maintain(&self) {}

    /// The same, for a caller that has a recent state of this log at hand.
    #[doc(hidden)]
    fn maintain_with(&self, _live: &State) {
        self.maintain();
    }

    /// Called when a reader has found an index incomplete. Later reads do not rely on it.
    #[doc(hidden)]
    fn rebuild_indexes(&self) -> Result<(), LogError> {
        Ok(())
    }
}

/// Locks `mutex`. What these locks guard is whole between statements, so a panic spoils nothing.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
