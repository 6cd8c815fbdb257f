//! Keeping the two copies of a [`DiskLog`] sound and in step while it is in use.
//!
//! sled is filled from the mirror's file, so it never holds an unsynced commit, nothing is queued
//! for it in memory, and catching up is the same work as rebuilding.

use std::io;

use assize_projections::State;
use assize_projections::ids::Seq;
use serde::Serialize;

use super::handle::Fault;
use super::mirror::{self, Durable, HEAD, Mirror};
use super::record::records_in;
use super::store::damaged;
use super::{DiskLog, Log, LogError, index, lock, salvage, snapshots};

const FEED_BYTES: u64 = 256 << 10;

/// The most rebuilds of sled. After that the mirror serves alone until the next verify or start.
pub const MOST_REBUILDS: u32 = 3;

const MOST_NOTES: usize = 64;

/// The result of a verification: both copies are sound up to event `seq`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    pub seq: Seq,
    /// The head's hash, in hexadecimal.
    pub hash: String,
    /// What was healed since the log was opened or last verified, in plain words.
    pub healed: Vec<String>,
}

pub struct Upkeep {
    pub checkpoint_events: u64,
    rebuilds: u32,
    /// The last error that was logged, so that a lasting one is reported once.
    last_failure: Option<String>,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self { checkpoint_events: snapshots::CHECKPOINT_EVENTS, rebuilds: 0, last_failure: None }
    }
}

enum Checked {
    Sound,
    Healed,
}

impl DiskLog {
    /// Reads both copies in full and heals what it can. Appends and reads carry on meanwhile.
    pub fn verify(&self) -> Result<Verification, LogError> {
        let mut upkeep = lock(&self.upkeep);
        self.check_anchor()?;
        upkeep.rebuilds = 0;
        if lock(&self.lost).is_some() {
            self.heal_mirror(&mut lock(&self.mirror))?;
        }
        if self.store.fault().is_some_and(|fault| !fault.is_damage) {
            self.store.close();
        }
        self.check_mirror()?;
        self.level(&mut upkeep)?;
        if let Some(end) = self.store.with(|store| Ok(store.end())) {
            // Reopen sled, so that the check reads the disk and not sled's cache.
            self.store.close();
            self.store.open();
            self.store.with(|store| store.check(end));
        }
        for seq in self.store.with(snapshots::remove_damaged).unwrap_or_default() {
            self.note_healed(format!("the snapshot at event {seq} was damaged and was removed"));
        }
        let head = self.head();
        self.level(&mut upkeep)?;
        let healed = std::mem::take(&mut *lock(&self.healed));
        Ok(Verification { seq: head.seq, hash: head.hash.to_string(), healed })
    }

    /// Brings sled up to date, and then does `work`. A failure is logged, and the next call
    /// retries.
    pub(super) fn tend(&self, work: impl FnOnce(&Upkeep) -> Result<(), LogError>) {
        let mut upkeep = lock(&self.upkeep);
        let outcome = self.level(&mut upkeep).and_then(|()| work(&upkeep));
        let failure = outcome.err().map(|error| error.to_string());
        if let Some(error) = failure.as_ref().filter(|_| failure != upkeep.last_failure) {
            tracing::warn!(%error, "sled is behind the mirror");
        }
        upkeep.last_failure = failure;
    }

    fn level(&self, upkeep: &mut Upkeep) -> Result<(), LogError> {
        self.check_names()?;
        match self.feed() {
            Err(LogError::Damaged { .. }) => match self.check_mirror()? {
                Checked::Healed => self.feed()?,
                Checked::Sound => self.store.distrust(&damaged("its chain")),
            },
            fed => fed?,
        }
        if let Some(Fault { is_damage: true, cause }) = self.store.fault()
            && upkeep.rebuilds < MOST_REBUILDS
        {
            // Check the mirror before sled is discarded, since even a damaged sled may hold what it
            // lacks.
            self.check_mirror()?;
            self.check_anchor()?;
            upkeep.rebuilds += 1;
            let kept = self.store.set_aside()?.map(|kept| format!("; the old one is {kept}"));
            self.feed()?;
            let kept = kept.unwrap_or_default();
            self.note_healed(format!(
                "sled failed ({cause}) and was rebuilt from the mirror{kept}"
            ));
        }
        let Some(fault) = self.store.fault() else { return Ok(()) };
        if !fault.is_damage {
            self.store.close();
        }
        Err(io::Error::other(format!("sled cannot be used: {}", fault.cause)).into())
    }

    /// Copies to sled the records that it lacks. Returns the mirror's errors; sled's become its
    /// fault.
    fn feed(&self) -> Result<(), LogError> {
        self.store.open();
        let Durable { file, end } = self.durable();
        let Some(from) = self.store.with(|store| Ok(store.end())).filter(|from| *from != end)
        else {
            return Ok(());
        };
        if !mirror::passes_through(&file, end, from)? {
            return Err(LogError::Damaged { seq: from.head.seq });
        }
        let mut records = records_in(&file, from);
        while records.at.offset < end.offset {
            let batch = records.require_until(end.offset.min(records.at.offset + FEED_BYTES))?;
            let mut entries = index::Entries::default();
            for record in &batch {
                let known =
                    lock(&self.recent).outline_at(record.start).map(|it| entries.add(record, it));
                if known.is_none() {
                    entries.add(record, &index::Outline::of(&record.decode()?));
                }
            }
            if self.store.with(|store| store.extend(&batch, &entries)).is_none() {
                break;
            }
            lock(&self.recent).forget_before(records.at.offset);
        }
        self.store.with(|store| store.sync());
        Ok(())
    }

    /// Repairs a mirror or a head file that was deleted or replaced. This costs a few system calls.
    fn check_names(&self) -> Result<(), LogError> {
        let mut mirror = lock(&self.mirror);
        self.keep_in_place(&mut mirror)?;
        if mirror.mend_head()? {
            self.note_healed(format!("{HEAD} was missing or damaged and was written again"));
        }
        Ok(())
    }

    /// Fails unless what is appended to `mirror` now would be found after a restart.
    pub(super) fn keep_in_place(&self, mirror: &mut Mirror) -> Result<(), LogError> {
        self.check_anchor()?;
        if let Some(seq) = *lock(&self.lost) {
            let (head, directory) = (mirror.durable.end.head.seq, self.directory.clone());
            return Err(LogError::Lost { seq, head, directory });
        }
        if mirror.is_in_place()? { Ok(()) } else { self.heal_mirror(mirror) }
    }

    /// Reads the whole mirror. Appends wait only if it has to be healed.
    fn check_mirror(&self) -> Result<Checked, LogError> {
        self.keep_in_place(&mut lock(&self.mirror))?;
        let Durable { file, end } = self.durable();
        match mirror::survey(&file, end.offset) {
            Ok(good_to) if good_to == Some(end) => Ok(Checked::Sound),
            Err(LogError::Io(error)) => Err(error.into()),
            // This process wrote or read all of it, so what looks like a newer format is damage.
            _ => self.heal_mirror(&mut lock(&self.mirror)).map(|()| Checked::Healed),
        }
    }

    fn heal_mirror(&self, mirror: &mut Mirror) -> Result<(), LogError> {
        self.check_anchor()?;
        let Durable { file, end } = &mirror.durable;
        let healed = self
            .store
            .even_if_distrusted(|store| salvage::heal(&self.directory, file, store, *end));
        if let Err(LogError::Lost { seq, .. }) = healed {
            *lock(&self.lost) = Some(seq);
        }
        self.note_healed(healed?);
        // Healing takes as long as the log is.
        self.check_anchor()?;
        mirror.reopen()?;
        *lock(&self.durable) = mirror.durable.clone();
        *lock(&self.lost) = None;
        Ok(())
    }

    pub(super) fn note_healed(&self, what: String) {
        tracing::warn!("{what}");
        let mut notes = lock(&self.healed);
        if notes.len() == MOST_NOTES {
            notes.remove(0);
        }
        notes.push(what);
    }

    /// Saves the next checkpoint, if the log has reached it. `live` is saved if it is near that
    /// point, which avoids a second state in memory. After an import, a rebuild or an upgrade it is
    /// far ahead, so the checkpoint is folded from the previous one instead.
    pub(super) fn add_checkpoint(&self, events: u64, live: Option<&State>) -> Result<(), LogError> {
        let Some(last) = self.store.with(snapshots::last_checkpoint) else { return Ok(()) };
        let end = self.durable().end;
        if !last.next_is_due(live.map_or(end.head.seq, |live| live.seq), end.offset, events) {
            return Ok(());
        }
        if let Some(live) = live.filter(|_| !last.next_is_overdue(end, events)) {
            self.store.with(|store| match store.end().head.seq < live.seq {
                true => Ok(()),
                false => snapshots::save(store, last.slot + 1, live, end.offset),
            });
            return Ok(());
        }
        let state = match last.seq {
            0 => Some(State::default()),
            _ => self.store.with(|store| snapshots::load(store, &last)).flatten(),
        };
        let Some(mut state) = state else {
            self.store.with(|store| snapshots::remove(store, last.slot));
            return Ok(());
        };
        for record in self.records_after(state.seq) {
            let record = record?;
            record.changes()?.fold_into(&mut state, Seq::MAX);
            if last.next_is_due(state.seq, record.end.offset, events) {
                let (slot, offset) = (last.slot + 1, record.end.offset);
                self.store.with(|store| snapshots::save(store, slot, &state, offset));
                break;
            }
        }
        Ok(())
    }
}
