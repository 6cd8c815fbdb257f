//! The keys by which sled finds records: by sequence number, by topic and by type of event.

use std::collections::BTreeSet;

use assize_projections::ids::Seq;

use super::Topic;
use super::record::Record;
use super::store::{PAGE_LEN, key};
use crate::input::Commit;

/// From a sequence number to the position after it, about once a page.
pub const MILESTONES: u8 = b'm';
/// A topic and the offset of a record on it.
pub const TOPICS: u8 = b't';
/// A type of event and a block that holds one. An entry for each event would double sled's work.
pub const KINDS: u8 = b'k';

pub const BLOCK_EVENTS: u64 = 512;

pub type Entry = (Vec<u8>, Vec<u8>);

pub fn topic_prefix(topic: &Topic) -> Vec<u8> {
    let (class, name) = match topic {
        Topic::Ticket(id) => (0, id.as_str()),
        Topic::Key(key) => (1, key.as_str()),
        Topic::Installation => (2, ""),
    };
    // No text holds this byte, so no name's entries lie under another's prefix.
    [&[TOPICS, class], name.as_bytes(), &[0xff]].concat()
}

pub fn kind_key(kind: &str, seq: Seq) -> Vec<u8> {
    [&[KINDS], kind.as_bytes(), &[0], &(seq / BLOCK_EVENTS).to_be_bytes()].concat()
}

/// Those of type `KINDS` are shared with the records around it.
pub fn entries(record: &Record, commit: &Commit) -> Vec<Entry> {
    let offset = record.start.to_be_bytes();
    let topics =
        Topic::all_in(commit).into_iter().map(|it| [&topic_prefix(&it), &offset[..]].concat());
    let kinds = commit.stamped().map(|(stamp, event)| kind_key(event.fact.kind(), stamp.seq));
    let keys: BTreeSet<Vec<u8>> = topics.chain(kinds).collect();
    let turns_a_page = record.end.offset / PAGE_LEN != record.start / PAGE_LEN;
    let milestone =
        turns_a_page.then(|| (key(MILESTONES, record.end.head.seq).into(), record.end.to_bytes()));
    keys.into_iter().map(|key| (key, Vec::new())).chain(milestone).collect()
}
