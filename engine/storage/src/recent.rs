//! The topics of the newest records, kept in memory until sled's index has them. Otherwise a reader
//! would decode every record that sled lacks, to find the few on one topic.

use std::collections::VecDeque;

use super::Topic;
use super::record::Position;

/// The most records remembered. If sled falls further behind, readers scan the mirror.
const MOST_RECORDS: usize = 1 << 17;

/// The topics of consecutive records up to the log's end, each with the position before it.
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

    /// The records on `topic` from `offset` on, or `None` if the one at `offset` is not remembered.
    pub fn about(&self, topic: &Topic, offset: u64) -> Option<Vec<Position>> {
        let first = self.0.binary_search_by_key(&offset, |(before, _)| before.offset).ok()?;
        let records = self.0.range(first..).filter(|(_, topics)| topics.contains(topic));
        Some(records.map(|(before, _)| *before).collect())
    }
}
