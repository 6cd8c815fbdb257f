//! One course of events: the recorded one, or one that might have been.

use std::collections::BTreeMap;

use assize_core::decide::decide;
use assize_core::input::{Commit, Input, Stimulus};
use assize_log::{self as log, Log, LogError};
use assize_projections::State;
use assize_projections::event::{Fact, SystemEvent};
use serde_json::Value;

#[derive(Clone)]
pub(super) struct Timeline {
    pub state: State,
    /// What it has written to KV. A state only points into the log, and this may not be there.
    written: BTreeMap<String, Value>,
}

impl Timeline {
    /// `state` must be one that the log has been in.
    pub fn new(state: State) -> Self {
        Self { state, written: BTreeMap::new() }
    }

    pub fn fold(&mut self, commit: &Commit) {
        commit.fold_into(&mut self.state);
        self.note_values(commit);
    }

    pub fn decide(&mut self, node: &str, input: Input) -> Option<Commit> {
        let decision = decide(&self.state, node, input);
        self.state = decision.state;
        decision.commit.inspect(|commit| self.note_values(commit))
    }

    pub fn value(&self, log: &dyn Log, key: &str) -> Result<Option<Value>, LogError> {
        match (self.written.get(key), self.state.kv.get(key)) {
            (None, Some(seq)) => Ok(log::value_at(log, *seq)?.map(|(_, value)| value)),
            (written, _) => Ok(written.cloned()),
        }
    }

    fn note_values(&mut self, commit: &Commit) {
        for event in &commit.events {
            if let Fact::System(SystemEvent::KvRecorded { key, value }) = &event.fact {
                self.written.insert(key.clone(), Value::clone(value));
            }
        }
    }
}

/// Whether the input behind `commit` was turned away.
pub(super) fn refused(commit: Option<&Commit>) -> bool {
    commit.and_then(|it| it.events.first()).is_some_and(|it| matches!(it.fact, Fact::Refusal(..)))
}

/// `input`, arriving at another time. A deadline can be late, but never early.
pub(super) fn moved(input: &Input, at_ms: u64) -> Input {
    let earliest_ms = if input.stimulus == Stimulus::Deadline { input.at_ms } else { 0 };
    Input { at_ms: at_ms.max(earliest_ms), stimulus: input.stimulus.clone() }
}
