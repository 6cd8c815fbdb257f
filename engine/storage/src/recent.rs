//! The outlines of the newest records, kept in memory until sled's index has them. Otherwise each
//! would be decoded again to be indexed, and by every reader who looks for the few on one topic.

use std::collections::VecDeque;

use super::Topic;
use super::index::Outline;
use super::record::Position;

/// The most records remembered. If sled falls further behind, readers scan the mirror.
const MOST_RECORDS: usize = 1 << 17;

/// The outlines of consecutive records up to the log's end, each with the position before it.
#[derive(Default)]
pub struct Recent(VecDeque<(Position, Outline)>);

impl Recent {
    pub fn push(&mut self, before: Position, outline: Outline) {
        if self.0.len() == MOST_RECORDS {
            self.0.pop_front();
        }
        self.0.push_back((before, outline));
    }

    pub fn forget_before(&mut self, offset: u64) {
        self.0.drain(..self.0.partition_point(|(before, _)| before.offset < offset));
    }

    /// That of the record at `offset`, if it is remembered.
    pub fn outline_at(&self, offset: u64) -> Option<&Outline> {
        self.place_of(offset).map(|place| &self.0[place].1)
    }

    fn place_of(&self, offset: u64) -> Option<usize> {
        self.0.binary_search_by_key(&offset, |(before, _)| before.offset).ok()
    }

    /// The records on `topic` from `offset` on, or `None` if the one at `offset` is not remembered.
    pub fn about(&self, topic: &Topic, offset: u64) -> Option<Vec<Position>> {
        let records = self.0.range(self.place_of(offset)?..);
        let records = records.filter(|(_, outline)| outline.topics.contains(topic));
        Some(records.map(|(before, _)| *before).collect())
    }
}
