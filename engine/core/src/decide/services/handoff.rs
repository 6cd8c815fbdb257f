//! Whether a reviewed pull request goes on to a maintainer, and to which.

use std::cmp::Reverse;

use regex_lite::Regex;

use super::provenance::Posted;

/// How many of a pull request's files are looked at, and how many commits to each.
pub const FILES: usize = 8;
pub const COMMITS: usize = 10;
const MOST_ISSUES: usize = 20;

/// The issues that a description says it closes.
pub fn closed_issues(description: &str) -> Vec<u64> {
    let pattern = Regex::new(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+#(\d+)\b");
    let found = pattern.iter().flat_map(|pattern| pattern.captures_iter(description));
    found.filter_map(|found| found[1].parse().ok()).take(MOST_ISSUES).collect()
}

pub fn is_pressing(label: &str) -> bool {
    ["priority:medium", "priority:high"].iter().any(|it| it.eq_ignore_ascii_case(label))
}

/// A maintainer who has it in hand already. `reviews` are oldest first.
pub fn already_involved<'a>(
    roster: &'a [String],
    requested: &[&str],
    reviews: &[Posted],
    head: &str,
) -> Option<&'a String> {
    roster.iter().find(|login| {
        let own = reviews.iter().filter(|review| review.author.eq_ignore_ascii_case(login));
        let mut decisive =
            own.filter(|it| matches!(&*it.state, "APPROVED" | "CHANGES_REQUESTED" | "DISMISSED"));
        requested.iter().any(|other| other.eq_ignore_ascii_case(login))
            || decisive.clone().any(|it| it.commit == head && it.state != "DISMISSED")
            || decisive.next_back().is_some_and(|standing| standing.state == "APPROVED")
    })
}

/// Those who know the files best, in the roster's order. `histories` has the authors of each file's
/// last commits, newest first.
pub fn best_placed<'a>(
    roster: &'a [String],
    author: &str,
    histories: &[Vec<String>],
) -> Vec<&'a String> {
    let score = |login: &String| -> usize {
        let weighted = histories.iter().flat_map(|authors| authors.iter().zip((1..=COMMITS).rev()));
        weighted.filter(|(who, _)| who.eq_ignore_ascii_case(login)).map(|(_, weight)| weight).sum()
    };
    let mut others = Vec::from_iter(roster.iter().filter(|it| !it.eq_ignore_ascii_case(author)));
    others.sort_by_key(|login| Reverse(score(login)));
    let best = others.first().map(|login| score(login));
    others.retain(|login| Some(score(login)) == best);
    others
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(names: &str) -> Vec<String> {
        names.split(' ').map(Into::into).collect()
    }

    #[test]
    fn only_a_closing_word_refers_to_an_issue() {
        let description = "Fixes #7, CLOSED\n#8 and resolves: #9. See #10; prefix #11; fixes #12a.";
        assert_eq!(closed_issues(description), [7, 8, 9]);
    }

    #[test]
    fn a_maintainer_is_involved_by_a_request_a_standing_approval_or_a_verdict_on_the_head() {
        let involved = |requested: &[&str], reviews: &[(&str, &str)]| {
            let review = |(state, commit): &(&str, &str)| Posted {
                id: 1,
                author: "ONE".into(),
                commit: (*commit).into(),
                state: (*state).into(),
                body: String::new(),
                by_member: true,
            };
            let reviews = Vec::from_iter(reviews.iter().map(review));
            already_involved(&names("one two"), requested, &reviews, "head").is_some()
        };
        assert!(involved(&["Two"], &[]));
        assert!(involved(&[], &[("APPROVED", "old"), ("COMMENTED", "head")]));
        assert!(involved(&[], &[("CHANGES_REQUESTED", "head")]));
        assert!(!involved(&["three"], &[("COMMENTED", "head")]));
        assert!(!involved(&[], &[("APPROVED", "old"), ("CHANGES_REQUESTED", "old")]));
        assert!(!involved(&[], &[("APPROVED", "old"), ("DISMISSED", "head")]));
    }

    #[test]
    fn recent_commits_weigh_most_and_the_author_is_never_chosen() {
        let (roster, histories) = (names("one two three four"), [names("four two one")]);
        assert_eq!(best_placed(&roster, "FOUR", &histories), ["two"]);
        assert_eq!(best_placed(&roster, "one", &[]), ["two", "three", "four"]);
        assert!(best_placed(&names("one"), "one", &histories).is_empty());
    }
}
