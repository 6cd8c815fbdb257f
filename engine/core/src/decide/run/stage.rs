//! One attempt at one stage: its action, then its check, then its verdict.

use assize_projections::event::{RunEvent, Tree, Verdict, VerdictSource, Wait};
use assize_projections::flow::{Action, Check, Duty, Stage};
use assize_projections::ids::Role;
use assize_projections::panel::NO_VERDICT;
use assize_projections::run::Attempt;

use super::launch::describe_ending;
use super::retry::Progress;
use super::walk::{Step, Walk};
use crate::decide::landing::PATIENCE_MS;
use crate::text::duration;

pub(crate) fn finished(
    attempt: &Attempt,
    verdict: Verdict,
    source: VerdictSource,
    reason: Option<String>,
) -> RunEvent {
    let (stage, attempt) = (attempt.stage.clone(), attempt.number);
    RunEvent::StageFinished { stage, attempt, verdict, source, reason }
}

pub(crate) fn pass(attempt: &Attempt, reason: Option<&str>) -> Step {
    finished(attempt, Verdict::Pass, VerdictSource::ExitCode, reason.map(Into::into)).into()
}

pub(crate) fn fail(attempt: &Attempt, reason: impl Into<String>) -> Step {
    finished(attempt, Verdict::Fail, VerdictSource::ExitCode, Some(reason.into())).into()
}

impl Walk<'_> {
    pub(crate) fn work_on(&self, attempt: &Attempt, tree: &Tree) -> Step {
        let Some(stage) = self.flow.stage(attempt.index) else {
            return fail(attempt, "the flow has no such stage");
        };
        if let Some(evidence) = &attempt.tampering {
            return fail(attempt, evidence.describe_tampering());
        }
        if !self.run.has_worktree() {
            if self.in_landing_span() || stage.action == Action::Sync {
                return pass(attempt, Some("not run: a folder has no branch to land"));
            }
            // Such a ticket is refused when it is added, but its flow may have changed since.
            if matches!(&stage.check, Check::Panel(panel) if panel.isolate) {
                return fail(
                    attempt,
                    "an isolated panel needs a worktree, and this ticket has a folder",
                );
            }
        }
        // The flow may have been edited since the ticket was checked against it.
        if self.run.claim.is_requested_review() && stage.action.moves_branches() {
            return fail(attempt, "a review lands nothing");
        }
        match (&stage.action, &stage.check) {
            (Action::Sync, _) if attempt.synced => pass(attempt, None),
            (Action::Sync, _) => {
                self.make_way(tree, Duty::Command).unwrap_or_else(|| self.sync(tree))
            }
            (Action::Merge { ff_only }, _) => self.land(attempt, tree, *ff_only),
            (Action::PullRequest { .. }, _) => self.propose(attempt, tree, stage),
            (_, Check::Goal(goal)) => self.pursue(attempt, tree, goal),
            (Action::Agent { .. } | Action::Exec(_), _) => self.act_and_check(attempt, tree, stage),
            _ => fail(attempt, "this release cannot carry out the stage's action"),
        }
    }

    fn act_and_check(&self, attempt: &Attempt, tree: &Tree, stage: &Stage) -> Step {
        let source = if stage.check == Check::Human {
            VerdictSource::Human
        } else {
            VerdictSource::Reported
        };
        // A reported verdict is final, however its process ended.
        if let Some(report) = attempt.report(None) {
            return finished(attempt, report.verdict, source, None).into();
        }
        let (action, ending) = match self.progress(attempt, Role::Action) {
            Progress::Ended(action, ending) => (action, ending),
            Progress::GaveUp(action) => return fail(attempt, describe_ending(self.config, action)),
            pending => return self.start(attempt, tree, Role::Action, pending),
        };
        let unanswered = |reason| finished(attempt, Verdict::Fail, source, Some(reason)).into();
        let patience_ms = stage.timeout_ms.unwrap_or(PATIENCE_MS);
        match &stage.check {
            Check::Reported if ending.exit_code().is_some() => unanswered(NO_VERDICT.into()),
            Check::Reported => {
                unanswered(format!("{NO_VERDICT}: {}", describe_ending(self.config, action)))
            }
            _ if !ending.succeeded() => fail(attempt, describe_ending(self.config, action)),
            Check::None | Check::Goal(_) => pass(attempt, None),
            Check::Commits => self.check_commits(attempt, tree),
            Check::Exec(_) => match self.progress(attempt, Role::Check) {
                Progress::Ended(_, ending) if ending.succeeded() => pass(attempt, None),
                Progress::Ended(check, _) | Progress::GaveUp(check) => {
                    fail(attempt, format!("check: {}", describe_ending(self.config, check)))
                }
                pending => self.start(attempt, tree, Role::Check, pending),
            },
            Check::Panel(panel) => self.convene(attempt, tree, panel),
            Check::Human if attempt.asked => {
                unanswered(format!("nobody answered within {}", duration(patience_ms)))
            }
            Check::Human => self.make_way(tree, Duty::Reviewer).unwrap_or_else(|| {
                let until_ms = self.state.now_ms.saturating_add(patience_ms);
                RunEvent::RunWaiting(Wait::Approval { until_ms }).into()
            }),
            _ => fail(attempt, "this release cannot carry out the stage's check"),
        }
    }

    fn check_commits(&self, attempt: &Attempt, tree: &Tree) -> Step {
        let interrupted = self.run.claim.resume.as_ref().is_some_and(|resume| resume.interrupted);
        if tree.added || (interrupted && self.run.attempts.len() == 1 && tree.unmerged) {
            pass(attempt, None)
        } else if tree.changed || tree.strays {
            fail(attempt, "no new commit; the changes were left uncommitted")
        } else {
            fail(attempt, "no new commit")
        }
    }
}
