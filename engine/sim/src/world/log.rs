//! The simulated disk.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use assize_core::input::Commit;
use assize_log::{Head, Log, LogError, Topic, Visit};
use assize_projections::State;
use assize_projections::ids::Seq;

/// A log that fails on demand. It neither encodes nor hashes, which would cost more than the rules.
#[derive(Default)]
pub struct SimLog(Mutex<Disk>);

#[derive(Default)]
struct Disk {
    commits: Vec<Commit>,
    snapshot: State,
    full: bool,
    /// Whether an append that succeeds is said to have failed.
    silent: bool,
}

impl Disk {
    fn head(&self) -> Head {
        Head::new(self.commits.last().map_or(self.snapshot.seq, Commit::last_seq), Head::EMPTY.hash)
    }
}

impl SimLog {
    pub fn set_full(&self, full: bool) {
        self.disk().full = full;
    }

    pub fn set_silent(&self, silent: bool) {
        self.disk().silent = silent;
    }

    pub fn take_commits(&self) -> Vec<Commit> {
        std::mem::take(&mut self.disk().commits)
    }

    pub fn take_commits_in_snapshot(&self) -> Vec<Commit> {
        let disk = &mut *self.disk();
        let covered = disk.commits.partition_point(|commit| commit.seq <= disk.snapshot.seq);
        disk.commits.drain(..covered).collect()
    }

    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log for SimLog {
    fn head(&self) -> Head {
        self.disk().head()
    }

    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError> {
        let mut disk = self.disk();
        if disk.full {
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        if disk.head().seq != expected {
            return Err(LogError::Conflict { expected });
        }
        disk.commits.extend_from_slice(group);
        if disk.silent { Err(LogError::InDoubt("it hung up".into())) } else { Ok(disk.head()) }
    }

    fn scan(&self, after: Seq, visit: Visit) -> Result<(), LogError> {
        let first = self.disk().commits.partition_point(|commit| commit.last_seq() <= after);
        _ = (first..).map_while(|n| self.disk().commits.get(n).cloned()).try_for_each(visit);
        Ok(())
    }

    fn about(&self, topic: &Topic) -> Result<Vec<Commit>, LogError> {
        let is_on_it = |commit: &&Commit| Topic::all_in(commit).contains(topic);
        Ok(self.disk().commits.iter().filter(is_on_it).cloned().collect())
    }

    fn hash_at(&self, _seq: Seq) -> Result<blake3::Hash, LogError> {
        Ok(Head::EMPTY.hash)
    }

    fn snapshot_up_to(&self, seq: Seq) -> Option<State> {
        Some(self.disk().snapshot.clone()).filter(|snapshot| snapshot.seq <= seq)
    }

    fn save_snapshot(&self, state: &State) {
        self.disk().snapshot = state.clone();
    }
}
