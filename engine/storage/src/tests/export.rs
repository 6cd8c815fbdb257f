//! Exports: writing one, reading it in place, and importing it.

use std::os::unix::fs::MetadataExt;

use assize_log::{seq_at_time, state_at};

use super::*;
use crate::{FileLog, export, import};

const FILE: &str = "export";

/// A folder with an export of `commits`.
fn exported(commits: &[Commit]) -> StateDir {
    let out = StateDir::empty();
    export(StateDir::holding(commits).root(), &out.path(FILE)).unwrap();
    out
}

#[test]
fn an_export_of_a_live_log_reads_like_it() {
    let (dir, out, commits) = (StateDir::empty(), StateDir::empty(), story(1, 50));
    let log = dir.open();
    append(&log, &commits);
    dir.write_at(MIRROR, dir.len(MIRROR), b"the start of the next group");
    assert_eq!(export(dir.root(), &out.path(FILE)).unwrap(), log.head());
    assert_eq!(fs::metadata(out.path(FILE)).unwrap().mode() & 0o777, 0o600);
    assert_eq!(out.names(), [FILE]);

    let file = FileLog::open(&out.path(FILE)).unwrap();
    assert_holds(&file, &commits);
    for after in 0..last_seq(&commits) + 2 {
        assert!(read_after(&file, after) == read_after(&log, after), "after {after}");
    }
    assert_eq!(state_at(&file, 33).unwrap(), state_at(&log, 33).unwrap());
    assert_eq!(seq_at_time(&file, 200).unwrap(), seq_at_time(&log, 200).unwrap());
    assert!(matches!(file.append(file.head().seq, &[]), Err(LogError::ReadOnly)));
}

#[test]
fn an_export_has_what_a_stale_head_does_not_mention() {
    let (out, commits) = (StateDir::empty(), story(2, 20));
    let dir = StateDir::holding(&commits);
    dir.set_head(end_of(&commits[..10]));
    assert_eq!(export(dir.root(), &out.path(FILE)).unwrap(), end_of(&commits).head);
}

#[test]
fn an_export_that_would_be_short_is_not_written() {
    let commits = story(3, 20);
    let (cut, seq) = (end_of(&commits[..10]).offset, commits[10].seq);
    let harms: [(Harm, String); 4] = [
        (&|dir| dir.flip(MIRROR, cut + 20), format!("damaged at event {seq}")),
        (&|dir| dir.truncate(MIRROR, cut), format!("cut short after event {}", seq - 1)),
        (&|dir| dir.delete(MIRROR), MIRROR.into()),
        (&|dir| dir.delete(HEAD), HEAD.into()),
    ];
    for (harm, words) in harms {
        let (dir, out) = (StateDir::holding(&commits), StateDir::empty());
        fs::write(out.path(FILE), "earlier").unwrap();
        harm(&dir);
        let error = export(dir.root(), &out.path(FILE)).unwrap_err().to_string();
        assert!(error.contains(&words), "{error}");
        assert_eq!((out.names().len(), out.read(FILE)), (1, b"earlier".into()));
    }
}

#[test]
fn an_export_does_not_replace_the_log() {
    let dir = StateDir::holding(&story(4, 3));
    for name in [MIRROR, HEAD] {
        let error = export(dir.root(), &dir.path(name)).unwrap_err();
        assert!(error.to_string().contains("part of the log"), "{error}");
    }
}

#[test]
fn an_import_is_the_same_log_and_can_go_on() {
    let commits = story(5, 50);
    for (dir, count) in
        [(StateDir::empty(), 40), (StateDir::holding(&[]), 40), (StateDir::empty(), 0)]
    {
        let head = import(dir.root(), &exported(&commits[..count]).path(FILE)).unwrap();
        assert_eq!(head, end_of(&commits[..count]).head);
        assert_eq!(dir.names(), [STORE, HEAD, MIRROR]);
        dir.assert_both_copies_hold(&commits[..count]);
        let log = dir.open();
        append(&log, &commits[count..]);
        assert_holds(&log, &commits);
    }
}

#[test]
fn only_an_empty_log_takes_an_import() {
    let commits = story(6, 3);
    let dir = StateDir::holding(&commits);
    let error = import(dir.root(), &exported(&story(7, 9)).path(FILE)).unwrap_err();
    assert!(matches!(error, LogError::NotEmpty { head } if head == last_seq(&commits)));
    assert_holds(&dir.open(), &commits);
}

#[test]
fn a_bad_file_is_neither_read_nor_imported() {
    let commits = story(8, 20);
    let (sound, end) = (exported(&commits), end_of(&commits));
    let (cut, seq) = (end_of(&commits[..10]).offset, commits[10].seq);
    let add = |out: &StateDir, format, body: &[u8]| {
        out.write_at(FILE, end.offset, &foreign_record(end, format, body));
    };
    let repeat = bincode::encode_to_vec(&commits[0], bincode::config::standard()).unwrap();
    let harms: [(Harm, String); 11] = [
        (&|out| out.delete(FILE), FILE.into()),
        (&|out| out.truncate(FILE, 0), "not an Assize log".into()),
        (&|out| out.write_at(FILE, 0, b"{\"seq\":1}"), "not an Assize log".into()),
        (&|out| out.truncate(FILE, 20), "cut short after event 0".into()),
        (&|out| out.truncate(FILE, cut + 2), format!("cut short after event {}", seq - 1)),
        (&|out| out.truncate(FILE, cut + 50), format!("cut short after event {}", seq - 1)),
        (&|out| out.flip(FILE, cut + 50), format!("damaged at event {seq}")),
        (&|out| add(out, FORMAT, &repeat), format!("damaged at event {}", end.head.seq + 1)),
        (&|out| add(out, FORMAT, b"?"), "unknown kind".into()),
        (&|out| add(out, FORMAT + 1, b"?"), "upgrade".into()),
        (&|out| out.write_at(FILE, 7, &[FORMAT + 1]), "upgrade".into()),
    ];
    for (harm, words) in harms {
        let (out, dir) = (sound.copy(), StateDir::empty());
        harm(&out);
        let file = out.path(FILE);
        for error in [FileLog::open(&file).err(), import(dir.root(), &file).err()] {
            let error = error.expect(&words).to_string();
            assert!(error.contains(&words), "{error}");
        }
        assert_eq!(dir.names(), [""; 0]);
    }
}
