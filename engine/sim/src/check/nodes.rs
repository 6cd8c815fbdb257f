//! Checkers of a cluster: which node does what, and how a lost node's work is taken over.

use std::collections::{BTreeMap, BTreeSet};

use assize_core::input::{Observation, Stimulus};
use assize_projections::event::{Fact, Place, RunEvent, SystemEvent, TicketEvent, Verdict};
use assize_projections::ids::{CommitId, RunId};
use assize_projections::nodes::Member;

use super::Finding;
use super::case::{Case, Moment, is_refusal};
use crate::trace::Truth;

#[derive(Default)]
pub struct Roster<'a> {
    /// The nodes that are present, in the order in which they joined.
    present: Vec<&'a Member>,
    draining: BTreeSet<&'a str>,
    stopping: BTreeSet<&'a str>,
}

impl<'a> Roster<'a> {
    pub fn note(&mut self, moment: Moment<'a>) {
        let Moment::Other(Fact::System(event)) = moment else { return };
        match event {
            SystemEvent::NodeJoined(member) | SystemEvent::NodeUpdated(member) => {
                self.stopping.remove(member.name.as_str());
                match self.present.iter_mut().find(|it| it.name == member.name) {
                    Some(known) => *known = member,
                    None => self.present.push(member),
                }
            }
            SystemEvent::NodeLost { node } | SystemEvent::NodeLeft { node } => {
                self.present.retain(|it| it.name != *node)
            }
            SystemEvent::NodeStopping { node } => _ = self.stopping.insert(node),
            SystemEvent::NodeDraining { node } => _ = self.draining.insert(node),
            SystemEvent::NodeResumed { node } => _ = self.draining.remove(node.as_str()),
            _ => {}
        }
    }

    pub fn get(&self, name: &str) -> Option<&'a Member> {
        self.present.iter().copied().find(|member| member.name == name)
    }

    fn takes_work(&self, name: &str) -> bool {
        let has_the_remote = self.get(name).is_some_and(|it| it.remote_fault.is_none());
        has_the_remote && !self.draining.contains(name) && !self.stopping.contains(name)
    }

    fn speaker(&self) -> Option<&'a String> {
        let in_touch = self.present.iter().find(|it| it.remote_fault.is_none());
        in_touch.or(self.present.first()).map(|it| &it.name)
    }
}

/// A node claims only for itself, only while it takes work, and only if it has the agents and
/// files. It keeps its runs while it is present, unless it has lost the remote and another has not.
pub fn a_run_belongs_to_the_node_that_claimed_it(case: &Case) -> Finding {
    let (mut roster, mut deciding, mut homes) = (Roster::default(), "", BTreeMap::new());
    for moment in case.moments() {
        roster.note(moment);
        match moment {
            Moment::Commit(commit) => deciding = &commit.node,
            Moment::Other(Fact::Ticket(
                id,
                TicketEvent::TicketRegistered { spec, .. }
                | TicketEvent::TicketUpdated { spec, .. },
            )) => {
                let home = homes.entry(id).or_insert((&spec.place, deciding));
                if *home.0 != spec.place {
                    *home = (&spec.place, deciding);
                }
            }
            Moment::Run(run, RunEvent::TicketClaimed(claim)) if claim.outside.is_none() => {
                let terms = case.terms(run)?;
                let owner = terms.config.cluster.as_ref().map(|_| deciding);
                ensure!(
                    claim.node.as_deref() == owner,
                    "{deciding} gave {run} to {:?}",
                    claim.node
                );
                let Some(member) = owner.map(|name| roster.get(name)) else { continue };
                ensure!(
                    roster.takes_work(deciding),
                    "{deciding} took {run}, though it takes no work"
                );
                let has = |target: &&String| member.is_some_and(|it| it.targets.contains(target));
                let lacking = super::targets::needs(terms)
                    .find(|any| !any.is_empty() && !any.iter().any(has));
                let lacking = lacking.filter(|_| claim.acceptance.is_none());
                ensure!(lacking.is_none(), "{deciding} took {run} without {lacking:?}");
                let in_place = claim.resume.as_ref().filter(|resume| resume.commit.is_none());
                let holder = match (in_place, &claim.workspace.place) {
                    (_, Place::Folder(_)) => homes.get(&run.ticket).map(|(_, home)| *home),
                    (Some(resume), _) => case.terms(&resume.run)?.claim.node.as_deref(),
                    _ => owner,
                };
                ensure!(holder == owner, "the files of {run} are on {holder:?}, not {deciding}");
            }
            Moment::Run(run, RunEvent::RunStranded {}) => {
                let owner = case.terms(run)?.claim.node.as_ref().and_then(|name| roster.get(name));
                let has_a_taker = roster.present.iter().any(|it| roster.takes_work(&it.name));
                let may_go = owner.is_none_or(|it| it.remote_fault.is_some() && has_a_taker);
                ensure!(may_go, "{run} was taken from a node that could keep it");
            }
            Moment::World(Truth::WorkedOn { run, node }) => {
                ensure!(
                    case.terms(run)?.claim.node.as_ref() == Some(node),
                    "{node} worked on {run}"
                );
            }
            _ => {}
        }
    }
    Ok(())
}

/// This also checks that only the leader, the node present longest that has the remote, acts for the cluster.
pub fn a_node_that_is_gone_is_not_heard(case: &Case) -> Finding {
    let (mut roster, mut in_cluster) = (Roster::default(), false);
    for moment in case.moments() {
        roster.note(moment);
        match moment {
            Moment::Config(config) => in_cluster = config.cluster.is_some(),
            Moment::Commit(commit) if in_cluster => {
                let speaker = roster.speaker();
                let may_count = match &commit.input.stimulus {
                    Stimulus::Observation(
                        Observation::ConfigRead(_) | Observation::ConfigBroken(_),
                    ) => {
                        let is_news = matches!(commit.events[0].fact, Fact::System(_));
                        !is_news || speaker.is_none_or(|name| *name == commit.node)
                    }
                    Stimulus::Observation(Observation::NodeReady { .. }) => true,
                    Stimulus::Observation(_) => roster.get(&commit.node).is_some(),
                    _ => true,
                };
                ensure!(
                    may_count || is_refusal(commit),
                    "event {} heeds {}",
                    commit.seq,
                    commit.node
                );
            }
            Moment::World(Truth::Spoke { node }) => {
                ensure!(roster.speaker() == Some(node), "{node} spoke out of turn");
            }
            _ => {}
        }
    }
    Ok(())
}

/// A run that takes over from an orphaned one starts on a commit that had reached its first stage. Only
/// one that is told its stage may go on in the orphan's worktree, once that node is back.
pub fn work_travels_only_through_the_remote(case: &Case) -> Finding {
    let (mut heads, mut stranded) = (BTreeMap::<&RunId, &CommitId>::new(), BTreeSet::new());
    // For each run: commits, and the stage that each was ready for.
    let mut reached = BTreeMap::<&RunId, Vec<(&CommitId, u32)>>::new();
    let (mut begun, mut told_their_stage) = (BTreeSet::new(), BTreeSet::new());
    for moment in case.moments() {
        let (run, event) = match moment {
            Moment::Other(Fact::Ticket(_, TicketEvent::TriggerQueued { trigger })) => {
                told_their_stage.extend(trigger.from_stage.as_ref().map(|_| trigger.number));
                continue;
            }
            Moment::World(Truth::OutOfReach(run, commit)) => {
                return Err(format!("{run} needs {commit}, which was never pushed"));
            }
            Moment::Run(run, event) => (run, event),
            _ => continue,
        };
        match event {
            RunEvent::TicketClaimed(claim) => {
                let Some(resume) = &claim.resume else { continue };
                reached
                    .entry(run)
                    .or_default()
                    .extend(resume.commit.iter().map(|it| (it, resume.stage)));
                let had_got_there =
                    reached.get(&resume.run).into_iter().flatten().any(|(commit, stage)| {
                        Some(*commit) == resume.commit.as_ref() && resume.stage <= *stage
                    });
                let stays = resume.commit.is_none()
                    && told_their_stage.contains(&claim.trigger)
                    && case.terms(&resume.run)?.claim.node == claim.node;
                ensure!(
                    had_got_there || stays || !stranded.contains(&resume.run),
                    "{run} skips a stage on {resume:?}"
                );
            }
            RunEvent::RunStranded {} => _ = stranded.insert(run),
            RunEvent::StageStarted { .. } => _ = begun.insert(run),
            RunEvent::TreeInspected(tree) => {
                heads.insert(run, &tree.head);
                let resume =
                    case.terms(run)?.claim.resume.as_ref().filter(|_| !begun.contains(run));
                reached.entry(run).or_default().extend(resume.map(|it| (&tree.head, it.stage)));
            }
            RunEvent::WorkspacePrepared { head }
            | RunEvent::BranchSynced { head, .. }
            | RunEvent::BranchCaughtUp { head, .. }
            | RunEvent::LandingBuilt { commit: head, .. }
            | RunEvent::LandingCommitDropped { head }
            | RunEvent::SpeculationEnded { head } => _ = heads.insert(run, head),
            RunEvent::StageFinished { stage, verdict: Verdict::Pass, .. } => {
                let next = case.stage(run, stage)?.0 + 1;
                reached.entry(run).or_default().extend(heads.get(run).map(|head| (*head, next)));
            }
            _ => {}
        }
    }
    Ok(())
}
