//! One short history with many types of event. No simulated world has them all, so the inputs of
//! several are strung together and decided afresh.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use assize_core::decide::decide;
use assize_core::input::{Caller, Command, Commit, Input, Observation, Stimulus};
use assize_core::with_fields;
use assize_effects::git;
use assize_projections::State;
use assize_projections::event::{Ending, GitFailureKind, Output};
use assize_projections::ids::ExecutionId;
use assize_projections::outbox::Notice;
use serde_json::json;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
/// How the simulator's tickets, keys, files and repository begin.
const UNIQUE_NAMES: [&str; 4] = ["TICK", "key-", "tickets/", "team/app"];
const CLEARING_ROUNDS: u32 = 6;
const MOST_TRIES: u32 = 8;
const MOST_WORLDS: usize = 30;

pub type Kinds = BTreeSet<&'static str>;

#[derive(Clone, Default)]
struct Tour {
    state: State,
    commits: Vec<Commit>,
    /// The types of event that it still lacks.
    wanted: Kinds,
}

/// A log with as many of the `wanted` types of event as can be had from `worlds`, and at least one
/// if they have any. A world may go otherwise after others, so the rarest types come first.
pub fn through(worlds: &[Vec<Commit>], wanted: &Kinds) -> Vec<Commit> {
    let mut worlds = Vec::from_iter(worlds.iter().map(|world| (kinds(world), world)));
    let mut frequency = BTreeMap::<&str, usize>::new();
    worlds
        .iter()
        .flat_map(|(kinds, _)| kinds)
        .for_each(|kind| *frequency.entry(kind).or_default() += 1);
    let mut best: Option<Tour> = None;
    for _ in 0..MOST_TRIES {
        let mut tour = Tour { wanted: wanted.clone(), ..Tour::default() };
        for letter in b'A'..=b'Z' {
            let worth = |kinds: &Kinds| -> usize {
                kinds.intersection(&tour.wanted).map(|kind| 1_000_000 / frequency[kind]).sum()
            };
            worlds.sort_by_key(|(kinds, world)| Reverse(worth(kinds) / world.len()));
            let useful = worlds.iter().take_while(|(kinds, _)| worth(kinds) > 0).take(MOST_WORLDS);
            let mut longer = useful.map(|(_, world)| tour.with(&moved(world, letter, &tour.state)));
            // A run that is left over would stand in the way of the next world's.
            match longer.find(|it| it.wanted != tour.wanted && it.state.runs.is_empty()) {
                Some(longer) => tour = longer,
                None => break,
            }
        }
        // What was not to be had late is sought earlier next time.
        tour.wanted.iter().for_each(|kind| *frequency.entry(kind).or_default() = 1);
        best = best.into_iter().chain([tour]).min_by_key(|tour| tour.wanted.len());
        if best.as_ref().is_some_and(|best| best.wanted.is_empty()) {
            break;
        }
    }
    best.unwrap_or_default().commits
}

pub fn kinds(commits: &[Commit]) -> Kinds {
    commits.iter().flat_map(|commit| &commit.events).map(|event| event.fact.kind()).collect()
}

/// `world` on the days after `state`, with a `letter` of its own in the names that must not recur.
fn moved(world: &[Commit], letter: u8, state: &State) -> Vec<Commit> {
    let later_ms = state.now_ms.saturating_sub(world[0].input.at_ms).next_multiple_of(DAY_MS);
    let moved = |commit: &Commit| {
        let mut bytes = serde_json::to_vec(&commit.input).unwrap();
        for at in 0..bytes.len() {
            if UNIQUE_NAMES.iter().any(|name| bytes[at..].starts_with(name.as_bytes())) {
                bytes[at] = letter;
            }
        }
        // Times are in milliseconds, or in Slack's seconds.
        for digits in bytes.split_mut(|byte| !byte.is_ascii_digit()) {
            let unit_ms = match digits {
                [b'1', ..] if digits.len() == 13 => 1,
                [b'1', ..] if digits.len() == 10 => 1000,
                _ => continue,
            };
            let time: u64 = str::from_utf8(digits).unwrap().parse().unwrap();
            digits.copy_from_slice((time + later_ms / unit_ms).to_string().as_bytes());
        }
        with_fields!(commit.clone(), { input: serde_json::from_slice(&bytes).unwrap() })
    };
    world.iter().map(moved).collect()
}

/// What clears away all that the next world could trip over. It may take several rounds.
fn clearing(state: &State) -> Vec<Stimulus> {
    let command = |verb, args| Command::parse(verb, args).unwrap();
    let mut commands = vec![Command::Resume {}];
    let triggers = state.board.open_triggers().map(|queued| format!("TR{}", queued.trigger.number));
    let runs = state.runs.keys().map(ToString::to_string);
    commands.extend(triggers.chain(runs).map(|run| command("cancel", json!({ "run": run }))));
    let open = state.board.newest_first().filter(|ticket| !ticket.state().settled());
    commands.extend(open.map(|it| command("remove", json!({ "ticket": it.id }))));

    let notice = state.outbox.next().cloned().map(|Notice { ticket, about, channel, .. }| {
        Observation::Notified { ticket, about, channel, error: None }
    });
    let mut observations = Vec::from_iter(notice);
    for run in state.runs.values() {
        observations.extend(run.live_executions().map(|it| Observation::ExecutionEnded {
            execution: ExecutionId { run: run.id.clone(), key: it.key },
            ending: Ending::Stopped,
            output: Output::default(),
            last_object: None,
            account: None,
        }));
        let answer = git::failure(GitFailureKind::ExecutionError, "given up", None);
        observations.push(Observation::GitAnswered {
            run: run.id.clone(),
            step: run.git_steps,
            answer,
        });
    }
    let commands = commands.into_iter().map(|it| Stimulus::command(Caller::Operator, it));
    commands.chain(observations.into_iter().map(Stimulus::Observation)).collect()
}

impl Tour {
    fn with(&self, world: &[Commit]) -> Self {
        let mut tour = self.clone();
        world.iter().for_each(|commit| tour.decide(&commit.node, commit.input.clone()));
        for _ in 0..CLEARING_ROUNDS {
            for stimulus in clearing(&tour.state) {
                tour.decide(&world[0].node, Input { at_ms: tour.state.now_ms, stimulus });
            }
        }
        tour
    }

    /// A refusal is kept only if it is the first of its type.
    fn decide(&mut self, node: &str, input: Input) {
        let decision = decide(&self.state, node, input);
        let Some(commit) = decision.commit else { return };
        let kinds = kinds(std::slice::from_ref(&commit));
        if kinds.iter().any(|kind| !kind.ends_with("_refused") || self.wanted.contains(kind)) {
            self.wanted.retain(|kind| !kinds.contains(kind));
            self.commits.push(commit);
            self.state = decision.state;
        }
    }
}
