//! Fetching and pushing a run's work through the remote that has the target branch.
//!
//! The push that lands is a fast-forward, on the condition that the target branch has not moved. In
//! a cluster it is atomic and has a second: the run's own branch, which the push deletes, still
//! exists. So removing that branch stops the landing for good, however long its node stays frozen.

use assize_projections::event::{GitFailureKind, RunEvent};
use assize_projections::ids::CommitId;
use assize_projections::run::Pushed;

use super::command::GitError;
use super::shared_remote::{Expect, SharedRemote, Update};
use super::{WorktreeHandle, failure, workspace_name};

impl WorktreeHandle<'_> {
    /// The remote that has the target branch, or `None` if work lands on the local one.
    pub(super) fn shared_remote(&self) -> Option<SharedRemote<'_>> {
        Some(SharedRemote {
            git: &self.git,
            repo: self.repo,
            remote: &self.workspace.remote.as_ref()?.name,
        })
    }

    /// The remote, and the full name of the run's branch there.
    fn shared_branch(&self) -> Result<(SharedRemote<'_>, String), GitError> {
        let remote = self.workspace.remote.as_ref().filter(|it| !it.target_only);
        let name = remote.map(|it| format!("refs/heads/{}", it.branch));
        let unshared = || GitError::Unusable("the run began outside this cluster".into());
        self.shared_remote().zip(name).ok_or_else(unshared)
    }

    fn trial_ref(&self) -> String {
        format!("refs/assize/trials/{}", workspace_name(self.workspace))
    }

    /// The target branch's tip, fetched first if it is on a remote.
    pub(super) fn fetch_target(&self) -> Result<CommitId, GitError> {
        self.fetch_target_and(None).and_then(|()| self.target_tip())
    }

    /// With a remote, fetches the target branch, and `commit` too if it is given.
    pub(super) fn fetch_target_and(&self, commit: Option<&CommitId>) -> Result<(), GitError> {
        let Some(remote) = self.shared_remote() else { return Ok(()) };
        remote.fetch_branch(&self.workspace.target_branch)?;
        commit.map_or(Ok(()), |commit| remote.obtain(commit))
    }

    /// Fetches `commit` from the remote if it is missing here, as when another node made it.
    pub fn obtain(&self, commit: &CommitId) -> Result<(), GitError> {
        self.shared_remote().map_or(Ok(()), |remote| remote.obtain(commit))
    }

    /// Pushes `head`. On the run's branch this replaces only what the run itself pushed, so that a
    /// person's commits there are never lost.
    pub(super) fn push(&self, head: &CommitId, trial: bool) -> Result<RunEvent, GitError> {
        let (remote, branch) = self.shared_branch()?;
        let push = |name: &str, only_if| {
            remote.push(&[Update { name: name.into(), to: Some(head), only_if }])
        };
        match trial {
            true => push(&self.trial_ref(), Expect::Anything),
            // An earlier push may have gone unrecorded, so a fast-forward is allowed too.
            false => push(&branch, Expect::At(self.pushed.head.as_ref()))
                .or_else(|_| push(&branch, Expect::Ancestor)),
        }?;
        Ok(RunEvent::WorkPushed { head: head.clone(), trial })
    }

    /// Moves the remote's target branch forward. `None` means that it is no longer at `from`,
    /// perhaps because this very push went through, so look again.
    pub(super) fn push_landing(
        &self,
        from: &CommitId,
        to: CommitId,
    ) -> Result<Option<RunEvent>, GitError> {
        let Some(remote) = self.shared_remote() else { return Ok(None) };
        let (target, shares) = (&self.workspace.target_branch, self.workspace.shares_its_work());
        // A plain push would also pass if the branch had just been reset, and bring back what it lost.
        let only_if = Expect::At(Some(from));
        let mut updates =
            vec![Update { name: format!("refs/heads/{target}"), to: Some(&to), only_if }];
        if shares {
            let (name, only_if) = (self.shared_branch()?.1, Expect::At(self.pushed.head.as_ref()));
            updates.push(Update { name, to: None, only_if });
        }
        let trial = self.pushed.trial.as_ref().map(|_| self.trial_ref());
        updates.extend(trial.map(|name| Update { name, to: None, only_if: Expect::Anything }));
        match remote.push_target(&updates, !shares) {
            // git has moved the tracking ref too, unless the remote's refspec leaves it out.
            Ok(()) if self.target_tip().is_ok_and(|tip| tip == to) => {
                Ok(Some(RunEvent::Merged { commit: to }))
            }
            Err(error) if remote.fetch_branch(target)? == *from => match error {
                GitError::Failed { complaint, .. } => {
                    let message =
                        format!("the push to {}/{target} was refused: {complaint}", remote.remote);
                    Ok(Some(failure(GitFailureKind::PushRefused, message, None)))
                }
                other => Err(other),
            },
            _ => Ok(None),
        }
    }

    /// Renames the run's branch on the remote, which keeps its commits and makes a late landing
    /// fail.
    pub(super) fn withdraw_landing(&self, head: &CommitId) -> Result<RunEvent, GitError> {
        let (remote, branch) = self.shared_branch()?;
        if let Some(pushed) = remote.look_up(&branch)? {
            remote.obtain(&pushed)?;
            let renamed = remote.push(&[
                Update { name: withdrawn(&branch), to: Some(&pushed), only_if: Expect::Anything },
                Update { name: branch.clone(), to: None, only_if: Expect::At(Some(&pushed)) },
            ]);
            // The rename also fails if the landing came first and deleted the branch, which is no
            // error.
            if renamed.is_err() && remote.look_up(&branch)?.is_some() {
                renamed?;
            }
        }
        let (root, tip) = (&self.repo.root, remote.fetch_branch(&self.workspace.target_branch)?);
        let has_landed = self.git.resolve(root, head.as_str())?.is_some()
            && self.git.contains(root, tip.as_str(), head.as_str())?;
        Ok(match has_landed {
            true => RunEvent::Merged { commit: self.arrival_of(head, &tip)? },
            false => RunEvent::LandingWithdrawn {},
        })
    }

    /// Deletes the refs that the run left on the remote, unless they have moved since.
    pub fn remove_pushed(&self, pushed: &Pushed) -> Result<(), GitError> {
        let Ok((remote, branch)) = self.shared_branch() else { return Ok(()) };
        let left = [
            (withdrawn(&branch), &pushed.head),
            (branch, &pushed.head),
            (self.trial_ref(), &pushed.trial),
        ];
        for (name, ours) in left {
            if ours.is_some() && remote.look_up(&name)? == *ours {
                remote.push(&[Update { name, to: None, only_if: Expect::At(ours.as_ref()) }])?;
            }
        }
        Ok(())
    }
}

fn withdrawn(branch: &str) -> String {
    format!("{branch}-withdrawn")
}
