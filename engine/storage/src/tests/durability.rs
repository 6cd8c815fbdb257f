//! A disk that fills up or loses power.

use std::io;
use std::sync::{Arc, Mutex};

use super::*;
use crate::lock;
use crate::mirror::Device;

/// Knows which of the mirror's bytes were synced, and fails on demand.
#[derive(Default)]
struct Disk {
    synced: Mutex<Vec<u8>>,
    syncs: Mutex<u32>,
    /// The size beyond which a write fails.
    capacity: Mutex<Option<u64>>,
    fails_to_sync: Mutex<bool>,
}

impl Device for Disk {
    fn write(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        let room =
            lock(&self.capacity).map_or(bytes.len(), |capacity| (capacity - offset) as usize);
        file.write_all_at(&bytes[..room.min(bytes.len())], offset)?;
        if room < bytes.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        if *lock(&self.fails_to_sync) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut bytes = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut bytes, 0)?;
        *lock(&self.synced) = bytes;
        *lock(&self.syncs) += 1;
        Ok(())
    }
}

impl Disk {
    fn under(dir: &StateDir) -> (Arc<Self>, DiskLog) {
        let disk = Arc::new(Self::default());
        (Arc::clone(&disk), DiskLog::open_on(dir.root(), disk).unwrap())
    }

    /// The worst that a power cut leaves: the synced mirror, a head as old as `head`, and no sled.
    fn after_power_cut(&self, head: Position) -> StateDir {
        let dir = StateDir::empty();
        fs::write(dir.path(MIRROR), &*lock(&self.synced)).unwrap();
        dir.set_head(head);
        dir
    }
}

#[test]
fn a_power_cut_takes_nothing_that_was_acknowledged() {
    let (dir, commits) = (StateDir::empty(), story(1, 24));
    let (disk, log) = Disk::under(&dir);
    for upto in (3..=24).step_by(3) {
        let syncs = *lock(&disk.syncs);
        append(&log, &commits[upto - 3..upto]);
        let head = end_of(&commits[..random(1, upto as u64) as usize % (upto + 1)]);
        assert_holds(&disk.after_power_cut(head).open(), &commits[..upto]);
        assert_eq!(*lock(&disk.syncs), syncs + 1, "a group costs one sync");
    }
}

#[test]
fn what_a_killed_writer_left_unsynced_is_synced_before_it_is_served() {
    let commits = story(2, 10);
    let (dir, head) = (StateDir::killed(&commits, 8), end_of(&commits[..8]));
    dir.set_head(head);
    let (disk, log) = Disk::under(&dir);
    assert_holds(&log, &commits);
    assert_holds(&disk.after_power_cut(head).open(), &commits);
}

#[test]
fn a_full_disk_refuses_leaves_no_trace_and_recovers() {
    let (dir, commits) = (StateDir::empty(), story(3, 20));
    let (disk, log) = Disk::under(&dir);
    let (early, late) = commits.split_at(10);
    append(&log, early);
    let before = (dir.read(MIRROR), dir.read(HEAD));
    // The second leaves room for some of the group's records.
    for capacity in [end_of(early).offset, end_of(&commits[..13]).offset + 5] {
        *lock(&disk.capacity) = Some(capacity);
        let error = log.append(last_seq(early), late).unwrap_err();
        assert!(matches!(error, LogError::Io(e) if e.kind() == io::ErrorKind::StorageFull));
        assert!((dir.read(MIRROR), dir.read(HEAD)) == before);
        log.maintain();
        assert_holds(&log, early);
    }
    *lock(&disk.capacity) = None;
    append(&log, late);
    drop(log);
    dir.assert_both_copies_hold(&commits);
}

#[test]
fn a_group_whose_sync_failed_never_comes_back() {
    let (dir, commits) = (StateDir::empty(), story(4, 10));
    let (disk, log) = Disk::under(&dir);
    append(&log, &commits[..5]);
    *lock(&disk.fails_to_sync) = true;
    assert!(log.append(log.head().seq, &commits[5..]).is_err());
    assert_holds(&dir.copy().open(), &commits[..5]);
    *lock(&disk.fails_to_sync) = false;
    append(&log, &commits[5..6]);
    assert_holds(&disk.after_power_cut(Position::START).open(), &commits[..6]);
}
