//! The commits of many runs, read with few calls.

use std::collections::BTreeMap;
use std::time::Duration;

use assize_host::paths::RepoPaths;
use assize_projections::ids::CommitId;

use super::command::{Git, GitError};

const PATIENCE: Duration = Duration::from_secs(30);
/// How many heads one git call gets, which is well within the limit on a command's arguments.
const HEADS_A_CALL: usize = 2000;

struct Link {
    first_parent: CommitId,
    /// The commit's subject, or `None` for a merge.
    subject: Option<String>,
}

/// The first-parent history of some commits, which leaves out what a sync brought in.
pub struct Lineage(BTreeMap<CommitId, Link>);

impl Lineage {
    /// Reads the history from `heads` back to `floor`. A commit that git no longer has is left out.
    pub fn read<'a>(
        repo: &RepoPaths,
        heads: impl Iterator<Item = &'a CommitId>,
        floor: &CommitId,
    ) -> Result<Self, GitError> {
        let (git, mut links) = (Git::reading(repo, PATIENCE), BTreeMap::new());
        for heads in Vec::from_iter(heads.map(CommitId::as_str)).chunks(HEADS_A_CALL) {
            let verb = "rev-list --ignore-missing --first-parent --no-commit-header";
            let call = git.call(&repo.root, verb).arg("--format=%H %P%x00%s").args(heads);
            for line in call.args([&format!("^{floor}"), "--"]).text()?.lines() {
                let Some((ids, subject)) = line.split_once('\0') else { continue };
                let [id, parent, others @ ..] = &Vec::from_iter(ids.split(' '))[..] else {
                    continue;
                };
                let subject = others.is_empty().then(|| subject.into());
                links.insert(
                    CommitId::new(id),
                    Link { first_parent: CommitId::new(parent), subject },
                );
            }
        }
        Ok(Self(links))
    }

    /// The commits after `base` up to `head` with their subjects, oldest first and without merges.
    /// The list is empty if the first parents of `head` do not lead to `base`.
    pub fn between<'a>(
        &'a self,
        base: &CommitId,
        head: &'a CommitId,
    ) -> Vec<(&'a CommitId, &'a str)> {
        let (mut commits, mut at) = (Vec::new(), head);
        while at != base {
            let Some(link) = self.0.get(at) else { return Vec::new() };
            commits.extend(link.subject.as_deref().map(|subject| (at, subject)));
            at = &link.first_parent;
        }
        commits.reverse();
        commits
    }
}
