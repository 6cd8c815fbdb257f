//! Every path that release 0.1 made public. If one of them stops resolving, this does not compile.
//!
//! Never remove a name. When an item moves, re-export it from where it was.

#![allow(unused_imports)]

mod engine_answer {
    use assize_engine::answer::{Answer, Code, Rejection, arguments};
}

mod engine_brief {
    use assize_engine::brief::{
        Assignment, Brief, Context, EarlierRun, Failure, GoalBrief, Parent, RejectedTurn, Remark,
        Room, StageBrief, Submitted,
    };
}

mod engine_config {
    use assize_engine::config::{
        AGENTS, Loaded, Scaffold, Schema, Survey, TICKET_LIMIT, Template, Tests, TextError,
        directory, init, load, read_text, read_ticket,
    };
}

mod engine_daemon {
    use assize_engine::daemon::{
        Exit, Extension, Operator, Storage, TOKEN_PREFIX, bridge, lock_state, serve, supervise,
    };
}

mod engine_daemon_client {
    use assize_engine::daemon::client::{Client, await_exit, detach, successor};
}

mod engine_daemon_protocol {
    use assize_engine::daemon::protocol::{
        REPORT_LIMIT, REQUEST_LIMIT, Reply, VERSION, check_size, too_large,
    };
}

mod engine_decide {
    use assize_engine::decide::{
        Decision, Effect, GitTask, RULES_VERSION, decide, next_deadline, wanted,
    };
}

mod engine_doctor {
    use assize_engine::doctor::{Finding, Status, examine};
}

mod engine_input {
    use assize_engine::input::{
        Caller, Command, Commit, Edit, ErrandId, Fate, Input, Message, News, Observation, Setback,
        SetbackKind, Sighting, Start, Stimulus, Submission, When,
    };
}

mod engine_journal {
    use assize_engine::journal::Journal;
}

mod engine_log {
    use assize_engine::log::{
        Address, DiskLog, FileLog, Head, Log, LogError, MemoryLog, PostgresLog, Topic,
        Verification, Visit, catch_up, commit_at, exists, export, history, import, state_at,
        write_export,
    };
}

mod engine_replay {
    use assize_engine::replay::{Change, Contender, Impossible, Race, Races};
}

mod engine_sim {
    use assize_engine::sim::{Fault, Report, Violation, commits, long_log, simulate};
}

mod engine_site {
    use assize_engine::site::{Site, SiteError};
}

mod engine_text {
    use assize_engine::text::{
        clip, dollars, duration, finding, json_fault, label, list, parse_duration, tail,
    };
}

mod engine_view {
    use assize_engine::view::{
        Archive, AsOf, BoardView, BudgetView, Classification, CommentView, CommitView, Cooldown,
        DaemonStatus, Dashboard, DiffView, DifferenceView, Dispatch, EventView, EventsPage,
        EventsQuery, ExecutionRow, Gate, HeadView, KvEntry, LONGEST_EVENT, Link, LogEntry,
        LogsPage, LogsQuery, Moment, NodeRow, NodesView, NoteView, Overview, ProjectTicket,
        ProjectView, Remark, ReplayView, ResultMetadata, RunView, SeatRow, ServiceProblem,
        SetAside, Shown, SpendRow, SpendView, StageRow, StageState, Stall, Standing, Storage,
        SwapView, TicketResult, TicketRow, TicketView, TurnRow, UsageView, Why, narrate,
    };
}

mod projections {
    use assize_projections::{Json, State};
}

mod projections_account {
    use assize_projections::account::{
        Account, Conversation, Failure, FailureClass, ModelSource, Provenance, Usage, micro_usd,
        usd,
    };
}

mod projections_answers {
    use assize_projections::answers::Answers;
}

mod projections_board {
    use assize_projections::board::{Board, Queued, Ticket, TicketState};
}

mod projections_config {
    use assize_projections::config::{
        AUTO, Agent, AgentError, Cluster, Config, DEFAULT_FLOW, DEFAULT_PROJECT, Driver, GOAL_FLOW,
        Problem, Project, Target,
    };
}

mod projections_errands {
    use assize_projections::errands::{Dealings, Errands, Pending, THREAD_WATCH_MS};
}

mod projections_event {
    use assize_projections::event::{
        Block, BlockKind, Channel, Claim, Collection, Comment, Concern, Confidence, Ending, Errand,
        Event, Evidence, Fact, Finding, GitFailure, GitFailureKind, Halt, Judgement, MessageId,
        Obstacle, Outcome, Output, Outside, OwnReview, Place, Proposal, Proposed, Pull,
        PullTrigger, Receipt, Refusal, Remote, Report, Request, Resume, RetryReason, Review,
        ReviewVerdict, Ruling, RunEnd, RunEvent, Signature, Stamp, Subject, SystemEvent, Task,
        Thread, TicketEvent, TicketKind, TicketSpec, Tree, Trigger, TriggerKind, Verdict,
        VerdictSource, Wait, Work, Workspace, event_types,
    };
}

mod projections_flow {
    use assize_projections::flow::{
        Action, AgentRequest, Check, Duty, FailAction, Flow, Goal, Panel, Stage,
    };
}

mod projections_history {
    use assize_projections::history::{History, Note, Text};
}

mod projections_hours {
    use assize_projections::hours::Hours;
}

mod projections_ids {
    use assize_projections::ids::{
        CommitId, ConfigHash, ExecutionId, ExecutionKey, InvalidId, LogId, Role, RunId, Seq,
        TicketId,
    };
}

mod projections_nodes {
    use assize_projections::nodes::{Member, Node, Nodes, Presence};
}

mod projections_outbox {
    use assize_projections::outbox::{Notice, Outbox};
}

mod projections_panel {
    use assize_projections::panel::{NO_VERDICT, Tally, Vote};
}

mod projections_retention {
    use assize_projections::retention::{Kept, Retention};
}

mod projections_run {
    use assize_projections::run::{
        Attempt, Checkpoint, Execution, ExecutionEnd, Fate, Finish, Landing, Pushed, Run,
        SeatWorktrees, Slot, Speculation, Turn, keeps_conversation,
    };
}

mod projections_services {
    use assize_projections::services::{
        ANSWER_FLOW, GitHub, Publisher, REVIEW_FLOW, Repository, Slack,
    };
}

mod projections_settings {
    use assize_projections::settings::Settings;
}

mod projections_spend {
    use assize_projections::spend::{Budget, DAY_MS, Spend, Total, start_of_day};
}

#[test]
fn a_renamed_type_is_the_same_type_under_its_released_name() {
    use std::any::TypeId;

    use assize_engine::{paths, site};
    assert_eq!(TypeId::of::<site::Site>(), TypeId::of::<paths::RepoPaths>());
    assert_eq!(TypeId::of::<site::SiteError>(), TypeId::of::<paths::PathsError>());
}
