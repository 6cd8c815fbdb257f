//! The log in sled: the mirror's own bytes cut into pages, with the indexes and the snapshot.
//!
//! Pages pack small commits together and split large ones, which keeps every value below the size
//! at which sled spills into files that it never syncs. A record has the same offset in both
//! copies, so either can mend the other.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use assize_projections::ids::{Seq, TicketId};
use blake3::Hash;

use super::record::{self, HASH_LEN, Position, Record, Records};
use crate::input::Commit;

pub const STORE: &str = "log";

const PAGE_LEN: u64 = 6000;

/// The first byte of each kind of key.
const END: &[u8] = b"e";
const PAGES: u8 = b'p';
/// From a sequence number to the position after it, about once a page.
const MILESTONES: u8 = b'm';
/// A ticket's id and the offset of a record that names it.
const TICKETS: u8 = b't';
const SNAPSHOT: u8 = b's';

fn key(kind: u8, number: u64) -> [u8; 9] {
    let mut key = [kind; 9];
    key[1..].copy_from_slice(&number.to_be_bytes());
    key
}

fn ticket_prefix(ticket: &TicketId) -> Vec<u8> {
    [&[TICKETS], ticket.as_str().as_bytes(), &[0]].concat()
}

pub fn tickets_named(commit: &Commit) -> BTreeSet<TicketId> {
    commit.events.iter().filter_map(|event| event.fact.ticket()).cloned().collect()
}

/// Runs sled, which may panic on damaged files.
pub fn guarded<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(io::Error::other("sled panicked")))
}

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("sled holds a damaged {what}"))
}

#[derive(Clone)]
pub struct Store {
    db: sled::Db,
    path: PathBuf,
    pub end: Position,
}

impl Store {
    pub fn open(path: &Path) -> io::Result<Self> {
        // A kill during an earlier open leaves this empty file, which sled reports as corruption.
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(entry.path())?;
            }
        }
        let config = sled::Config::new().path(path).cache_capacity(8 << 20).flush_every_ms(None);
        // A dropped handle, or a child between fork and exec, can hold the lock a little longer.
        let mut tries = 0;
        let db = loop {
            match config.open() {
                Err(error) if tries < 100 && error.to_string().contains("acquire lock") => {
                    tries += 1
                }
                opened => break opened?,
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let end = match db.get(END)? {
            Some(bytes) => Position::from_bytes(&bytes).ok_or_else(|| damaged("end"))?,
            None => Position::START,
        };
        Ok(Self { db, path: path.into(), end })
    }

    /// Adds the records that follow `self.end`, with their index entries, in one atomic batch.
    pub fn extend(&mut self, records: &[(Record, BTreeSet<TicketId>)]) -> io::Result<()> {
        let first_page = self.end.offset / PAGE_LEN;
        let mut bytes = match self.db.get(key(PAGES, first_page))? {
            Some(page) => page.to_vec(),
            None if self.end == Position::START => record::header(),
            None => Vec::new(),
        };
        if bytes.len() as u64 != self.end.offset % PAGE_LEN {
            return Err(damaged("page"));
        }
        let (mut batch, mut end) = (sled::Batch::default(), self.end);
        for (record, tickets) in records {
            record.write_to(&mut bytes);
            for ticket in tickets {
                batch.insert(
                    [ticket_prefix(ticket), record.start.to_be_bytes().into()].concat(),
                    &[],
                );
            }
            end = record.end;
            if end.offset / PAGE_LEN != record.start / PAGE_LEN {
                batch.insert(&key(MILESTONES, end.head.seq), end.to_bytes());
            }
        }
        for (number, page) in (first_page..).zip(bytes.chunks(PAGE_LEN as usize)) {
            batch.insert(&key(PAGES, number), page);
        }
        batch.insert(END, end.to_bytes());
        self.db.apply_batch(batch)?;
        self.end = end;
        Ok(())
    }

    /// sled's own flush only starts the write-back on Linux, so its file is synced from outside.
    pub fn sync(&self) -> io::Result<()> {
        self.db.flush()?;
        File::open(self.path.join("db"))?.sync_data()
    }

    /// Reads from a position at or shortly before the end of event `seq`.
    pub fn records_near(&self, seq: Seq) -> io::Result<Records<Pages>> {
        let at = match self.db.range(key(MILESTONES, 0)..=key(MILESTONES, seq)).next_back() {
            Some(entry) => Position::from_bytes(&entry?.1).ok_or_else(|| damaged("index"))?,
            None => Position::START,
        };
        Ok(Records::new(self.pages(at.offset), at))
    }

    pub fn records_about(&self, ticket: &TicketId) -> io::Result<Vec<Record>> {
        let read = |key: sled::Result<sled::IVec>| {
            let offset = u64::from_be_bytes(*key?.last_chunk().ok_or_else(|| damaged("index"))?);
            let mut pages = self.pages(offset.saturating_sub(HASH_LEN));
            let mut previous = [0; HASH_LEN as usize];
            pages.read_exact(&mut previous)?;
            Record::read(&mut pages, offset, Hash::from_bytes(previous))?
                .ok_or_else(|| damaged("record"))
        };
        self.db.scan_prefix(ticket_prefix(ticket)).keys().map(read).collect()
    }

    pub fn pages(&self, offset: u64) -> Pages {
        Pages { db: self.db.clone(), offset, rest: sled::IVec::default() }
    }

    pub fn save_snapshot(&self, bytes: &[u8]) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        for old in self.db.scan_prefix([SNAPSHOT]).keys() {
            batch.remove(old?);
        }
        batch.insert(&key(SNAPSHOT, 0), blake3::hash(bytes).as_bytes());
        for (number, page) in (1..).zip(bytes.chunks(PAGE_LEN as usize)) {
            batch.insert(&key(SNAPSHOT, number), page);
        }
        Ok(self.db.apply_batch(batch)?)
    }

    pub fn load_snapshot(&self) -> io::Result<Option<Vec<u8>>> {
        let mut values = self.db.scan_prefix([SNAPSHOT]).values();
        let Some(hash) = values.next().transpose()? else { return Ok(None) };
        let mut bytes = Vec::new();
        for page in values {
            bytes.extend_from_slice(&page?);
        }
        Ok((blake3::hash(&bytes) == hash[..]).then_some(bytes))
    }
}

/// The pages as one stream. It ends at the first page that is missing or short.
pub struct Pages {
    db: sled::Db,
    offset: u64,
    rest: sled::IVec,
}

impl Read for Pages {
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
