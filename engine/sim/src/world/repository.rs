//! A small model of git: a graph of commits, one target branch, and the runs' worktrees.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;

use assize_projections::ids::CommitId;

use crate::trace::{Dirt, Place};

/// A commit's id. Ids count up, so a parent's is always smaller than its child's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Oid(usize);

impl Oid {
    pub fn of(id: &CommitId) -> Self {
        Self(usize::from_str_radix(id.as_str(), 16).expect("only the model names commits"))
    }

    pub fn id(self) -> CommitId {
        CommitId::new(&format!("{:08x}", self.0))
    }
}

struct Node {
    /// The parents. Both are the same unless the commit is a merge.
    parents: [Oid; 2],
    /// Whether the commit changes the one file in which two sides can conflict.
    contested: bool,
    /// Whether the target branch contains the commit.
    landed: bool,
    /// The worktree in which a process made the commit.
    author: Option<String>,
}

pub struct Worktree {
    /// `HEAD`, which is the tip of the run's branch except in a speculation. A reviewer's commit is
    /// modelled as `dirt` instead.
    pub work: Oid,
    pub dirt: Dirt,
    /// Where `work` was before a sync, if nothing has moved it since.
    pub synced_from: Option<Oid>,
    /// The uncommitted changes in each seat's copy of the worktree, for an isolated panel.
    pub seats: Vec<Dirt>,
    /// The seats that had changed their copy when it was removed. Real git keeps this in refs.
    pub tampered_seats: Vec<u32>,
}

pub struct Repository {
    commits: Vec<Node>,
    target: Oid,
    /// Whether the user has uncommitted edits that any landing would overwrite.
    pub user_edits: bool,
    pub worktrees: BTreeMap<String, Worktree>,
}

impl Repository {
    pub fn new() -> Self {
        let commits =
            vec![Node { parents: [Oid(0); 2], contested: false, landed: true, author: None }];
        Self { commits, target: Oid(0), user_edits: false, worktrees: BTreeMap::new() }
    }

    pub fn add_worktree(&mut self, path: &str) -> &mut Worktree {
        self.worktrees.entry(path.into()).or_insert(Worktree {
            work: self.target,
            dirt: Dirt::default(),
            synced_from: None,
            seats: Vec::new(),
            tampered_seats: Vec::new(),
        })
    }

    pub fn dirt(&mut self, place: &Place) -> Option<&mut Dirt> {
        let worktree = self.worktrees.get_mut(&place.worktree)?;
        match place.isolated {
            Some(seat) => worktree.seats.get_mut(seat as usize),
            None => Some(&mut worktree.dirt),
        }
    }

    pub fn commit(&mut self, parents: [Oid; 2], contested: bool) -> Oid {
        self.commits.push(Node { parents, contested, landed: false, author: None });
        Oid(self.commits.len() - 1)
    }

    /// Commits on a run's branch. If `resolves`, the commit also merges a conflicting target
    /// branch.
    pub fn commit_in(&mut self, path: &str, contested: bool, resolves: bool) {
        let Some(work) = self.worktrees.get(path).map(|worktree| worktree.work) else { return };
        let other = if resolves && self.conflict(work, self.target) { self.target } else { work };
        let commit = self.commit([work, other], contested);
        self.commits[commit.0].author = Some(path.into());
        let worktree = self.add_worktree(path);
        (worktree.work, worktree.synced_from) = (commit, None);
    }

    /// A commit that contains both sides, made only if neither contains the other. `None` is a
    /// conflict.
    pub fn merge(&mut self, ours: Oid, theirs: Oid) -> Option<Oid> {
        if self.contains(ours, theirs) {
            Some(ours)
        } else if self.contains(theirs, ours) {
            Some(theirs)
        } else {
            (!self.conflict(ours, theirs)).then(|| self.commit([ours, theirs], false))
        }
    }

    pub fn target(&self) -> Oid {
        self.target
    }

    /// Moves the target branch to `to`, which must contain it.
    pub fn move_target(&mut self, to: Oid) {
        self.target = to;
        let mut reached = vec![to];
        while let Some(Oid(n)) = reached.pop() {
            if !replace(&mut self.commits[n].landed, true) {
                reached.extend(self.commits[n].parents);
            }
        }
    }

    pub fn contains(&self, tip: Oid, commit: Oid) -> bool {
        commit <= tip && self.only_in(commit, tip).next().is_none()
    }

    pub fn has_landed(&self, commit: Oid) -> bool {
        self.commits[commit.0].landed
    }

    /// The worktrees that made the commits that `tip` has and the target branch lacks.
    pub fn authors(&self, tip: Oid) -> BTreeSet<String> {
        self.only_in(tip, self.target).filter_map(|node| node.author.clone()).collect()
    }

    fn conflict(&self, ours: Oid, theirs: Oid) -> bool {
        let contests = |side, other| self.only_in(side, other).any(|node| node.contested);
        contests(ours, theirs) && contests(theirs, ours)
    }

    /// The commits in `side` that `other` lacks. The walk stops where the two histories meet.
    fn only_in(&self, side: Oid, other: Oid) -> impl Iterator<Item = &Node> {
        let mut shared = BTreeMap::from([(side, false), (other, true)]);
        std::iter::from_fn(move || {
            while shared.values().any(|shared| !shared) {
                let (Oid(n), in_other) = shared.pop_last()?;
                for parent in self.commits[n].parents.into_iter().filter(|parent| parent.0 != n) {
                    *shared.entry(parent).or_default() |= in_other;
                }
                if !in_other {
                    return Some(&self.commits[n]);
                }
            }
            None
        })
    }
}
