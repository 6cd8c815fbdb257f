//! A process's output on disk: its bytes in a plain file, and for each run an index that says
//! which process printed which piece, when and on which stream.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use assize_core::text::tail;
use assize_host::clock::now_ms;
use assize_projections::event::Output;
use assize_projections::ids::RunId;

use crate::redact::Redactor;

pub const OUTPUT: &str = "output";
pub const INDEX: &str = "output.index";
pub const CHUNK: usize = 64 << 10;

const LOGGED_TAIL: usize = 4 << 10;
const KEPT_TAIL: u64 = 4 << 20;
const ENTRY_LEN: usize = 32;

/// One piece of output, as the index has it.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// The execution's place among those of its run.
    pub execution: u32,
    pub stderr: bool,
    pub at_ms: u64,
    pub offset: u64,
    pub length: u64,
}

impl Entry {
    fn to_bytes(self) -> Vec<u8> {
        let source = u64::from(self.execution) << 1 | u64::from(self.stderr);
        [source, self.at_ms, self.offset, self.length].map(u64::to_le_bytes).concat()
    }

    fn from_bytes(bytes: &[u8; ENTRY_LEN]) -> Self {
        let word = |n: usize| u64::from_le_bytes(bytes.as_chunks().0[n]);
        let (execution, stderr) = ((word(0) >> 1) as u32, word(0) & 1 == 1);
        Self { execution, stderr, at_ms: word(1), offset: word(2), length: word(3) }
    }

    pub fn read(&self, execution_dir: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length.min(2 * CHUNK as u64) as usize];
        File::open(execution_dir.join(OUTPUT))?.read_exact_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }
}

/// A run's entries after the first `after`, each with its number from 1.
pub fn entries(run_dir: &Path, after: u64) -> impl Iterator<Item = (u64, Entry)> + use<> {
    let mut index = File::open(run_dir.join(INDEX)).ok().and_then(|mut file| {
        io::Seek::seek(&mut file, io::SeekFrom::Start(after.checked_mul(ENTRY_LEN as u64)?))
            .ok()?;
        Some(io::BufReader::new(file))
    });
    (after.saturating_add(1)..u64::MAX).map_while(move |number| {
        let mut bytes = [0; ENTRY_LEN];
        index.as_mut()?.read_exact(&mut bytes).ok()?;
        Some((number, Entry::from_bytes(&bytes)))
    })
}

/// Removes the directory of each run that `is_done_with` and that has printed nothing for `age`.
pub fn sweep(runs_dir: &Path, age: Duration, is_done_with: impl Fn(&RunId) -> bool) {
    for entry in runs_dir.read_dir().into_iter().flatten().flatten() {
        let (directory, run) = (entry.path(), entry.file_name().to_string_lossy().parse());
        let is_old = || {
            let written = directory.join(INDEX).metadata().or_else(|_| entry.metadata()).ok()?;
            Some(written.modified().ok()?.elapsed().ok()? >= age)
        };
        if run.is_ok_and(|run| is_done_with(&run)) && is_old() == Some(true) {
            // The index goes first, so that a reader finds all of the output or none.
            let _ = std::fs::remove_file(directory.join(INDEX));
            if let Err(error) = std::fs::remove_dir_all(&directory) {
                tracing::warn!(%error, ?directory, "cannot remove old output");
            }
        }
    }
}

/// Keeps the head and the tail of a process's output within a limit.
pub struct Recorder {
    output: File,
    index: File,
    execution: u32,
    written: u64,
    /// What the head may still take, index entries included.
    room: u64,
    tail: VecDeque<u8>,
    tail_limit: usize,
    omitted: u64,
    /// For each stream, the start of a character whose end has not come yet.
    partial: [Vec<u8>; 2],
    pub printed: u64,
}

impl Recorder {
    pub fn create(execution_dir: &Path, execution: u32, limit: u64) -> io::Result<Self> {
        let index = execution_dir.with_file_name(INDEX);
        let tail_limit = KEPT_TAIL.min(limit / 4);
        Ok(Self {
            output: File::create(execution_dir.join(OUTPUT))?,
            // Seats share it, and an append of one entry is atomic.
            index: OpenOptions::new().append(true).create(true).open(index)?,
            execution,
            written: 0,
            room: (limit - tail_limit).saturating_sub(LOGGED_TAIL as u64),
            tail: VecDeque::new(),
            tail_limit: tail_limit as usize,
            omitted: 0,
            partial: Default::default(),
            printed: 0,
        })
    }

    pub fn record(&mut self, stderr: bool, bytes: &[u8]) {
        self.printed += bytes.len() as u64;
        let mut piece = std::mem::take(&mut self.partial[usize::from(stderr)]);
        piece.extend_from_slice(bytes);
        self.partial[usize::from(stderr)] = piece.split_off(whole_characters(&piece));
        self.keep(stderr, &piece);
    }

    pub fn finish(mut self) {
        for (stderr, partial) in [false, true].into_iter().zip(std::mem::take(&mut self.partial)) {
            self.keep(stderr, &partial);
        }
        if self.omitted > 0 {
            self.write(true, format!("\n[assize: {} bytes omitted]\n", self.omitted).as_bytes());
        }
        for piece in std::mem::take(&mut self.tail).make_contiguous().chunks(CHUNK) {
            self.write(false, piece);
        }
    }

    fn keep(&mut self, stderr: bool, piece: &[u8]) {
        let (head, rest) = piece.split_at(piece.len().min(self.room as usize));
        if !head.is_empty() {
            self.room = self.room.saturating_sub((head.len() + ENTRY_LEN) as u64);
            self.write(stderr, head);
        }
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_limit);
        self.omitted += self.tail.drain(..excess).len() as u64;
    }

    /// A full disk loses output, and says so at the end. It never stops the process.
    fn write(&mut self, stderr: bool, piece: &[u8]) {
        let (execution, offset, length) = (self.execution, self.written, piece.len() as u64);
        let entry = Entry { execution, stderr, at_ms: now_ms(), offset, length };
        let stored = self.output.write_all_at(piece, offset);
        match stored.and_then(|()| self.index.write_all(&entry.to_bytes())) {
            Ok(()) => self.written += length,
            Err(_) => self.omitted += length,
        }
    }
}

/// The length of `bytes` without a UTF-8 character that is cut off at the end.
fn whole_characters(bytes: &[u8]) -> usize {
    let cut_off = |start: &usize| {
        str::from_utf8(&bytes[*start..])
            .is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(cut_off).unwrap_or(bytes.len())
}

/// What the log keeps of a finished process's output. `printed` is `None` if nobody counted.
pub fn digest(
    execution_dir: &Path,
    printed: Option<u64>,
    redactor: &Redactor,
) -> io::Result<Output> {
    let file = File::open(execution_dir.join(OUTPUT))?;
    let length = file.metadata()?.len();
    // Read more than is kept, so that a secret that straddles the cut is still recognised.
    let mut end = vec![0; length.min(8 * LOGGED_TAIL as u64) as usize];
    let offset = length - end.len() as u64;
    file.read_exact_at(&mut end, offset)?;
    Ok(Output {
        bytes: printed.unwrap_or(length),
        hash: blake3::Hasher::new().update_reader(&file)?.finalize().to_hex().to_string(),
        tail: tail(&redactor.redact(&String::from_utf8_lossy(&end)), LOGGED_TAIL).into(),
    })
}

/// The last JSON object near the end of what execution number `place` printed on standard output.
pub fn last_object(
    execution_dir: &Path,
    place: u32,
    within_bytes: u64,
) -> Option<serde_json::Value> {
    let own = entries(execution_dir.parent()?, 0)
        .filter(|(_, entry)| entry.execution == place && !entry.stderr);
    let (mut recent, mut bytes) = (VecDeque::new(), 0);
    for (_, entry) in own {
        bytes += entry.length;
        recent.push_back(entry);
        while bytes > within_bytes + 2 * CHUNK as u64 {
            bytes -= recent.pop_front().map_or(bytes, |oldest| oldest.length);
        }
    }
    let text: Vec<u8> =
        recent.iter().flat_map(|entry| entry.read(execution_dir).unwrap_or_default()).collect();
    last_object_in(&text[text.len().saturating_sub(within_bytes as usize)..])
}

pub fn last_object_in(mut text: &[u8]) -> Option<serde_json::Value> {
    // An object may lie within one that is never closed, but each look inside reads the text again.
    let (mut last, mut patience) = (None, 4 * text.len());
    while let Some(start) = text.iter().position(|byte| *byte == b'{') {
        let mut rest = &text[start..];
        let object = serde_json::Deserializer::from_reader(&mut rest)
            .into_iter()
            .next()
            .and_then(Result::ok);
        let read = text.len() - start - rest.len();
        patience = patience.saturating_sub(read);
        let skipped = match (&object, patience) {
            (Some(_), _) => read,
            // The byte that was refused may itself begin an object.
            (None, 0) => (read - 1).max(1),
            (None, _) => 1,
        };
        text = &text[start + skipped..];
        last = object.or(last);
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(limit: u64, pieces: &[&[u8]]) -> Vec<Vec<u8>> {
        let run_dir = tempfile::tempdir().unwrap();
        let execution_dir = run_dir.path().join("one");
        std::fs::create_dir(&execution_dir).unwrap();
        let mut recorder = Recorder::create(&execution_dir, 0, limit).unwrap();
        pieces.iter().for_each(|piece| recorder.record(false, piece));
        recorder.finish();
        entries(run_dir.path(), 0).map(|(_, entry)| entry.read(&execution_dir).unwrap()).collect()
    }

    #[test]
    fn the_last_object_is_the_outermost_one_whatever_surrounds_it() {
        let text = b"Use {braces}. {\"a\": 1}\n```json\n{\"b\": {\"c\": \"}\"}}\n```\nDone {";
        assert_eq!(last_object_in(text), Some(serde_json::json!({ "b": { "c": "}" } })));
    }

    #[test]
    fn an_object_is_found_within_or_after_those_that_are_never_closed() {
        let found = Some(serde_json::json!({ "b": 1 }));
        assert_eq!(last_object_in(br#"{"a": {"b": 1}"#), found);
        let after_many = format!(r#"{}oops {{{{"b": 1}}"#, r#"{"a":"#.repeat(10_000));
        assert_eq!(last_object_in(after_many.as_bytes()), found);
    }

    #[test]
    fn a_character_that_arrives_in_two_reads_stays_whole() {
        assert_eq!(recorded(1 << 20, &[b"caf\xc3", b"\xa9!"]), [b"caf", "é!".as_bytes()]);
    }

    #[test]
    fn a_flood_keeps_its_head_and_its_tail_within_the_limit() {
        let middle = [b'.'; CHUNK];
        let kept = recorded(64 << 10, &[b"first", &middle, &middle, &middle, b"last"]).concat();
        let text = String::from_utf8(kept).unwrap();
        assert!(text.starts_with("first") && text.ends_with("last") && text.len() <= 64 << 10);
        let omitted: usize = text.split(' ').nth(1).unwrap().parse().unwrap();
        assert_eq!(omitted + text.matches('.').count(), 3 * CHUNK);
    }
}
