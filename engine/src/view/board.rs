use std::collections::BTreeMap;

use assize_projections::board::TicketState;
use serde::{Deserialize, Serialize};

use super::{Reader, TicketRow};
use crate::answer::{Code, Rejection};
use crate::text::{clip, suggest};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoardQuery {
    pub project: Option<String>,
    /// The most rows in a column.
    pub limit: Option<usize>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BoardView {
    /// Open columns are in the order in which their tickets would run, settled ones newest first.
    pub columns: BTreeMap<TicketState, Vec<TicketRow>>,
    /// Before any limit.
    pub counts: BTreeMap<TicketState, usize>,
}

impl Reader<'_> {
    pub(crate) fn board(&self, query: &BoardQuery) -> Result<BoardView, Rejection> {
        let projects = self.state.settings.config().map(|config| &config.projects);
        if let Some((project, known)) =
            query.project.as_ref().zip(projects).filter(|(it, all)| !all.contains_key(*it))
        {
            let hint = suggest(project, known.keys().map(String::as_str));
            return Err(Code::NotFound
                .because(format!("there is no project `{}`; {hint}", clip(project, 80))));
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
