//! `add` and `post`.

use std::fs::File;
use std::io;
use std::path::Path;

use assize_engine::answer::Code;
use assize_engine::config::{TICKET_LIMIT, read_text};
use serde_json::{Value, json};

use super::follow::{Voice, follow_to_the_end};
use crate::args::{Add, Post};
use crate::render::{ack, items, text};
use crate::session::{Failure, Outcome, Session};

pub fn add(session: &mut Session, mut args: Add) -> Outcome {
    if let Some(file) = &args.body_file {
        args.body = Some(read_file(file, TICKET_LIMIT)?);
    }
    let mut data = session.call("add", &args)?;
    if !args.wait {
        return announce(session, data);
    }
    let id = text(&data["ticket"]["id"]);
    if !session.json {
        announce(session, data.clone())?;
    }
    let voice = if session.json { Voice::Silent } else { Voice::Progress };
    let standing = follow_to_the_end(session, Some(id), voice)?;
    if session.json {
        data["ticket"]["state"] = json!(standing.state);
        data["ticket"]["reason"] = json!(standing.reason);
        announce(session, data)?;
    }
    standing.succeeded.then_some(()).ok_or(Failure::BadOutcome)
}

/// The text of a file, or of standard input for `-`.
pub fn read_file(path: &Path, limit: u64) -> Outcome<String> {
    let refuse = |error: &dyn ToString| {
        Code::InvalidArguments.because(format!("{}: {}", path.display(), error.to_string()))
    };
    let text = match path == Path::new("-") {
        true => read_text(io::stdin(), limit),
        false => read_text(File::open(path).map_err(|error| refuse(&error))?, limit),
    };
    Ok(text.map_err(|error| refuse(&error))?)
}

pub fn post(session: &mut Session, args: Post) -> Outcome {
    let files = args.files.iter().map(std::path::absolute).collect::<io::Result<Vec<_>>>()?;
    let files =
        serde_json::to_value(files).map_err(|error| Code::InvalidArguments.because(error))?;
    let kinds = [(args.auto, "auto"), (args.manual, "manual"), (args.hold, "hold")];
    let trigger = kinds.iter().find(|(chosen, _)| *chosen).map(|(_, kind)| json!({ "kind": kind }));
    let args =
        json!({ "files": files, "project": args.project, "flow": args.flow, "trigger": trigger });
    let data = session.call("post", args)?;
    announce(session, data)
}

fn announce(session: &Session, data: Value) -> Outcome {
    if !session.json {
        items(&data["warnings"]).for_each(|warning| session.warn(&text(warning)));
    }
    session.answer(data, ack::registered)
}
