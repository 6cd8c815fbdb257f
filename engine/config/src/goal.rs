//! The options of a goal, which can be set both in `config.yaml` and on a stage.

use assize_core::decide::MOST_TURNS;
use assize_projections::flow::{AgentRequest, Goal};

use super::agent::Targets;
use super::field::Field;

pub(super) fn read(field: Field, defaults: &Goal, targets: Targets) -> Option<Goal> {
    let (table, mut goal) = (field.table(&["max_turns", "judge"])?, defaults.clone());
    table.set("max_turns", &mut goal.max_turns, |n| n.number(1..=MOST_TURNS));
    table.set("judge", &mut goal.judge, |judge| match judge.scalar() {
        Some(_) => Some(AgentRequest::new(Some(targets.target(judge)?), None, None)),
        None => targets.reviewer(judge),
    });
    Some(goal)
}
