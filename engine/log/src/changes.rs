//! A commit without its input. That is all that a fold needs, and costs half as much to decode.

use assize_core::input::{Commit, Stimulus};
use assize_projections::State;
use assize_projections::event::Event;
use assize_projections::ids::Seq;
use bincode::BorrowDecode;

#[derive(Debug, PartialEq)]
pub struct Changes {
    seq: Seq,
    /// The version of the rules that decided it.
    pub rules: u32,
    at_ms: u64,
    events: Vec<Event>,
    /// An idempotency key, and the answer that is kept under it.
    kept: Option<(String, String)>,
}

impl Changes {
    /// Applies those of its events that follow `state`, up to event `last`.
    pub fn fold_into(&self, state: &mut State, last: Seq) {
        let wanted = state.seq + 1..=last;
        for (_, event) in (self.seq..).zip(&self.events).filter(|(seq, _)| wanted.contains(seq)) {
            state.apply(self.at_ms, &event.fact);
        }
        let is_whole = state.seq + 1 == self.seq + self.events.len() as u64;
        if let Some((key, answer)) = self.kept.as_ref().filter(|_| is_whole) {
            state.answers.keep(key, answer, self.at_ms);
        }
    }
}

impl From<Commit> for Changes {
    fn from(commit: Commit) -> Self {
        let Commit { seq, rules, input, events, kept_answer, .. } = commit;
        let kept = input.stimulus.answer_key().zip(kept_answer);
        Self { seq, rules, at_ms: input.at_ms, events, kept }
    }
}

/// A [`Commit`] as format 2 stores it, with its stimulus left as bytes.
#[derive(BorrowDecode)]
pub(crate) struct Skimmed<'a> {
    seq: Seq,
    _node: &'a str,
    rules: u32,
    at_ms: u64,
    stimulus: &'a [u8],
    events: Vec<Event>,
    kept_answer: Option<String>,
    _by: Option<&'a str>,
}

impl Skimmed<'_> {
    pub fn changes(self) -> Result<Changes, bincode::error::DecodeError> {
        let Self { seq, rules, at_ms, stimulus, events, kept_answer, .. } = self;
        let key = match kept_answer {
            Some(_) => Stimulus::unpack(stimulus)?.answer_key(),
            None => None,
        };
        Ok(Changes { seq, rules, at_ms, events, kept: key.zip(kept_answer) })
    }
}
