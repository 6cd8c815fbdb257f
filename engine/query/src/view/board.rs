use std::collections::BTreeMap;

use assize_core::answer::Rejection;
use assize_core::decide::require_project;
use assize_projections::board::TicketState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reader, TicketRow};

/// The arguments of `board`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BoardQuery {
    pub project: Option<String>,
    /// The most rows in a column.
    pub limit: Option<usize>,
}

/// What `board` answers.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BoardView {
    /// Open columns are in the order in which their tickets would run, settled ones newest first.
    pub columns: BTreeMap<TicketState, Vec<TicketRow>>,
    /// Before any limit.
    pub counts: BTreeMap<TicketState, usize>,
}

impl Reader<'_> {
    pub(crate) fn board(&self, query: &BoardQuery) -> Result<BoardView, Rejection> {
        if let Some(config) = self.state.settings.config() {
            require_project(config, query.project.as_deref())?;
        }
        let mut view = BoardView::default();
        for state in TicketState::ALL {
            let all = self.state.board.in_state(state);
            let mut tickets: Vec<_> = all
                .filter(|it| query.project.as_ref().is_none_or(|p| *p == it.spec.project))
                .collect();
            if state.settled() {
                tickets.sort_by_key(|ticket| std::cmp::Reverse(ticket.registered_at));
            }
            view.counts.insert(state, tickets.len());
            let rows = tickets
                .into_iter()
                .take(query.limit.unwrap_or(usize::MAX))
                .map(|ticket| self.row(ticket));
            view.columns.insert(state, rows.collect());
        }
        Ok(view)
    }
}
