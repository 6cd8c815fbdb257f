//! Establishing where the log ends, and mending a damaged mirror from sled.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::LogError;
use super::mirror::{self, MIRROR};
use super::record::{self, Position, Record};
use super::store::{STORE, Store, guarded};

/// Finds the true end of the log, and makes the mirror good up to there.
///
/// A torn tail above the remembered head is normal. Anything missing below it is an error: a
/// shorter history is never passed off as the log.
pub fn establish_end(directory: &Path, known: Option<Position>) -> Result<Position, LogError> {
    let survey = mirror::survey(directory)?;
    let floor = survey.remembered.into_iter().chain(known).max_by_key(|end| end.offset);
    if let (Some(end), Some(floor)) = (survey.good_to, floor)
        && end.offset == survey.length
        && end.offset >= floor.offset
    {
        return Ok(end);
    }
    if floor.is_none() && survey.length == 0 && !directory.join(STORE).exists() {
        return Ok(Position::START);
    }

    // Opening a damaged sled can shrink it, so only a copy is opened.
    let scratch = tempfile::Builder::new().prefix("salvage").tempdir_in(directory)?;
    let copy = scratch.path().join(STORE);
    let store =
        copy_tree(&directory.join(STORE), &copy).and_then(|()| guarded(|| Store::open(&copy)));
    let store = store.ok();
    let mended = scratch.path().join(MIRROR);
    let end = splice(directory, store.as_ref(), &mended)?;

    let floor = floor.into_iter().chain(store.map(|store| store.end)).max_by_key(|end| end.offset);
    // With nothing to say how long the log was, unreadable bytes cannot be taken for a torn tail.
    let whole = floor.map_or(survey.length <= end.offset, |floor| end.offset >= floor.offset);
    if !whole {
        let (seq, head) =
            (end.head.seq + 1, floor.map_or(end.head.seq + 1, |floor| floor.head.seq));
        return Err(LogError::Lost { seq, head, directory: directory.into() });
    }
    if survey.good_to != Some(end) {
        let kept = keep_damaged(&directory.join(MIRROR))?;
        fs::rename(&mended, directory.join(MIRROR))?;
        tracing::warn!(
            seq = end.head.seq,
            ?kept,
            "the mirror was damaged, and was healed from sled"
        );
    }
    Ok(end)
}

/// Writes the longest chain that the two copies hold between them.
fn splice(directory: &Path, store: Option<&Store>, to: &Path) -> io::Result<Position> {
    let mut mirror = File::open(directory.join(MIRROR)).ok();
    let mut out = BufWriter::new(File::create(to)?);
    out.write_all(&record::header())?;
    let mut at = Position::START;
    loop {
        let from_mirror = mirror.as_mut().and_then(|file| {
            file.seek(SeekFrom::Start(at.offset)).ok()?;
            Record::read(file, at.offset, at.head.hash).ok()?
        });
        let from_store =
            || Record::read(&mut store?.pages(at.offset), at.offset, at.head.hash).ok()?;
        let Some(record) = from_mirror.or_else(from_store) else { break };
        let mut bytes = Vec::new();
        record.write_to(&mut bytes);
        out.write_all(&bytes)?;
        at = record.end;
    }
    out.into_inner()?.sync_all()?;
    Ok(at)
}

/// Moves a damaged file or folder to the first free name such as `log.damaged.1`.
pub fn keep_damaged(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut names = (1..).map(|n: u32| path.with_added_extension(format!("damaged.{n}")));
    let kept = names.find(|name| !name.exists()).filter(|_| path.exists());
    kept.map(|kept| fs::rename(path, &kept).map(|()| kept)).transpose()
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let entries = fs::read_dir(from)?;
    fs::create_dir(to)?;
    for entry in entries {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => copy_tree(&entry.path(), &to.join(entry.file_name()))?,
            false => _ = fs::copy(entry.path(), to.join(entry.file_name()))?,
        }
    }
    Ok(())
}
