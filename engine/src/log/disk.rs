//! The log of one machine: sled, guarded by the mirror.
//!
//! An append syncs only the mirror. sled is then fed from the mirror's file, so it never holds an
//! unsynced commit, nothing waits for it in memory, and catching up is the same work as rebuilding.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use assize_projections::State;
use assize_projections::ids::{Seq, TicketId};

use super::mirror::{self, MIRROR, Mirror};
use super::record::{HASH_LEN, Position, Record, Records};
use super::salvage::{establish_end, keep_damaged};
use super::store::{STORE, Store, guarded, tickets_named};
use super::{Head, Log, LogError, Visit, lock};
use crate::input::Commit;

/// Begins a snapshot, so that one from another version of the folds is ignored.
const SNAPSHOT_TAG: &[u8] = concat!("fold 1, assize ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

const BATCH_BYTES: u64 = 1 << 20;

pub struct DiskLog {
    directory: PathBuf,
    mirror: Mutex<Mirror>,
    /// The mirror's end, apart from the mirror so that readers need not wait for a sync.
    end: Mutex<Position>,
    /// `None` after an error, because a handle that has failed once cannot be trusted again.
    store: Mutex<Option<Store>>,
}

impl DiskLog {
    /// Opens or creates the log in `directory`, healing either copy from the other. The caller
    /// must be the only one to have it open.
    pub fn open(directory: &Path) -> Result<Self, LogError> {
        let mut end = establish_end(directory, None)?;
        let mut store = guarded(|| Store::open(&directory.join(STORE))).ok();
        if let Some(ahead) = store.take_if(|store| store.end.offset > end.offset) {
            ahead.sync()?;
            end = establish_end(directory, Some(ahead.end))?;
            store = Some(ahead);
        }
        Ok(Self {
            directory: directory.into(),
            mirror: Mutex::new(Mirror::open(directory, end)?),
            end: Mutex::new(end),
            store: Mutex::new(store),
        })
    }

    /// sled, holding every commit so far.
    fn current_store(&self) -> io::Result<Store> {
        let mut slot = lock(&self.store);
        let end = *lock(&self.end);
        let fed = |store: Option<Store>| {
            guarded(|| {
                let mut store =
                    store.map_or_else(|| Store::open(&self.directory.join(STORE)), Ok)?;
                self.feed(&mut store, end).map(|()| store)
            })
        };
        let store = fed(slot.take()).or_else(|error| {
            self.set_store_aside(error)?;
            fed(None)
        })?;
        Ok(slot.insert(store).clone())
    }

    fn feed(&self, store: &mut Store, end: Position) -> io::Result<()> {
        if store.end == end {
            return Ok(());
        }
        let mut hash = [0; HASH_LEN as usize];
        File::open(self.directory.join(MIRROR))?
            .read_exact_at(&mut hash, store.end.offset - HASH_LEN)?;
        if store.end.head.hash != hash || store.end.offset > end.offset {
            return Err(io::Error::other("sled holds another chain than the mirror"));
        }
        let mut records = mirror::records(&self.directory, store.end)?;
        while store.end != end {
            let mut batch = Vec::new();
            while records.at.offset < end.offset.min(store.end.offset + BATCH_BYTES) {
                let record = expect_record(&mut records).map_err(mirror_fault)?;
                let tickets = tickets_named(&record.decode().map_err(mirror_fault)?);
                batch.push((record, tickets));
            }
            store.extend(&batch)?;
        }
        Ok(())
    }

    /// Moves sled out of the way, so that the next open starts empty and is fed from the mirror.
    /// It stays if the fault is not its own: it may be the only good copy.
    fn set_store_aside(&self, fault: io::Error) -> io::Result<()> {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let of_the_mirror = fault.get_ref().is_some_and(|inner| inner.is::<LogError>());
        if of_the_mirror || matches!(fault.kind(), StorageFull | QuotaExceeded | FileTooLarge) {
            return Err(fault);
        }
        let kept = keep_damaged(&self.directory.join(STORE))?;
        tracing::warn!(%fault, ?kept, "sled is damaged, and is being rebuilt from the mirror");
        Ok(())
    }

    fn discard_store(&self, fault: io::Error) -> io::Result<()> {
        let mut slot = lock(&self.store);
        *slot = None;
        self.set_store_aside(fault)
    }

    /// Visits the commits after `*after`, and moves it on, so that a second try repeats nothing.
    fn scan_records(
        &self,
        mut records: Records<impl io::Read>,
        end: Position,
        after: &mut Seq,
        visit: Visit,
    ) -> Result<(), LogError> {
        while records.at.offset < end.offset {
            let record = expect_record(&mut records)?;
            if record.end.head.seq > *after {
                let commit = record.decode()?;
                *after = record.end.head.seq;
                if visit(commit).is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}

fn expect_record(records: &mut Records<impl io::Read>) -> Result<Record, LogError> {
    records.read()?.ok_or(LogError::Damaged { seq: records.at.head.seq + 1 })
}

fn mirror_fault(error: LogError) -> io::Error {
    io::Error::other(error)
}

impl Log for DiskLog {
    fn head(&self) -> Head {
        lock(&self.end).head
    }

    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError> {
        let mut mirror = lock(&self.mirror);
        if mirror.end.head.seq != expected {
            return Err(LogError::Conflict { expected });
        }
        let mut records: Vec<Record> = Vec::with_capacity(group.len());
        for commit in group {
            records.push(Record::new(records.last().map_or(mirror.end, |last| last.end), commit)?);
        }
        mirror.append(&records)?;
        *lock(&self.end) = mirror.end;
        Ok(mirror.end.head)
    }

    fn scan(&self, mut after: Seq, visit: Visit) -> Result<(), LogError> {
        let end = *lock(&self.end);
        if after >= end.head.seq {
            return Ok(());
        }
        if let Ok(store) = self.current_store() {
            let records = guarded(|| store.records_near(after)).map_err(LogError::from);
            let Err(fault) = records.and_then(|r| self.scan_records(r, end, &mut after, visit))
            else {
                return Ok(());
            };
            drop(store);
            let _ = self.discard_store(io::Error::other(fault.to_string()));
        }
        // sled cannot help, as on a full disk. The mirror is slower only for want of an index.
        self.scan_records(
            mirror::records(&self.directory, Position::START)?,
            end,
            &mut after,
            visit,
        )
    }

    fn about(&self, ticket: &TicketId) -> Result<Vec<Commit>, LogError> {
        if let Ok(store) = self.current_store() {
            match guarded(move || store.records_about(ticket)) {
                Ok(records) => return records.iter().map(Record::decode).collect(),
                Err(fault) => drop(self.discard_store(fault)),
            }
        }
        let mut commits = Vec::new();
        self.scan(0, &mut |commit| {
            if commit.events.iter().any(|event| event.fact.ticket() == Some(ticket)) {
                commits.push(commit);
            }
            std::ops::ControlFlow::Continue(())
        })?;
        Ok(commits)
    }

    fn load_snapshot(&self) -> Option<State> {
        let store = self.current_store().ok()?;
        let bytes = guarded(|| store.load_snapshot()).ok()??;
        let state: State = serde_json::from_slice(bytes.strip_prefix(SNAPSHOT_TAG)?).ok()?;
        (state.seq <= store.end.head.seq).then_some(state)
    }

    fn save_snapshot(&self, state: &State) {
        let saved = guarded(|| {
            let mut bytes = SNAPSHOT_TAG.to_vec();
            serde_json::to_writer(&mut bytes, state)?;
            let store = self.current_store()?;
            store.save_snapshot(&bytes).and_then(|()| store.sync())
        });
        if let Err(error) = saved {
            *lock(&self.store) = None;
            tracing::warn!(%error, "no snapshot was saved");
        }
    }

    fn maintain(&self) {
        if let Err(error) = guarded(|| self.current_store()?.sync()) {
            *lock(&self.store) = None;
            tracing::warn!(%error, "sled is behind the mirror");
        }
    }

    fn rebuild_indexes(&self) -> Result<(), LogError> {
        Ok(self.discard_store(io::Error::other("an index is incomplete"))?)
    }
}
