//! The daily window in which runs may start.

use serde::{Deserialize, Serialize};

const DAY_MS: i64 = crate::spend::DAY_MS as i64;

/// A window of local time. It carries its time zone's offsets, so that the rules need no database
/// and a replay decides the same on any machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hours {
    /// Minutes after midnight. A window that ends before it starts runs over midnight.
    pub start_minute: u32,
    pub end_minute: u32,
    /// From each instant on, the offset from UTC in seconds. In order of time.
    pub offsets: Vec<(u64, i32)>,
}

impl Hours {
    pub fn is_open(&self, at_ms: u64) -> bool {
        let length_ms = (minutes(self.end_minute) - minutes(self.start_minute)).rem_euclid(DAY_MS);
        self.since_start_ms(at_ms) < length_ms || length_ms == 0
    }

    /// The first instant from `at_ms` on at which it is open. Where clocks jump over the start,
    /// that is the jump; a window that they jump over whole opens the next day.
    pub fn next_opening(&self, mut at_ms: u64) -> u64 {
        while !self.is_open(at_ms) && at_ms < u64::MAX {
            let start = at_ms.saturating_add((DAY_MS - self.since_start_ms(at_ms)) as u64);
            let change = self.offsets.get(self.changes_by(at_ms));
            at_ms = change.map_or(start, |(change_ms, _)| start.min(*change_ms));
        }
        at_ms
    }

    fn changes_by(&self, at_ms: u64) -> usize {
        self.offsets.partition_point(|(from_ms, _)| *from_ms <= at_ms)
    }

    /// How long ago, by the clock on the wall, it was last the starting time.
    fn since_start_ms(&self, at_ms: u64) -> i64 {
        let offset =
            self.offsets[..self.changes_by(at_ms)].last().map_or(0, |(_, seconds)| *seconds);
        let local_ms = (at_ms % DAY_MS as u64) as i64 + i64::from(offset) * 1000;
        (local_ms - minutes(self.start_minute)).rem_euclid(DAY_MS)
    }
}

fn minutes(count: u32) -> i64 {
    i64::from(count) * 60_000
}
