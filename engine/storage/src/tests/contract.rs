//! What every `Log` promises.

use assize_log::{Head, MemoryLog, commit_at, history, seq_at_time, state_at};

use super::*;

macro_rules! for_every_log {
    ($($check:ident),* $(,)?) => {
        mod in_memory {
            $(#[test] fn $check() { super::$check(&super::MemoryLog::default()) })*
        }
        mod on_disk {
            $(#[test] fn $check() {
                let dir = super::StateDir::empty();
                super::$check(&dir.open());
            })*
        }
        mod in_postgres {
            use crate::tests::{postgres, server::Server};
            $(#[test] #[ignore = "needs PostgreSQL"] fn $check() {
                let server = Server::start();
                let (log, _cache) = postgres::open(&postgres::address(&server));
                super::$check(&log);
            })*
        }
    };
}

for_every_log!(
    starts_empty,
    gives_back_what_was_appended,
    refuses_a_writer_that_is_behind_or_ahead,
    takes_all_of_a_group_or_none,
    scans_from_any_event,
    lets_a_visit_read_and_stop,
    finds_the_commits_about_a_ticket,
    takes_a_commit_of_four_mebibytes,
    finds_an_event_by_number_and_by_time,
    folds_to_any_event,
    knows_the_hash_at_any_event,
    skips_no_event_of_a_type,
);

/// Leaves the last third to come after `maintain`, so that on disk a read crosses both copies.
fn fill(log: &dyn Log, count: usize) -> Vec<Commit> {
    let commits = story(1, count);
    let (early, late) = commits.split_at(count * 2 / 3);
    append(log, early);
    log.maintain();
    append(log, late);
    commits
}

fn starts_empty(log: &dyn Log) {
    assert_eq!(log.append(0, &[]).unwrap(), Head::EMPTY);
    assert_holds(log, &[]);
    assert_eq!(log.load_snapshot(), None);
    assert_eq!(seq_at_time(log, u64::MAX).unwrap(), 0);
}

/// The hash is the same for every log, however the commits were grouped.
fn gives_back_what_was_appended(log: &dyn Log) {
    let commits = story(2, 60);
    for upto in (4..=60).step_by(4) {
        let head = log.append(log.head().seq, &commits[upto - 4..upto]).unwrap();
        assert_eq!(head, end_of(&commits[..upto]).head);
        assert_holds(log, &commits[..upto]);
        if upto % 3 == 0 {
            log.maintain();
        }
    }
}

fn refuses_a_writer_that_is_behind_or_ahead(log: &dyn Log) {
    let commits = story(3, 4);
    append(log, &commits[..3]);
    for wrong in [0, log.head().seq - 1, log.head().seq + 1] {
        let refusal = log.append(wrong, &commits[3..]);
        assert!(matches!(refusal, Err(LogError::Conflict { expected }) if expected == wrong));
    }
    assert_holds(log, &commits[..3]);
}

fn takes_all_of_a_group_or_none(log: &dyn Log) {
    let commits = story(4, 4);
    let (skips_events, has_no_events) = (commits[3].clone(), commit(commits[2].seq, Vec::new()));
    for bad in [skips_events, has_no_events] {
        let refusal = log.append(0, &[&commits[..2], &[bad]].concat());
        assert!(matches!(refusal, Err(LogError::Unencodable(_))));
        assert_holds(log, &[]);
    }
    append(log, &commits);
    assert_holds(log, &commits);
}

fn scans_from_any_event(log: &dyn Log) {
    let commits = fill(log, 60);
    for after in 0..last_seq(&commits) + 2 {
        let first = commits.partition_point(|commit| commit.last_seq() <= after);
        assert!(read_after(log, after) == commits[first..], "after {after}");
    }
}

fn lets_a_visit_read_and_stop(log: &dyn Log) {
    let (commits, mut seen) = (fill(log, 9), Vec::new());
    let mut visit = |commit: Commit| {
        seen.extend(commit_at(log, commit.seq).unwrap());
        if seen.len() < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    log.scan(0, &mut visit).unwrap();
    assert_eq!(seen, commits[..3]);
}

fn finds_the_commits_about_a_ticket(log: &dyn Log) {
    let commits = fill(log, 90);
    for ticket in (0..TICKETS).map(ticket) {
        assert!(
            log.about(&Topic::Ticket(ticket.clone())).unwrap() == naming(&commits, &ticket),
            "{ticket}"
        );
    }
    assert_eq!(log.about(&Topic::Ticket("T-".parse().unwrap())).unwrap(), []);
}

fn takes_a_commit_of_four_mebibytes(log: &dyn Log) {
    let commits = with_a_huge_commit();
    append(log, &commits);
    assert_holds(log, &commits);
    log.maintain();
    assert_holds(log, &commits);
}

fn with_a_huge_commit() -> Vec<Commit> {
    let sizes = [(1, 10), (2, 4 << 20), (3, 10)];
    sizes.map(|(seq, size)| commit(seq, vec![event(5, seq, size)])).into()
}

fn finds_an_event_by_number_and_by_time(log: &dyn Log) {
    let commits = fill(log, 45);
    for seq in 0..last_seq(&commits) + 2 {
        let holder = commits.iter().find(|commit| (commit.seq..=commit.last_seq()).contains(&seq));
        assert_eq!(commit_at(log, seq).unwrap().as_ref(), holder);
    }
    for at_ms in (90..commits[44].input.at_ms + 20).step_by(5) {
        let by_then = commits.partition_point(|commit| commit.input.at_ms <= at_ms);
        assert_eq!(seq_at_time(log, at_ms).unwrap(), last_seq(&commits[..by_then]), "at {at_ms}");
    }
}

fn folds_to_any_event(log: &dyn Log) {
    let commits = fill(log, 30);
    log.save_snapshot(&folded(&commits[..12]));
    assert_eq!(state_at(log, 0).unwrap(), State::default());
    for (n, commit) in commits.iter().enumerate() {
        let mut partway = folded(&commits[..n]);
        for event in &commit.events[..commit.events.len() - 1] {
            partway.apply(commit.input.at_ms, &event.fact);
            assert_eq!(state_at(log, partway.seq).unwrap(), partway);
            let counted = partway.board.get(&ticket(1)).map_or(0, |ticket| ticket.events);
            assert_eq!(history(log, &partway, &ticket(1)).unwrap().events, counted);
        }
        assert_eq!(state_at(log, commit.last_seq()).unwrap(), folded(&commits[..=n]));
    }
    let beyond = state_at(log, last_seq(&commits) + 1);
    assert!(
        matches!(beyond, Err(LogError::NoSuchEvent { head, .. }) if head == last_seq(&commits))
    );
}

/// sled never syncs the files into which it spills large values.
#[test]
fn sled_spills_no_blobs() {
    let (dir, commits) = (StateDir::empty(), with_a_huge_commit());
    let log = dir.open();
    append(&log, &commits);
    let mut state = folded(&commits);
    state.answers.keep("large", &"x".repeat(1 << 20), 0);
    log.save_snapshot(&state);
    assert!(log.load_snapshot() == Some(state));
    assert_eq!(fs::read_dir(dir.path("log/blobs")).unwrap().count(), 0);
    drop(log);
    dir.assert_both_copies_hold(&commits);
}

#[test]
fn the_mirror_has_the_documented_bytes() {
    let commits = [commit(1, vec![event(6, 1, 3)])];
    let body = bincode::encode_to_vec(&commits[0], bincode::config::standard()).unwrap();
    let expected = [&b"ASSIZE\n\x01"[..], &[0; 32], &foreign_record(Position::START, 2, &body)];
    assert_eq!(StateDir::holding(&commits).read(MIRROR), expected.concat());
}

fn knows_the_hash_at_any_event(log: &dyn Log) {
    let commits = fill(log, 30);
    assert_eq!(log.hash_at(0).unwrap(), Head::EMPTY.hash);
    for (place, commit) in commits.iter().enumerate() {
        let hashes = [commit.seq, commit.last_seq()].map(|seq| log.hash_at(seq).unwrap());
        assert_eq!(hashes, [end_of(&commits[..=place]).head.hash; 2]);
    }
}

fn skips_no_event_of_a_type(log: &dyn Log) {
    let rare = [700, 1535, 1536, 2900];
    let one = |seq| match rare.contains(&seq) {
        true => {
            Event { cause: None, fact: Fact::Ticket(ticket(0), TicketEvent::TicketArchived {}) }
        }
        false => event(1, seq, 0),
    };
    let commits = Vec::from_iter((1..=3000).map(|seq| commit(seq, vec![one(seq)])));
    append(log, &commits[..2500]);
    log.maintain();
    append(log, &commits[2500..]);
    let (mut after, mut spans) = (0, Vec::new());
    while after < 3000 {
        spans.push(log.next_span_with(&["ticket_archived".into()], after));
        after = *spans[spans.len() - 1].end();
    }
    assert!(rare.iter().all(|seq| spans.iter().any(|span| span.contains(seq))), "{spans:?}");
    let indexed = [512..=1023, 1024..=1535, 1536..=2047, 2501..=Seq::MAX];
    assert!(spans == indexed || spans == [1..=Seq::MAX], "{spans:?}");
}
