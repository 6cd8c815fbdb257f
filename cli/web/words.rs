//! Adds to an answer what the terminal would print for it, so that the page says the same.

use anstream::adapter::strip_str;
use assize_engine::answer::Answer;
use assize_engine::view::{EventView, Link, LogsPage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{internal, markdown};
use crate::render::logs::{Line, Lines};
use crate::render::{BOLD, DIM, RED, event, make_harmless, why};

pub fn add(verb: &str, mut data: Value, read_only: bool) -> Answer {
    if verb == "logs" {
        let page = LogsPage::deserialize(data).map_err(internal)?;
        let lines = Vec::from_iter(Lines::new(false).tell(&page, true).into_iter().map(line));
        let LogsPage { next_cursor, elided, terminal, node, elsewhere, .. } = page;
        return Ok(json!({
            "lines": lines, "next_cursor": next_cursor, "elided": elided, "terminal": terminal,
            "elsewhere": node.filter(|_| elsewhere),
        }));
    }
    make_harmless(&mut data);
    match verb {
        "overview" => data["read_only"] = read_only.into(),
        "events" => each(&mut data, "events").for_each(describe),
        "replay" => {
            ["recorded", "swapped"].iter().for_each(|it| each(&mut data, it).for_each(describe))
        }
        "why" => each(&mut data, "chain").for_each(explain),
        "show" if data["kind"] == "ticket" => {
            read_markdown(&mut data["value"]);
            each(&mut data["value"], "comments").for_each(read_markdown);
        }
        _ => {}
    }
    Ok(data)
}

fn each<'a>(data: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    data.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}

fn describe(view: &mut Value) {
    if let Ok(read) = EventView::deserialize(&*view) {
        view["text"] = strip_str(&event::describe(&read)).to_string().into();
        view["is_news"] = event::progress(&read).is_some().into();
    }
}

fn explain(link: &mut Value) {
    describe(link);
    each(link, "evidence").for_each(describe);
    if let Ok(read) = Link::deserialize(&*link) {
        link["source"] = why::source(&read).into();
    }
}

fn read_markdown(written: &mut Value) {
    written["markdown"] = json!(markdown::pieces(written["body"].as_str().unwrap_or_default()));
}

fn line(line: Line) -> Value {
    let tones = [(BOLD, "command"), (DIM, "aside"), (RED, "error")];
    let tone =
        tones.iter().find(|(style, _)| *style == line.style).map_or("plain", |(_, tone)| tone);
    json!({ "origin": line.origin, "tone": tone, "text": line.text })
}
