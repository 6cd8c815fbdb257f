//! Talking to a daemon, and starting one when there is none.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use assize_core::answer::{Answer, Code, Rejection};
use assize_effects::process::launch::inherited_environment;
use assize_effects::process::linux::Identity;
use assize_host::paths::RepoPaths;
use assize_host::random_hex;
use serde_json::Value;

use super::protocol::{self, REQUEST_LIMIT, Reply, Request, VERSION};
use super::server::{Server, last_server};
use super::{link_program, lock_state};

const OPERATOR_PATIENCE: Duration = Duration::from_secs(60);
/// A worker's verdict may stand for an hour's work, so it waits long for the daemon to come back.
const WORKER_PATIENCE: Duration = Duration::from_secs(60 * 60);
const LONGEST_REPLY: Duration = Duration::from_secs(5 * 60);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

enum Role {
    Operator { repo: RepoPaths, starts_daemon: bool },
    Worker { socket: PathBuf, token: String },
}

/// A connection that outlasts restarts of the daemon. A request that was cut off is sent again
/// under the same idempotency key, so it takes effect once.
pub struct Client {
    role: Role,
    connection: Option<BufReader<UnixStream>>,
    requests: u32,
    /// Whether this client started the daemon.
    pub started_daemon: bool,
}

impl Client {
    /// Starts the daemon if need be, by running this program with `daemon --foreground --detach`.
    pub fn operator(repo: RepoPaths) -> Self {
        Self::new(Role::Operator { repo, starts_daemon: true })
    }

    pub fn worker(socket: PathBuf, token: String) -> Self {
        Self::new(Role::Worker { socket, token })
    }

    fn new(role: Role) -> Self {
        Self { role, connection: None, requests: 0, started_daemon: false }
    }

    /// From now on, wait for a daemon instead of starting one. A follower must not undo a `stop`.
    pub fn never_start_daemon(&mut self) {
        if let Role::Operator { starts_daemon, .. } = &mut self.role {
            *starts_daemon = false;
        }
    }

    /// Whether any daemon holds the state, be it starting, restarting or stopping.
    pub fn daemon_exists(&self) -> bool {
        match &self.role {
            Role::Operator { repo, .. } => {
                last_server(repo).is_some_and(|server| server.process.is_alive())
                    || (repo.daemon_lock().exists() && lock_state(repo).is_err())
            }
            Role::Worker { .. } => true,
        }
    }

    /// Whether the last daemon was ended by anything but `stop`, and so may have left agents at work.
    pub fn may_have_orphans(&self) -> bool {
        let Role::Operator { repo, .. } = &self.role else { return false };
        // One that started on a full disk could not record itself.
        last_server(repo).is_some() || repo.operator_socket().exists()
    }

    /// How the running daemon differs from this program, and what to do, if it is another release
    /// or its binary has been installed over.
    pub fn mismatch(&self) -> Option<String> {
        let Role::Operator { repo, .. } = &self.role else { return None };
        let (Server { process, version }, own) = (last_server(repo)?, env!("CARGO_PKG_VERSION"));
        let difference = if version != own {
            format!("is version {version}, and this command is {own}")
        } else {
            process.binary_is_gone().then_some("is older than the installed binary")?.into()
        };
        let advice = "`assize daemon restart` replaces it without stopping agents";
        process.is_alive().then(|| format!("the daemon {difference}; {advice}"))
    }

    /// Has the daemon become this program, wherever its own was. The answer describes the old one.
    pub fn restart(&mut self) -> Answer {
        if let Role::Operator { repo, .. } = &self.role
            && self.daemon_exists()
        {
            let linked = std::env::current_exe().and_then(|program| link_program(repo, &program));
            linked.map_err(|error| Code::Internal.because(format!("cannot upgrade: {error}")))?;
        }
        self.call("restart", Value::Null)
    }

    /// The id of the last request.
    pub fn request_id(&self) -> Value {
        format!("req-{}-{}", std::process::id(), self.requests).into()
    }

    pub fn call(&mut self, verb: &str, args: Value) -> Answer {
        self.requests += 1;
        let (token, patience) = match &self.role {
            Role::Operator { .. } => (None, OPERATOR_PATIENCE),
            Role::Worker { token, .. } => (Some(token.clone()), WORKER_PATIENCE),
        };
        let (waits_for_storage, idempotency_key) = (token.is_some(), random_hex::<12>().ok());
        let request = Request {
            v: VERSION,
            id: self.request_id(),
            verb: verb.into(),
            args,
            token,
            idempotency_key,
        };
        let line =
            serde_json::to_string(&request).map_err(|error| Code::Internal.because(error))? + "\n";
        if line.len() > REQUEST_LIMIT {
            return Err(protocol::too_large());
        }
        let (mut failing_since, mut pause) = (None, Duration::from_millis(2));
        // Only the same request, sent again, can find out whether a write went through.
        let mut doubt = None;
        loop {
            let fault = match self.exchange(&line)? {
                Ok(Err(open)) if open.details["in_doubt"] == true => doubt.insert(open).clone(),
                Ok(Err(away)) if away.code == Code::StorageUnavailable && doubt.is_some() => {
                    doubt.clone().unwrap_or(away)
                }
                Ok(Err(stopping)) if stopping.code == Code::DaemonUnavailable => stopping,
                Ok(Err(full)) if full.code == Code::StorageUnavailable && waits_for_storage => full,
                Ok(answer) => return answer,
                Err(error) => self.unreachable(&error),
            };
            self.connection = None;
            if failing_since.get_or_insert_with(Instant::now).elapsed() > patience {
                return Err(fault);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// The outer error is final. The one inside may pass, if a daemon is on its way.
    fn exchange(&mut self, line: &str) -> Result<io::Result<Answer>, Rejection> {
        let connection = match self.connection.take() {
            Some(connection) => Ok(connection),
            None => self.connect()?.map(BufReader::new),
        };
        Ok(connection.and_then(|mut connection| {
            // A daemon that is frozen must not hold its clients for ever.
            connection.get_ref().set_read_timeout(Some(LONGEST_REPLY))?;
            connection.get_ref().set_write_timeout(Some(LONGEST_REPLY))?;
            connection.get_mut().write_all(line.as_bytes())?;
            let reply = read_reply(&mut connection)?;
            self.connection = Some(connection);
            Ok(reply.into_answer())
        }))
    }

    fn connect(&mut self) -> Result<io::Result<UnixStream>, Rejection> {
        match &self.role {
            Role::Worker { socket, .. } => match UnixStream::connect(socket) {
                // No daemon has ever listened here, or this process may not reach it.
                Err(error) if !socket.with_file_name("").is_dir() || !is_absence(&error) => {
                    Err(self.unreachable(&error))
                }
                connected => Ok(connected),
            },
            Role::Operator { repo, starts_daemon } => {
                if repo.operator_socket().exists() {
                    repo.make_private_dirs().map_err(|error| self.unreachable(&error))?;
                }
                match UnixStream::connect(repo.operator_socket()) {
                    Err(error) if !is_absence(&error) => Err(self.unreachable(&error)),
                    Err(_) if *starts_daemon && !self.daemon_exists() => {
                        self.started_daemon = start_daemon(repo)?;
                        Ok(UnixStream::connect(repo.operator_socket()))
                    }
                    connected => Ok(connected),
                }
            }
        }
    }

    fn unreachable(&self, error: &io::Error) -> Rejection {
        Code::DaemonUnavailable.because(match &self.role {
            Role::Operator { repo, .. } => format!(
                "the daemon does not answer: {error}; `assize daemon` starts it, and its log is {}",
                repo.daemon_log().display()
            ),
            Role::Worker { socket, .. } => {
                format!("no daemon answers at {}: {error}", socket.display())
            }
        })
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

fn read_reply(from: &mut impl BufRead) -> io::Result<Reply> {
    let mut line = String::new();
    match from.read_line(&mut line)? {
        0 => Err(io::Error::other("it hung up")),
        _ => Ok(serde_json::from_str(&line)?),
    }
}

/// Whether the new daemon is the one that serves. Another client's may have got there first.
fn start_daemon(repo: &RepoPaths) -> Result<bool, Rejection> {
    let failed =
        |error| Code::DaemonUnavailable.because(format!("the daemon did not start: {error}"));
    let mut command = Command::new(std::env::current_exe().map_err(failed)?);
    command.args(["--json", "daemon", "--foreground", "--detach"]).current_dir(&repo.root);
    command.env_clear().envs(inherited_environment());
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(failed)?;
    match child.stdout.take().map(|stdout| read_reply(&mut BufReader::new(stdout))) {
        Some(Ok(Reply { error: None, .. })) => Ok(true),
        Some(Ok(Reply { error: Some(error), .. })) if error.code != Code::Conflict => Err(error),
        // It lost the race for the lock, or was killed. Either way, look again.
        _ => child.wait().map(|_| false).map_err(failed),
    }
}

/// Waits a bounded time for the process `pid` to end, and says whether it has.
pub fn await_exit(pid: i32) -> bool {
    let (process, began) = (Identity::of(pid), Instant::now());
    while process.as_ref().is_some_and(Identity::is_alive) {
        if began.elapsed() > OPERATOR_PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

/// The program that a daemon which restarts is to become.
pub fn successor(repo: &RepoPaths) -> io::Result<PathBuf> {
    repo.bin_dir().join("assize").read_link()
}

/// Leaves the terminal's session, so that closing the terminal does not end this process.
pub fn detach() {
    // This fails only for a process that has already left, as after a restart.
    let _ = rustix::process::setsid();
}
