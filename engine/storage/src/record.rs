//! Reading records from a file.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;

pub use assize_log::record::*;

/// As much of a header as `file` holds.
pub fn header_of(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    FileAt { file, offset: 0 }.take(HEADER_LEN).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A cursor of its own on a file that other threads also read.
pub struct FileAt<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl Read for FileAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// Reads `file` from `at`.
pub fn records_in(file: &File, at: Position) -> Records<BufReader<FileAt<'_>>> {
    Records::new(BufReader::new(FileAt { file, offset: at.offset }), at)
}
