//! `GET /metrics`. Every figure is read from the log's state, so a restart resets none.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use assize_engine::answer::Rejection;
use assize_engine::verbs::{OverviewQuery, SpendQuery, args};
use assize_engine::view::{Overview, SpendView};
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::api::reply;
use super::{Board, internal};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub async fn metrics(State(board): State<Arc<Board>>) -> Response {
    match exposition(&board).await {
        Ok(text) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(rejection) => reply(Err(rejection)),
    }
}

async fn exposition(board: &Board) -> Result<String, Rejection> {
    let overview = board.ask(&OverviewQuery::default()).await?;
    let spend = board.ask(&args!(SpendQuery { limit: Some(0) })).await?;
    let (mut registry, mut text) = (Registry::with_prefix("assize"), String::new());
    register_state(&mut registry, &overview);
    register_spend(&mut registry, &spend);
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(internal)?;
    Ok(text)
}

fn register_state(registry: &mut Registry, now: &Overview) {
    registry.register("events", "Events in the log", ConstCounter::new(now.head));
    for (name, help, value) in [
        ("attention", "Tickets that wait for a person", now.attention),
        ("live_runs", "Runs that have not finished", now.live_runs),
        ("slots_in_use", "Runs that hold a slot", now.gate.active_agents),
        ("slots", "The most runs that may hold a slot", now.gate.max_agents as usize),
        ("landing_queue", "Runs in the landing queue", now.landing),
        ("paused", "1 while no new run may start", now.paused.into()),
        ("storage_writable", "0 while the log cannot be written", now.gate.storage.writable.into()),
        ("config_problems", "Errors in the config files", now.config_problems.len()),
        (
            "service_problems",
            "Repositories and channels that need a person",
            now.service_problems.len(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    let [tickets, cooling] = [(); 2].map(|()| Family::<Labels, Gauge>::default());
    for (state, count) in &now.tickets {
        tickets.get_or_create(&vec![("state", state.to_string())]).set(*count as i64);
    }
    for target in &now.targets {
        let is_cooling = now.gate.cooldowns.iter().any(|it| it.target == *target);
        cooling.get_or_create(&vec![("target", target.clone())]).set(is_cooling.into());
    }
    registry.register("tickets", "Tickets in each state", tickets);
    registry.register("target_cooling", "1 while a target is out of quota or down", cooling);
}

fn register_spend(registry: &mut Registry, spend: &SpendView) {
    let [executions, tokens] = [(); 2].map(|()| Family::<Labels, Counter>::default());
    let cost = Family::<Labels, Counter<f64, AtomicU64>>::default();
    for (target, row) in &spend.by_target {
        let target = ("target", target.clone());
        for (direction, count) in
            [("input", row.usage.input_tokens), ("output", row.usage.output_tokens)]
        {
            let labels = vec![target.clone(), ("direction", direction.into())];
            tokens.get_or_create(&labels).inc_by(count.unwrap_or(0));
        }
        let labels = vec![target];
        executions.get_or_create(&labels).inc_by(row.executions);
        cost.get_or_create(&labels).inc_by(row.usage.cost_usd.unwrap_or(0.0));
    }
    registry.register("agent_executions", "Executions of agents that have ended", executions);
    registry.register("agent_tokens", "Tokens that agents reported", tokens);
    registry.register("agent_cost_usd", "The cost that agents reported", cost);
}
