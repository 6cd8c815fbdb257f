//! The next step of a run, as a pure function of what has happened to it.
//!
//! No cursor or to-do list is kept beside the log. The same function tells the rules what to
//! record and the daemon which git task to run, so the two cannot disagree after a restart.

use assize_projections::State;
use assize_projections::config::Config;
use assize_projections::event::{Halt, Outcome, RunEnd, RunEvent};
use assize_projections::flow::{Action, Duty, Flow};
use assize_projections::ids::Role;
use assize_projections::run::{Landing, Run};

use super::GitTask;
use super::launch::{Progress, describe_ending};

#[derive(Debug)]
pub(super) enum Step {
    Emit(Vec<RunEvent>),
    Git(GitTask),
    /// Wait for a process, a slot or the landing span.
    Wait,
}

impl From<RunEvent> for Step {
    fn from(event: RunEvent) -> Self {
        Self::Emit(vec![event])
    }
}

/// A run, with the snapshot that it was claimed under.
pub(super) struct Walk<'a> {
    pub state: &'a State,
    pub run: &'a Run,
    pub config: &'a Config,
    pub flow: &'a Flow,
}

pub(super) fn next(state: &State, run: &Run) -> Step {
    if run.cancelled || run.corrupt_at.is_some() {
        return wind_down(run);
    }
    if state.settings.stopping && run.landing != Landing::Started {
        return RunEvent::CancelRequested {}.into();
    }
    if run.live_executions().next().is_some() {
        return Step::Wait;
    }
    let Some((config, flow)) = state.snapshot_of(&run.claim) else {
        let reason = format!("flow `{}` no longer exists", run.claim.flow);
        return finish(Outcome::Failed, Some(Halt::CouldNotRun), Some(reason));
    };
    Walk { state, run, config, flow }.step()
}

pub(super) fn finish(outcome: Outcome, halt: Option<Halt>, reason: Option<String>) -> Step {
    RunEvent::RunFinished(RunEnd { outcome, halt, reason }).into()
}

/// Ends the run's processes, and only then the run, so that no successor meets a live writer.
fn wind_down(run: &Run) -> Step {
    if let Some(live) = run.live_executions().find(|live| live.is_working()) {
        let (execution, stage) = (live.key, live.stage.clone());
        return RunEvent::ExecutionStopping { execution, stage, timed_out: false }.into();
    }
    if run.live_executions().next().is_some() {
        return Step::Wait;
    }
    match (run.corrupt_at, &run.landing) {
        (Some(seq), _) => {
            let reason = format!("event {seq} could not have happened to this run");
            finish(Outcome::NeedsReview, Some(Halt::CorruptLog), Some(reason))
        }
        (None, Landing::Landed(_)) => {
            finish(Outcome::Merged, None, Some("stopped after its work had landed".into()))
        }
        (None, _) => finish(Outcome::Cancelled, None, Some("cancelled".into())),
    }
}

impl Walk<'_> {
    fn step(&self) -> Step {
        let run = self.run;
        if let Some(step) = self.answer_for_git().or_else(|| self.route_failure()) {
            return step;
        }
        let Some(tree) = &run.tree else {
            return self.unusable_agent().unwrap_or(Step::Git(GitTask::PrepareWorkspace));
        };
        if !run.inspected {
            let since = run.open_attempt().map(|attempt| attempt.start_commit.clone());
            return Step::Git(GitTask::Inspect {
                after: run.last_writer,
                known: tree.clone(),
                since,
            });
        }
        if tree.changed && run.last_writer == Duty::Reviewer {
            let head = tree.head.clone();
            return Step::Git(GitTask::SetAside { by: Duty::Reviewer, untracked: false, head });
        }
        if let Some(step) = self.set_up() {
            return step;
        }
        if let Some(attempt) = run.open_attempt() {
            return self.work_on(attempt, tree);
        }
        let Some(stage) = self.flow.stage(run.cursor) else { return self.complete() };
        self.take_turn().unwrap_or_else(|| {
            let attempt = run.attempts_of(run.cursor).count() as u32 + 1;
            RunEvent::StageStarted { index: run.cursor, stage: stage.name.clone(), attempt }.into()
        })
    }

    /// Config may have lost the ticket's target since it was posted. Say so before any work is done.
    fn unusable_agent(&self) -> Option<Step> {
        let error = self.flow.stages.iter().find_map(|stage| match &stage.action {
            Action::Agent { agent, .. } => {
                self.config.stage_agent(agent, &self.run.claim.agent).err()
            }
            _ => None,
        })?;
        Some(finish(Outcome::Failed, Some(Halt::CouldNotRun), Some(error.to_string())))
    }

    fn set_up(&self) -> Option<Step> {
        if self.config.setup.is_none() || self.run.claim.resume.is_some() {
            return None;
        }
        match Progress::of(self.run.setup()) {
            Progress::Due(launch) => Some(Step::Emit(self.launch(None, Role::Setup, launch))),
            Progress::Ended(_, ending) if ending.succeeded() => None,
            Progress::Ended(setup, _) => {
                let reason = format!("`setup` failed ({})", describe_ending(self.config, setup));
                Some(finish(Outcome::Failed, Some(Halt::CouldNotRun), Some(reason)))
            }
        }
    }
}
