//! `completions`, `man` and `schema`: files for other programs to read.

use std::path::PathBuf;

use assize_engine::answer::Code;
use assize_engine::config::Schema;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use serde::Serialize;
use serde_json::{Value, json};

use crate::session::{Outcome, Session};
use crate::verbs::Arguments;

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaKind {
    Config,
    Flow,
}

pub fn completions(session: &Session, shell: Shell) -> Outcome {
    // The generators offer hidden verbs too, and panic if they cannot write.
    let (all, mut script) = (Arguments::command(), Vec::new());
    let mut offered = clap::Command::new("assize")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|verb| !verb.is_hide_set()));
    clap_complete::generate(shell, &mut offered, "assize", &mut script);
    print(session, "script", &script)
}

pub fn man(session: &Session, directory: Option<PathBuf>) -> Outcome {
    let command = Arguments::command().disable_help_subcommand(true);
    let Some(directory) = directory else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        return print(session, "page", &page);
    };
    let name = directory.to_string_lossy();
    std::fs::create_dir_all(&directory)
        .and_then(|()| clap_mangen::generate_to(command, &directory))
        .map_err(|error| {
            Code::InvalidArguments.because(format!("cannot write to {name}: {error}"))
        })?;
    session.conclude(&json!({ "dir": name }), &format!("the man pages are in {name}"))
}

pub fn schema(session: &Session, kind: SchemaKind) -> Outcome {
    let text = match kind {
        SchemaKind::Config => Schema::Config.text(),
        SchemaKind::Flow => Schema::Flow.text(),
    };
    let schema: Value =
        serde_json::from_str(text).map_err(|error| Code::Internal.because(error))?;
    session.conclude(&json!({ "kind": kind, "schema": schema }), text)
}

/// With `--json`, the text is the `field` of `data`.
fn print(session: &Session, field: &str, text: &[u8]) -> Outcome {
    let text = String::from_utf8_lossy(text);
    session.conclude(&json!({ field: text }), &text)
}
