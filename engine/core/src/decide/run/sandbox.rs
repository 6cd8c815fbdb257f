//! What follows from a sandbox: a host that it refused, and a run for which none can be made.

use assize_projections::event::{Ending, RunEvent};
use assize_projections::ids::ExecutionId;
use assize_projections::run::Run;

use super::account::Misconfiguration;
use crate::decide::Transaction;

/// How many hosts are recorded for one execution, so that a crawler cannot flood the log.
pub const MOST_REFUSED_HOSTS: usize = 32;

const FIX: &str = "`assize doctor` says how to mend that";

/// Records a refusal once, however often it is reported. `None` means that it came too late.
pub(crate) fn host_refused(tx: &mut Transaction, id: &ExecutionId, host: &str) -> Option<()> {
    let (_, execution) = tx.state.execution(id)?;
    let known = &execution.refused_hosts;
    if !known.iter().any(|it| it == host) && known.len() < MOST_REFUSED_HOSTS {
        execution.end.is_none().then_some(())?;
        let (cause, stage) = (execution.started.seq, execution.stage.clone());
        let event = RunEvent::NetworkRefused { execution: id.key, stage, host: host.into() };
        tx.emit_run(Some(cause), &id.run, event);
    }
    Some(())
}

/// The fault, if a process of `run` was to have a sandbox that could not be made.
pub(super) fn lack(run: &Run) -> Option<Misconfiguration> {
    run.executions.iter().find_map(|execution| match execution.ending()? {
        Ending::NoSandbox { message } => Some(Misconfiguration {
            fault: format!("no sandbox could be made for `{}`: {message}", execution.stage),
            fix: FIX.into(),
            is_tickets_model: false,
        }),
        _ => None,
    })
}
