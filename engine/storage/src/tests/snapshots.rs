//! Snapshots make folds short, and change nothing else.

use std::sync::Arc;

use assize_log::journal::Journal;
use assize_log::{lock, state_at};

use super::*;
use crate::snapshots::{LATEST, Label, labels};
use crate::store::{SNAPSHOT_LABELS, SNAPSHOT_PAGES, Store, key};

const SPACING: u64 = 40;

/// Opens the log, and maintains it until it has every checkpoint that is due.
fn checkpointed(dir: &StateDir, spacing: u64) -> DiskLog {
    let log = dir.open();
    lock(&log.upkeep).checkpoint_events = spacing;
    loop {
        let before = kept(&log).len();
        log.maintain();
        if kept(&log).len() == before {
            return log;
        }
    }
}

fn kept(log: &DiskLog) -> Vec<Label> {
    log.store.with(labels).unwrap()
}

/// Replaces each value under `prefix`, or removes it.
fn overwrite(log: &DiskLog, prefix: &[u8], with: Option<&[u8]>) {
    let change = |store: &Store| {
        for key in store.db.scan_prefix(prefix).keys() {
            store.db.fetch_and_update(key?, |_| with)?;
        }
        Ok(())
    };
    log.store.with(change).unwrap();
}

#[test]
fn the_newest_snapshot_outlives_a_restart() {
    let commits = story(1, 100);
    let dir = StateDir::holding(&commits[..90]);
    let log = checkpointed(&dir, SPACING);
    append(&log, &commits[90..]);
    log.save_snapshot(&folded(&commits[..92]));
    log.save_snapshot(&folded(&commits));
    drop(log);
    assert_eq!(dir.open().load_snapshot(), Some(folded(&commits)));
}

#[test]
fn a_state_from_beyond_the_log_is_not_saved() {
    let commits = story(2, 10);
    let dir = StateDir::holding(&commits[..5]);
    let log = dir.open();
    log.save_snapshot(&folded(&commits));
    assert!(kept(&log).is_empty());
}

#[test]
fn deleting_or_damaging_snapshots_changes_nothing() {
    let commits = story(3, 100);
    for kind in [SNAPSHOT_LABELS, SNAPSHOT_PAGES] {
        for prefix in [&key(kind, LATEST)[..], &[kind]] {
            for with in [None, Some(&b"{}"[..])] {
                let dir = StateDir::holding(&commits);
                let log = checkpointed(&dir, SPACING);
                log.save_snapshot(&folded(&commits[..95]));
                overwrite(&log, prefix, with);
                assert_eq!(log.load_snapshot().is_some(), prefix.len() > 1);
                assert_eq!(
                    state_at(&log, last_seq(&commits[..50])).unwrap(),
                    folded(&commits[..50])
                );
                assert_eq!(
                    *Journal::open(Arc::new(log), "here").unwrap().state(),
                    folded(&commits)
                );
            }
        }
    }
}

#[test]
fn no_past_state_is_far_from_a_checkpoint() {
    let commits = story(4, 150);
    let dir = StateDir::holding(&commits);
    let log = checkpointed(&dir, SPACING);
    assert!(kept(&log).len() as u64 <= last_seq(&commits) / SPACING);
    for upto in (0..=150).step_by(7) {
        let seq = last_seq(&commits[..upto]);
        let from = log.snapshot_up_to(seq).unwrap_or_default().seq;
        assert!(from <= seq && seq - from < SPACING + 3, "{seq} is folded from {from}");
        assert_eq!(state_at(&log, seq).unwrap(), folded(&commits[..upto]));
    }
}

#[test]
fn a_live_state_becomes_a_checkpoint_only_where_one_belongs() {
    let commits = story(7, 100);
    let due = commits.iter().position(|commit| commit.last_seq() >= SPACING).unwrap() + 1;
    for (held, kept_at) in [(due - 1, None), (due + 1, Some(due + 1)), (100, Some(due))] {
        let dir = StateDir::holding(&commits[..held]);
        let log = dir.open();
        lock(&log.upkeep).checkpoint_events = SPACING;
        log.maintain_with(&folded(&commits[..held]));
        assert_eq!(log.load_snapshot(), kept_at.map(|upto| folded(&commits[..upto])), "{held}");
    }
}

#[test]
fn checkpoints_take_space_in_proportion_to_the_log() {
    let dir = StateDir::holding(&story(5, 100));
    let checkpoints = kept(&checkpointed(&dir, 1));
    let earlier: u64 = checkpoints.iter().rev().skip(1).map(|label| label.length).sum();
    assert!((dir.len(MIRROR)..=2 * dir.len(MIRROR)).contains(&earlier), "{earlier}");
}

#[test]
fn checkpoints_come_back_after_damage_and_after_a_rebuild() {
    let dir = StateDir::holding(&story(6, 100));
    let places = |log: &DiskLog| kept(log).iter().map(|label| label.seq).collect::<Vec<_>>();
    let log = checkpointed(&dir, SPACING);
    let before = places(&log);
    overwrite(&log, &key(SNAPSHOT_PAGES, 2), None);
    let healed = log.verify().unwrap().healed;
    assert!(healed.len() == 1 && healed[0].contains(&format!("snapshot at event {}", before[1])));
    log.maintain();
    assert_eq!(places(&log), before);
    drop(log);
    dir.delete(STORE);
    assert_eq!(places(&checkpointed(&dir, SPACING)), before);
}
