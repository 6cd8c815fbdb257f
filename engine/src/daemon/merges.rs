//! Noticing that a person has merged the branch of a ticket that needs review.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use assize_core::input::Observation;
use assize_effects::Fingerprint;
use assize_effects::git::Repository;
use assize_host::clock::now_ms;
use assize_projections::board::TicketState;

use super::{Daemon, blocking};

const BRANCH_POLL: Duration = Duration::from_secs(1);
/// The longest pause before git is asked again after a failure, which may be a lasting one.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Runs git only when a target branch's files have changed, so an idle daemon starts nothing.
pub async fn watch_for_merges(daemon: &Arc<Daemon>) {
    let (mut seen, mut pause) = (None, BRANCH_POLL);
    loop {
        tokio::time::sleep(pause).await;
        let state = daemon.state();
        let mut waiting = BTreeMap::<String, Vec<_>>::new();
        for run in
            state.board.in_state(TicketState::NeedsReview).filter_map(|ticket| ticket.last_run())
        {
            if let Some(kept) = state.retention.kept(&run).filter(|kept| kept.unmerged) {
                let branch = waiting.entry(kept.claim.workspace.target_ref()).or_default();
                branch.extend(kept.head.clone().map(|head| (run, head)));
            }
        }
        let files =
            waiting.keys().flat_map(|branch| Repository::files_of_branch(&daemon.repo, branch));
        let now = Fingerprint::of(&files.collect::<Vec<_>>(), now_ms())
            .map(|files| (files, waiting.clone()));
        if now.is_some() && now == seen {
            continue;
        }
        let mut has_failed = false;
        let timeout =
            Duration::from_millis(state.settings.config().map_or(0, |c| c.git_timeout_ms));
        for (branch, runs) in waiting {
            let (repo, heads) =
                (daemon.repo.clone(), Vec::from_iter(runs.iter().map(|(_, head)| head.clone())));
            let merged =
                blocking(move || Repository::new(&repo, timeout).merged(&branch, &heads)).await;
            let merged =
                merged.inspect_err(|error| tracing::warn!(%error, "cannot look for merges"));
            has_failed |= merged.is_err();
            for (run, commit) in
                runs.into_iter().filter(|(_, head)| merged.iter().flatten().any(|m| m == head))
            {
                daemon.writer.observe(Observation::BranchMerged { run, commit }).await;
            }
        }
        (seen, pause) = match has_failed {
            true => (None, (pause * 2).min(LONGEST_PAUSE)),
            false => (now, BRANCH_POLL),
        };
    }
}
