//! The events of a run, as readable lines.

use assize_engine::text::list;
use assize_projections::event::{
    Claim, Ending, RetryReason, RunEvent, Tree, Verdict, VerdictSource, Wait,
};
use assize_projections::ids::{ExecutionKey, Role};

use super::{because, errand, quote};
use crate::render::{ReportOutline, clock, label, state, text};

pub(super) fn of_run(event: &RunEvent) -> Option<String> {
    Some(match event {
        RunEvent::TicketClaimed(claim) => claimed(claim),
        RunEvent::StageStarted { stage, attempt, .. } => {
            format!("{} started", label(stage, *attempt))
        }
        RunEvent::ExecutionStarted { execution, stage, agent, .. } => {
            let target = agent.as_ref().map(|agent| format!(" on {}", agent.target));
            format!("{} started{}", process(stage, *execution), target.unwrap_or_default())
        }
        RunEvent::ExecutionStopping { execution, stage, timed_out } => {
            let why = if *timed_out { "is out of time, and is" } else { "is" };
            format!("{} {why} being stopped", process(stage, *execution))
        }
        RunEvent::ExecutionEnded { execution, stage, ending, .. } => {
            format!("{} {}", process(stage, *execution), ended(ending))
        }
        RunEvent::VerdictReported(report) => {
            let seat = report
                .reviewer
                .map(|seat| format!(" seat {seat}"))
                .or(report.turn.map(|_| "'s judge".into()))
                .unwrap_or_default();
            let (stage, verdict) = (label(&report.stage, report.attempt), state(report.verdict));
            format!("{stage}{seat} says {verdict}{}", because(report.reason.as_ref()))
        }
        RunEvent::NoteRecorded { text } => format!("note: {}", quote(text)),
        RunEvent::StageFinished {
            stage, attempt, verdict, source: VerdictSource::Panel, ..
        } => format!(
            "{} {}, {} its quorum",
            label(stage, *attempt),
            state(if *verdict == Verdict::Pass { "passed" } else { "failed" }),
            if *verdict == Verdict::Pass { "reaching" } else { "short of" }
        ),
        RunEvent::StageFinished { stage, attempt, verdict, reason, .. } => {
            let verdict = state(if *verdict == Verdict::Pass { "passed" } else { "failed" });
            format!("{} {verdict}{}", label(stage, *attempt), because(reason.as_ref()))
        }
        RunEvent::RetryScheduled { reason, stage, .. } => match reason {
            RetryReason::ReturnTo => format!("back to {stage}"),
            RetryReason::TargetMoved => {
                format!("the target branch moved meanwhile; back to {stage}")
            }
            RetryReason::Crashed => {
                format!("an agent of {stage} did not finish; it will run again")
            }
            RetryReason::OutOfQuota => {
                format!("an agent of {stage} is out of quota, which costs no attempt")
            }
            RetryReason::Outage => {
                format!("an agent of {stage} met an outage, which costs no attempt")
            }
            RetryReason::ConversationGone => {
                format!("the conversation of {stage} is gone; its agent starts afresh")
            }
            RetryReason::Lost => format!("a process of {stage} was lost; it runs again"),
            _ => return None,
        },
        RunEvent::RunResumed {} => "has a slot again".into(),
        RunEvent::CancelRequested {} => "cancelling".into(),
        RunEvent::RunFinished(end) => {
            format!("ended as {}{}", state(end.outcome), because(end.reason.as_ref()))
        }
        _ => return of_git(event).or_else(|| of_workers(event)).or_else(|| errand::of_run(event)),
    })
}

fn claimed(claim: &Claim) -> String {
    let place = claim.node.as_ref().map(|node| format!(" on node {node}")).unwrap_or_default();
    match (&claim.outside, &claim.resume) {
        (Some(outside), _) => format!("claimed by {}", outside.worker),
        (_, Some(resume)) => format!("claimed{place}, to continue the work of {}", resume.run),
        _ => format!("claimed{place}, with flow {}", claim.flow),
    }
}

fn of_workers(event: &RunEvent) -> Option<String> {
    Some(match event {
        RunEvent::RunWaiting(Wait::Backoff { until_ms }) => {
            format!("backs off until {}", clock(*until_ms))
        }
        RunEvent::RunWaiting(Wait::Quota { targets }) => {
            format!("waits for quota on {}", list(targets, 5))
        }
        RunEvent::RunWaiting(Wait::Approval { .. }) => "waits for a person's approval".into(),
        RunEvent::RunWaiting(Wait::Budget) => "waits for the next day's budget".into(),
        RunEvent::WaitEnded {} => "its wait is over".into(),
        RunEvent::BlockRequested { block, .. } => {
            format!("to be blocked ({}): {}", block.kind, quote(&block.reason))
        }
        RunEvent::CommentAdded(comment) => quote(&comment.body),
        RunEvent::TurnStarted { turn, .. } => format!("turn {turn} started"),
        RunEvent::TurnReported { turn, report } => {
            let ReportOutline { status, summary } = ReportOutline::of(report);
            format!("turn {turn} reports {}: {}", text(&status), quote(&text(&summary)))
        }
        RunEvent::TurnJudged { turn, judgement } => format!(
            "turn {turn} was {}: {}",
            state(if judgement.accepted { "accepted" } else { "rejected" }),
            quote(&judgement.reason)
        ),
        RunEvent::LeaseRenewed { until_ms } => {
            format!("its lease was renewed until {}", clock(*until_ms))
        }
        RunEvent::LeaseExpired {} => "its lease ran out".into(),
        RunEvent::WorkCompleted { summary } => format!("its worker is done: {}", quote(summary)),
        _ => return None,
    })
}

fn of_git(event: &RunEvent) -> Option<String> {
    Some(match event {
        RunEvent::WorkspacePrepared { head } if head.tracked().is_none() => {
            "its folder is ready".into()
        }
        RunEvent::WorkspacePrepared { head } => {
            format!("the worktree is ready at {}", head.short())
        }
        RunEvent::TreeInspected(tree) => inspected(tree),
        RunEvent::ChangesSetAside { by, evidence, .. } => {
            let (paths, commit) = (quote(&list(&evidence.paths, 5)), evidence.commit.short());
            format!("what a {by} left was set aside as {commit}: {paths}")
        }
        RunEvent::ChangesReturned { commit, applied: true } => {
            format!("{} is back in the worktree", commit.short())
        }
        RunEvent::ChangesReturned { commit, .. } => format!("{} no longer applies", commit.short()),
        RunEvent::SeatsPrepared {} => "each seat has a worktree".into(),
        RunEvent::SeatsRemoved { tampered } => {
            format!("the seats' worktrees were removed; {} had been changed", tampered.len())
        }
        RunEvent::BranchSynced { onto, head } => {
            format!("synced with {}, giving {}", onto.short(), head.short())
        }
        RunEvent::GitFailed(failure) => quote(&failure.message),
        RunEvent::LandingQueued {} => "joined the landing queue".into(),
        RunEvent::LandingLeft {} => "left the landing queue".into(),
        RunEvent::SpeculationStarted { behind, .. } => {
            format!("goes ahead on top of {behind}, which has yet to land")
        }
        RunEvent::SpeculationConfirmed {} => "the work below it has landed".into(),
        RunEvent::SpeculationAbandoned {} => {
            "goes back to its own commits, which costs no attempt".into()
        }
        RunEvent::SpeculationEnded { head } => {
            format!("on its own branch again, at {}", head.short())
        }
        RunEvent::LandingStarted { commit } => format!("landing {}", commit.short()),
        RunEvent::LandingObstructed(obstacle) => {
            format!("cannot land yet: {}", quote(&obstacle.message))
        }
        RunEvent::LandingCleared {} => "the way to land is clear".into(),
        RunEvent::Merged { commit } => format!("landed as {}", commit.short()),
        RunEvent::WorkspaceExpired {} => "its worktree's retention is over".into(),
        RunEvent::WorkspaceRemoved { error: None } => "its worktree and branch were removed".into(),
        RunEvent::WorkspaceRemoved { error } => {
            format!("not all was removed{}", because(error.as_ref()))
        }
        _ => return None,
    })
}

fn inspected(tree: &Tree) -> String {
    let commits = if tree.added { ", with new commits" } else { "" };
    let changes = if tree.changed || tree.strays { ", and something is uncommitted" } else { "" };
    format!("the work is at {}{commits}{changes}", tree.head.short())
}

fn process(stage: &str, key: ExecutionKey) -> String {
    let stage = label(stage, key.attempt);
    match key.role {
        Role::Setup => stage,

        Role::Turn(turn) => format!("the worker of turn {turn}"),
        Role::Judge(turn) => format!("the judge of turn {turn}"),
        Role::Seat(seat) => format!("{stage} seat {seat}"),
        Role::SeatSetup(seat) => format!("the setup of {stage} seat {seat}"),
        role => format!("{stage}'s {role}"),
    }
}

fn ended(ending: &Ending) -> String {
    match ending {
        Ending::Exited { code } => format!("exited {code}"),
        Ending::Signalled { signal } => format!("was killed by signal {signal}"),
        Ending::TimedOut => "timed out".into(),
        Ending::Stalled => "stalled".into(),
        Ending::Stopped => "was stopped".into(),
        Ending::NotStarted { message } => format!("did not start: {}", quote(message)),
        Ending::OutOfQuota => "ran out of quota".into(),
        Ending::Outage => "met an outage".into(),
        Ending::Unauthenticated => "failed authentication".into(),
        Ending::UnknownModel => "asked for an unknown model".into(),
        Ending::ConversationGone => "found its conversation gone".into(),
        Ending::Lost => "was lost with its supervisor".into(),
        _ => "ended with an error".into(),
    }
}
