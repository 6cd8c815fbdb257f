//! Commands that stop things: a run, new runs, or the daemon.

use assize_projections::event::{RunEvent, SystemEvent};
use assize_projections::run::Landing;
use serde_json::json;

use super::Draft;
use crate::answer::{Answer, Code};
use crate::text::list;

pub(super) fn cancel(draft: &mut Draft, reference: &str) -> Answer {
    let id = draft.run_id(reference)?;
    let refuse = |why| Err(Code::Conflict.because(format!("{id} {why}; see `assize show {id}`")));
    let Some(run) = draft.state.run(&id) else { return refuse("has already finished") };
    match run.landing {
        Landing::Started => return refuse("is landing and can no longer be cancelled"),
        Landing::Landed(_) => return refuse("has landed and can no longer be cancelled"),
        Landing::NotStarted | Landing::Obstructed { .. } => {}
    }
    let answer = json!({
        "id": id, "alias": id, "state": "cancelling",
        "preserved": true, "worktree": run.claim.workspace.worktree,
    });
    if !run.cancelled {
        draft.emit_run(None, &id, RunEvent::CancelRequested {});
    }
    Ok(answer)
}

pub(super) fn set_paused(draft: &mut Draft, paused: bool) -> Answer {
    if draft.state.settings.paused != paused {
        draft.emit_system(if paused { SystemEvent::Paused {} } else { SystemEvent::Resumed {} });
    }
    Ok(json!({ "paused": paused }))
}

/// The walk cancels each run once it sees that the daemon is stopping.
pub(super) fn stop(draft: &mut Draft, force: bool) -> Answer {
    let runs: Vec<_> = draft.state.runs.keys().cloned().collect();
    if !runs.is_empty() {
        if !force {
            let (count, names) = (runs.len(), list(&runs, 10));
            let message =
                format!("{count} active run(s): {names}; `assize stop --force` cancels them");
            return Err(Code::Conflict.because(message).with(json!({ "runs": runs })));
        }
        draft.emit_system(SystemEvent::DaemonStopping {});
    }
    Ok(json!({ "stopping": true, "cancelled_runs": runs }))
}
