//! Cluster membership: nodes joining, draining, leaving and being lost.
//!
//! Safety never rests on a lease. A lapse is an event, and after it the log refuses the node's
//! reports and the remote refuses its landing, whatever any clock says.

use assize_projections::event::{Fact, SystemEvent};
use assize_projections::ids::RunId;
use assize_projections::nodes::{Member, Node, Presence};
use assize_projections::{Json, State};

use super::stranded;
use crate::answer::{Code, Rejection};
use crate::decide::Transaction;
use crate::text::{clip, suggest};

pub(crate) fn ready(tx: &mut Transaction, member: &Json<Member>, term: u32) {
    if tx.state.cluster().is_none() || member.name != tx.node {
        return;
    }
    let known = tx.state.nodes.get(tx.node);
    let current = known.map_or(0, |node| node.term);
    match known.filter(|node| node.is_present()) {
        Some(node) if node.member.instance == member.instance => {
            if term == current && (node.member != member.0 || node.presence != Presence::Live) {
                tx.emit_system(SystemEvent::NodeUpdated(member.clone()));
            }
        }
        _ if current.checked_add(1) != Some(term) => {}
        namesake => {
            // This daemon holds the name's lease, so any earlier node of that name has lost it.
            if namesake.is_some() {
                depart(tx, tx.node, Presence::Lost);
            }
            tx.emit_system(SystemEvent::NodeJoined(member.clone()));
        }
    }
}

pub(crate) fn lapse(tx: &mut Transaction, name: &str, term: u32) {
    if tx.state.nodes.get(name).is_some_and(|node| node.is_present() && node.term == term) {
        depart(tx, name, Presence::Lost);
    }
}

pub(crate) fn depart(tx: &mut Transaction, name: &str, how: Presence) {
    let node = name.into();
    let event = match how {
        Presence::Lost => SystemEvent::NodeLost { node },
        _ => SystemEvent::NodeLeft { node },
    };
    let cause = tx.emit(None, Fact::System(event));
    stranded::strand(tx, cause, |run| run.claim.node.as_deref() == Some(name));
}

/// Removes each stopping node from the cluster once its last run has ended.
pub(crate) fn release_stopped(tx: &mut Transaction) {
    let state = &tx.state;
    let is_done = |node: &Node| {
        node.presence == Presence::Stopping && state.runs_on(node.name()).next().is_none()
    };
    for name in names(state, is_done) {
        depart(tx, &name, Presence::Left);
    }
}

/// Orphans the runs from before the log moved into a cluster, or out of one, since their daemons no
/// longer run them.
pub(crate) fn follow_config(tx: &mut Transaction) {
    if tx.state.cluster().is_some() {
        return stranded::strand(tx, tx.state.seq, |run| run.claim.node.is_none());
    }
    for name in names(&tx.state, Node::is_present) {
        depart(tx, &name, Presence::Left);
    }
}

fn names(state: &State, wanted: impl Fn(&Node) -> bool) -> Vec<String> {
    state.nodes.all().filter(|node| wanted(node)).map(|node| node.name().into()).collect()
}

/// Whether this node may report the config. Only the leader may, if there is one, so that an older
/// fetch cannot follow a newer one.
pub(crate) fn may_report_config(tx: &Transaction) -> bool {
    tx.state.nodes.speaker().is_none_or(|speaker| speaker.name() == tx.node)
}

replies! {
    /// The reply to `nodes_drain` and `nodes_resume`.
    pub struct Drained {
        pub node: String,
        pub draining: bool,
        /// The runs that are live on the node.
        pub runs: Vec<RunId>,
    }
}

pub(crate) fn set_draining(
    tx: &mut Transaction,
    name: &str,
    draining: bool,
) -> Result<Drained, Rejection> {
    let state = &tx.state;
    if state.cluster().is_none() {
        let message = "this board has one machine; `assize pause` keeps it from starting runs";
        return Err(Code::Conflict.because(message));
    }
    let known = state.nodes.get(name).ok_or_else(|| {
        let hint = suggest(name, state.nodes.all().map(Node::name));
        Code::NotFound.because(format!("there is no node `{}`; {hint}", clip(name, 80)))
    })?;
    let runs = Vec::from_iter(state.runs_on(name).map(|run| run.id.clone()));
    let answer = Drained { node: name.into(), draining, runs };
    if known.draining != draining {
        let node = name.into();
        tx.emit_system(match draining {
            true => SystemEvent::NodeDraining { node },
            false => SystemEvent::NodeResumed { node },
        });
    }
    Ok(answer)
}
