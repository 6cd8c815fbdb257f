//! One attempt at one stage: its action, then its check, then its verdict.

use assize_projections::event::{RunEvent, Tree, Verdict, VerdictSource};
use assize_projections::flow::{Action, Check, Duty};
use assize_projections::ids::Role;
use assize_projections::panel::NO_VERDICT;
use assize_projections::run::Attempt;

use super::GitTask;
use super::launch::{Progress, describe_ending};
use super::walk::{Step, Walk};

pub(super) fn conclude(
    attempt: &Attempt,
    verdict: Verdict,
    source: VerdictSource,
    reason: Option<String>,
) -> Step {
    let (stage, attempt) = (attempt.stage.clone(), attempt.number);
    RunEvent::StageFinished { stage, attempt, verdict, source, reason }.into()
}

pub(super) fn pass(attempt: &Attempt, reason: Option<&str>) -> Step {
    conclude(attempt, Verdict::Pass, VerdictSource::ExitCode, reason.map(Into::into))
}

pub(super) fn fail(attempt: &Attempt, reason: impl Into<String>) -> Step {
    conclude(attempt, Verdict::Fail, VerdictSource::ExitCode, Some(reason.into()))
}

impl Walk<'_> {
    pub(super) fn work_on(&self, attempt: &Attempt, tree: &Tree) -> Step {
        let Some(stage) = self.flow.stage(attempt.index) else {
            return fail(attempt, "the flow has no such stage");
        };
        if let Some(evidence) = attempt.tampering() {
            return fail(attempt, evidence.describe_tampering());
        }
        match &stage.action {
            Action::Sync if attempt.synced => pass(attempt, None),
            Action::Sync => self
                .make_way(tree, Duty::Command)
                .unwrap_or_else(|| Step::Git(GitTask::Sync { head: tree.head.clone() })),
            Action::Merge { ff_only } => self.land(attempt, tree, *ff_only),
            Action::Agent { .. } | Action::Exec(_) => {
                self.act_and_check(attempt, tree, &stage.check)
            }
        }
    }

    fn act_and_check(&self, attempt: &Attempt, tree: &Tree, check: &Check) -> Step {
        // A report is final, whatever became of the process that made it.
        if let Some(report) = attempt.report(None) {
            return conclude(attempt, report.verdict, VerdictSource::Reported, None);
        }
        let (action, ending) = match self.progress(attempt, Role::Action) {
            Progress::Due(launch) => return self.start(attempt, tree, Role::Action, launch),
            Progress::Ended(action, ending) => (action, ending),
        };
        match check {
            Check::Reported => {
                let reason = match ending.exit_code() {
                    Some(_) => NO_VERDICT.into(),
                    None => format!("{NO_VERDICT}: {}", describe_ending(self.config, action)),
                };
                conclude(attempt, Verdict::Fail, VerdictSource::Reported, Some(reason))
            }
            _ if !ending.succeeded() => fail(attempt, describe_ending(self.config, action)),
            Check::None => pass(attempt, None),
            Check::Commits if tree.added => pass(attempt, None),
            Check::Commits if tree.changed || tree.strays => {
                fail(attempt, "no new commit; the changes were left uncommitted")
            }
            Check::Commits => fail(attempt, "no new commit"),
            Check::Exec(_) => match self.progress(attempt, Role::Check) {
                Progress::Due(launch) => self.start(attempt, tree, Role::Check, launch),
                Progress::Ended(_, ending) if ending.succeeded() => pass(attempt, None),
                Progress::Ended(check, _) => {
                    fail(attempt, format!("check: {}", describe_ending(self.config, check)))
                }
            },
            Check::Panel(panel) => self.convene(attempt, tree, panel),
        }
    }
}
