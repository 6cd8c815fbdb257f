//! `daemon`, `daemon restart` and `stop`.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use assize_engine::answer::Code;
use assize_engine::daemon::protocol::Reply;
use assize_engine::daemon::{self, Exit, client};
use serde_json::{Value, json};

use crate::args::{Daemon, DaemonAction, Stop};
use crate::render::text;
use crate::session::{Failure, Outcome, Session, repo};
use crate::web::Resident;

const RESTART_PATIENCE: Duration = Duration::from_secs(60);

pub fn daemon(session: &mut Session, args: &Daemon) -> Outcome {
    match args.action {
        Some(DaemonAction::Restart) => restart(session),
        None if args.foreground => serve(session, args.detach),
        None => {
            let mut data = session.call("daemon", json!({}))?;
            data["outdated"] = session.client()?.mismatch().is_some().into();
            data["started"] = session.client()?.started_daemon.into();
            session.answer(data, |data: &Value| {
                describe(if data["started"] == true { "started" } else { "running" }, data)
            })
        }
    }
}

fn describe(state: &str, data: &Value) -> String {
    let [pid, version, socket, state_dir, log] =
        ["pid", "version", "socket", "state_dir", "log"].map(|key| text(&data[key]));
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
    let ready = |data| _ = session.answer(data, |data: &Value| describe("started", data));
    match daemon::serve(repo.clone(), &program, Arc::new(Resident::default()), ready) {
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
    let (old, began) = (session.client()?.restart()?, Instant::now());
    loop {
        let mut data = session.call("daemon", json!({}))?;
        if data["started_at_ms"] != old["started_at_ms"] {
            data["draining"] = false.into();
            return session.answer(data, |data: &Value| describe("restarted", data));
        }
        if began.elapsed() > RESTART_PATIENCE {
            let message = format!("the daemon did not restart; see {}", text(&old["log"]));
            return Err(Code::DaemonUnavailable.because(message).into());
        }
    }
}

pub fn stop(session: &mut Session, args: Stop) -> Outcome {
    let client = session.client()?;
    // After a crash there may be agents at work and no daemon. Only a daemon can cancel them.
    let has_orphans = args.force && client.may_have_orphans();
    if !client.daemon_exists() && !has_orphans {
        let data = json!({ "running": false, "stopping": false });
        return session.answer(data, |_: &Value| "the daemon is not running".into());
    }
    let data = session.call("stop", args)?;
    if !client::await_exit(data["pid"].as_i64().unwrap_or(0) as i32) {
        let message = format!("the daemon, pid {}, agreed to stop but is still there", data["pid"]);
        return Err(Code::Internal.because(message).into());
    }
    session.answer(data, |data: &Value| {
        let cancelled = crate::render::items(&data["cancelled_runs"])
            .map(|run| format!("cancelled {}\n", text(run)));
        cancelled.collect::<String>() + "daemon stopped"
    })
}
