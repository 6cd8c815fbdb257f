//! Keeping the effects under way equal to those that the durable state wants.
//!
//! This is all the recovery there is: a new daemon finds the same effects wanted, and starts them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use assize_core::decide::{Effect, GitTask, wanted};
use assize_core::input::{ErrandId, Observation};
use assize_effects::folder;
use assize_effects::git::{self, WorktreeHandle};
use assize_effects::process::{Collected, Execution, launch, output};
use assize_projections::event::{Claim, Ending, GitFailureKind, Place, RunEvent, Tree};
use assize_projections::ids::{CommitId, ExecutionId, Role, RunId};
use assize_projections::outbox::Notice;
use assize_projections::{Json, State};
use assize_query::brief::{Brief, Room};
use serde_json::Value;
use tokio::task::{AbortHandle, JoinSet};

use super::merges::watch_for_merges;
use super::protocol::REPORT_LIMIT;
use super::writer::Durable;
use super::{Daemon, blocking, notify, panics, services, target};
use crate::view::ThisMachine;

/// Looking at a checkout runs git, so the pause between looks grows.
const CHECKOUT_PAUSES: [u64; 6] = [250, 250, 500, 1000, 2000, 3000];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Execute(ExecutionId),
    Stop(ExecutionId),
    Git(RunId, u32),
    Remove(RunId),
    WatchForMerges,
    Notify(Notice),
    Errand(ErrandId),
    PollGitHub,
    PollSlack,
    FollowTarget,
}

impl Key {
    #[deny(clippy::wildcard_enum_match_arm)]
    fn of(effect: &Effect) -> Self {
        match effect {
            Effect::Execute(id) => Self::Execute(id.clone()),
            Effect::Stop(id) => Self::Stop(id.clone()),
            Effect::Git { run, step, .. } => Self::Git(run.clone(), *step),
            Effect::RemoveWorkspace(run) => Self::Remove(run.clone()),
            Effect::WatchForMerges => Self::WatchForMerges,
            Effect::Notify(notice) => Self::Notify(notice.clone()),
            Effect::Errand(id) => Self::Errand(id.clone()),
            Effect::PollGitHub => Self::PollGitHub,
            Effect::PollSlack => Self::PollSlack,
            Effect::FollowTarget => Self::FollowTarget,
            _ => unreachable!("clippy holds this match to every effect"),
        }
    }
}

/// An effect is started once for as long as it is wanted, and dropped when it no longer is.
pub async fn follow_the_state(daemon: Arc<Daemon>) {
    let mut durable = daemon.writer.durable.clone();
    let (mut tasks, mut started) = (JoinSet::new(), BTreeMap::<Key, AbortHandle>::new());
    let mut term = None;
    loop {
        let now = Arc::clone(&durable.borrow_and_update());
        let (state, mut keys) = (&now.state, BTreeSet::new());
        // What was reported between two terms was refused, so it has to be done again.
        if std::mem::replace(&mut term, state.nodes.get(&daemon.node).map(|it| it.term)) != term {
            std::mem::take(&mut started).values().for_each(AbortHandle::abort);
        }
        for effect in wanted_here(&daemon, &now) {
            let key = Key::of(&effect);
            started.entry(key.clone()).or_insert_with(|| {
                tasks.spawn(see_through(Arc::clone(&daemon), state.clone(), effect))
            });
            keys.insert(key);
        }
        for (_, task) in started.extract_if(.., |key, _| !keys.contains(key)) {
            task.abort();
        }
        while tasks.try_join_next().is_some() {}
        if durable.changed().await.is_err() {
            return;
        }
    }
}

fn wanted_here(daemon: &Daemon, now: &Durable) -> Vec<Effect> {
    if daemon.membership.as_ref().is_some_and(|it| it.is_displaced(&now.state, &daemon.node)) {
        return Vec::new();
    }
    let mut effects = wanted(&now.state, &daemon.node);
    // A node that is cut off cannot know that it still speaks for the cluster.
    if daemon.is_in_cluster() && now.storage_fault.is_some() {
        effects
            .retain(|it| !matches!(it, Effect::Errand(_) | Effect::PollGitHub | Effect::PollSlack));
    }
    effects
}

/// Performs `effect`, and reports a failure for it if it keeps panicking.
async fn see_through(daemon: Arc<Daemon>, state: State, effect: Effect) {
    let once = || perform(Arc::clone(&daemon), state.clone(), effect.clone());
    while let Err(message) = panics::outlast(once).await {
        let message = daemon.redact(&message);
        tracing::error!(?effect, message);
        // The worktree may get another writer as soon as the rules hear of the end.
        if let Effect::Execute(id) = &effect {
            execution(&daemon, &state, id).abandon().await;
        }
        match panics::failure(effect.clone(), message) {
            Some(observation) => return daemon.writer.observe(observation).await,
            None => tokio::time::sleep(panics::LONG_PAUSE).await,
        }
    }
}

#[deny(clippy::wildcard_enum_match_arm)]
async fn perform(daemon: Arc<Daemon>, state: State, effect: Effect) {
    let observation = match effect {
        Effect::Execute(execution) => {
            let outcome = execute(&daemon, state.clone(), &execution).await;
            let Collected { ending, output, account, message } = outcome.unwrap_or_else(|error| {
                Ending::NotStarted { message: format!("could not be started: {error}") }.into()
            });
            tracing::info!(%execution, ?ending, "execution ended");
            let message = account.as_ref().map(|_| message);
            let last_object = printed_report(&daemon, state, execution.clone(), message).await;
            let account = account.map(Json::new);
            Observation::ExecutionEnded { execution, ending, output, last_object, account }
        }
        Effect::Stop(id) => return execution(&daemon, &state, &id).stop().await,
        Effect::Git { run, step, task, .. } => {
            let mut answer = answer_git(&daemon, state, &run, task).await;
            if let RunEvent::TreeInspected(Tree { work: Some(work), .. }) = &mut answer {
                let redactor = daemon.redactor();
                work.commits.iter_mut().for_each(|subject| *subject = redactor.redact(subject));
            }
            Observation::GitAnswered { run, step, answer }
        }
        Effect::RemoveWorkspace(run) => {
            let (daemon, id) = (Arc::clone(&daemon), run.clone());
            let error = blocking(move || remove_workspace(&daemon, &state, &id)).await;
            Observation::WorkspaceRemoved { run, error }
        }
        Effect::WatchForMerges => return watch_for_merges(&daemon).await,
        Effect::Errand(id) => return services::run_errand(&daemon, &state, id).await,
        Effect::PollGitHub => return services::poll_github(&daemon).await,
        Effect::PollSlack => return services::poll_slack(&daemon).await,
        Effect::FollowTarget => return target::follow(&daemon).await,
        Effect::Notify(notice) => {
            let (daemon, Notice { about, channel, ticket }) = (Arc::clone(&daemon), notice.clone());
            let error = blocking(move || notify::send(&daemon, &state, &notice)).await;
            Observation::Notified { ticket, about, channel, error }
        }
        _ => unreachable!("clippy holds this match to every effect"),
    };
    daemon.writer.observe(observation).await;
}

pub(super) fn execution(daemon: &Daemon, state: &State, id: &ExecutionId) -> Execution {
    let log_id = state.settings.log_id.as_ref().map_or("", |log_id| log_id.as_str());
    Execution { directory: daemon.repo.execution_dir(id), marker: format!("{log_id}/{id}") }
}

async fn execute(
    daemon: &Arc<Daemon>,
    state: State,
    id: &ExecutionId,
) -> std::io::Result<Collected> {
    let process = execution(daemon, &state, id);
    if let Some(lock) = process.await_supervisor().await? {
        if daemon.writer.now().state.execution(id).is_none_or(|(_, live)| live.stopping) {
            return Ok(Ending::Stopped.into());
        }
        let (daemon, state, id) = (Arc::clone(daemon), state.clone(), id.clone());
        let marker = process.marker.clone();
        let prepare = move || {
            tracing::info!(execution = %id, "starting");
            let prompt = || {
                let brief = Brief::read(&ThisMachine(&daemon.repo), &*daemon.log, &state, &id);
                let brief = brief.map_err(std::io::Error::other)?;
                let [whole, shortened] =
                    [Room::Unlimited, Room::OneArgument].map(|it| brief.prompt(it));
                Ok(launch::Prompt { whole, shortened })
            };
            launch::prepare(&daemon.repo, &state, &id, &marker, &daemon.tokens.issue(&id), prompt)
        };
        process.run(lock, blocking(prepare).await?).await?;
    }
    let redactor = daemon.redactor();
    Ok(blocking(move || process.collect(&redactor)).await)
}

/// What the worker of a goal's turn may have printed in place of a report. With a driver, only its
/// final `message` counts: the rest is its program's.
async fn printed_report(
    daemon: &Daemon,
    state: State,
    id: ExecutionId,
    message: Option<String>,
) -> Option<Json<Value>> {
    let directory = matches!(id.key.role, Role::Turn(_)).then(|| daemon.repo.execution_dir(&id))?;
    let redactor = daemon.redactor();
    blocking(move || {
        let run = state.run(&id.run)?;
        let mut object = match message {
            Some(message) => output::last_object_in(message.as_bytes())?,
            None => output::last_object(&directory, run.place_of(id.key), REPORT_LIMIT as u64)?,
        };
        redactor.redact_json(&mut object);
        Some(Json::new(object))
    })
    .await
}

fn git_timeout(state: &State, claim: &Claim) -> Duration {
    let config = state.settings.config_by_hash(&claim.config).cloned().unwrap_or_default();
    Duration::from_millis(config.git_timeout_ms)
}

async fn answer_git(daemon: &Arc<Daemon>, state: State, run: &RunId, task: GitTask) -> RunEvent {
    let (mut pauses, began) = (CHECKOUT_PAUSES.into_iter(), Instant::now());
    loop {
        let (daemon, state, run, task) =
            (Arc::clone(daemon), state.clone(), run.clone(), task.clone());
        if let Some(answer) = blocking(move || ask_git(&daemon, &state, &run, &task, began)).await {
            return answer;
        }
        let pause_ms = pauses.next().or(CHECKOUT_PAUSES.last().copied()).unwrap_or_default();
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
    }
}

/// `None` means to ask again: while the checkout is in the way, and for a time while a remote is away.
fn ask_git(
    daemon: &Daemon,
    state: &State,
    id: &RunId,
    task: &GitTask,
    began: Instant,
) -> Option<RunEvent> {
    let run = state.run(id)?;
    if !run.has_worktree() {
        return Some(match folder::prepare(&daemon.repo, &run.claim.workspace) {
            Ok(()) => RunEvent::WorkspacePrepared { head: CommitId::untracked() },
            Err(error) => git::failure(GitFailureKind::ExecutionError, error, None),
        });
    }
    let stage = state.snapshot_of(&run.claim).and_then(|(_, flow)| flow.stage(run.cursor));
    let own_timeout = stage.and_then(|stage| stage.timeout_ms).map(Duration::from_millis);
    let own_timeout =
        own_timeout.filter(|_| matches!(task, GitTask::Sync { .. } | GitTask::Land { .. }));
    let timeout = own_timeout.unwrap_or_else(|| git_timeout(state, &run.claim));
    let title = state.board.get(&id.ticket).map_or("", |ticket| &ticket.spec.name);
    WorktreeHandle::open(&daemon.repo, &run.claim.workspace, timeout)
        .and_then(|handle| handle.perform(run, title, task))
        .unwrap_or_else(|error| {
            let message = daemon.redact(&error.to_string());
            tracing::warn!(run = %id, message, "git failed");
            let waits = error.may_pass() && began.elapsed() < timeout;
            (!waits).then(|| git::failure(GitFailureKind::ExecutionError, message, None))
        })
}

/// Gives the reason if any of it is left.
fn remove_workspace(daemon: &Daemon, state: &State, run: &RunId) -> Option<String> {
    let kept = state.retention.expired().get(run)?;
    if kept.claim.workspace.place != Place::Worktree {
        return folder::remove(&daemon.repo, &kept.claim.workspace)
            .err()
            .map(|error| error.to_string());
    }
    let handle =
        WorktreeHandle::open(&daemon.repo, &kept.claim.workspace, git_timeout(state, &kept.claim));
    let remove = |handle: WorktreeHandle| {
        handle.remove(kept.head.as_ref())?;
        handle.remove_pushed(&kept.pushed)
    };
    let error = handle.and_then(remove).err()?;
    Some(daemon.redact(&error.to_string()))
}
