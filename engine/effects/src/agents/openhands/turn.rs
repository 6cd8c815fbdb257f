//! One turn, as a fold over the events that follow its message, and the step that it needs next.
//!
//! The server's status alone proves nothing: `idle` is also how a turn begins, and just after a
//! request to run it may still be the last turn's `error` or `finished`.

use std::path::Path;
use std::time::{Duration, Instant};

use assize_core::text::{clip, tail};
use assize_projections::account::FailureClass;
use serde_json::Value;

use super::{Failure, Line, guard};
use crate::agents::{items, text};

/// How long to assume that a request is still under way although it shows no effect.
pub const SETTLING: Duration = Duration::from_secs(5);
const MOST_FRUITLESS_RUNS: u32 = 5;
/// The most run requests in one turn. The server's own cap on steps restarts at every approval.
const MOST_RUNS: u32 = 1000;
/// How many polls to wait for an error's event, which may come a moment after the status.
const LOOKS_FOR_AN_ERROR: u32 = 3;
const REMARK_LIMIT: usize = 16 << 10;
const ANSWER_LIMIT: usize = 1 << 20;

/// A server event, reduced to what the bridge needs.
#[derive(Debug)]
pub enum Event {
    UserMessage,
    Answer(String),
    Action { line: Line, reads_only: bool },
    Result(String),
    Error(Failure),
    Bookkeeping,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    Run,
    RefusePending,
    Done(String),
    Fail(Failure),
}

#[derive(Debug, Default)]
pub struct Turn {
    /// Whether the server holds each action for the bridge's approval.
    guarded: bool,
    answer: Option<String>,
    /// Whether a user's message has followed the answer. Any later answer is to that message.
    answer_is_final: bool,
    agent_acted: bool,
    error: Option<Failure>,
    /// Whether this launch has asked for a run or seen one. An earlier launch reported older
    /// errors.
    under_way: bool,
    forbidden_pending: bool,
    asked_to_run_at: Option<Instant>,
    quiet_looks: u32,
    fruitless_runs: u32,
    runs: u32,
}

impl Event {
    pub fn read(event: &Value, directory: &Path) -> Self {
        let short = |text: &str| clip(text, REMARK_LIMIT).into_owned();
        let answer = |text: &str| Self::Answer(tail(text, ANSWER_LIMIT).into());
        let (tool, action) = (text(&event["tool_name"]), &event["action"]);
        match (text(&event["kind"]), text(&event["source"])) {
            ("MessageEvent", "user") => Self::UserMessage,
            ("MessageEvent", "agent") => answer(&prose(&event["llm_message"]["content"])),
            ("ActionEvent", _) if tool == "finish" => answer(text(&action["message"])),
            ("ActionEvent", _) => Self::Action {
                line: match tool {
                    "terminal" => Line::Command(short(text(&action["command"]))),
                    _ => Line::Tool(short(&format!("{tool} {action}"))),
                },
                // A call that the server could not read has no action, and is never carried out.
                reads_only: action.is_null() || guard::allows(tool, action, directory),
            },
            ("ACPToolCallEvent", _) => {
                Self::Action { line: Line::Tool(short(text(&event["title"]))), reads_only: false }
            }
            ("ObservationEvent", _) if tool != "finish" => {
                Self::Result(short(&prose(&event["observation"]["content"])))
            }
            ("UserRejectObservation", _) => Self::Result(short(text(&event["rejection_reason"]))),
            ("AgentErrorEvent", _) => Self::Result(short(text(&event["error"]))),
            ("ConversationErrorEvent", _) => Self::Error(failure(event)),
            _ => Self::Bookkeeping,
        }
    }
}

fn prose(content: &Value) -> String {
    items(content).iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
}

fn failure(event: &Value) -> Failure {
    let code = text(&event["code"]);
    let class = match (text(&event["classification"]["kind"]), code) {
        ("auth", _) | (_, "LLMAuthenticationError") => FailureClass::Authentication,
        ("quota" | "rate_limit", _) | (_, "LLMRateLimitError") => FailureClass::Quota,
        ("transient", _) => FailureClass::Outage,
        (_, "NotFoundError") => FailureClass::UnknownModel,
        _ => FailureClass::Other,
    };
    Failure::new(class, clip(&format!("{code}: {}", text(&event["detail"])), REMARK_LIMIT))
}

impl Turn {
    pub fn new(guarded: bool) -> Self {
        Self { guarded, ..Self::default() }
    }

    /// Handles the next event, and returns the line to print about it, if any.
    pub fn on_event(&mut self, event: Event) -> Option<Line> {
        self.quiet_looks = 0;
        if !matches!(event, Event::UserMessage | Event::Bookkeeping) {
            (self.asked_to_run_at, self.error, self.fruitless_runs) = (None, None, 0);
        }
        self.agent_acted |= matches!(event, Event::Answer(_) | Event::Action { .. });
        match event {
            Event::UserMessage => self.answer_is_final = self.answer.is_some(),
            Event::Answer(text) if self.answer_is_final || text.trim().is_empty() => {}
            Event::Answer(text) => return Some(Line::Message(self.answer.insert(text).clone())),
            Event::Action { line, reads_only } => {
                self.forbidden_pending |= self.guarded && !reads_only;
                return Some(line);
            }
            Event::Result(text) => return Some(Line::Result(text)),
            Event::Error(failure) => self.error = Some(failure),
            Event::Bookkeeping => {}
        }
        None
    }

    /// Chooses the next step. `status` must have been read before the latest fetch of events. It is
    /// trusted only if that fetch found none, since then no event is newer than the status.
    pub fn next(&mut self, status: &str, now: Instant) -> Step {
        self.quiet_looks += 1;
        if status == "running" {
            (self.asked_to_run_at, self.under_way) = (None, true);
        }
        if self.quiet_looks == 1 || self.asked_to_run_at.is_some_and(|at| now - at < SETTLING) {
            return Step::Wait;
        }
        let fail = |why: &str| Step::Fail(Failure::new(FailureClass::Other, why));
        match (status, self.error.as_ref().filter(|_| self.under_way)) {
            ("finished", _) if self.agent_acted => {
                Step::Done(self.answer.take().unwrap_or_default())
            }
            ("error", Some(failure)) => Step::Fail(failure.clone()),
            ("error", None) if self.quiet_looks <= LOOKS_FOR_AN_ERROR => Step::Wait,
            ("stuck", _) if self.agent_acted => fail("the server found the agent stuck in a loop"),
            // Outside a guarded turn, it is a person who must confirm.
            ("waiting_for_confirmation", _) if !self.guarded => Step::Wait,
            ("running" | "deleting", _) => Step::Wait,
            _ if self.forbidden_pending => Step::RefusePending,
            _ if self.fruitless_runs >= MOST_FRUITLESS_RUNS => {
                fail(&format!("the conversation stays `{}` and will not run", clip(status, 40)))
            }
            _ if self.runs >= MOST_RUNS => fail(&format!("the turn took over {MOST_RUNS} steps")),
            // A restart of the server leaves `paused`, or `error` without an event.
            _ => Step::Run,
        }
    }

    /// Records that a request to run was sent, and may have arrived.
    pub fn asked_to_run(&mut self, now: Instant) {
        (self.asked_to_run_at, self.error, self.under_way) = (Some(now), None, true);
    }

    /// Records that the server accepted a request to run.
    pub fn ran(&mut self) {
        self.fruitless_runs += 1;
        self.runs += 1;
    }

    pub fn refused_pending(&mut self) {
        self.forbidden_pending = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Polls with an unchanging status, and returns the first step other than `Wait`.
    fn settle(turn: &mut Turn, status: &str, now: Instant) -> Step {
        (0..10)
            .map(|_| turn.next(status, now))
            .find(|step| *step != Step::Wait)
            .unwrap_or(Step::Wait)
    }

    fn quota() -> Failure {
        Failure::new(FailureClass::Quota, "no more")
    }

    #[test]
    fn an_old_status_is_not_believed() {
        let now = Instant::now();
        for status in ["idle", "finished", "error", "stuck", "paused"] {
            let mut turn = Turn::new(false);
            assert_eq!(settle(&mut turn, status, now), Step::Run, "{status}");
            turn.asked_to_run(now);
            assert_eq!(settle(&mut turn, status, now), Step::Wait, "{status}");
            assert_eq!(settle(&mut turn, status, now + SETTLING), Step::Run, "{status}");
        }
    }

    #[test]
    fn only_a_new_error_fails_the_turn() {
        let (mut turn, now) = (Turn::new(false), Instant::now());
        turn.on_event(Event::Error(quota()));
        assert_eq!(settle(&mut turn, "error", now), Step::Run);
        turn.asked_to_run(now);
        turn.on_event(Event::Error(quota()));
        assert_eq!(settle(&mut turn, "error", now), Step::Fail(quota()));
    }

    #[test]
    fn the_answer_to_somebody_elses_later_message_is_not_ours() {
        let mut turn = Turn::new(false);
        for event in [Event::Answer("ours".into()), Event::UserMessage, Event::Answer("no".into())]
        {
            turn.on_event(event);
        }
        assert_eq!(settle(&mut turn, "finished", Instant::now()), Step::Done("ours".into()));
    }

    #[test]
    fn no_request_to_run_approves_a_forbidden_action() {
        for status in ["waiting_for_confirmation", "paused", "error", "idle"] {
            let mut turn = Turn::new(true);
            turn.on_event(Event::Action { line: Line::Command("rm a".into()), reads_only: false });
            turn.on_event(Event::Action { line: Line::Command("ls".into()), reads_only: true });
            assert_eq!(settle(&mut turn, status, Instant::now()), Step::RefusePending, "{status}");
        }
    }

    #[test]
    fn a_conversation_that_never_runs_is_given_up() {
        let mut turn = Turn::new(false);
        (0..MOST_FRUITLESS_RUNS).for_each(|_| turn.ran());
        assert!(matches!(settle(&mut turn, "idle", Instant::now()), Step::Fail(_)));
    }
}
