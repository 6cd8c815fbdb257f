//! `board`, `show` and `events`, and following the log as it grows.

use std::time::{Duration, Instant};

use assize_engine::answer::Code;
use assize_engine::view::{EventsPage, EventsQuery, Shown, Standing};
use serde_json::Value;

use crate::args::{Board, Events, Show};
use crate::render::{self, items};
use crate::session::{Failure, Outcome, Session, typed, verbatim};

/// What a follower of everything is shown of the past.
const RECENT_EVENTS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    Silent,
    /// The events that a person waiting for a ticket cares about.
    Progress,
    Everything,
}

pub fn board(session: &mut Session, mut args: Board) -> Outcome {
    args.limit = args.limit.or((!session.json).then_some(render::board::CARDS));
    let terminal =
        rustix::termios::tcgetwinsize(std::io::stdout()).ok().filter(|size| size.ws_col > 0);
    let width = terminal.map_or(120, |size| size.ws_col.into());
    session.ask("board", args, |board| render::board::board(board, width))
}

pub fn show(session: &mut Session, args: Show) -> Outcome {
    if !args.follow {
        let data = session.call("show", &args)?;
        let root = render::harmless(&render::text(&data["repository_root"]));
        return session.answer(data, |shown: &Shown| render::shown(shown, &root));
    }
    match args.quiet {
        true => outcome(follow_to_the_end(session, args.reference, Voice::Silent)?),
        false => watch(session, args.reference, None),
    }
}

pub fn watch(session: &mut Session, scope: Option<String>, tail: Option<usize>) -> Outcome {
    let voice = if session.json { Voice::Everything } else { Voice::Progress };
    outcome(follow(session, EventsQuery { scope, tail, ..EventsQuery::default() }, voice, None)?)
}

pub fn wait(session: &mut Session, run: String, timeout_s: u64) -> Outcome {
    let query = EventsQuery { scope: Some(run), ..EventsQuery::default() };
    let deadline = Instant::now().checked_add(Duration::from_secs(timeout_s));
    outcome(follow(session, query, Voice::Silent, deadline)?)
}

pub fn list() -> Outcome {
    let message = "there is no verb `list`; use `assize board`, or `assize show PATTERN`";
    Err(Failure::Usage(Code::InvalidArguments.because(message)))
}

fn outcome(standing: Standing) -> Outcome {
    standing.succeeded.then_some(()).ok_or(Failure::BadOutcome)
}

/// Returns only if `scope` is a ticket or a run, once that has settled.
pub fn follow_to_the_end(
    session: &mut Session,
    scope: Option<String>,
    voice: Voice,
) -> Outcome<Standing> {
    follow(session, EventsQuery { scope, ..EventsQuery::default() }, voice, None)
}

fn follow(
    session: &mut Session,
    mut query: EventsQuery,
    voice: Voice,
    deadline: Option<Instant>,
) -> Outcome<Standing> {
    let peek = EventsQuery { tail: Some(0), ..query.clone() };
    if verbatim::<EventsPage>(session.call("events", peek)?)?.subject.is_none() {
        if let Some(scope) = query.scope.as_ref().filter(|_| voice == Voice::Silent) {
            let message =
                format!("`{scope}` is no ticket or run, so there is no outcome to wait for");
            return Err(Code::NotFound.because(message).into());
        }
        query.tail.get_or_insert(RECENT_EVENTS);
    }
    let mut last_said = None;
    loop {
        let page = next_page(session, &mut query, voice)?;
        let Some(standing) = page.subject.filter(|_| page.complete) else { continue };
        let has_result = standing.state == "done";
        if voice == Voice::Progress && standing.settled && (has_result || !standing.succeeded) {
            session.print(&render::ack::where_to_look(&standing, has_result))?;
        }
        let worth_saying = standing.settled || (standing.waiting && standing.reason != last_said);
        if voice == Voice::Progress && worth_saying {
            session.print(&render::standing(&standing))?;
        }
        if standing.settled {
            return Ok(standing);
        }
        if let Some(left) = deadline.map(|it| it.saturating_duration_since(Instant::now())) {
            if left.is_zero() {
                let message =
                    format!("{} is still {}, and the time is up", standing.id, standing.state);
                return Err(Failure::Usage(Code::InvalidArguments.because(message)));
            }
            query.wait_ms = Some(left.as_millis().min(EventsQuery::POLL_MS.into()) as u64);
        }
        last_said = standing.reason;
    }
}

pub fn events(session: &mut Session, args: Events) -> Outcome {
    let Events { reference: scope, types, since, tail, follow } = args;
    let mut query = EventsQuery { scope, types, since, tail, ..EventsQuery::default() };
    while !next_page(session, &mut query, Voice::Everything)?.complete || follow {}
    Ok(())
}

/// Fetches and prints a page, and moves `query` on to the next.
fn next_page(session: &mut Session, query: &mut EventsQuery, voice: Voice) -> Outcome<EventsPage> {
    if query.wait_ms.is_some() {
        session.require_repository()?;
    }
    let data: Value = session.call("events", &*query)?;
    session.never_start_daemon();
    if session.json && voice != Voice::Silent {
        items(&data["events"]).try_for_each(|event| session.print_json(event))?;
    }
    let page: EventsPage = if session.json { verbatim(data)? } else { typed(data)? };
    if !session.json {
        let lines = page.events.iter().filter_map(|event| match voice {
            Voice::Silent => None,
            Voice::Progress => render::event::progress(event),
            Voice::Everything => Some(render::event::line(event)),
        });
        session.print(&lines.collect::<Vec<_>>().join("\n"))?;
    }
    query.move_past(&page);
    Ok(page)
}
