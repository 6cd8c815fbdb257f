//! `why`, `diff`, `replay`, `races` and `log`.

use std::path::Path;

use assize_engine::answer::{Code, Rejection};
use assize_engine::daemon::{Storage, lock_state};
use assize_engine::log::{Head, LogError};
use assize_engine::view::ReplayView;
use serde_json::{Value, json};

use crate::args::{Log, Replay, Why};
use crate::render::{self, harmless, replay as show};
use crate::session::{Failure, Outcome, Session, is_worker, repo, verbatim};

pub fn why(session: &mut Session, args: Why) -> Outcome {
    let all = args.all;
    session.ask("why", args, |why| render::why::why(why, all))
}

pub fn replay(session: &mut Session, args: Replay) -> Outcome {
    if args.swap.is_some() {
        return session.ask("replay", args, show::swapped);
    }
    let data = session.call("replay", args)?;
    let replayed: ReplayView = verbatim(data.clone())?;
    session.answer(data, show::replayed)?;
    (replayed.matches_live && replayed.difference.is_none())
        .then_some(())
        .ok_or(Failure::BadOutcome)
}

pub fn log(session: &mut Session, action: Log) -> Outcome {
    if matches!(action, Log::Export { .. } | Log::Import { .. }) {
        if is_worker() {
            return Err(Code::Unauthorized.because("the log is not for a worker").into());
        }
        session.require_repository()?;
    }
    match action {
        Log::Head => session.ask("log_head", json!({}), show::head),
        Log::Verify => session.ask("log_verify", json!({}), show::verified),
        Log::Export { file } => export(session, &file),
        Log::Import { file } => import(session, &file),
    }
}

fn copied(head: Head, file: &Path) -> Value {
    json!({ "seq": head.seq, "hash": head.hash.to_string(), "file": file.to_string_lossy() })
}

fn export(session: &Session, file: &Path) -> Outcome {
    let head = Storage::of(&repo()?)?.export(file).map_err(|error| match error {
        LogError::Io(_) | LogError::NewerFormat(_) => Code::InvalidArguments.because(error),
        LogError::Database(_) => Code::StorageUnavailable.because(error),
        damage => {
            Code::Internal.because(format!("{damage}; `assize log verify` heals what it can"))
        }
    })?;
    let head = head.ok_or_else(|| {
        Code::NotFound.because("this repository has no log yet; `assize add` begins one")
    })?;
    let name = harmless(&file.to_string_lossy());
    session.answer(copied(head, file), |_: &Value| {
        format!(
            "{} events are in {name}; `assize --log {name} show` reads it anywhere\n\
             It holds the text of tickets, comments, reports and config, and the end of each process's output. \
             Share it only with those who may read that.",
            head.seq
        )
    })
}

fn import(session: &Session, file: &Path) -> Outcome {
    let repo = repo()?;
    let _lock = lock_state(&repo)?;
    let storage = Storage::of(&repo)?;
    let (head, set_aside) = storage.import(file).map_err(|error| -> Rejection {
        match error {
            LogError::NotEmpty { .. } => Code::Conflict.because(format!(
                "{error}. `assize --log FILE` reads an export without importing it; to replace \
                 this log, {}",
                storage.how_to_empty()
            )),
            LogError::Database(_) => Code::StorageUnavailable.because(error),
            _ => Code::InvalidArguments.because(format!("{error}; nothing was imported")),
        }
    })?;
    session.answer(copied(head, file), |_: &Value| {
        format!(
            "{} events were imported. Once a daemon starts, it takes up the runs that were live or \
             queued, with the commands that the log gives them.{}",
            head.seq,
            set_aside
                .map(|folder| format!("\nThis machine's old copy is now in {}", folder.display()))
                .unwrap_or_default()
        )
    })
}
