//! Processes' output, a line at a time, each labelled with who printed it.

use std::collections::BTreeMap;

use assize_engine::view::{LogEntry, LogsPage};

use assize_projections::ids::Role;

use super::{DIM, harmless, label, paint};

/// A line that never ends is printed in pieces of about this size.
const LONGEST_LINE: usize = 64 << 10;

/// Pieces of output end anywhere, so each source's unfinished line is held until its end comes.
#[derive(Default)]
pub struct Lines {
    unfinished: BTreeMap<(String, String), String>,
}

impl Lines {
    /// `only` says that no other page is printed.
    pub fn page(&mut self, page: &LogsPage, last: bool, only: bool) -> String {
        let mut out = String::new();
        if page.elided > 0 {
            let (shown, all) = (page.entries.len(), page.entries.len() + page.elided);
            let notice =
                format!("showing the last {shown} of {all} entries; --tail N or --follow for more");
            out += &(paint(DIM, notice) + "\n");
        } else if page.entries.is_empty() && only {
            out += &paint(DIM, format!("no output from {}", page.id));
        }
        for entry in &page.entries {
            let origin = origin(entry);
            let held = self.unfinished.entry((origin.clone(), entry.stream.clone())).or_default();
            held.push_str(&entry.text);
            let whole = held.rfind('\n').map_or(0, |end| end + 1);
            let rest =
                held.split_off(if held.len() - whole > LONGEST_LINE { held.len() } else { whole });
            out += &labelled(&origin, &std::mem::replace(held, rest));
        }
        if last {
            out.extend(self.unfinished.iter().map(|((origin, _), text)| labelled(origin, text)));
        }
        out
    }
}

fn origin(entry: &LogEntry) -> String {
    let stage = label(&entry.stage, entry.attempt);
    match (entry.execution.role, entry.target.as_deref().unwrap_or("setup")) {
        (Role::Seat(seat) | Role::SeatSetup(seat), target) => {
            format!("[{stage} seat {seat} {target}]")
        }
        (Role::Turn(turn), target) => format!("[{stage} turn {turn} {target}]"),
        (Role::Judge(turn), target) => format!("[{stage} judge {turn} {target}]"),
        _ => format!("[{}:{stage}]", entry.source),
    }
}

/// Colours are dropped, since spelling them out would bury the text.
fn labelled(origin: &str, text: &str) -> String {
    let origin = paint(DIM, harmless(origin));
    let plain = |line| harmless(&anstream::adapter::strip_str(line).to_string());
    text.lines().map(|line| format!("{origin} {}\n", plain(line))).collect()
}
