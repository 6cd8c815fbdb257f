//! `init` and `template`, which need no daemon.

use assize_engine::config::{self, Template};
use serde_json::{Value, json};

use crate::args::TemplateKind;
use crate::render::{items, text};
use crate::session::{Outcome, Session, site};

pub fn init(session: &Session) -> Outcome {
    let root = site()?.root;
    let scaffold = config::init(&root)?;
    let data = json!({
        "created": scaffold.created,
        "existing": scaffold.existing,
        "repository_root": root.to_string_lossy(),
        "warnings": [],
    });
    session.answer(data, |data: &Value| {
        let listed = |key: &'static str| {
            items(&data[key]).map(move |file| format!("{key:<9} {}\n", text(file)))
        };
        let files: String = listed("created").chain(listed("existing")).collect();
        files
            + "\nNext: choose your agent and test command in config.yaml, then\n  \
               assize add \"What you want done\" --wait"
    })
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
