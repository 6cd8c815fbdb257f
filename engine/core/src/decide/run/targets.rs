//! Which agent target can take an execution now: quota, fallback and caps.

use assize_projections::State;
use assize_projections::config::{Agent, Config};
use assize_projections::event::{Ending, Output};
use assize_projections::flow::AgentRequest;
use regex_lite::RegexBuilder;

/// `EX_TEMPFAIL`, by which a command says that its quota is spent.
const QUOTA_EXIT: i32 = 75;
/// How many final lines of output are searched for a quota pattern. An earlier match is something
/// that the agent read or said, not why it stopped.
const LAST_LINES: usize = 20;

#[derive(Debug, Clone, PartialEq)]
pub enum Unavailable {
    /// This target is at its `max_concurrent`.
    Busy(String),
    /// All of these targets are in cooldown, after a spent quota or an outage.
    Cooling(Vec<String>),
}

/// Chooses the first candidate on `node` that is not in cooldown. If it is at its cap, counting the
/// launches that are `starting`, it is waited for and not skipped: fallback is for outages. Returns
/// `Ok(None)` if `config` cannot serve the request at all.
pub(crate) fn choose(
    state: &State,
    config: &Config,
    request: &AgentRequest,
    node: Option<&str>,
    starting: impl Fn(&str) -> usize,
) -> Result<Option<Agent>, Unavailable> {
    let Ok(mut candidates) = config.candidates(request) else { return Ok(None) };
    // If the node no longer has any candidate installed, keep them all and let the launch fail.
    if let Some(node) = node.and_then(|name| state.nodes.get(name))
        && candidates.iter().any(|agent| node.has_target(&agent.target))
    {
        candidates.retain(|agent| node.has_target(&agent.target));
    }
    let Some(agent) =
        candidates.iter().find(|agent| !state.settings.cooling.contains_key(&agent.target))
    else {
        return Err(Unavailable::Cooling(
            candidates.into_iter().map(|agent| agent.target).collect(),
        ));
    };
    // A cap limits current load, so it comes from the current config, not from the run's own.
    let target = state.settings.config().and_then(|current| current.targets.get(&agent.target));
    if let Some(cap) = target.and_then(|target| target.max_concurrent) {
        let live = state.runs.values().flat_map(|run| run.live_executions());
        let live =
            live.filter(|live| live.agent.as_ref().is_some_and(|it| it.target == agent.target));
        if live.count() + starting(&agent.target) >= cap as usize {
            return Err(Unavailable::Busy(agent.target.clone()));
        }
    }
    Ok(Some(agent.clone()))
}

pub(crate) fn is_out_of_quota(config: &Config, ending: &Ending, output: &Output) -> bool {
    let matches = |pattern: &String| {
        let pattern = RegexBuilder::new(pattern).case_insensitive(true).build();
        let mut last_lines = output.tail.lines().rev().take(LAST_LINES);
        pattern.is_ok_and(|pattern| last_lines.any(|line| pattern.is_match(line)))
    };
    match ending.exit_code() {
        None | Some(0) => false,
        Some(QUOTA_EXIT) => true,
        Some(_) => !output.tail.is_empty() && config.quota_patterns.iter().any(matches),
    }
}
