//! The log in sled: the mirror's own bytes cut into pages, with the indexes.
//!
//! Pages pack small commits together and split large ones, which keeps every value below the size
//! at which sled spills into files that it never syncs. A record has the same offset in both
//! copies, so either can mend the other.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use assize_projections::ids::Seq;
use rustix::io::Errno;

use super::index::{self, BLOCK_EVENTS, Entries, KINDS, MILESTONES, Outline, TOPICS};
use super::record::{self, HASH_LEN, Position, Record, Records};
use super::{LogError, Topic, lock};

pub const STORE: &str = "log";

pub const PAGE_LEN: u64 = 6000;

const LOCK_TRIES: u32 = 50;

/// The key of the log's end. The constants below are the first bytes of other kinds of key.
const END: &[u8] = b"e";
pub const PAGES: u8 = b'p';
pub const SNAPSHOT_LABELS: u8 = b'l';
pub const SNAPSHOT_PAGES: u8 = b's';

pub fn key(kind: u8, number: u64) -> [u8; 9] {
    let mut key = [kind; 9];
    key[1..].copy_from_slice(&number.to_be_bytes());
    key
}

/// Hashes an index entry. The hashes combine with `^`, so that two sets of entries can be compared
/// in any order, however their records were batched.
fn fingerprint(key: &[u8], value: &[u8]) -> u128 {
    let hash = |key: &[u8], value: &[u8]| {
        let mut bytes = [0; 16];
        blake3::Hasher::new().update(key).update(value).finalize_xof().fill(&mut bytes);
        u128::from_le_bytes(bytes)
    };
    match index::offsets_in(key, value).filter(|_| key[0] == TOPICS) {
        Some((topic, offsets)) => {
            offsets.iter().fold(0, |all, offset| all ^ hash(topic, &offset.to_le_bytes()))
        }
        None => hash(key, value),
    }
}

/// Runs `work` and turns a panic into an error, since sled may panic on damaged files.
pub fn guarded<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(io::Error::other("it panicked")))
}

pub fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{what} was wrong"))
}

fn unreadable(error: LogError) -> io::Error {
    match error {
        LogError::Io(error) => error,
        LogError::Damaged { seq } => damaged(&format!("the record of event {seq}")),
        other => io::Error::other(other),
    }
}

/// Whether an error from sled blames its files, rather than the machine around them.
pub fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind as Kind;
    let out_of_files = matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE));
    let no_room = matches!(
        error.kind(),
        Kind::StorageFull | Kind::QuotaExceeded | Kind::FileTooLarge | Kind::OutOfMemory
    );
    let shut_out = matches!(
        error.kind(),
        Kind::ResourceBusy | Kind::PermissionDenied | Kind::ReadOnlyFilesystem
    );
    !(out_of_files || no_room || shut_out)
}

/// An open sled database. It is not `Clone`, since sled keeps its lock until the last clone is
/// gone.
pub struct Store {
    pub db: sled::Db,
    path: PathBuf,
    end: Mutex<Position>,
}

impl Store {
    pub fn open(path: &Path) -> io::Result<Self> {
        // A kill during an earlier open leaves this empty file, which sled reports as corruption.
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(entry.path())?;
            }
        }
        let db = open_when_unlocked(path)?;
        let end = match db.get(END)? {
            Some(bytes) => Position::from_bytes(&bytes).ok_or_else(|| damaged("its end"))?,
            None => Position::START,
        };
        Ok(Self { db, path: path.into(), end: Mutex::new(end) })
    }

    pub fn end(&self) -> Position {
        *lock(&self.end)
    }

    /// Adds the records that follow the end, with their index entries, in one atomic batch.
    pub fn extend(&self, records: &[Record], entries: &Entries) -> io::Result<()> {
        let mut end = self.end();
        let first_page = end.offset / PAGE_LEN;
        let mut bytes = match self.db.get(key(PAGES, first_page))? {
            Some(page) => page.to_vec(),
            None if end == Position::START => record::header(),
            None => Vec::new(),
        };
        if bytes.len() as u64 != end.offset % PAGE_LEN {
            return Err(damaged("its last page"));
        }
        let mut batch = sled::Batch::default();
        for record in records {
            record.write_to(&mut bytes);
            end = record.end;
        }
        for (key, value) in entries.iter() {
            batch.insert(key, value);
        }
        for (number, page) in (first_page..).zip(bytes.chunks(PAGE_LEN as usize)) {
            batch.insert(&key(PAGES, number), page);
        }
        batch.insert(END, end.to_bytes());
        self.db.apply_batch(batch)?;
        *lock(&self.end) = end;
        // sled leaves an old copy of a node for each key, and frees a few per operation. A whole
        // batch is one operation, so without these flushes it would never catch up.
        for _ in 0..4 + records.len() / 16 {
            crossbeam_epoch::pin().flush();
        }
        Ok(())
    }

    /// Syncs to disk. sled's own flush only starts the write-back on Linux, so its file is synced
    /// too.
    pub fn sync(&self) -> io::Result<()> {
        self.db.flush()?;
        File::open(self.path.join("db"))?.sync_data()
    }

    /// The last known position that is not past event `seq`.
    pub fn position_near(&self, seq: Seq) -> io::Result<Position> {
        let end = self.end();
        if end.head.seq <= seq {
            return Ok(end);
        }
        let mut milestones = self.db.range(key(MILESTONES, 0)..=key(MILESTONES, seq));
        let Some(entry) = milestones.next_back() else { return Ok(Position::START) };
        let position = Position::from_bytes(&entry?.1).filter(|at| at.head.seq <= seq);
        position.ok_or_else(|| damaged("an index"))
    }

    /// The records from `at` that start before `offset`, as far as sled has them.
    pub fn records_until(&self, at: Position, offset: u64) -> io::Result<Vec<Record>> {
        let mut records = Records::new(self.pages(at.offset), at);
        records.require_until(offset.min(self.end().offset)).map_err(unreadable)
    }

    /// The first block of events after `after` that has one of `kinds`, or else all that sled
    /// lacks.
    pub fn next_span_with(&self, kinds: &[String], after: Seq) -> io::Result<RangeInclusive<Seq>> {
        let mut span = self.end().head.seq + 1..=Seq::MAX;
        for kind in kinds {
            let mut blocks =
                self.db.range(index::kind_key(kind, after + 1)..=index::kind_key(kind, Seq::MAX));
            let Some((key, _)) = blocks.next().transpose()? else { continue };
            let first = u64::from_be_bytes(*key.last_chunk().ok_or_else(|| damaged("an index"))?)
                * BLOCK_EVENTS;
            if first < *span.start() {
                span = first..=first + BLOCK_EVENTS - 1;
            }
        }
        Ok((after + 1).max(*span.start())..=*span.end())
    }

    /// The records on `topic`, and the position up to which that list is complete.
    pub fn records_about(&self, topic: &Topic) -> io::Result<(Vec<Record>, Position)> {
        let (end, mut records) = (self.end(), Vec::new());
        let mut offsets = Vec::new();
        for entry in self.db.scan_prefix(index::topic_prefix(topic)) {
            let (key, value) = entry?;
            offsets.extend(index::offsets_in(&key, &value).ok_or_else(|| damaged("an index"))?.1);
        }
        for offset in offsets.into_iter().take_while(|offset| *offset < end.offset) {
            let mut pages = self.pages(offset.saturating_sub(HASH_LEN));
            let record = Record::read_after_hash(&mut pages, offset)?;
            records.push(record.ok_or_else(|| damaged("a record"))?);
        }
        Ok((records, end))
    }

    /// Checks every record and index entry up to `end`. The store must not be extended meanwhile.
    pub fn check(&self, end: Position) -> io::Result<()> {
        let (mut pages, mut header) = (self.pages(0), record::header());
        if end != Position::START {
            pages.read_exact(&mut header)?;
        }
        let (mut records, mut difference) = (Records::new(pages, Position::START), 0);
        let mut kinds = BTreeSet::new();
        while records.at.offset < end.offset {
            let record = records.require().map_err(unreadable)?;
            let mut entries = Entries::default();
            entries.add(&record, &Outline::of(&record.decode().map_err(unreadable)?));
            for (key, value) in entries.iter() {
                if key[0] != KINDS || kinds.insert(key.clone()) {
                    difference ^= fingerprint(&key, &value);
                }
            }
        }
        if header != record::header() || records.at != end || self.end() != end {
            return Err(damaged("its chain"));
        }
        for entry in
            [MILESTONES, TOPICS, KINDS].into_iter().flat_map(|kind| self.db.scan_prefix([kind]))
        {
            let (key, value) = entry?;
            difference ^= fingerprint(&key, &value);
        }
        if difference == 0 { Ok(()) } else { Err(damaged("an index")) }
    }

    pub fn pages(&self, offset: u64) -> Pages<'_> {
        Pages { db: &self.db, offset, rest: sled::IVec::default() }
    }
}

/// Opens sled, with retries: a dropped handle, or a child between fork and exec, can briefly hold
/// its lock.
fn open_when_unlocked(path: &Path) -> io::Result<sled::Db> {
    let config = sled::Config::new().path(path).cache_capacity(8 << 20).flush_every_ms(None);
    for _ in 0..LOCK_TRIES {
        match config.open() {
            Err(error) if error.to_string().contains("acquire lock") => {
                std::thread::sleep(Duration::from_millis(10));
            }
            opened => return Ok(opened?),
        }
    }
    Err(io::Error::new(io::ErrorKind::ResourceBusy, "something else has it open"))
}

/// The pages as one stream. It ends at the first page that is missing or short.
pub struct Pages<'a> {
    db: &'a sled::Db,
    offset: u64,
    rest: sled::IVec,
}

impl Read for Pages<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty() {
            let page = guarded(|| Ok(self.db.get(key(PAGES, self.offset / PAGE_LEN))?))?;
            let (page, skip) = (page.unwrap_or_default(), (self.offset % PAGE_LEN) as usize);
            if skip >= page.len() {
                return Ok(0);
            }
            self.rest = page.subslice(skip, page.len() - skip);
        }
        let count = self.rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&self.rest[..count]);
        self.rest = self.rest.subslice(count, self.rest.len() - count);
        self.offset += count as u64;
        Ok(count)
    }
}
