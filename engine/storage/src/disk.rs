//! The log of one machine, kept twice: in sled, and in an append-only file called the mirror.
//!
//! An append syncs only the mirror, and `upkeep` copies from that file to sled later. A read takes
//! what sled has and the rest from the mirror, so it waits for no sync and no rebuild.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use assize_core::input::Commit;
use assize_host::anchor::Anchor;
use assize_log::VisitStored;
use assize_log::record::{Stored, scan_decoded};
use assize_projections::State;
use assize_projections::ids::Seq;

use super::handle::Handle;
use super::index::Outline;
use super::mirror::{self, Device, Durable, HEAD, MIRROR, Mirror, RealDevice};
use super::recent::Recent;
use super::record::{Position, Record, encode_group, records_in};
use super::salvage::{self, Established};
use super::store::{STORE, damaged};
use super::upkeep::Upkeep;
use super::{Head, Log, LogError, Topic, Visit, collect_about, lock, snapshots};

/// How much a reader fetches at a time. It holds sled while it fetches, never during a visit.
const READ_BYTES: u64 = 16 << 10;
/// How far a scan reads in sled, before it goes on in the mirror.
const LONG_SCAN_BYTES: u64 = 1 << 20;

/// The log on this machine's disk. Locks are taken in the order of these fields.
pub struct DiskLog {
    pub(super) directory: PathBuf,
    /// Once this is lost nothing is written, since the log's paths may lead to another log.
    pub(super) anchor: Arc<Anchor>,
    /// Held by whoever opens, writes or closes sled.
    pub(super) upkeep: Mutex<Upkeep>,
    pub(super) mirror: Mutex<Mirror>,
    pub(super) store: Handle,
    /// A copy of the mirror's durable end, so that readers need not wait for a sync.
    pub(super) durable: Mutex<Durable>,
    pub(super) recent: Mutex<Recent>,
    /// The first event that both copies have lost, if any. Such a log accepts no appends.
    pub(super) lost: Mutex<Option<Seq>>,
    /// What has been healed since the last verification.
    pub(super) healed: Mutex<Vec<String>>,
}

impl DiskLog {
    /// Opens or creates the log in `directory`, healing either copy from the other. The caller
    /// must be the only one to have it open.
    pub fn open(directory: &Path) -> Result<Self, LogError> {
        Self::open_on(directory, Arc::new(RealDevice))
    }

    pub(super) fn open_on(directory: &Path, device: Arc<dyn Device>) -> Result<Self, LogError> {
        let Established { mut end, healed } = salvage::establish_end(directory)?;
        let mut healed = Vec::from_iter(healed);
        if end != Position::START && !directory.join(STORE).exists() {
            healed.push("sled was missing and was built again from the mirror".into());
        }
        if end != Position::START && mirror::remembered_head(directory)?.is_none() {
            healed.push(format!("{HEAD} was missing or damaged and was written again"));
        }
        let store = Handle::closed(directory.join(STORE));
        store.open();
        // If the head file is stale, only sled can show that the mirror has lost whole records.
        if let Some(ahead) = store.with(|store| Ok(store.end())).filter(|at| at.offset > end.offset)
        {
            let file = File::open(directory.join(MIRROR))?;
            healed.push(
                store.even_if_distrusted(|store| salvage::heal(directory, &file, store, ahead))?,
            );
            end = ahead;
        }
        let mirror = Mirror::open(directory, end, device)?;
        let log = Self {
            directory: directory.into(),
            anchor: Arc::new(Anchor::new([directory.into()])?),
            upkeep: Mutex::default(),
            durable: Mutex::new(mirror.durable.clone()),
            mirror: Mutex::new(mirror),
            store,
            recent: Mutex::default(),
            lost: Mutex::default(),
            healed: Mutex::default(),
        };
        healed.into_iter().for_each(|what| log.note_healed(what));
        log.tend(|_| Ok(()));
        Ok(log)
    }

    /// Makes the log write only while `anchor` holds, instead of while its directory is in place.
    #[doc(hidden)]
    pub fn anchored(mut self, anchor: Arc<Anchor>) -> Self {
        self.anchor = anchor;
        self
    }

    pub(super) fn check_anchor(&self) -> Result<(), LogError> {
        if self.anchor.is_lost() { Err(LogError::Displaced) } else { Ok(()) }
    }

    pub(super) fn durable(&self) -> Durable {
        lock(&self.durable).clone()
    }

    /// Appends `records`, which must follow the log's end. `outlines` are those of each.
    pub(super) fn append_records(
        &self,
        mirror: &mut Mirror,
        records: &[Record],
        outlines: impl IntoIterator<Item = Outline>,
    ) -> Result<(), LogError> {
        if !records.is_empty() {
            self.keep_in_place(mirror)?;
            let starts = [mirror.durable.end].into_iter().chain(records.iter().map(|it| it.end));
            mirror.append(records)?;
            for (before, outline) in starts.zip(outlines) {
                lock(&self.recent).push(before, outline);
            }
            lock(&self.durable).end = mirror.durable.end;
        }
        Ok(())
    }

    /// The records that hold any event after `after`.
    pub(super) fn records_after(
        &self,
        after: Seq,
    ) -> impl Iterator<Item = Result<Record, LogError>> {
        let near = self.store.with(|store| store.position_near(after));
        let records = self.records_from(near.unwrap_or(Position::START));
        records
            .filter(move |record| !record.as_ref().is_ok_and(|record| record.end.head.seq <= after))
    }

    /// The records from `at` to the log's current end. The iterator stops after an error.
    fn records_from(&self, mut at: Position) -> impl Iterator<Item = Result<Record, LogError>> {
        let (Durable { file, end }, start) = (self.durable(), at.offset);
        let batches = std::iter::from_fn(move || {
            if at.offset >= end.offset {
                return None;
            }
            let is_long = at.offset - start >= LONG_SCAN_BYTES;
            let until = end.offset.min(at.offset + READ_BYTES * if is_long { 8 } else { 1 });
            let from_mirror = || records_in(&file, at).require_until(until);
            let from_sled = || {
                self.store.with(|store| store.records_until(at, until)).filter(|it| !it.is_empty())
            };
            // A long scan would only churn sled's cache.
            let batch = match is_long {
                true => from_mirror().or_else(|error| from_sled().ok_or(error)),
                false => from_sled().map_or_else(from_mirror, Ok),
            };
            at = batch.as_ref().ok().and_then(|batch| batch.last()).map_or(end, |last| last.end);
            Some(batch)
        });
        batches.flat_map(|batch| match batch {
            Ok(records) => records.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }
}

impl Log for DiskLog {
    fn head(&self) -> Head {
        lock(&self.durable).end.head
    }

    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError> {
        let mut mirror = lock(&self.mirror);
        if mirror.durable.end.head.seq != expected {
            return Err(LogError::Conflict { expected });
        }
        let records = encode_group(mirror.durable.end, group)?;
        self.append_records(&mut mirror, &records, group.iter().map(Outline::of))?;
        Ok(mirror.durable.end.head)
    }

    fn scan(&self, after: Seq, visit: Visit) -> Result<(), LogError> {
        scan_decoded(self, after, visit)
    }

    fn scan_stored(&self, after: Seq, visit: VisitStored) -> Result<(), LogError> {
        for record in
            (after < self.head().seq).then(|| self.records_after(after)).into_iter().flatten()
        {
            if visit(Stored::Encoded(record?)).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn hash_at(&self, seq: Seq) -> Result<blake3::Hash, LogError> {
        let Some(before) = seq.checked_sub(1) else { return Ok(Head::EMPTY.hash) };
        let record = self.records_after(before).next().transpose()?;
        Ok(record.map_or(self.head(), |record| record.end.head).hash)
    }

    fn next_span_with(&self, kinds: &[String], after: Seq) -> RangeInclusive<Seq> {
        self.store.with(|store| store.next_span_with(kinds, after)).unwrap_or(after + 1..=Seq::MAX)
    }

    fn about(&self, topic: &Topic) -> Result<Vec<Commit>, LogError> {
        collect_about(self, topic)
    }

    fn scan_about(&self, topic: &Topic, visit: &mut dyn FnMut(Commit)) -> Result<(), LogError> {
        let indexed = self.store.with(|store| store.records_about(topic));
        let (indexed, indexed_to) = indexed.unwrap_or((Vec::new(), Position::START));
        let recent = lock(&self.recent).about(topic, indexed_to.offset);
        let unknown = recent.is_none().then(|| self.records_from(indexed_to));
        let Durable { file, .. } = self.durable();
        let recent = recent.into_iter().flatten().map(|at| records_in(&file, at).require());
        for record in indexed.into_iter().map(Ok).chain(recent).chain(unknown.into_iter().flatten())
        {
            let commit = record?.decode()?;
            if Topic::all_in(&commit).contains(topic) {
                visit(commit);
            }
        }
        Ok(())
    }

    fn snapshot_up_to(&self, seq: Seq) -> Option<State> {
        self.store.with(|store| snapshots::newest_up_to(store, seq.min(store.end().head.seq)))?
    }

    fn save_snapshot(&self, state: &State) {
        self.tend(|_| {
            self.store.with(|store| match store.end() {
                end if end.head.seq < state.seq => Ok(()),
                end => snapshots::save(store, snapshots::LATEST, state, end.offset),
            });
            Ok(())
        });
    }

    fn maintain(&self) {
        self.tend(|upkeep| self.add_checkpoint(upkeep.checkpoint_events, None));
    }

    fn maintain_with(&self, live: &State) {
        self.tend(|upkeep| self.add_checkpoint(upkeep.checkpoint_events, Some(live)));
    }

    fn rebuild_indexes(&self) -> Result<(), LogError> {
        self.store.with(|_| Err::<(), _>(damaged("an index")));
        Ok(())
    }
}

impl Drop for DiskLog {
    /// Brings sled up to date, so that both copies are complete.
    fn drop(&mut self) {
        self.tend(|_| Ok(()));
    }
}
