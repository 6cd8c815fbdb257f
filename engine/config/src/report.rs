//! Collecting the problems of one file.

use std::cell::RefCell;

use assize_core::text::clip;
use assize_projections::config::Problem;

use super::decode::TextError;

const MOST_PROBLEMS: usize = 100;
/// The most problems recorded for one file, which may have an error in every other byte.
const MOST_RECORDED: usize = 1000;

/// One file's problems. Every value read from the file shares it, so it is written through `&self`.
pub(super) struct Report {
    file: String,
    problems: RefCell<Vec<Problem>>,
}

impl Report {
    pub fn new(file: impl Into<String>) -> Self {
        Self { file: file.into(), problems: RefCell::default() }
    }

    pub fn add(&self, line: u32, message: impl Into<String>, hint: impl Into<String>) {
        self.add_with(line, || (message.into(), hint.into()));
    }

    /// Like `add`, but builds the message and the hint only if the problem will be recorded.
    pub fn add_with(&self, line: u32, describe: impl FnOnce() -> (String, String)) {
        if self.problems.borrow().len() < MOST_RECORDED {
            let (file, (message, hint)) = (self.file.clone(), describe());
            self.problems.borrow_mut().push(Problem { file, line, message, hint });
        }
    }

    pub fn unreadable(&self, error: &TextError) {
        self.add(error.line(), format!("the file {error}"), error.hint());
    }

    pub fn into_problems(self) -> Vec<Problem> {
        self.problems.into_inner()
    }
}

/// Sorts the problems, drops duplicates, and cuts the list to a length that a person would read.
pub(super) fn digest(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort();
    problems.dedup();
    if problems.len() > MOST_PROBLEMS {
        let at_least = if problems.len() >= MOST_RECORDED { "at least " } else { "" };
        let more = problems.split_off(MOST_PROBLEMS).len();
        let (message, hint) =
            (format!("and {at_least}{more} more"), "fix these to see them".into());
        problems.push(Problem { file: String::new(), line: 0, message, hint });
    }
    problems
}

/// Quotes a user's text for a message: short, on one line, and harmless to a terminal.
pub(super) fn quote(text: &str) -> String {
    format!("`{}`", clip(text, 80).replace(char::is_control, "\u{fffd}"))
}
