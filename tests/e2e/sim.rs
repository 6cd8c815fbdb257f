//! `sim`, where there is no repository.

use assize_engine::log::{FileLog, Log, catch_up};
use serde_json::json;

use crate::world::{World, assert_has};

#[test]
fn a_seed_always_gives_the_same_report_and_another_seed_does_not() {
    let world = World::without_repository();
    let report = world.ok(&["sim", "--seed", "7", "--runs", "3"]);
    assert_eq!((&report["runs"], &report["violations"]), (&json!(3), &json!([])));
    assert!(report["inputs"].as_u64() > Some(100), "{report}");
    assert!(report["faults"]["operator_interference"].as_u64() > Some(0), "{report}");
    assert_eq!(world.ok(&["sim", "--seed", "7", "--runs", "3"]), report);
    assert_ne!(world.ok(&["sim", "--seed", "8", "--runs", "3"])["hash"], report["hash"]);
}

#[test]
fn out_holds_one_whole_log_and_says_whose() {
    let world = World::without_repository();
    let [one, many] = ["one", "many"].map(|name| world.out(name).display().to_string());
    let out = &world.ok(&["sim", "--seed", "7", "--out", &one])["out"];
    let said = world.say(&["sim", "--seed", "7", "--runs", "2", "--out", &many]);
    assert_has(&said, "runs: 2, from seed 7\n");
    assert_has(&said, "violations: 0\n");
    assert_has(&said, &format!("{many} holds the run of seed 7, {} events", out["events"]));

    let log = FileLog::open(many.as_ref()).unwrap();
    assert_eq!(log.head(), FileLog::open(one.as_ref()).unwrap().head());
    let state = catch_up(&log, Default::default()).unwrap();
    assert_eq!(state.seq, out["events"]);
    assert!(state.board.total() > 0 && state.runs.is_empty());
}

#[test]
fn bad_arguments_are_refused() {
    let world = World::without_repository();
    for arguments in [&["sim"][..], &["sim", "--seed", "x"], &["sim", "--seed", "1", "--runs", "0"]]
    {
        assert_eq!(world.run(arguments).status.code(), Some(2), "{arguments:?}");
    }
    let message =
        world.refused("invalid_arguments", &["sim", "--seed", "1", "--out", "nowhere/log"]);
    assert_has(message, "nowhere/log");
}
