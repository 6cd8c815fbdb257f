//! Reading what asks for a review, and how a commit's checks stand.

use std::collections::BTreeMap;

use assize_core::input::{CheckCounts, PullDetails, Sighting};
use assize_core::text::clip;
use assize_core::with_fields;
use assize_projections::ids::CommitId;
use assize_projections::services::Repository;
use serde_json::Value;

use super::model::{IssueEvent, PullRequest, login};
use super::{Api, optional};
use crate::service::Outcome;

const DESCRIPTION_LIMIT: usize = 64 << 10;
const CHECK_TEXT_LIMIT: usize = 4 << 10;

/// The check runs and statuses of a commit that have not passed.
#[derive(Debug, Default)]
pub struct Checks {
    /// What each check that failed has to say.
    pub failures: Vec<String>,
    pub unfinished: usize,
}

impl Checks {
    pub fn counts(&self) -> CheckCounts {
        with_fields!(CheckCounts::default(), { failed: self.failures.len(), unfinished: self.unfinished })
    }
}

impl Api<'_> {
    /// Oldest first.
    pub async fn open_pull_requests(self) -> Outcome<Vec<PullRequest>> {
        let query = [("state", "open"), ("sort", "created"), ("direction", "asc")];
        self.list_at(self.url_with("pulls", &query), None).await
    }

    /// Takes a snapshot of `pull`, without its checks and reviews.
    pub async fn sight(self, pull: &PullRequest, settings: &Repository) -> Outcome<Sighting> {
        let (own, author) = (self.login().await?, login(&pull.user));
        let labelled = pull.has_label(&settings.label);
        let requested = pull.requested().iter().any(|it| it.eq_ignore_ascii_case(own));
        let events =
            if labelled || requested { self.events(pull.number).await? } else { Vec::new() };
        let labelling = labelling(&events, &settings.label);
        let request = events.iter().rfind(|it| {
            it.event == "review_requested"
                && login(&it.requested_reviewer).eq_ignore_ascii_case(own)
        });
        let labeller = labelling.filter(|_| labelled).map(|it| login(&it.actor).into());
        let id = |event: Option<&IssueEvent>| event.map_or(0, |event| event.id);
        Ok(with_fields!(Sighting::new(settings.name.clone(), pull.number, pull.head.sha.clone()), {
            base: pull.base.branch.clone(),
            title: pull.title.clone().unwrap_or_default(),
            description: clip(pull.body.as_deref().unwrap_or_default(), DESCRIPTION_LIMIT).into(),
            author: author.into(),
            url: pull.html_url.clone().unwrap_or_default(),
            draft: pull.draft == Some(true),
            from_outsider: pull.is_from_outsider(self.name),
            label_event: labelled.then(|| id(labelling)),
            request_event: requested.then(|| id(request)),
            details: Some(with_fields!(PullDetails::default(), { labeller })),
        }))
    }

    /// Oldest first.
    pub(super) async fn events(self, number: u64) -> Outcome<Vec<IssueEvent>> {
        let events = optional(self.list(&format!("issues/{number}/events")).await)?;
        let mut events: Vec<IssueEvent> = events.unwrap_or_default();
        events.sort_by(|a, b| (&a.created_at, a.id).cmp(&(&b.created_at, b.id)));
        Ok(events)
    }

    /// Check runs and commit statuses both count. The combined state would not do: it is `pending`
    /// when there is no status at all.
    pub async fn checks(self, commit: &CommitId) -> Outcome<Checks> {
        let list = |what, field| self.list_at(self.url(&format!("commits/{commit}/{what}")), field);
        let mut runs: Vec<Value> = list("check-runs", Some("check_runs")).await?;
        runs.sort_by_key(|run| run["id"].as_u64());
        let latest: BTreeMap<_, _> = runs
            .iter()
            .map(|run| ((run["name"].as_str(), run["app"]["id"].as_u64()), run))
            .collect();
        let mut checks = Checks::default();
        for run in latest.into_values() {
            match run["conclusion"].as_str().filter(|_| run["status"] == "completed") {
                Some("success" | "neutral" | "skipped") => {}
                None | Some("action_required") => checks.unfinished += 1,
                Some(conclusion) => {
                    let output = &run["output"];
                    let said =
                        [&output["title"], &output["summary"], &output["text"], &run["html_url"]];
                    checks.failures.push(failure(&run["name"], conclusion, &said));
                }
            }
        }
        for status in list("status", Some("statuses")).await? {
            match status["state"].as_str().unwrap_or_default() {
                "success" => {}
                "pending" => checks.unfinished += 1,
                state => {
                    let said = [&status["description"], &status["target_url"]];
                    checks.failures.push(failure(&status["context"], state, &said));
                }
            }
        }
        Ok(checks)
    }
}

/// The last time that `label` was put on.
pub(super) fn labelling<'a>(events: &'a [IssueEvent], label: &str) -> Option<&'a IssueEvent> {
    events.iter().rfind(|it| {
        it.event == "labeled"
            && it.label.as_ref().is_some_and(|it| it.name.eq_ignore_ascii_case(label))
    })
}

fn failure(name: &Value, conclusion: &str, said: &[&Value]) -> String {
    let said = said.iter().filter_map(|part| part.as_str()).filter(|part| !part.is_empty());
    let said: String = said.map(|part| format!("\n{}", clip(part, CHECK_TEXT_LIMIT))).collect();
    format!("the check `{}` ended as {conclusion}{said}", name.as_str().unwrap_or_default())
}
