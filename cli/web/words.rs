//! Adds to an answer what the terminal would print for it, so that the page says the same.

use anstream::adapter::strip_str;
use assize_engine::answer::{Answer, Rejection};
use assize_engine::verbs::{
    EventsQuery, LogsQuery, OverviewQuery, ReplayQuery, Replayed, ShowQuery, Verb, WhyQuery,
};
use assize_engine::view::{EventView, Link, LogsPage, Shown, TicketView};
use serde_json::{Value, json};

use super::markdown;
use crate::received::overlay;
use crate::render::logs::{Line, Lines};
use crate::render::{BOLD, DIM, RED, event, make_harmless, why};

pub fn add(verb: &str, mut data: Value, read_only: bool) -> Answer {
    if verb == LogsQuery::NAME {
        return Ok(output(LogsQuery::read_reply(data)?));
    }
    make_harmless(&mut data);
    let additions = additions(verb, &data, read_only)?;
    overlay(&mut data, additions);
    Ok(data)
}

/// The fields to add, in the shape of the reply that gains them.
fn additions(verb: &str, data: &Value, read_only: bool) -> Result<Value, Rejection> {
    Ok(match verb {
        OverviewQuery::NAME => json!({ "read_only": read_only }),
        EventsQuery::NAME => {
            json!({ "events": events(&EventsQuery::read_reply(data.clone())?.events) })
        }
        ReplayQuery::NAME if let Replayed::Swapped(it) = ReplayQuery::read_reply(data.clone())? => {
            json!({ "recorded": events(&it.recorded), "swapped": events(&it.swapped) })
        }
        WhyQuery::NAME => {
            let chain = WhyQuery::read_reply(data.clone())?.chain;
            json!({ "chain": Value::from_iter(chain.iter().map(link)) })
        }
        ShowQuery::NAME
            if let Shown::Ticket { value } = ShowQuery::read_reply(data.clone())?.shown =>
        {
            json!({ "value": ticket(&value) })
        }
        _ => json!({}),
    })
}

fn events(views: &[EventView]) -> Value {
    views.iter().map(describe).collect()
}

fn describe(view: &EventView) -> Value {
    let text = strip_str(&event::describe(view)).to_string();
    json!({ "text": text, "is_news": event::progress(view).is_some() })
}

fn link(link: &Link) -> Value {
    let mut words = json!({ "evidence": events(&link.evidence), "source": why::source(link) });
    overlay(&mut words, describe(&link.event));
    words
}

fn ticket(view: &TicketView) -> Value {
    let comments = view.comments.iter().map(|it| json!({ "markdown": markdown::pieces(&it.body) }));
    json!({ "markdown": markdown::pieces(&view.body), "comments": Value::from_iter(comments) })
}

/// The page gets a run's output only as lines, without the entries that they were made from.
fn output(page: LogsPage) -> Value {
    let lines = Vec::from_iter(Lines::new(false).tell(&page, true).into_iter().map(line));
    let LogsPage { next_cursor, elided, terminal, node, elsewhere, .. } = page;
    json!({
        "lines": lines, "next_cursor": next_cursor, "elided": elided, "terminal": terminal,
        "elsewhere": node.filter(|_| elsewhere),
    })
}

fn line(line: Line) -> Value {
    let tones = [(BOLD, "command"), (DIM, "aside"), (RED, "error")];
    let tone =
        tones.iter().find(|(style, _)| *style == line.style).map_or("plain", |(_, tone)| tone);
    json!({ "origin": line.origin, "tone": tone, "text": line.text })
}
