//! Which commits are a run's own, as opposed to those that it has from the target branch.
//!
//! That follows from the bases in the log and from where the target has been, never from what it has
//! now: a commit that was dropped from the target is in the run's history still, and must not come
//! back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

use assize_host::paths::git_dir_of;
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

    /// Like `own_work`, for work that has yet to land on `onto`. An agent or a person may have merged
    /// the target in at a moment that no base records, so its former tips count as bases too.
    pub(super) fn unlanded_work(
        &self,
        change: &Change,
        onto: &CommitId,
    ) -> Result<OwnWork, GitError> {
        let work = self.own_work(change, &[onto])?;
        if work.commits.len() < 2 {
            return Ok(work);
        }
        let tips = self.former_tips()?;
        // If the work itself has been on the target, whoever lands it again means to.
        if tips.contains(&work.head) {
            return Ok(work);
        }
        let is_asked_for = |id: &CommitId| {
            self.git_ref.as_ref().is_some_and(|it| {
                self.git.contains(&self.repo.root, it, id.as_str()).unwrap_or(false)
            })
        };
        let ids = work.commits.iter().map(|commit| &commit.id);
        match Vec::from_iter(ids.filter(|id| tips.contains(id) && !is_asked_for(id))) {
            met if met.is_empty() => Ok(work),
            met => self.own_work(change, &[&met[..], &[onto]].concat()),
        }
    }

    /// Where the target branch has been since the worktree was made.
    fn former_tips(&self) -> Result<BTreeSet<CommitId>, GitError> {
        let own = git_dir_of(&self.worktree)?;
        let made = own.join("commondir").metadata()?.modified()?.duration_since(UNIX_EPOCH);
        let since = format!("--since=@{}", made.unwrap_or_default().as_secs());
        let walk = self.git.call(&self.repo.root, "rev-list --walk-reflogs --ignore-missing");
        let listed = walk.args([&since, &self.target_ref(), "--"]).text()?;
        let fetched =
            std::fs::read_to_string(own.join(super::private::FETCHED)).unwrap_or_default();
        Ok(listed.lines().chain(fetched.lines()).map(CommitId::new).collect())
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
