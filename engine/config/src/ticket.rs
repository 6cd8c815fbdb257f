//! Ticket files. The board, not this module, checks that the things a ticket names exist.

use std::path::Path;

use assize_core::decide::MOST_TURNS;
use assize_core::input::{Start, Submission};
use assize_core::with_fields;
use assize_projections::event::{Place, TicketKind};
use assize_projections::flow::AgentRequest;
use assize_projections::ids::TicketId;

use super::decode::read_file;
use super::field::{Field, Table, read_all};
use super::report::{Report, digest};
use super::{TICKET_LIMIT, frontmatter};

const KEYS: &[&str] = &[
    "name",
    "title",
    "id",
    "project",
    "blocked_by",
    "after",
    "target",
    "model",
    "effort",
    "flow",
    "priority",
    "manual",
    "hold",
    "key",
    "kind",
    "goal",
    "max_turns",
    "ref",
    "workspace",
    // Sloop stamps these two into the files that it posts.
    "identity",
    "worktree",
];

/// Reads the ticket at `path`, which messages call `shown_as`. The result holds any problems.
pub fn read_ticket(path: &Path, shown_as: &str) -> Submission {
    let (problems, warnings) = (Report::new(shown_as), Report::new(shown_as));
    let text = read_file(path, TICKET_LIMIT).inspect_err(|error| problems.unreadable(error));
    let ticket = text.ok().and_then(|text| parse(&text, &problems, &warnings));
    with_fields!(ticket.unwrap_or_default(), {
        file: Some(shown_as.into()),
        problems: digest(problems.into_problems()),
        warnings: digest(warnings.into_problems()),
    })
}

fn parse(text: &str, problems: &Report, warnings: &Report) -> Option<Submission> {
    let document = frontmatter::split(text, problems)?;
    if document.body.is_empty() {
        let hint = "write what the agent is to do, below any frontmatter";
        problems.add(document.frontmatter_end.max(1), "the ticket's body is empty", hint);
    }
    let frontmatter = Field::root("the frontmatter", document.frontmatter.as_ref()?, problems);
    let table = frontmatter.lenient_table(KEYS, warnings)?;
    let stated_name = table.get("name").or(table.get("title"));
    let name = stated_name.map_or_else(|| document.heading().map(Into::into), Field::text);
    if stated_name.is_none() && name.is_none() {
        let hint = "add `name:` to the frontmatter, or start the body with a `# Heading`";
        problems.add(1, "the ticket has no name", hint);
    }

    if let Some(field) = stated_name.filter(|field| runs_into_a_comment(text, *field)) {
        let message = "the name ends before its `#`, which starts a comment";
        warnings.add(field.line(), message, "put quotes around the name");
    }

    let mut ticket = fields(&table);
    ticket.name = name.unwrap_or_default().trim().into();
    ticket.body = document.body.into();
    ticket.lines.extend(stated_name.map(|field| ("name".into(), field.line())));
    Some(ticket)
}

/// Whether a `#` cut the name short by accident, as in `name: Fix issue #12`. A deliberate comment
/// has a space after its `#`.
fn runs_into_a_comment(text: &str, name: Field) -> bool {
    let line = text.lines().nth(name.line() as usize - 1).unwrap_or_default();
    let after = line.split_once(&format!("{} #", name.scalar().unwrap_or_default()));
    after.is_some_and(|(_, comment)| comment.starts_with(char::is_alphanumeric))
}

fn fields(table: &Table) -> Submission {
    let text = |key| table.read(key, Field::text);
    let flag = |key| table.read(key, Field::boolean).unwrap_or(false);
    let waits = [table.get("blocked_by"), table.get("after")].into_iter().flatten();
    let located =
        ["id", "project", "flow", "target", "key", "kind", "max_turns", "ref", "workspace"]
            .map(|key| (key, table.get(key)));
    let located = located.into_iter().chain([("blocked_by", waits.clone().next())]);
    with_fields!(Submission::default(), {
        id: table.read("id", id),
        project: text("project"),
        blocked_by: waits.filter_map(parents).flatten().collect(),
        flow: text("flow"),
        agent: AgentRequest::new(text("target"), text("model"), text("effort")),
        priority: table.read("priority", |n| n.number(i32::MIN..=i32::MAX)).unwrap_or(0),
        key: text("key"),
        kind: table.read("kind", kind),
        goal: flag("goal"),
        max_turns: table.read("max_turns", |n| n.number(1..=MOST_TURNS)),
        git_ref: text("ref"),
        place: text("workspace").as_deref().map(Place::named).unwrap_or_default(),
        start: match (flag("hold"), flag("manual")) {
            (true, _) => Start::Hold,
            (false, true) => Start::Manual,
            (false, false) => Start::Auto,
        },
        lines: located.filter_map(|(key, field)| Some((key.into(), field?.line()))).collect(),
    })
}

fn id(field: Field) -> Option<TicketId> {
    let hint = "use up to 64 letters, digits, `-` or `_`, not ending like the run `-r1`";
    field.parsed("a ticket id", hint, |text| text.parse().ok())
}

fn kind(field: Field) -> Option<TicketKind> {
    field.parsed("`review` or `implementation`", "or leave it out to have it inferred", |text| {
        serde_json::from_value(text.to_lowercase().into()).ok()
    })
}

/// Reads a list of ticket ids. No id holds a comma or a space, so `TICK-1, TICK-2` is two.
fn parents(field: Field) -> Option<Vec<String>> {
    match field.scalar() {
        Some(ids) => {
            Some(ids.split([',', ' ']).filter(|id| !id.is_empty()).map(Into::into).collect())
        }
        None => {
            read_all(field.items("a ticket id", "write it like `[TICK-1, TICK-2]`")?, Field::text)
        }
    }
}

#[cfg(test)]
mod tests;
