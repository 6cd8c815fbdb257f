//! Reading a review's verdict out of its summary. In doubt there is none: that costs one more
//! turn, where a wrong SHIP would release work that was blocked.

use assize_projections::event::ReviewVerdict;

/// Earlier in a clause, these make a verdict something other than the reviewer's conclusion.
const HEDGES: [&str; 18] = [
    "not", "no", "never", "cannot", "neither", "nor", "unable", "unsafe", "nothing", "whether",
    "if", "unless", "before", "until", "might", "may", "could", "would",
];
/// Straight after a verdict, these make it conditional.
const CONDITIONS: [&str; 9] =
    ["if", "once", "after", "when", "unless", "only", "provided", "pending", "later"];
const REACH: usize = 6;

pub(super) fn named(word: &str) -> Option<ReviewVerdict> {
    match word {
        "SHIP" => Some(ReviewVerdict::Ship),
        "BLOCK" => Some(ReviewVerdict::Block),
        _ => None,
    }
}

/// The one verdict that `summary` gives, if it gives exactly one.
pub(crate) fn verdict_in(summary: &str) -> Option<ReviewVerdict> {
    let sentences = summary.split_inclusive(['.', '!', '?', ';', '\n']);
    let mut given = sentences.filter(|sentence| !sentence.ends_with('?')).flat_map(verdicts_of);
    let first = given.next()?;
    given.all(|other| other == first).then_some(first)
}

fn verdicts_of(sentence: &str) -> Vec<ReviewVerdict> {
    // Commas and colons stay as words, because a hedge reaches no further than its clause.
    let spaced = sentence.replace([',', ':', '—', '–'], " , ").replace(" - ", " , ");
    let is_part = |c: char| c.is_alphanumeric() || matches!(c, '-' | '\'' | '’' | ',');
    let words = spaced.split(|c| !is_part(c)).map(|word| word.trim_matches(['\'', '’']));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let lower: Vec<String> = words.iter().map(|word| word.to_lowercase()).collect();
    let is = |at: usize, options: &[&str]| {
        lower.get(at).is_some_and(|word| options.contains(&word.as_str()))
    };

    let verdict_at = |at: usize| {
        let labelled = (1..=2).any(|back| is(at.wrapping_sub(back), &["verdict"]));
        let verdict =
            named(words[at]).or_else(|| named(&words[at].to_uppercase()).filter(|_| labelled))?;
        let other: &[&str] = if verdict == ReviewVerdict::Ship { &["block"] } else { &["ship"] };
        let choice = |step: isize| {
            let (next, after) = (at.wrapping_add_signed(step), at.wrapping_add_signed(2 * step));
            is(next, other) || (is(next, &["or", "vs", "and", "versus"]) && is(after, other))
        };
        let clause = lower[..at].iter().rev().take(REACH).take_while(|word| *word != ",");
        let hedged =
            clause.take_while(|word| !matches!(word.as_str(), "so" | "verdict")).any(|word| {
                HEDGES.contains(&word.as_str()) || word.ends_with("n't") || word.ends_with("n’t")
            });
        // A BLOCK until something is mended is still a BLOCK.
        let conditional = verdict == ReviewVerdict::Ship
            && (is(at + 1, &CONDITIONS) || is(at + 1, &["is"]) && is(at + 2, &["not"]));
        (!choice(1) && !choice(-1) && !hedged && !conditional).then_some(verdict)
    };
    (0..words.len()).filter_map(verdict_at).collect()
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
        ] {
            assert_eq!(verdict_in(summary), Some(ReviewVerdict::Ship), "{summary}");
        }
        for summary in [
            "Reviewed at 2000252. Verdict: BLOCK. Five defects.",
            "BLOCK: do not SHIP this",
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
        ] {
            assert_eq!(verdict_in(summary), None, "{summary}");
        }
    }
}
