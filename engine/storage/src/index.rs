//! The keys by which sled finds records: by sequence number, by topic and by type of event.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::input::Commit;
use assize_projections::ids::Seq;

use super::Topic;
use super::record::{Position, Record};
use super::store::{PAGE_LEN, key};

/// The prefix of keys that map a sequence number to the position after it, about one per page.
pub const MILESTONES: u8 = b'm';
/// The prefix of keys that hold a topic and a record's offset. The value lists the offsets of the
/// next few records on that topic: sled's cost is per key, so records in one batch share a key.
pub const TOPICS: u8 = b't';
/// The prefix of keys that hold a type of event and a block of events that has one. An entry for
/// each event would double sled's work.
pub const KINDS: u8 = b'k';

pub const BLOCK_EVENTS: u64 = 512;
const MOST_OFFSETS: usize = 128;

pub type Entry = (Vec<u8>, Vec<u8>);

#[deny(clippy::wildcard_enum_match_arm)]
pub fn topic_prefix(topic: &Topic) -> Vec<u8> {
    let (class, name) = match topic {
        Topic::Ticket(id) => (0, id.as_str()),
        Topic::Key(key) => (1, key.as_str()),
        Topic::Installation => (2, ""),
        _ => unreachable!("clippy holds this match to every topic"),
    };
    // UTF-8 never contains 0xff, so one name's prefix cannot match another name's entries.
    [&[TOPICS, class], name.as_bytes(), &[0xff]].concat()
}

pub fn kind_key(kind: &str, seq: Seq) -> Vec<u8> {
    [&[KINDS], kind.as_bytes(), &[0], &(seq / BLOCK_EVENTS).to_be_bytes()].concat()
}

/// What a commit is found by.
pub struct Outline {
    pub topics: Vec<Topic>,
    /// The type of each event.
    kinds: Vec<&'static str>,
}

impl Outline {
    pub fn of(commit: &Commit) -> Self {
        let kinds = commit.events.iter().map(|event| event.fact.kind()).collect();
        Self { topics: Vec::from_iter(Topic::all_in(commit)), kinds }
    }
}

/// The index entries for a batch of consecutive records.
#[derive(Default)]
pub struct Entries {
    topics: BTreeMap<Topic, Vec<u64>>,
    /// Each type of event, with the first event of its block. Other batches may repeat these.
    kinds: BTreeSet<(&'static str, Seq)>,
    milestones: Vec<Position>,
}

impl Entries {
    pub fn add(&mut self, record: &Record, outline: &Outline) {
        for topic in &outline.topics {
            self.topics.entry(topic.clone()).or_default().push(record.start);
        }
        for (seq, kind) in (0..=record.end.head.seq).rev().zip(outline.kinds.iter().rev()) {
            self.kinds.insert((kind, seq - seq % BLOCK_EVENTS));
        }
        if record.end.offset / PAGE_LEN != record.start / PAGE_LEN {
            self.milestones.push(record.end);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        let topics = self.topics.iter().flat_map(|(topic, offsets)| {
            offsets.chunks(MOST_OFFSETS).map(|some| {
                let rest = some[1..].iter().flat_map(|offset| offset.to_be_bytes());
                ([&topic_prefix(topic), &some[0].to_be_bytes()[..]].concat(), rest.collect())
            })
        });
        let kinds = self.kinds.iter().map(|(kind, seq)| (kind_key(kind, *seq), Vec::new()));
        let milestones =
            self.milestones.iter().map(|at| (key(MILESTONES, at.head.seq).into(), at.to_bytes()));
        topics.chain(kinds).chain(milestones)
    }
}

/// The topic's prefix and the offsets in an entry of `TOPICS`. `None` if it is damaged.
pub fn offsets_in<'a>(key: &'a [u8], value: &[u8]) -> Option<(&'a [u8], Vec<u64>)> {
    let (prefix, first) = key.split_last_chunk()?;
    let (rest, []) = value.as_chunks() else { return None };
    Some((prefix, [first].into_iter().chain(rest).map(|it| u64::from_be_bytes(*it)).collect()))
}
