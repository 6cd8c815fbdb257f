//! The `assize` command: arguments in, text or JSON out. No rule lives here.

mod args;
mod commands;
mod demo;
mod mcp;
mod render;
mod session;

use std::process::ExitCode;

use assize_engine::answer::Code;
use clap::Parser;

use crate::args::Arguments;
use crate::session::{Failure, Session};

fn main() -> ExitCode {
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
    match commands::dispatch(&mut session, arguments.verb) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => session.report(failure),
    }
}
