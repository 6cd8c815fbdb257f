//! The verbs for trying Assize and setting it up. None needs a daemon.

use std::path::PathBuf;

use clap::Subcommand;

use crate::commands::install::{self, SchemaKind};
use crate::commands::sandbox::{Sandbox, sandbox};
use crate::commands::setup::{self, TemplateKind};
use crate::commands::sim::{self, Sim};
use crate::demo::{self, Demo};
use crate::session::{Outcome, Session};

#[derive(Subcommand)]
pub enum Verb {
    /// Watch scripted agents take a ticket to a merge, in a scratch repository
    Demo(Demo),
    /// Write a config for the agents and tests that are found here, to .agents/assize/
    Init,
    /// Check git, the agents, the config, the daemon and the log, and say how to fix each fault
    Doctor,
    /// Run one command as an agent would be run, in a copy of what is committed here
    Sandbox(Sandbox),
    /// Print an annotated example of a file
    Template { kind: TemplateKind },
    /// Print the JSON Schema of a file, for an editor
    Schema { kind: SchemaKind },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write it to this directory instead, with a page for each verb
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Test the rules in simulated worlds full of faults; needs no repository
    Sim(Sim),
}

pub fn dispatch(session: &mut Session, verb: Verb) -> Outcome {
    match verb {
        Verb::Demo(flags) => session.require_repository().and_then(|()| demo::run(session, flags)),
        Verb::Init => session.require_repository().and_then(|()| setup::init(session)),
        Verb::Doctor => setup::doctor(session),
        Verb::Sandbox(flags) => session.require_repository().and_then(|()| sandbox(flags)),
        Verb::Template { kind } => setup::template(session, kind),
        Verb::Schema { kind } => install::schema(session, kind),
        Verb::Completions { shell } => install::completions(session, shell),
        Verb::Man { dir } => install::man(session, dir),
        Verb::Sim(flags) => sim::sim(session, flags),
    }
}
