//! What agents and commands do with their lives, well or badly.

use std::collections::VecDeque;

use assize_projections::event::{Confidence, Ending, Verdict};
use assize_projections::flow::Duty;
use assize_projections::ids::{ExecutionId, Role};

use super::World;
use crate::input::Command;
use crate::sim::Fault;
use crate::sim::trace::{Dirt, Place, Truth};

pub enum Act {
    Write(Change),
    Ask(Command),
    End(Ending),
}

#[derive(Clone, Copy)]
pub enum Change {
    Commit,
    Tracked,
    Untracked,
}

impl World {
    /// All that a process will do unless it is stopped. `reported` is about its stage.
    pub(super) fn script(&mut self, role: Role, duty: Duty, reported: bool) -> VecDeque<Act> {
        if self.faults.strikes(Fault::FailedLaunch) {
            return [Act::End(Ending::NotStarted { message: "no such program".into() })].into();
        }
        let mut script: VecDeque<Act> =
            self.changes(role, duty).into_iter().map(Act::Write).collect();
        if duty != Duty::Command && self.dice.one_in(4) {
            script.push_front(Act::Ask(Command::Note { text: "working".into() }));
        }
        if self.faults.strikes(Fault::ImproperRequest) {
            script.push_back(Act::Ask(self.improper_request()));
        }
        let judges = matches!(role, Role::Seat(_)) || (role == Role::Action && reported);
        if judges && !self.faults.strikes(Fault::SilentSeat) {
            script.push_back(Act::Ask(self.vote()));
            if self.faults.strikes(Fault::DoubleVote) {
                script.push_back(Act::Ask(self.vote()));
            }
        }
        let ending = self.ending();
        if !ending.succeeded() {
            script.truncate(self.dice.within(0..=script.len() as u32) as usize);
        }
        script.push_back(Act::End(ending));
        script
    }

    pub(super) fn vote(&mut self) -> Command {
        Command::Verdict {
            verdict: if self.dice.one_in(5) { Verdict::Fail } else { Verdict::Pass },
            reason: Some("as I read it".into()),
            confidence: self.dice.pick(&[None, Some(Confidence::Low), Some(Confidence::High)]),
        }
    }

    pub(super) fn write(&mut self, id: &ExecutionId, duty: Duty, place: &Place, change: Change) {
        let Some(dirt) = self.repository.dirt(place) else { return };
        match (change, duty) {
            (Change::Untracked, _) => dirt.untracked = Some(duty),
            (Change::Commit | Change::Tracked, Duty::Reviewer) => {
                dirt.tracked = Some(duty);
                self.witness(Truth::Tampered(id.clone()));
            }
            (Change::Tracked, _) => dirt.tracked = Some(duty),
            (Change::Commit, _) => {
                *dirt = Dirt::default();
                let contested = self.faults.strikes(Fault::ConflictingCommit);
                let resolves = duty == Duty::Builder && !self.dice.one_in(4);
                self.repository.commit_in(&place.worktree, contested, resolves);
                self.witness(Truth::Committed(id.clone()));
            }
        }
    }

    fn changes(&mut self, role: Role, duty: Duty) -> Vec<Change> {
        let (main, left): (_, &[Change]) = match (role, duty) {
            (Role::SeatSetup(_), _) => return Vec::new(),
            (_, Duty::Builder) => (
                (!self.faults.strikes(Fault::IdleBuilder)).then_some(Change::Commit),
                &[Change::Tracked, Change::Untracked],
            ),
            (_, Duty::Reviewer) => (
                self.faults.strikes(Fault::Tampering).then_some(Change::Tracked),
                &[Change::Untracked],
            ),
            // A command's untracked files are no strays, so the model leaves them out.
            (_, Duty::Command) => (
                (role == Role::Action && self.dice.one_in(3)).then_some(Change::Commit),
                &[Change::Tracked],
            ),
        };
        let left = self.faults.strikes(Fault::Leftovers).then(|| self.dice.pick(left));
        main.into_iter().chain(left).collect()
    }

    fn improper_request(&mut self) -> Command {
        match self.dice.below(4) {
            0 => Command::Note { text: String::new() },
            1 => Command::Pause {},
            2 => Command::Verdict { verdict: Verdict::Pass, reason: None, confidence: None },
            _ => self.vote(),
        }
    }

    fn ending(&mut self) -> Ending {
        if self.faults.strikes(Fault::LostProcess) {
            Ending::Lost
        } else if self.faults.strikes(Fault::FailedProcess) {
            let signalled = Ending::Signalled { signal: 9 };
            self.dice.pick(&[Ending::Exited { code: 1 }, signalled, Ending::Stalled])
        } else {
            Ending::Exited { code: 0 }
        }
    }
}
