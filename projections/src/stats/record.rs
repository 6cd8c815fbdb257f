//! The small row that is kept of each run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Timesheet;
use crate::config::Config;
use crate::event::{Stamp, Verdict, VerdictSource};
use crate::flow::{Action, Check, Flow, Stage};
use crate::ids::{CommitId, ConfigHash, Seq};
use crate::run::{Attempt, Ballot, Execution, Review, Run};

/// How one run went, in figures.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub claimed: Stamp,
    /// The event at which its ticket joined the queue, if it came from there.
    pub queued_at: Option<Seq>,
    /// Its ticket's priority and ordinal when it was claimed.
    pub priority: i32,
    pub ordinal: Option<u32>,
    pub is_outside: bool,
    /// `None` while the run is live. So far, the fields below are then empty.
    pub ended: Option<Stamp>,
    /// The config that was in force at its end, if that was no longer its own.
    pub later_config: Option<ConfigHash>,
    pub landing: Option<Box<Landed>>,
    /// The number of the ticket's run whose work it continued.
    pub(super) continues: Option<u32>,
    /// Whether it succeeded with nothing to land.
    pub(super) is_done: bool,
    /// Whether a builder changed the work.
    pub(super) changed_the_work: bool,
    /// Its ticket's time, from the end of the run before.
    pub(super) time: Timesheet,
    pub(super) builds: Box<[Build]>,
    pub(super) reviews: Box<[ReviewRecord]>,
    pub(super) checks: Box<[CheckRecord]>,
}

/// How a run's work reached the target branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landed {
    pub at: Stamp,
    /// For a merge by hand, the run's own last commit.
    pub commit: CommitId,
    /// The commit that the target branch moved from, if Assize moved it.
    pub onto: Option<CommitId>,
    pub by_hand: bool,
    pub is_reverted: bool,
}

/// What some executions took.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Used {
    pub ms: u64,
    /// `None` if none of them gave its cost.
    pub micro_usd: Option<u64>,
    /// How many of them gave none.
    pub unpriced: u64,
}

impl Used {
    pub fn by<'a>(executions: impl IntoIterator<Item = &'a Execution>) -> Self {
        let mut used = Self::default();
        for execution in executions {
            let micro_usd = execution.account().and_then(|it| it.usage.cost_micro_usd);
            let ended_ms = execution.end.as_ref().map_or(0, |end| end.at_ms);
            let ms = ended_ms.saturating_sub(execution.started.at_ms);
            used.add(Self { ms, micro_usd, unpriced: micro_usd.is_none().into() });
        }
        used
    }

    pub fn add(&mut self, other: Self) {
        self.ms = self.ms.saturating_add(other.ms);
        self.unpriced += other.unpriced;
        if let Some(more) = other.micro_usd {
            self.micro_usd = Some(self.micro_usd.unwrap_or(0).saturating_add(more));
        }
    }
}

/// One execution of a builder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Build {
    pub agent: u32,
    /// The stage's index in its flow.
    pub stage: u32,
    /// The attempt's place among those of its run.
    pub place: u32,
    pub used: Used,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ReviewRecord {
    pub stage: u32,
    pub attempt: u32,
    pub place: u32,
    /// `None` for a lone reviewer or a judge.
    pub quorum: Option<u32>,
    /// `None` if the votes were never tallied, or were discarded with a speculation.
    pub verdict: Option<Verdict>,
    /// Whether a builder changed the work later in the same run.
    pub was_changed_after: bool,
    pub votes: Box<[Vote]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Vote {
    pub agent: u32,
    pub ballot: Ballot,
    pub used: Used,
}

/// One attempt at a stage that ran a command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct CheckRecord {
    pub stage: u32,
    pub failed: bool,
    /// Whether it passed only when a command was run again.
    pub passed_on_retry: bool,
    /// A hash of its commit and its config. `None` in a folder, which has no commits.
    pub subject: Option<u64>,
    pub ms: u64,
}

/// A target, and the model that it served or was asked for.
pub type AgentName = (String, Option<String>);

/// The agents and stages that records refer to by number, which keeps each record small.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Names {
    pub agents: Arc<Vec<AgentName>>,
    pub stages: Arc<Vec<String>>,
}

fn number_of<T: Clone + PartialEq>(names: &mut Arc<Vec<T>>, name: &T) -> u32 {
    let known = names.iter().position(|it| it == name);
    known.unwrap_or_else(|| {
        Arc::make_mut(names).push(name.clone());
        names.len() - 1
    }) as u32
}

impl Names {
    fn agent_of(&mut self, execution: &Execution) -> u32 {
        let target = execution.agent.as_ref().map(|it| it.target.clone()).unwrap_or_default();
        number_of(&mut self.agents, &(target, execution.provenance().model))
    }

    fn votes(&mut self, config: &Config, review: &Review) -> Box<[Vote]> {
        let reviewers = review.reviewers.iter().enumerate();
        let votes = reviewers.filter_map(|(seat, reviewer)| {
            let agent = match reviewer.launches.last() {
                Some(last) => self.agent_of(last),
                None if reviewer.ballot == Ballot::Interrupted => return None,
                None => {
                    let named = review.panel?.seats.get(seat)?.target.as_ref();
                    let target = named.or(config.default_target.as_ref())?;
                    number_of(&mut self.agents, &(target.clone(), None))
                }
            };
            let used = Used::by(reviewer.launches.iter().copied());
            Some(Vote { agent, ballot: reviewer.ballot, used })
        });
        votes.collect()
    }
}

impl RunRecord {
    /// Fills in what the agents and the commands of `run` did.
    pub(super) fn note_work(&mut self, names: &mut Names, run: &Run, config: &Config, flow: &Flow) {
        let has_moved =
            |it: &Attempt| it.finish.as_ref().is_some_and(|f| f.commit != it.start_commit);
        let last_change = run.attempts.iter().rposition(|it| run.is_a_build(it) && has_moved(it));
        let (mut builds, mut reviews, mut checks) = (Vec::new(), Vec::new(), Vec::new());
        for (place, attempt) in (0..).zip(&run.attempts) {
            let Some(stage) = flow.stage(attempt.index) else { continue };
            let built =
                |it: &&Execution| it.had_a_hand_in_the_work() && !run.claim.purpose.only_reads();
            for builder in run.executions_of(attempt).filter(built) {
                let (agent, used) = (names.agent_of(builder), Used::by([builder]));
                builds.push(Build { agent, stage: attempt.index, place, used });
            }
            for review in run.reviews(attempt, &stage.check) {
                let by_a_later_turn = review.turn.is_some_and(|turn| {
                    let mut later = attempt.turns.iter().filter(|it| it.number > turn.number);
                    later.any(|it| it.work.is_some() && it.work != turn.work)
                });
                reviews.push(ReviewRecord {
                    stage: number_of(&mut names.stages, &attempt.stage),
                    attempt: attempt.number,
                    place,
                    quorum: review.panel.map(|panel| panel.quorum),
                    verdict: review.verdict.filter(|_| attempt.discarded_at_ms.is_none()),
                    was_changed_after: by_a_later_turn || last_change > Some(place as usize),
                    votes: names.votes(config, &review),
                });
            }
            let finish = attempt.finish.as_ref().filter(|_| !is_a_placeholder(stage));
            checks.extend(finish.filter(|_| run.commands_of(attempt).next().is_some()).map(|it| {
                CheckRecord {
                    stage: number_of(&mut names.stages, &attempt.stage),
                    failed: it.verdict == Verdict::Fail && it.source == VerdictSource::ExitCode,
                    passed_on_retry: run.is_flaky(attempt),
                    subject: it.commit.tracked().map(|it| fingerprint(it, &run.claim.config)),
                    ms: Used::by(run.commands_of(attempt)).ms,
                }
            }));
        }
        self.changed_the_work = last_change.is_some();
        (self.builds, self.reviews, self.checks) = (builds.into(), reviews.into(), checks.into());
    }
}

/// Whether the only command of `stage` is `true`, as where a panel or a person judges.
fn is_a_placeholder(stage: &Stage) -> bool {
    matches!(&stage.action, Action::Exec(argv) if argv == &["true"])
        && !matches!(stage.check, Check::Exec(_))
}

/// Both ids are hashes already, so any mixing of their digits tells two pairs apart.
fn fingerprint(commit: &CommitId, config: &ConfigHash) -> u64 {
    let digits = commit.as_str().bytes().chain(config.short().bytes());
    digits.fold(0, |hash, digit| hash.wrapping_mul(131).wrapping_add(digit.into()))
}
