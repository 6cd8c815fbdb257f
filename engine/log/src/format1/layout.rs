//! The layout of format 1: each variant's number, and each type's fields in their stored order.
//!
//! This is frozen. When a type gains a field that format 1 lacks, name it after a `;`, and it is
//! given its default: `3 => Paused { ; by }`. A new variant has no place here.

use assize_core::input::{Caller, Input, Observation, Stimulus};
use assize_projections::event::{
    Block, Channel, Comment, Ending, Event, Evidence, Fact, GitFailure, Judgement, MessageId,
    Obstacle, Output, Refusal, Report, RetryReason, RunEnd, RunEvent, Subject, SystemEvent,
    TicketEvent, Tree, Verdict, VerdictSource, Wait,
};
use assize_projections::flow::Duty;
use assize_projections::ids::{
    CommitId, ConfigHash, ExecutionId, ExecutionKey, LogId, Role, RunId, TicketId,
};

use super::{as_bincode, as_json, enums, structs};

as_bincode!(bool, u32, u64, i32, String, TicketId, CommitId, ConfigHash, LogId, MessageId);

// Besides whatever is inside a `Json<T>`.
as_json!(Block, Comment, Evidence, GitFailure, Judgement, Obstacle, Report, RunEnd, Tree);

structs! {
    Input { at_ms, stimulus }
    Event { cause, fact }
    Output { bytes, hash, tail }
    RunId { ticket, number }
    ExecutionId { run, key }
    ExecutionKey { stage, attempt, role, launch }
}

enums! {
    Stimulus {
        0 => Command { caller, command, idempotency_key },
        1 => Observation(observation),
        2 => Deadline,
    }
    Caller {
        0 => Operator,
        1 => Worker(execution),
    }
    Observation {
        0 => DaemonStarted { log_id, branch },
        1 => ConfigRead(config),
        2 => ConfigBroken(problems),
        3 => ExecutionEnded { execution, ending, output, last_object, account },
        4 => GitAnswered { run, step, answer },
        5 => BranchMerged { run, commit },
        6 => WorkspaceRemoved { run, error },
        7 => Notified { ticket, about, channel, error },
        8 => Heard(news),
        9 => NodeReady { member, term },
        10 => LeaseLapsed { node, term },
        11 => CaughtUp,
    }
    Fact {
        0 => System(system_event),
        1 => Ticket(ticket, ticket_event),
        2 => Run(run, run_event),
        3 => Refusal(subject, refusal),
    }
    Subject {
        0 => System,
        1 => Ticket(ticket),
        2 => Run(run),
        3 => Key(key),
    }
    Refusal {
        0 => CommandRefused { verb, code, message },
        1 => ObservationRefused { observation },
    }
    SystemEvent {
        0 => LogCreated { log_id, branch },
        1 => DaemonRestarted { live_runs },
        2 => DaemonStopping {},
        3 => Paused {},
        4 => Resumed {},
        5 => ConfigRecorded { hash, config },
        6 => ConfigRestored { hash },
        7 => ConfigRejected { problems },
        8 => OpenTriggerQueued { trigger },
        9 => OpenTriggerDue { number },
        10 => HoursOpened {},
        11 => TargetCooling { target, until_ms, outage },
        12 => TargetCooled { target },
        13 => KvRecorded { key, value },
        14 => OpenTriggerCancelled { number },
        15 => DayBegan {},
        16 => ChannelRead { channel, through },
        17 => ServiceChecked { subject, problem },
        18 => NodeJoined(member),
        19 => NodeUpdated(member),
        20 => NodeDraining { node },
        21 => NodeResumed { node },
        22 => NodeStopping { node },
        23 => NodeLeft { node },
        24 => NodeLost { node },
    }
    TicketEvent {
        0 => TicketRegistered { spec, body },
        1 => TicketUpdated { spec, body },
        2 => TicketHeld {},
        3 => TicketReleased {},
        4 => TicketReopened {},
        5 => TriggerQueued { trigger },
        6 => MergedByHand { commit },
        7 => TriggerDue {},
        8 => TicketBlocked(block),
        9 => TicketUnblocked {},
        10 => TicketArchived {},
        11 => CommentAdded(comment),
        12 => NotificationSent { about, channel, error },
        13 => TriggerCancelled {},
        14 => ErrandQueued(errand),
        15 => ErrandFailed { errand, attempt, error, retry_at_ms },
        16 => ErrandDue { errand },
        17 => ErrandDone { errand, receipt },
        18 => FooterStamped { errand, review, footer },
        19 => RequestLapsed { reason },
        20 => MessageReceived { thread, user },
        21 => TicketContinued {},
    }
    Channel {
        0 => Notify,
        1 => Source,
    }
    RunEvent {
        0 => TicketClaimed(claim),
        1 => WorkspacePrepared { head },
        2 => StageStarted { index, stage, attempt },
        3 => ExecutionStarted { execution, stage, duty, agent, timeout_ms; sandboxed },
        4 => ExecutionStopping { execution, stage, timed_out },
        5 => ExecutionEnded { execution, stage, ending, output, account },
        6 => VerdictReported(report),
        7 => NoteRecorded { text },
        8 => TreeInspected(tree),
        9 => ChangesSetAside { by, untracked, evidence },
        10 => ChangesReturned { commit, applied },
        11 => SeatsPrepared {},
        12 => SeatsRemoved { tampered },
        13 => BranchSynced { onto, head },
        14 => GitFailed(git_failure),
        15 => LandingQueued {},
        16 => LandingLeft {},
        17 => SpeculationStarted { behind, base },
        18 => SpeculationConfirmed {},
        19 => SpeculationAbandoned {},
        20 => SpeculationEnded { head },
        21 => LandingStarted { commit },
        22 => LandingObstructed(obstacle),
        23 => LandingCleared {},
        24 => RunResumed {},
        25 => Merged { commit },
        26 => StageFinished { stage, attempt, verdict, source, reason },
        27 => RetryScheduled { reason, index, stage, execution },
        28 => CancelRequested {},
        29 => RunFinished(run_end),
        30 => WorkspaceExpired {},
        31 => WorkspaceRemoved { error },
        32 => RunWaiting(wait),
        33 => WaitEnded {},
        34 => BlockRequested { block, grace_ms },
        35 => CommentAdded(comment),
        36 => TurnStarted { stage, turn },
        37 => TurnReported { turn, report },
        38 => TurnJudged { turn, judgement },
        39 => LeaseRenewed { until_ms },
        40 => LeaseExpired {},
        41 => WorkCompleted { summary },
        42 => RunConcluded(run_end),
        43 => PullRequestMerged { commit },
        44 => WorkPushed { head, trial },
        45 => RunStranded {},
        46 => LandingWithdrawn {},
    }
    Wait {
        0 => Backoff { until_ms },
        1 => Quota { targets },
        2 => Approval { until_ms },
        3 => Budget,
        4 => Errand,
        5 => PullRequest { until_ms },
    }
    Ending {
        0 => Exited { code },
        1 => Signalled { signal },
        2 => TimedOut,
        3 => Stalled,
        4 => Stopped,
        5 => NotStarted { message },
        6 => Lost,
        7 => OutOfQuota,
        8 => Outage,
        9 => Unauthenticated,
        10 => UnknownModel,
        11 => ConversationGone,
        12 => Failed,
    }
    Verdict {
        0 => Pass,
        1 => Fail,
    }
    VerdictSource {
        0 => ExitCode,
        1 => Reported,
        2 => Panel,
        3 => Human,
        4 => Goal,
        5 => PullRequest,
    }
    RetryReason {
        0 => ReturnTo,
        1 => TargetMoved,
        2 => Lost,
        3 => Crashed,
        4 => OutOfQuota,
        5 => Outage,
        6 => ConversationGone,
    }
    Duty {
        0 => Builder,
        1 => Reviewer,
        2 => Command,
    }
    Role {
        0 => Setup,
        1 => Action,
        2 => Check,
        3 => Seat(number),
        4 => SeatSetup(number),
        5 => Turn(number),
        6 => Judge(number),
    }
}
