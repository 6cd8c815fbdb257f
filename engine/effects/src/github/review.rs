//! The errands of a review: publishing it, stamping it, commenting, and removing the label.

use std::collections::BTreeMap;
use std::ops::Range;

use assize_core::decide::services::markup::{self, BODY_LIMIT};
use assize_core::decide::services::provenance::{self, Posted};
use assize_core::input::{Setback, SetbackKind};
use assize_projections::event::{Finding, Pull, Receipt, Review, Ruling, Signature};
use serde_json::{Value, json};

use super::model::{self, login};
use super::watch::labelling;
use super::{Api, optional};
use crate::http::Method;
use crate::service::Outcome;

/// More would bury the diff. The rest go in the body.
const MOST_INLINE: usize = 50;
/// GitHub may refuse the lines, and then the approval.
const MOST_REFUSALS: usize = 2;

/// For each file, the lines of its new version that the diff shows.
type Diff = BTreeMap<String, Vec<Range<u64>>>;

impl Api<'_> {
    /// Oldest first.
    pub async fn reviews(self, number: u64) -> Outcome<Vec<Posted>> {
        let reviews: Vec<model::Review> = self.list(&format!("pulls/{number}/reviews")).await?;
        Ok(reviews.into_iter().map(Into::into).collect())
    }

    pub async fn publish(self, pull: &Pull, review: &Review) -> Outcome<Receipt> {
        let own = self.login().await?;
        let has_places = review.findings.iter().any(|finding| finding.place.is_some());
        let mut diff = if has_places { self.diff(pull.number).await? } else { Diff::new() };
        let (mut approves, mut refusals) = (review.ruling == Ruling::Approved, 0);
        loop {
            // An earlier attempt may have gone through, and even a refusal may leave a review.
            let is_it = |it: &Posted| it.was_published(own, &review.mark);
            if let Some(found) = self.reviews(pull.number).await?.into_iter().find(is_it) {
                return self.complete(pull, review, &found, refusals > 0).await;
            }
            let now = self.pull_request(pull.number).await?;
            if let Some(reason) = now.staleness(pull) {
                return Ok(Receipt::Stale { reason });
            }
            approves &= !login(&now.user).eq_ignore_ascii_case(own);
            let payload = payload(pull, review, &diff, approves);
            let has_comments = payload.get("comments").is_some();
            match self.post(&format!("pulls/{}/reviews", pull.number), payload).await {
                Ok(posted) => {
                    let unnamed = || SetbackKind::Passing.because("the answer names no review");
                    return Ok(Receipt::Published {
                        review: posted["id"].as_u64().ok_or_else(unnamed)?,
                    });
                }
                Err(Setback { kind: SetbackKind::Refused, message, .. })
                    if refusals < MOST_REFUSALS && (has_comments || approves) =>
                {
                    match message.contains("approve") || !has_comments {
                        true => approves = false,
                        false => diff.clear(),
                    }
                    refusals += 1;
                }
                Err(setback) => return Err(setback),
            }
        }
    }

    /// What a refusal left behind is a body without its comments, so their findings go into it.
    async fn complete(
        self,
        pull: &Pull,
        review: &Review,
        found: &Posted,
        refused: bool,
    ) -> Outcome<Receipt> {
        let body = markup::review_body(review, &Vec::from_iter(&review.findings));
        if refused && body != found.body && found.is_own(self.login().await?, pull, &review.mark) {
            self.edit(pull, found.id, body).await?;
        }
        Ok(Receipt::Published { review: found.id })
    }

    async fn diff(self, number: u64) -> Outcome<Diff> {
        let files = optional(self.list::<Value>(&format!("pulls/{number}/files")).await)?;
        let hunks = |file: &Value| {
            let patch = file["patch"].as_str()?;
            Some((file["filename"].as_str()?.into(), patch.lines().filter_map(new_lines).collect()))
        };
        Ok(files.iter().flatten().filter_map(hunks).collect())
    }

    pub async fn collect(self, pull: &Pull, mark: &str, after_review: u64) -> Outcome<Receipt> {
        let (own, reviews) = (self.login().await?, self.reviews(pull.number).await?);
        let mut collection = provenance::collect(&reviews, own, pull, mark, after_review);
        collection.stale = self.pull_request(pull.number).await?.staleness(pull);
        Ok(Receipt::Collected(collection))
    }

    pub async fn stamp(
        self,
        pull: &Pull,
        mark: &str,
        id: u64,
        signature: &Signature,
    ) -> Outcome<Receipt> {
        let (own, reviews) = (self.login().await?, self.reviews(pull.number).await?);
        let Some(review) = reviews.iter().find(|it| it.id == id && it.is_own(own, pull, mark))
        else {
            return Ok(Receipt::Skipped { reason: "the review is no longer provably ours".into() });
        };
        let footer = markup::footer(signature);
        let body = markup::stamped(&review.body, mark, &footer);
        if body != review.body {
            self.edit(pull, id, body).await?;
        }
        Ok(Receipt::Stamped { footer })
    }

    async fn edit(self, pull: &Pull, review: u64, body: String) -> Outcome<Value> {
        let url = self.url(&format!("pulls/{}/reviews/{review}", pull.number));
        self.write(Method::PUT, url, Some(json!({ "body": body }))).await
    }

    pub async fn comment(self, pull: &Pull, marker: &str, body: &str) -> Outcome<Receipt> {
        let (own, path) = (self.login().await?, format!("issues/{}/comments", pull.number));
        let is_it = |comment: &Value| {
            comment["user"]["login"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(own))
                && comment["body"].as_str().is_some_and(|body| body.contains(marker))
        };
        if !self.list::<Value>(&path).await?.iter().any(is_it) {
            if let Some(reason) = self.pull_request(pull.number).await?.staleness(pull) {
                return Ok(Receipt::Stale { reason });
            }
            self.post(&path, json!({ "body": body })).await?;
        }
        Ok(Receipt::Done)
    }

    /// The label stays for a new head, and when somebody has put it on again.
    pub async fn unlabel(self, pull: &Pull, label: &str) -> Outcome<Receipt> {
        let latest = labelling(&self.events(pull.number).await?, label).map(|event| event.id);
        if latest.is_some() && pull.label_event != latest && pull.label_event != Some(0) {
            return Ok(Receipt::Skipped { reason: "it was put on again meanwhile".into() });
        }
        let now = self.pull_request(pull.number).await?;
        if let Some(reason) = now.staleness(pull) {
            return Ok(Receipt::Stale { reason });
        }
        if let Some(label) = now.labels.iter().find(|it| it.name.eq_ignore_ascii_case(label)) {
            let mut url = self.url(&format!("issues/{}/labels", pull.number));
            // As one segment, though it may hold a slash.
            url.path_segments_mut().iter_mut().for_each(|path| _ = path.push(&label.name));
            optional(self.write(Method::DELETE, url, None).await)?;
        }
        Ok(Receipt::Done)
    }
}

/// Never `REQUEST_CHANGES`, which only a person could lift.
fn payload(pull: &Pull, review: &Review, diff: &Diff, approves: bool) -> Value {
    let (mut comments, mut in_body) = (Vec::new(), Vec::<&Finding>::new());
    for finding in &review.findings {
        let shown = |(path, line): &&(String, u64)| {
            diff.get(path).is_some_and(|hunks| hunks.iter().any(|hunk| hunk.contains(line)))
        };
        match finding.place.as_ref().filter(shown) {
            Some((path, line)) if comments.len() < MOST_INLINE && !finding.text.is_empty() => {
                let body = markup::framed("", &finding.text, "", BODY_LIMIT);
                comments.push(json!({ "path": path, "line": line, "side": "RIGHT", "body": body }));
            }
            _ => in_body.push(finding),
        }
    }
    let mut payload = json!({
        "commit_id": pull.head,
        "event": if approves { "APPROVE" } else { "COMMENT" },
        "body": markup::review_body(review, &in_body),
    });
    if !comments.is_empty() {
        payload["comments"] = comments.into();
    }
    payload
}

/// Reads a hunk's header, such as `@@ -3,2 +3,4 @@`. A count of one is left out.
fn new_lines(line: &str) -> Option<Range<u64>> {
    let span = line.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, count) = span.split_once(',').unwrap_or((span, "1"));
    let start: u64 = start.parse().ok()?;
    Some(start..start.saturating_add(count.parse().ok()?))
}
