//! What a process has made of a run's worktree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use assize_core::text::clip;
use assize_host::paths::RULE_FILES;
use assize_projections::event::{Tree, Work};
use assize_projections::flow::Duty;
use assize_projections::ids::CommitId;

use super::WorktreeHandle;
use super::aside::{note_artefacts, remove_empty_folders, strays};
use super::command::{GitError, commit_id};
use super::examine::{forget_review, predates_review};
use super::status::{Status, paths, unfinished_operation};

/// What is asked of an inspection.
#[derive(Clone, Copy)]
pub(super) struct Inspection<'a> {
    pub after: Duty,
    pub known: &'a Tree,
    pub since: Option<&'a CommitId>,
    pub describe: bool,
    pub is_in_a_stage: bool,
    pub evidence_ref: &'a str,
}

impl WorktreeHandle<'_> {
    pub(super) fn inspect(&self, asked: &Inspection) -> Result<Tree, GitError> {
        let (Inspection { after, known, since, .. }, at) = (*asked, &self.worktree);
        let mut status = self.examine(at)?;
        let unfinished = unfinished_operation(at).is_some();
        let branch = self.branch_for(self.head).unwrap_or("(detached)".into());
        let on_branch = status.head.clone().filter(|_| status.branch == branch);
        let (head, astray) = match (after, on_branch) {
            (Duty::Reviewer, found) => (known.head.clone(), found.as_ref() != Some(&known.head)),
            (_, Some(head)) => (head, false),
            (_, None) => self.rejoin_branch(&status, known, unfinished)?,
        };
        let dropped =
            after == Duty::Command && asked.is_in_a_stage && self.drops_work(known, &head)?;
        let head = if dropped { known.head.clone() } else { head };
        // No reviewer is blamed for what a hook or a person had changed before it began.
        let is_in_place = after == Duty::Reviewer && !astray && !unfinished;
        if is_in_place && status.has_changes() && predates_review(at, &status) {
            self.set_aside(&head, false, asked.evidence_ref)?;
            status = self.examine(at)?;
        }
        forget_review(at)?;
        match after {
            Duty::Command => note_artefacts(at, &status),
            _ => remove_empty_folders(at, &status),
        }?;
        let base = known.base.clone().filter(|_| head == known.head);
        let base = base.map_or_else(|| self.base_of(&head), Ok)?;
        let (unmerged, added) = match since {
            _ if head == known.head && since.is_some() => (known.unmerged, known.added),
            _ if head == known.head => (self.has_commits_beyond(&head, None)?, false),
            // The target branch has all that the base has.
            Some(since) if base != head && *since != base => {
                (true, self.has_commits_beyond(&head, Some(since))?)
            }
            _ => (base != head, base != head && since.is_some()),
        };

        let strays = strays(at, &status)?;
        let work =
            asked.describe.then(|| self.describe_work(&head, status.changed.iter().chain(&strays)));
        let mut tree = Tree::at(head);
        tree.own_files = match tree.head == known.head {
            true => known.own_files.clone(),
            false => self.names_between(
                Some(&base),
                &tree.head,
                &RULE_FILES.map(|it| format!(".agents/*/{it}")),
            )?,
        };
        (tree.base, tree.dropped) = (Some(base), dropped);
        (tree.unmerged, tree.added, tree.work) = (unmerged, added, work.transpose()?);
        tree.changed = status.has_changes() || unfinished || astray;
        // An uncommitted rule may be all that hides some.
        tree.strays =
            !strays.is_empty() || status.changed.iter().any(|it| it.ends_with(".gitignore"));
        Ok(tree)
    }

    /// Whether `head` has lost some of the `known` work. A command may amend or squash that, as long as
    /// each file that it changed stays changed.
    fn drops_work(&self, known: &Tree, head: &CommitId) -> Result<bool, GitError> {
        let contains = |one: &CommitId, other: &CommitId| {
            self.git.contains(&self.worktree, one.as_str(), other.as_str())
        };
        if *head == known.head || contains(head, &known.head)? {
            return Ok(false);
        }
        let base = self.base_of(&known.head)?;
        let files = |to| {
            self.compare("-z --name-only", Some(&base), to, &[])
                .run()
                .map(|it| BTreeSet::from_iter(paths(&it)))
        };
        Ok(base != known.head
            && (contains(&known.head, head)? || !files(&known.head)?.is_subset(&files(head)?)))
    }

    /// The newest commit of the target branch that `head` holds, or its tip if they share none.
    fn base_of(&self, head: &CommitId) -> Result<CommitId, GitError> {
        let tip = self.target_tip()?;
        if tip == *head {
            return Ok(tip);
        }
        let found = self.git.call(&self.worktree, "merge-base").args([head.as_str(), tip.as_str()]);
        Ok(found.yes_or_no()?.map_or(tip, |line| commit_id(&line)))
    }

    fn describe_work<'p>(
        &self,
        head: &CommitId,
        uncommitted: impl Iterator<Item = &'p PathBuf>,
    ) -> Result<Work, GitError> {
        const MOST: usize = 50;
        let (at, target) = (&self.worktree, self.target_ref());
        let log = self.git.call(at, "rev-list --oneline").arg(format!("--max-count={MOST}"));
        let log = log.args([head.as_str(), "--not", &target, "--"]).text()?;
        let files = self
            .git
            .call(at, "diff-tree -r -z --name-only --merge-base")
            .args([&target, head.as_str()])
            .run()?;
        Ok(Work::new(
            log.lines().map(|line| clip(line, 200).into()).collect(),
            paths(&files).take(MOST).map(|path| path.display().to_string()).collect(),
            uncommitted.take(MOST).map(|path| path.display().to_string()).collect(),
        ))
    }

    /// Handles an agent that left the run's branch. Commits that only extend that branch are
    /// adopted as the run's work. Returns the tip of that work, and whether `HEAD` is still
    /// elsewhere.
    fn rejoin_branch(
        &self,
        status: &Status,
        known: &Tree,
        unfinished: bool,
    ) -> Result<(CommitId, bool), GitError> {
        let branch = self.branch_for(self.head).map(|name| format!("refs/heads/{name}"));
        let tip = branch.map(|name| self.git.resolve(&self.worktree, &name)).transpose()?;
        let tip = tip.flatten().unwrap_or(known.head.clone());
        match &status.head {
            Some(head)
                if !unfinished
                    && self.git.contains(&self.worktree, head.as_str(), tip.as_str())? =>
            {
                self.switch_to(self.head, head)?;
                Ok((head.clone(), false))
            }
            _ => Ok((tip, true)),
        }
    }

    /// Whether `head` has a commit that neither the target branch nor `since` has.
    fn has_commits_beyond(
        &self,
        head: &CommitId,
        since: Option<&CommitId>,
    ) -> Result<bool, GitError> {
        let list = self.git.call(&self.worktree, "rev-list --max-count=1");
        let list = list.args([head.as_str(), "--not", &self.target_ref()]);
        Ok(!list.args(since.map(CommitId::as_str)).arg("--").run()?.is_empty())
    }
}
