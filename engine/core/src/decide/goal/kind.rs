//! Telling a request for a verdict from a request for work, by a ticket's title and body alone.
//!
//! A review lands nothing, so mistaking work for a review would lose the work. A ticket is
//! therefore a review only if it asks for a verdict, is framed as a review, and asks for no change.

use assize_projections::event::TicketKind;

use super::words::{Words, is_negation, words_of};
use crate::decide::Rules;
use crate::markdown;

const REVIEWS: Words =
    Words("review re-review audit assess assessment evaluate inspect verify check examine");
/// Words that may come before the verb of a request.
const FILLERS: Words = Words(
    "and then but instead so please also first finally afterwards now just i we you should must \
     need needs have to want can could will feel free",
);
const JOINTS: Words = Words("and then but instead so");
const CHANGES: Words = Words(
    "fix repair implement add create build refactor rewrite update change modify edit remove \
     delete rename migrate address resolve apply patch open commit push merge deploy write make \
     correct improve upgrade bump replace document teach support extend move mend clean tidy \
     simplify optimise optimize speed convert port harden split handle enable disable revert \
     land introduce wire drop rework rebase expose store fixing repairing correcting addressing",
);
/// Verbs of change that can also be nouns, as in "Commit 3f2a is new" or "Build: green".
const ALSO_NOUNS: Words = Words("commit merge build patch change fix update open");
/// Words that show that a word from `ALSO_NOUNS` just before them is a noun.
const STATEMENTS: Words = Words(
    "is was has adds changes introduces touches readiness review request requests questions \
     range under",
);
/// Objects with which `write` and similar verbs do not ask for a change, as in "write a report".
const OPINIONS: Words = Words("verdict report findings review summary sure no nothing");
const EDITS: Words = Words(
    "edit editing edits modify modifying modifications change changing changes touch touching \
     alter fix",
);
const ANSWERS: Words = Words(
    "give return answer reply respond report provide state end finish conclude say tell decide \
     deliver issue output write",
);
const CHOICES: [(&str, &str); 3] = [("ship", "block"), ("approve", "reject"), ("go", "no-go")];

/// How much of a body is read. That is enough for any request; the rest is supporting material.
const READ_BYTES: usize = 64 << 10;

pub fn infer(rules: Rules, title: &str, body: &str) -> TicketKind {
    let body = &body[..body.floor_char_boundary(READ_BYTES)];
    let text = format!("{title}\n{}", prose(&around_code(rules, body)));
    let sentences = text.split(['\n', ';', '!', '?']).flat_map(|line| line.split(". "));
    let (mut asks_for_review, mut wants_verdict) = (false, false);
    let mut read_only =
        ["read-only", "read only"].iter().any(|it| text.to_lowercase().contains(it));
    for sentence in sentences {
        let clauses = clauses(sentence);
        let last_or =
            clauses.iter().rposition(|it| Words("or nor").any_in(it) && !offers_choice(it));
        let mut forbidding = false;
        for (place, clause) in clauses.iter().enumerate() {
            let request = request(clause);
            // "Do not edit, commit or push" forbids all three; "do not ask, fix it" does not.
            let listed = request.len() == 1 || Some(place) <= last_or;
            forbidding &= listed && !Words("but then instead so").begins(clause);
            let is_label = request.len() == 1 && sentence.contains(&format!("{}:", request[0]));
            if !forbidding && asks_for_change(request, is_label) {
                return TicketKind::Implementation;
            }
            asks_for_review |= !forbidding && asks_for_a_review(request);
            wants_verdict |= asks_for_a_verdict(request);
            forbidding |= is_prohibition(clause);
            read_only |= forbidding && EDITS.any_in(clause);
        }
    }
    let all = words_of(&text);
    let framed = asks_for_review || (read_only && (REVIEWS.any_in(&all) || offers_choice(&all)));
    if framed && wants_verdict { TicketKind::Review } else { TicketKind::Implementation }
}

/// The parts of a body that are outside its code blocks, and outside spans in three backticks.
fn around_code(rules: Rules, body: &str) -> Vec<&str> {
    if !rules.parses_fences_in_tickets() {
        return body.split("```").step_by(2).collect();
    }
    let (mut parts, mut done) = (Vec::new(), 0);
    for code in markdown::code_in(body) {
        if code.is_fenced || body[code.bytes.clone()].starts_with("```") {
            parts.push(&body[done..code.bytes.start]);
            done = code.bytes.end;
        }
    }
    parts.push(&body[done..]);
    parts
}

/// Joins the parts of a body, without its quotations, and with each sentence on one line.
fn prose(parts: &[&str]) -> String {
    let (mut text, mut in_prohibitions) = (String::new(), false);
    let lines = parts.iter().flat_map(|part| part.lines()).map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('>')) {
        let item = line.strip_prefix(['-', '*']).filter(|rest| rest.starts_with(' '));
        let wrapped = text.ends_with(',') || line.starts_with(char::is_lowercase);
        text += match item {
            Some(_) if in_prohibitions => "\nDo not ",
            None if wrapped && !text.is_empty() => " ",
            _ => "\n",
        };
        text += item.unwrap_or(line);
        if item.is_none() {
            in_prohibitions = words_of(line).last().is_some_and(|word| is_negation(word));
        }
    }
    text
}

/// Splits a sentence into clauses, each a list of words that could begin a request of its own.
fn clauses(sentence: &str) -> Vec<Vec<&str>> {
    let mut clauses = Vec::new();
    for part in sentence.split([',', ':', '(', '—']).flat_map(|part| part.split(" - ")) {
        clauses.extend(words_of(part).chunk_by(|_, next| !JOINTS.has(next)).map(<[_]>::to_vec));
    }
    clauses
}

/// `clause` without its leading filler words and list numbering.
fn request<'a>(clause: &'a [&'a str]) -> &'a [&'a str] {
    let idle = |word: &&&str| FILLERS.has(word) || !word.contains(char::is_alphabetic);
    &clause[clause.iter().take_while(idle).count()..]
}

/// Whether a clause can begin a list of forbidden actions. "Do not comment" can, but "do not worry
/// about style" cannot.
fn is_prohibition(clause: &[&str]) -> bool {
    let denies = clause.iter().any(|word| is_negation(word))
        || Words("no nothing without avoid").any_in(clause);
    denies && (clause.len() <= 3 || EDITS.any_in(clause) || CHANGES.any_in(clause))
}

fn asks_for_change(request: &[&str], is_label: bool) -> bool {
    let [verb, object @ ..] = request else { return false };
    let names_one = object.first().is_some_and(|word| word.contains(|c: char| c.is_ascii_digit()));
    // "Fix: the crash" and "Fix 12 warnings" still ask for a fix.
    let labels = (is_label || names_one) && Words("commit build").has(verb);
    let is_noun = labels || (ALSO_NOUNS.has(verb) && STATEMENTS.begins(object));
    let for_an_opinion = Words("write make change document edit modify").has(verb)
        && OPINIONS.any_in(&object[..object.len().min(3)]);
    let passive = request.windows(2).any(|pair| {
        Words("be").has(pair[0]) && Words("fixed repaired corrected addressed").has(pair[1])
    });
    let is_open = Words("whether what which if not").any_in(request);
    (CHANGES.has(verb) && !is_noun && !for_an_opinion) || (passive && !is_open)
}

/// Matches phrases such as "Review the pool", "Perform a fresh audit" and "Security review of it".
fn asks_for_a_review(request: &[&str]) -> bool {
    let performs = Words("perform conduct do give provide run").begins(request);
    let names_one = request.windows(2).any(|pair| REVIEWS.has(pair[0]) && pair[1] == "of");
    let is_heading = request.len() <= 3 && request.last().is_some_and(|word| REVIEWS.has(word));
    REVIEWS.begins(request) || (performs && REVIEWS.any_in(request)) || names_one || is_heading
}

/// Whether a clause asks for a verdict. Mentioning one is not enough, as software has verdicts too.
fn asks_for_a_verdict(request: &[&str]) -> bool {
    let verdict = request.iter().position(|word| Words("verdict").has(word));
    let before = &request[verdict.unwrap_or(0).saturating_sub(3)..verdict.unwrap_or(0)];
    let answers = ANSWERS.begins(request);
    Words("your").any_in(before)
        || (Words("a one").any_in(before) && (answers || request.len() <= 3))
        || (offers_choice(request) && (answers || request.len() <= 3))
}

fn offers_choice(words: &[&str]) -> bool {
    CHOICES.iter().any(|(yes, no)| Words(yes).any_in(words) && Words(no).any_in(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_in_a_tilde_fence_is_code_except_to_the_first_rules() {
        let body = "Change nothing and give your verdict.\n~~~\nfix: add a lock\n~~~";
        let kind = |rules| infer(rules, "Re-review the fix", body);
        assert_eq!(kind(Rules::CURRENT), TicketKind::Review);
        assert_eq!(Rules::of_version(1).map(kind), Some(TicketKind::Implementation));
    }
}
