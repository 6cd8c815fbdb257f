//! Telling a request for a verdict from a request for work, by a ticket's title and body alone.
//!
//! A review lands nothing, so taking work for a review would lose it. A ticket is therefore a
//! review only if it asks for one, wants a verdict or forbids changes, and asks for no change.

use assize_projections::event::TicketKind;

const REVIEW_VERBS: [&str; 5] = ["review", "re-review", "audit", "assess", "evaluate"];
const REVIEW_NOUNS: [&str; 4] = ["review", "re-review", "audit", "assessment"];
/// Words that may stand before the verb of a request, or before its noun.
const FILLERS: [&str; 23] = [
    "please",
    "also",
    "first",
    "finally",
    "now",
    "just",
    "you",
    "should",
    "must",
    "to",
    "a",
    "an",
    "fresh",
    "independent",
    "independently",
    "read-only",
    "readonly",
    "code",
    "security",
    "release",
    "final",
    "strict",
    "thorough",
];
const PERFORM: [&str; 5] = ["perform", "conduct", "do", "give", "provide"];
const CHANGE_VERBS: [&str; 38] = [
    "fix",
    "repair",
    "implement",
    "add",
    "create",
    "build",
    "refactor",
    "rewrite",
    "update",
    "change",
    "modify",
    "edit",
    "remove",
    "delete",
    "rename",
    "migrate",
    "address",
    "resolve",
    "apply",
    "patch",
    "open",
    "commit",
    "push",
    "merge",
    "deploy",
    "write",
    "make",
    "correct",
    "improve",
    "upgrade",
    "bump",
    "replace",
    "document",
    "teach",
    "support",
    "extend",
    "move",
    "mend",
];
/// What `write` and the like may ask for without asking for a change.
const OPINIONS: [&str; 8] =
    ["verdict", "report", "findings", "review", "summary", "sure", "no", "nothing"];
const NEGATIONS: [&str; 5] = ["not", "don't", "don’t", "never", "without"];
const EDITS: [&str; 10] = [
    "edit",
    "editing",
    "modify",
    "modifying",
    "change",
    "changing",
    "changes",
    "edits",
    "touch",
    "alter",
];

/// Enough to read any request; what follows in a longer ticket is material.
const READ_BYTES: usize = 64 << 10;

pub(crate) fn infer(title: &str, body: &str) -> TicketKind {
    let text = format!("{title}\n{}", &body[..body.floor_char_boundary(READ_BYTES)]).to_lowercase();
    let prose = text.split("```").step_by(2);
    let sentences =
        prose.flat_map(|part| part.split(['\n', ';', '!', '?']).flat_map(|line| line.split(". ")));
    let (mut asks_for_review, mut forbids_changes) =
        (false, text.contains("read-only") || text.contains("read only"));
    for sentence in sentences {
        let mut negated = false;
        for clause in clauses(sentence) {
            // "Do not edit, commit or push" forbids all three; "..., but fix it" does not.
            negated &= !matches!(clause.first(), Some(&("but" | "then" | "instead")));
            let words = request(&clause);
            if !negated && asks_for_change(words) {
                return TicketKind::Implementation;
            }
            asks_for_review |= !negated && asks_for_a_review(words);
            negated |= clause.iter().any(|word| NEGATIONS.contains(word));
            let refusal = negated || clause.contains(&"no") || clause.contains(&"nothing");
            forbids_changes |= refusal && clause.iter().any(|word| EDITS.contains(word));
        }
    }
    let mentions =
        |wanted: &str| text.split(|c: char| !c.is_alphanumeric()).any(|word| word == wanted);
    let wants_verdict = mentions("verdict") || (mentions("ship") && mentions("block"));
    let reviews = asks_for_review && (wants_verdict || (forbids_changes && mentions("findings")));
    let only_judges = wants_verdict && forbids_changes && REVIEW_NOUNS.into_iter().any(mentions);
    if reviews || only_judges { TicketKind::Review } else { TicketKind::Implementation }
}

/// The words of each part of a sentence that could begin a request of its own.
fn clauses(sentence: &str) -> Vec<Vec<&str>> {
    let mut clauses = Vec::new();
    for part in sentence.split([',', ':']) {
        let words = part.split(|c: char| !c.is_alphabetic() && !matches!(c, '-' | '\'' | '’'));
        let words: Vec<&str> = words.filter(|word| word.starts_with(char::is_alphabetic)).collect();
        clauses.extend(words.chunk_by(|_, next| !is_joint(next)).map(<[_]>::to_vec));
    }
    clauses
}

fn is_joint(word: &str) -> bool {
    matches!(word, "and" | "then" | "but" | "instead")
}

/// A clause from its first word that says anything.
fn request<'a>(clause: &'a [&'a str]) -> &'a [&'a str] {
    let skipped = clause.iter().take_while(|word| is_joint(word) || FILLERS.contains(word)).count();
    &clause[skipped..]
}

fn asks_for_change(words: &[&str]) -> bool {
    let [verb, object @ ..] = words else { return false };
    let for_an_opinion = matches!(*verb, "write" | "make" | "change" | "document")
        && object.iter().take(3).any(|word| OPINIONS.contains(word));
    CHANGE_VERBS.contains(verb) && !for_an_opinion
}

fn asks_for_a_review(words: &[&str]) -> bool {
    match words {
        [verb, rest @ ..] if PERFORM.contains(verb) => {
            request(rest).first().is_some_and(|noun| REVIEW_NOUNS.contains(noun))
        }
        [verb, ..] => REVIEW_VERBS.contains(verb),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_only_request_for_a_verdict_is_a_review() {
        for (title, body) in [
            (
                "Independent read-only review of the queue",
                "Do not edit files, commit, push or deploy.\nAnswer SHIP or BLOCK.",
            ),
            ("Review the retry logic", "Give a verdict."),
            (
                "Check the release",
                "Perform a thorough audit. Make no changes, and write up your findings.",
            ),
            ("Audit the parser", "Read-only. Return SHIP or BLOCK, with file and line."),
            (
                "Review the fix for the cache",
                "Change nothing and give your verdict.\n```\nfix: add a lock\n```",
            ),
            ("Release gate", "This is a read-only review. End with a verdict."),
        ] {
            assert_eq!(infer(title, body), TicketKind::Review, "{title}");
        }
    }

    #[test]
    fn work_that_only_mentions_a_review_is_implementation() {
        for (title, body) in [
            ("Fix the review findings", "The verdict was BLOCK. Get it to SHIP."),
            ("Speed up the importer", "Then open a PR for review."),
            ("Explain the scheduler", "Do not edit, commit or push."),
            ("Review the parser and fix what you find", "Give a verdict."),
            ("Review the pool", "Do not edit the tests, but fix the code. SHIP or BLOCK."),
            ("Add a read-only review mode", "It returns SHIP or BLOCK as its verdict."),
            ("Review page is blank", "The list of reviews does not load."),
            ("Mend the blockers", "- Repair each one\n- Return the pushed commit"),
        ] {
            assert_eq!(infer(title, body), TicketKind::Implementation, "{title}");
        }
    }
}
