//! `sim`, which needs neither a repository nor a daemon.

use assize_engine::answer::Code;
use assize_engine::text::clip;
use assize_engine::{log, sim};
use serde_json::{Value, json};

use crate::args::Sim;
use crate::render::{BOLD, GREEN, RED, items, paint, text};
use crate::session::{Failure, Outcome, Session};

/// One bug is usually met in many worlds.
const VIOLATIONS_SHOWN: usize = 10;

pub fn sim(session: &Session, args: Sim) -> Outcome {
    let report = sim::simulate(args.seed, args.runs);
    let mut data = json!(report);
    data["seed"] = json!(args.seed);
    if let Some(file) = args.out {
        let seed = report.violations.first().map_or(args.seed, |violation| violation.seed);
        let head = log::write_export(sim::commits(seed), &file)
            .map_err(|error| Code::InvalidArguments.because(error))?;
        data["out"] = json!({ "file": file.to_string_lossy(), "seed": seed, "events": head.seq });
    }
    session.answer(data, describe)?;
    if report.violations.is_empty() { Ok(()) } else { Err(Failure::BadOutcome) }
}

fn describe(report: &Value) -> String {
    let (violations, out) = (items(&report["violations"]).count(), &report["out"]);
    let mut lines = vec![paint(BOLD, "Faults injected:")];
    let faults = report["faults"].as_object().into_iter().flatten();
    lines.extend(
        faults.map(|(fault, count)| format!("{:>9} {}", text(count), fault.replace('_', " "))),
    );
    lines.extend([
        format!("\nruns: {}, from seed {}", report["runs"], report["seed"]),
        format!("inputs: {}", report["inputs"]),
        format!("hash: {}", text(&report["hash"])),
    ]);
    if let Some(file) = out["file"].as_str() {
        lines.push(format!(
            "log: {file} holds the run of seed {}, {} events",
            out["seed"], out["events"]
        ));
    }
    lines.push(format!(
        "violations: {}",
        paint(if violations == 0 { GREEN } else { RED }, violations)
    ));
    lines.extend(items(&report["violations"]).take(VIOLATIONS_SHOWN).map(describe_violation));
    if violations > VIOLATIONS_SHOWN {
        lines.push("  --json lists the rest".into());
    }
    lines.join("\n")
}

fn describe_violation(violation: &Value) -> String {
    let (checker, message) = (paint(RED, text(&violation["checker"])), text(&violation["message"]));
    format!(
        "  {checker}: {}\n    to see it again: assize sim --seed {} --out FILE",
        clip(&message, 400),
        violation["seed"]
    )
}
