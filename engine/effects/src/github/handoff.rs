//! Asking one maintainer to review a pull request.

use assize_core::decide::services::handoff::{self, COMMITS, FILES};
use assize_core::input::{Setback, SetbackKind};
use assize_projections::event::{Pull, Receipt};
use serde_json::{Value, json};

use super::model::{PullRequest, login};
use super::{Api, optional};
use crate::service::Outcome;

impl Api<'_> {
    pub async fn hand_off(self, pull: &Pull, roster: &[String]) -> Outcome<Receipt> {
        let skipped = |reason: String| Ok(Receipt::Skipped { reason });
        let before = self.pull_request(pull.number).await?;
        if !self.closes_a_pressing_issue(&before).await? {
            return skipped("it closes no issue of medium or high priority".into());
        }
        let reviews = self.reviews(pull.number).await?;
        let involved = |now: &PullRequest| {
            handoff::already_involved(roster, &now.requested(), &reviews, pull.head.as_str())
        };
        let chosen = match involved(&before) {
            Some(_) => None,
            None => self.choose(&before, roster).await?,
        };
        // Choosing takes many requests, so the last look comes after it.
        let now = self.pull_request(pull.number).await?;
        let maintainer = match (now.staleness(pull), involved(&before).or(involved(&now)), chosen) {
            (Some(reason), ..) => return Ok(Receipt::Stale { reason }),
            (_, Some(maintainer), _) => return skipped(format!("{maintainer} has it already")),
            (.., Some(maintainer)) => maintainer.clone(),
            _ => return Ok(Receipt::NobodyToAsk { reason: "its author is the only one".into() }),
        };
        let path = format!("pulls/{}/requested_reviewers", pull.number);
        match self.post(&path, json!({ "reviewers": [maintainer] })).await {
            Ok(_) => Ok(Receipt::HandedOff { maintainer }),
            Err(Setback { kind: SetbackKind::Refused, .. }) => Ok(Receipt::NobodyToAsk {
                reason: format!("GitHub refused `{maintainer}`, who may be no collaborator"),
            }),
            Err(setback) => Err(setback),
        }
    }

    async fn closes_a_pressing_issue(self, pull: &PullRequest) -> Outcome<bool> {
        for number in handoff::closed_issues(pull.body.as_deref().unwrap_or_default()) {
            let issue: Value =
                optional(self.get(&format!("issues/{number}")).await)?.unwrap_or_default();
            let labels = issue["labels"].as_array().into_iter().flatten();
            let mut names = labels.filter_map(|label| label["name"].as_str().or(label.as_str()));
            if issue["pull_request"].is_null() && names.any(handoff::is_pressing) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// By knowledge of the files, then by the lightest load, then by the roster's order.
    async fn choose<'r>(
        self,
        pull: &PullRequest,
        roster: &'r [String],
    ) -> Outcome<Option<&'r String>> {
        let path = format!("pulls/{}/files", pull.number);
        let files: Vec<Value> =
            self.read(self.url_with(&path, &[("per_page", &FILES.to_string())])).await?;
        let (mut histories, count) = (Vec::new(), COMMITS.to_string());
        for file in files.iter().take(FILES).filter_map(|file| file["filename"].as_str()) {
            let query = [("sha", &*pull.base.branch), ("path", file), ("per_page", &count)];
            let commits: Vec<Value> =
                optional(self.read(self.url_with("commits", &query)).await)?.unwrap_or_default();
            let authors =
                commits.iter().map(|it| it["author"]["login"].as_str().unwrap_or_default().into());
            histories.push(authors.collect());
        }
        let best = handoff::best_placed(roster, login(&pull.user), &histories);
        if best.len() < 2 {
            return Ok(best.first().copied());
        }
        let owner = &self.get::<Value>("").await?["owner"];
        let scope = if owner["type"] == "Organization" { "org" } else { "user" };
        let scope = format!("{scope}:{}", self.name.split('/').next().unwrap_or_default());
        let mut loads = Vec::new();
        for maintainer in best {
            let mut url = self.github.transport.url(&["search", "issues"]);
            let query = format!("is:pr is:open {scope} review-requested:{maintainer}");
            url.query_pairs_mut().append_pair("q", &query).append_pair("per_page", "1");
            // A search for somebody who does not exist is refused, and they come last.
            let load = match self.read::<Value>(url).await {
                Err(setback) if setback.kind.needs_a_person() => None,
                found => found?["total_count"].as_u64(),
            };
            loads.push((load.unwrap_or(u64::MAX), maintainer));
        }
        Ok(loads.into_iter().min_by_key(|(load, _)| *load).map(|(_, maintainer)| maintainer))
    }
}
