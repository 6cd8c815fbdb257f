//! Saved states in sled. Slot 0 has the last that was handed in, and slots from 1 have checkpoints
//! spread along the log, so that no past state is a long fold away.

use std::io::{self, BufWriter, Write};

use assize_log::snapshot;
use assize_projections::State;
use assize_projections::ids::Seq;
use serde::{Deserialize, Serialize};

use super::record::Position;
use super::store::{PAGE_LEN, SNAPSHOT_LABELS, SNAPSHOT_PAGES, Store, key};

/// A snapshot from another version of the folds is ignored.
const FOLDS: &str = concat!("fold 15, assize ", env!("CARGO_PKG_VERSION"));

pub const LATEST: u64 = 0;

pub const CHECKPOINT_EVENTS: u64 = 100_000;

/// A checkpoint may take this many times the bytes of log between it and the next.
const CHECKPOINT_SHARE: u64 = 2;

/// What a slot holds. The default stands for the empty state, before the first checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Label {
    folds: String,
    pub slot: u64,
    pub seq: Seq,
    /// The length of the log at `seq`, or a little later.
    offset: u64,
    pub length: u64,
    hash: String,
}

impl Label {
    /// Whether the checkpoint after this one belongs at or before this place. A large state waits
    /// for more log, which keeps the space of all checkpoints in proportion to the log's.
    pub fn next_is_due(&self, seq: Seq, offset: u64, events: u64) -> bool {
        seq.saturating_sub(self.seq) >= events
            && offset.saturating_sub(self.offset) >= self.length / CHECKPOINT_SHARE
    }

    /// Whether it was due already four fifths of the way from here to `at`.
    pub fn next_is_overdue(&self, at: Position, events: u64) -> bool {
        let earlier = |from: u64, to: u64| to - to.saturating_sub(from) / 5;
        self.next_is_due(earlier(self.seq, at.head.seq), earlier(self.offset, at.offset), events)
    }
}

fn page_key(slot: u64, page: u64) -> Vec<u8> {
    [&key(SNAPSHOT_PAGES, slot)[..], &page.to_be_bytes()].concat()
}

/// Those that this version can use, by slot.
pub fn labels(store: &Store) -> io::Result<Vec<Label>> {
    let mut labels = Vec::new();
    for value in store.db.scan_prefix([SNAPSHOT_LABELS]).values() {
        labels.extend(serde_json::from_slice(&value?).ok().filter(|l: &Label| l.folds == FOLDS));
    }
    Ok(labels)
}

/// The checkpoint before the first empty slot.
pub fn last_checkpoint(store: &Store) -> io::Result<Label> {
    let checkpoints = labels(store)?.into_iter().filter(|label| label.slot != LATEST);
    let unbroken = checkpoints.zip(1..).take_while(|(label, slot)| label.slot == *slot);
    Ok(unbroken.last().map(|(label, _)| label).unwrap_or_default())
}

/// Writes page by page, because a batch shuts readers out. The label comes last and vouches for it.
pub fn save(store: &Store, slot: u64, state: &State, offset: u64) -> io::Result<()> {
    remove(store, slot)?;
    let pages = PageWriter { store, slot, number: 0, hasher: blake3::Hasher::new() };
    let mut buffer = BufWriter::with_capacity(PAGE_LEN as usize, pages);
    snapshot::write(state, &mut buffer)?;
    let hasher = buffer.into_inner()?.hasher;
    let (length, hash) = (hasher.count(), hasher.finalize().to_string());
    let label = Label { folds: FOLDS.into(), slot, seq: state.seq, offset, length, hash };
    store.db.insert(key(SNAPSHOT_LABELS, slot), serde_json::to_vec(&label)?)?;
    store.sync()
}

/// Makes a page of each write, so that a large state is never in memory a second time.
struct PageWriter<'a> {
    store: &'a Store,
    slot: u64,
    number: u64,
    hasher: blake3::Hasher,
}

impl Write for PageWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let page = &bytes[..bytes.len().min(PAGE_LEN as usize)];
        self.store.db.insert(page_key(self.slot, self.number), page)?;
        self.hasher.update(page);
        self.number += 1;
        Ok(page.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn remove(store: &Store, slot: u64) -> io::Result<()> {
    store.db.remove(key(SNAPSHOT_LABELS, slot))?;
    for page in store.db.scan_prefix(key(SNAPSHOT_PAGES, slot)).keys() {
        store.db.remove(page?)?;
    }
    Ok(())
}

/// `None` if it is damaged, or has been replaced since `label` was read.
pub fn load(store: &Store, label: &Label) -> io::Result<Option<State>> {
    let mut bytes = Vec::new();
    // A damaged label may ask for any length.
    _ = bytes.try_reserve_exact(label.length as usize);
    for page in store.db.scan_prefix(key(SNAPSHOT_PAGES, label.slot)).values() {
        bytes.extend_from_slice(&page?);
    }
    if blake3::hash(&bytes).to_string() != label.hash {
        return Ok(None);
    }
    Ok(snapshot::decode(&bytes).filter(|state| state.seq == label.seq))
}

/// The newest good snapshot that holds no event after `seq`.
pub fn newest_up_to(store: &Store, seq: Seq) -> io::Result<Option<State>> {
    let mut labels = labels(store)?;
    labels.retain(|label| label.seq <= seq);
    labels.sort_by_key(|label| label.seq);
    labels.iter().rev().find_map(|label| load(store, label).transpose()).transpose()
}

/// Removes the snapshots that do not load, and returns the events at which they were taken.
pub fn remove_damaged(store: &Store) -> io::Result<Vec<Seq>> {
    let mut removed = Vec::new();
    for label in labels(store)? {
        if load(store, &label)?.is_none() {
            remove(store, label.slot)?;
            removed.push(label.seq);
        }
    }
    Ok(removed)
}
