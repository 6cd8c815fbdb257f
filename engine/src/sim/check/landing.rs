//! What reaches the target branch, and what the log says of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use assize_projections::event::{Outcome, RetryReason, RunEvent, Verdict};
use assize_projections::flow::{Action, FailAction, Stage};
use assize_projections::ids::{CommitId, RunId};

use super::case::Moment;
use super::{Case, Finding};
use crate::sim::trace::Truth;

/// What a run has to show for itself.
#[derive(Default)]
struct Papers<'a> {
    /// The stages that it got through, less those that it has gone back over since.
    cleared: BTreeSet<u32>,
    intent: Option<&'a CommitId>,
    /// Whether other runs could land while its present merge waited for the user.
    waited: bool,
    cancelled: bool,
}

pub fn nothing_lands_unchecked(case: &Case) -> Finding {
    let mut runs: BTreeMap<&RunId, Papers> = BTreeMap::new();
    for moment in case.moments() {
        match moment {
            Moment::Run(run, event) => runs.entry(run).or_default().note(case, run, event)?,
            Moment::World(Truth::Landed { run, head, work, fast_forward }) => {
                let (papers, stages) = (runs.entry(run).or_default(), case.stages(run));
                ensure!(papers.intent == Some(head), "{run} landed {head} with no such intent");
                ensure!(!papers.cancelled, "{run} landed although it was cancelled");
                ensure!(head == work, "{run} landed {head}, but its work was {work}");
                let Some(span) = span(stages) else { return Err(format!("{run} has no merge")) };
                for index in case.first_stage(run)..*span.end() {
                    ensure!(papers.cleared.contains(&index), "{run} landed past stage {index}");
                }
                let must_be_as_verified = (papers.waited && span.start() < span.end())
                    || stages[*span.end() as usize].action == Action::Merge { ff_only: true };
                ensure!(*fast_forward || !must_be_as_verified, "{run} landed an unverified merge");
            }
            _ => {}
        }
    }
    Ok(())
}

impl<'a> Papers<'a> {
    fn note(&mut self, case: &Case, run: &RunId, event: &'a RunEvent) -> Finding {
        match event {
            RunEvent::StageStarted { index, .. } => {
                self.cleared.retain(|cleared| cleared < index);
                self.waited = false;
            }
            RunEvent::StageFinished { stage, verdict, .. } => {
                let (index, stage) = case.stage(run, stage)?;
                if *verdict == Verdict::Pass || stage.on_fail == FailAction::Continue {
                    self.cleared.insert(index);
                }
            }
            RunEvent::LandingStarted { commit } => self.intent = Some(commit),
            RunEvent::LandingObstructed(_) => (self.intent, self.waited) = (None, true),
            RunEvent::GitFailed(_) | RunEvent::RunFinished(_) => self.intent = None,
            RunEvent::CancelRequested {} => self.cancelled = true,
            _ => {}
        }
        Ok(())
    }
}

/// And a run's outcome tells the truth about its work.
pub fn nothing_lands_twice_or_unrecorded(case: &Case) -> Finding {
    let (mut committed, mut landed, mut recorded) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for moment in case.moments() {
        match moment {
            Moment::World(Truth::Committed(id)) => _ = committed.insert(&id.run),
            Moment::World(Truth::Landed { run, .. }) => {
                ensure!(landed.insert(run), "{run} landed twice");
            }
            Moment::Run(run, RunEvent::Merged { .. }) => {
                ensure!(landed.contains(run), "{run} is recorded as merged, and never landed");
                ensure!(recorded.insert(run), "{run} is recorded as merged twice");
            }
            Moment::Run(run, RunEvent::RunFinished(end)) => {
                let has_landed = landed.contains(run);
                ensure!(has_landed == recorded.contains(run), "{run} landed without a record");
                let truthful = match end.outcome {
                    Outcome::Merged => has_landed,
                    Outcome::Done => !has_landed && !committed.contains(run),
                    Outcome::Failed
                    | Outcome::Cancelled
                    | Outcome::Blocked
                    | Outcome::Reclaimed => !has_landed,
                    Outcome::NeedsReview => true,
                };
                ensure!(truthful, "{run} ended {}, which belies its work", end.outcome);
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn runs_land_in_turn(case: &Case) -> Finding {
    let mut holder = None;
    for (run, event) in case.run_events() {
        let in_span = |index| span(case.stages(run)).is_some_and(|span| span.contains(&index));
        let holds = match event {
            RunEvent::StageStarted { index, .. } => in_span(*index),
            RunEvent::LandingStarted { .. } => true,
            RunEvent::RetryScheduled { reason, index, .. }
                if *reason != RetryReason::Lost && !in_span(*index) =>
            {
                false
            }
            RunEvent::StageFinished { stage, .. } if !in_span(case.stage(run, stage)?.0 + 1) => {
                false
            }
            RunEvent::LandingObstructed(_) | RunEvent::RunWaiting(_) | RunEvent::RunFinished(_) => {
                false
            }
            _ => continue,
        };
        match holder {
            Some(other) if other != run => ensure!(!holds, "{run} cut in on the turn of {other}"),
            _ => holder = holds.then_some(run),
        }
    }
    Ok(())
}

/// From the last sync before the merge, if there is one, to the merge.
fn span(stages: &[Stage]) -> Option<RangeInclusive<u32>> {
    let merge = stages.iter().position(|stage| matches!(stage.action, Action::Merge { .. }))?;
    let sync = stages[..merge].iter().rposition(|stage| stage.action == Action::Sync);
    Some(sync.unwrap_or(merge) as u32..=merge as u32)
}
