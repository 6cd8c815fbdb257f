//! The digest, for a terminal or as Markdown.

use assize_engine::text::list;
use assize_engine::view::{Digest, Landed, NeedsYou};
use assize_projections::board::TicketState;

use super::{BOLD, DIM, clock, elapsed, one_line, paint, spend, state};

/// How many entries of a list are printed. All that needs a person is.
const MOST_SHOWN: usize = 20;

/// How the same lines are marked up.
#[derive(Clone, Copy, PartialEq)]
pub enum Markup {
    Terminal,
    Markdown,
}

impl Markup {
    /// Somebody's text, on one line.
    fn text(self, text: &str, limit: usize) -> String {
        let line = one_line(text, limit);
        let escape = |c: char| match c {
            // A chat would notify whoever follows it.
            '@' => "@\u{200b}".into(),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' | '|' | '#' => {
                format!("\\{c}")
            }
            _ => c.to_string(),
        };
        if self == Self::Markdown { line.chars().map(escape).collect() } else { line }
    }

    fn command(self, command: &str) -> String {
        match self {
            Self::Terminal => paint(BOLD, command),
            Self::Markdown if command.contains('`') => format!("`` {command} ``"),
            Self::Markdown => format!("`{command}`"),
        }
    }

    fn item(self, head: &str, details: &[String]) -> String {
        let (first, rest) = if self == Self::Markdown { ("- ", "  - ") } else { ("  ", "      ") };
        format!(
            "{first}{head}\n{}",
            String::from_iter(details.iter().map(|it| format!("{rest}{it}\n")))
        )
    }

    fn section(self, heading: &str, total: usize, items: Vec<String>, rest: &str) -> String {
        let more = (total > items.len()).then(|| {
            self.item(&format!("and {} more: {}", total - items.len(), self.command(rest)), &[])
        });
        let body = String::from_iter(items.into_iter().chain(more));
        match self {
            _ if total == 0 => String::new(),
            Self::Terminal => super::section(&format!("{heading} ({total})"), &body),
            Self::Markdown => format!("\n**{heading} ({total})**\n\n{body}"),
        }
    }
}

pub fn digest(digest: &Digest, markup: Markup) -> String {
    let since = digest.since_ms.map_or("that event".into(), clock);
    let mut out = format!(
        "Since {since}: {} landed, {} for you, {} running, {} queued\n",
        digest.landed_total, digest.needs_you_total, digest.running, digest.queued
    );
    let all = "assize digest --json";
    let needs = digest.needs_you.iter().map(|it| needs_you(it, markup));
    out += &markup.section("Needs you", digest.needs_you_total, needs.collect(), "assize show");
    let newest = &digest.landed[digest.landed.len().saturating_sub(MOST_SHOWN)..];
    out += &markup.section(
        "Landed",
        digest.landed_total,
        newest.iter().map(|it| landed(it, markup)).collect(),
        all,
    );
    let done = digest.done.iter().take(MOST_SHOWN).map(|it| {
        let words = it
            .verdict
            .map(|it| it.to_string())
            .into_iter()
            .chain(it.last_message.as_ref().map(|it| markup.text(it, 120)));
        let words = String::from_iter(words.map(|it| format!(" · {it}")));
        markup.item(&format!("{} {}{words}", it.ticket, markup.text(&it.name, 60)), &[])
    });
    out += &markup.section("Done, with nothing to land", digest.done_total, done.collect(), all);
    let notable = digest.notable.iter().take(MOST_SHOWN).map(|it| {
        let ticket = it.ticket.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
        markup.item(&format!("{ticket}{}", markup.text(&it.message, 200)), &[])
    });
    out += &markup.section("Odd", digest.notable_total, notable.collect(), all);
    let (used, total) = (&digest.spend, &digest.spend.total);
    let cost = spend::at_least(total).unwrap_or("an unknown cost".into());
    let agents = if total.executions > 0 {
        format!(
            "Agents ran {} time(s), for {} and {cost}",
            total.executions,
            elapsed(used.agents_ms)
        )
    } else {
        "No agent ran".into()
    };
    out + &format!("\n{agents}; commands took {}.", elapsed(used.commands_ms))
}

fn needs_you(it: &NeedsYou, markup: Markup) -> String {
    let row = &it.row;
    let cause =
        row.cause.as_ref().map(|cause| markup.text(&cause.replace("\nseat ", "; seat "), 300));
    let telling = it
        .failed_lines
        .as_deref()
        .and_then(super::run::most_telling)
        .map(|line| format!("output: {}", markup.text(line, 160)));
    // An agent's question comes at the end of what it says.
    let is_news = |said: &&str| {
        // A review's cause is its report, and a `cmd` target may end on our own reply to `block`.
        let is_told = row.state == TicketState::Done || said.ends_with("lifts the block");
        !is_told && !row.cause.iter().any(|cause| cause.contains(said))
    };
    let said = it.last_message.as_deref().filter(is_news);
    let said = said.map(|said| format!("agent: {}", markup.text(&ending(said, 200), 300)));
    let commands =
        Vec::from_iter(row.next.iter().take(3).map(|next| markup.command(&next.command)));
    let commands = Some(commands.join("  or  ")).filter(|it| !it.is_empty());
    let advice =
        row.advice.as_ref().filter(|_| commands.is_none() || row.state == TicketState::Blocked);
    let behind = (!it.holds_up.is_empty()).then(|| format!("holds up {}", list(&it.holds_up, 8)));
    let details = Vec::from_iter(
        [cause, telling, said, behind, advice.map(|it| markup.text(it, 200)), commands]
            .into_iter()
            .flatten(),
    );
    let standing =
        if row.state == TicketState::Claimed { "waiting".into() } else { row.state.to_string() };
    let standing =
        if markup == Markup::Markdown { markup.text(&standing, 20) } else { state(standing) };
    markup.item(&format!("{} {} ({standing})", row.id, markup.text(&row.name, 60)), &details)
}

fn ending(text: &str, limit: usize) -> String {
    let end = assize_engine::text::tail(text, limit);
    if end.len() < text.len() { format!("…{end}") } else { end.into() }
}

fn landed(it: &Landed, markup: Markup) -> String {
    let voters = it.votes.passed + it.votes.failed;
    let facts = [
        it.by_hand.then(|| "by hand".into()),
        it.commit.as_ref().map(|commit| commit.short().to_owned()),
        it.size.as_ref().map(|it| format!("{} file(s) +{} -{}", it.files, it.added, it.removed)),
        (voters > 0).then(|| format!("{}/{voters} votes", it.votes.passed)),
        (it.repairs > 0).then(|| format!("{} repair(s)", it.repairs)),
        spend::at_least(&it.cost),
        it.reverted_by.as_ref().map(|id| format!("reverted by {id}")),
    ];
    let facts = String::from_iter(facts.into_iter().flatten().map(|fact| format!(" · {fact}")));
    let facts = if markup == Markup::Markdown { facts } else { paint(DIM, facts) };
    markup.item(&format!("{} {}{facts}", it.ticket, markup.text(&it.name, 60)), &[])
}
