//! `init`, `template` and `doctor`, which need no daemon.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use assize_engine::answer::Code;
use assize_engine::config::{self, AGENTS, Survey, Template};
use assize_engine::doctor::{self, Finding, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::args::TemplateKind;
use crate::render::{self, items, text};
use crate::session::{Failure, Outcome, Session, is_worker, repo};

pub fn init(session: &Session) -> Outcome {
    let root = repo()?.root;
    let data = write_config(&root, &Survey::of(&root))?;
    if !session.json {
        items(&data["warnings"]).for_each(|warning| session.warn(&text(warning)));
    }
    session.answer(data, |data: &Value| {
        let (files, chosen) = (render::setup::files(data), &data["chosen"]);
        if chosen.is_null() {
            return files + "\nYour config is unchanged. `assize doctor` checks it.";
        }
        let next = match chosen["agents"][0].is_null() {
            true => "get an agent, check it with `assize doctor`, then",
            false => "",
        };
        format!(
            "{files}\n{}\nNext: {next}{}assize add \"What you want done\" --wait",
            render::setup::choices(chosen),
            if next.is_empty() { "" } else { "\n  " }
        )
    })
}

fn write_config(root: &Path, survey: &Survey) -> Outcome<Value> {
    let is_new = config::directory(root).is_none();
    let scaffold = config::init(root, survey)?;
    Ok(json!({
        "created": scaffold.created,
        "existing": scaffold.existing,
        "repository_root": root.to_string_lossy(),
        "chosen": is_new.then(|| chosen(survey)),
        "warnings": if is_new { warnings(survey) } else { Vec::new() },
    }))
}

fn chosen(survey: &Survey) -> Value {
    let (reviewers, quorum) = survey.panel();
    json!({
        "agents": survey.agents,
        "default_target": survey.agents.first(),
        "reviewers": reviewers,
        "quorum": quorum,
        "tests": survey.tests,
    })
}

fn no_agent() -> String {
    format!("none of {} is on the PATH", AGENTS.join(", "))
}

fn warnings(survey: &Survey) -> Vec<String> {
    let agent = format!(
        "{}; install one and make it `default_target` in config.yaml, or add a target of your own",
        no_agent()
    );
    let tests = "no test command was found, so work merges on its review alone; set \
                 `flow.test_cmd` in config.yaml";
    let warnings = [(survey.agents.is_empty(), agent), (survey.tests.is_none(), tests.into())];
    warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
}

/// Whether a refusal may be down to a repository that has never been set up.
pub fn lacks_config(failure: &Failure) -> bool {
    matches!(failure, Failure::Refused(refusal) if refusal.details["problems"].is_array())
        && !is_worker()
        && repo().is_ok_and(|repo| config::directory(&repo.root).is_none())
}

/// Does what `init` does on the way to another verb, if the user has `agreed` or agrees now.
pub fn offer_init(session: &Session, agreed: bool) -> Outcome {
    let root = repo()?.root;
    let survey = Survey::of(&root);
    let refuse = |next: &str| {
        let message = format!("this repository has no config yet, so nothing was added; {next}");
        Err(Code::InvalidArguments.because(message).into())
    };
    if survey.agents.is_empty() {
        let next = "install one and try again, or run `assize init` and add a target of your own";
        return refuse(&format!("{}: {next}", no_agent()));
    }
    let can_ask = !session.json && io::stdin().is_terminal() && io::stderr().is_terminal();
    if !agreed && !can_ask {
        return refuse("run `assize init` first, or this again with --init");
    }
    if !session.json {
        let choices = render::setup::choices(&chosen(&survey));
        write!(
            io::stderr(),
            "This repository has no config yet. `assize init` chooses:\n\n{choices}\n"
        )?;
        warnings(&survey).iter().for_each(|warning| session.warn(warning));
    }
    if !agreed && !confirm("Write that to .agents/assize/ and go on?")? {
        return refuse("`assize init` writes one for you to edit first");
    }
    write_config(&root, &survey).map(drop)
}

/// The end of input is a no.
fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [Y/n] ")?;
    let mut answer = String::new();
    let read = io::stdin().read_line(&mut answer)?;
    Ok(read > 0 && matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes"))
}

pub fn template(session: &Session, kind: TemplateKind) -> Outcome {
    let template = match kind {
        TemplateKind::Config => Template::Config,
        TemplateKind::Flow => Template::Flow,
        TemplateKind::Ticket => Template::Ticket,
        TemplateKind::Project => Template::Project,
    };
    session.answer(json!({ "kind": kind, "template": template.text() }), |_: &Value| {
        template.text().into()
    })
}

pub fn doctor(session: &Session) -> Outcome {
    #[derive(Deserialize)]
    struct Report {
        checks: Vec<Finding>,
    }
    let checks = doctor::examine(&std::env::current_dir()?);
    let healthy = checks.iter().all(|finding| finding.status != Status::Fault);
    session.answer(json!({ "healthy": healthy, "checks": checks }), |report: &Report| {
        render::setup::findings(&report.checks)
    })?;
    healthy.then_some(()).ok_or(Failure::BadOutcome)
}
