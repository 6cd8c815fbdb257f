//! A log that release 0.1 began, and that today's code carries on.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use assize_core::input::{Caller, Command, Input, Stimulus};
use serde_json::{Value, json};

use super::released;
use crate::journal::Journal;
use crate::log::{self, DiskLog, FileLog, Log};
use crate::view::Archive;

fn submit(log: &Arc<DiskLog>, verb: &str, args: Value) {
    let stimulus = Stimulus::command(Caller::Operator, Command::parse(verb, args).unwrap());
    let mut journal = Journal::open(log.clone(), "new").unwrap();
    let before = journal.state().seq;
    journal.submit(&[Input { at_ms: 0, stimulus }]).unwrap();
    assert!(journal.state().seq > before);
}

fn assert_replays(log: impl Log + 'static) {
    let archive = Archive::of(Box::new(log), Path::new("log")).unwrap();
    let replayed = archive.answer("replay", json!({ "check": true })).unwrap();
    assert_eq!(replayed["checked"], replayed["commits"], "{replayed}");
    assert_eq!(archive.answer("kv_get", json!({ "key": "new" })).unwrap()["value"], json!([1]));
}

#[test]
fn one_log_holds_both_formats_and_no_record_is_rewritten() {
    let (old, scratch) = (released().join("1.assize"), tempfile::tempdir().unwrap());
    let (state_dir, export) = (scratch.path().join("state"), scratch.path().join("export"));
    fs::create_dir(&state_dir).unwrap();
    let then = log::import(&state_dir, &old).unwrap();
    let log = Arc::new(DiskLog::open(&state_dir).unwrap());
    submit(&log, "kv_set", json!({ "key": "new", "value": [1] }));
    submit(&log, "add", json!({ "ticket": { "name": "After the upgrade", "body": "b" } }));
    assert_eq!(log.hash_at(then.seq).unwrap(), then.hash);
    assert!(log.verify().unwrap().healed.is_empty());
    drop(log);

    // With the mirror gone, sled alone has to give back every byte.
    fs::remove_file(state_dir.join("log.mirror")).unwrap();
    assert_replays(DiskLog::open(&state_dir).unwrap());
    log::export(&state_dir, &export).unwrap();
    let (before, after) = (fs::read(old).unwrap(), fs::read(&export).unwrap());
    let added = after.strip_prefix(before.as_slice()).expect("the old bytes are as they were");
    assert_eq!(added[4], 2, "the format that follows the first new record's length");
    assert_replays(FileLog::open(&export).unwrap());
}

/// A worker may print a report as deep as the parser takes, and its input must still be stored.
#[test]
fn the_deepest_json_that_can_be_parsed_can_be_stored() {
    let deepest = (0..127).fold(json!(1), |inner, _| json!([inner]));
    serde_json::from_str::<Value>(&deepest.to_string()).unwrap();
    assert!(serde_json::from_str::<Value>(&json!([deepest]).to_string()).is_err());
    let state_dir = tempfile::tempdir().unwrap();
    let log = Arc::new(DiskLog::open(state_dir.path()).unwrap());
    submit(&log, "report", json!({ "report": deepest }));
}

#[test]
fn a_long_log_folds_alike_on_two_threads_and_without_its_inputs() {
    let (folder, commits) =
        (tempfile::tempdir().unwrap(), Vec::from_iter(crate::sim::long_log(1, 5000)));
    assert!(commits.iter().any(|it| it.kept_answer.is_some()));
    let log = DiskLog::open(folder.path()).unwrap();
    log.append(0, &commits).unwrap();
    let mut state = assize_projections::State::default();
    for some in commits.chunks(1000) {
        some.iter().for_each(|commit| commit.fold_into(&mut state));
        assert!(crate::log::state_at(&log, state.seq).unwrap() == state, "at event {}", state.seq);
    }
}
