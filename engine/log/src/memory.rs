use std::collections::BTreeMap;
use std::sync::Mutex;

use assize_core::input::Commit;
use assize_projections::ids::Seq;

use super::record::{Position, Record, encode_group};
use super::{Head, Log, LogError, Topic, Visit, lock};

/// A log that lasts as long as the process, with the same records and hashes as one on disk.
#[derive(Default)]
pub struct MemoryLog {
    records: Mutex<Vec<Record>>,
    /// The places of the records on each topic. It is locked after `records`.
    by_topic: Mutex<BTreeMap<Topic, Vec<usize>>>,
}

fn end(records: &[Record]) -> Position {
    records.last().map_or(Position::START, |record| record.end)
}

impl Log for MemoryLog {
    fn head(&self) -> Head {
        end(&lock(&self.records)).head
    }

    fn append(&self, expected: Seq, group: &[Commit]) -> Result<Head, LogError> {
        let mut records = lock(&self.records);
        let at = end(&records);
        if at.head.seq != expected {
            return Err(LogError::Conflict { expected });
        }
        for (record, commit) in encode_group(at, group)?.into_iter().zip(group) {
            for topic in Topic::all_in(commit) {
                lock(&self.by_topic).entry(topic).or_default().push(records.len());
            }
            records.push(record);
        }
        Ok(end(&records).head)
    }

    fn scan(&self, after: Seq, visit: Visit) -> Result<(), LogError> {
        let first = lock(&self.records).partition_point(|record| record.end.head.seq <= after);
        // The lock is not held across a visit, which may read the log itself.
        for commit in (first..).map_while(|n| lock(&self.records).get(n).map(Record::decode)) {
            if visit(commit?).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn hash_at(&self, seq: Seq) -> Result<blake3::Hash, LogError> {
        let records = lock(&self.records);
        let before = records.partition_point(|record| record.end.head.seq < seq);
        Ok(end(&records[..(before + usize::from(seq > 0)).min(records.len())]).head.hash)
    }

    fn about(&self, topic: &Topic) -> Result<Vec<Commit>, LogError> {
        let records = lock(&self.records);
        lock(&self.by_topic)
            .get(topic)
            .into_iter()
            .flatten()
            .map(|n| records[*n].decode())
            .collect()
    }
}
