//! Where a commit or a line came from.

use assize_engine::view::{Approval, CastVote, CheckResult, Contributor, Origin};
use assize_projections::account::ModelSource;

use super::{DIM, YELLOW, clock, fields, hanging, one_line, paint, section, state};

const LINE_LIMIT: usize = 200;
/// Of a ticket's body. `show` has all of it.
const MOST_LINES: usize = 12;

pub fn origin(it: &Origin) -> String {
    let line = it.line.as_ref();
    let renamed = line.filter(|line| {
        !line.original_path.ends_with(line.path.trim_start_matches(['.', '/']))
            && !line.path.ends_with(&line.original_path)
    });
    let commit = it.id.as_ref().map(|id| {
        let by = Some(&it.author)
            .filter(|it| !it.is_empty())
            .map(|it| format!("{}, ", one_line(it, LINE_LIMIT)));
        let when =
            paint(DIM, format!("({}{})", by.unwrap_or_default(), clock(it.at_ms.unwrap_or(0))));
        format!("{} {} {when}", id.short(), one_line(&it.summary, LINE_LIMIT))
    });
    let unverified = if it.verified { String::new() } else { paint(YELLOW, " (unverified)") };
    let builders = match it.by_hand {
        true => "none of the run's agents, but a person or a command".into(),
        false => Vec::from_iter(it.builders.iter().map(contributor)).join(if line.is_some() {
            " or "
        } else {
            ", "
        }),
    };
    let mut out = fields([
        ("line", line.map(|line| one_line(&line.text, LINE_LIMIT))),
        ("then in", renamed.map(|line| line.original_path.clone())),
        ("commit", commit),
        (
            "landed as",
            it.landed.as_ref().filter(|id| Some(*id) != it.id.as_ref()).map(|id| id.short().into()),
        ),
        ("written by", (!builders.is_empty()).then(|| format!("{builders}{unverified}"))),
    ]);
    if let Some(asked) = &it.asked {
        let body = Some(asked.body.trim()).filter(|body| *body != asked.name).unwrap_or_default();
        let lines = [asked.name.as_str()].into_iter().chain(body.lines().take(MOST_LINES));
        let mut text: String = lines.map(|line| format!("  {line}\n")).collect();
        if let Some(more @ 1..) = body.lines().count().checked_sub(MOST_LINES) {
            text += &paint(DIM, format!("  and {more} more line(s), which --json has\n"));
        }
        out += &section(
            &asked.by.as_ref().map_or("asked".into(), |by| format!("asked by {by}")),
            &text,
        );
        let revisions = asked.revisions.iter().map(|it| format!("  {}\n", hanging(it, 4)));
        out += &section("sent back with", &String::from_iter(revisions));
    }
    out += &section(
        if it.verified { "votes" } else { "votes (unverified)" },
        &String::from_iter(it.votes.iter().map(vote)),
    );
    out += &section("checks", &String::from_iter(it.checks.iter().map(check)));
    let approvals = match it.approvals.is_empty() && it.landed.is_some() {
        true => "  none: its flow asked no person\n".into(),
        false => String::from_iter(it.approvals.iter().map(approval)),
    };
    out + &section("approvals", &approvals)
}

fn contributor(it: &Contributor) -> String {
    match (&it.provenance.model, it.provenance.model_source) {
        (Some(model), ModelSource::Requested) => format!("{} ({model}, as requested)", it.target),
        (Some(model), _) => format!("{} ({model})", it.target),
        (None, _) => format!("{} (model unknown)", it.target),
    }
}

fn said(reason: Option<&String>) -> String {
    reason.map(|it| format!(": {}", hanging(it, 4))).unwrap_or_default()
}

fn vote(it: &CastVote) -> String {
    let stage = it.stage.as_ref().map(|stage| format!("{stage}  ")).unwrap_or_default();
    let verdict = it.verdict.map_or("gave no verdict".into(), state);
    let stale = if it.stale { paint(DIM, " (on an earlier commit)") } else { String::new() };
    format!(
        "  {stage}{}  {verdict}{stale}{}\n",
        contributor(&it.reviewer),
        said(it.reason.as_ref())
    )
}

fn check(it: &CheckResult) -> String {
    let tree = match it.stale {
        true => paint(YELLOW, format!("on another tree, {}", it.commit.short())),
        false => "on this tree".into(),
    };
    format!(
        "  {}  {} {tree}{}\n",
        it.stage,
        state(it.verdict),
        if it.flaky { ", but flaky" } else { "" }
    )
}

fn approval(it: &Approval) -> String {
    let by = it.by.as_deref().unwrap_or("somebody");
    format!("  {}  {by} {}{}\n", paint(DIM, clock(it.at_ms)), it.what, said(it.reason.as_ref()))
}
