//! `board`, `show` and `events`, and following the log as it grows.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use assize_engine::answer::Code;
use assize_engine::verbs::{BoardQuery, ShowQuery, TakesAsOf, args, decode};
use assize_engine::view::{EventsPage, EventsQuery, Moment, Standing};
use clap::Args;
use serde::Deserialize;
use serde_json::Value;

use crate::render;
use crate::session::{Failure, Outcome, Session};
use crate::verbs::AsOfFlag;

/// How many past events are shown to someone who follows the whole board.
const RECENT_EVENTS: usize = 20;

#[derive(Args)]
pub struct Board {
    #[arg(long)]
    pub project: Option<String>,
    /// The most tickets in a column [default: 12, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub when: AsOfFlag,
}

#[derive(Args, Default)]
pub struct Show {
    /// A ticket's id or name, a run, a project, or a regular expression
    #[arg(value_name = "REF")]
    pub reference: Option<String>,
    /// List at most this many tickets
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// Print events as they happen; for a ticket or run, until it settles
    #[arg(short, long, conflicts_with = "as_of")]
    pub follow: bool,
    /// With --follow, print nothing and only exit with the outcome
    #[arg(short, long, requires = "follow")]
    pub quiet: bool,
    #[command(flatten)]
    pub when: AsOfFlag,
}

#[derive(Args)]
pub struct Events {
    /// Only those of a ticket, run, project or pattern
    #[arg(value_name = "REF")]
    pub reference: Option<String>,
    /// Only those of this type; may be repeated
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    pub types: Vec<String>,
    /// Only those after this event, or from a time such as 03:20 or 15m on
    #[arg(long, value_name = "SEQ|TIME")]
    pub since: Option<Moment>,
    /// Only the last N
    #[arg(long, value_name = "N")]
    pub tail: Option<usize>,
    /// Keep printing new ones
    #[arg(short, long)]
    pub follow: bool,
}

/// Which events are printed while following.
#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    Silent,
    /// The events that a person waiting for a ticket cares about.
    Progress,
    Everything,
}

pub fn board(session: &mut Session, flags: Board) -> Outcome {
    let limit = flags.limit.or((!session.json).then_some(render::board::CARDS));
    let terminal =
        rustix::termios::tcgetwinsize(std::io::stdout()).ok().filter(|size| size.ws_col > 0);
    let width = terminal.map_or(120, |size| size.ws_col.into());
    let query = args!(BoardQuery { project: flags.project, limit }).as_of(flags.when.as_of);
    session.ask(&query, |dated| render::board::board(&dated.reply, width))
}

pub fn show(session: &mut Session, flags: Show) -> Outcome {
    let Show { reference, limit, follow, quiet, when } = flags;
    if !follow {
        let query = args!(ShowQuery { reference, limit: limit.map(Into::into) });
        return session.ask(&query.as_of(when.as_of), |dated| render::shown(&dated.reply));
    }
    match quiet {
        true => outcome(follow_to_the_end(session, reference, Voice::Silent)?),
        false => watch(session, reference, None),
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

/// Follows a ticket or a run until it has settled. With any other scope, this never returns.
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
    if session.call(&peek)?.verbatim()?.subject.is_none() {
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

pub fn events(session: &mut Session, flags: Events) -> Outcome {
    let Events { reference: scope, types, since, tail, follow } = flags;
    let mut query = EventsQuery { scope, types, since, tail, ..EventsQuery::default() };
    while !next_page(session, &mut query, Voice::Everything)?.complete || follow {}
    Ok(())
}

/// A page's events with all their fields, including the names that sloop's clients read.
#[derive(Deserialize)]
struct EventsAsSent {
    events: Vec<Value>,
}

/// Fetches and prints a page, and moves `query` on to the next.
fn next_page(session: &mut Session, query: &mut EventsQuery, voice: Voice) -> Outcome<EventsPage> {
    if query.wait_ms.is_some() {
        session.require_repository()?;
    }
    let received = session.call(&*query)?;
    session.never_start_daemon();
    if session.json && voice != Voice::Silent {
        let EventsAsSent { events } = decode(received.data().clone())?;
        events.iter().try_for_each(|event| session.print_json(event))?;
    }
    let page = if session.json { received.verbatim()? } else { received.harmless()? };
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
