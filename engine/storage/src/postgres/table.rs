//! The log's table. A row holds the records of one append, in the bytes that the mirror would have.
//!
//! A row's key is the event that it follows, so of two writers at one head exactly one succeeds.

use std::fmt::Write;
use std::ops::ControlFlow;

use super::session::{Failure, Session};
use crate::record::{Position, Record, Records};
use crate::{Head, LogError};

/// Creates the tables. The lock is needed because `IF NOT EXISTS` can fail if two nodes start at
/// once.
const CREATE: &str = "
    SELECT pg_advisory_xact_lock(hashtext('assize_log'));
    CREATE TABLE IF NOT EXISTS assize_log (
        after bigint PRIMARY KEY,
        previous bytea NOT NULL,
        seq bigint NOT NULL UNIQUE,
        hash bytea NOT NULL,
        records bytea NOT NULL
    );
    CREATE TABLE IF NOT EXISTS assize_leases (
        node text PRIMARY KEY,
        instance text NOT NULL,
        expires timestamptz NOT NULL
    )";

/// Reads rows from the one that reaches the reader's head, to prove that the chain includes it.
const READ: &str = "
    SELECT after, previous, seq, hash, CASE WHEN seq > $1 THEN records END
    FROM assize_log WHERE seq >= $1 ORDER BY seq LIMIT 128";
const ROWS_A_READ: usize = 128;

/// Creates the tables only if they are missing, so that a role that cannot create any can still
/// work.
pub(super) fn create(session: &mut Session) -> Result<(), Failure> {
    if session.execute("SELECT 1 WHERE to_regclass('assize_leases') IS NULL")? > 0 {
        session.execute(CREATE)?;
    }
    Ok(())
}

/// The last event, or 0.
pub(super) fn last_seq(session: &mut Session) -> Result<u64, LogError> {
    let rows = session.query("SELECT coalesce(max(seq), 0) FROM assize_log", &[])?;
    Ok(rows.first().map_or(0, |row| row.get::<_, i64>(0) as u64))
}

/// Adds `records` and wakes the listeners if the log ends at `after`, and returns whether it did.
/// Repeating it is harmless. Only decimal and hexadecimal digits are put into the SQL.
pub(super) fn insert(
    session: &mut Session,
    after: Head,
    records: &[Record],
    sender: &str,
) -> Result<bool, Failure> {
    let end = records.last().map_or(after, |last| last.end.head);
    let mut bytes = Vec::new();
    records.iter().for_each(|record| record.write_to(&mut bytes));
    let digits = bytes.iter().fold(String::with_capacity(2 * bytes.len()), |mut text, byte| {
        _ = write!(text, "{byte:02x}");
        text
    });
    let (seq, previous) = (after.seq, after.hash);
    let sql = format!(
        "WITH added AS (
            INSERT INTO assize_log
            SELECT {seq}, decode('{previous}', 'hex'), {}, decode('{}', 'hex'), decode('{digits}', 'hex')
            WHERE {seq} = 0 OR EXISTS (
                SELECT FROM assize_log WHERE seq = {seq} AND hash = decode('{previous}', 'hex'))
            ON CONFLICT DO NOTHING RETURNING 1)
        SELECT pg_notify('assize_log', '{sender}') FROM added",
        end.seq, end.hash
    );
    Ok(session.execute(&sql)? > 0)
}

/// Passes every record after `at` to `take` in batches, checking each against the one before.
pub(super) fn read_after(
    session: &mut Session,
    mut at: Position,
    mut take: impl FnMut(&[Record]) -> Result<(), LogError>,
) -> Result<Head, LogError> {
    while read_some(session, &mut at, &mut take)?.is_continue() {}
    Ok(at.head)
}

fn read_some(
    session: &mut Session,
    at: &mut Position,
    take: &mut impl FnMut(&[Record]) -> Result<(), LogError>,
) -> Result<ControlFlow<()>, LogError> {
    let rows = session.fetch(READ, at.head.seq as i64)?;
    if rows.is_empty() && at.head.seq > 0 {
        return Err(LogError::Diverged { seq: at.head.seq });
    }
    let mut all = Vec::new();
    for row in &rows {
        let damaged = || LogError::DamagedInDatabase { seq: at.head.seq + 1 };
        let head = |column| {
            let hash = blake3::Hash::from_slice(row.try_get(column + 1).ok()?).ok()?;
            Some(Head::new(row.try_get::<_, i64>(column).ok()? as u64, hash))
        };
        let (start, end) = head(0).zip(head(2)).ok_or_else(damaged)?;
        let bytes: Option<&[u8]> = row.try_get(4).map_err(|_| damaged())?;
        let start = Position { offset: 0, head: if bytes.is_some() { start } else { end } };
        let bytes = bytes.unwrap_or_default();

        // The reader's head may be in the middle of a row, since an import regroups the records.
        let mut known = Records::new(bytes, start);
        while known.at.head.seq < at.head.seq && known.read()?.is_some() {}
        match known.at.head {
            reached if reached == at.head => {}
            reached if reached.seq == at.head.seq => {
                return Err(LogError::Diverged { seq: reached.seq });
            }
            _ => return Err(damaged()),
        }
        let mut records = Records::new(&bytes[known.at.offset as usize..], *at);
        while let Some(record) = records.read()? {
            all.push(record);
        }
        if records.at.head != end {
            return Err(LogError::DamagedInDatabase { seq: records.at.head.seq + 1 });
        }
        *at = records.at;
    }
    take(&all)?;
    Ok(if rows.len() < ROWS_A_READ { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
}
