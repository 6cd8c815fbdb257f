//! Who may say which verb, and where each one goes: to the rules, to a reader, or to the daemon.

use std::sync::Arc;
use std::time::Duration;

use assize_projections::ids::{ExecutionId, RunId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::protocol::{Request, arguments};
use super::server::Door;
use super::{Daemon, Exit, blocking, intake};
use crate::answer::{Answer, Code, Rejection};
use crate::brief::Brief;
use crate::effects::now_ms;
use crate::effects::process::linux::GRACE;
use crate::effects::redact::Redactor;
use crate::input::{Caller, Command, Stimulus};
use crate::text::{clip, suggest};
use crate::view::{EventsQuery, LogsQuery, Reader, Shown};

const COMMANDS: [&str; 12] = [
    "post", "add", "run", "retry", "hold", "ready", "cancel", "pause", "resume", "stop", "note",
    "verdict",
];
const QUERIES: [&str; 9] =
    ["daemon", "restart", "show", "status", "list", "wait", "logs", "events", "brief"];
const WORKER_COMMANDS: [&str; 2] = ["note", "verdict"];

const REPORT_LIMIT: usize = 1 << 20;
const LONGEST_POLL: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShowQuery {
    #[serde(rename = "ref")]
    reference: Option<String>,
    limit: Option<usize>,
}

/// The answer, and whether the daemon should exit once it has been sent.
pub async fn answer(
    daemon: &Arc<Daemon>,
    door: Door,
    peer: Option<i32>,
    request: Request,
) -> (Answer, Option<Exit>) {
    let verb = request.verb.clone();
    let answer = if !COMMANDS.iter().chain(&QUERIES).any(|known| *known == verb) {
        let hint = suggest(&verb, COMMANDS.into_iter().chain(QUERIES));
        Err(Code::UnknownVerb.because(format!("there is no verb `{}`; {hint}", clip(&verb, 80))))
    } else if door == Door::Worker {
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
    let Request { verb, args, token, idempotency_key, .. } = request;
    if token.is_some() || verb == "brief" {
        return Err(Code::Unauthorized.because("tokens and briefs belong on the worker socket"));
    }
    daemon.refresh_config().await;
    let command = match verb.as_str() {
        "daemon" | "restart" => return Ok(daemon.describe()),
        "show" | "status" | "list" | "wait" | "logs" | "events" => {
            return query(daemon, &verb, args).await;
        }
        "post" => {
            let (site, args) = (daemon.site.clone(), arguments(&verb, args)?);
            blocking(move || intake::post(&site, args)).await?
        }
        "add" => intake::add(arguments(&verb, args)?)?,
        _ => command(&verb, args)?,
    };
    let mut data = decide(daemon, Caller::Operator, command, idempotency_key).await?;

    // What these two stop is really gone by the time they answer, unless it cannot be killed.
    if verb == "stop" {
        daemon
            .writer
            .wait_until(6 * GRACE, |state| !state.settings.stopping || state.runs.is_empty())
            .await;
        data["pid"] = std::process::id().into();
    } else if verb == "cancel"
        && let Ok(run) = RunId::deserialize(&data["id"])
    {
        daemon.writer.wait_until(2 * GRACE, |state| state.run(&run).is_none()).await;
        data["worktree"] = json!(data["worktree"].as_str().map(|path| daemon.site.root.join(path)));
    }
    Ok(data)
}

async fn for_worker(daemon: &Arc<Daemon>, peer: Option<i32>, request: Request) -> Answer {
    let Request { verb, mut args, token, idempotency_key, .. } = request;
    let state = daemon.writer.now().state.clone();
    let id = daemon.tokens.identify(&daemon.site, &state, token.as_deref(), peer)?;
    if WORKER_COMMANDS.contains(&verb.as_str()) {
        let texts = args.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
        if texts.map(str::len).sum::<usize>() > REPORT_LIMIT {
            let message = format!(
                "that is over the limit of {} MiB; say it more briefly",
                REPORT_LIMIT >> 20
            );
            return Err(Code::InvalidArguments.because(message));
        }
        Redactor::new(state.settings.config().map(Arc::as_ref)).redact_json(&mut args);
        return decide(daemon, Caller::Worker(id), command(&verb, args)?, idempotency_key).await;
    }
    if !state.execution(&id).is_some_and(|(_, execution)| execution.is_working()) {
        return Err(Rejection::bad_token());
    }
    match verb.as_str() {
        "brief" => {
            read(daemon, move |reader| Brief::read(reader.site, reader.log, reader.state, &id))
                .await
        }
        "show" => {
            let ShowQuery { reference, .. } = arguments(&verb, args)?;
            read(daemon, move |reader| own_ticket(reader, &id, reference.as_deref())).await
        }
        _ => Err(Code::Unauthorized.because(format!(
            "`{verb}` is not for a worker; yours are `brief`, `show`, `note` and `verdict`"
        ))),
    }
}

/// Without its runs and notes, from which one seat could learn what another has said.
fn own_ticket(reader: &Reader, id: &ExecutionId, reference: Option<&str>) -> Answer {
    let own = &id.run.ticket;
    let ticket =
        reader.state.board.find(reference.unwrap_or(own.as_str())).filter(|t| t.id == *own);
    let ticket = ticket.ok_or_else(|| {
        Code::Unauthorized.because(format!("a worker sees only its own ticket, {own}"))
    })?;
    let mut value = Box::new(reader.ticket(ticket)?);
    (value.runs, value.notes) = Default::default();
    let mut data = json!(Shown::Ticket { value });
    data["ref"] = json!(own);
    Ok(data)
}

fn command(verb: &str, args: Value) -> Result<Command, Rejection> {
    let args = if args.is_null() { json!({}) } else { args };
    arguments(verb, json!({ "verb": verb, "args": args }))
}

async fn decide(
    daemon: &Daemon,
    caller: Caller,
    command: Command,
    idempotency_key: Option<String>,
) -> Answer {
    let command = assize_projections::Json::new(command);
    let answer =
        daemon.writer.submit(Stimulus::Command { caller, command, idempotency_key }).await?;
    answer.unwrap_or_else(|| Err(Code::Internal.because("the rules gave no answer")))
}

async fn query(daemon: &Arc<Daemon>, verb: &str, args: Value) -> Answer {
    match verb {
        "logs" => {
            let query: LogsQuery = arguments(verb, args)?;
            read(daemon, move |reader| reader.logs(&query)).await
        }
        "events" => {
            let query: EventsQuery = arguments(verb, args)?;
            if let (Some(wait_ms), Some(after)) = (query.wait_ms, query.after) {
                let patience = Duration::from_millis(wait_ms).min(LONGEST_POLL);
                daemon.writer.wait_until(patience, |state| state.seq > after).await;
            }
            read(daemon, move |reader| reader.events(&query)).await
        }
        "wait" => {
            let LogsQuery { run, .. } = arguments(verb, args)?;
            read(daemon, move |reader| reader.run(&reader.find_run(&run)?)).await
        }
        _ => {
            let ShowQuery { reference, limit } = arguments(verb, args)?;
            let reference = if verb == "list" { Some(".".into()) } else { reference };
            let asked = reference.clone();
            let mut data = read(daemon, move |reader| reader.show(asked.as_deref(), limit)).await?;
            data["ref"] = json!(reference);
            data["repository_root"] = json!(daemon.site.root.to_string_lossy());
            Ok(data)
        }
    }
}

/// Runs `view` on the durable state, off the thread that serves the sockets.
async fn read<T: Serialize>(
    daemon: &Arc<Daemon>,
    view: impl FnOnce(&Reader) -> Result<T, Rejection> + Send + 'static,
) -> Answer {
    let (daemon, durable) = (Arc::clone(daemon), daemon.writer.now());
    blocking(move || {
        let (site, log, state) = (&daemon.site, &*daemon.log, &durable.state);
        let storage_fault = durable.storage_fault.as_deref();
        Ok(json!(view(&Reader { site, log, state, now_ms: now_ms(), storage_fault })?))
    })
    .await
}
