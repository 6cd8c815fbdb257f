//! Checkers of the log's order, and of the rules under which the first request wins.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::input::{Command, Stimulus};
use assize_projections::event::{Fact, SystemEvent};

use super::case::{Moment, command_of, is_refusal};
use super::{Case, Finding};
use crate::dice::HOUR_MS;
use crate::trace::Truth;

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

                let at_ms = commit.input.at_ms;
                let first = decided.insert(key, (at_ms, !is_refusal(commit)));
                let forgotten = first.is_none_or(|(first_ms, _)| at_ms >= first_ms + HOUR_MS);
                ensure!(forgotten, "request {key} was decided again at event {}", commit.seq);
            }
            Moment::World(Truth::Answered { key, accepted }) => {
                // A request that is accepted and changes nothing leaves no commit.
                let logged = decided.get(key).is_none_or(|(_, accepted)| *accepted);
                ensure!(logged == *accepted, "the log does not bear out the answer to {key}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// This also checks that a write with `if_absent` is refused only if it is not the first.
pub fn first_writers_stay(case: &Case) -> Finding {
    let mut taken = BTreeSet::new();
    for commit in &case.trace.commits {
        let mut writes = commit.events.iter().filter_map(|event| match &event.fact {
            Fact::System(SystemEvent::KvRecorded { key, value }) => Some((key, &**value)),
            _ => None,
        });
        let Some((_, Command::KvSet { key, value, if_absent, .. })) = command_of(commit) else {
            // The rules write keys of their own.
            taken.extend(writes.map(|(key, _)| key));
            continue;
        };
        let (loses, recorded) = (!taken.insert(key) && *if_absent, writes.next());
        ensure!(
            recorded == (!loses).then_some((key, value)),
            "event {} made {recorded:?} of a write to `{key}`",
            commit.seq
        );
    }
    Ok(())
}
