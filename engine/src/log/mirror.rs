//! `log.mirror`, the append-only file whose sync makes a commit durable, and `log.head`, which
//! remembers how far it reached.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::LogError;
use super::record::{self, FORMAT, MAGIC, Position, Record, Records};

pub const MIRROR: &str = "log.mirror";
pub const HEAD: &str = "log.head";

/// What a read of the whole mirror found.
pub struct Survey {
    /// The end of the last good record. `None` if the file or its header is missing or damaged.
    pub good_to: Option<Position>,
    pub length: u64,
    /// What `log.head` says, if it can be read.
    pub remembered: Option<Position>,
}

pub fn survey(directory: &Path) -> Result<Survey, LogError> {
    let remembered = fs::read(directory.join(HEAD)).ok().and_then(|b| Position::from_bytes(&b));
    let mut file = match File::open(directory.join(MIRROR)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(Survey { good_to: None, length: 0, remembered });
        }
        other => other?,
    };
    let length = file.metadata()?.len();
    let mut header = Vec::new();
    file.by_ref().take(record::HEADER_LEN).read_to_end(&mut header)?;
    let mut records = Records::new(BufReader::with_capacity(1 << 16, file), Position::START);
    while let Some(record) = records.read()? {
        record.check_format()?;
    }
    // One flipped byte can look like a newer format, but then the records would still be ours.
    if let Some(&[format, ..]) = header.strip_prefix(MAGIC)
        && format > FORMAT
        && records.at == Position::START
    {
        return Err(LogError::NewerFormat(format));
    }
    Ok(Survey { good_to: (header == record::header()).then_some(records.at), length, remembered })
}

/// Reads the mirror from `at`.
pub fn records(directory: &Path, at: Position) -> io::Result<Records<BufReader<File>>> {
    let mut file = File::open(directory.join(MIRROR))?;
    file.seek(SeekFrom::Start(at.offset))?;
    Ok(Records::new(BufReader::with_capacity(1 << 16, file), at))
}

pub struct Mirror {
    file: File,
    head_file: File,
    /// The end of the last synced record.
    pub end: Position,
    /// Whether a failed write may have left bytes after `end`.
    torn: bool,
}

impl Mirror {
    /// Opens a mirror that is good up to `end`, and trims whatever follows.
    pub fn open(directory: &Path, end: Position) -> io::Result<Self> {
        let open = |name| {
            OpenOptions::new().write(true).create(true).truncate(false).open(directory.join(name))
        };
        let (file, head_file) = (open(MIRROR)?, open(HEAD)?);
        if end == Position::START {
            file.write_all_at(&record::header(), 0)?;
        }
        file.set_len(end.offset)?;
        // A daemon that was killed may have written records that it never synced.
        file.sync_all()?;
        let remembered = end.to_bytes();
        head_file.write_all_at(&remembered, 0)?;
        head_file.set_len(remembered.len() as u64)?;
        File::open(directory)?.sync_all()?;
        Ok(Self { file, head_file, end, torn: false })
    }

    pub fn append(&mut self, records: &[Record]) -> io::Result<()> {
        let Some(last) = records.last() else { return Ok(()) };
        let mut bytes = Vec::with_capacity((last.end.offset - self.end.offset) as usize);
        for record in records {
            record.write_to(&mut bytes);
        }
        self.cut_back()?;
        let written = self.file.write_all_at(&bytes, self.end.offset);
        if let Err(error) = written.and_then(|()| self.file.sync_data()) {
            self.torn = true;
            // If this fails too, the next append tries again before it writes.
            let _ = self.cut_back();
            return Err(error);
        }
        self.end = last.end;
        // The commits are durable whatever happens here. A stale head only protects less.
        let _ = self.head_file.write_all_at(&self.end.to_bytes(), 0);
        Ok(())
    }

    fn cut_back(&mut self) -> io::Result<()> {
        if self.torn {
            self.file.set_len(self.end.offset)?;
            self.file.sync_data()?;
            self.torn = false;
        }
        Ok(())
    }
}
