//! `logs`.

use std::time::Duration;

use assize_engine::view::{LogsPage, LogsQuery};

use crate::args::Logs;
use crate::render::logs::Lines;
use crate::session::{Outcome, Session, verbatim};

const DEFAULT_TAIL: u16 = 64;
const POLL: Duration = Duration::from_millis(200);

pub fn logs(session: &mut Session, args: Logs) -> Outcome {
    let tail = args.tail.or((!args.follow).then_some(DEFAULT_TAIL)).map(usize::from);
    let mut query = LogsQuery { run: args.run, stage: args.stage, tail, after: None };
    let mut lines = Lines::new(args.raw);
    loop {
        let data = session.call("logs", &query)?;
        let page: LogsPage = verbatim(data.clone())?;
        let last = !args.follow || (page.complete && page.terminal);
        if !session.json {
            session.print(&lines.page(&page, last, query.after.is_none() && last))?;
        } else if last || !page.entries.is_empty() {
            session.answer(data, |_: &()| String::new())?;
        }
        if last {
            return Ok(());
        }
        if page.complete {
            std::thread::sleep(POLL);
        }
        session.never_start_daemon();
        (query.run, query.tail, query.after) = (page.id.to_string(), None, Some(page.next_cursor));
    }
}
