//! The git remote of a cluster: what has been pushed to it, and what each node has without it.

use std::collections::{BTreeMap, BTreeSet};

use assize_projections::event::{Claim, RunEvent};
use assize_projections::ids::{CommitId, RunId};

use super::World;
use super::repository::Oid;
use crate::trace::Truth;

#[derive(Default)]
pub struct Remote {
    commits: BTreeSet<Oid>,
    /// The worktrees that have a branch on the remote. A landing needs its own, and deletes it.
    pub branches: BTreeSet<String>,
    /// The commits that each node has, because one of its worktrees has been at them.
    made_on: BTreeSet<(usize, Oid)>,
    /// For each worktree that took over, the earlier worktrees whose work it inherited.
    pub inherited: BTreeMap<String, BTreeSet<String>>,
}

impl World {
    pub(super) fn push(&mut self, path: &str, head: &CommitId, trial: bool) -> RunEvent {
        self.remote.commits.insert(Oid::of(head));
        if !trial {
            self.remote.branches.insert(path.into());
            self.witness_authors(path);
        }
        RunEvent::WorkPushed { head: head.clone(), trial }
    }

    pub(super) fn withdraw_landing(&mut self, path: &str, head: &CommitId) -> RunEvent {
        self.remote.branches.remove(path);
        match self.repository.has_landed(Oid::of(head)) {
            true => RunEvent::Merged { commit: self.repository.target().id() },
            false => RunEvent::LandingWithdrawn {},
        }
    }

    pub(super) fn note_local_commit(&mut self, path: &str) {
        let work =
            self.repository.worktrees.get(path).filter(|_| self.in_cluster()).map(|it| it.work);
        self.remote.made_on.extend(work.map(|work| (self.here, work)));
    }

    pub(super) fn obtain(&mut self, run: &RunId, commit: &CommitId) {
        let (remote, oid) = (&self.remote, Oid::of(commit));
        let in_reach = remote.commits.contains(&oid) || remote.made_on.contains(&(self.here, oid));
        if self.in_cluster() && !in_reach && !self.repository.has_landed(oid) {
            self.witness(Truth::OutOfReach(run.clone(), commit.clone()));
        }
    }

    /// Makes the worktree of a run that takes up another's work from the remote.
    pub(super) fn take_over(&mut self, run: &RunId, path: &str, claim: &Claim) {
        let Some(commit) = claim.resume.as_ref().and_then(|it| it.commit.as_ref()) else { return };
        self.obtain(run, commit);
        self.repository.add_worktree(path).work = Oid::of(commit);
        self.remote.inherited.insert(path.into(), self.repository.authors(Oid::of(commit)));
    }
}
