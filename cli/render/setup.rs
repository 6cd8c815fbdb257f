//! What `init` chose, and what `doctor` found.

use assize_engine::doctor::{Finding, Status};
use serde_json::Value;

use super::{GREEN, RED, YELLOW, items, paint, text};

pub fn files(data: &Value) -> String {
    let listed =
        |key: &'static str| items(&data[key]).map(move |file| format!("{key:<9} {}\n", text(file)));
    listed("created").chain(listed("existing")).collect()
}

pub fn choices(chosen: &Value) -> String {
    let joined = |list: &Value, with| items(list).map(text).collect::<Vec<_>>().join(with);
    let (builder, seats) = (text(&chosen["default_target"]), items(&chosen["reviewers"]).count());
    let reviewers = match seats {
        0 | 1 => format!("{builder}, in a fresh read-only session"),
        _ => format!(
            "{}; {} of {seats} must pass",
            joined(&chosen["reviewers"], ", "),
            chosen["quorum"]
        ),
    };
    let mut rows = match chosen["agents"][0].is_null() {
        true => vec![("agents", "none found".to_owned())],
        false => vec![
            ("agents", joined(&chosen["agents"], ", ")),
            ("builder", builder),
            ("review", reviewers),
        ],
    };
    let tests = &chosen["tests"];
    rows.push(match tests.is_null() {
        true => ("tests", "none found".into()),
        false => {
            ("tests", format!("{} (from {})", joined(&tests["cmd"], " "), text(&tests["evidence"])))
        }
    });
    rows.extend(tests["setup"].is_array().then(|| ("setup", joined(&tests["setup"], " "))));
    rows.iter().map(|(label, value)| format!("{label:<9} {value}\n")).collect()
}

pub fn findings(findings: &[Finding]) -> String {
    let row = |finding: &Finding| {
        let status = match finding.status {
            Status::Ok => paint(GREEN, "ok     "),
            Status::Warning => paint(YELLOW, "warning"),
            Status::Fault => paint(RED, "fault  "),
        };
        let fix = finding.fix.as_ref().map(|fix| format!("{:17} fix: {fix}\n", ""));
        format!("{status} {:<9} {}\n{}", finding.check, finding.message, fix.unwrap_or_default())
    };
    let verdict = match findings.iter().filter(|finding| finding.status == Status::Fault).count() {
        0 => "No faults. No agent was run, so their logins are unchecked.".into(),
        1 => "1 fault.".into(),
        faults => format!("{faults} faults."),
    };
    format!("{}\n{verdict}", findings.iter().map(row).collect::<String>())
}
