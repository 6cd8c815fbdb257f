//! Folds are total: a log that could not have happened harms only the runs that it is wrong about.

use assize_core::decide::{RULES_VERSION, decide, next_deadline, wanted_anywhere};
use assize_core::input::{Commit, Input, Stimulus};
use assize_log::Log;
use assize_projections::State;
use assize_projections::event::{Event, Fact, Halt, RunEvent};
use assize_projections::ids::{CommitId, RunId};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{clusters, scenarios, seeded};
use crate::{Scenario, World};

#[derive(Debug, Clone, Copy)]
enum Damage {
    Drop,
    Duplicate,
    Swap,
}

const DAMAGES: &[Damage] = &[Damage::Drop, Damage::Duplicate, Damage::Swap];

fn impossible_events() -> Vec<RunEvent> {
    vec![
        RunEvent::WorkspaceExpired {},
        RunEvent::StageStarted { index: 99, stage: "stage99".into(), attempt: 1 },
        RunEvent::ExecutionStopping {
            execution: "99.1.action.1".parse().unwrap(),
            stage: "stage99".into(),
            timed_out: false,
        },
        RunEvent::Merged { commit: CommitId::new("00000000") },
    ]
}

/// Plays on until two runs each have a process at work, and names one of them.
fn one_of_two_runs(world: &mut World) -> Option<RunId> {
    while world.advance() {
        let mut working =
            world.durable.runs.values().filter(|run| run.live_executions().count() > 0);
        if let Some(run) = working.nth(1) {
            return Some(run.id.clone());
        }
    }
    None
}

fn forge(state: &State, fact: Fact) -> Commit {
    Commit::new(
        state.seq + 1,
        "forger",
        RULES_VERSION,
        Input { at_ms: state.now_ms, stimulus: Stimulus::Deadline },
        vec![Event { cause: None, fact }],
    )
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn shuffled_dropped_and_duplicated_events_fold_to_a_state_that_the_rules_can_use(
        scenario in prop_oneof![scenarios(15), clusters(15)], damage in vec((select(DAMAGES), any::<[Index; 2]>()), 1..60),
    ) {
        let commits = World::new(&scenario).play().commits;
        let mut events: Vec<_> = commits.iter().flat_map(Commit::stamped).collect();
        for (kind, places) in damage {
            let [from, to] = places.map(|place| place.index(events.len()));
            match kind {
                Damage::Drop if events.len() > 1 => _ = events.remove(from),
                Damage::Drop | Damage::Duplicate => events.insert(to, events[from]),
                Damage::Swap => events.swap(from, to),
            }
        }
        let mut state = State::default();
        for (stamp, event) in &events {
            state.apply(stamp.at_ms, &event.fact);
            let at_ms = next_deadline(&state).unwrap_or(stamp.at_ms);
            wanted_anywhere(&state);
            decide(&state, "sim", Input { at_ms, stimulus: Stimulus::Deadline });
        }
        prop_assert_eq!(state.seq, events.len() as u64);
    }

    #[test]
    fn an_impossible_event_ends_its_own_run_as_corrupt_and_the_others_go_on(
        seed in any::<u64>().no_shrink(),
        event in select(impossible_events()),
    ) {
        let mut world = World::new(&Scenario::from_seed(seed));
        let Some(victim) = one_of_two_runs(&mut world) else {
            return Err(TestCaseError::reject("two runs never overlap"));
        };
        let before = world.durable.clone();
        let forged = forge(&before, Fact::Run(victim.clone(), event));

        let mut after = before.clone();
        forged.fold_into(&mut after);
        prop_assert_eq!(after.runs[&victim].corrupt_at, Some(forged.seq));
        prop_assert_eq!(after.runs.without(&victim), before.runs.without(&victim));

        world.log.set_full(false);
        world.log.append(before.seq, &[forged]).unwrap();
        let trace = world.play();
        let events = trace.commits.iter().flat_map(|commit| &commit.events);
        let corrupt = events.filter_map(|event| match &event.fact {
            Fact::Run(run, RunEvent::RunFinished(end)) => {
                (end.halt == Some(Halt::CorruptLog)).then_some(run)
            }
            _ => None,
        });
        prop_assert_eq!(corrupt.collect::<Vec<_>>(), [&victim]);
        prop_assert!(trace.came_to_rest && trace.state.runs.is_empty());
    }
}
