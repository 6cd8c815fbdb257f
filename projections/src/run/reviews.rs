//! The reviews that agents gave a run's work: a panel's, a lone reviewer's, or a goal's judge's.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Attempt, Execution, Run, Turn};
use crate::event::{Report, Verdict, VerdictSource};
use crate::flow::{Check, Panel};
use crate::ids::Role;

/// What came of one reviewer's chance to vote.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ballot {
    Pass,
    Fail,
    /// It gave no verdict, or voided its verdict by changing the work. That counts against.
    Silent,
    /// The review ended before it had voted.
    Interrupted,
}

/// One occasion on which agents voted on the work.
#[derive(Debug)]
pub struct Review<'a> {
    /// `None` if there was one reviewer, and no panel.
    pub panel: Option<&'a Panel>,
    /// The goal's turn that was judged.
    pub turn: Option<&'a Turn>,
    /// What the votes decided. `None` if they were never tallied.
    pub verdict: Option<Verdict>,
    pub reviewers: Vec<Reviewer<'a>>,
}

#[derive(Debug)]
pub struct Reviewer<'a> {
    /// Empty for a seat whose agent was never started.
    pub launches: Vec<&'a Execution>,
    pub ballot: Ballot,
    pub report: Option<&'a Report>,
}

impl Run {
    /// The seats that were started in `attempt`, and gave no verdict.
    #[doc(hidden)]
    pub fn silent_seats(&self, attempt: &Attempt) -> BTreeSet<u32> {
        let seats = self.executions_of(attempt).filter_map(|it| it.key.role.seat());
        seats.filter(|seat| attempt.report(Some(*seat)).is_none()).collect()
    }

    /// The reviews of `attempt`, whose stage has `check`.
    #[doc(hidden)]
    pub fn reviews<'a>(&'a self, attempt: &'a Attempt, check: &'a Check) -> Vec<Review<'a>> {
        let reviewer = |role, report: Option<&'a Report>, verdict: Option<Verdict>| Reviewer {
            launches: self.launches(attempt, role).filter(|it| it.agent.is_some()).collect(),
            ballot: match (report.map(|it| it.verdict), verdict) {
                (Some(Verdict::Pass), _) => Ballot::Pass,
                (Some(Verdict::Fail), _) => Ballot::Fail,
                (None, Some(_)) => Ballot::Silent,
                (None, None) => Ballot::Interrupted,
            },
            report,
        };
        let decided_by =
            |source| attempt.finish.as_ref().filter(|it| it.source == source).map(|it| it.verdict);
        let mut reviews = match check {
            Check::Panel(panel) => {
                let verdict = decided_by(VerdictSource::Panel);
                let seats = (0..panel.seats.len() as u32).map(|seat| {
                    let it = reviewer(Role::Seat(seat), attempt.report(Some(seat)), verdict);
                    let is_void = attempt.tampered_seats.iter().any(|(other, _)| *other == seat);
                    Reviewer { ballot: if is_void { Ballot::Silent } else { it.ballot }, ..it }
                });
                vec![Review { panel: Some(panel), turn: None, verdict, reviewers: seats.collect() }]
            }
            Check::Reported if !self.is_a_build(attempt) => {
                let verdict = decided_by(VerdictSource::Reported);
                let reviewers = vec![reviewer(Role::Action, attempt.report(None), verdict)];
                vec![Review { panel: None, turn: None, verdict, reviewers }]
            }
            _ => Vec::from_iter(attempt.turns.iter().map(|turn| {
                let accepted = turn.judgement.as_ref().map(|it| it.accepted);
                let verdict = accepted.map(|it| if it { Verdict::Pass } else { Verdict::Fail });
                let judge =
                    reviewer(Role::Judge(turn.number), turn.judges_report.as_ref(), verdict);
                Review { panel: None, turn: Some(turn), verdict, reviewers: vec![judge] }
            })),
        };
        reviews.retain(|review| review.reviewers.iter().any(|it| !it.launches.is_empty()));
        reviews
    }
}
