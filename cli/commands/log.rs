//! `replay` and `log`.

use std::path::{Path, PathBuf};

use assize_engine::answer::{Code, Rejection};
use assize_engine::daemon::{Storage, lock_state};
use assize_engine::log::{Head, LogError};
use assize_engine::verbs::{LogHeadQuery, LogVerifyArgs, ReplayQuery, Replayed, args};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::render::{harmless, replay as show};
use crate::session::{Failure, Outcome, Session, is_worker, repo};

#[derive(Args)]
pub struct Replay {
    /// Also decide every input again, and exit 1 at the first difference
    #[arg(long)]
    pub check: bool,
    /// Decide again with the inputs behind two events exchanged; this writes and starts nothing
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with = "check", action = clap::ArgAction::Set)]
    pub swap: Option<Vec<u64>>,
}

#[derive(Subcommand)]
pub enum Log {
    /// Print the last event's number, the hash of the log and the hash of the state
    Head,
    /// Read both copies in full, and heal what can be healed
    Verify,
    /// Copy the log to one file; it holds the text of tickets and the end of agents' output
    Export { file: PathBuf },
    /// Make an export this repository's log, which must be empty
    Import { file: PathBuf },
}

pub fn replay(session: &mut Session, Replay { check, swap }: Replay) -> Outcome {
    let swap = swap.and_then(|pair| pair.try_into().ok());
    let replayed = session.call(&args!(ReplayQuery { check, swap }))?;
    let is_bad = matches!(
        replayed.verbatim()?,
        Replayed::Folded(view) if !view.matches_live || view.difference.is_some()
    );
    session.answer(replayed, |replayed| match replayed {
        Replayed::Folded(view) => show::replayed(view),
        Replayed::Swapped(view) => show::swapped(view),
        _ => String::new(),
    })?;
    if is_bad { Err(Failure::BadOutcome) } else { Ok(()) }
}

pub fn log(session: &mut Session, action: Log) -> Outcome {
    if matches!(action, Log::Export { .. } | Log::Import { .. }) {
        if is_worker() {
            return Err(Code::Unauthorized.because("the log is not for a worker").into());
        }
        session.require_repository()?;
    }
    match action {
        Log::Head => session.ask(&LogHeadQuery::default(), show::head),
        Log::Verify => session.ask(&LogVerifyArgs::default(), show::verified),
        Log::Export { file } => export(session, &file),
        Log::Import { file } => import(session, &file),
    }
}

fn copied(head: Head, file: &Path) -> Value {
    json!({ "seq": head.seq, "hash": head.hash.to_string(), "file": file.to_string_lossy() })
}

fn export(session: &Session, file: &Path) -> Outcome {
    if let Some(folder) = file.parent().filter(|it| *it != Path::new("") && !it.is_dir()) {
        let message = format!("there is no folder {}; create it first", folder.display());
        return Err(Code::InvalidArguments.because(message).into());
    }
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
    let text = format!(
        "{} events are in {name}; `assize --log {name} show` reads it anywhere\n\
             It holds the text of tickets, comments, reports and config, and the end of each process's output. \
             Share it only with those who may read that.",
        head.seq
    );
    session.conclude(&copied(head, file), &text)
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
    let text = format!(
        "{} events were imported. Once a daemon starts, it takes up the runs that were live or \
             queued, with the commands that the log gives them.{}",
        head.seq,
        set_aside
            .map(|folder| format!("\nThis machine's old copy is now in {}", folder.display()))
            .unwrap_or_default()
    );
    session.conclude(&copied(head, file), &text)
}
