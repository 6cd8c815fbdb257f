//! What a worker is told: its brief, and the prompt that is made from it.
//!
//! Both are rebuilt from the log, so they read the same after a restart. Neither says anything
//! about a seat, so every reviewer on a panel reads the same words.

use assize_projections::State;
use assize_projections::config::Config;
use assize_projections::event::{GitFailureKind, RetryReason, Verdict};
use assize_projections::flow::{Action, Check, Duty, Stage};
use assize_projections::history::History;
use assize_projections::ids::{CommitId, ExecutionId, RunId, TicketId};
use assize_projections::panel::Tally;
use assize_projections::run::{Attempt, Run};
use serde::{Deserialize, Serialize};

use crate::answer::{Code, Rejection};
use crate::log::{self, Log};
use crate::site::Site;
use crate::text::clip;

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Brief {
    pub run: RunId,
    pub ticket: Assignment,
    /// `.` for an isolated seat, whose own path would tell it apart.
    pub worktree: String,
    pub branch: String,
    pub target_branch: String,
    pub stage: StageBrief,
    pub duty: Duty,
    pub definition_of_done: Vec<String>,
    /// The repository's own instructions, then those of the stage or panel.
    pub instructions: Vec<String>,
    /// Why a builder is back.
    pub previous_failure: Option<Failure>,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assignment {
    pub id: TicketId,
    pub name: String,
    pub body: String,
    pub blocked_by: Vec<TicketId>,
    pub target: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageBrief {
    pub name: String,
    pub attempt: u32,
    pub result_check: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    pub stage: String,
    pub attempt: u32,
    pub reason: String,
    /// The reason of every seat that did not pass.
    pub objections: Vec<String>,
    /// The end of what the failing process printed.
    pub output: Option<String>,
    /// The commit of the target branch that the work conflicts with.
    pub conflicts_with: Option<CommitId>,
    /// What the builder had left uncommitted, and whether that is back in the worktree.
    pub leftovers: Option<(CommitId, bool)>,
}

/// How long a prompt may be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Room {
    Unlimited,
    /// Linux refuses a single argument above 128 KiB.
    OneArgument,
}

impl Brief {
    pub(crate) fn read(
        site: &Site,
        log: &dyn Log,
        state: &State,
        id: &ExecutionId,
    ) -> Result<Self, Rejection> {
        let history =
            log::history(log, state, &id.run.ticket).map_err(|e| Code::Internal.because(e))?;
        Self::compose(site, state, &history, id).ok_or_else(Rejection::bad_token)
    }

    fn compose(site: &Site, state: &State, history: &History, id: &ExecutionId) -> Option<Self> {
        let (run, execution) = state.execution(id)?;
        let (config, flow) = state.snapshot_of(&run.claim)?;
        let (stage, text) = (flow.stage(id.key.stage)?, history.text(run.claim.ticket_at)?);
        let (workspace, agent) = (&run.claim.workspace, run.claim.agent.clone());
        let seated = id.key.role.seat().is_some();
        let isolated = seated && matches!(&stage.check, Check::Panel(panel) if panel.isolate);
        let builds = execution.duty == Duty::Builder;
        Some(Self {
            run: run.id.clone(),
            ticket: Assignment {
                id: run.id.ticket.clone(),
                name: text.spec.name.clone(),
                body: text.body.clone(),
                blocked_by: text.spec.blocked_by.clone(),
                target: agent.target,
                model: agent.model,
                effort: agent.effort,
            },
            worktree: match isolated {
                true => ".".into(),
                false => site.root.join(&workspace.worktree).display().to_string(),
            },
            branch: workspace.branch.clone(),
            target_branch: workspace.target_branch.clone(),
            stage: StageBrief {
                name: stage.name.clone(),
                attempt: id.key.attempt,
                result_check: stage.check.name().into(),
            },
            duty: execution.duty,
            definition_of_done: vec![definition_of_done(stage, execution.duty).into()],
            instructions: instructions(config, stage, seated, builds),
            previous_failure: previous_failure(state, history, run).filter(|_| builds),
        })
    }

    /// The whole brief as one text for an agent. Where `room` is short each long part is cut, and
    /// the agent is sent to `assize brief` for the rest.
    pub fn prompt(&self, room: Room) -> String {
        let fit = |text: &str, kib: usize| match room {
            Room::OneArgument if text.len() > kib << 10 => {
                format!("{}\n[cut short: `assize brief` has all of it]", clip(text, kib << 10))
            }
            _ => text.trim_end().to_owned(),
        };
        let ticket = &self.ticket;
        let mut parts = vec![self.orientation(), format!("# {}: {}", ticket.id, ticket.name)];
        parts.push(fit(&ticket.body, 32));
        parts.extend(
            self.instructions.iter().map(|text| format!("## Instructions\n\n{}", fit(text, 12))),
        );
        if let Some(failure) = &self.previous_failure {
            parts.push("--- previous attempt failed ---".into());
            parts.push(format!("Stage `{}` failed: {}", failure.stage, fit(&failure.reason, 4)));
            parts.extend(
                failure.objections.iter().map(|why| format!("A reviewer: {}", fit(why, 2))),
            );
            parts.extend(
                failure.output.iter().map(|text| format!("Its output ended:\n{}", fit(text, 8))),
            );
            parts.extend(failure.advice());
            parts.push("--- end of previous attempt ---".into());
        }
        parts.retain(|part| !part.is_empty());
        // No argument can hold a NUL.
        parts.join("\n\n").replace('\0', " ") + "\n"
    }

    fn orientation(&self) -> String {
        let Self { ticket: Assignment { id, .. }, branch, target_branch, .. } = self;
        let role = match self.duty {
            Duty::Reviewer => format!(
                "You are reviewing the work done for ticket {id}, which is checked out in the \
                 current directory; `git diff {target_branch}...HEAD` shows it. Read and run what \
                 you need, but leave its files and its history as they are."
            ),
            Duty::Builder | Duty::Command => format!(
                "You are working unattended on ticket {id}, in a git worktree on the branch \
                 {branch}. Stay in this worktree, and commit your work here before you finish: \
                 only what is committed is checked. Do not push, and leave merging to Assize."
            ),
        };
        let reports = self.duty == Duty::Reviewer || self.stage.result_check == "reported";
        let verdict = "\n\nEnd by running exactly one of these. Only that command counts; without \
            it your answer is a fail.\n\n    assize verdict pass --reason \"why\"\n    assize \
            verdict fail --reason \"what must change\"";
        let verdict = if reports { verdict } else { "" };
        format!("{role} `assize brief` repeats your assignment at any time.{verdict}")
    }
}

impl Failure {
    fn advice(&self) -> impl Iterator<Item = String> {
        let repair = match &self.conflicts_with {
            Some(commit) => format!(
                "Run `git merge {commit}`, resolve the conflicts so that both sides keep their \
                 intent, and commit the merge."
            ),
            None => {
                "Your earlier commits are on the branch. Repair the work in a new commit.".into()
            }
        };
        let leftovers = self.leftovers.as_ref().map(|(commit, back)| match back {
            true => {
                "What you had left uncommitted was not checked. It is in the worktree again.".into()
            }
            false => {
                format!("What you had left uncommitted no longer applies; see `git show {commit}`.")
            }
        });
        [repair].into_iter().chain(leftovers)
    }
}

fn definition_of_done(stage: &Stage, duty: Duty) -> &'static str {
    match (duty, &stage.check) {
        (Duty::Reviewer, _) => {
            "Your review counts only through your reported verdict; the work is not yours to change"
        }
        (_, Check::Reported) => "The stage passes only on your reported verdict",
        (_, Check::Commits) => "Commit your work to the run branch",
        (_, Check::None) => "Your exit status is the verdict",
        (_, Check::Exec(_) | Check::Panel(_)) => {
            "An independent check judges your work after you exit"
        }
    }
}

/// `instructions.md` is written for builders, and may well tell its reader to commit.
fn instructions(config: &Config, stage: &Stage, seated: bool, builds: bool) -> Vec<String> {
    let own = match (&stage.action, &stage.check) {
        (_, Check::Panel(panel)) if seated => Some(&panel.prompt),
        (Action::Agent { prompt, .. }, _) => prompt.as_ref(),
        _ => None,
    };
    config.instructions.iter().filter(|_| builds).chain(own).cloned().collect()
}

/// The failure that sent the walk back over this stage or, after `retry --from`, ended the run
/// before.
fn previous_failure(state: &State, history: &History, run: &Run) -> Option<Failure> {
    let open = run.open_attempt()?;
    let sent_back = run.attempts.iter().rfind(|one| one.retry() == Some(RetryReason::ReturnTo));
    let (failed_run, failed) = match sent_back {
        Some(attempt) => (run, attempt),
        None => {
            let earlier = history.run(&run.claim.resume.as_ref()?.run)?;
            (earlier, earlier.attempts.last().filter(|last| last.failed())?)
        }
    };
    let mut failure = describe(state, failed_run, failed).filter(|_| failed.index >= open.index)?;
    failure.leftovers.clone_from(&open.returned);
    Some(failure)
}

fn describe(state: &State, run: &Run, attempt: &Attempt) -> Option<Failure> {
    let finish = attempt.finish.as_ref()?;
    let tally = match &state.snapshot_of(&run.claim)?.1.stage(attempt.index)?.check {
        Check::Panel(panel) if run.executions_of(attempt).any(|e| e.key.role.seat().is_some()) => {
            Some(Tally::of(panel, attempt))
        }
        _ => None,
    };
    let reported = attempt.report(None).and_then(|report| report.reason.clone());
    let reason = finish.reason.clone().or(tally.as_ref().map(Tally::to_string)).or(reported);
    let votes = tally.iter().flat_map(|tally| &tally.votes);
    let last = run.executions_of(attempt).next_back().filter(|_| tally.is_none());
    let output = last.and_then(|execution| Some(execution.end.as_ref()?.output.tail.clone()));
    let conflict = finish.git_failure.as_ref().filter(|git| git.kind == GitFailureKind::Conflict);
    Some(Failure {
        stage: attempt.stage.clone(),
        attempt: attempt.number,
        reason: reason.unwrap_or_else(|| "no reason was given".into()),
        objections: votes
            .filter(|v| v.verdict == Verdict::Fail)
            .map(|v| v.reason.clone())
            .collect(),
        output: output.filter(|output| !output.trim().is_empty()),
        conflicts_with: conflict.and_then(|git| git.target.clone()),
        leftovers: None,
    })
}
