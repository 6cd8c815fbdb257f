//! The `review` verb: from what a person typed to a command.

use std::sync::Arc;
use std::time::Duration;

use assize_core::answer::{Code, Rejection, arguments};
use assize_core::input::{Command, SetbackKind, Submission};
use assize_core::text::{clip, suggest};
use assize_core::with_fields;
use assize_effects::git::Repository;
use assize_projections::event::{Request, TicketKind};
use assize_projections::flow::AgentRequest;
use assize_projections::services::REVIEW_FLOW;
use assize_query::verbs::ReviewArgs;
use serde_json::Value;

use crate::daemon::{Daemon, blocking};

pub async fn review_command(daemon: &Arc<Daemon>, args: Value) -> Result<Command, Rejection> {
    let args: ReviewArgs = arguments("review", args)?;
    let Some((name, number)) = args.reference.as_deref().and_then(pull_request_in) else {
        return of_branch(daemon, args).await;
    };
    if args.flow.is_some() || args.target.is_some() {
        let message = "--flow and --target are for a local branch; a pull request has its repository's `flow`";
        return Err(Code::InvalidArguments.because(message));
    }
    let config = daemon.config();
    let listed = config.github.iter().flat_map(|github| &github.repositories);
    let settings = match listed.clone().collect::<Vec<_>>().as_slice() {
        [only] if name.is_empty() => Some(*only),
        _ => config.github.as_ref().and_then(|github| github.repository(name)),
    };
    let settings = settings.ok_or_else(|| {
        let hint = suggest(name, listed.map(|it| it.name.as_str()));
        Code::NotFound.because(format!(
            "`github.repositories` in config.yaml does not list `{}`; {hint}",
            clip(name, 140)
        ))
    })?;
    let look = async {
        let github = daemon.clients.github(&config)?;
        let api = github.repository(&settings.name);
        api.check_rights(false).await?;
        let pull = api.pull_request(number).await?;
        if !pull.is_open() {
            return Err(SetbackKind::Refused.because("it is closed"));
        }
        api.sight(&pull, settings).await
    };
    let seen = look.await.map_err(|setback| {
        let code = match setback.kind {
            SetbackKind::Denied => Code::Unauthorized,
            SetbackKind::Missing => Code::NotFound,
            _ => Code::Conflict,
        };
        code.because(format!(
            "{}#{number} cannot be reviewed now: {}",
            settings.name,
            daemon.redact(&setback.message)
        ))
    })?;
    let seen = daemon.redact_snapshot(seen);
    Command::parse("review", serde_json::json!({ "pull_request": seen, "again": args.again }))
}

/// Reads `owner/repo#42`, `#42`, or the address of a pull request's page.
fn pull_request_in(text: &str) -> Option<(&str, u64)> {
    if let Some((_, page)) = text.split_once("://") {
        let (name, rest) = page.split_once('/')?.1.split_once("/pull/")?;
        return Some((name, rest.split(['/', '#', '?']).next()?.parse().ok()?));
    }
    let (name, number) = text.split_once('#')?;
    Some((name, number.parse().ok()?)).filter(|_| name.is_empty() || name.matches('/').count() == 1)
}

/// The commit is fixed now, so the verdict is about what the person saw.
async fn of_branch(daemon: &Arc<Daemon>, args: ReviewArgs) -> Result<Command, Rejection> {
    let (repo, timeout) =
        (daemon.repo.clone(), Duration::from_millis(daemon.config().git_timeout_ms));
    let (typed, at) =
        (args.reference.unwrap_or("HEAD".into()), args.directory.unwrap_or(repo.root.clone()));
    let missing = Code::NotFound.because(format!(
        "`{}` names no commit; give a branch, a tag or a commit id, or a pull request as owner/repo#42",
        clip(&typed, 80)
    ));
    let found = blocking(move || Repository::new(&repo, timeout).describe(&at, &typed)).await;
    let (name, commit) = found.map_err(|error| Code::Internal.because(error))?.ok_or(missing)?;
    let (state, name) = (daemon.state(), clip(&name, 200));
    let target = state.settings.target_branch().unwrap_or_default();
    let ticket = with_fields!(Submission::default(), {
        name: format!("Review {name} at {}", commit.short()),
        body: format!("Review commit {commit} of `{name}`, for what it would add to `{target}`.\n"),
        flow: args.flow.or(Some(REVIEW_FLOW.into())),
        agent: AgentRequest::new(args.target, None, None),
        kind: Some(TicketKind::Review),
        git_ref: Some(commit.to_string()),
        request: Some(Request::Branch),
    });
    Ok(Command::Add { ticket: Box::new(ticket) })
}
