//! Whose fault a failed command is.
//!
//! With `retries`, it runs again on the same tree. With `baseline`, it then runs on the target branch
//! alone, once for each commit of that. If it fails there too, the target is red, and the run waits
//! for it to move instead of spending an attempt.

use assize_projections::baselines::RED_PATIENCE_MS;
use assize_projections::event::{Ending, RetryReason, RunEvent, Tree, Verdict, Wait};
use assize_projections::flow::{Action, Check, FailAction, Stage};
use assize_projections::ids::{CommitId, Role};
use assize_projections::run::{Attempt, Baseline, Execution, Slot};

use super::retry::{Progress, relaunch};
use super::walk::{Step, Walk};
use crate::decide::GitTask;

impl Walk<'_> {
    /// The status of a stage's action or check, with one more launch due if it is a command that has
    /// failed and has `retries` left.
    pub(crate) fn progress_with_retries(
        &self,
        attempt: &Attempt,
        tree: &Tree,
        stage: &Stage,
        role: Role,
    ) -> Progress<'_> {
        let progress = self.progress(attempt, role);
        let Progress::Ended(last, ending) = progress else { return progress };
        // An action that has committed would not find the same tree again.
        let is_repeatable = role == Role::Check || tree.head == attempt.start_commit;
        if !is_repeatable || !is_a_verdict_against(ending) {
            return progress;
        }
        let is_held_against_the_work = last.agent.is_none()
            && stage.check != Check::Reported
            && stage.on_fail != FailAction::Continue;
        if is_held_against_the_work && self.setup_may_be_stale() {
            again(last, RetryReason::StaleSetup)
        } else if self.run.reruns(attempt, role) < stage.retries {
            again(last, RetryReason::CommandFailed)
        } else {
            progress
        }
    }

    /// The status of a command whose failure is believed only once `setup` is known to be up to date.
    pub(crate) fn progress_after_setup(&self, attempt: &Attempt, role: Role) -> Progress<'_> {
        match self.progress(attempt, role) {
            Progress::Ended(last, ending)
                if is_a_verdict_against(ending) && self.setup_may_be_stale() =>
            {
                again(last, RetryReason::StaleSetup)
            }
            other => other,
        }
    }

    /// What a pass should say for itself, if a command failed first.
    pub(crate) fn flakiness(&self, attempt: &Attempt) -> Option<String> {
        let reruns = self.run.reruns(attempt, Role::Action) + self.run.reruns(attempt, Role::Check);
        (reruns > 0).then(|| format!("flaky: passed after {reruns} failure(s) on the same tree"))
    }

    /// The next step towards knowing whether the failure of `attempt` is the run's. `None` means that
    /// it counts as that.
    pub(crate) fn weigh_failure(&self, attempt: &Attempt, stage: &Stage) -> Option<Step> {
        let (run, baselines) = (self.run, &self.state.baselines);
        let finish = attempt.finish.as_ref().filter(|it| !it.counted && it.git_failure.is_none());
        let roles = self.baseline_roles(attempt).filter(|_| stage.baseline && finish.is_some())?;
        // No process has been in the worktree since it moved, if the stage ran in a clean checkout.
        let Some(commit) = run.target_commit() else {
            return run.tree.as_ref().filter(|_| run.has_worktree()).map(|tree| self.inspect(tree));
        };
        let commands = self.commands(stage, roles);
        if let Some(baseline) = &run.baseline {
            return Some(self.take_baseline(attempt, baseline, roles));
        }
        Some(match (baselines.result(commit, &commands), &run.wait) {
            (_, Some(_)) if baselines.is_red_at(commit) => Step::Wait,
            (_, Some(_)) => RunEvent::WaitEnded {}.into(),
            (Some(Some(Verdict::Fail)), None) => self.excuse(attempt, commit)?,
            (Some(_), None) => RunEvent::FailureCounted { target_red: false }.into(),
            // The runs behind it need not wait for the answer.
            (None, None) if self.state.landing_place(&run.id).is_some() => {
                RunEvent::LandingLeft {}.into()
            }
            (None, None) if run.slot != Slot::Held || self.is_being_taken(commit, &commands) => {
                Step::Wait
            }
            (None, None) => RunEvent::BaselineStarted { commit: commit.clone(), commands }.into(),
        })
    }

    /// What a baseline runs, in order, if it was a command that failed `attempt`.
    fn baseline_roles(&self, attempt: &Attempt) -> Option<&'static [Role]> {
        let last = self.run.executions_of(attempt).next_back()?;
        match last.key.role {
            _ if !last.ending().is_some_and(is_a_verdict_against) => None,
            Role::Action => Some(&[Role::BaselineAction]),
            Role::Check => Some(&[Role::BaselineAction, Role::BaselineCheck]),
            _ => None,
        }
    }

    /// A hash of `setup` and of what `roles` run.
    fn commands(&self, stage: &Stage, roles: &[Role]) -> String {
        let commands = roles.iter().map(|role| match (role, &stage.action, &stage.check) {
            (Role::BaselineAction, Action::Exec(argv), _)
            | (Role::BaselineCheck, _, Check::Exec(argv)) => Some(argv),
            _ => None,
        });
        let text = serde_json::json!([self.setup(), Vec::from_iter(commands)]).to_string();
        blake3::hash(text.as_bytes()).to_hex()[..16].into()
    }

    fn is_being_taken(&self, commit: &CommitId, commands: &str) -> bool {
        let others = self.state.own_runs().filter(|other| !other.stranded);
        let mut baselines = others.filter_map(|other| other.baseline.as_ref());
        baselines.any(|it| it.commit == *commit && it.commands == commands)
    }

    fn take_baseline(&self, attempt: &Attempt, baseline: &Baseline, roles: &[Role]) -> Step {
        let commit = baseline.commit.clone();
        let mut verdict = Some(Verdict::Pass);
        for &role in roles {
            verdict = match self.progress_after_setup(attempt, role) {
                Progress::Ended(_, ending) if ending.succeeded() => continue,
                Progress::Ended(_, ending) => is_a_verdict_against(ending).then_some(Verdict::Fail),
                Progress::GaveUp(_) => None,
                due => match self.launch_clean(attempt, &commit, role, due) {
                    Ok(step) => return step,
                    Err(_) => None,
                },
            };
            break;
        }
        let Some(tip) = &baseline.tip else { return Step::Git(GitTask::ReadTarget) };
        // A commit that the target branch has already left says nothing of it now.
        let red = (verdict == Some(Verdict::Fail) && *tip == commit).then(|| RunEvent::TargetRed {
            commit,
            stage: attempt.stage.clone(),
            first: !self.state.baselines.announced,
        });
        Step::Emit([RunEvent::BaselineFinished { verdict }].into_iter().chain(red).collect())
    }

    /// The run has failed on a red `commit`: it waits while the target is there, and then tries again.
    fn excuse(&self, attempt: &Attempt, commit: &CommitId) -> Option<Step> {
        let (run, now_ms) = (self.run, self.state.now_ms);
        let until_ms = run.excused_until_ms.unwrap_or(now_ms.saturating_add(RED_PATIENCE_MS));
        // A second failure on the same commit means that the run could not catch up with the target.
        if now_ms >= until_ms || run.excused_by.as_ref() == Some(commit) {
            return Some(RunEvent::FailureCounted { target_red: true }.into());
        }
        if self.state.baselines.is_red_at(commit) {
            return Some(
                RunEvent::RunWaiting(Wait::Target { commit: commit.clone(), until_ms }).into(),
            );
        }
        let span = self.flow.landing_span().filter(|span| span.contains(&attempt.index));
        self.go_back(RetryReason::TargetMoved, span.map_or(attempt.index, |span| *span.start()))
    }
}

fn again<'a>(last: &Execution, reason: RetryReason) -> Progress<'a> {
    Progress::Retry(vec![relaunch(last, reason)])
}

/// Whether a command ran and failed, as opposed to passing or never being heard.
pub(crate) fn is_a_verdict_against(ending: &Ending) -> bool {
    use Ending::{Lost, MachineFault, NotStarted, Stopped};
    !ending.succeeded()
        && !matches!(ending, NotStarted { .. } | Lost | Stopped | MachineFault { .. })
}
