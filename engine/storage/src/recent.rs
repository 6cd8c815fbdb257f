//! What the newest records are about, kept in memory until sled's index has them. Without it a
//! reader would decode all that sled has yet to be fed, to find the few records on one topic.

use std::collections::VecDeque;

use super::Topic;
use super::record::Position;

/// If sled falls further behind than this, readers go through the mirror.
const MOST_RECORDS: usize = 1 << 17;

/// An unbroken row of records that ends where the log does, each by the position before it.
#[derive(Default)]
pub struct Recent(VecDeque<(Position, Vec<Topic>)>);

impl Recent {
    pub fn push(&mut self, before: Position, topics: Vec<Topic>) {
        if self.0.len() == MOST_RECORDS {
            self.0.pop_front();
        }
        self.0.push_back((before, topics));
    }

    pub fn forget_before(&mut self, offset: u64) {
        self.0.drain(..self.0.partition_point(|(before, _)| before.offset < offset));
    }

    /// The records on `topic` from `offset` on. `None` unless the one at `offset` is here.
    pub fn about(&self, topic: &Topic, offset: u64) -> Option<Vec<Position>> {
        let first = self.0.binary_search_by_key(&offset, |(before, _)| before.offset).ok()?;
        let records = self.0.range(first..).filter(|(_, topics)| topics.contains(topic));
        Some(records.map(|(before, _)| *before).collect())
    }
}
