//! Checkers of the landing queue: which runs may work ahead of their turn, and with what result.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{Halt, RunEvent};
use assize_projections::flow::{Action, Check, Stage};
use assize_projections::ids::RunId;

use super::case::{Moment, Terms};
use super::{Case, Finding};
use crate::trace::Truth;

/// Only plain commands run ahead of their turn, and only within the window.
pub fn runs_land_in_turn(case: &Case) -> Finding {
    let mut queue: Vec<&RunId> = Vec::new();
    for (run, event) in case.run_events() {
        let (terms, place) = (case.terms(run)?, queue.iter().position(|queued| *queued == run));
        let in_turn = match event {
            RunEvent::LandingQueued {} => {
                queue.push(run);
                continue;
            }
            RunEvent::LandingLeft {}
            | RunEvent::LandingObstructed(_)
            | RunEvent::RunWaiting(_)
            | RunEvent::RunFinished(_) => {
                queue.retain(|queued| *queued != run);
                continue;
            }
            RunEvent::StageStarted { index, .. } if terms.in_git() && terms.in_span(*index) => {
                let in_window = place.is_some_and(|n| n < terms.config.landing_window as usize);
                let is_merge = !terms.in_span(index + 1);
                place == Some(0) || (in_window && is_plain(terms) && !is_merge)
            }
            RunEvent::StageStarted { .. } => place.is_none(),
            RunEvent::LandingStarted { .. } => place == Some(0),
            _ => continue,
        };
        ensure!(in_turn, "{run}, at place {place:?} in the queue, went on to {event:?}");
    }
    Ok(())
}

fn is_plain(terms: Terms) -> bool {
    let by_a_worker = |stage: &Stage| {
        matches!(stage.action, Action::Agent { .. })
            || matches!(stage.check, Check::Reported | Check::Panel(_) | Check::Human)
    };
    terms.span().into_iter().flatten().all(|index| !by_a_worker(&terms.stages[index as usize]))
}

/// This ensures that no rejected commit reaches the target branch through a later run.
pub fn no_branch_holds_anothers_unlanded_work(case: &Case) -> Finding {
    for truth in case.truths() {
        if let Truth::Unlanded { worktree, authors } = truth {
            let other = authors.iter().find(|author| *author != worktree);
            ensure!(other.is_none(), "{worktree} holds unlanded work of {other:?}");
        }
    }
    Ok(())
}

/// Until its base lands, a speculating run spends no attempt and does not land. Nor does it end,
/// unless git fails or its node is lost.
pub fn nothing_counts_until_its_base_has_landed(case: &Case) -> Finding {
    let (mut bases, mut landed) = (BTreeMap::new(), BTreeSet::new());
    for moment in case.moments() {
        let (run, event) = match moment {
            Moment::World(Truth::Landed { head, .. }) => {
                landed.insert(head);
                continue;
            }
            Moment::Run(run, event) => (run, event),
            _ => continue,
        };
        let counts = match (event, bases.get(run).copied()) {
            (RunEvent::SpeculationStarted { base, .. }, _) => bases.insert(run, base).is_some(),
            (RunEvent::BranchSynced { onto, .. }, None) => {
                landed.insert(onto);
                false
            }
            (RunEvent::SpeculationConfirmed {}, Some(base)) => !landed.contains(base),
            (RunEvent::SpeculationEnded { .. }, _) => bases.remove(run).is_none(),
            (RunEvent::RunStranded {}, _) => {
                bases.remove(run);
                false
            }
            (RunEvent::RunFinished(end), Some(_)) => end.halt != Some(Halt::IntegrationBlocked),
            (RunEvent::RetryScheduled { execution: None, .. }, Some(_))
            | (RunEvent::LandingStarted { .. }, Some(_)) => true,
            _ => false,
        };
        ensure!(!counts, "{run} came to {event:?} on a base that had not landed");
    }
    Ok(())
}
