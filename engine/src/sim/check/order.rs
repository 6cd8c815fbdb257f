//! The shape of the log itself.

use std::collections::BTreeMap;

use assize_projections::event::{Fact, Refusal};

use super::case::Moment;
use super::{Case, Finding};
use crate::input::Stimulus;
use crate::sim::dice::HOUR_MS;
use crate::sim::trace::Truth;

pub fn causes_point_backwards(case: &Case) -> Finding {
    let (mut next, mut now_ms) = (1, 0);
    for commit in &case.trace.commits {
        ensure!(commit.seq == next, "event {next} is followed by a gap or an overlap");
        ensure!(commit.input.at_ms >= now_ms, "time runs backwards at event {next}");
        now_ms = commit.input.at_ms;
        for event in &commit.events {
            let backwards = event.cause.is_none_or(|cause| (1..next).contains(&cause));
            ensure!(backwards, "event {next} has the cause {:?}", event.cause);
            next += 1;
        }
    }
    Ok(())
}

/// No two requests in the world share a key, so a key that comes again is a repeat.
pub fn a_repeated_request_gets_its_first_answer(case: &Case) -> Finding {
    let mut decided = BTreeMap::new();
    for moment in case.moments() {
        match moment {
            Moment::Commit(commit) => {
                let Stimulus::Command { idempotency_key: Some(key), .. } = &commit.input.stimulus
                else {
                    continue;
                };
                let refused = commit.events.iter().any(|event| {
                    matches!(event.fact, Fact::Refusal(_, Refusal::CommandRefused { .. }))
                });
                let at_ms = commit.input.at_ms;
                let first = decided.insert(key, (at_ms, !refused));
                let forgotten = first.is_none_or(|(first_ms, _)| at_ms >= first_ms + HOUR_MS);
                ensure!(forgotten, "request {key} was decided again at event {}", commit.seq);
            }
            Moment::World(Truth::Answered { key, accepted }) => {
                let logged = decided.get(key).map(|(_, accepted)| accepted);
                ensure!(logged == Some(accepted), "the log does not bear out the answer to {key}");
            }
            _ => {}
        }
    }
    Ok(())
}
