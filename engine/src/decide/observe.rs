//! Recording what effects report, unless it has gone stale.

use assize_projections::Json;
use assize_projections::board::TicketState;
use assize_projections::config::Config;
use assize_projections::event::{
    Ending, Fact, Output, Refusal, RunEvent, Subject, SystemEvent, TicketEvent,
};
use assize_projections::ids::{CommitId, ConfigHash, ExecutionId, RunId, Seq};

use super::Draft;
use super::walk::{self, Step};
use crate::input::Observation;

pub(super) fn record(draft: &mut Draft, observation: &Observation) {
    let (run, accepted) = match observation {
        Observation::DaemonStarted { log_id, branch } => {
            let (log_id, branch, state) = (log_id.clone(), branch.clone(), &draft.state);
            if state.settings.log_id.is_none() {
                draft.emit_system(SystemEvent::LogCreated { log_id, branch });
            } else if !state.runs.is_empty() || state.settings.stopping {
                draft.emit_system(SystemEvent::DaemonRestarted {
                    live_runs: state.runs.len() as u32,
                });
            }
            return;
        }
        Observation::ConfigRead(config) => return config_read(draft, config),
        Observation::ConfigBroken(problems) => {
            if draft.state.settings.problems != problems.0 {
                draft.emit_system(SystemEvent::ConfigRejected { problems: problems.clone() });
            }
            return;
        }
        Observation::ExecutionEnded { execution, ending, output } => {
            (&execution.run, execution_ended(draft, execution, ending, output))
        }
        Observation::GitAnswered { run, step, answer } => {
            (run, git_answered(draft, run, *step, answer))
        }
        Observation::BranchMerged { run, commit } => (run, branch_merged(draft, run, commit)),
        Observation::WorkspaceRemoved { run, error } => {
            let cause = draft.state.retention.expired().get(run).map(|kept| kept.finished_at);
            let event = RunEvent::WorkspaceRemoved { error: error.clone() };
            (run, cause.map(|cause| draft.emit_run(Some(cause), run, event)))
        }
    };
    if accepted.is_none() {
        let refusal = Refusal::ObservationRefused { observation: observation.name().into() };
        draft.emit(None, Fact::Refusal(Subject::Run(run.clone()), refusal));
    }
}

fn config_read(draft: &mut Draft, config: &Json<Config>) {
    let text = serde_json::to_vec(config).unwrap_or_default();
    let hash = ConfigHash::new(&blake3::hash(&text).to_hex()[..32]);
    let settings = &draft.state.settings;
    if settings.config_by_hash(&hash).is_none() {
        draft.emit_system(SystemEvent::ConfigRecorded { hash, config: config.clone() });
    } else if settings.config_hash.as_ref() != Some(&hash) || !settings.problems.is_empty() {
        draft.emit_system(SystemEvent::ConfigRestored { hash });
    }
}

fn execution_ended(
    draft: &mut Draft,
    id: &ExecutionId,
    ending: &Ending,
    output: &Output,
) -> Option<Seq> {
    let (_, execution) = draft.state.execution(id).filter(|(_, live)| live.end.is_none())?;
    let ending = match ending {
        Ending::Stopped | Ending::Lost if execution.timed_out => Ending::TimedOut,
        // Nobody here asked for that: the machine is shutting down, which is no verdict on the work.
        Ending::Stopped if !execution.stopping => Ending::Lost,
        other => other.clone(),
    };
    let (stage, output) = (execution.stage.clone(), output.clone());
    let event = RunEvent::ExecutionEnded { execution: id.key, stage, ending, output };
    Some(draft.emit_run(Some(execution.started.seq), &id.run, event))
}

fn git_answered(draft: &mut Draft, id: &RunId, step: u32, answer: &RunEvent) -> Option<Seq> {
    let run = draft.state.run(id).filter(|run| run.git_steps == step)?;
    match walk::next(&draft.state, run) {
        Step::Git(task) if task.may_answer(answer) => {
            Some(draft.emit_run(Some(run.last_seq), id, answer.clone()))
        }
        _ => None,
    }
}

fn branch_merged(draft: &mut Draft, run: &RunId, commit: &CommitId) -> Option<Seq> {
    let ticket = draft.state.board.get(&run.ticket)?;
    let waiting = ticket.state() == TicketState::NeedsReview && ticket.runs == run.number;
    let event = TicketEvent::MergedByHand { commit: commit.clone() };
    waiting.then(|| draft.emit_ticket(None, &run.ticket, event))
}
