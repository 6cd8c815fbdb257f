//! The engine inside a program of your own: a durable board, with no daemon and no git.

use std::error::Error;
use std::fs;
use std::sync::Arc;

use assize_engine::answer::{Answer, Code};
use assize_engine::config;
use assize_engine::decide::{next_deadline, wanted};
use assize_engine::input::{Caller, Command, Input, Observation, Start, Stimulus, Submission};
use assize_engine::journal::Journal;
use assize_engine::log::DiskLog;
use assize_engine::view::Archive;
use assize_projections::Json;
use assize_projections::ids::LogId;
use serde_json::json;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// The rules read no clock, so the time is whatever this program says.
struct Board {
    journal: Journal,
    now_ms: u64,
}

impl Board {
    /// Returns once the events are on disk. Only a command has an answer.
    fn submit(&mut self, stimulus: Stimulus) -> Result<Option<Answer>> {
        Ok(self.journal.submit(&[Input { at_ms: self.now_ms, stimulus }])?.pop().flatten())
    }

    fn command(&mut self, command: Command) -> Result<Answer> {
        Ok(self.submit(Stimulus::command(Caller::Operator, command))?.ok_or("no answer")?)
    }

    fn claim(&mut self, worker: &str) -> Result<Answer> {
        self.command(Command::parse(
            "claim",
            json!({ "ticket": "TICK-1", "as": worker, "ttl": "15m" }),
        )?)
    }
}

fn main() -> Result {
    let directory = tempfile::tempdir()?;
    let journal = Journal::open(Arc::new(DiskLog::open(directory.path())?), "example")?;
    let mut board = Board { journal, now_ms: 1_800_000_000_000 };

    // A log begins with its id and a config. An empty file gives the defaults.
    fs::create_dir_all(directory.path().join(".agents/assize"))?;
    fs::write(directory.path().join(".agents/assize/config.yaml"), "")?;
    let config =
        config::load(directory.path()).config.map_err(|problems| problems[0].to_string())?;
    let begun = Observation::DaemonStarted { log_id: LogId::new("example"), branch: "main".into() };
    for observation in [begun, Observation::ConfigRead(Json::new(config))] {
        board.submit(Stimulus::Observation(observation))?;
    }
    let mut ticket = Submission::default();
    (ticket.name, ticket.start) = ("Rotate the keys".into(), Start::Manual);
    board.command(Command::Add { ticket: Box::new(ticket) })??;

    // Of two workers, one wins. The loser's refusal is an event too.
    board.claim("east")??;
    assert_eq!(board.claim("west")?.unwrap_err().code, Code::Conflict);

    // A host carries out the effects that the state wants, and wakes at its deadline. An outside
    // worker needs no effect, but its lease runs out.
    assert_eq!(wanted(board.journal.state(), "example"), []);
    board.now_ms = next_deadline(board.journal.state()).ok_or("no lease")?;
    board.submit(Stimulus::Deadline)?;
    board.claim("west")??;
    board.command(Command::parse(
        "complete",
        json!({ "run": "TICK-1-r2", "summary": "Rotated" }),
    )?)??;
    drop(board);

    // The log is all that there is, and answers every verb that reads.
    let archive = Archive::of(Box::new(DiskLog::open(directory.path())?), directory.path())?;
    for event in archive.answer("events", json!({}))?["events"].as_array().ok_or("no events")? {
        println!("{} {}", event["seq"], event["type"]);
    }
    assert_eq!(archive.answer("show", json!({ "ref": "TICK-1" }))?["value"]["state"], "done");
    Ok(())
}
