//! Votes, and the evidence behind each stage's verdict.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{Ending, Report, RunEvent, Verdict, VerdictSource};
use assize_projections::flow::{Action, Check, Panel, Stage};
use assize_projections::ids::{ExecutionId, Role, RunId};

use super::case::Moment;
use super::{Case, Finding};
use crate::input::{Caller, Command, Stimulus};
use crate::sim::trace::Truth;

/// And that vote is what the seat's own process sent, while its token was good.
pub fn one_vote_a_seat_and_attempt(case: &Case) -> Finding {
    let (mut tokens, mut counted, mut sent) = (BTreeSet::new(), BTreeSet::new(), None);
    for moment in case.moments() {
        match moment {
            Moment::Commit(commit) => sent = vote_in(&commit.input.stimulus),
            Moment::Run(run, RunEvent::ExecutionStarted { execution, .. }) => {
                tokens.insert((run, *execution));
            }
            Moment::Run(
                run,
                RunEvent::ExecutionStopping { execution, .. }
                | RunEvent::ExecutionEnded { execution, .. },
            ) => _ = tokens.remove(&(run, *execution)),
            Moment::Run(run, RunEvent::VerdictReported(report)) => {
                let Report { stage, attempt, reviewer, .. } = report;
                let seat = (run, case.stage(run, stage)?.0, *attempt, *reviewer);
                ensure!(counted.insert(seat), "{run} counted a second {report:?}");
                let role = reviewer.map_or(Role::Action, Role::Seat);
                let genuine = sent.take().is_some_and(|(id, verdict): (&ExecutionId, _)| {
                    (&id.run, id.key.stage, id.key.attempt, *reviewer) == seat
                        && (id.key.role, verdict) == (role, report.verdict)
                        && tokens.contains(&(run, id.key))
                });
                ensure!(genuine, "no good token sent {run} its {report:?}");
            }
            _ => {}
        }
    }
    Ok(())
}

fn vote_in(stimulus: &Stimulus) -> Option<(&ExecutionId, Verdict)> {
    let Stimulus::Command { caller: Caller::Worker(id), command, .. } = stimulus else {
        return None;
    };
    let Command::Verdict { verdict, .. } = **command else { return None };
    Some((id, verdict))
}

/// A pass is always earned, and a panel that was counted passes exactly when it has its quorum.
pub fn every_verdict_matches_its_evidence(case: &Case) -> Finding {
    let mut open: BTreeMap<&RunId, Evidence> = BTreeMap::new();
    for moment in case.moments() {
        match moment {
            Moment::Run(run, RunEvent::StageStarted { .. }) => _ = open.remove(run),
            Moment::Run(run, RunEvent::VerdictReported(report))
                if report.verdict == Verdict::Pass =>
            {
                open.entry(run).or_default().approvals.insert(report.reviewer);
            }
            Moment::Run(run, RunEvent::BranchSynced { .. }) => {
                open.entry(run).or_default().synced = true;
            }
            Moment::World(Truth::ProcessEnded(id, Ending::Exited { code: 0 })) => {
                open.entry(&id.run).or_default().succeeded.insert(id.key.role);
            }
            Moment::World(Truth::Committed(id)) => open.entry(&id.run).or_default().commit = true,
            Moment::World(Truth::Tampered(id)) => {
                open.entry(&id.run).or_default().tampered.insert(id.key.role);
            }
            Moment::Run(run, RunEvent::StageFinished { stage, attempt, verdict, source, .. }) => {
                let evidence = open.remove(run).unwrap_or_default();
                let earned = evidence.earns_a_pass(case.stage(run, stage)?.1);
                let sound = match verdict {
                    Verdict::Pass => earned,
                    Verdict::Fail => !earned || *source == VerdictSource::ExitCode,
                };
                ensure!(sound, "{run} gave `{stage}` {attempt} a {verdict} on {evidence:?}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// What came of one attempt at a stage.
#[derive(Debug, Default)]
struct Evidence {
    succeeded: BTreeSet<Role>,
    /// By seat; `None` is a `reported` stage's own.
    approvals: BTreeSet<Option<u32>>,
    tampered: BTreeSet<Role>,
    commit: bool,
    synced: bool,
}

impl Evidence {
    fn earns_a_pass(&self, stage: &Stage) -> bool {
        let acted = self.succeeded.contains(&Role::Action);
        match (&stage.action, &stage.check) {
            (Action::Sync, _) => self.synced,
            // The landing checkers judge this one.
            (Action::Merge { .. }, _) => true,
            (_, Check::None) => acted,
            (_, Check::Commits) => acted && self.commit,
            (_, Check::Exec(_)) => acted && self.succeeded.contains(&Role::Check),
            (_, Check::Reported) => self.approvals.contains(&None) && self.tampered.is_empty(),
            (_, Check::Human | Check::Goal(_)) => self.approvals.contains(&None),
            (_, Check::Panel(panel)) => acted && self.has_quorum(panel),
        }
    }

    fn has_quorum(&self, panel: &Panel) -> bool {
        let seats = self.approvals.iter().flatten();
        let honest = seats.filter(|seat| !self.tampered.contains(&Role::Seat(**seat)));
        (panel.isolate || self.tampered.is_empty()) && honest.count() >= panel.quorum as usize
    }
}
