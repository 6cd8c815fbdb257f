//! Harm done while the log is closed: what heals, and what stops.

use super::*;
use crate::log::record::HEADER_LEN;
use crate::log::salvage::{MOST_KEPT, SCRATCH};

const ONLY_THE_LOG: [&str; 3] = [STORE, HEAD, MIRROR];

#[track_caller]
fn assert_lost(site: &Site, first: Seq, reached: Seq) {
    let error = site.refusal();
    assert!(
        matches!(error, LogError::Lost { seq, head, .. } if (seq, head) == (first, reached)),
        "{error}"
    );
    assert!(error.to_string().contains(&format!("event {first} ")));
}

#[test]
fn a_clean_reopening_heals_nothing() {
    let commits = story(1, 40);
    let site = Site::killed(&commits, 25);
    assert_eq!(site.open().verify().unwrap().healed, [""; 0]);
    assert_eq!(site.names(), ONLY_THE_LOG);
    site.assert_both_copies_hold(&commits);
}

#[test]
fn a_torn_tail_is_trimmed() {
    let commits = story(2, 21);
    let (whole, end) = (Site::holding(&commits).read(MIRROR), end_of(&commits[..20]).offset);
    let next = &whole[end as usize..];
    for tail in [&next[..1], &next[..4], &next[..next.len() - 1], &[0; 4096], &[0xff; 9]] {
        let site = Site::killed(&commits[..20], 10);
        site.write_at(MIRROR, end, tail);
        let log = site.open();
        assert_eq!((site.len(MIRROR), site.names()), (end, ONLY_THE_LOG.map(String::from).into()));
        append(&log, &commits[20..]);
        assert_eq!(site.read(MIRROR), whole);
    }
}

#[test]
fn a_damaged_mirror_is_healed_and_kept() {
    let commits = story(3, 40);
    let sound = Site::holding(&commits);
    let length = sound.len(MIRROR);
    let edges = [0, 7, 8, HEADER_LEN, HEADER_LEN + 4, end_of(&commits[..9]).offset, length - 1];
    for offset in edges.into_iter().chain((0..4).map(|n| random(3, n) % length)) {
        for harm in [Site::flip, Site::truncate] {
            let site = sound.copy();
            harm(&site, MIRROR, offset);
            let damaged = site.read(MIRROR);
            assert_holds(&site.open(), &commits);
            assert!(site.read(MIRROR) == sound.read(MIRROR), "at {offset}");
            assert!(site.read("log.mirror.damaged.1") == damaged, "at {offset}");
            assert_eq!(site.names(), [STORE, HEAD, MIRROR, "log.mirror.damaged.1"]);
        }
    }
}

#[test]
fn any_one_file_may_be_deleted() {
    let commits = story(4, 40);
    let sound = Site::holding(&commits);
    for (name, word) in [(MIRROR, "mirror was missing"), (STORE, "sled was missing"), (HEAD, HEAD)]
    {
        let site = sound.copy();
        site.delete(name);
        let healed = site.open().verify().unwrap().healed;
        assert!(healed.len() == 1 && healed[0].contains(word), "{healed:?}");
        assert_eq!(site.names(), ONLY_THE_LOG);
        site.assert_both_copies_hold(&commits);
    }
}

#[test]
fn damage_to_sled_never_shows_and_is_healed() {
    let commits = story(5, 150);
    let sound = Site::holding(&commits[..70]);
    append(&sound.open(), &commits[70..]);
    let files = contents(&sound.path(STORE)).into_iter().filter(|(_, hash)| hash.is_some());
    for (path, _) in files {
        let name = path.strip_prefix(sound.root()).unwrap().to_str().unwrap();
        // sled's file is mostly unused space, in which a flip would prove nothing.
        let used: Vec<u64> =
            (0..).zip(sound.read(name)).filter(|(_, b)| *b != 0).map(|(n, _)| n).collect();
        for step in 0..if name == "log/db" { 9 } else { 3 } {
            let (site, offset) = (sound.copy(), used[random(5, step) as usize % used.len()]);
            match step {
                0 => site.delete(name),
                1 | 3 => site.truncate(name, offset),
                _ => site.flip(name, offset),
            }
            let log = site.open();
            assert_holds(&log, &commits);
            log.verify().unwrap();
            drop(log);
            site.delete(MIRROR);
            assert_holds(&site.open(), &commits);
        }
    }
}

#[test]
fn damaged_sleds_are_kept_but_do_not_pile_up() {
    let commits = story(6, 10);
    let site = Site::holding(&commits);
    for round in 1..=MOST_KEPT + 2 {
        let nonsense = format!("not the configuration of a sled, round {round}");
        fs::write(site.path("log/conf"), &nonsense).unwrap();
        assert_holds(&site.open(), &commits);
        let kept = format!("log.damaged.{}/conf", round.min(MOST_KEPT));
        assert_eq!(site.read(&kept), nonsense.as_bytes());
    }
    assert_eq!(site.names().len(), ONLY_THE_LOG.len() + MOST_KEPT as usize);
}

#[test]
fn the_copies_heal_each_other_when_each_has_what_the_other_lacks() {
    let commits = story(7, 40);
    let site = Site::killed(&commits, 20);
    site.flip(MIRROR, end_of(&commits[..5]).offset + 20);
    assert_holds(&site.open(), &commits);
    site.assert_both_copies_hold(&commits);
}

#[test]
fn damage_to_both_copies_stops_at_the_event_and_changes_nothing() {
    let commits = story(8, 40);
    for harm in [Site::flip, Site::truncate] {
        let site = Site::holding(&commits);
        harm(&site, MIRROR, end_of(&commits[..30]).offset + 20);
        site.truncate("log/db", 100);
        assert_lost(&site, commits[30].seq, last_seq(&commits));
        site.delete(STORE);
        assert_lost(&site, commits[30].seq, last_seq(&commits));
        site.delete(MIRROR);
        assert_lost(&site, 1, last_seq(&commits));
    }
}

#[test]
fn a_stale_or_missing_head_hides_nothing_that_sled_knows() {
    let commits = story(9, 40);
    let (stale, cut) = (end_of(&commits[..10]), end_of(&commits[..30]).offset);
    for length in [cut, cut + 9] {
        for head in [Some(stale), None] {
            let site = Site::holding(&commits);
            head.map_or_else(|| site.delete(HEAD), |head| site.set_head(head));
            site.truncate(MIRROR, length);
            assert_holds(&site.open(), &commits);
        }
    }
}

#[test]
fn without_a_head_unreadable_bytes_are_not_taken_for_a_torn_tail() {
    let commits = story(10, 40);
    let site = Site::killed(&commits, 20);
    site.flip(HEAD, 3);
    site.flip(MIRROR, end_of(&commits[..30]).offset + 20);
    assert_lost(&site, commits[30].seq, commits[30].seq);
}

#[test]
fn a_ruined_sled_alone_is_not_taken_for_a_new_log() {
    let site = Site::holding(&story(11, 10));
    site.delete(MIRROR);
    site.delete(HEAD);
    site.truncate("log/db", 100);
    assert_lost(&site, 1, 1);
}

#[test]
fn files_of_another_log_are_not_mixed_in() {
    let (commits, other) = (story(12, 20), Site::holding(&story(13, 30)));
    let site = Site::holding(&commits);
    fs::copy(other.path(MIRROR), site.path(MIRROR)).unwrap();
    assert!(matches!(site.refusal(), LogError::Lost { .. }));

    other.delete(STORE);
    fs::rename(site.path(STORE), other.path(STORE)).unwrap();
    assert_holds(&other.open(), &story(13, 30));
    assert!(other.path("log.damaged.1").exists());
}

#[test]
fn a_crash_while_creating_is_finished_by_the_next_open() {
    let commits = story(14, 3);
    for unwritten in [&[HEAD][..], &[HEAD, STORE], &[HEAD, STORE, MIRROR]] {
        let site = Site::holding(&[]);
        unwritten.iter().for_each(|name| site.delete(name));
        fs::create_dir(site.path(SCRATCH)).unwrap();
        append(&site.open(), &commits);
        assert_eq!(site.names(), ONLY_THE_LOG);
        site.assert_both_copies_hold(&commits);
    }
}

#[test]
fn a_crash_while_healing_is_finished_by_the_next_open() {
    let commits = story(15, 40);
    let site = Site::killed(&commits, 20);
    site.flip(MIRROR, 100);
    fs::create_dir(site.path(SCRATCH)).unwrap();
    fs::write(site.path(SCRATCH).join(MIRROR), "half").unwrap();
    fs::hard_link(site.path(MIRROR), site.path("log.mirror.damaged.1")).unwrap();
    assert_holds(&site.open(), &commits);
    assert!(!site.path(SCRATCH).exists());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let commits = story(16, 10);
    let newer_record = |site: &Site| {
        let end = end_of(&commits);
        site.write_at(MIRROR, end.offset, &foreign_record(end, FORMAT + 1, b"new"));
    };
    let newer_record_after_damage = |site: &Site| {
        newer_record(site);
        site.flip(MIRROR, 100);
    };
    let newer_layout = |site: &Site| site.write_at(MIRROR, 7, &[FORMAT + 1; 200]);
    for change in [&newer_record as Harm, &newer_record_after_damage, &newer_layout] {
        let site = Site::holding(&commits);
        change(&site);
        assert!(matches!(site.refusal(), LogError::NewerFormat(format) if format == FORMAT + 1));
    }
}

#[test]
fn an_intact_record_of_an_unknown_kind_is_not_blamed_on_sled() {
    let commits = story(17, 10);
    let (site, end) = (Site::holding(&commits), end_of(&commits));
    site.write_at(MIRROR, end.offset, &foreign_record(end, FORMAT, b"?"));
    let log = site.open();
    let error = log.scan(0, &mut |_| ControlFlow::Continue(())).unwrap_err();
    assert!(matches!(error, LogError::Undecodable { seq } if seq == end.head.seq + 1));
    log.maintain();
    assert_eq!(site.names(), ONLY_THE_LOG);
}
