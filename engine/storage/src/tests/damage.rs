//! Harm done while the log is closed: what heals, and what stops.

use super::*;
use crate::record::HEADER_LEN;
use crate::salvage::{MOST_KEPT, SCRATCH};

const ONLY_THE_LOG: [&str; 3] = [STORE, HEAD, MIRROR];

#[track_caller]
fn assert_lost(dir: &StateDir, first: Seq, reached: Seq) {
    let error = dir.refusal();
    assert!(
        matches!(error, LogError::Lost { seq, head, .. } if (seq, head) == (first, reached)),
        "{error}"
    );
    assert!(error.to_string().contains(&format!("event {first} ")));
}

#[test]
fn a_clean_reopening_heals_nothing() {
    let commits = story(1, 40);
    let dir = StateDir::killed(&commits, 25);
    assert_eq!(dir.open().verify().unwrap().healed, [""; 0]);
    assert_eq!(dir.names(), ONLY_THE_LOG);
    dir.assert_both_copies_hold(&commits);
}

#[test]
fn a_torn_tail_is_trimmed() {
    let commits = story(2, 21);
    let (whole, end) = (StateDir::holding(&commits).read(MIRROR), end_of(&commits[..20]).offset);
    let next = &whole[end as usize..];
    for tail in [&next[..1], &next[..4], &next[..next.len() - 1], &[0; 4096], &[0xff; 9]] {
        let dir = StateDir::killed(&commits[..20], 10);
        dir.write_at(MIRROR, end, tail);
        let log = dir.open();
        assert_eq!((dir.len(MIRROR), dir.names()), (end, ONLY_THE_LOG.map(String::from).into()));
        append(&log, &commits[20..]);
        assert_eq!(dir.read(MIRROR), whole);
    }
}

#[test]
fn a_damaged_mirror_is_healed_and_kept() {
    let commits = story(3, 40);
    let sound = StateDir::holding(&commits);
    let length = sound.len(MIRROR);
    let edges = [0, 7, 8, HEADER_LEN, HEADER_LEN + 4, end_of(&commits[..9]).offset, length - 1];
    for offset in edges.into_iter().chain((0..4).map(|n| random(3, n) % length)) {
        for harm in [StateDir::flip, StateDir::truncate] {
            let dir = sound.copy();
            harm(&dir, MIRROR, offset);
            let damaged = dir.read(MIRROR);
            assert_holds(&dir.open(), &commits);
            assert!(dir.read(MIRROR) == sound.read(MIRROR), "at {offset}");
            assert!(dir.read("log.mirror.damaged.1") == damaged, "at {offset}");
            assert_eq!(dir.names(), [STORE, HEAD, MIRROR, "log.mirror.damaged.1"]);
        }
    }
}

#[test]
fn any_one_file_may_be_deleted() {
    let commits = story(4, 40);
    let sound = StateDir::holding(&commits);
    for (name, word) in [(MIRROR, "mirror was missing"), (STORE, "sled was missing"), (HEAD, HEAD)]
    {
        let dir = sound.copy();
        dir.delete(name);
        let healed = dir.open().verify().unwrap().healed;
        assert!(healed.len() == 1 && healed[0].contains(word), "{healed:?}");
        assert_eq!(dir.names(), ONLY_THE_LOG);
        dir.assert_both_copies_hold(&commits);
    }
}

#[test]
fn damage_to_sled_never_shows_and_is_healed() {
    let commits = story(5, 150);
    let sound = StateDir::holding(&commits[..70]);
    append(&sound.open(), &commits[70..]);
    let files = contents(&sound.path(STORE)).into_iter().filter(|(_, hash)| hash.is_some());
    for (path, _) in files {
        let name = path.strip_prefix(sound.root()).unwrap().to_str().unwrap();
        // sled's file is mostly unused space, in which a flip would prove nothing.
        let used: Vec<u64> =
            (0..).zip(sound.read(name)).filter(|(_, b)| *b != 0).map(|(n, _)| n).collect();
        for step in 0..if name == "log/db" { 9 } else { 3 } {
            let (dir, offset) = (sound.copy(), used[random(5, step) as usize % used.len()]);
            match step {
                0 => dir.delete(name),
                1 | 3 => dir.truncate(name, offset),
                _ => dir.flip(name, offset),
            }
            let log = dir.open();
            assert_holds(&log, &commits);
            log.verify().unwrap();
            drop(log);
            dir.delete(MIRROR);
            assert_holds(&dir.open(), &commits);
        }
    }
}

#[test]
fn damaged_sleds_are_kept_but_do_not_pile_up() {
    let commits = story(6, 10);
    let dir = StateDir::holding(&commits);
    for round in 1..=MOST_KEPT + 2 {
        let nonsense = format!("not the configuration of a sled, round {round}");
        fs::write(dir.path("log/conf"), &nonsense).unwrap();
        assert_holds(&dir.open(), &commits);
        let kept = format!("log.damaged.{}/conf", round.min(MOST_KEPT));
        assert_eq!(dir.read(&kept), nonsense.as_bytes());
    }
    assert_eq!(dir.names().len(), ONLY_THE_LOG.len() + MOST_KEPT as usize);
}

#[test]
fn the_copies_heal_each_other_when_each_has_what_the_other_lacks() {
    let commits = story(7, 40);
    let dir = StateDir::killed(&commits, 20);
    dir.flip(MIRROR, end_of(&commits[..5]).offset + 20);
    assert_holds(&dir.open(), &commits);
    dir.assert_both_copies_hold(&commits);
}

#[test]
fn damage_to_both_copies_stops_at_the_event_and_changes_nothing() {
    let commits = story(8, 40);
    for harm in [StateDir::flip, StateDir::truncate] {
        let dir = StateDir::holding(&commits);
        harm(&dir, MIRROR, end_of(&commits[..30]).offset + 20);
        dir.truncate("log/db", 100);
        assert_lost(&dir, commits[30].seq, last_seq(&commits));
        dir.delete(STORE);
        assert_lost(&dir, commits[30].seq, last_seq(&commits));
        dir.delete(MIRROR);
        assert_lost(&dir, 1, last_seq(&commits));
    }
}

#[test]
fn a_stale_or_missing_head_hides_nothing_that_sled_knows() {
    let commits = story(9, 40);
    let (stale, cut) = (end_of(&commits[..10]), end_of(&commits[..30]).offset);
    for length in [cut, cut + 9] {
        for head in [Some(stale), None] {
            let dir = StateDir::holding(&commits);
            head.map_or_else(|| dir.delete(HEAD), |head| dir.set_head(head));
            dir.truncate(MIRROR, length);
            assert_holds(&dir.open(), &commits);
        }
    }
}

#[test]
fn without_a_head_unreadable_bytes_are_not_taken_for_a_torn_tail() {
    let commits = story(10, 40);
    let dir = StateDir::killed(&commits, 20);
    dir.flip(HEAD, 3);
    dir.flip(MIRROR, end_of(&commits[..30]).offset + 20);
    assert_lost(&dir, commits[30].seq, commits[30].seq);
}

#[test]
fn a_ruined_sled_alone_is_not_taken_for_a_new_log() {
    let dir = StateDir::holding(&story(11, 10));
    dir.delete(MIRROR);
    dir.delete(HEAD);
    dir.truncate("log/db", 100);
    assert_lost(&dir, 1, 1);
}

#[test]
fn files_of_another_log_are_not_mixed_in() {
    let (commits, other) = (story(12, 20), StateDir::holding(&story(13, 30)));
    let dir = StateDir::holding(&commits);
    fs::copy(other.path(MIRROR), dir.path(MIRROR)).unwrap();
    assert!(matches!(dir.refusal(), LogError::Lost { .. }));

    other.delete(STORE);
    fs::rename(dir.path(STORE), other.path(STORE)).unwrap();
    assert_holds(&other.open(), &story(13, 30));
    assert!(other.path("log.damaged.1").exists());
}

#[test]
fn a_crash_while_creating_is_finished_by_the_next_open() {
    let commits = story(14, 3);
    for unwritten in [&[HEAD][..], &[HEAD, STORE], &[HEAD, STORE, MIRROR]] {
        let dir = StateDir::holding(&[]);
        unwritten.iter().for_each(|name| dir.delete(name));
        fs::create_dir(dir.path(SCRATCH)).unwrap();
        append(&dir.open(), &commits);
        assert_eq!(dir.names(), ONLY_THE_LOG);
        dir.assert_both_copies_hold(&commits);
    }
}

#[test]
fn a_crash_while_healing_is_finished_by_the_next_open() {
    let commits = story(15, 40);
    let dir = StateDir::killed(&commits, 20);
    dir.flip(MIRROR, 100);
    fs::create_dir(dir.path(SCRATCH)).unwrap();
    fs::write(dir.path(SCRATCH).join(MIRROR), "half").unwrap();
    fs::hard_link(dir.path(MIRROR), dir.path("log.mirror.damaged.1")).unwrap();
    assert_holds(&dir.open(), &commits);
    assert!(!dir.path(SCRATCH).exists());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let commits = story(16, 10);
    let newer_record = |dir: &StateDir| {
        let end = end_of(&commits);
        dir.write_at(MIRROR, end.offset, &foreign_record(end, FORMAT + 1, b"new"));
    };
    let newer_record_after_damage = |dir: &StateDir| {
        newer_record(dir);
        dir.flip(MIRROR, 100);
    };
    let newer_layout = |dir: &StateDir| dir.write_at(MIRROR, 7, &[FORMAT + 1; 200]);
    for change in [&newer_record as Harm, &newer_record_after_damage, &newer_layout] {
        let dir = StateDir::holding(&commits);
        change(&dir);
        assert!(matches!(dir.refusal(), LogError::NewerFormat(format) if format == FORMAT + 1));
    }
}

#[test]
fn an_intact_record_of_an_unknown_kind_is_not_blamed_on_sled() {
    let commits = story(17, 10);
    let (dir, end) = (StateDir::holding(&commits), end_of(&commits));
    dir.write_at(MIRROR, end.offset, &foreign_record(end, FORMAT, b"?"));
    let log = dir.open();
    let error = log.scan(0, &mut |_| ControlFlow::Continue(())).unwrap_err();
    assert!(matches!(error, LogError::Undecodable { seq } if seq == end.head.seq + 1));
    log.maintain();
    assert_eq!(dir.names(), ONLY_THE_LOG);
}
