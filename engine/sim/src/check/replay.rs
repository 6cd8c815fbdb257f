//! The log is the only truth: however it is folded, it gives the state that the daemon had.

use assize_log::snapshot;
use assize_projections::State;

use super::{Case, Finding};

pub fn replay_equals_live_state(case: &Case) -> Finding {
    ensure!(fold(case, State::default()) == case.trace.state, "the log folds to another state");
    Ok(())
}

/// The live state stands in for the full fold, since the checker above finds them equal.
pub fn snapshot_plus_tail_equals_the_full_fold(case: &Case) -> Finding {
    let seq = case.trace.snapshot.seq;
    let snapshot = snapshot::encode(&case.trace.snapshot)
        .and_then(|bytes| snapshot::decode(&bytes))
        .ok_or_else(|| format!("the snapshot at event {seq} does not read back"))?;
    ensure!(fold(case, snapshot) == case.trace.state, "the snapshot at event {seq} misleads");
    Ok(())
}

fn fold(case: &Case, mut state: State) -> State {
    let after = state.seq;
    for commit in case.trace.commits.iter().filter(|commit| commit.seq > after) {
        commit.fold_into(&mut state);
    }
    state
}
