use assize_core::with_fields;

use super::*;
use crate::testing::{Repository, encodings, summarise, ticket};

const FULL: &str = "
---
Name: 2026-01-02
title: A longer name
id: WEB-7
project: web
after: [TICK-1, 2]
target: codex
model: 5.10
effort: low
flow: train
priority: -3
manual: true
identity: 0f3a
worktree: sloop/web-7
---

    indented

---
More.
";

#[test]
fn every_key_is_read_with_its_line() {
    let lines =
        [("name", 3), ("id", 5), ("project", 6), ("blocked_by", 7), ("target", 8), ("flow", 11)];
    let [target, model, effort] = ["codex", "5.10", "low"].map(|text| Some(text.into()));
    let expected = with_fields!(Submission::default(), {
        file: Some("t.md".into()),
        id: "WEB-7".parse().ok(),
        name: "2026-01-02".into(),
        body: "    indented\n\n---\nMore.\n".into(),
        project: Some("web".into()),
        blocked_by: vec!["TICK-1".into(), "2".into()],
        flow: Some("train".into()),
        agent: AgentRequest::new(target, model, effort),
        priority: -3,
        start: Start::Manual,
        lines: lines.into_iter().map(|(key, line)| (key.into(), line)).collect(),
    });
    assert_eq!(ticket(FULL), expected);
    for bytes in encodings(FULL) {
        assert_eq!(ticket(bytes), expected);
    }
}

#[test]
fn the_first_heading_stands_in_for_a_name() {
    let body = "```sh\n# a comment\n```\n#7 is related.\n## Port to C#\nSoon.\n";
    for frontmatter in ["", "---\n---\n", "---\nname:\nhold: true\n---\n"] {
        let ticket = ticket(format!("{frontmatter}{body}"));
        assert_eq!((&*ticket.name, &*ticket.body, ticket.problems), ("Port to C#", body, vec![]));
    }
}

#[test]
fn a_fence_inside_a_code_block_does_not_end_it() {
    for code in ["````md\n```\n# a comment\n````", "~~~\r\n```\r\n# a comment\r\n~~~"] {
        assert_eq!(ticket(format!("{code}\n# Port to C#\nSoon.")).name, "Port to C#");
    }
}

#[test]
fn a_heading_may_be_underlined_or_closed() {
    for body in ["Port to C#\n====\nSoon.", "# Port to C# ##\nSoon.", "#\tPort to C# \nSoon."] {
        assert_eq!(ticket(body).name, "Port to C#");
    }
}

#[test]
fn a_name_that_a_comment_cuts_short_is_a_warning() {
    let warnings = |name| ticket(format!("---\nname: {name}\n---\nDo it.")).warnings;
    assert_eq!(
        summarise(&warnings("Fix issue #12")),
        ["t.md:2: the name ends before its `#`, which starts a comment"]
    );
    assert_eq!(["'Fix issue #12'", "Fix it # required", "C# 12"].map(warnings).concat(), []);
}

#[test]
fn blockers_need_no_brackets() {
    for (value, expected) in [("", 0), ("[]", 0), ("''", 0), ("TICK-1", 1), ("A-1, A-2", 2)] {
        let ticket = ticket(format!("---\ntitle: x\nblocked_by: {value}\n---\nDo it."));
        assert_eq!((ticket.blocked_by.len(), ticket.problems), (expected, vec![]));
    }
}

#[test]
fn an_unknown_key_is_only_a_warning() {
    let ticket = ticket("---\nname: x\nblocked-by: [TICK-1]\n---\nDo it.");
    assert_eq!(ticket.problems, []);
    assert_eq!(
        ticket.warnings[0].to_string(),
        "t.md:3: unknown key `blocked-by` in the frontmatter; did you mean `blocked_by`?"
    );
}

#[test]
fn all_faults_come_at_once() {
    let ticket = ticket("---\nid: ../x\nhold: maybe\nflow: a\nFlow: b\nafter: { a: b }\n---\n \n");
    assert_eq!(
        summarise(&ticket.problems),
        [
            "t.md:1: the ticket has no name",
            "t.md:2: `id` must be a ticket id, but is `../x`",
            "t.md:3: `hold` must be a boolean, but is `maybe`",
            "t.md:5: duplicate key `flow`",
            "t.md:6: `after` must be a list, but is a mapping",
            "t.md:7: the ticket's body is empty",
        ]
    );
}

#[test]
fn what_cannot_be_read_is_one_problem() {
    let folder = Repository::empty();
    let cases = [
        (ticket("\n---\nname: x\nDo it."), "t.md:2: the frontmatter is never closed"),
        (ticket("\n---\nname: Fix: it\n---\nDo it."), "t.md:3: invalid YAML: "),
        (ticket("x".repeat((4 << 20) + 1)), "t.md:0: the file is larger than the limit of 4 MiB"),
        (read_ticket(folder.root(), "t.md"), "t.md:0: the file is not a regular file"),
        (read_ticket(&folder.root().join("gone"), "t.md"), "t.md:0: the file cannot be read: "),
    ];
    for (ticket, start) in cases {
        let faults = summarise(&ticket.problems);
        assert!(faults.len() == 1 && faults[0].starts_with(start), "{faults:?}");
    }
}
