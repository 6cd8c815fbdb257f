//! The user's checkout. It is theirs: a landing moves it forward only if nothing of theirs would
//! be touched, and otherwise waits.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use assize_projections::event::Obstacle;
use assize_projections::ids::CommitId;

use super::Workbench;
use super::command::GitError;
use super::status::{Status, paths, unfinished_operation};
use super::workspace::worktree_list;
use crate::site::git_dir_of;
use crate::text::list;

impl Workbench<'_> {
    /// The target branch's tip, and the worktree that has the branch checked out, if any.
    pub(super) fn target_and_its_checkout(&self) -> Result<(CommitId, Option<PathBuf>), GitError> {
        let verb = "for-each-ref --format=%(refname)%00%(objectname)%00%(worktreepath)%00";
        let listing = worktree_list();
        let output = self.git.call(&self.site.root, verb).arg(self.target_ref()).run()?;
        drop(listing);
        let mut fields = paths(output.trim_ascii_end());
        fields.next().filter(|name| *name == self.target_ref()).ok_or_else(|| self.no_target())?;
        let tip = CommitId::new(&fields.next().unwrap_or_default().to_string_lossy());
        // For a submodule's own checkout git names its git directory instead.
        let checkout = fields
            .next()
            .map(|at| if at == self.site.git_dir { self.site.root.clone() } else { at });
        Ok((tip, checkout.filter(|at| at.join(".git").exists())))
    }

    pub(super) fn is_obstructed(&self, obstacle: &Obstacle) -> Result<bool, GitError> {
        let (tip, checkout) = self.target_and_its_checkout()?;
        Ok(tip == obstacle.from
            && self.obstacle(checkout.as_deref(), &tip, &obstacle.to)?.is_some())
    }

    /// What stops the target branch from moving between two commits, and how to clear it.
    pub(super) fn obstacle(
        &self,
        checkout: Option<&Path>,
        from: &CommitId,
        to: &CommitId,
    ) -> Result<Option<String>, GitError> {
        if self.target_is_being_rebased() {
            let target = &self.workspace.target_branch;
            return Ok(Some(format!("{target} is being rebased; finish or abort the rebase")));
        }
        let Some(checkout) = checkout else { return Ok(None) };
        let place = checkout.display();
        if let Some(operation) = unfinished_operation(checkout) {
            return Ok(Some(format!(
                "a {operation} is in progress in {place}; finish or abort it"
            )));
        }
        let lock = git_dir_of(checkout)?.join("index.lock");
        if lock.exists() {
            return Ok(Some(format!("{} exists; remove it if no git is running", lock.display())));
        }
        let in_the_way = self.paths_in_the_way(checkout, from, to)?;
        Ok((!in_the_way.is_empty()).then(|| {
            let files = list(in_the_way.iter().map(|path| path.display()), 10);
            format!("your local changes to {files} in {place} are in the way; commit, stash or move them")
        }))
    }

    /// A rebase detaches `HEAD`, so git no longer shows the branch as checked out.
    fn target_is_being_rebased(&self) -> bool {
        let linked =
            fs::read_dir(self.site.git_dir.join("worktrees")).into_iter().flatten().flatten();
        let git_dirs = linked.map(|entry| entry.path()).chain([self.site.git_dir.clone()]);
        git_dirs
            .flat_map(|at| [at.join("rebase-merge/head-name"), at.join("rebase-apply/head-name")])
            .any(|file| fs::read_to_string(file).is_ok_and(|name| name.trim() == self.target_ref()))
    }

    /// git itself would refuse most of these, but would undo a deletion without a word.
    fn paths_in_the_way(
        &self,
        checkout: &Path,
        from: &CommitId,
        to: &CommitId,
    ) -> Result<BTreeSet<PathBuf>, GitError> {
        let status = Status::of_users_checkout(&self.git, checkout)?;
        let diff = self.git.call(checkout, "diff-tree -r -z --name-only --ignore-submodules=all");
        let landing: BTreeSet<PathBuf> =
            paths(&diff.args([from.as_str(), to.as_str()]).run()?).collect();

        let mut in_the_way = BTreeSet::from_iter(status.conflicted);
        for theirs in [status.changed, status.untracked, status.ignored].concat() {
            let mut below =
                landing.range(theirs.clone()..).take_while(|ours| ours.starts_with(&theirs));
            // git lists an ignored directory whole, and a new file in it harms nothing.
            let is_directory = checkout.join(&theirs).is_dir();
            let collides =
                |ours: &PathBuf| !is_directory || checkout.join(ours).symlink_metadata().is_ok();
            if below.any(collides) || theirs.ancestors().any(|above| landing.contains(above)) {
                in_the_way.insert(theirs);
            }
        }
        Ok(in_the_way)
    }

    pub(super) fn move_target(
        &self,
        checkout: Option<&Path>,
        from: &CommitId,
        to: &CommitId,
        why: &str,
    ) -> Result<(), GitError> {
        let call = match checkout {
            Some(checkout) => {
                let verb =
                    "merge --quiet --ff-only --no-squash --no-autostash --no-overwrite-ignore";
                let merge = self.git.call(checkout, verb).config("submodule.recurse=false");
                merge.env("GIT_REFLOG_ACTION", why).arg(to.as_str())
            }
            None => {
                let update = self.git.call(&self.site.root, "update-ref -m");
                update.args([why, &self.target_ref(), to.as_str(), from.as_str()])
            }
        };
        call.config("core.fsync=reference").run().map(drop)
    }
}
