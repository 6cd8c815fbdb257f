//! What the worker and the judge of a goal's turn are told.

use assize_projections::event::{TicketKind, Work};
use assize_projections::flow::Goal;
use assize_projections::ids::Role;
use assize_projections::run::{Run, Turn};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decide::goal::READ_ONLY_GUARD;
use crate::text::{clip, list};

const MOST_REJECTIONS: usize = 10;
const TEXT_LIMIT: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GoalBrief {
    pub turn: u32,
    /// The number of the last turn that there may be.
    pub last_turn: u32,
    /// The turns of this attempt that were rejected, oldest first.
    pub rejected: Vec<RejectedTurn>,
    /// Only for the judge.
    pub under_judgement: Option<Submitted>,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RejectedTurn {
    pub turn: u32,
    pub summary: Option<String>,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Submitted {
    /// The worker's own word.
    pub report: Value,
    /// `None` in a folder that git does not track.
    pub git_observed: Option<Work>,
    /// The rejected turns in words, under the name "prior rejected reports".
    pub history: String,
}

impl GoalBrief {
    pub(super) fn new(run: &Run, goal: &Goal, role: Role) -> Option<Self> {
        let turns = &run.open_attempt()?.turns;
        let (current, earlier) = turns.split_last()?;
        let recent = &earlier[earlier.len().saturating_sub(MOST_REJECTIONS)..];
        let rejected: Vec<_> = recent.iter().filter_map(|turn| RejectedTurn::new(turn)).collect();
        let lines = rejected.iter().map(|it| {
            format!(
                "\n- Turn {} said: {}\n  Rejected because: {}",
                it.turn,
                it.summary.as_deref().unwrap_or("nothing"),
                it.reason
            )
        });
        let lines = Some(lines.collect::<String>()).filter(|lines| !lines.is_empty());
        let under_judgement = matches!(role, Role::Judge(_)).then(|| Submitted {
            report: current.report.as_deref().cloned().unwrap_or_default(),
            git_observed: current.work.clone(),
            history: format!("The prior rejected reports:{}", lines.as_deref().unwrap_or(" none.")),
        });
        let last_turn = turns[0].number + run.claim.max_turns.unwrap_or(goal.max_turns) - 1;
        Some(Self { turn: current.number, last_turn, rejected, under_judgement })
    }

    pub(super) fn sections(&self, kind: TicketKind) -> Vec<String> {
        let (turn, last) = (self.turn, self.last_turn);
        if let Some(submitted) = &self.under_judgement {
            return vec![
                format!(
                    "## The report of turn {turn}\n\nThis is the worker's claim, not evidence.\n\n{:#}",
                    submitted.report
                ),
                format!("## What git observed\n\n{}", observed(submitted.git_observed.as_ref())),
                format!("## Earlier turns\n\n{}", submitted.history),
            ];
        }
        let next = match kind {
            TicketKind::Review => {
                format!("Correct your report and send it again; {READ_ONLY_GUARD}.")
            }
            TicketKind::Implementation => {
                "Carry on from the worktree as it is, and report again.".into()
            }
        };
        let continuation = self.rejected.last().map(|it| {
            format!("## Goal-loop continuation\n\nThis is turn {turn} of {last}. Turn {} was rejected: {}\n\n{next}", it.turn, it.reason)
        });
        continuation.into_iter().collect()
    }
}

impl RejectedTurn {
    fn new(turn: &Turn) -> Option<Self> {
        let summary = turn.report.as_ref().and_then(|report| report["summary"].as_str());
        Some(Self {
            turn: turn.number,
            summary: summary.map(|summary| clip(summary, TEXT_LIMIT).into()),
            reason: clip(&turn.judgement.as_ref()?.reason, TEXT_LIMIT).into(),
        })
    }
}

fn observed(work: Option<&Work>) -> String {
    let Some(work) = work else { return "Nothing: this folder is not tracked by git.".into() };
    let or_none =
        |items: &[String]| if items.is_empty() { "none".into() } else { list(items, items.len()) };
    format!(
        "Commits: {}\nFiles that they change: {}\nLeft uncommitted, and so no part of the work: {}",
        or_none(&work.commits),
        or_none(&work.changed_files),
        or_none(&work.uncommitted_files),
    )
}
