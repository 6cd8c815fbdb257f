//! `sandbox`, which needs no daemon.

use assize_engine::answer::Code;
use assize_engine::paths::RepoPaths;
use assize_engine::sandbox;
use clap::Args;

use crate::session::{Failure, Outcome, repo};

#[derive(Args)]
pub struct Sandbox {
    /// The agent target whose sandbox to use, if not the default one
    #[arg(long)]
    target: Option<String>,
    /// For our own git's hooks and filters: the policy, as JSON
    #[arg(long, hide = true)]
    for_git: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub fn sandbox(Sandbox { target, for_git, command }: Sandbox) -> Outcome {
    let here = std::env::current_dir()?;
    let status = match for_git.zip(std::env::var_os("ASSIZE_REPOSITORY")) {
        Some((policy, root)) => {
            let repo =
                RepoPaths::discover(root.as_ref()).map_err(|it| Code::Internal.because(it))?;
            sandbox::run_for_git(&repo, &here, &policy, &command)?
        }
        None => {
            let checkout = here.ancestors().find(|it| it.join(".git").exists()).unwrap_or(&here);
            sandbox::try_out(&repo()?, checkout, target.as_deref(), &command)?
        }
    };
    if status == 0 { Ok(()) } else { Err(Failure::Status(status as u8)) }
}
