//! Polling GitHub. The rules hear only of what they would act on, so an idle poll appends nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use assize_core::decide::services::{markup, proposal, provenance, pull};
use assize_core::input::{Fate, News, Setback};
use assize_effects::github::{Api, PullRequest};
use assize_effects::service::Outcome;
use assize_projections::State;
use assize_projections::ids::CommitId;
use assize_projections::services::Repository;

use super::errands::snapshot;
use crate::daemon::Daemon;

/// However many hints come, they leave this long between two polls.
const SHORTEST_REST: Duration = Duration::from_secs(2);

/// For each outsider's pull request, its labelling and the head that it had when that was first
/// seen. A push while its checks run does not inherit the label.
type Vouched = BTreeMap<u64, (u64, CommitId)>;

pub async fn poll_github(daemon: &Arc<Daemon>) {
    let mut vouched = BTreeMap::<String, Vouched>::new();
    loop {
        let config = daemon.config();
        let Some(settings) = &config.github else { return std::future::pending().await };
        for repository in &settings.repositories {
            let poll = async {
                let github = daemon.clients.github(&config)?;
                let api = github.repository(&repository.name).for_polling();
                scan(daemon, api, repository, vouched.entry(repository.name.clone()).or_default())
                    .await
            };
            daemon.report_poll(&repository.name, poll.await).await;
        }
        let hastened = async {
            tokio::time::sleep(SHORTEST_REST).await;
            daemon.clients.github_has_news.notified().await
        };
        tokio::select! {
            () = daemon.rest(settings.poll_ms, &config) => {}
            () = hastened => {}
        }
    }
}

/// One pull request that fails does not stop the others.
async fn scan(
    daemon: &Arc<Daemon>,
    api: Api<'_>,
    settings: &Repository,
    vouched: &mut Vouched,
) -> Outcome<()> {
    let mut failures = follow_runs(daemon, api, &daemon.state()).await;
    let open = api.open_pull_requests().await?;
    vouched.retain(|number, _| open.iter().any(|pull| pull.number == *number));
    for pull in &open {
        failures.extend(consider(daemon, api, settings, pull, vouched).await.err());
        failures.extend(guard_footers(daemon, api, pull).await.err());
    }
    failures.into_iter().max_by_key(|it| it.kind.needs_a_person()).map_or(Ok(()), Err)
}

/// Looks at the pull requests that live runs review, or wait on.
async fn follow_runs(daemon: &Daemon, api: Api<'_>, state: &State) -> Vec<Setback> {
    let mut failures = Vec::new();
    let is_here = |repository: &str| repository.eq_ignore_ascii_case(api.name);
    for live in state.runs.values().filter(|run| run.conclusion.is_none() && !run.is_ending()) {
        let run = live.id.clone();
        let news = match (live.claim.pull(), proposal::awaited(state, live)) {
            (Some(pull), _) if is_here(&pull.repository) => {
                let now = api.pull_request(pull.number).await;
                now.map(|now| Some(News::PullRequestMoved { run, reason: now.staleness(pull)? }))
            }
            (_, Some(proposed)) if is_here(&proposed.repository) => {
                api.fate(&proposed).await.map(|fate| {
                    let fate = match fate? {
                        Fate::Objected(words) => Fate::Objected(daemon.redact(&words)),
                        other => other,
                    };
                    Some(News::ProposalDecided { run, head: proposed.head, fate })
                })
            }
            _ => continue,
        };
        match news {
            Ok(Some(news)) => daemon.tell(news).await,
            Ok(None) => {}
            Err(setback) => failures.push(setback),
        }
    }
    failures
}

async fn consider(
    daemon: &Daemon,
    api: Api<'_>,
    settings: &Repository,
    listed: &PullRequest,
    vouched: &mut Vouched,
) -> Outcome<()> {
    let mut seen = api.sight(listed, settings).await?;
    if let Some(event) = seen.label_event.filter(|_| seen.from_outsider) {
        let first = vouched.get(&seen.number).filter(|(known, _)| *known == event);
        if first.is_some_and(|(_, head)| *head != seen.head) {
            return Ok(());
        }
        vouched.insert(seen.number, (event, seen.head.clone()));
    }
    let Some(trigger) = pull::trigger(&daemon.state(), settings, &seen) else { return Ok(()) };
    if trigger == assize_projections::event::PullTrigger::NewHead {
        let (own, reviews) = (api.login().await?, api.reviews(seen.number).await?);
        if reviews.iter().any(|review| review.counts_for(own, seen.head.as_str())) {
            return Ok(());
        }
    }
    if settings.wait_for_ci && !api.checks(&seen.head).await?.have_passed() {
        tracing::info!(repository = api.name, pr = seen.number, "its review waits for its checks");
        return Ok(());
    }
    // The list may be some requests old by now.
    let now = api.pull_request(seen.number).await?;
    if now.is_open() && api.sight(&now, settings).await? == seen {
        (seen.title, seen.description) =
            (daemon.redact(&seen.title), daemon.redact(&seen.description));
        daemon.tell(News::PullRequestSeen(seen)).await;
    }
    Ok(())
}

/// Finds reviews of ours whose footer is not what their snapshot says.
async fn guard_footers(daemon: &Arc<Daemon>, api: Api<'_>, open: &PullRequest) -> Outcome<()> {
    let state = daemon.state();
    let mut marks = Vec::new();
    for (ticket, pull) in pull::tickets(&state, api.name, open.number) {
        let dealings = state.errands.dealings(&ticket.id);
        // An errand that is under way may be about to mend it.
        let idle = dealings.marks.iter().filter(|_| state.errands.of(&ticket.id).is_empty());
        marks.extend(idle.map(|(mark, _)| (&ticket.id, pull, mark.clone())));
    }
    if marks.is_empty() {
        return Ok(());
    }
    let (own, reviews) = (api.login().await?, api.reviews(open.number).await?);
    for (ticket, pull, mark) in marks {
        for posted in reviews.iter().filter(|review| review.is_own(own, pull, &mark)) {
            let amiss = match snapshot(daemon, &mark, posted.id).await? {
                Some(it) => {
                    markup::stamped(&posted.body, &mark, &markup::footer(&it)) != posted.body
                }
                None => !state.kv.contains_key(&provenance::key(&mark, posted.id)),
            };
            let (ticket, mark, review) = (ticket.clone(), mark.clone(), posted.as_own());
            if amiss && provenance::may_stamp(&state, &ticket, &mark, review) {
                daemon.tell(News::FooterAmiss { ticket, mark, review }).await;
            }
        }
    }
    Ok(())
}
