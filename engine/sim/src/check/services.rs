//! What goes out to GitHub and Slack, and what comes in.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{
    Fact, Outcome, PullTrigger, ReviewVerdict, RunEvent, SystemEvent, Task, TicketEvent, Verdict,
    VerdictSource,
};

use super::case::Moment;
use super::{Case, Finding};
use crate::services::ALLOWED_USER;
use crate::trace::Truth;

/// Its intent is durable first, a run has one, and a review approves only on its run's evidence.
pub fn an_answer_goes_out_once_and_before_its_run_is_done(case: &Case) -> Finding {
    let (mut intended, mut posted) = (BTreeMap::new(), BTreeSet::new());
    let (mut owed, mut approving) = (BTreeMap::new(), BTreeSet::new());
    for moment in case.moments() {
        match moment {
            Moment::Run(run, RunEvent::TicketClaimed(_)) => _ = approving.remove(&run.ticket),
            Moment::Run(run, RunEvent::TurnJudged { judgement, .. }) => {
                approving.extend(
                    (judgement.verdict == Some(ReviewVerdict::Ship)).then_some(&run.ticket),
                );
            }
            Moment::Run(
                run,
                RunEvent::StageFinished {
                    verdict: Verdict::Pass,
                    source: VerdictSource::Panel | VerdictSource::Reported,
                    ..
                },
            ) => {
                approving.insert(&run.ticket);
            }
            Moment::Other(Fact::Ticket(id, TicketEvent::ErrandQueued(errand))) => {
                let name = match &errand.task {
                    Task::Publish(review) => &review.mark,
                    Task::Reply { id, .. } => id,
                    _ => continue,
                };
                ensure!(
                    intended.insert(name, approving.contains(id)).is_none(),
                    "{id} queued {name} twice"
                );
                ensure!(
                    !errand.holds_run || owed.insert(id, name).is_none(),
                    "a run of {id} has two answers"
                );
            }
            Moment::World(Truth::Posted { name, approves }) => {
                let Some(may_approve) = intended.get(name) else {
                    return Err(format!("{name} was posted with no such intent"));
                };
                ensure!(posted.insert(name), "{name} was posted twice");
                ensure!(*may_approve || !approves, "{name} approves without evidence");
            }
            Moment::Run(run, RunEvent::RunFinished(end)) => {
                let unsent = owed.remove(&run.ticket).filter(|name| !posted.contains(name));
                ensure!(
                    unsent.is_none() || end.outcome != Outcome::Done,
                    "{run} is done, and never answered"
                );
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn only_our_own_reviews_are_edited_and_by_their_first_snapshot(case: &Case) -> Finding {
    let mut snapshots = BTreeMap::new();
    for moment in case.moments() {
        match moment {
            Moment::Other(Fact::System(SystemEvent::KvRecorded { key, value }))
                if key.starts_with("review-provenance-") =>
            {
                ensure!(snapshots.insert(key, value).is_none(), "`{key}` was written twice");
            }
            Moment::World(Truth::Edited { review, mark, author, last_line }) => {
                ensure!(author.as_ref() == Some(mark), "review {review} is not the work of {mark}");
                let Some(snapshot) = snapshots.get(&format!("review-provenance-{mark}-{review}"))
                else {
                    return Err(format!("review {review} was edited with no snapshot"));
                };
                let [profile, model] =
                    ["profile", "model"].map(|it| snapshot[it].as_str().unwrap_or_default());
                let footer = format!("LLM profile: `{profile}` · Model: `{model}`");
                ensure!(*last_line == footer, "review {review} was given `{last_line}`");
            }
            _ => {}
        }
    }
    Ok(())
}

/// A labelling counts once a head, unless its review lapsed. A message counts once, if it is allowed.
pub fn a_request_is_taken_once(case: &Case) -> Finding {
    let (mut labellings, mut messages) = (BTreeMap::new(), BTreeSet::new());
    for moment in case.moments() {
        let Moment::Other(Fact::Ticket(id, event)) = moment else { continue };
        match event {
            TicketEvent::TicketRegistered { spec, .. } => {
                let pull = spec.request.as_ref().and_then(|request| request.pull());
                if let Some(pull) = pull.filter(|pull| pull.trigger == PullTrigger::Label) {
                    let first = labellings.insert((&pull.head, pull.label_event), id);
                    ensure!(first.is_none(), "{id} repeats {first:?}");
                }
            }
            TicketEvent::RequestLapsed { .. } => labellings.retain(|_, ticket| *ticket != id),
            TicketEvent::MessageReceived { thread, user } => {
                ensure!(user == ALLOWED_USER, "{user} may not ask for {id}");
                ensure!(messages.insert(&thread.latest), "{id} took a message twice");
            }
            _ => {}
        }
    }
    Ok(())
}
