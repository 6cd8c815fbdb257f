//! The simulator: the production rules in a world of agents, git and time, all from one seed.
//!
//! A seed gives a `Scenario`. The `world` plays it and leaves a `Trace`: the log, and beside it
//! what really happened. The checkers in `check` then judge that trace.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod check;
mod dice;
mod fault;
mod generate;
mod long;
mod scenario;
mod services;
mod trace;
mod world;

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::mpsc;
use std::thread;

use assize_core::input::Commit;
use serde::Serialize;

pub use self::fault::Fault;
#[doc(hidden)]
pub use self::long::long_log;
use self::scenario::Scenario;
use self::world::World;

/// How many worlds one thread may get ahead of the slowest.
const WORLDS_AHEAD: usize = 64;

/// What [`simulate`] did and found.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many worlds were simulated, each from an empty log until it came to rest.
    pub runs: u32,
    /// How many inputs the rules decided.
    pub inputs: u64,
    pub faults: BTreeMap<Fault, u64>,
    pub violations: Vec<Violation>,
    /// A hash of all that happened, in the logs and outside them.
    pub hash: String,
}

/// A promise that was broken in a simulated world.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The seed that reproduces the violation in a single run.
    pub seed: u64,
    pub checker: &'static str,
    pub message: String,
}

/// Simulates and checks `runs` worlds, whose seeds count up from `seed`. They are spread over every
/// core, which changes nothing in the report.
pub fn simulate(seed: u64, runs: u32) -> Report {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut report = Report::default();
    thread::scope(|scope| {
        let lane = |first| {
            let (sender, receiver) = mpsc::sync_channel(WORLDS_AHEAD);
            let seeds =
                (0..runs).skip(first).step_by(cores).map(move |n| seed.wrapping_add(n.into()));
            scope.spawn(move || seeds.map(simulate_one).try_for_each(|one| sender.send(one)));
            receiver
        };
        let lanes: Vec<_> = (0..cores.min(runs as usize)).map(lane).collect();
        for next in lanes.iter().cycle().map_while(|lane| lane.recv().ok()) {
            report.add(next);
        }
    });
    report
}

fn simulate_one(seed: u64) -> Report {
    let violation = |(checker, message)| Violation { seed, checker, message };
    let judge = || {
        let trace = World::new(&Scenario::from_seed(seed)).play();
        Report {
            runs: 1,
            inputs: trace.inputs,
            violations: check::all(&trace).into_iter().map(violation).collect(),
            hash: blake3::hash(&trace.to_bytes()).to_string(),
            faults: trace.faults,
        }
    };
    // A panic deep in a long search is of little use without its seed.
    catch_unwind(judge).unwrap_or_else(|_| {
        let panic = violation(("nothing_panics", "the panic's message is on stderr".into()));
        Report { runs: 1, violations: vec![panic], ..Report::default() }
    })
}

impl Report {
    fn add(&mut self, next: Self) {
        self.runs += next.runs;
        self.inputs += next.inputs;
        for (fault, count) in next.faults {
            *self.faults.entry(fault).or_default() += count;
        }
        self.violations.extend(next.violations);
        self.hash = blake3::hash([&*self.hash, &next.hash].concat().as_bytes()).to_string();
    }
}

/// The log of the world that `seed` gives.
pub fn commits(seed: u64) -> Vec<Commit> {
    World::new(&Scenario::from_seed(seed)).play().commits
}

#[cfg(test)]
mod tests;
