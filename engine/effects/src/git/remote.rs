//! Fetching from GitHub and pushing to it. No hook runs, since a token may be in reach.

use std::time::Duration;

use assize_host::parse_base;
use assize_host::paths::RepoPaths;
use assize_projections::event::{Proposal, Pull, RunEvent};
use assize_projections::ids::CommitId;

use super::WorktreeHandle;
use super::command::{Call, Git, GitError};

const TOKEN: &str = "ASSIZE_GIT_PASSWORD";

/// The ways in which a repository's git address may be known.
#[derive(Clone)]
pub struct Whereabouts {
    /// `owner/repo`.
    pub name: String,
    pub configured: Option<String>,
    pub clone_url: Option<String>,
    pub token: Option<String>,
}

pub struct Remote<'a> {
    git: Git,
    repo: &'a RepoPaths,
    address: String,
    /// Set only for the address that GitHub itself named. Any other has the user's own credentials.
    token: Option<String>,
}

impl<'a> Remote<'a> {
    /// The configured remote, or else one of the user's with that repository's name, or else GitHub's.
    pub fn find(repo: &'a RepoPaths, at: Whereabouts, timeout: Duration) -> Result<Self, GitError> {
        let git = Git::exclusive(repo, "remote", timeout)?;
        let (listed, name) = (git.call(&repo.root, "remote -v").text()?, at.name.to_lowercase());
        let own = listed.lines().find_map(|line| {
            let (remote, rest) = line.split_once('\t')?;
            let url = rest.strip_suffix(" (fetch)")?.to_lowercase();
            let url = url.trim_end_matches('/').trim_end_matches(".git");
            url.strip_suffix(&name)?.ends_with(['/', ':']).then(|| remote.to_owned())
        });
        let (address, token) = match (at.configured.or(own), at.clone_url) {
            (Some(address), _) => (address, None),
            (None, Some(address)) => (address, at.token),
            (None, None) => ("origin".into(), None),
        };
        Ok(Self { git, repo, address, token })
    }

    /// Gives whether the head is here now. The ref follows pushes, and may lag behind the API.
    pub fn fetch_pull(&self, pull: &Pull) -> Result<bool, GitError> {
        let head = format!("refs/pull/{}/head", pull.number);
        self.fetch(&[head, format!("+refs/heads/{}:{}", pull.base, pull.base_ref())])?;
        Ok(self.git.resolve(&self.repo.root, pull.head.as_str())?.is_some())
    }

    /// Gives whether `commit` is here now.
    pub fn fetch_branch(&self, branch: &str, commit: &CommitId) -> Result<bool, GitError> {
        self.fetch(&[format!("refs/heads/{branch}")])?;
        Ok(self.git.resolve(&self.repo.root, commit.as_str())?.is_some())
    }

    /// Gives `false` if somebody else has pushed to the branch, which then stays as it is.
    pub fn push(&self, proposal: &Proposal) -> Result<bool, GitError> {
        let (branch, head) = (format!("refs/heads/{}", proposal.branch), proposal.head.as_str());
        let listed = self.call("ls-remote").args(["--", &self.address, &branch]).text()?;
        let theirs = listed.split('\t').next().unwrap_or_default();
        if theirs == head {
            return Ok(true);
        }
        let is_ours =
            theirs.is_empty() || proposal.pushed.as_ref().is_some_and(|it| it.as_str() == theirs);
        if !is_ours && !self.git.contains(&self.repo.root, head, theirs).unwrap_or(false) {
            return Ok(false);
        }
        let push = self.call("push --quiet --no-follow-tags --recurse-submodules=no");
        let lease = format!("--force-with-lease={branch}:{theirs}");
        push.args([&lease, "--", &self.address, &format!("{head}:{branch}")]).run().map(|_| true)
    }

    /// The user's own refs and `FETCH_HEAD` stay as they are.
    fn fetch(&self, refs: &[String]) -> Result<(), GitError> {
        let verb = "fetch --quiet --no-tags --no-recurse-submodules --no-write-fetch-head \
                    --no-auto-gc --no-prune --refmap= --";
        self.call(verb).arg(&self.address).args(refs).run().map(drop)
    }

    fn call(&self, verb: &str) -> Call<'_> {
        let call = self.git.call(&self.repo.root, verb).without_hooks();
        let Some((token, url)) = self.token.as_ref().zip(parse_base(&self.address).ok()) else {
            return call;
        };
        // The empty helper drops the user's own, which would be asked to store the token.
        let helper = format!(
            "credential.{}.helper=!f() {{ echo username=x-access-token; echo \"password=${TOKEN}\"; }}; f",
            url.origin().ascii_serialization()
        );
        call.config("credential.helper=").config(&helper).env(TOKEN, token)
    }
}

impl WorktreeHandle<'_> {
    /// Lands a commit that was merged elsewhere, with all the care for the user's checkout.
    pub fn fast_forward_target(&self, commit: &CommitId) -> Result<RunEvent, GitError> {
        self.land(commit, true, "Follow a merged pull request")
    }
}
