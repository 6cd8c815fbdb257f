//! One attempt at one stage: its action, then its check, then its verdict.

use assize_projections::event::{Outcome, RunEnd, RunEvent, Tree, Verdict, VerdictSource, Wait};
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

fn source_of_reports(stage: &Stage) -> VerdictSource {
    if stage.check == Check::Human { VerdictSource::Human } else { VerdictSource::Reported }
}

fn unanswered(attempt: &Attempt, stage: &Stage, reason: String) -> Step {
    finished(attempt, Verdict::Fail, source_of_reports(stage), Some(reason)).into()
}

impl Walk<'_> {
    pub(crate) fn work_on(&self, attempt: &Attempt, tree: &Tree) -> Step {
        let Some(stage) = self.flow.stage(attempt.index) else {
            return fail(attempt, "the flow has no such stage");
        };
        if let Some(evidence) = &attempt.tampering {
            return fail(attempt, evidence.describe_tampering());
        }
        if attempt.dropped_work {
            return fail(attempt, "a command dropped the run's commits, which have been put back");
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
            (Action::Prove(proof), _) => self.prove(attempt, tree, proof),
            (Action::Protect, _) => self.keep_gate(attempt, tree),
            (Action::Agent { .. } | Action::Exec(_), _) => self.carry_out(attempt, tree, stage),
            _ => fail(attempt, "this release cannot carry out the stage's action"),
        }
    }

    /// Does a stage's action and its check, or those of them that are not waived.
    fn carry_out(&self, attempt: &Attempt, tree: &Tree, stage: &Stage) -> Step {
        let waiver = self.waiver();
        let no_action = waiver.filter(|it| it.covers_action(stage, self.flow.duty(attempt.index)));
        let no_check = waiver.filter(|it| it.covers_check(&stage.check, no_action.is_some()));
        if let Some(waiver) = no_action.and(no_check) {
            return waiver.skip(attempt);
        }
        if let Some(step) = self.bring_up_to_date(attempt, tree) {
            return step;
        }
        if let Check::Goal(goal) = &stage.check {
            return self.pursue(attempt, tree, goal);
        }
        // A reported verdict stands however its process ended, unless a person has had more to say.
        if let Some(report) = attempt.report(None) {
            let last = self.run.launches(attempt, Role::Action).last();
            let verdict = || finished(attempt, report.verdict, source_of_reports(stage), None);
            return last.and_then(|it| self.resumption(it)).unwrap_or_else(verdict).into();
        }
        let acting = no_action.is_none().then(|| self.act(attempt, tree, stage)).flatten();
        acting.unwrap_or_else(|| match no_check {
            Some(waiver) => waiver.skip(attempt),
            None => self
                .leave_to_children(attempt, tree)
                .unwrap_or_else(|| self.check(attempt, tree, stage)),
        })
    }

    /// Ends the run of a builder that has given its ticket children, and made no work of its own.
    pub(crate) fn leave_to_children(&self, attempt: &Attempt, tree: &Tree) -> Option<Step> {
        let (run, board) = (self.run, &self.state.board);
        let has_work = tree.unmerged || tree.changed || tree.strays || run.has_landed();
        let builds =
            self.flow.duty(attempt.index) == Duty::Builder && !run.claim.purpose.only_reads();
        let is_split = board.get(&run.id.ticket).is_some_and(|it| board.has_open_children(it));
        (builds && is_split && run.has_worktree() && !has_work).then(|| {
            let reason = Some("its work is left to its children".to_owned());
            Step::Emit(vec![
                finished(attempt, Verdict::Pass, VerdictSource::Split, reason.clone()),
                RunEvent::RunFinished(RunEnd::new(Outcome::Done, None, reason).for_now()),
            ])
        })
    }

    /// The next step of a stage's action. `None` once it has succeeded, and the check is due.
    fn act(&self, attempt: &Attempt, tree: &Tree, stage: &Stage) -> Option<Step> {
        let (action, ending) = match self.progress_with_retries(attempt, tree, stage, Role::Action)
        {
            Progress::Ended(action, ending) => (action, ending),
            Progress::GaveUp(action) => {
                return Some(fail(attempt, describe_ending(self.config, action)));
            }
            pending => return Some(self.start(attempt, tree, Role::Action, pending)),
        };
        let how = || describe_ending(self.config, action);
        Some(match &stage.check {
            Check::Reported if ending.exit_code().is_some() => {
                unanswered(attempt, stage, NO_VERDICT.into())
            }
            Check::Reported => unanswered(attempt, stage, format!("{NO_VERDICT}: {}", how())),
            _ if !ending.succeeded() => fail(attempt, how()),
            _ => return None,
        })
    }

    fn check(&self, attempt: &Attempt, tree: &Tree, stage: &Stage) -> Step {
        let patience_ms = stage.timeout_ms.unwrap_or(PATIENCE_MS);
        let passed = || pass(attempt, self.flakiness(attempt).as_deref());
        match &stage.check {
            Check::None => passed(),
            Check::Commits => self.check_commits(attempt, tree),
            Check::Exec(_) => match self.progress_with_retries(attempt, tree, stage, Role::Check) {
                Progress::Ended(_, ending) if ending.succeeded() => passed(),
                Progress::Ended(check, _) | Progress::GaveUp(check) => {
                    fail(attempt, format!("check: {}", describe_ending(self.config, check)))
                }
                pending => self.start(attempt, tree, Role::Check, pending),
            },
            Check::Panel(panel) => self.convene(attempt, tree, panel),
            Check::Human if attempt.asked => unanswered(
                attempt,
                stage,
                format!("nobody answered within {}", duration(patience_ms)),
            ),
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
