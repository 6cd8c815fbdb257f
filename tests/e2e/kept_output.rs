//! What `logs` shows once the files of output are not to be had.

use serde_json::json;

use crate::world::{COMMIT, World, assert_has, wait_until};

#[test]
fn an_export_shows_the_end_of_each_output_and_says_what_is_missing() {
    let world = World::new();
    world.configure(json!({}), &[("builder", &format!("seq 5000; echo 'The end'; {COMMIT}"))]);
    world.ticket_ends("merged");
    world.ok(&["log", "export", "log.assize"]);
    let shown = world.say(&["--log", "log.assize", "logs", "TICK-1"]);
    assert_has(&shown, "of 23901 bytes, the log keeps only this end");
    assert_has(&shown, "The end");
    let other_stage = world.ok(&["--log", "log.assize", "logs", "TICK-1", "--stage", "merge"]);
    assert_eq!(other_stage["entries"], json!([]));
}

#[test]
fn old_output_is_removed_unless_its_run_is_live_or_waits_for_a_person() {
    let world = World::new();
    let builder = format!(
        "echo Spoken; case $ASSIZE_TICKET_ID in *1) exit 1;; *2) mark live; await finish;; esac; {COMMIT}"
    );
    let settings = json!({
        "worktree_retention": "0s", "output_retention": "0s", "scheduler": { "max_parallel_tasks": 2 },
    });
    world.configure(settings, &[("builder", &builder)]);
    world.ticket_ends("failed");
    world.add(&["Slow"]);
    world.await_mark("live");
    world.ticket_ends("merged");

    let runs = world.state_dir().join("runs");
    wait_until("the merged run's output is gone", || !runs.join("TICK-3-r1").exists());
    assert!(runs.join("TICK-1-r1").exists() && runs.join("TICK-2-r1").exists());
    assert_eq!(world.ok(&["logs", "TICK-3"])["entries"][0]["text"], "Spoken\n");
}
