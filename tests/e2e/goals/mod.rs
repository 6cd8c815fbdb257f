//! The goal loop: reviews, judged work, reports, and providers that run out of quota.

mod fallback;
mod judges;
mod kinds;
mod reports;
mod reviews;
mod timeouts;

use serde_json::{Value, json};

use crate::world::{World, items, text};

const READ_ONLY_GUARD: &str = "do not modify the reviewed implementation";
const REJECTED: &str = "Goal completion rejected";

/// Sends the report that `World::will_report` left for this launch.
const REPORT: &str = r#"assize report "$OUT/report.$n""#;
const PASS: &str = "assize verdict pass --reason 'It is all there'";

impl World {
    /// The first agent is the default target, and `judge` judges. Each script has the number of its
    /// launch in `$n`, marks its own name, and leaves its prompt in `NAME.N`.
    fn for_goals(settings: Value, agents: &[(&str, &str)]) -> Self {
        let mut all = json!({
            "goal": { "judge": { "target": "judge" } },
            "scheduler": { "breaker": { "backoff": "1ms" } },
        });
        all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let unnamed_judge = agents.iter().all(|(name, _)| *name != "judge");
        let agents = agents.iter().copied().chain(unnamed_judge.then_some(("judge", PASS)));
        let counted = |(name, body)| {
            let count = format!(r#"mark {name}; n=$(($(wc -l <"$OUT/{name}")))"#);
            (name, format!("{count}; printf %s \"$1\" >\"$OUT/{name}.$n\"\n{body}"))
        };
        let scripts: Vec<(&str, String)> = agents.map(counted).collect();
        let world = Self::new();
        world.configure(all, &Vec::from_iter(scripts.iter().map(|(name, it)| (*name, &**it))));
        world
    }

    /// With one target, `worker`, that runs `script`.
    fn with_worker(script: &str, reports: &[Value]) -> Self {
        Self::for_goals(json!({}), &[("worker", script)]).will_report(reports)
    }

    fn will_report(self, reports: &[Value]) -> Self {
        for (n, report) in (1..).zip(reports) {
            std::fs::write(self.out(&format!("report.{n}")), report.to_string()).unwrap();
        }
        self
    }

    fn add_review(&self, more: &[&str]) -> String {
        let body =
            "Do not edit, commit or push anything.\nAnswer SHIP or BLOCK, with file and line.";
        self.add(&[&["Read-only review of the cache", "--goal", "--body", body], more].concat())
    }

    fn add_goal(&self, more: &[&str]) -> String {
        let body = "Entries must expire. Run the tests, and open a PR for review.";
        self.add(&[&["Mend the cache", "--goal", "--body", body], more].concat())
    }

    fn launches(&self, target: &str) -> usize {
        self.marks(target).len()
    }
}

fn completed(summary: &str) -> Value {
    json!({ "status": "completed", "summary": summary })
}

fn blocking_review() -> Value {
    json!({
        "status": "completed",
        "summary": "Read the cache at 41c9e07. Verdict: BLOCK. Entries outlive their lease.",
        "changed_files": [],
        "tests_run": ["make check: 14 passed"],
        "artifacts": [],
        "findings": ["P0 BLOCKER: cache.c:88 compares seconds with milliseconds"],
        "blockers": [],
    })
}

/// The ticket's comments that begin with `start`.
fn comments<'a>(ticket: &'a Value, start: &str) -> Vec<&'a str> {
    let bodies = items(&ticket["comments"]).iter().map(|comment| text(&comment["body"]));
    bodies.filter(|body| body.starts_with(start)).collect()
}

fn metadata(ticket: &Value) -> &Value {
    &ticket["result"]["metadata"]
}
