//! Checkers of liveness: once faults stop, the work gets done, and then nothing more happens.

use assize_core::decide::{Effect, decide, next_deadline, wanted_anywhere};
use assize_core::input::{Input, Stimulus};

use super::{Case, Finding};

/// The world comes to rest. Other checkers ensure that no run or queued ticket is left behind.
pub fn everything_settles(case: &Case) -> Finding {
    ensure!(case.trace.came_to_rest, "still busy after {} inputs", case.trace.inputs);
    Ok(())
}

pub fn a_settled_core_is_idle(case: &Case) -> Finding {
    let state = &case.trace.state;
    let mut effects = wanted_anywhere(state);
    effects.retain(|effect| {
        !matches!(
            effect,
            Effect::WatchForMerges
                | Effect::WatchTarget(_)
                | Effect::PollGitHub
                | Effect::PollSlack
                | Effect::FollowTarget
        )
    });
    ensure!(effects.is_empty(), "it still wants {effects:?}");
    ensure!(next_deadline(state).is_none(), "it still has a deadline");
    let commit =
        decide(state, "sim", Input { at_ms: u64::MAX, stimulus: Stimulus::Deadline }).commit;
    ensure!(commit.is_none(), "the mere passing of time appends {commit:?}");
    Ok(())
}
