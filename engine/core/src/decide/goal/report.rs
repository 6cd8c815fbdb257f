//! The report with which a worker ends a turn.

use assize_projections::event::ReviewVerdict;
use serde::Deserialize;
use serde_json::Value;

use crate::text::{self, NESTING_LIMIT, clip};

/// The report template in prompts. It is invalid, so an agent that echoes it has reported nothing.
pub const SHAPE: &str = r#"{"status": "completed | incomplete | blocked", "summary": "...", "verdict": "SHIP | BLOCK (reviews only)", "changed_files": [], "tests_run": [], "artifacts": [], "findings": [], "blockers": []}"#;

const LISTS: [&str; 5] = ["changed_files", "tests_run", "artifacts", "findings", "blockers"];

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Completed,
    Incomplete,
    Blocked,
}

/// The parts of a report that the rules read. The log keeps all of it.
#[derive(Debug, PartialEq)]
pub struct Report<'a> {
    pub status: Status,
    pub summary: &'a str,
    pub verdict: Option<ReviewVerdict>,
    pub findings: Vec<&'a Value>,
    pub blockers: Vec<&'a Value>,
}

impl<'a> Report<'a> {
    pub(crate) fn blockers_in_words(&self) -> Vec<String> {
        let words = |it: &&Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
        self.blockers.iter().map(words).collect()
    }

    /// Parses a report. The error lists everything that is wrong with it.
    pub fn read(report: &'a Value) -> Result<Self, String> {
        if !report.is_object() {
            return Err("it must be a JSON object".into());
        }
        let mut complaints = Vec::new();
        let mut complain = |key: &str, must_be: &str| {
            let found = report.get(key).map_or("missing".into(), |value| value.to_string());
            complaints.push(format!("`{key}` must be {must_be}, but is {}", clip(&found, 60)));
        };
        let status = Status::deserialize(&report["status"]).ok();
        if status.is_none() {
            complain("status", "\"completed\", \"incomplete\" or \"blocked\"");
        }
        let summary = report["summary"].as_str();
        if summary.is_none() {
            complain("summary", "a string");
        }
        let stated = report["verdict"].as_str().map(|word| word.trim().to_ascii_uppercase());
        let verdict = stated.as_deref().and_then(super::verdict::named);
        if verdict.is_none() && !report["verdict"].is_null() && stated.as_deref() != Some("") {
            complain("verdict", "\"SHIP\" or \"BLOCK\", or left out");
        }
        for key in LISTS.into_iter().filter(|key| !report[key].is_null() && !report[key].is_array())
        {
            complain(key, "a list");
        }
        complaints.extend(too_deep(report));
        let (Some(status), Some(summary), true) = (status, summary, complaints.is_empty()) else {
            return Err(complaints.join("; "));
        };
        let entries =
            |key| report[key].as_array().into_iter().flatten().filter(says_something).collect();
        Ok(Self {
            status,
            summary,
            verdict,
            findings: entries("findings"),
            blockers: entries("blockers"),
        })
    }
}

/// Normalises a report: known keys and the status become lower case, and a lone item becomes a
/// list.
pub fn tidy(report: &Value) -> Value {
    let Some(fields) = report.as_object() else { return report.clone() };
    let tidied = fields.iter().map(|(key, value)| {
        let mut ours = ["status", "summary", "verdict"].into_iter().chain(LISTS);
        let ours = ours.find(|it| it.eq_ignore_ascii_case(key) && !fields.contains_key(*it));
        let key = ours.unwrap_or(key);
        let value = match (key, value) {
            ("status", Value::String(status)) => status.trim().to_lowercase().into(),
            // A string here may well be "none", so it is left to be refused as not a list.
            ("findings" | "blockers", Value::String(_)) => value.clone(),
            (_, Value::String(_) | Value::Object(_)) if LISTS.contains(&key) => {
                vec![value.clone()].into()
            }
            _ => value.clone(),
        };
        (key, value)
    });
    tidied.collect()
}

/// Whether an object that a worker printed was meant as its report, even a malformed one.
pub fn is_attempted(printed: &Value) -> bool {
    let is_echo = serde_json::from_str::<Value>(SHAPE).is_ok_and(|shape| shape == *printed);
    printed.get("status").is_some() && !is_echo && too_deep(printed).is_none()
}

fn says_something(entry: &&Value) -> bool {
    match entry {
        Value::Null => false,
        Value::String(text) => !text.trim().is_empty(),
        Value::Object(fields) => fields.values().any(|field| says_something(&field)),
        Value::Array(items) => items.iter().any(|item| says_something(&item)),
        _ => true,
    }
}

/// The error message for `value`, if it is nested past the limit.
pub fn too_deep(value: &Value) -> Option<String> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    (depth(value) > NESTING_LIMIT).then(text::too_deep)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_fault_is_named_at_once() {
        let report = json!({ "status": "done", "verdict": "SHIP or BLOCK", "findings": "none" });
        let complaint = Report::read(&report).unwrap_err();
        for key in ["`status`", "`summary`", "`verdict`", "`findings`"] {
            assert!(complaint.contains(key), "{complaint}");
        }
    }

    #[test]
    fn blank_findings_do_not_count() {
        let report = json!({ "status": "completed", "summary": "", "findings": ["", null, {}, [], { "file": "" }, "a bug"] });
        assert_eq!(Report::read(&report).unwrap().findings, ["a bug"]);
    }

    #[test]
    fn the_example_in_the_prompt_is_not_a_report() {
        assert!(Report::read(&serde_json::from_str(SHAPE).unwrap()).is_err());
    }
}
