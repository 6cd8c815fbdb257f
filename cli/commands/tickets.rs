//! Verbs that make and change tickets.

use std::io;
use std::path::Path;

use assize_engine::answer::Code;
use assize_engine::config::TICKET_LIMIT;
use assize_projections::event::Place;
use serde::Serialize;
use serde_json::{Value, json};

use super::follow::{Voice, follow_to_the_end};
use super::input::read_file;
use super::setup;
use crate::args::{Add, Comment, Edit, Fields, Post, Remove, Review, Run};
use crate::render::{ack, items, text};
use crate::session::{Failure, Outcome, Session, repo};

pub fn add(session: &mut Session, mut args: Add) -> Outcome {
    read_body(&mut args.fields)?;
    if let Some(Place::Folder(path)) = args.workspace.as_deref().map(Place::named) {
        args.workspace = Some(std::path::absolute(path)?.to_string_lossy().into());
    }
    let data = match session.call("add", &args) {
        Err(failure) if setup::lacks_config(&failure) => {
            setup::offer_init(session, args.init)?;
            session.call("add", &args)?
        }
        answer => answer?,
    };
    see_through(session, data, args.wait)
}

pub fn review(session: &mut Session, args: &Review) -> Outcome {
    // The top of the checkout that the user is in, which may be a linked worktree.
    let (here, mut request) = (std::env::current_dir()?, json!(args));
    request["directory"] =
        json!(here.ancestors().find(|it| it.join(".git").exists()).and_then(Path::to_str));
    let data = session.call("review", request)?;
    let id = text(&data["ticket"]["id"]);
    let outcome = see_through(session, data, args.wait);
    if args.wait && !session.json && matches!(outcome, Ok(()) | Err(Failure::BadOutcome)) {
        let mut shown = session.call("show", json!({ "ref": id }))?;
        session.answer(shown["value"].take(), crate::render::ticket::findings)?;
    }
    outcome
}

/// Announces a new ticket and, with `wait`, follows it to its end.
fn see_through(session: &mut Session, mut data: Value, wait: bool) -> Outcome {
    if !wait {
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
        data["ticket"]["cause"] = json!(standing.cause);
        data["ticket"]["advice"] = json!(standing.advice);
        data["ticket"]["next"] = json!(standing.next);
        announce(session, data)?;
    }
    standing.succeeded.then_some(()).ok_or(Failure::BadOutcome)
}

fn read_body(fields: &mut Fields) -> Outcome {
    if let Some(file) = &fields.body_file {
        fields.body = Some(read_file(file, TICKET_LIMIT)?);
    }
    Ok(())
}

pub fn post(session: &mut Session, args: Post) -> Outcome {
    let files = args.files.iter().map(std::path::absolute).collect::<io::Result<Vec<_>>>()?;
    let files =
        serde_json::to_value(files).map_err(|error| Code::InvalidArguments.because(error))?;
    let kinds = [(args.auto, "auto"), (args.manual, "manual"), (args.hold, "hold")];
    let trigger = kinds.iter().find(|(chosen, _)| *chosen).map(|(_, kind)| json!({ "kind": kind }));
    let trigger = trigger.or(args.at.map(|time| json!({ "kind": "at", "time": time })));
    let args =
        json!({ "files": files, "project": args.project, "flow": args.flow, "trigger": trigger });
    change(session, "post", args)
}

pub fn edit(session: &mut Session, mut args: Edit) -> Outcome {
    read_body(&mut args.fields)?;
    change(session, "edit", args)
}

/// Sends a verb that registers or updates tickets.
pub fn change(session: &mut Session, verb: &str, args: impl Serialize) -> Outcome {
    let data = session.call(verb, args)?;
    announce(session, data)
}

pub fn run(session: &mut Session, args: Run) -> Outcome {
    let trigger = match (args.at, args.every, args.overnight) {
        (Some(time), ..) => json!({ "kind": "at", "local_time": time }),
        (_, Some(ms), _) => json!({ "kind": "every", "interval_ms": ms }),
        (.., overnight) => json!({ "kind": if overnight { "overnight" } else { "now" } }),
    };
    session.ask("run", json!({ "ticket": args.ticket, "project": args.project, "only": args.only, "trigger": trigger }), ack::queued)
}

pub fn comment(session: &mut Session, args: Comment) -> Outcome {
    let (ticket, body) = match args.text {
        Some(body) => (Some(args.first), body),
        None => (None, args.first),
    };
    session.ask(
        "comment",
        json!({ "ticket": ticket, "text": body, "as": args.author }),
        |data: &Value| format!("commented on {}", text(&data["ticket"])),
    )
}

pub fn remove(session: &mut Session, args: Remove) -> Outcome {
    let mut data = session.call("remove", &args)?;
    let root = repo()?.root;
    let file = data["file"]
        .as_str()
        .map(|file| root.join(file))
        .filter(|file| args.force && file.is_file());
    data["file_deleted"] = file.map(std::fs::remove_file).transpose()?.is_some().into();
    session.answer(data, |data: &Value| {
        let deleted = if data["file_deleted"] == true {
            format!(", and {} is deleted", text(&data["file"]))
        } else {
            String::new()
        };
        ack::moved(data) + &deleted
    })
}

fn announce(session: &Session, data: Value) -> Outcome {
    if !session.json {
        items(&data["warnings"]).for_each(|warning| session.warn(&text(warning)));
    }
    session.answer(data, ack::registered)
}
