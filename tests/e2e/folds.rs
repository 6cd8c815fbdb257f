//! Folds are total: an event that could not have happened harms only its own run.

use assize_engine::decide::decide;
use assize_engine::input::{Caller, Command, Input, Stimulus};
use assize_engine::log::{self, DiskLog, Log};
use assize_projections::State;
use assize_projections::event::{Event, Fact, RunEvent};

use crate::board::reason;
use crate::tickets::building;
use crate::world::{assert_has, kill};

#[test]
fn an_impossible_event_stops_only_its_own_run_and_the_daemon_starts() {
    let world = building("mark began; await go");
    world.add(&["Victim"]);
    world.add(&["Bystander"]);
    world.await_mark("began");
    let directory = world.state_dir();
    kill(world.daemon_pid());

    // Only an outside worker has a lease, and the second run does not exist.
    let log = DiskLog::open(&directory).unwrap();
    let state = log::catch_up(&log, State::default()).unwrap();
    let stimulus = Stimulus::command(Caller::Operator, Command::Pause {});
    let mut commit = decide(&state, "test", Input { at_ms: 0, stimulus }).commit.unwrap();
    let impossible = |run: &str| Event {
        cause: None,
        fact: Fact::Run(run.parse().unwrap(), RunEvent::LeaseExpired {}),
    };
    commit.events = vec![impossible("TICK-1-r1"), impossible("TICK-9-r1")];
    log.append(state.seq, &[commit]).unwrap();
    drop(log);

    world.await_state("TICK-1", "needs_review");
    assert_has(
        reason(&world, "TICK-1"),
        &format!("event {} could not have happened", state.seq + 1),
    );
    assert_eq!(world.events("run_finished")[0]["data"]["halt"], "corrupt_log");
    world.release("go");
    world.await_state("TICK-2", "merged");
    world.ok(&["retry", "TICK-1"]);
    world.await_state("TICK-1", "merged");
}
