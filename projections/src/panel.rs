//! A panel's tally. It is derived from the reports whenever it is needed, and never stored.

use std::fmt;

use crate::event::{Confidence, Verdict};
use crate::flow::Panel;
use crate::run::Attempt;

/// The reason that is given for a reviewer who reported no verdict.
pub const NO_VERDICT: &str = "no verdict reported";

/// A panel's votes. It is derived from the reports, and never stored.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// One vote for each seat, in seat order.
    pub votes: Vec<Vote>,
    pub quorum: u32,
}

/// How one seat is counted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Vote {
    pub seat: u32,
    pub verdict: Verdict,
    /// The reviewer's confidence, or `None` if its seat counts as a fail for silence or tampering.
    pub confidence: Option<Confidence>,
    pub reason: String,
}

impl Tally {
    pub fn of(panel: &Panel, attempt: &Attempt) -> Self {
        let votes = (0..panel.seats.len() as u32).map(|seat| vote(attempt, seat)).collect();
        Self { votes, quorum: panel.quorum }
    }

    pub fn passes(&self) -> usize {
        self.votes.iter().filter(|vote| vote.verdict == Verdict::Pass).count()
    }

    pub fn verdict(&self) -> Verdict {
        if self.passes() >= self.quorum as usize { Verdict::Pass } else { Verdict::Fail }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (passes, seats) = (self.passes(), self.votes.len());
        write!(f, "panel: {passes} of {seats} reviewers passed, quorum {}", self.quorum)
    }
}

fn vote(attempt: &Attempt, seat: u32) -> Vote {
    let counted_as_fail = |reason| Vote { seat, verdict: Verdict::Fail, confidence: None, reason };
    if let Some((_, evidence)) = attempt.tampered_seats.iter().find(|(spoilt, _)| *spoilt == seat) {
        return counted_as_fail(evidence.describe_tampering());
    }
    match attempt.report(Some(seat)) {
        Some(report) => Vote {
            seat,
            verdict: report.verdict,
            confidence: Some(report.confidence),
            reason: report.reason.clone().unwrap_or_default(),
        },
        None => counted_as_fail(NO_VERDICT.into()),
    }
}
