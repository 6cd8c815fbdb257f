//! Our own pull requests: opening one, and seeing what becomes of it.

use assize_core::decide::services::proposal;
use assize_core::input::Fate;
use assize_projections::event::{Proposal, Proposed};
use assize_projections::ids::CommitId;
use serde_json::{Value, json};

use super::model::PullRequest;
use super::{Api, optional};
use crate::http::Method;
use crate::service::{Outcome, unreadable};

impl Api<'_> {
    /// The pull request for a branch of ours. One that was closed unmerged does not count.
    pub async fn find_proposal(self, proposal: &Proposal) -> Outcome<Option<PullRequest>> {
        let head =
            format!("{}:{}", self.name.split('/').next().unwrap_or_default(), proposal.branch);
        let url = self.url_with("pulls", &[("state", "all"), ("head", &head)]);
        let all: Vec<PullRequest> = self.list_at(url, None).await?;
        Ok(all
            .into_iter()
            .find(|it| it.head.branch == proposal.branch && (it.is_open() || it.is_merged())))
    }

    /// The branch must have been pushed.
    pub async fn propose(
        self,
        proposal: &Proposal,
        existing: Option<PullRequest>,
    ) -> Outcome<Proposed> {
        let Proposal { repository, branch, base, title, body, .. } = proposal;
        let pull = match existing {
            None => {
                let new = json!({ "title": title, "head": branch, "base": base, "body": body });
                serde_json::from_value(self.post("pulls", new).await?).map_err(unreadable)?
            }
            Some(pull) => {
                // The evidence is about one commit. A description that a person has taken over stays.
                let is_ours = |old: &String| old.lines().next() == body.lines().next();
                if pull.is_open()
                    && pull.body.as_ref().is_some_and(|old| old != body && is_ours(old))
                {
                    let url = self.url(&format!("pulls/{}", pull.number));
                    optional(self.write(Method::PATCH, url, Some(json!({ "body": body }))).await)?;
                }
                pull
            }
        };
        let url = pull.html_url.unwrap_or_else(|| format!("{repository}#{}", pull.number));
        Ok(proposal.opened_as(pull.number, url))
    }

    /// `None` while there is nothing to do but wait.
    pub async fn fate(self, proposed: &Proposed) -> Outcome<Option<Fate>> {
        let pull = self.pull_request(proposed.number).await?;
        if pull.is_merged() {
            let commit = pull.merge_commit_sha.as_deref().and_then(CommitId::parse);
            return Ok(Some(Fate::Merged {
                commit: commit.unwrap_or(pull.head.sha.clone()),
                head: pull.head.sha,
            }));
        }
        if !pull.is_open() {
            return Ok(Some(Fate::Closed));
        }
        let mut objections = self.requested_changes(proposed).await?;
        objections.extend(self.checks(&proposed.head).await?.failures);
        Ok((!objections.is_empty()).then(|| Fate::Objected(objections.join("\n\n"))))
    }

    /// The words of each review that the rules take for an objection, with its comments on lines.
    async fn requested_changes(self, proposed: &Proposed) -> Outcome<Vec<String>> {
        let path = format!("pulls/{}/reviews", proposed.number);
        let (reviews, mut objections) = (self.reviews(proposed.number).await?, Vec::new());
        for review in proposal::objections(&reviews, &proposed.head) {
            let mut text = format!("{} requested changes: {}", review.author, review.body);
            let comments =
                optional(self.list::<Value>(&format!("{path}/{}/comments", review.id)).await)?;
            for comment in comments.iter().flatten() {
                let line =
                    comment["line"].as_u64().map(|line| format!(":{line}")).unwrap_or_default();
                let [file, said] =
                    ["path", "body"].map(|key| comment[key].as_str().unwrap_or_default());
                text += &format!("\n{file}{line}: {said}");
            }
            objections.push(text);
        }
        Ok(objections)
    }
}
