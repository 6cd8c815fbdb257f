//! Checkers of where commands run, and of what needs a person before it lands.

use std::collections::BTreeMap;

use assize_projections::event::{RunEvent, Verdict};
use assize_projections::flow::{Action, Check};
use assize_projections::ids::Role;

use super::case::Moment;
use super::{Case, Finding};
use crate::trace::Truth;

/// Exactly the commands that ask for it run in a clean checkout, and a stage's own on the run's work.
pub fn clean_commands_see_the_commit_alone(case: &Case) -> Finding {
    for truth in case.truths() {
        let Truth::Ground { id, is_clean, has_the_work, .. } = truth else { continue };
        let (is_due, is_of_the_work) = match id.key.role {
            Role::Action | Role::Check => (case.stages(&id.run)[id.key.stage as usize].clean, true),
            Role::CleanSetup | Role::FailsBefore | Role::OldTests => (true, false),
            role => (role.is_baseline(), false),
        };
        ensure!(*is_clean == is_due, "{id} ran in the wrong place");
        ensure!(*has_the_work || !is_of_the_work, "{id} ran on another commit");
    }
    Ok(())
}

/// With `setup_inputs`, no command that judges finds a `setup` that is older than they are.
pub fn setup_follows_its_inputs(case: &Case) -> Finding {
    for truth in case.truths() {
        let Truth::Ground { id, is_set_up, .. } = truth else { continue };
        let (terms, role) = (case.terms(&id.run)?, id.key.role);
        let judges = match role {
            Role::Action => {
                let (earlier, rest) = terms.stages.split_at(id.key.stage as usize);
                // With no agent before it, a command that reports is itself the builder.
                let builds = rest[0].check == Check::Reported
                    && !earlier.iter().any(|it| matches!(it.action, Action::Agent { .. }));
                matches!(rest[0].action, Action::Exec(_)) && !builds
            }
            role => matches!(
                role,
                Role::Check | Role::FailsBefore | Role::OldTests | Role::BaselineAction
            ),
        };
        let is_known = terms.config.setup.is_some() && terms.config.setup_inputs.is_some();
        ensure!(
            *is_set_up || !judges || !is_known || terms.claim.workspace.foreign,
            "{id} found a stale setup"
        );
    }
    Ok(())
}

pub fn protected_changes_land_only_as_approved(case: &Case) -> Finding {
    let (mut shown, mut approved) = (BTreeMap::new(), BTreeMap::<_, Vec<&String>>::new());
    for moment in case.moments() {
        match moment {
            Moment::Run(run, RunEvent::ProtectedRead(change)) => {
                _ = shown.insert(run, &change.digest)
            }
            Moment::Run(run, RunEvent::VerdictReported(report))
                if report.verdict == Verdict::Pass =>
            {
                let is_the_gate = case.stage(run, &report.stage)?.1.action == Action::Protect;
                approved
                    .entry(&run.ticket)
                    .or_default()
                    .extend(shown.get(run).filter(|_| is_the_gate));
            }
            Moment::World(Truth::Landed { run, shape, .. }) if !shape.protected.is_empty() => {
                let terms = case.terms(run)?;
                let has_gate = terms.stages.iter().any(|stage| stage.action == Action::Protect);
                let is_forced = terms.claim.acceptance.as_ref().is_some_and(|it| it.force);
                let covers = |digest: &&String| {
                    shape.protected.iter().all(|it| digest.contains(it.as_str()))
                };
                let is_approved =
                    approved.get(&run.ticket).is_some_and(|all| all.iter().any(covers));
                ensure!(
                    is_approved || is_forced || !has_gate,
                    "{run} landed {:?} unasked",
                    shape.protected
                );
            }
            _ => {}
        }
    }
    Ok(())
}
