//! The bytes of the log: a header, then one record for each commit.
//!
//! A record is a length, a payload and a hash of the previous hash and that payload. The header
//! ends in the empty log's hash, so any record can be checked from the 32 bytes before it.

use std::io::{self, Read};
use std::ops::ControlFlow;

use assize_core::input::Commit;
use assize_projections::ids::Seq;
use bincode::BorrowDecode;
use bincode::error::DecodeError;
use blake3::Hash;

use super::changes::Skimmed;
use super::format1::Format1;
use super::{Changes, Head, Log, LogError, Visit};

/// The format of new records. Each record names its own, so one log holds several.
pub const FORMAT: u8 = 2;
/// The version of the header and of the chain around the payloads, which no format has changed.
const LAYOUT: u8 = 1;
pub const MAGIC: &[u8; 7] = b"ASSIZE\n";
pub const HASH_LEN: u64 = 32;
pub const HEADER_LEN: u64 = MAGIC.len() as u64 + 1 + HASH_LEN;

/// Without a limit, a damaged length would make the decoder abort the process.
const PAYLOAD_LIMIT: usize = 512 << 20;

/// Most payloads are smaller, so their buffer never has to grow.
const USUAL_PAYLOAD: usize = 1024;

fn layout() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<PAYLOAD_LIMIT>()
}

pub fn header() -> Vec<u8> {
    [MAGIC.as_slice(), &[LAYOUT], Head::EMPTY.hash.as_bytes()].concat()
}

/// The layout that `header` claims, if it is newer than ours.
pub fn newer_format(header: &[u8]) -> Option<u8> {
    header.strip_prefix(MAGIC)?.first().copied().filter(|format| *format > LAYOUT)
}

/// A place between two records.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub offset: u64,
    pub head: Head,
}

impl Position {
    pub const START: Self = Self { offset: HEADER_LEN, head: Head::EMPTY };

    /// Ends in a checksum, because it is stored where nothing else would show damage.
    pub fn to_bytes(self) -> Vec<u8> {
        let (seq, offset) = (self.head.seq.to_le_bytes(), self.offset.to_le_bytes());
        let mut bytes = [&seq[..], &offset, self.head.hash.as_bytes()].concat();
        bytes.extend_from_slice(&blake3::hash(&bytes).as_bytes()[..8]);
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (seq, rest) = bytes.split_first_chunk()?;
        let (offset, rest) = rest.split_first_chunk()?;
        let head =
            Head { seq: u64::from_le_bytes(*seq), hash: Hash::from_bytes(*rest.first_chunk()?) };
        let position = Self { offset: u64::from_le_bytes(*offset), head };
        (position.to_bytes() == bytes).then_some(position)
    }
}

/// A record whose hash has been checked.
pub struct Record {
    /// The format, the last event's sequence number, and the commit.
    payload: Vec<u8>,
    pub start: u64,
    pub end: Position,
}

impl Record {
    /// Encodes `commit` to follow `at`. It is decoded again first: what cannot be read back must
    /// never be acknowledged.
    pub fn new(at: Position, commit: &Commit) -> Result<Self, LogError> {
        let unencodable = |error: &dyn ToString| LogError::Unencodable(error.to_string());
        if !follows(commit, at.head.seq) {
            return Err(unencodable(&format!("it does not hold event {}", at.head.seq + 1)));
        }
        let mut payload = Vec::with_capacity(USUAL_PAYLOAD);
        payload.push(FORMAT);
        payload.extend(commit.last_seq().to_le_bytes());
        bincode::encode_into_std_write(commit, &mut payload, layout())
            .map_err(|e| unencodable(&e))?;
        let record =
            Self::chain(at.offset, at.head.hash, payload).ok_or_else(|| unencodable(&"size"))?;
        record.decode().map_err(|_| unencodable(&"it does not read back"))?;
        Ok(record)
    }

    /// Reads the record at `offset`. `None` if the bytes there are not a whole record that follows
    /// `previous`.
    pub fn read(from: &mut dyn Read, offset: u64, previous: Hash) -> io::Result<Option<Self>> {
        let (mut length, mut hash) = ([0; 4], [0; HASH_LEN as usize]);
        if !fill(from, &mut length)? || u32::from_le_bytes(length) as usize > PAYLOAD_LIMIT {
            return Ok(None);
        }
        // The length is not yet known to be true, so memory is taken only as bytes arrive.
        let length = u32::from_le_bytes(length);
        let mut payload = Vec::with_capacity(length.min(1 << 16) as usize);
        Read::take(&mut *from, length.into()).read_to_end(&mut payload)?;
        if !fill(from, &mut hash)? {
            return Ok(None);
        }
        Ok(Self::chain(offset, previous, payload).filter(|record| record.end.head.hash == hash))
    }

    /// Like [`Self::read`], for a reader that stands at the hash before the record.
    pub fn read_after_hash(from: &mut dyn Read, offset: u64) -> io::Result<Option<Self>> {
        let mut previous = [0; HASH_LEN as usize];
        from.read_exact(&mut previous)?;
        Self::read(from, offset, Hash::from_bytes(previous))
    }

    fn chain(start: u64, previous: Hash, payload: Vec<u8>) -> Option<Self> {
        let seq = Seq::from_le_bytes(*payload.get(1..)?.first_chunk()?);
        let hash = blake3::Hasher::new().update(previous.as_bytes()).update(&payload).finalize();
        let end = Position {
            offset: start + 4 + payload.len() as u64 + HASH_LEN,
            head: Head { seq, hash },
        };
        (payload.len() <= PAYLOAD_LIMIT).then_some(Self { payload, start, end })
    }

    pub fn check_format(&self) -> Result<(), LogError> {
        match self.payload[0] {
            format if format > FORMAT => Err(LogError::NewerFormat(format)),
            _ => Ok(()),
        }
    }

    pub fn decode(&self) -> Result<Commit, LogError> {
        self.check_format()?;
        decode_commit(self.payload[0], &self.payload[9..])
            .map_err(|_| LogError::Undecodable { seq: self.end.head.seq })
    }

    pub fn changes(&self) -> Result<Changes, LogError> {
        if self.payload[0] != 2 {
            return self.decode().map(Changes::from);
        }
        decode_all(&self.payload[9..])
            .and_then(Skimmed::changes)
            .map_err(|_| LogError::Undecodable { seq: self.end.head.seq })
    }

    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&(self.payload.len() as u32).to_le_bytes());
        bytes.extend_from_slice(&self.payload);
        bytes.extend_from_slice(self.end.head.hash.as_bytes());
    }
}

/// A commit that has been read and verified. Decoding costs more than both, and any thread can do it.
#[expect(clippy::large_enum_variant, reason = "a box would cost a replay an allocation a commit")]
pub enum Stored {
    Encoded(Record),
    Decoded(Commit),
}

impl Stored {
    pub fn last_seq(&self) -> Seq {
        match self {
            Self::Encoded(record) => record.end.head.seq,
            Self::Decoded(commit) => commit.last_seq(),
        }
    }

    pub fn decode(self) -> Result<Commit, LogError> {
        match self {
            Self::Encoded(record) => record.decode(),
            Self::Decoded(commit) => Ok(commit),
        }
    }

    pub fn changes(self) -> Result<Changes, LogError> {
        match self {
            Self::Encoded(record) => record.changes(),
            Self::Decoded(commit) => Ok(commit.into()),
        }
    }
}

/// [`Log::scan`], for a log that implements `scan_stored` itself.
pub fn scan_decoded(log: &dyn Log, after: Seq, visit: Visit) -> Result<(), LogError> {
    let mut decoded = Ok(());
    log.scan_stored(after, &mut |stored| {
        stored.decode().map(&mut *visit).unwrap_or_else(|error| {
            decoded = Err(error);
            ControlFlow::Break(())
        })
    })?;
    decoded
}

/// Reads the commit that a record of `format` holds as `bytes`.
pub fn decode_commit(format: u8, bytes: &[u8]) -> Result<Commit, DecodeError> {
    match format {
        1 => decode_all(bytes).map(|Format1(commit)| commit),
        2 => decode_all(bytes),
        _ => Err(DecodeError::Other("there is no such format")),
    }
}

fn decode_all<'a, T: BorrowDecode<'a, ()>>(bytes: &'a [u8]) -> Result<T, DecodeError> {
    let (value, used) = bincode::borrow_decode_from_slice(bytes, layout())?;
    if used == bytes.len() { Ok(value) } else { Err(DecodeError::Other("bytes are left over")) }
}

/// The records that hold `group` after `at`.
pub fn encode_group(at: Position, group: &[Commit]) -> Result<Vec<Record>, LogError> {
    let mut records: Vec<Record> = Vec::with_capacity(group.len());
    for commit in group {
        records.push(Record::new(records.last().map_or(at, |last| last.end), commit)?);
    }
    Ok(records)
}

/// Whether `commit` starts with the event after `seq`.
pub fn follows(commit: &Commit, seq: Seq) -> bool {
    commit.seq == seq + 1 && !commit.events.is_empty()
}

/// `false` if `from` ends before `buffer` is full.
pub fn fill(from: &mut dyn Read, buffer: &mut [u8]) -> io::Result<bool> {
    match from.read_exact(buffer) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        read => read.map(|()| true),
    }
}

/// Reads records one after another, and stops at the first that does not check.
pub struct Records<R> {
    from: R,
    pub at: Position,
}

impl<R: Read> Records<R> {
    /// `from` must stand at `at`.
    pub fn new(from: R, at: Position) -> Self {
        Self { from, at }
    }

    pub fn read(&mut self) -> io::Result<Option<Record>> {
        let record = Record::read(&mut self.from, self.at.offset, self.at.head.hash)?;
        self.at = record.as_ref().map_or(self.at, |record| record.end);
        Ok(record)
    }

    /// The next record, which is known to have been written.
    pub fn require(&mut self) -> Result<Record, LogError> {
        self.read()?.ok_or(LogError::Damaged { seq: self.at.head.seq + 1 })
    }

    /// Every record that starts before `offset`.
    pub fn require_until(&mut self, offset: u64) -> Result<Vec<Record>, LogError> {
        let mut records = Vec::new();
        while self.at.offset < offset {
            records.push(self.require()?);
        }
        Ok(records)
    }
}
