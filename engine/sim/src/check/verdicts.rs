//! Checkers of votes, and of the evidence behind each stage's verdict.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::input::{Caller, Command};
use assize_projections::event::{
    Ending, Purpose, RetryReason, RunEvent, Verdict, VerdictSource, Wait,
};
use assize_projections::flow::{Action, Check, Panel, Stage};
use assize_projections::ids::{ExecutionKey, Role, RunId};

use super::case::{Moment, Terms, command_of};
use super::{Case, Finding};
use crate::trace::Truth;

/// This also checks that each vote came from the seat's own process, or from a person at an open
/// gate.
pub fn one_vote_a_seat_and_attempt(case: &Case) -> Finding {
    let (mut gates, mut counted, mut sent) = (BTreeSet::new(), BTreeSet::new(), None);
    for moment in case.moments() {
        match moment {
            Moment::Commit(commit) => sent = command_of(commit),
            Moment::Run(run, RunEvent::RunWaiting(Wait::Approval { .. })) => _ = gates.insert(run),
            Moment::Run(run, RunEvent::WaitEnded {}) => _ = gates.remove(run),
            Moment::Run(run, event) if let Some(key) = resumed_action(event) => {
                _ = counted.remove(&(run, key.stage, key.attempt, key.role))
            }
            Moment::Run(run, RunEvent::VerdictReported(report)) => {
                let role = report.turn.map(Role::Judge).or(report.reviewer.map(Role::Seat));
                let (index, stage) = case.stage(run, &report.stage)?;
                let seat = (run, index, report.attempt, role.unwrap_or(Role::Action));
                ensure!(counted.insert(seat), "{run} counted a second {report:?}");
                let genuine = match sent.take() {
                    Some((Caller::Worker(id), Command::Verdict { verdict, .. })) => {
                        (&id.run, id.key.stage, id.key.attempt, id.key.role) == seat
                            && *verdict == report.verdict
                            && (role.is_some() || stage.check == Check::Reported)
                    }
                    Some((Caller::Operator, Command::Approve { .. })) => {
                        gates.contains(run) && report.verdict == Verdict::Pass
                    }
                    Some((Caller::Operator, Command::Reject { .. } | Command::Revise { .. })) => {
                        gates.contains(run) && report.verdict == Verdict::Fail
                    }
                    _ => false,
                };
                ensure!(genuine, "nobody with the right to sent {run} its {report:?}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// A pass is always earned, and a panel that was counted passes exactly when it has its quorum.
pub fn every_verdict_matches_its_evidence(case: &Case) -> Finding {
    let mut open: BTreeMap<&RunId, Evidence> = BTreeMap::new();
    let mut abandoned = BTreeSet::new();
    for moment in case.moments() {
        match moment {
            // What an interrupted run committed counts for the stage that takes up its work.
            Moment::Run(run, RunEvent::TicketClaimed(claim)) => {
                open.entry(run).or_default().commit =
                    claim.resume.as_ref().is_some_and(|resume| resume.interrupted);
            }
            Moment::Run(run, RunEvent::TurnJudged { judgement, .. }) => {
                open.entry(run).or_default().reached = judgement.accepted
            }
            Moment::Run(run, RunEvent::VerdictReported(report))
                if report.verdict == Verdict::Pass =>
            {
                open.entry(run).or_default().approvals.insert(report.reviewer);
            }
            Moment::Run(run, event) if resumed_action(event).is_some() => {
                _ = open.entry(run).or_default().approvals.remove(&None)
            }
            // An attempt that was discarded before its verdict leaves nothing to the next.
            Moment::Run(run, RunEvent::SpeculationAbandoned {}) => _ = abandoned.insert(run),
            Moment::Run(run, RunEvent::SpeculationEnded { .. }) if abandoned.remove(run) => {
                _ = open.remove(run)
            }
            Moment::Run(run, RunEvent::BranchSynced { .. }) => {
                open.entry(run).or_default().synced = true;
            }
            Moment::World(Truth::ProcessEnded(id, Ending::Exited { code: 0 })) => {
                let evidence = open.entry(&id.run).or_default();
                evidence.succeeded.insert(id.key.role);
                evidence.failed_before &= id.key.role != Role::FailsBefore;
            }
            Moment::World(Truth::ProcessEnded(id, ending)) if id.key.role == Role::FailsBefore => {
                // The log may call it a timeout.
                open.entry(&id.run).or_default().failed_before = super::blame::failed(ending)
                    || matches!(ending, Ending::Stopped | Ending::Lost);
            }
            Moment::Run(run, RunEvent::ProofPrepared(trees)) if trees.after.is_none() => {
                open.entry(run).or_default().succeeded.insert(Role::OldTests);
            }
            Moment::World(Truth::Dropped(id)) => open.entry(&id.run).or_default().dropped = true,
            Moment::World(Truth::Committed(id)) => open.entry(&id.run).or_default().commit = true,
            Moment::World(Truth::Tampered(id)) => {
                open.entry(&id.run).or_default().tampered.insert(id.key.role);
            }
            Moment::Run(run, RunEvent::StageFinished { stage, attempt, verdict, source, .. }) => {
                let mut evidence = open.remove(run).unwrap_or_default();
                let earned = evidence.is_earned(
                    case.terms(run)?,
                    case.stage(run, stage)?,
                    *verdict,
                    *source,
                );
                let sound = match verdict {
                    Verdict::Pass => earned,
                    Verdict::Fail => {
                        !earned
                            || matches!(
                                source,
                                VerdictSource::ExitCode | VerdictSource::PullRequest
                            )
                    }
                };
                ensure!(sound, "{run} gave `{stage}` {attempt} a {verdict} on {evidence:?}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// The builder that `event` starts again for a person's sake. Its verdict is then void.
fn resumed_action(event: &RunEvent) -> Option<ExecutionKey> {
    let RunEvent::RetryScheduled { reason: RetryReason::Interrupted, execution, .. } = event else {
        return None;
    };
    execution.filter(|key| key.role == Role::Action)
}

/// What came of one attempt at a stage.
#[derive(Debug, Default)]
struct Evidence {
    succeeded: BTreeSet<Role>,
    /// The seats that passed the work. `None` stands for a `reported` stage's worker, or a person.
    approvals: BTreeSet<Option<u32>>,
    tampered: BTreeSet<Role>,
    commit: bool,
    synced: bool,
    dropped: bool,
    /// Whether the change's tests last failed on the base's code.
    failed_before: bool,
    /// Whether a turn was accepted. The goal checkers judge whether that was right.
    reached: bool,
}

impl Evidence {
    /// Whether the stage may pass, on this evidence or because its run leaves it out.
    fn is_earned(
        &mut self,
        terms: Terms,
        (index, its): (u32, &Stage),
        verdict: Verdict,
        source: VerdictSource,
    ) -> bool {
        // `waivers` judges what these runs leave out.
        if terms.claim.acceptance.is_some() || terms.claim.reverts.is_some() {
            let makes_work = matches!(its.action, Action::Agent { .. });
            self.succeeded.extend(makes_work.then_some(Role::Action));
        }
        if terms.claim.purpose == Purpose::Plan && source == VerdictSource::Human {
            self.reached &= self.approvals.contains(&None);
        }
        // A folder has nothing to land.
        self.earns_a_pass(its)
            || matches!(source, VerdictSource::Skipped | VerdictSource::Split)
            // A gate that asks nobody has a checker of its own.
            || (its.action == Action::Protect && verdict == Verdict::Pass)
            || (!terms.in_git() && (terms.in_span(index) || its.action == Action::Sync))
    }

    fn earns_a_pass(&self, stage: &Stage) -> bool {
        let acted = self.succeeded.contains(&Role::Action);
        match (&stage.action, &stage.check) {
            _ if self.dropped => false,
            (Action::Sync, _) => self.synced,
            (Action::Prove(_), _) => self.failed_before && self.succeeded.contains(&Role::OldTests),
            // The landing checkers judge these stages.
            (Action::Merge { .. } | Action::PullRequest { .. }, _) => true,
            (_, Check::None) => acted,
            (_, Check::Commits) => acted && self.commit,
            (_, Check::Exec(_)) => acted && self.succeeded.contains(&Role::Check),
            (_, Check::Reported) => self.approvals.contains(&None) && self.tampered.is_empty(),
            (_, Check::Human) => acted && self.approvals.contains(&None),
            (_, Check::Goal(_)) => {
                self.reached && !self.tampered.iter().any(|role| matches!(role, Role::Judge(_)))
            }
            (_, Check::Panel(panel)) => acted && self.has_quorum(panel),
            _ => false,
        }
    }

    fn has_quorum(&self, panel: &Panel) -> bool {
        let seats = self.approvals.iter().flatten();
        let honest = seats.filter(|seat| !self.tampered.contains(&Role::Seat(**seat)));
        (panel.isolate || self.tampered.is_empty()) && honest.count() >= panel.quorum as usize
    }
}
