//! Budgets stop new executions of agents, never one that is under way. A budget protects what is
//! spent now, so it comes from the current config, not from the one that a run began with.

use assize_projections::State;
use assize_projections::account::Usage;
use assize_projections::event::{Block, BlockKind};
use assize_projections::ids::TicketId;
use assize_projections::spend::{Budget, DAY_MS, start_of_day};

use crate::text::dollars;

/// How the reason begins and ends when a ticket is blocked by its budget.
pub(super) const TICKET_SPENT: &str = "the ticket has used ";
pub(super) const RAISE_IT: &str = "; raise that";

pub(crate) fn ticket_block(state: &State, ticket: &TicketId) -> Option<Block> {
    let budget = state.settings.config()?.ticket_budget;
    let spent = exhausted(budget, state.spend.of_ticket(ticket), "per_ticket")?;
    Some(Block::new(BlockKind::Budget, format!("{TICKET_SPENT}{spent}{RAISE_IT}")))
}

/// If the day's budget is spent, a description of the limit and of how much was used.
pub fn day_spent(state: &State) -> Option<String> {
    exhausted(state.settings.config()?.day_budget, state.spend.of_day(state.now_ms), "per_day")
}

pub fn next_day_ms(state: &State) -> u64 {
    start_of_day(state.now_ms).saturating_add(DAY_MS)
}

fn exhausted(budget: Budget, used: Usage, key: &str) -> Option<String> {
    let (cost, tokens) = (used.cost_micro_usd.unwrap_or(0), used.tokens());
    match budget {
        Budget { micro_usd: Some(limit), .. } if cost >= limit => {
            Some(format!("{} of the {} in `budget.{key}_usd`", dollars(cost), dollars(limit)))
        }
        Budget { tokens: Some(limit), .. } if tokens >= limit => {
            Some(format!("{tokens} tokens of the {limit} in `budget.{key}_tokens`"))
        }
        _ => None,
    }
}
