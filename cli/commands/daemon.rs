//! `daemon`, `daemon restart` and `stop`.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use assize_engine::answer::Code;
use assize_engine::daemon::protocol::Reply;
use assize_engine::daemon::{self, Exit, client};
use assize_engine::verbs::{DaemonArgs, DaemonInfo, RestartArgs, StopArgs, Verb};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::received::Received;
use crate::session::{Failure, Outcome, Session, repo};
use crate::web::PersistentUi;

const RESTART_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Daemon {
    #[command(subcommand)]
    pub action: Option<DaemonAction>,
    /// Be the daemon, as under a service manager
    #[arg(long)]
    pub foreground: bool,
    /// Leave the terminal, and say on standard output how the start went
    #[arg(long, hide = true, requires = "foreground")]
    pub detach: bool,
}

#[derive(Subcommand)]
pub enum DaemonAction {
    /// Replace the daemon with this binary, without stopping any agent
    Restart,
}

pub fn daemon(session: &mut Session, flags: &Daemon) -> Outcome {
    session.require_repository()?;
    match flags.action {
        Some(DaemonAction::Restart) => restart(session),
        None if flags.foreground => serve(session, flags.detach),
        None => {
            let info = session.call(&DaemonArgs::default())?;
            let client = session.client()?;
            let (outdated, started) = (client.mismatch().is_some(), client.started_daemon);
            let info = info.with(json!({ "outdated": outdated, "started": started }));
            session.answer(info, |info| describe(if started { "started" } else { "running" }, info))
        }
    }
}

fn describe(state: &str, info: &DaemonInfo) -> String {
    let DaemonInfo { pid, version, socket, state_dir, log, .. } = info;
    format!(
        "daemon {state}: pid {pid}, version {version}\nsocket: {socket}\nstate: {state_dir}\nlog: {log}"
    )
}

fn serve(session: &Session, detached: bool) -> Outcome {
    if detached {
        client::detach();
    }
    let (repo, program) = (repo()?, std::env::current_exe()?);
    // Whoever started a detached daemon reads one line and goes, so later writes may fail.
    let ready = |data| _ = session.answer(Received::new(data), |info| describe("started", info));
    match daemon::serve(repo.clone(), &program, Arc::new(PersistentUi::default()), ready) {
        Ok(Exit::Stop) => Ok(()),
        Ok(Exit::Restart) => {
            let program = client::successor(&repo).unwrap_or(program);
            Err(Command::new(program).args(std::env::args_os().skip(1)).exec().into())
        }
        Err(rejection) if detached => {
            session.print_json(&Reply::new(Value::Null, Err(rejection)))?;
            Err(Failure::BadOutcome)
        }
        Err(rejection) => Err(rejection.into()),
    }
}

fn restart(session: &mut Session) -> Outcome {
    let (old, began) = (RestartArgs::read_reply(session.client()?.restart()?)?, Instant::now());
    loop {
        let info = session.call(&DaemonArgs::default())?;
        if info.verbatim()?.started_at_ms != old.started_at_ms {
            let info = info.with(json!({ "draining": false }));
            return session.answer(info, |info| describe("restarted", info));
        }
        if began.elapsed() > RESTART_PATIENCE {
            let message = format!("the daemon did not restart; see {}", old.log);
            return Err(Code::DaemonUnavailable.because(message).into());
        }
    }
}

pub fn stop(session: &mut Session, stop: &StopArgs) -> Outcome {
    let client = session.client()?;
    // After a crash there may be agents at work and no daemon. Only a daemon can cancel them.
    let has_orphans = stop.force && client.may_have_orphans();
    if !client.daemon_exists() && !has_orphans {
        let data = json!({ "running": false, "stopping": false });
        return session.conclude(&data, "the daemon is not running");
    }
    let stopped = session.call(stop)?;
    if let Some(pid) = stopped.verbatim()?.pid
        && !client::await_exit(pid as i32)
    {
        let message = format!("the daemon, pid {pid}, agreed to stop but is still there");
        return Err(Code::Internal.because(message).into());
    }
    session.answer(stopped, |stopped| {
        let cancelled = stopped.cancelled_runs.iter().map(|run| format!("cancelled {run}\n"));
        cancelled.collect::<String>() + "daemon stopped"
    })
}
