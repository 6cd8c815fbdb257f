//! Which commits are a run's own, as opposed to those that it has from the target branch.
//!
//! That follows from the bases in the log, never from what the target has now: a commit that was
//! dropped from the target is in the run's history still, and must not come back.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::Change;
use assize_projections::ids::CommitId;

use super::WorktreeHandle;
use super::command::GitError;

pub(super) struct Commit {
    pub id: CommitId,
    pub parents: Vec<CommitId>,
    /// The author's name, address and date.
    pub author: [String; 3],
    pub message: String,
}

pub(super) struct OwnWork {
    pub head: CommitId,
    /// Parents come before their children.
    pub commits: Vec<Commit>,
    /// The commits of the target branch that those stand on.
    pub footing: Vec<CommitId>,
}

impl OwnWork {
    /// The commits that are no merges.
    pub fn plain(&self) -> impl DoubleEndedIterator<Item = &Commit> {
        self.commits.iter().filter(|commit| commit.parents.len() == 1)
    }

    pub fn has_a_merge(&self) -> bool {
        self.plain().count() != self.commits.len()
    }

    /// Whether the first parents of `head` lead through the work to `commit`.
    pub fn leads_to(&self, commit: &CommitId) -> bool {
        let parents = self.commits.iter().filter_map(|it| Some((&it.id, it.parents.first()?)));
        let parents = BTreeMap::from_iter(parents);
        std::iter::successors(Some(&self.head), |at| parents.get(at).copied()).last()
            == Some(commit)
    }
}

impl WorktreeHandle<'_> {
    /// The commits of `change` that none of `others` has either.
    pub(super) fn own_work(
        &self,
        change: &Change,
        others: &[&CommitId],
    ) -> Result<OwnWork, GitError> {
        let verb = "rev-list --ignore-missing --topo-order --reverse --no-commit-header \
                    --encoding=UTF-8 --date=raw --format=%H%x00%P%x00%an%x00%ae%x00%ad%x00%B%x00";
        let not = change.bases.iter().chain(others.iter().copied()).map(CommitId::as_str);
        let list = self.git.call(&self.repo.root, verb).args([change.head.as_str(), "--not"]);
        let listed = list.args(not).arg("--").text()?;
        let fields = Vec::from_iter(listed.split('\0'));
        let commit = |[id, parents, name, address, date, message]: &[&str; 6]| Commit {
            id: CommitId::new(id.trim()),
            parents: parents.split_whitespace().map(CommitId::new).collect(),
            author: [name, address, date].map(|it| (*it).into()),
            message: (*message).into(),
        };
        let commits = Vec::from_iter(fields.as_chunks().0.iter().map(commit));
        let own = BTreeSet::from_iter(commits.iter().map(|commit| &commit.id));
        let parents = commits.iter().flat_map(|commit| &commit.parents);
        let footing = BTreeSet::from_iter(parents.filter(|it| !own.contains(it)).cloned());
        if footing.is_empty() && !commits.is_empty() {
            let target = self.workspace.target_name();
            return Err(GitError::Unusable(format!("the work shares no history with {target}")));
        }
        Ok(OwnWork { head: change.head.clone(), footing: Vec::from_iter(footing), commits })
    }

    /// Whether the work stands on a commit that the target branch, at `tip`, no longer has.
    pub(super) fn was_rewritten(&self, work: &OwnWork, tip: &CommitId) -> Result<bool, GitError> {
        if work.footing.iter().all(|commit| commit == tip) {
            return Ok(false);
        }
        let list = self.git.call(&self.repo.root, "rev-list --max-count=1");
        let list = list.args(work.footing.iter().map(CommitId::as_str));
        Ok(!list.args(["--not", tip.as_str(), "--"]).run()?.is_empty())
    }

    /// The work's footing, less each commit that another of them holds. There are several only if
    /// the target branch was rewritten, and the run merged it in afterwards.
    pub(super) fn newest_footing(&self, work: &OwnWork) -> Result<Vec<CommitId>, GitError> {
        if work.footing.len() < 2 {
            return Ok(work.footing.clone());
        }
        let reduce = self.git.call(&self.repo.root, "merge-base --independent");
        let listed = reduce.args(work.footing.iter().map(CommitId::as_str)).text()?;
        Ok(listed.lines().map(CommitId::new).collect())
    }
}
