//! Who may say which verb, and where each one goes: to the rules, to a reader, or to the daemon.

use std::sync::Arc;

use assize_core::answer::{Answer, Code, Rejection};
use assize_core::input::{Caller, Command, Stimulus};
use assize_core::text::{clip, list, suggest};
use assize_effects::process::linux::GRACE;
use assize_projections::Json;
use assize_projections::ids::{ExecutionId, RunId};
use assize_query::brief::{self, Brief};
use assize_query::view::{self, Reader, Shown};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantNames;

use super::protocol::Request;
use super::queries::{self, read};
use super::server::SocketKind;
use super::{Daemon, Exit, Operator, blocking, intake};

const OF_THE_DAEMON: [&str; 4] = ["daemon", "restart", "brief", "log_verify"];
const WORKER_COMMANDS: [&str; 6] = ["note", "verdict", "report", "comment", "block", "add"];

/// The answer, and whether the daemon should exit once it has been sent.
pub async fn answer(
    daemon: &Arc<Daemon>,
    socket_kind: SocketKind,
    peer: Option<i32>,
    mut request: Request,
) -> (Answer, Option<Exit>) {
    // `kv get` on the command line is `kv_get` here.
    request.verb = request.verb.replace([' ', '.'], "_");
    let verb = request.verb.clone();
    let others = view::VERBS.iter().chain(daemon.extension.verbs());
    let known = || Command::VARIANTS.iter().chain(&OF_THE_DAEMON).chain(others.clone()).copied();
    let answer = if !known().any(|name| name == verb) {
        let message =
            format!("there is no verb `{}`; {}", clip(&verb, 80), suggest(&verb, known()));
        Err(Code::UnknownVerb.because(message).with(json!({ "verbs": Vec::from_iter(known()) })))
    } else if socket_kind == SocketKind::Worker {
        for_worker(daemon, peer, request).await
    } else {
        for_operator(daemon, request).await
    };
    let exit = match verb.as_str() {
        "stop" => Some(Exit::Stop),
        "restart" => Some(Exit::Restart),
        _ => None,
    };
    let exit = exit.filter(|_| answer.is_ok());
    (answer, exit)
}

async fn for_operator(daemon: &Arc<Daemon>, request: Request) -> Answer {
    let verb = request.verb.clone();
    if request.token.is_some() || verb == "brief" {
        return Err(Code::Unauthorized.because("tokens and briefs belong on the worker socket"));
    }
    daemon.refresh_config().await;
    if verb == "log_verify" {
        let daemon = Arc::clone(daemon);
        return Ok(json!(blocking(move || daemon.storage.verify()).await?));
    }
    if OF_THE_DAEMON.contains(&verb.as_str()) {
        return Ok(daemon.describe());
    }
    if daemon.extension.verbs().contains(&verb.as_str()) {
        let (extension, operator) = (Arc::clone(&daemon.extension), Operator(Arc::clone(daemon)));
        return blocking(move || extension.answer(operator, &verb, request.args)).await;
    }
    if view::VERBS.contains(&verb.as_str()) {
        daemon.see_the_latest().await;
        return queries::answer(daemon, verb, request.args).await;
    }
    match decide(daemon, Caller::Operator, request).await {
        Ok(data) => follow_through(daemon, &verb, data).await,
        Err(mut lost)
            if verb == "kv_set"
                && let Some(seq) = lost.details["seq"].as_u64() =>
        {
            lost.details["value"] =
                read(daemon, move |reader| reader.kv_at(seq)).await?["value"].take();
            Err(lost)
        }
        // With nothing to cancel, a daemon need not wait for its database in order to stop.
        Err(away)
            if verb == "stop"
                && away.code == Code::StorageUnavailable
                && daemon.writer.now().state.runs_on(&daemon.node).next().is_none() =>
        {
            Ok(json!({ "stopping": true, "cancelled_runs": [], "pid": std::process::id() }))
        }
        Err(rejection) => Err(rejection),
    }
}

/// Adds to an answer what the rules cannot know. What a verb stops is really gone by the time it
/// answers, unless it cannot be killed.
async fn follow_through(daemon: &Arc<Daemon>, verb: &str, mut data: Value) -> Answer {
    let named =
        [&data["run"]["id"], &data["run"], &data["id"]].map(|id| RunId::deserialize(id).ok());
    match (verb, named.into_iter().flatten().next()) {
        ("stop", _) => {
            daemon
                .writer
                .wait_until(6 * GRACE, |state| {
                    !state.is_stopping(&daemon.node) || state.runs_on(&daemon.node).next().is_none()
                })
                .await;
            data["pid"] = std::process::id().into();
        }
        ("cancel" | "block", Some(run)) => {
            daemon.writer.wait_until(2 * GRACE, |state| state.run(&run).is_none()).await;
            data["worktree"] =
                read(daemon, move |reader| reader.run(&run)).await?["worktree"].take();
        }
        ("claim", Some(run)) => {
            data["context"] =
                read(daemon, move |reader| brief::for_outsider(reader, &run.ticket)).await?
        }
        _ => {}
    }
    Ok(data)
}

async fn for_worker(daemon: &Arc<Daemon>, peer: Option<i32>, mut request: Request) -> Answer {
    let state = daemon.state();
    let id = daemon.tokens.identify(&daemon.repo, &state, request.token.as_deref(), peer)?;
    if WORKER_COMMANDS.contains(&request.verb.as_str()) {
        daemon.redactor().redact_json(&mut request.args);
        return decide(daemon, Caller::Worker(id), request).await;
    }
    if !state.execution(&id).is_some_and(|(_, execution)| execution.is_working()) {
        return Err(Rejection::bad_token());
    }
    match request.verb.as_str() {
        "brief" => {
            read(daemon, move |reader| Brief::read(reader.machine, reader.log, reader.state, &id))
                .await
        }
        "show" => {
            read(daemon, move |reader| own_ticket(reader, &id, request.args["ref"].as_str())).await
        }
        verb => {
            let yours = list(["brief", "show"].into_iter().chain(WORKER_COMMANDS), 8);
            Err(Code::Unauthorized
                .because(format!("`{verb}` is not for a worker; yours are {yours}")))
        }
    }
}

/// Without its runs, notes and comments, from which one seat could learn what another has said.
fn own_ticket(reader: &Reader, id: &ExecutionId, reference: Option<&str>) -> Answer {
    let own = &id.run.ticket;
    let ticket =
        reader.state.board.find(reference.unwrap_or(own.as_str())).filter(|t| t.id == *own);
    let ticket = ticket.ok_or_else(|| {
        Code::Unauthorized.because(format!("a worker sees only its own ticket, {own}"))
    })?;
    let mut value = Box::new(reader.ticket(ticket)?);
    (value.runs, value.notes) = Default::default();
    value.comments.retain(|_| id.key.role.seat().is_none());
    let mut data = json!(Shown::Ticket { value });
    data["ref"] = json!(own);
    Ok(data)
}

async fn decide(daemon: &Arc<Daemon>, caller: Caller, request: Request) -> Answer {
    let Request { verb, args, idempotency_key, .. } = request;
    let config = daemon.config();
    let command = if verb == "review" {
        super::services::review_command(daemon, args).await?
    } else if intake::reads_the_world(&verb) {
        let repo = daemon.repo.clone();
        blocking(move || intake::command(&repo, &config, &verb, args)).await?
    } else {
        intake::command(&daemon.repo, &config, &verb, args)?
    };
    let answer = daemon
        .writer
        .submit(Stimulus::Command { caller, command: Json::new(command), idempotency_key })
        .await?;
    answer.unwrap_or_else(|| Err(Code::Internal.because("the rules gave no answer")))
}
