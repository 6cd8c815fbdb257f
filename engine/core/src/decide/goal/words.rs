//! Word matching, shared by the code that reads requests and the code that reads verdicts.

/// A vocabulary, in lower case with spaces between its words.
pub(super) struct Words(pub &'static str);

impl Words {
    pub fn has(&self, word: &str) -> bool {
        let mut known = self.0.as_bytes().split(|byte| *byte == b' ');
        known.any(|known| known.eq_ignore_ascii_case(word.as_bytes()))
    }

    pub fn any_in(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.has(word))
    }

    pub fn begins(&self, words: &[&str]) -> bool {
        words.first().is_some_and(|word| self.has(word))
    }
}

/// Splits `text` into words. "NO-SHIP" and "don't" are one word each.
pub(super) fn words_of(text: &str) -> Vec<&str> {
    const BINDERS: [char; 3] = ['-', '\'', '’'];
    let words = text.split(|c: char| !c.is_alphanumeric() && !BINDERS.contains(&c));
    words.map(|word| word.trim_matches(BINDERS)).filter(|word| !word.is_empty()).collect()
}

pub(super) fn is_negation(word: &str) -> bool {
    let contraction = word.rsplit_once(['\'', '’']).is_some_and(|(_, end)| Words("t").has(end));
    contraction || Words("not never cannot dont").has(word)
}
