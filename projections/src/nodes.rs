//! The fold of the machines that share a log. It stays empty on a single machine.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::event::{Stamp, SystemEvent, display_as_word};

/// What a node says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Member {
    pub name: String,
    /// Random for each state directory. Another under the same name has none of this one's files.
    pub instance: String,
    pub version: String,
    /// The agent targets whose programs it has.
    pub targets: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Presence {
    Live,
    /// It is ending its runs, and will then leave.
    Stopping,
    Left,
    Lost,
}

display_as_word!(Presence);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    pub member: Arc<Member>,
    pub presence: Presence,
    /// When it last joined, left or was lost.
    pub since: Stamp,
    /// How often it has joined. What was seen of one term says nothing about the next.
    pub term: u32,
    /// It takes no new run. This outlasts its term.
    pub draining: bool,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.member.name
    }

    pub fn is_present(&self) -> bool {
        matches!(self.presence, Presence::Live | Presence::Stopping)
    }

    pub fn takes_work(&self) -> bool {
        self.presence == Presence::Live && !self.draining
    }

    pub fn has_target(&self, target: &str) -> bool {
        self.member.targets.iter().any(|installed| installed == target)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Nodes(OrdMap<String, Arc<Node>>);

impl Nodes {
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.0.get(name).map(Arc::as_ref)
    }

    /// By name.
    pub fn all(&self) -> impl Iterator<Item = &Node> {
        self.0.values().map(Arc::as_ref)
    }

    pub fn present(&self) -> impl Iterator<Item = &Node> {
        self.all().filter(|node| node.is_present())
    }

    /// The node that does what only one may: the one that has been present longest.
    pub fn speaker(&self) -> Option<&Node> {
        self.present().min_by_key(|node| node.since.seq)
    }

    pub(crate) fn apply(&mut self, stamp: Stamp, event: &SystemEvent) {
        let depart = |presence| move |it: &mut Node| (it.presence, it.since) = (presence, stamp);
        match event {
            SystemEvent::NodeJoined(member) => {
                let before = self.get(&member.name);
                let node = Node {
                    member: Arc::clone(&member.0),
                    presence: Presence::Live,
                    since: stamp,
                    term: before.map_or(1, |node| node.term.saturating_add(1)),
                    draining: before.is_some_and(|node| node.draining),
                };
                self.0.insert(member.name.clone(), Arc::new(node));
            }
            SystemEvent::NodeUpdated(member) => self.update(&member.name, |it| {
                (it.member, it.presence) = (Arc::clone(&member.0), Presence::Live);
            }),
            SystemEvent::NodeDraining { node } => self.update(node, |it| it.draining = true),
            SystemEvent::NodeResumed { node } => self.update(node, |it| it.draining = false),
            SystemEvent::NodeStopping { node } => {
                self.update(node, |it| it.presence = Presence::Stopping);
            }
            SystemEvent::NodeLeft { node } => self.update(node, depart(Presence::Left)),
            SystemEvent::NodeLost { node } => self.update(node, depart(Presence::Lost)),
            _ => {}
        }
    }

    fn update(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        if let Some(node) = self.0.get_mut(name) {
            change(Arc::make_mut(node));
        }
    }
}
