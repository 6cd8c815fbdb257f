//! The daily window in which runs may start.

use serde::{Deserialize, Serialize};

const DAY_MS: i64 = crate::spend::DAY_MS as i64;

/// A daily window of local time. It carries its time zone's offsets, so that the rules need no time
/// zone database and a replay decides the same on any machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hours {
    /// The start, in minutes after midnight. A window that ends before it starts spans midnight.
    pub start_minute: u32,
    pub end_minute: u32,
    /// Pairs of an instant and the offset from UTC, in seconds, from then on. They are sorted by
    /// time.
    pub offsets: Vec<(u64, i32)>,
}

impl Hours {
    pub fn is_open(&self, at_ms: u64) -> bool {
        let length_ms = (minutes(self.end_minute) - minutes(self.start_minute)).rem_euclid(DAY_MS);
        self.since_start_ms(at_ms) < length_ms || length_ms == 0
    }

    /// The first instant from `at_ms` on at which the window is open. If the clocks jump over its
    /// start, it opens at the jump; if they jump over all of it, it opens the next day.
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

    /// How long ago the window last started, by the local clock.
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
