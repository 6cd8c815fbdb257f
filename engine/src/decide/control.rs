//! Commands that stop things: a run, new runs, or the daemon.

use assize_projections::event::{RunEvent, SystemEvent, Wait};
use assize_projections::ids::RunId;
use assize_projections::nodes::{Node, Presence};
use assize_projections::run::{Landing, Run};
use serde_json::json;

use super::{Draft, board, nodes};
use crate::answer::{Answer, Code, Rejection};
use crate::text::list;

/// A live run that has not yet committed itself to landing.
pub(super) fn stoppable<'a>(
    draft: &'a Draft,
    id: &RunId,
    participle: &str,
) -> Result<&'a Run, Rejection> {
    let why = match draft.state.run(id).map(|run| (run, &run.landing)) {
        Some((run, Landing::NotStarted | Landing::Obstructed { .. })) => return Ok(run),
        Some((_, Landing::Started)) => "is landing",
        Some((_, Landing::Landed(_))) => "has landed",
        None => "has already finished",
    };
    Err(Code::Conflict
        .because(format!("{id} {why} and can no longer be {participle}; see `assize show {id}`")))
}

pub(super) fn cancel(draft: &mut Draft, reference: &str) -> Answer {
    let id = match (draft.run_id(reference), board::trigger_number(reference)) {
        (Err(_), Some(number)) => return board::cancel_trigger(draft, number),
        (id, _) => id?,
    };
    let run = stoppable(draft, &id, "cancelled")?;
    let answer = json!({
        "id": id, "alias": id, "state": "cancelling",
        "preserved": true,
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
    // A run that waits for people or for a service has no process, and the next daemon finds it there.
    // In a cluster it goes to another node.
    let active = draft.state.runs_on(draft.node).filter(|run| {
        force
            || !matches!(
                run.wait,
                Some(Wait::Approval { .. } | Wait::Errand | Wait::PullRequest { .. })
            )
    });
    let runs: Vec<_> = active.map(|run| run.id.clone()).collect();
    if !runs.is_empty() && !force {
        let (count, names) = (runs.len(), list(&runs, 10));
        let message = format!("{count} active run(s): {names}; `assize stop --force` cancels them");
        return Err(Code::Conflict.because(message).with(json!({ "runs": runs })));
    }
    match (draft.state.nodes.get(draft.node).is_some_and(Node::is_present), runs.is_empty()) {
        (true, true) => nodes::depart(draft, draft.node, Presence::Left),
        (true, false) => {
            _ = draft.emit_system(SystemEvent::NodeStopping { node: draft.node.into() })
        }
        (false, false) => _ = draft.emit_system(SystemEvent::DaemonStopping {}),
        (false, true) => {}
    }
    Ok(json!({ "stopping": true, "cancelled_runs": runs }))
}
