//! Simulated inputs, through the real journal and the real encoding.

use std::io;
use std::sync::{Arc, Mutex};

use assize_core::decide::decide;
use assize_core::input::{Commit, Input};
use assize_log::journal::Journal;
use assize_log::{Head, Log, LogError, MemoryLog, Topic, Visit};
use assize_projections::State;
use assize_projections::ids::Seq;
use proptest::prelude::*;
use proptest::sample::Index;

use super::{scenarios, seeded};
use crate::{Scenario, World};

const NODE: &str = "sim";

fn inputs(scenario: &Scenario) -> Vec<Input> {
    World::new(scenario).play().commits.into_iter().map(|commit| commit.input).collect()
}

fn open(log: &Arc<impl Log + 'static>) -> Journal {
    Journal::open(log.clone(), NODE).unwrap()
}

fn decided(inputs: &[Input]) -> State {
    inputs.iter().fold(State::default(), |state, input| decide(&state, NODE, input.clone()).state)
}

#[derive(Debug, Clone, Copy)]
enum Trouble {
    DiskFull,
    EndlessConflict,
}

#[derive(Default)]
struct TroubledLog {
    inner: MemoryLog,
    trouble: Mutex<Option<Trouble>>,
}

impl Log for TroubledLog {
    fn head(&self) -> Head {
        self.inner.head()
    }

    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError> {
        match *self.trouble.lock().unwrap() {
            Some(Trouble::DiskFull) => Err(io::Error::from(io::ErrorKind::StorageFull).into()),
            Some(Trouble::EndlessConflict) => Err(LogError::Conflict { expected }),
            None => self.inner.append(expected, group),
        }
    }

    fn scan(&self, after: Seq, visit: Visit) -> Result<(), LogError> {
        self.inner.scan(after, visit)
    }

    fn about(&self, topic: &Topic) -> Result<Vec<Commit>, LogError> {
        self.inner.about(topic)
    }

    fn hash_at(&self, seq: Seq) -> Result<blake3::Hash, LogError> {
        self.inner.hash_at(seq)
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn folding_the_log_gives_the_live_state_after_a_restart_at_any_prefix(
        scenario in scenarios(8),
    ) {
        let log = Arc::new(MemoryLog::default());
        let (mut journal, mut never_restarted) = (open(&log), State::default());
        for input in inputs(&scenario) {
            never_restarted = decide(&never_restarted, NODE, input.clone()).state;
            journal.submit(&[input]).unwrap();
            journal = open(&log);
            prop_assert_eq!(journal.state(), &never_restarted);
        }
    }

    #[test]
    fn a_failed_append_leaves_the_journal_at_its_last_durable_state(
        scenario in scenarios(12),
        cut: Index,
        trouble in prop_oneof![Just(Trouble::DiskFull), Just(Trouble::EndlessConflict)],
    ) {
        let (inputs, log) = (inputs(&scenario), Arc::new(TroubledLog::default()));
        let (durable, refused) = inputs.split_at(cut.index(inputs.len()));
        let mut journal = open(&log);
        journal.submit(durable).unwrap();

        *log.trouble.lock().unwrap() = Some(trouble);
        // Each of an endless run of conflicts decides the whole group again.
        let most = if matches!(trouble, Trouble::DiskFull) { usize::MAX } else { 8 };
        prop_assert!(journal.submit(&refused[..refused.len().min(most)]).is_err());
        prop_assert_eq!(journal.state(), &decided(durable));
        prop_assert_eq!(log.head().seq, journal.state().seq);

        *log.trouble.lock().unwrap() = None;
        journal.submit(refused).unwrap();
        prop_assert_eq!(journal.state(), &decided(&inputs));
    }

    #[test]
    fn a_journal_that_another_writer_got_ahead_of_catches_up_and_decides_again(
        scenario in scenarios(12),
        cut: Index,
    ) {
        let (inputs, log) = (inputs(&scenario), Arc::new(MemoryLog::default()));
        let (theirs, ours) = inputs.split_at(cut.index(inputs.len()));
        let mut behind = open(&log);
        open(&log).submit(theirs).unwrap();
        behind.submit(ours).unwrap();
        let reopened = open(&log);
        prop_assert_eq!(behind.state(), &decided(&inputs));
        prop_assert_eq!(behind.state(), reopened.state());
    }
}
