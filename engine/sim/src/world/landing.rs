//! The simulated git tasks that build a landing commit, and land it.

use assize_core::decide::Recipe;
use assize_projections::config::LandingMethod;
use assize_projections::event::{Change, Claim, GitFailureKind, Obstacle, RunEvent};
use assize_projections::ids::{CommitId, RunId};

use super::World;
use super::repository::Oid;
use crate::Fault;
use crate::trace::Truth;

impl World {
    pub(super) fn build(&mut self, run: &RunId, path: &str, recipe: &Recipe) -> RunEvent {
        recipe.onto.iter().for_each(|onto| self.obtain(run, onto));
        self.let_others_commit();
        let onto = recipe.onto.as_ref().map_or(self.repository.target(), Oid::of);
        let head = Oid::of(&recipe.work.head);
        self.worktree(path).work = head;
        let own = self.repository.own(&recipe.work, onto);
        let is_up_to_date = self.repository.contains(head, onto) && !self.was_rewritten(&own, onto);
        let commit = match own[..] {
            [] => onto,
            _ if recipe.ff_only && !is_up_to_date && recipe.judged_on != Some(onto.id()) => {
                return self.failure(GitFailureKind::FfOnlyRefused);
            }
            _ if self.repository.conflict(head, onto) => {
                return self.failure(GitFailureKind::Conflict);
            }
            _ if self.faults.strikes(Fault::RefusedMessage) => {
                return self.failure(GitFailureKind::MessageRefused);
            }
            _ => self.shape(recipe.method, &own, head, onto),
        };
        if commit == onto {
            self.repository.node(onto).droppable = false;
        } else if commit != head {
            self.repository.node(commit).catches_up = !is_up_to_date;
            self.worktree(path).branch.get_or_insert(head);
        }
        self.worktree(path).work = commit;
        RunEvent::LandingBuilt { onto: onto.id(), commit: commit.id() }
    }

    fn was_rewritten(&self, own: &[Oid], onto: Oid) -> bool {
        self.repository.footing(own).into_iter().any(|it| !self.repository.contains(onto, it))
    }

    fn shape(&mut self, method: LandingMethod, own: &[Oid], head: Oid, onto: Oid) -> Oid {
        let (may_merge, git) = (!self.was_rewritten(own, onto), &mut self.repository);
        match method {
            LandingMethod::Merge if may_merge && git.leads_to(head, onto) => head,
            LandingMethod::Merge if may_merge => git.merge([onto, head], own, onto),
            _ if method == LandingMethod::Squash || own.iter().any(|it| git.is_merge(*it)) => {
                git.copy(own, onto)
            }
            _ => own.iter().fold(onto, |tip, original| git.copy(&[*original], tip)),
        }
    }

    pub(super) fn update_branch(
        &mut self,
        path: &str,
        work: &Change,
        rebase: bool,
        is_catch_up: bool,
    ) -> RunEvent {
        self.let_others_commit();
        let (onto, head) = (self.repository.target(), Oid::of(&work.head));
        self.repository.node(onto).droppable = false;
        let own = self.repository.own(work, onto);
        let is_a_line = !own.iter().any(|it| self.repository.is_merge(*it));
        let updated = match self.was_rewritten(&own, onto) {
            _ if own.is_empty() => Some(onto),
            false if self.repository.contains(head, onto) => Some(head),
            _ if self.repository.conflict(head, onto) => None,
            false if !(rebase && is_a_line) => {
                Some(self.repository.merge([head, onto], &own, onto))
            }
            _ => Some(self.shape(LandingMethod::Rebase, &own, head, onto)),
        };
        self.worktree(path).work = updated.unwrap_or(head);
        let (onto, head) = (onto.id(), updated.unwrap_or(head).id());
        match (is_catch_up, updated) {
            (true, _) => RunEvent::BranchCaughtUp { onto, head },
            (false, Some(_)) => RunEvent::BranchSynced { onto, head },
            (false, None) => self.failure(GitFailureKind::Conflict),
        }
    }

    pub(super) fn drop_landing_commit(
        &mut self,
        path: &str,
        head: &CommitId,
        own: &CommitId,
    ) -> RunEvent {
        let worktree = self.worktree(path);
        // Commits that were made since `head` are kept.
        if worktree.branch.take().is_some() && worktree.work == Oid::of(head) {
            worktree.work = Oid::of(own);
        }
        let head = worktree.work.id();
        self.witness_authors(path);
        RunEvent::LandingCommitDropped { head }
    }

    pub(super) fn land(
        &mut self,
        run: &RunId,
        claim: &Claim,
        commit: &CommitId,
        onto: &CommitId,
    ) -> RunEvent {
        let (path, has_remote) = (&claim.workspace.worktree, claim.workspace.remote.is_some());
        self.let_others_commit();
        let (from, to) = (self.repository.target().id(), Oid::of(commit));
        if from != *onto {
            return self.failure(GitFailureKind::FfOnlyRefused);
        }
        // Nobody has a checkout on the remote.
        if !has_remote && self.let_user_edit() {
            let message = "your uncommitted edits would be overwritten".into();
            return RunEvent::LandingObstructed(Obstacle::new(message, from, to.id()));
        }
        if (has_remote && self.faults.strikes(Fault::RefusedPush))
            || (self.in_cluster() && !self.remote.branches.remove(path))
        {
            return self.failure(GitFailureKind::PushRefused);
        }
        self.witness_authors(path);
        let (shape, work) = (self.repository.shape_of(to), self.worktree(path).work.id());
        self.move_target(to);
        self.witness(Truth::Landed { run: run.clone(), from, head: to.id(), work, shape });
        self.landed(path, commit)
    }

    pub(super) fn landed(&mut self, path: &str, commit: &CommitId) -> RunEvent {
        self.worktree(path).branch = None;
        RunEvent::Merged { commit: commit.clone() }
    }
}
