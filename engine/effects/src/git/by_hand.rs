//! Recognising work that a person has squashed or rebased onto the target branch.
//!
//! Such a copy shares no commit with the work. It shows as a commit of the target into which merging
//! the work would change nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

use super::command::{Git, GitError};
use super::status::paths;

/// How many of the target's commits one look tries, newest first.
const MOST_TRIED: usize = 32;
/// How many of the work's paths narrow that search, well within the limit on a command's arguments.
const MOST_PATHS: usize = 200;

struct Seen {
    /// What the work changes.
    paths: BTreeSet<PathBuf>,
    /// The commit of the target up to which there is no copy.
    tip: CommitId,
}

/// Remembers what it has looked at, so that a move of the target costs a look only at the work whose
/// files that move touched.
#[derive(Default)]
pub struct CopyFinder(BTreeMap<CommitId, Seen>);

impl CopyFinder {
    /// The members of `heads` whose change the target branch, at `tip`, has or has had.
    pub fn find(
        &mut self,
        repo: &RepoPaths,
        timeout: Duration,
        tip: &CommitId,
        heads: &[CommitId],
    ) -> Vec<CommitId> {
        let look = Look { git: Git::reading(repo, timeout), repo, tip };
        let (mut known, mut moves) = (std::mem::take(&mut self.0), BTreeMap::new());
        let mut found = Vec::new();
        for head in heads {
            // git may have pruned the work, or be older than 2.38. It then goes unrecognised.
            let Ok(mut seen) = known.remove(head).map_or_else(|| look.first(head), Ok) else {
                continue;
            };
            let moved =
                moves.entry(seen.tip.clone()).or_insert_with(|| look.paths(&seen.tip, tip).ok());
            let is_touched = moved.as_ref().is_none_or(|moved| !moved.is_disjoint(&seen.paths));
            if is_touched && !seen.paths.is_empty() && look.has_copy(head, &seen).unwrap_or(false) {
                found.push(head.clone());
            } else {
                seen.tip = tip.clone();
                self.0.insert(head.clone(), seen);
            }
        }
        found
    }
}

struct Look<'a> {
    git: Git,
    repo: &'a RepoPaths,
    tip: &'a CommitId,
}

impl Look<'_> {
    fn first(&self, head: &CommitId) -> Result<Seen, GitError> {
        let base =
            self.git.call(&self.repo.root, "merge-base").args([head.as_str(), self.tip.as_str()]);
        let tip = base.commit()?;
        Ok(Seen { paths: self.paths(&tip, head)?, tip })
    }

    fn paths(&self, from: &CommitId, to: &CommitId) -> Result<BTreeSet<PathBuf>, GitError> {
        let diff = self.git.call(&self.repo.root, "diff-tree -r -z --name-only");
        Ok(paths(&diff.args([from.as_str(), to.as_str()]).run()?).collect())
    }

    /// Later commits may have changed the same lines again, so each that touched them is tried.
    fn has_copy(&self, head: &CommitId, seen: &Seen) -> Result<bool, GitError> {
        let verb = "rev-list --first-parent --no-commit-header --format=%H%x20%T";
        let list = self.git.call(&self.repo.root, verb).env("GIT_LITERAL_PATHSPECS", "1");
        let list = list.args([&format!("--max-count={MOST_TRIED}"), self.tip.as_str(), "--not"]);
        let listed =
            list.args([seen.tip.as_str(), "--"]).args(seen.paths.iter().take(MOST_PATHS)).text()?;
        for (commit, tree) in listed.lines().filter_map(|line| line.split_once(' ')) {
            let merge = self.git.call(&self.repo.root, "merge-tree --write-tree");
            let merged = merge.args([commit, head.as_str()]).yes_or_no()?;
            if merged.is_some_and(|merged| merged.starts_with(tree.as_bytes())) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
