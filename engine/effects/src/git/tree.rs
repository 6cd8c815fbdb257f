//! What processes leave in a worktree: finding it, setting it aside, and bringing it back.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use assize_core::text::clip;
use assize_host::paths::git_dir_of;
use assize_projections::event::{Evidence, Tree, Work};
use assize_projections::flow::Duty;
use assize_projections::ids::CommitId;

use super::WorktreeHandle;
use super::command::{GitError, commit_id};
use super::status::{Status, nul_separated, paths, unfinished_operation};
use super::workspace::ignore_missing;

/// A file in the worktree's git directory, listing the untracked files that commands have made.
pub(super) const ARTEFACTS: &str = "assize-artefacts";
const PATHS_NAMED: usize = 10;

impl WorktreeHandle<'_> {
    pub(super) fn inspect(
        &self,
        after: Duty,
        known: &Tree,
        since: Option<&CommitId>,
        describe: bool,
    ) -> Result<Tree, GitError> {
        let status = Status::of_worktree(&self.git, &self.worktree)?;
        let unfinished = unfinished_operation(&self.worktree).is_some();
        let branch = self.branch_for(self.head).unwrap_or("(detached)".into());
        let on_branch = status.head.clone().filter(|_| status.branch == branch);
        let (head, astray) = match (after, on_branch) {
            (Duty::Reviewer, found) => (known.head.clone(), found.as_ref() != Some(&known.head)),
            (_, Some(head)) => (head, false),
            (_, None) => self.rejoin_branch(&status, known, unfinished)?,
        };
        if after == Duty::Command {
            fs::write(
                git_dir_of(&self.worktree)?.join(ARTEFACTS),
                nul_separated(&status.untracked),
            )?;
        }
        let (unmerged, added) = match since {
            Some(_) if head == known.head => (known.unmerged, known.added),
            Some(since) if self.has_commits_beyond(&head, Some(since))? => (true, true),
            _ => (self.has_commits_beyond(&head, None)?, false),
        };

        let strays = self.strays(&status)?;
        let work = describe
            .then(|| self.describe_work(&head, status.changed.iter().chain(&strays)))
            .transpose()?;
        let base = known.base.clone().filter(|_| head == known.head);
        let base = base.map_or_else(|| self.base_of(&head), Ok)?;
        let mut tree = Tree::at(head);
        tree.base = Some(base);
        (tree.unmerged, tree.added, tree.work) = (unmerged, added, work);
        tree.changed = status.has_changes() || unfinished || astray;
        tree.strays = !strays.is_empty();
        Ok(tree)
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

    /// The untracked files that no command made. Nested repositories are left out, because a commit
    /// could not hold them.
    pub(super) fn strays(&self, status: &Status) -> Result<Vec<PathBuf>, GitError> {
        let listed = fs::read(git_dir_of(&self.worktree)?.join(ARTEFACTS)).unwrap_or_default();
        let artefacts: BTreeSet<PathBuf> = paths(&listed).collect();
        let files =
            status.untracked.iter().filter(|path| !path.as_os_str().as_bytes().ends_with(b"/"));
        Ok(files.filter(|path| !artefacts.contains(*path)).cloned().collect())
    }

    pub(super) fn set_aside(
        &self,
        head: &CommitId,
        untracked: bool,
        evidence_ref: &str,
    ) -> Result<Evidence, GitError> {
        let status = Status::of_worktree(&self.git, &self.worktree)?;
        let strays = if untracked { self.strays(&status)? } else { Vec::new() };
        // Reuse an existing ref: an interrupted try may already have removed some of the files.
        let commit = match self.git.resolve(&self.worktree, evidence_ref)? {
            Some(commit) => commit,
            None => self.keep_as_evidence(&self.worktree, &status, &strays, evidence_ref)?,
        };
        self.remove_untracked(&strays)?;
        if self.worktree.join(".gitmodules").exists() {
            let each = self.git.call(&self.worktree, "submodule --quiet foreach --recursive");
            each.with_identity(&self.worktree).arg("git stash --quiet").run()?;
        }
        self.put_branch_at(head)?;
        self.describe_evidence(head, commit)
    }

    pub(super) fn remove_untracked(&self, files: &[PathBuf]) -> Result<(), GitError> {
        for file in files {
            ignore_missing(fs::remove_file(self.worktree.join(file)))?;
            let parents = file.ancestors().skip(1).take_while(|parent| *parent != Path::new(""));
            // Remove empty parent directories. This stops at the first that is not empty.
            let _ = parents.map(|parent| self.worktree.join(parent)).try_for_each(fs::remove_dir);
        }
        Ok(())
    }

    /// Commits the worktree as it stands, with `extra` untracked files, without touching it.
    pub(super) fn keep_as_evidence(
        &self,
        worktree: &Path,
        status: &Status,
        extra: &[PathBuf],
        evidence_ref: &str,
    ) -> Result<CommitId, GitError> {
        self.git.disarm_submodules(worktree)?;
        let (index, list) = (self.git.scratch_file()?, self.git.scratch_file()?);
        let own_index = git_dir_of(worktree)?.join("index");
        fs::copy(&own_index, &index)?;
        // git trusts an entry's file time only if the index is newer, so the copy must not be.
        index.as_file().set_modified(own_index.metadata()?.modified()?)?;
        fs::write(&list, nul_separated(extra))?;
        let call = |verb| {
            let call = self.git.call(worktree, verb).env("GIT_INDEX_FILE", index.path());
            call.without_hooks().config("core.fsync=committed").config("core.safecrlf=false")
        };
        call("add --update").run()?;
        if !extra.is_empty() {
            let add = call("add --pathspec-file-nul --pathspec-from-file").arg(list.path());
            add.env("GIT_LITERAL_PATHSPECS", "1").run()?;
        }
        let tree = call("write-tree").text()?;
        let parent = status.head.iter().flat_map(|head| ["-p", head.as_str()]);
        let commit = call("commit-tree --no-gpg-sign").with_identity(worktree).args(parent);
        let commit = commit.args(["-m", "Changes that Assize set aside", &tree]).commit()?;
        call("update-ref").args([evidence_ref, commit.as_str()]).run()?;
        Ok(commit)
    }

    pub(super) fn describe_evidence(
        &self,
        head: &CommitId,
        commit: CommitId,
    ) -> Result<Evidence, GitError> {
        let diff = self.git.call(&self.repo.root, "diff-tree -r -z --name-only");
        let names = diff.args([head.as_str(), commit.as_str()]).run()?;
        let paths =
            paths(&names).take(PATHS_NAMED).map(|path| path.display().to_string()).collect();
        Ok(Evidence::new(commit, paths))
    }

    /// Applies the changes that were set aside, and returns whether they are in the worktree again.
    /// `git apply` changes all or nothing.
    pub(super) fn bring_back(&self, leftovers: &CommitId) -> Result<bool, GitError> {
        let patch = self.git.scratch_file()?;
        let diff = self.git.call(&self.worktree, "diff-tree --patch --binary --no-commit-id");
        fs::write(&patch, diff.arg(leftovers.as_str()).run()?)?;
        let applies = |verb| self.git.call(&self.worktree, verb).arg(patch.path()).run().is_ok();
        // A try that a crash cut short may have applied it, and some patches would apply twice.
        let status = Status::of_worktree(&self.git, &self.worktree)?;
        let touched = status.has_changes() || !status.untracked.is_empty();
        Ok((touched && applies("apply --whitespace=nowarn --reverse --check"))
            || applies("apply --whitespace=nowarn"))
    }
}
