use std::sync::Mutex;

use assize_projections::ids::{Seq, TicketId};

use super::record::{Position, Record, encode_group};
use super::store::tickets_named;
use super::{Head, Log, LogError, Visit, lock};
use crate::input::Commit;

/// A log that lasts as long as the process, with the same records and hashes as one on disk.
#[derive(Default)]
pub struct MemoryLog {
    records: Mutex<Vec<Record>>,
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
        records.extend(encode_group(at, group)?);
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

    fn about(&self, ticket: &TicketId) -> Result<Vec<Commit>, LogError> {
        let mut commits =
            lock(&self.records).iter().map(Record::decode).collect::<Result<Vec<_>, _>>()?;
        commits.retain(|commit| tickets_named(commit).contains(ticket));
        Ok(commits)
    }
}
