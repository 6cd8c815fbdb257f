//! Tickets with all that a board shows of them, in lanes or as a graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use assize_core::answer::{Code, Rejection};
use assize_core::text::clip;
use assize_log::LogError;
use assize_projections::State;
use assize_projections::account::usd;
use assize_projections::board::{Ticket, TicketState};
use assize_projections::event::Wait;
use assize_projections::ids::{Seq, TicketId};
use assize_projections::run::{Landing, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reader, Referent, RunView, TicketRow};

const CARDS_IN_A_LANE: usize = 25;
/// Each card that has run costs a read of its history.
const MOST_CARDS_IN_A_LANE: usize = 1000;
const MOST_IN_A_GRAPH: usize = 120;

/// A column of the web board.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lane {
    NeedsYou,
    Waiting,
    Ready,
    Running,
    Finished,
    Archived,
}

/// A ticket with all that the web board shows of it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Card {
    #[serde(flatten)]
    pub row: TicketRow,
    pub lane: Lane,
    pub blocked_by: Vec<TicketId>,
    /// Whether it lets those that wait for it go ahead.
    pub succeeded: bool,
    /// Its own, or else the default.
    pub target: Option<String>,
    pub cost_usd: Option<f64>,
    pub last_run: Option<RunView>,
    /// The verbs that would move it, the likeliest first.
    pub actions: Vec<String>,
}

/// The arguments of `cards`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CardsQuery {
    /// Words that its id or its title must hold, in any letter case.
    pub search: Option<String>,
    pub project: Option<String>,
    pub target: Option<String>,
    /// The most cards in a lane.
    pub limit: Option<usize>,
}

/// What `cards` answers.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Cards {
    pub lanes: BTreeMap<Lane, Vec<Card>>,
    /// Before the limit.
    pub counts: BTreeMap<Lane, usize>,
}

/// The arguments of `graph`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GraphQuery {
    /// Only this ticket, and those that are linked to it however remotely.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
}

/// What `graph` answers.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Graph {
    /// Each names its edges in `blocked_by`.
    pub tickets: Vec<Card>,
    /// How many more there are.
    pub elided: usize,
    pub landing_queue: Vec<Card>,
}

/// The tickets that wait for a person.
type Attention<'a> = BTreeSet<&'a TicketId>;

impl Reader<'_> {
    pub(crate) fn cards(&self, query: &CardsQuery) -> Result<Cards, Rejection> {
        use Lane::*;
        let attention: Attention = self.attention().into_iter().map(|it| &it.id).collect();
        let search = query.search.as_deref().unwrap_or_default().to_lowercase();
        let mut lanes = BTreeMap::from(
            [NeedsYou, Waiting, Ready, Running, Finished, Archived].map(|it| (it, Vec::new())),
        );
        for ticket in self.state.board.newest_first() {
            let holds = |word| {
                let texts = [ticket.id.as_str(), &ticket.spec.name];
                texts.iter().any(|text| text.to_lowercase().contains(word))
            };
            if query.project.as_ref().is_none_or(|it| *it == ticket.spec.project)
                && query.target.as_ref().is_none_or(|it| Some(it) == self.target_of(ticket))
                && search.split_whitespace().all(holds)
            {
                lanes.entry(lane(ticket, &attention)).or_default().push(ticket);
            }
        }
        let limit = query.limit.unwrap_or(CARDS_IN_A_LANE).min(MOST_CARDS_IN_A_LANE);
        let mut view = Cards::default();
        for (lane, mut tickets) in lanes {
            match lane {
                // A live run that waits is the more pressing.
                NeedsYou => tickets.sort_by_key(|it| it.live_run().is_none()),
                Waiting | Ready | Running => {
                    tickets.sort_by_key(|it| (it.trigger.is_none(), it.rank()))
                }
                Finished | Archived => tickets.sort_by_key(|it| Reverse(last_active(it))),
            }
            view.counts.insert(lane, tickets.len());
            view.lanes.insert(lane, self.cards_of(tickets.into_iter().take(limit), &attention)?);
        }
        Ok(view)
    }

    pub(crate) fn graph(&self, query: &GraphQuery) -> Result<Graph, Rejection> {
        let board = &self.state.board;
        let mut links = BTreeMap::<&TicketId, Vec<&TicketId>>::new();
        for ticket in board.newest_first().filter(|it| it.state() != TicketState::Archived) {
            for parent in &ticket.spec.blocked_by {
                links.entry(&ticket.id).or_default().push(parent);
                links.entry(parent).or_default().push(&ticket.id);
            }
        }
        let mut starts = match &query.reference {
            None => Vec::from_iter(board.newest_first().filter(|it| links.contains_key(&it.id))),
            Some(text) => match self.resolve(text)? {
                Referent::Ticket(ticket) => vec![ticket],
                _ => {
                    let text = clip(text, 80);
                    let message = format!("`{text}` is no ticket; `assize board` lists them");
                    return Err(Code::NotFound.because(message));
                }
            },
        };
        starts.sort_by_key(|ticket| ticket.succeeded);

        // Nearest first, so that what the limit leaves out is far from what was asked for.
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        for start in starts {
            let mut next = VecDeque::from([&start.id]);
            while let Some(id) = next.pop_front() {
                if seen.insert(id) {
                    found.extend(board.get(id));
                    next.extend(links.get(id).into_iter().flatten());
                }
            }
        }
        let elided = found.len().saturating_sub(MOST_IN_A_GRAPH);
        found.truncate(MOST_IN_A_GRAPH);
        found.sort_by_key(|ticket| ticket.registered_at);
        let attention: Attention = self.attention().into_iter().map(|it| &it.id).collect();
        let landing = self.state.landing_queue.iter().filter_map(|run| board.get(&run.ticket));
        Ok(Graph {
            tickets: self.cards_of(found.into_iter(), &attention)?,
            elided,
            landing_queue: self.cards_of(landing, &attention)?,
        })
    }

    fn target_of<'t>(&'t self, ticket: &'t Ticket) -> Option<&'t String> {
        let default = || self.state.settings.config()?.default_target.as_ref();
        ticket.spec.agent.target.as_ref().or_else(default)
    }

    fn cards_of<'t>(
        &self,
        tickets: impl Iterator<Item = &'t Ticket>,
        attention: &Attention,
    ) -> Result<Vec<Card>, LogError> {
        let card = |ticket: &Ticket| {
            let live = ticket.live_run().and_then(|run| self.state.run(&run));
            let history = (live.is_none() && ticket.runs > 0)
                .then(|| self.history(&ticket.id))
                .transpose()?;
            let last_run = live.or(history.as_ref().and_then(|history| history.runs.last()));
            Ok(Card {
                row: self.row(ticket),
                lane: lane(ticket, attention),
                blocked_by: ticket.spec.blocked_by.clone(),
                succeeded: ticket.succeeded,
                target: self.target_of(ticket).cloned(),
                cost_usd: self.state.spend.of_ticket(&ticket.id).cost_micro_usd.map(usd),
                last_run: last_run.map(|run| self.run_view(run)),
                actions: live
                    .map_or_else(|| idle_actions(self.state, ticket), live_actions)
                    .into_iter()
                    .map(Into::into)
                    .collect(),
            })
        };
        tickets.map(card).collect()
    }
}

fn lane(ticket: &Ticket, attention: &Attention) -> Lane {
    match ticket.state() {
        _ if attention.contains(&ticket.id) => Lane::NeedsYou,
        TicketState::Failed | TicketState::NeedsReview => Lane::NeedsYou,
        TicketState::Held | TicketState::Blocked => Lane::Waiting,
        TicketState::Ready => Lane::Ready,
        TicketState::Claimed => Lane::Running,
        TicketState::Merged | TicketState::Done => Lane::Finished,
        TicketState::Archived => Lane::Archived,
    }
}

fn last_active(ticket: &Ticket) -> Seq {
    ticket.held_slots.last().map_or(ticket.registered_at, |(_, end)| *end)
}

fn idle_actions(state: &State, ticket: &Ticket) -> Vec<&'static str> {
    let mut actions = match ticket.state() {
        TicketState::Blocked if ticket.block.is_some() => vec!["unblock", "close", "remove"],
        TicketState::Ready if ticket.trigger.is_none() => vec!["run", "hold", "close", "remove"],
        TicketState::Ready | TicketState::Blocked => vec!["hold", "close", "remove"],
        TicketState::Held => vec!["ready", "close", "remove"],
        TicketState::Failed | TicketState::NeedsReview => vec!["retry", "close", "remove"],
        TicketState::Merged | TicketState::Done => vec!["reopen", "remove"],
        TicketState::Archived => vec!["reopen"],
        TicketState::Claimed => return Vec::new(),
    };
    let kept = ticket.last_run().and_then(|run| state.retention.kept(&run));
    if ticket.is_stopped() && kept.is_some_and(|kept| kept.unmerged && kept.resumable) {
        actions.insert(1, "accept");
    }
    if ticket.change.is_some() && state.board.reverted_by(ticket).is_none() {
        actions.insert(0, "revert");
    }
    actions
}

fn live_actions(run: &Run) -> Vec<&'static str> {
    match (&run.landing, &run.wait) {
        _ if run.is_ending() => Vec::new(),
        (Landing::Started | Landing::Landed(_), Some(Wait::Approval { .. })) => {
            vec!["approve", "reject"]
        }
        (Landing::Started | Landing::Landed(_), _) => Vec::new(),
        (_, Some(Wait::Approval { .. })) => vec!["approve", "reject", "cancel"],
        (_, Some(Wait::Target { .. })) => vec!["retry", "cancel"],
        _ if run.is_outside() => vec!["reclaim", "cancel"],
        _ => vec!["cancel"],
    }
}
