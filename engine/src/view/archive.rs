//! Reading a log that nobody writes, such as an export, with no daemon and no repository.

use std::path::Path;

use assize_projections::State;
use serde_json::{Value, json};

use super::{AsOf, Reader, VERBS};
use crate::answer::{Answer, Code, Rejection};
use crate::log::{self, FileLog, Log};
use crate::site::Site;

/// It answers as its daemon would have at its last event.
pub struct Archive {
    site: Site,
    log: Box<dyn Log>,
    state: State,
}

impl Archive {
    /// Verifies and folds the export at `path`.
    pub fn open(path: &Path) -> Result<Self, Rejection> {
        let unreadable = |error| {
            Code::InvalidArguments
                .because(format!("{error}; `assize log export FILE` writes one that can be read"))
        };
        Self::of(Box::new(FileLog::open(path).map_err(unreadable)?), path)
    }

    /// `path` is what messages call it.
    pub fn of(log: Box<dyn Log>, path: &Path) -> Result<Self, Rejection> {
        let state = log::catch_up(&*log, log.load_snapshot().unwrap_or_default())?;
        Ok(Self { site: Site::of_export(path), log, state })
    }

    /// Answers a verb that only reads. `verb` and `args` are those of the socket.
    pub fn answer(&self, verb: &str, args: Value) -> Answer {
        if verb == "log_verify" {
            let head = self.log.head();
            return Ok(json!({ "seq": head.seq, "hash": head.hash.to_string(), "healed": [] }));
        }
        if !VERBS.contains(&verb) {
            let verb = verb.replace('_', " ");
            return Err(super::usage(format!(
                "`{verb}` needs a daemon, and --log only reads a file"
            )));
        }
        let reader = Reader {
            now_ms: self.state.now_ms,
            ..Reader::new(&self.site, &*self.log, &self.state)
        };
        let mut data = reader.answer(verb, args)?;
        if let Some(fields) =
            data.as_object_mut().filter(|_| super::verbs::TRAVELLERS.contains(&verb))
        {
            fields
                .entry("as_of")
                .or_insert(json!(AsOf { seq: self.state.seq, at_ms: self.state.now_ms }));
        }
        Ok(data)
    }
}
