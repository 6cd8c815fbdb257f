//! The `assize` command: arguments in, text or JSON out. No rule lives here.

mod args;
mod commands;
mod demo;
mod mcp;
mod render;
mod session;
mod web;

use std::process::ExitCode;

use assize_engine::answer::Code;
use clap::Parser;

use crate::args::{Arguments, Verb};
use crate::session::{Failure, Session};

/// States are made on one thread and dropped on another, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Every process of a run starts this way, so it is spared the building of the parser.
    if let [_, verb, directory] = &Vec::from_iter(std::env::args_os())[..]
        && verb == "supervise"
    {
        return execute(Session::new(false), Verb::Supervise { directory: directory.into() });
    }
    let arguments = match Arguments::try_parse_from(args::words()) {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() && std::env::args_os().any(|word| word == "--json") => {
            let rejection = Code::InvalidArguments.because(error.render().to_string().trim());
            return Session::new(true).report(Failure::Usage(rejection));
        }
        Err(error) => error.exit(),
    };
    let mut session = Session::new(arguments.json);
    session.export_path = arguments.log;
    execute(session, arguments.verb)
}

fn execute(mut session: Session, verb: Verb) -> ExitCode {
    let mut outcome = commands::dispatch(&mut session, verb);
    session.mention_mismatch(&mut outcome);
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => session.report(failure),
    }
}
