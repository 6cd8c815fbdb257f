//! `log.mirror`, the append-only file whose sync makes a commit durable, and `log.head`, which
//! remembers how far it reached.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::LogError;
use super::record::{self, FileAt, HASH_LEN, HEADER_LEN, Position, Record, records_in};

pub const MIRROR: &str = "log.mirror";
pub const HEAD: &str = "log.head";

/// What the mirror is written through, so that tests can fill the disk and cut the power.
pub trait Device: Send + Sync {
    fn write(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&self, file: &File) -> io::Result<()>;
}

pub struct RealDevice;

impl Device for RealDevice {
    fn write(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        file.sync_data()
    }
}

/// What `log.head` says, unless it is missing or damaged.
pub fn remembered_head(directory: &Path) -> io::Result<Option<Position>> {
    let bytes = if_found(fs::read(directory.join(HEAD)))?;
    Ok(bytes.and_then(|bytes| Position::from_bytes(&bytes)))
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The end of the last good record that starts before `limit`. `None` if the header is damaged.
pub fn survey(file: &File, limit: u64) -> Result<Option<Position>, LogError> {
    // Hashing is most of a start's work, so a second thread checks the later half.
    let middle = file.metadata()?.len().min(limit) / 2;
    let end = std::thread::scope(|scope| {
        let later = scope.spawn(|| {
            let start = first_end_from(file, middle).ok()??;
            Some((start, good_to(file, start, limit)))
        });
        let half = good_to(file, Position::START, middle)?;
        match later.join() {
            Ok(Some((start, end))) if start == half => end,
            _ => good_to(file, half, limit),
        }
    })?;
    let header = record::header_of(file)?;
    // One flipped byte can look like a newer format, but then the records would still be ours.
    if let Some(format) = record::newer_format(&header)
        && end == Position::START
    {
        return Err(LogError::NewerFormat(format));
    }
    Ok((header == record::header()).then_some(end))
}

fn good_to(file: &File, from: Position, limit: u64) -> Result<Position, LogError> {
    let mut records = records_in(file, from);
    while records.at.offset < limit
        && let Some(record) = records.read()?
    {
        record.check_format()?;
    }
    Ok(records.at)
}

/// The end of the first record that reaches `offset`, going by lengths that have not been checked.
fn first_end_from(file: &File, offset: u64) -> io::Result<Option<Position>> {
    let mut start = HEADER_LEN;
    let mut from = BufReader::with_capacity(1 << 16, FileAt { file, offset: start });
    loop {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let rest = u64::from(u32::from_le_bytes(length)) + HASH_LEN;
        if start + 4 + rest >= offset {
            let mut from = FileAt { file, offset: start - HASH_LEN };
            return Ok(Record::read_after_hash(&mut from, start)?.map(|record| record.end));
        }
        io::copy(&mut from.by_ref().take(rest), &mut io::sink())?;
        start += 4 + rest;
    }
}

/// Whether the chain in `file`, which is good up to `end`, passes through `position`.
pub fn passes_through(file: &File, end: Position, position: Position) -> io::Result<bool> {
    let mut hash = [0; HASH_LEN as usize];
    let mut before = FileAt { file, offset: position.offset.saturating_sub(HASH_LEN) };
    Ok(position.offset <= end.offset
        && record::fill(&mut before, &mut hash)?
        && position.head.hash == hash)
}

pub fn same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// The synced part of the mirror. It stays readable even if the file is deleted or replaced.
#[derive(Clone)]
pub struct Durable {
    pub file: Arc<File>,
    pub end: Position,
}

pub struct Mirror {
    directory: PathBuf,
    device: Arc<dyn Device>,
    pub durable: Durable,
    head_file: File,
    /// Whether a failed write may have left bytes after the end.
    torn: bool,
}

impl Mirror {
    /// Opens a mirror that is good up to `end`, and trims whatever follows.
    pub fn open(directory: &Path, end: Position, device: Arc<dyn Device>) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(directory.join(MIRROR))?;
        file.set_len(end.offset)?;
        // A daemon that was killed may have written records that it never synced.
        device.sync(&file)?;
        let head_file = write_head(directory, end)?;
        let durable = Durable { file: Arc::new(file), end };
        Ok(Self { directory: directory.into(), device, durable, head_file, torn: false })
    }

    /// Takes up the files that now have the names of the mirror and its head.
    pub fn reopen(&mut self) -> io::Result<()> {
        *self = Self::open(&self.directory, self.durable.end, Arc::clone(&self.device))?;
        Ok(())
    }

    /// `false` once the file has been deleted, replaced or cut short. A write would then succeed,
    /// and be of no use after a restart.
    pub fn is_in_place(&self) -> io::Result<bool> {
        let Some(named) = if_found(fs::metadata(self.directory.join(MIRROR)))? else {
            return Ok(false);
        };
        Ok(same_file(&named, &self.durable.file.metadata()?)
            && named.len() >= self.durable.end.offset)
    }

    /// Writes `log.head` again if it is not right, and says whether it had to.
    pub fn mend_head(&mut self) -> io::Result<bool> {
        let wrong = remembered_head(&self.directory)? != Some(self.durable.end);
        if wrong {
            self.head_file = write_head(&self.directory, self.durable.end)?;
        }
        Ok(wrong)
    }

    pub fn append(&mut self, records: &[Record]) -> io::Result<()> {
        let Some(last) = records.last() else { return Ok(()) };
        self.cut_back()?;
        let Durable { file, end } = &self.durable;
        let mut bytes = Vec::with_capacity((last.end.offset - end.offset) as usize);
        for record in records {
            record.write_to(&mut bytes);
        }
        let written = self.device.write(file, &bytes, end.offset);
        if let Err(error) = written.and_then(|()| self.device.sync(file)) {
            self.torn = true;
            // If this fails too, the next append tries again before it writes.
            let _ = self.cut_back();
            return Err(error);
        }
        self.durable.end = last.end;
        // The commits are durable whatever happens here. A stale head only protects less.
        let _ = self.head_file.write_all_at(&last.end.to_bytes(), 0);
        Ok(())
    }

    fn cut_back(&mut self) -> io::Result<()> {
        if self.torn {
            self.durable.file.set_len(self.durable.end.offset)?;
            self.device.sync(&self.durable.file)?;
            self.torn = false;
        }
        Ok(())
    }
}

/// Synced, so that a power cut can leave the head stale but never missing.
fn write_head(directory: &Path, end: Position) -> io::Result<File> {
    let path = directory.join(HEAD);
    let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
    let bytes = end.to_bytes();
    file.write_all_at(&bytes, 0)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_data()?;
    File::open(directory)?.sync_all()?;
    Ok(file)
}
