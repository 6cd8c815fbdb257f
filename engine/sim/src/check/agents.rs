//! Checkers of what follows from agent results: spend, conversations, and errors that need a
//! person.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{BlockKind, Ending, RunEvent, Wait};
use assize_projections::ids::Role;
use assize_projections::spend::Budget;

use super::case::Moment;
use super::{Case, Finding};
use crate::dice::DAY_MS;

/// No agent starts once a budget is spent, and nothing is stopped for one that is not.
pub fn budgets_stop_agents_exactly_when_spent(case: &Case) -> Finding {
    let (mut budgets, mut by_ticket, mut by_day) =
        (Default::default(), BTreeMap::new(), BTreeMap::new());
    // In this world a token costs a millionth of a dollar.
    let spent = |budget: Budget, used: Option<&u64>| {
        [budget.tokens, budget.micro_usd].iter().flatten().any(|limit| used >= Some(limit))
    };
    for (now_ms, moment) in case.timed_moments() {
        let (run, event) = match moment {
            Moment::Config(config) => {
                budgets = (config.ticket_budget, config.day_budget);
                continue;
            }
            Moment::Run(run, event) => (run, event),
            _ => continue,
        };
        let ticket_spent = spent(budgets.0, by_ticket.get(&run.ticket));
        let day_spent = spent(budgets.1, by_day.get(&(now_ms / DAY_MS)));
        match event {
            RunEvent::ExecutionStarted { execution, agent: Some(_), .. } => {
                ensure!(!ticket_spent && !day_spent, "{run}/{execution} started beyond a budget")
            }
            RunEvent::ExecutionEnded { account: Some(account), .. } => {
                *by_ticket.entry(&run.ticket).or_default() += account.usage.tokens();
                *by_day.entry(now_ms / DAY_MS).or_default() += account.usage.tokens();
            }
            RunEvent::BlockRequested { block, .. } if block.kind == BlockKind::Budget => {
                ensure!(ticket_spent, "{run} was blocked within its budget")
            }
            RunEvent::RunWaiting(Wait::Budget) => {
                ensure!(day_spent, "{run} waited within the day's budget")
            }
            _ => {}
        }
    }
    let (logged, folded) =
        (by_day.values().sum::<u64>(), case.trace.state.spend.total.usage.tokens());
    ensure!(logged == folded, "executions used {logged} tokens, and the total is {folded}");
    Ok(())
}

/// Only the agent that does a ticket's work resumes its conversation, and only on the same target.
/// No token is counted twice.
pub fn a_conversation_has_one_owner_and_is_charged_once(case: &Case) -> Finding {
    let (mut starts, mut owners, mut charged) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for (run, event) in case.run_events() {
        match event {
            RunEvent::ExecutionStarted { execution, stage, agent: Some(agent), .. } => {
                let acts = matches!(execution.role, Role::Action | Role::Turn(_));
                // The reviews of one pull request share a conversation, though each is a ticket.
                let pull = case.terms(run)?.claim.pull().map(|it| (&it.repository, it.number));
                let owner = (pull.ok_or(&run.ticket), stage, &agent.target, acts);
                let resumed = agent.resumes.as_ref().map(|it| owners.get(&it.id));
                ensure!(
                    resumed.is_none_or(|its| acts && its == Some(&owner)),
                    "{run}/{execution} resumed a conversation that is not its own"
                );
                starts.insert((run, execution), owner);
            }
            RunEvent::ExecutionEnded { execution, account: Some(account), .. } => {
                let Some(id) = &account.conversation else { continue };
                owners.insert(id, starts[&(run, execution)]);
                let sum = charged.entry(id).or_insert(0);
                *sum += account.usage.tokens();
                ensure!(
                    *sum == account.totals.tokens(),
                    "{id} was charged {sum}, against {account:?}"
                );
            }
            _ => {}
        }
    }
    Ok(())
}

/// After such an error a run starts no more processes, unless its stage already has a verdict.
pub fn a_bad_login_or_model_is_never_retried(case: &Case) -> Finding {
    let (mut stuck, mut answered) = (BTreeSet::new(), BTreeSet::new());
    for (run, event) in case.run_events() {
        match event {
            RunEvent::StageStarted { .. } => _ = answered.remove(run),
            RunEvent::VerdictReported(_) => _ = answered.insert(run),
            RunEvent::ExecutionEnded {
                ending: Ending::Unauthenticated | Ending::UnknownModel,
                ..
            } if !answered.contains(run) => {
                stuck.insert(run);
            }
            // A git failure ends the stage first, and the flow may then return to an earlier one.
            RunEvent::GitFailed(_) => _ = stuck.remove(run),
            RunEvent::ExecutionStarted { execution, .. } => {
                ensure!(
                    !stuck.contains(run),
                    "{run}/{execution} started, though the run needs a fix"
                )
            }
            _ => {}
        }
    }
    Ok(())
}
