//! The log in PostgreSQL, which orders the appends of several machines and makes them durable.
//!
//! Each reader keeps a [`DiskLog`] as a cache of it, with the same records. All reading is done
//! there, so it needs no index in the database and goes on while the database is away. Only what
//! the database has committed enters the cache.

mod address;
mod leases;
mod session;
mod table;
mod tls;

use std::fs::{self, File};
use std::io;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use assize_core::input::Commit;
use assize_host::anchor::Anchor;
use assize_host::random_hex;
use assize_projections::State;
use assize_projections::ids::Seq;
use tokio::sync::Notify;

pub use self::address::Address;
pub use self::leases::{Lease, Roll, SOLE};
pub use self::session::is_a_stall;
use self::session::{Failure, Session};
use super::index::Outline;
use super::mirror::{Device, RealDevice};
use super::record::{Position, Record, encode_group, records_in};
use super::{DiskLog, FileLog, Head, Log, LogError, Topic, Verification, Visit, export, lock};

/// How much of an import goes into one row.
const ROW_BYTES: u64 = 256 << 10;

/// A device that skips syncs. Whatever a power cut takes from the cache is fetched again.
struct Unsynced;

impl Device for Unsynced {
    fn write(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        RealDevice.write(file, bytes, offset)
    }

    fn sync(&self, _file: &File) -> io::Result<()> {
        Ok(())
    }
}

pub struct PostgresLog {
    address: Address,
    /// The connection. Its lock is held by whoever adds to the cache.
    session: Mutex<Session>,
    cache: DiskLog,
    /// A random id that tells our own notifications from those of other nodes.
    sender: String,
    news: Arc<Notify>,
}

impl PostgresLog {
    /// Creates the tables if need be, and brings the cache in `directory` up to date with them.
    pub fn open(address: &Address, directory: &Path) -> Result<Self, LogError> {
        let (sender, news) = (random_hex::<8>()?, Arc::new(Notify::new()));
        let mut session = Session::new(address, Some((sender.clone(), Arc::clone(&news))));
        table::create(&mut session)?;
        let open = || {
            fs::create_dir_all(directory)?;
            DiskLog::open_on(directory, Arc::new(Unsynced))
        };
        let cache = match open() {
            Err(LogError::Lost { .. } | LogError::Damaged { .. }) => {
                fs::remove_dir_all(directory)?;
                open()
            }
            opened => opened,
        }?;
        let log =
            Self { address: address.clone(), session: Mutex::new(session), cache, sender, news };
        log.read_on(&mut lock(&log.session))?;
        Ok(log)
    }

    /// Makes the log write, here or in the database, only while `anchor` holds.
    #[doc(hidden)]
    pub fn anchored(self, anchor: Arc<Anchor>) -> Self {
        Self { cache: self.cache.anchored(anchor), ..self }
    }

    /// Has a connection that falls silent replaced well within `lease`. This waits for an append.
    #[doc(hidden)]
    pub fn keep_up_with(&self, lease: Duration) {
        lock(&self.session).keep_up_with(lease);
    }

    /// Waits until another node may have appended, or the connection has been lost. An `append`,
    /// even an empty one, then finds out which.
    pub async fn news(&self) {
        self.news.notified().await;
    }

    fn read_on(&self, session: &mut Session) -> Result<Head, LogError> {
        table::read_after(session, self.cache.durable().end, |records| {
            let outlines = records.iter().map(|it| Ok(Outline::of(&it.decode()?)));
            let outlines = outlines.collect::<Result<Vec<_>, LogError>>()?;
            self.cache.append_records(&mut lock(&self.cache.mirror), records, outlines)
        })
    }

    /// Inserts `records`, and returns whether they are now in the database and in the cache.
    fn send(
        &self,
        session: &mut Session,
        records: &[Record],
        group: &[Commit],
    ) -> Result<bool, LogError> {
        let (after, end) = (self.head(), records.last().map(|last| last.end.head));
        let mut insert = || table::insert(session, after, records, &self.sender);
        let (added, doubt) = match insert() {
            // The insert may have committed, or may yet. An answer to a repeat of it settles that.
            Err(Failure::Unanswered(cause)) => {
                (insert().map_err(|again| LogError::InDoubt(again.cause()))?, Some(cause))
            }
            first => (first?, None),
        };
        if added {
            let outlines = group.iter().map(Outline::of);
            let cached =
                self.cache.append_records(&mut lock(&self.cache.mirror), records, outlines);
            return cached.map(|()| true).map_err(|error| LogError::InDoubt(error.to_string()));
        }
        match (self.read_on(session), doubt) {
            (Ok(_), Some(_)) => {
                Ok(end.is_some_and(|end| self.hash_at(end.seq).ok() == Some(end.hash)))
            }
            (Err(_), Some(cause)) => Err(LogError::InDoubt(cause)),
            (read, None) => read.map(|_| false),
        }
    }

    /// The last event in the database, or 0.
    pub fn last_seq(address: &Address) -> Result<Seq, LogError> {
        table::last_seq(&mut prepared(address)?)
    }

    /// Copies the database's log to `to`, which appears whole or not at all.
    pub fn export(address: &Address, to: &Path) -> Result<Head, LogError> {
        let mut session = prepared(address)?;
        export::write_whole(to, |write| {
            table::read_after(&mut session, Position::START, |records| {
                Ok(records.iter().try_for_each(&mut *write)?)
            })
        })
    }

    /// Atomically imports the export at `from` into the database, whose log must be empty.
    pub fn import(address: &Address, from: &Path) -> Result<Head, LogError> {
        let (export, mut session) = (FileLog::open(from)?, prepared(address)?);
        let (mut records, end) = (records_in(&export.file, Position::START), export.end());
        session.execute("BEGIN")?;
        while records.at != end {
            let after = records.at;
            let row = records.require_until(end.offset.min(after.offset + ROW_BYTES))?;
            // After a reconnect the transaction's earlier rows are gone, so this insert fails too.
            if !table::insert(&mut session, after.head, &row, "")? {
                break;
            }
            if records.at == end {
                session.execute("COMMIT")?;
                if table::last_seq(&mut session)? >= end.head.seq {
                    return Ok(end.head);
                }
            }
        }
        session.execute("ROLLBACK")?;
        match table::last_seq(&mut session)? {
            0 if end == Position::START => Ok(end.head),
            0 => Err(LogError::Database("the connection was lost".into())),
            head => Err(LogError::NotEmpty { head }),
        }
    }
}

fn prepared(address: &Address) -> Result<Session, LogError> {
    let mut session = Session::new(address, None);
    table::create(&mut session)?;
    Ok(session)
}

impl Log for PostgresLog {
    /// The newest head that this reader has seen. The database may be further on.
    fn head(&self) -> Head {
        self.cache.head()
    }

    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError> {
        let mut session = lock(&self.session);
        self.cache.check_anchor()?;
        let at = self.cache.durable().end;
        let is_in = at.head.seq == expected
            && match encode_group(at, group)?.as_slice() {
                [] => self.read_on(&mut session)? == at.head,
                records => self.send(&mut session, records, group)?,
            };
        is_in.then(|| self.head()).ok_or(LogError::Conflict { expected })
    }

    fn scan(&self, after: Seq, visit: Visit) -> Result<(), LogError> {
        self.cache.scan(after, visit)
    }

    fn about(&self, topic: &Topic) -> Result<Vec<Commit>, LogError> {
        self.cache.about(topic)
    }

    fn scan_about(&self, topic: &Topic, visit: &mut dyn FnMut(Commit)) -> Result<(), LogError> {
        self.cache.scan_about(topic, visit)
    }

    fn hash_at(&self, seq: Seq) -> Result<blake3::Hash, LogError> {
        self.cache.hash_at(seq)
    }

    fn next_span_with(&self, kinds: &[String], after: Seq) -> RangeInclusive<Seq> {
        self.cache.next_span_with(kinds, after)
    }

    fn snapshot_up_to(&self, seq: Seq) -> Option<State> {
        self.cache.snapshot_up_to(seq)
    }

    fn save_snapshot(&self, state: &State) {
        self.cache.save_snapshot(state);
    }

    fn maintain(&self) {
        self.cache.maintain();
    }

    fn maintain_with(&self, live: &State) {
        self.cache.maintain_with(live);
    }

    fn rebuild_indexes(&self) -> Result<(), LogError> {
        self.cache.rebuild_indexes()
    }
}

impl PostgresLog {
    /// Checks the database's copy and this machine's cache in full, and heals the cache if it can.
    pub fn verify(&self) -> Result<Verification, LogError> {
        let (verified, mut session) = (self.cache.verify()?, prepared(&self.address)?);
        table::read_after(&mut session, Position::START, |_| Ok(()))?;
        table::read_after(&mut session, self.cache.durable().end, |_| Ok(()))?;
        Ok(verified)
    }
}
