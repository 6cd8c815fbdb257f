//! Decoding a file's bytes into text, whichever editor saved it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

const SIZE_UNITS: [(&str, u64); 7] = [
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("B", 1),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("KB", 1_000),
];

/// Why a file could not be read as text. Each message follows a subject, such as "the file".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is not a regular file")]
    NotAFile,
    #[error("is larger than the limit of {}", size(*limit_bytes))]
    TooLarge { limit_bytes: u64 },
    #[error("is not valid {encoding}")]
    Malformed { encoding: &'static str, line: u32 },
    #[error("holds a NUL byte, so it is binary, or UTF-16 without a byte order mark")]
    Nul { line: u32 },
}

impl TextError {
    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == ErrorKind::NotFound)
    }

    pub(super) fn line(&self) -> u32 {
        match self {
            Self::Malformed { line, .. } | Self::Nul { line } => *line,
            Self::Io(_) | Self::NotAFile | Self::TooLarge { .. } => 0,
        }
    }

    /// What the user can do about the error.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Io(_) => "check its path and its permissions",
            Self::NotAFile => "a directory, a pipe or a device will not do",
            Self::TooLarge { .. } => "move the bulk into files of the repository, and name those",
            Self::Malformed { .. } | Self::Nul { .. } => "save it as UTF-8",
        }
    }
}

/// Reads UTF-8, or UTF-16 with a byte order mark, as text whose lines end in LF.
pub fn read_text(reader: impl Read, limit_bytes: u64) -> Result<String, TextError> {
    let mut bytes = Vec::new();
    if reader.take(limit_bytes.saturating_add(1)).read_to_end(&mut bytes)? as u64 > limit_bytes {
        return Err(TextError::TooLarge { limit_bytes });
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // YAML and Markdown both end a line at CR, LF or the two together.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_of = |mark| text.lines().take_while(|line| !line.contains(mark)).count() as u32 + 1;
    if malformed {
        let line = line_of(char::REPLACEMENT_CHARACTER);
        return Err(TextError::Malformed { encoding: encoding.name(), line });
    }
    if text.contains('\0') {
        return Err(TextError::Nul { line: line_of('\0') });
    }
    Ok(text)
}

pub(super) fn read_file(path: &Path, limit_bytes: u64) -> Result<String, TextError> {
    // Opening a pipe would wait for its writer.
    if !fs::metadata(path)?.is_file() {
        return Err(TextError::NotAFile);
    }
    read_text(File::open(path)?, limit_bytes)
}

/// Reads a size such as `256MiB`, or a bare number of bytes.
pub(super) fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = Some(text[digits.len()..].trim_start()).filter(|unit| !unit.is_empty());
    let known = |(name, _): &&(&str, u64)| name.eq_ignore_ascii_case(unit.unwrap_or("B"));
    digits.parse::<u64>().ok()?.checked_mul(SIZE_UNITS.iter().find(known)?.1)
}

/// Writes a limit in the largest binary unit that holds it exactly.
pub(super) fn size(bytes: u64) -> String {
    let unit = SIZE_UNITS.iter().find(|(_, unit_bytes)| bytes.is_multiple_of(*unit_bytes));
    unit.map_or_else(String::new, |(name, unit_bytes)| format!("{} {name}", bytes / unit_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::encodings;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for bytes in encodings("naïve\n🦀\n") {
            assert_eq!(read_text(bytes.as_slice(), 64).unwrap(), "naïve\n🦀\n");
        }
    }

    #[test]
    fn bad_text_is_refused_with_its_cause_and_line() {
        let refusal = |bytes: &[u8]| {
            let error = read_text(bytes, 64).unwrap_err();
            format!("{}: {error}", error.line())
        };
        assert_eq!(refusal(b"one\ncaf\xe9\n"), "2: is not valid UTF-8");
        assert_eq!(refusal(b"one\rcaf\xe9\r"), "2: is not valid UTF-8");
        assert_eq!(refusal(b"\xff\xfea\0b"), "1: is not valid UTF-16LE");
        assert!(refusal(b"a\0b\0").starts_with("1: holds a NUL byte"));
    }

    #[test]
    fn an_endless_reader_stops_at_the_limit() {
        assert!(read_text(io::repeat(b'x').take(1024), 1024).is_ok());
        let error = read_text(io::repeat(b'x'), 1024).unwrap_err();
        assert_eq!(error.to_string(), "is larger than the limit of 1 KiB");
    }

    #[test]
    fn sizes_have_binary_and_decimal_units() {
        let sizes = ["256MiB", "64 kib", "2MB", "70000", "MiB", "1.5GiB", "-1", "99999999999GiB"];
        let parsed = sizes.map(parse_size);
        assert_eq!(parsed[..4], [256 << 20, 64 << 10, 2_000_000, 70_000].map(Some));
        assert_eq!(parsed[4..], [None; 4]);
    }
}
