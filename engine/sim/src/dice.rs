//! The simulator's only source of chance.

use std::ops::RangeInclusive;

pub const SECOND_MS: u64 = 1000;
pub const MINUTE_MS: u64 = 60 * SECOND_MS;
pub const HOUR_MS: u64 = 60 * MINUTE_MS;
pub const DAY_MS: u64 = 24 * HOUR_MS;
/// The start of simulated time, 2026-01-01, so that a simulated log reads like a real one.
pub const START_MS: u64 = 1_767_225_600_000;

/// A SplitMix64 generator, written out here so that no library upgrade changes what a seed means.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn seed(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        (self.seed() % u64::from(bound)) as u32
    }

    pub fn within(&mut self, range: RangeInclusive<u32>) -> u32 {
        range.start() + self.below(range.end() - range.start() + 1)
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.below(count) == 0
    }

    pub fn up_to_ms(&mut self, most_ms: u64) -> u64 {
        self.seed() % (most_ms + 1)
    }

    /// `choices` must not be empty.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize].clone()
    }

    pub fn pick_any<T: Clone>(&mut self, choices: impl Iterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.collect();
        (!choices.is_empty()).then(|| self.pick(&choices))
    }
}
