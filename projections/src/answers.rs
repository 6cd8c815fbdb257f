//! Recent answers by idempotency key, so that a repeated request gets its first answer again.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

const KEPT_FOR_MS: u64 = 60 * 60 * 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers {
    by_key: OrdMap<Arc<str>, (u64, Arc<str>)>,
    by_expiry: OrdSet<(u64, Arc<str>)>,
}

impl Answers {
    pub fn get(&self, key: &str, now_ms: u64) -> Option<&str> {
        let (expires_at_ms, answer) = self.by_key.get(key)?;
        (now_ms < *expires_at_ms).then_some(answer)
    }

    /// Keeps `answer` for an hour, and forgets those whose hour is over.
    pub fn keep(&mut self, key: &str, answer: &str, now_ms: u64) {
        while self.by_expiry.get_min().is_some_and(|(expiry_ms, _)| *expiry_ms <= now_ms) {
            if let Some((_, expired)) = self.by_expiry.remove_min() {
                self.by_key.remove(&expired);
            }
        }
        let (key, expires_at_ms) = (Arc::<str>::from(key), now_ms.saturating_add(KEPT_FOR_MS));
        self.by_expiry.insert((expires_at_ms, Arc::clone(&key)));
        self.by_key.insert(key, (expires_at_ms, answer.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_lasts_an_hour_and_then_frees_its_memory() {
        let mut answers = Answers::default();
        answers.keep("first", "yes", 0);
        assert_eq!(answers.get("first", KEPT_FOR_MS - 1), Some("yes"));
        assert_eq!(answers.get("first", KEPT_FOR_MS), None);
        answers.keep("second", "no", KEPT_FOR_MS);
        assert_eq!((answers.by_key.len(), answers.by_expiry.len()), (1, 1));
    }
}
