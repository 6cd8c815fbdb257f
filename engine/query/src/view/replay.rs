//! The answers of the verbs that fold the log again or decide it again.

use std::thread;

use assize_core::answer::{Code, Rejection};
use assize_core::input::Commit;
use assize_core::text::{clip, parse_duration};
use assize_log::Topic;
use assize_projections::ids::Seq;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AsOf, EventView, Moment, Reader, Referent, usage};
use crate::replay::{self, Change, Contender, Impossible, RaceQuery, Races};
use crate::verbs::text::{self, TextAnswer};

/// What `log head` answers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HeadView {
    pub seq: Seq,
    /// It vouches for every commit up to `seq`.
    pub hash: String,
    pub state_hash: String,
}

/// What `replay` answers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReplayView {
    #[serde(flatten)]
    pub head: HeadView,
    /// Whether the fold from the first event gives the state that is being served.
    pub matches_live: bool,
    pub commits: u64,
    /// How many of them were decided alike again, each by its own version of the rules.
    /// Null without `check`.
    pub checked: Option<u64>,
    /// How many were made by the rules of a newer Assize, and so are not compared.
    pub other_rules: u64,
    /// The first that is now decided differently.
    pub difference: Option<DifferenceView>,
}

/// An input, with the events that it led to then and would lead to now.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DifferenceView {
    #[serde(flatten)]
    pub input: Contender,
    pub recorded: Vec<EventView>,
    pub decided: Vec<EventView>,
}

/// What `replay --swap` answers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SwapView {
    pub first: Contender,
    pub second: Contender,
    pub diverged: bool,
    /// `before` and `was` are of the recorded order, `after` and `now` of the other.
    pub difference: Vec<Change>,
    /// The events from the first input to the second, in each order.
    pub recorded: Vec<EventView>,
    pub swapped: Vec<EventView>,
    /// The first recorded input that could not have happened in the other order.
    pub stopped: Option<Impossible>,
    /// The last recorded event that was compared, and what differs there.
    pub followed_to: Seq,
    pub final_difference: Vec<Change>,
}

/// What `diff` answers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DiffView {
    pub from: AsOf,
    pub to: AsOf,
    pub changes: Vec<Change>,
}

/// The arguments of `races`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RacesQuery {
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub since: Option<Moment>,
    pub window: Option<String>,
}

fn events<'a>(commits: impl IntoIterator<Item = &'a Commit>) -> Vec<EventView> {
    let of =
        |commit: &'a Commit| commit.stamped().map(|(stamp, it)| EventView::new(commit, stamp, it));
    commits.into_iter().flat_map(of).collect()
}

impl Reader<'_> {
    pub(crate) fn head(&self) -> Result<HeadView, Rejection> {
        let (seq, state_hash) = (self.state.seq, replay::state_hash(self.state));
        Ok(HeadView { seq, hash: self.log.hash_at(seq)?.to_string(), state_hash })
    }

    pub(super) fn replay(&self, check: bool) -> Result<ReplayView, Rejection> {
        let replayed = replay::replay(self.log, self.state.seq, check)?;
        // A large state takes a while to hash, to compare and to free, so each has a thread.
        let state = replayed.state;
        let (head, matches_live) = thread::scope(|scope| {
            let (folded, live) = (&state, self.state);
            let comparing = scope.spawn(move || folded == live);
            (Reader { state: folded, ..*self }.head(), matches!(comparing.join(), Ok(true)))
        });
        thread::spawn(move || drop(state));
        Ok(ReplayView {
            head: head?,
            matches_live,
            commits: replayed.commits,
            checked: check.then_some(replayed.checked),
            other_rules: replayed.other_rules,
            difference: replayed.disagreement.map(|it| DifferenceView {
                input: Contender::of(&it.recorded),
                recorded: events([&it.recorded]),
                decided: events(&it.decided),
            }),
        })
    }

    pub(super) fn swap(&self, [a, b]: [Seq; 2]) -> Result<SwapView, Rejection> {
        let swapped = replay::swap(self.log, self.state.seq, a, b)?;
        Ok(SwapView {
            diverged: swapped.diverged(),
            first: swapped.first,
            second: swapped.second,

            difference: swapped.difference,
            recorded: events(&swapped.recorded),
            swapped: events(&swapped.decided),
            stopped: swapped.stopped,
            followed_to: swapped.followed_to,
            final_difference: swapped.final_difference,
        })
    }

    /// A [`DiffView`].
    pub(crate) fn diff(&self, from: Moment, to: Option<Moment>) -> TextAnswer {
        let (from, to) =
            (self.as_of(from)?, self.as_of(to.unwrap_or(Moment::Event(self.state.seq)))?);
        let changes = replay::diff(self.log, from.seq, to.seq)?.map(|change| Ok(change?));
        let view = text::with_field(text::of_list("changes", changes)?, "from", &from)?;
        text::with_field(view, "to", &to)
    }

    pub(crate) fn races(&self, query: &RacesQuery) -> Result<Races, Rejection> {
        let mut search = RaceQuery::default();
        if let Some(window) = &query.window {
            let fault =
                || usage(format!("`{}` is no window; write it like `5s`", clip(window, 40)));
            search.window_ms = parse_duration(window).ok_or_else(fault)?;
        }
        if let Some(since) = query.since {
            search.after = since.cursor(self.log)?.min(self.state.seq);
        }
        if let Some(text) = &query.reference {
            let missing = || {
                let text = clip(text, 80);
                Code::NotFound.because(format!(
                    "`{text}` is no ticket, run or key; leave it out to search everything"
                ))
            };
            search.subject = Some(self.topic(text).ok_or_else(missing)?);
        }
        Ok(replay::races(self.log, self.state, &search)?)
    }

    /// The one ticket or key that `text` names, if it does.
    pub(super) fn topic(&self, text: &str) -> Option<Topic> {
        match self.resolve(text) {
            Ok(Referent::Ticket(ticket)) => Some(Topic::Ticket(ticket.id.clone())),
            Ok(Referent::Run(run)) => Some(Topic::Ticket(run.ticket)),
            _ => self.state.kv.contains_key(text).then(|| Topic::Key(text.into())),
        }
    }
}
