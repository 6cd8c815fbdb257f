//! One long history of an everyday team, for measuring the tools that read a log.

use std::iter::{from_fn, repeat_with};

use assize_core::input::Commit;

use super::dice::{Dice, MINUTE_MS};
use super::scenario::{Deed, Step};
use super::{Fault, World, generate};

/// The severity of faults, in percent of each one's worst rate.
const SEVERITY: u32 = 5;

/// One continuous log of at least `events` events. It is generated lazily, and ends in mid-work.
pub fn long_log(seed: u64, events: u64) -> impl Iterator<Item = Commit> {
    let mut dice = Dice::new(!seed);
    let mut deck = Deed::deck();
    // Nothing here cancels a recurring `run`, so those would come to fill the log.
    deck.retain(|deed| {
        !matches!(deed, Deed::EditConfig | Deed::BreakConfig | Deed::Pause | Deed::Stop | Deed::Run)
    });
    deck.extend(vec![Deed::Add; 2 * deck.len()]);
    let steps = repeat_with(move || Step {
        delay_ms: dice.up_to_ms(6 * MINUTE_MS),
        deed: dice.pick(&deck),
        seed: dice.seed(),
    });
    let ends_the_daemon = [Fault::Restart, Fault::Reboot, Fault::LostReceipt];
    let severity = |fault| if ends_the_daemon.contains(fault) { 1 } else { SEVERITY };
    // A checkout that is left in the way for weeks would heap up thousands of waiting runs.
    let faults = Fault::ALL.iter().filter(|fault| **fault != Fault::UserEdits);
    let severities = faults.map(|fault| (*fault, severity(fault))).collect();
    let mut world = World::with(seed, generate::everyday_config(), severities, steps);
    let commits = from_fn(move || world.advance().then(|| world.shed_history())).flatten();
    commits.take_while(move |commit| commit.seq <= events)
}
