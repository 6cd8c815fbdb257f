//! The verbs that only a worker inside a run has.

use std::path::Path;

use assize_engine::answer::Code;
use assize_engine::daemon::protocol::REPORT_LIMIT;
use assize_engine::text::json_fault;
use serde_json::{Value, json};

use super::input::read_file;
use crate::args::Verdict;
use crate::render::{self, text};
use crate::session::{Failure, Outcome, Session, is_worker};

fn as_worker(session: &mut Session) -> Outcome<&mut Session> {
    let message = "this verb is for an agent inside a run, which has ASSIZE_SOCKET and ASSIZE_TOKEN \
                   set; to look at a ticket yourself, use `assize show`";
    if is_worker() { Ok(session) } else { Err(Code::Unauthorized.because(message).into()) }
}

pub fn brief(session: &mut Session) -> Outcome {
    as_worker(session)?.ask("brief", json!({}), render::brief)
}

pub fn note(session: &mut Session, words: &[String]) -> Outcome {
    as_worker(session)?.ask("note", json!({ "text": words.join(" ") }), |_: &Value| "noted".into())
}

pub fn verdict(session: &mut Session, args: Verdict) -> Outcome {
    as_worker(session)?.ask("verdict", args, |data: &Value| {
        let report = &data["verdict"];
        format!(
            "verdict `{}` recorded for stage {}",
            text(&report["verdict"]),
            text(&report["stage"])
        )
    })
}

pub fn report(session: &mut Session, file: &Path) -> Outcome {
    let session = as_worker(session)?;
    let report: Value =
        serde_json::from_str(&read_file(file, REPORT_LIMIT as u64)?).map_err(|error| {
            let error = json_fault(&error);
            Code::InvalidArguments
                .because(format!("the report is not JSON: {error}; `assize brief` shows its shape"))
        })?;
    session.ask("report", json!({ "report": report }), |data: &Value| {
        format!("report recorded for turn {}", data["turn"])
    })
}

pub fn mcp(session: &mut Session) -> Outcome {
    as_worker(session)?;
    crate::mcp::serve()
}

/// The bridge to an OpenHands Agent Server, which says the worker verbs for its agent.
pub fn openhands(session: &mut Session, order: &str) -> Outcome {
    let client = as_worker(session)?.client()?;
    let ended_well =
        assize_engine::daemon::bridge(order, &mut |verb, args| client.call(verb, args))?;
    ended_well.then_some(()).ok_or(Failure::BadOutcome)
}
