//! When a run in a cluster pushes. That depends only on the run's own state, so that no other run
//! can change a git task that is under way.

use assize_projections::ids::CommitId;
use assize_projections::run::Run;

use super::speculation::plain_commands;
use crate::decide::GitTask;
use crate::decide::run::walk::{Step, Walk};

/// Whether the node of `behind` can obtain the commit that `ahead` is going to land.
pub(crate) fn is_in_reach(ahead: &Run, behind: &Run) -> bool {
    // A run with no commits of its own is on the target branch's history, unless it is speculating.
    let is_at_the_target = !ahead.has_unmerged_commits() && ahead.speculation.is_none();
    ahead.claim.node == behind.claim.node
        || is_at_the_target
        || [&ahead.pushed.trial, &ahead.pushed.head].iter().any(|it| it.as_ref() == ahead.head())
}

fn push(head: &CommitId, trial: bool) -> Step {
    Step::Git(GitTask::Push { head: head.clone(), trial })
}

impl Walk<'_> {
    /// The push, if any, that is due between two stages. It gives the shared remote what another
    /// node needs to take the run over or, in the landing span, to speculate behind it.
    pub(crate) fn push_between_stages(&self) -> Option<Step> {
        let run = self.run;
        if !run.claim.workspace.shares_its_work() || run.claim.is_requested_review() {
            return None;
        }
        let at_rest = run.open_attempt().is_none() && run.inspected && run.git_failure.is_none();
        let tree = run.tree.as_ref().filter(|tree| at_rest && tree.unmerged)?;
        let head = Some(&tree.head).filter(|head| run.pushed.head.as_ref() != Some(head))?;
        let has_failed = run.attempts.last().is_some_and(|last| last.failed());
        if run.speculation.is_none() && (has_failed || !run.in_line || !self.in_landing_span()) {
            let own = run.own_head().filter(|own| run.pushed.head.as_ref() != Some(own));
            return own.map(|own| push(own, false));
        }
        let others_may_build_on_it = self.config.landing_window > 1
            && plain_commands(self.flow).is_some_and(|checks| !checks.is_empty());
        let is_new = run.in_line && run.pushed.trial.as_ref() != Some(head);
        (others_may_build_on_it && is_new).then(|| push(head, true))
    }

    /// Pushes the run's branch if the remote lacks it. A landing deletes that branch and fails if
    /// it is gone, which is how another node can stop the landing if this one is lost.
    pub(crate) fn push_before_landing(&self) -> Option<Step> {
        let run = self.run;
        let lacks_a_branch = run.claim.workspace.shares_its_work() && run.pushed.head.is_none();
        run.own_head().filter(|_| lacks_a_branch).map(|own| push(own, false))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use assize_projections::event::{Claim, Fact, RunEvent, TicketEvent, TicketSpec, Workspace};
    use assize_projections::ids::{ConfigHash, RunId};
    use assize_projections::{Json, State};

    use super::*;

    /// A run with no commits of its own, which has synced onto `base` before that has landed.
    fn a_speculating_run() -> Option<Run> {
        let (id, spec): (RunId, _) = ("TICK-2-r1".parse().ok()?, TicketSpec::default());
        let (target, base) = (CommitId::new("target"), CommitId::new("base"));
        let claim = Claim::new(&spec, 1, ConfigHash::new("config"), Workspace::default());
        let registered = TicketEvent::TicketRegistered { spec: Json::new(spec), body: "".into() };
        let mut state = State::default();
        state.apply(0, &Fact::Ticket(id.ticket.clone(), registered));
        for event in [
            RunEvent::TicketClaimed(Json::new(claim)),
            RunEvent::WorkspacePrepared { head: target },
            RunEvent::LandingQueued {},
            RunEvent::StageStarted { index: 0, stage: "sync".into(), attempt: 1 },
            RunEvent::SpeculationStarted { behind: "TICK-1-r1".parse().ok()?, base: base.clone() },
            RunEvent::BranchSynced { onto: base.clone(), head: base },
        ] {
            state.apply(0, &Fact::Run(id.clone(), event));
        }
        state.run(&id).cloned()
    }

    #[test]
    fn a_run_without_commits_on_an_unlanded_base_is_out_of_reach_until_that_is_pushed() {
        let mut ahead = a_speculating_run().unwrap();
        ahead.speculation.as_mut().unwrap().own.unmerged = false;
        ahead.pushed = Default::default();
        let mut behind = ahead.clone();
        Arc::make_mut(&mut behind.claim).node = Some("elsewhere".into());
        assert!(!is_in_reach(&ahead, &behind));
        ahead.pushed.trial = ahead.head().cloned();
        assert!(is_in_reach(&ahead, &behind));
    }
}
