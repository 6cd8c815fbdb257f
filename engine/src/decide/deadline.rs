//! Everything that happens because time has passed.

use assize_projections::State;
use assize_projections::event::RunEvent;
use assize_projections::ids::{RunId, Seq};
use assize_projections::run::{Execution, Landing, Run};

use super::{Draft, landing};

enum Timer<'a> {
    Timeout(&'a Run, &'a Execution),
    Obstruction(&'a Run),
    Retention(&'a RunId),
}

/// When the rules next need a `Deadline` input. `None` if only another input can change anything.
pub fn next_deadline(state: &State) -> Option<u64> {
    timers(state).map(|(at_ms, _)| at_ms).min()
}

pub(super) fn pass(draft: &mut Draft) {
    // One commit stays small. If more is due, the next deadline is already in the past.
    const MOST_AT_ONCE: usize = 64;
    for _ in 0..MOST_AT_ONCE {
        let due = timers(&draft.state).filter(|(at_ms, _)| *at_ms <= draft.now_ms);
        let Some((_, timer)) = due.min_by_key(|(at_ms, _)| *at_ms) else { return };
        let (cause, run, event) = fire(&draft.state, &timer);
        draft.emit_run(cause, &run, event);
    }
}

fn timers(state: &State) -> impl Iterator<Item = (u64, Timer<'_>)> {
    let of_runs = state.runs.values().flat_map(|run| {
        let working = run.live_executions().filter(|execution| execution.is_working());
        let timeouts = working.map(|live| (live.deadline_ms(), Timer::Timeout(run, live)));
        timeouts.chain(match run.landing {
            Landing::Obstructed { since_ms, .. } => {
                Some((since_ms.saturating_add(landing::PATIENCE_MS), Timer::Obstruction(run)))
            }
            _ => None,
        })
    });
    let retention_ms = state.settings.config().and_then(|config| config.worktree_retention_ms);
    let oldest = state.retention.oldest().zip(retention_ms);
    of_runs.chain(
        oldest.map(|((since_ms, run), ms)| (since_ms.saturating_add(ms), Timer::Retention(run))),
    )
}

fn fire(state: &State, timer: &Timer) -> (Option<Seq>, RunId, RunEvent) {
    match *timer {
        Timer::Timeout(run, live) => {
            let (execution, stage) = (live.key, live.stage.clone());
            let event = RunEvent::ExecutionStopping { execution, stage, timed_out: true };
            (Some(live.started.seq), run.id.clone(), event)
        }
        Timer::Obstruction(run) => (Some(run.last_seq), run.id.clone(), landing::give_up(run)),
        Timer::Retention(run) => {
            let cause = state.retention.kept(run).map(|kept| kept.finished_at);
            (cause, run.clone(), RunEvent::WorkspaceExpired {})
        }
    }
}
