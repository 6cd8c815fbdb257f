//! Reading a review's verdict from its summary. When in doubt there is no verdict: that costs one
//! more turn, whereas a wrong SHIP would release work that was blocked. So BLOCK counts unless it
//! is hedged, and SHIP only where it is phrased as a conclusion.

use assize_projections::event::ReviewVerdict;

use super::words::{Words, is_negation, words_of};

/// Words that, earlier in a clause, show that a verdict is not the reviewer's conclusion.
const HEDGES: Words = Words(
    "no neither nor unable unsafe nothing whether if unless before until might may could would \
     far almost nearly hardly",
);
/// Words that make a SHIP conditional, wherever they are in its sentence.
const CONDITIONS: Words = Words("if once unless until provided assuming pending");
const BEFORE_SHIP: Words = Words(
    "verdict decision recommendation conclusion result is a so therefore recommend can should \
     please",
);
/// Words after which "to SHIP" is a conclusion, as in "safe to SHIP".
const FIT: Words = Words("ready safe good fine ok okay clear cleared");
const AFTER_SHIP: Words = Words("it this with as because since verdict");

pub(super) fn named(word: &str) -> Option<ReviewVerdict> {
    match word {
        "SHIP" => Some(ReviewVerdict::Ship),
        "BLOCK" => Some(ReviewVerdict::Block),
        _ => None,
    }
}

/// The one verdict that `summary` gives, if it gives exactly one.
pub fn verdict_in(summary: &str) -> Option<ReviewVerdict> {
    let sentences = summary.split_inclusive(['.', '!', '?', ';', '\n']);
    let mut given = sentences.filter(|sentence| !sentence.ends_with('?')).flat_map(verdicts_of);
    let first = given.next()?;
    let denied = |pair: &[&str]| is_negation(pair[0]) && named(pair[1]) == Some(first);
    let contradicted =
        given.any(|other| other != first) || words_of(summary).windows(2).any(denied);
    (!contradicted).then_some(first)
}

fn verdicts_of(sentence: &str) -> Vec<ReviewVerdict> {
    let parts = sentence.split([',', ':', '—', '–', '(']).flat_map(|part| part.split(" - "));
    let clauses: Vec<_> = parts.map(words_of).filter(|clause| !clause.is_empty()).collect();
    // "I cannot, in good conscience, SHIP" and "SHIP: no" each leave a denial at a clause's end.
    let mut ends = clauses.iter().filter_map(|clause| clause.last());
    let doubtful = ends.any(|word| is_negation(word) || Words("no yet").has(word))
        || clauses.iter().any(|clause| CONDITIONS.any_in(clause) || Words("or").begins(clause));
    let (mut verdicts, mut after_label) = (Vec::new(), false);
    for clause in &clauses {
        let found = (0..clause.len()).filter_map(|at| verdict_at(clause, at, after_label));
        // A conditional BLOCK, such as "BLOCK until this is fixed", still counts.
        verdicts.extend(found.filter(|verdict| *verdict == ReviewVerdict::Block || !doubtful));
        after_label = clause.last().is_some_and(|word| Words("verdict").has(word));
    }
    verdicts
}

fn verdict_at(clause: &[&str], at: usize, after_label: bool) -> Option<ReviewVerdict> {
    const REACH: usize = 6;
    let (before, after) = (&clause[at.saturating_sub(REACH)..at], &clause[at + 1..]);
    let labelled = match before {
        [] => after_label,
        [.., label, "is"] | [.., label] => Words("verdict").has(label),
    };
    let verdict = named(&clause[at].to_uppercase()).filter(|_| labelled).or(named(clause[at]))?;
    let other = Words(if verdict == ReviewVerdict::Ship { "block" } else { "ship" });
    let joins = |word: &&&str| Words("or vs and versus").has(word);
    let echoed = before.iter().rev().find(|word| !joins(word)).is_some_and(|word| other.has(word))
        || after.iter().take(2).find(|word| !joins(word)).is_some_and(|word| other.has(word))
        || before.last().is_some_and(|word| Words("or").has(word));
    let mut lead = before.iter().rev().take_while(|word| !Words("so verdict").has(word));
    let hedged = lead.any(|word| is_negation(word) || HEDGES.has(word));
    let stands = verdict == ReviewVerdict::Block || concludes(before, after);
    (stands && !echoed && !hedged).then_some(verdict)
}

/// Whether a SHIP between these words is what the reviewer decided.
fn concludes(before: &[&str], after: &[&str]) -> bool {
    let led = match before {
        [] => true,
        [.., fit, "to"] => FIT.has(fit),
        [.., word] => BEFORE_SHIP.has(word),
    };
    let deferred = Words("after when later only").any_in(&after[..after.len().min(2)]);
    led && (after.is_empty() || AFTER_SHIP.begins(after)) && !deferred
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_verdict_is_read() {
        for summary in [
            "SHIP",
            "Verdict: SHIP.",
            "**Verdict:** `SHIP`",
            "verdict: ship",
            "No BLOCKER found. SHIP",
            "No defects, SHIP",
            "I found no faults so SHIP",
            "Asked for SHIP or BLOCK; my verdict is SHIP.",
            "There is no reason to BLOCK. Verdict: SHIP",
            "Safe to SHIP.",
            "I recommend SHIP with two nits.",
            "All 82 tests pass - SHIP it",
            "## Verdict\n\nSHIP",
            "I could not find a fault, so this is a SHIP",
            "SHIP: no findings",
        ] {
            assert_eq!(verdict_in(summary), Some(ReviewVerdict::Ship), "{summary}");
        }
        for summary in [
            "Reviewed at 2000252. Verdict: BLOCK. Five defects.",
            "BLOCK: do not SHIP this",
            "The tests do not pass so BLOCK",
            "Two SHIP blockers. Verdict: block",
            "Do not SHIP. BLOCK until the leak is mended.",
            "Return strict SHIP/BLOCK: BLOCK",
            "BLOCK. It can SHIP once the test passes.",
        ] {
            assert_eq!(verdict_in(summary), Some(ReviewVerdict::Block), "{summary}");
        }
    }

    #[test]
    fn what_only_looks_like_a_verdict_is_none() {
        for summary in [
            "Review done.",
            "P0 BLOCKER in the pool",
            "Do not SHIP",
            "We shouldn't SHIP this",
            "It is not yet ready to SHIP",
            "Return strict SHIP or BLOCK with file and line",
            "Verdict: SHIP | BLOCK",
            "Should this SHIP?",
            "SHIP if the tests pass",
            "NO-SHIP",
            "The ship has sailed and the block is empty",
            "Verdict: SHIP. Verdict: BLOCK.",
            "RELATIONSHIP UNBLOCKED",
            "Two SHIP blockers remain",
            "SHIP criteria are not met",
            "I can't, in good conscience, SHIP this",
            "I recommend against SHIP",
            "It is far from ready to SHIP",
            "I refuse to SHIP",
            "If the tests pass, SHIP",
            "SHIP, provided that the lock is added",
            "Mend the leak, then SHIP",
            "SHIP: no",
            "The last reviewer said SHIP",
            "Verdict: SHIP. On second thoughts, do not SHIP.",
            "DO NOT SHIP",
            "DON'T SHIP",
            "The verdict is not SHIP",
            "Answer SHIP, or BLOCK",
            "Verdict: SHIP (or BLOCK)",
        ] {
            assert_eq!(verdict_in(summary), None, "{summary}");
        }
    }
}
