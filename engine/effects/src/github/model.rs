//! The parts of GitHub's answers that we read.

use assize_core::decide::services::provenance::Posted;
use assize_projections::event::Pull;
use assize_projections::ids::CommitId;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

const MEMBERS: [&str; 3] = ["OWNER", "MEMBER", "COLLABORATOR"];

#[derive(Debug, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub state: String,
    pub head: Side,
    #[serde(default)]
    pub base: Base,
    pub title: Option<String>,
    pub body: Option<String>,
    pub html_url: Option<String>,
    pub user: Option<User>,
    pub draft: Option<bool>,
    pub merged: Option<bool>,
    pub merged_at: Option<String>,
    pub merge_commit_sha: Option<String>,
    pub author_association: Option<String>,
    #[serde(default)]
    pub labels: Vec<Label>,
    pub requested_reviewers: Option<Vec<User>>,
}

#[derive(Debug, Deserialize)]
pub struct Side {
    #[serde(deserialize_with = "commit")]
    pub sha: CommitId,
    #[serde(rename = "ref", default)]
    pub branch: String,
    /// Null once a fork has been deleted.
    pub repo: Option<Repo>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Base {
    #[serde(rename = "ref")]
    pub branch: String,
    pub repo: Option<Repo>,
}

#[derive(Debug, Deserialize)]
pub struct Repo {
    pub full_name: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Debug, Deserialize)]
pub struct Label {
    pub name: String,
}

#[derive(Debug, Deserialize)]
pub struct Review {
    pub id: u64,
    pub user: Option<User>,
    pub commit_id: Option<String>,
    pub state: String,
    pub body: Option<String>,
    pub author_association: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct IssueEvent {
    pub id: u64,
    pub event: String,
    #[serde(default)]
    pub created_at: String,
    pub actor: Option<User>,
    pub label: Option<Label>,
    pub requested_reviewer: Option<User>,
}

/// It goes into git's arguments and into addresses.
fn commit<'de, D: Deserializer<'de>>(from: D) -> Result<CommitId, D::Error> {
    CommitId::parse(&String::deserialize(from)?)
        .ok_or_else(|| D::Error::custom("a `sha` is no commit id"))
}

fn is_member(association: &str) -> bool {
    MEMBERS.contains(&association)
}

/// Empty for a deleted account.
pub fn login(user: &Option<User>) -> &str {
    user.as_ref().map_or("", |user| &user.login)
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_merged(&self) -> bool {
        self.merged == Some(true) || self.merged_at.is_some()
    }

    /// Why a review of `pull` is no longer wanted, if it is not.
    pub fn staleness(&self, pull: &Pull) -> Option<String> {
        if !self.is_open() {
            return Some(format!(
                "{pull} was {}",
                if self.is_merged() { "merged" } else { "closed" }
            ));
        }
        let (old, new) = (pull.head.short(), self.head.sha.short());
        (self.head.sha != pull.head)
            .then(|| format!("the head of {pull} moved from {old} to {new}"))
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.labels.iter().any(|label| label.name.eq_ignore_ascii_case(name))
    }

    pub fn requested(&self) -> Vec<&str> {
        self.requested_reviewers.iter().flatten().map(|user| user.login.as_str()).collect()
    }

    /// `repository` is the name by which we know its base.
    pub fn is_from_outsider(&self, repository: &str) -> bool {
        let name =
            |repo: &Option<Repo>| repo.as_ref()?.full_name.as_ref().map(|it| it.to_lowercase());
        let base = name(&self.base.repo).unwrap_or(repository.to_lowercase());
        name(&self.head.repo) != Some(base)
            && !self.author_association.as_deref().is_some_and(is_member)
    }
}

impl From<Review> for Posted {
    fn from(review: Review) -> Self {
        Self {
            id: review.id,
            author: login(&review.user).into(),
            commit: review.commit_id.unwrap_or_default(),
            by_member: review.author_association.as_deref().is_none_or(is_member),
            state: review.state,
            body: review.body.unwrap_or_default(),
        }
    }
}
