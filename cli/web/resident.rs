//! The board in the daemon's process. Once opened it comes back with every daemon, at the same
//! address and with the same token, until it is closed.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use assize_engine::answer::{Answer, Code, Rejection, arguments};
use assize_engine::daemon::{Extension, Operator};
use assize_engine::text::clip;
use axum::http::uri::Authority;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Key, LOOPBACK, Server, Source, internal};

pub const VERBS: &[&str] = &["ui"];

#[derive(clap::Args, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UiArgs {
    /// Where to listen [default: where it last did, or a free port on 127.0.0.1]
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// A name that it is reached by, as through a proxy; may be repeated
    #[arg(long, value_name = "NAME")]
    pub host: Vec<String>,
    /// Stop serving, and make the token worthless
    #[arg(long, conflicts_with_all = ["listen", "host"])]
    pub close: bool,
}

/// What the next daemon needs to serve the same board.
#[derive(Clone, Serialize, Deserialize)]
struct Opening {
    listen: SocketAddr,
    hosts: Vec<String>,
    key: Key,
}

#[derive(Default)]
pub struct Resident(Mutex<Option<(Server, Opening)>>);

impl UiArgs {
    pub fn checked_hosts(&self) -> Result<Vec<String>, Rejection> {
        let is_name = |name: &&String| name.parse::<Authority>().is_ok_and(|it| it.host() == *name);
        match self.host.iter().find(|name| !is_name(name)) {
            None => Ok(self.host.clone()),
            Some(other) => Err(Code::InvalidArguments.because(format!(
                "`{}` is no host name; write it like `board.example.com`, without scheme or port",
                clip(other, 80)
            ))),
        }
    }
}

impl Opening {
    fn path(operator: &Operator) -> PathBuf {
        operator.state_dir().join("ui.json")
    }

    fn read(operator: &Operator) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::path(operator)).ok()?).ok()
    }

    /// In one step, and so that only this user can read it.
    fn write(&self, operator: &Operator) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(operator.state_dir())?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.as_file().sync_all()?;
        draft.persist(Self::path(operator))?;
        Ok(())
    }

    fn serve(self, operator: &Operator) -> Result<(Server, Self), Rejection> {
        let source = Source::Daemon(operator.clone());
        let server = Server::open(source, self.listen, self.hosts.clone(), &self.key)?;
        let listen = server.address;
        Ok((server, Self { listen, ..self }))
    }
}

impl Resident {
    fn lock(&self) -> MutexGuard<'_, Option<(Server, Opening)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, operator: &Operator, args: &UiArgs) -> Answer {
        let (mut open, hosts) = (self.lock(), args.checked_hosts()?);
        // A board that could not come back starts afresh: its pages may have given their token to
        // whatever has its port.
        let now = open.as_ref().map(|(_, opening)| opening.clone());
        let mut wanted = match now.clone() {
            Some(opening) => opening,
            None => Opening { listen: LOOPBACK, hosts: Vec::new(), key: Key::random()? },
        };
        let is_elsewhere =
            |listen: &SocketAddr| listen.port() != 0 || listen.ip() != wanted.listen.ip();
        wanted.listen = args.listen.filter(is_elsewhere).unwrap_or(wanted.listen);
        wanted.hosts = if hosts.is_empty() { wanted.hosts } else { hosts };

        match &*open {
            Some((server, it)) if (it.listen, &it.hosts) == (wanted.listen, &wanted.hosts) => {
                server.invite()
            }
            _ => {
                *open = None;
                let opened = wanted.serve(operator).and_then(|(server, opening)| {
                    opening.write(operator).map_err(internal)?;
                    Ok((server, opening))
                });
                match opened {
                    Ok(opened) => open.insert(opened).0.invite(),
                    Err(refusal) => {
                        *open = now.and_then(|before| before.serve(operator).ok());
                        Err(refusal)
                    }
                }
            }
        }
    }

    fn close(&self, operator: &Operator) -> Answer {
        let mut open = self.lock();
        let was_open = open.take().is_some();
        match std::fs::remove_file(Opening::path(operator)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(internal(error)),
            _ => Ok(json!({ "closed": was_open })),
        }
    }
}

impl Extension for Resident {
    fn verbs(&self) -> &'static [&'static str] {
        VERBS
    }

    fn start(&self, operator: Operator) -> Result<(), Rejection> {
        let Some(opening) = Opening::read(&operator) else { return Ok(()) };
        *self.lock() = Some(opening.serve(&operator)?);
        Ok(())
    }

    fn answer(&self, operator: Operator, verb: &str, args: Value) -> Answer {
        match arguments(verb, args)? {
            UiArgs { close: true, .. } => self.close(&operator),
            args => self.open(&operator, &args),
        }
    }

    fn stop(&self) {
        self.lock().take();
    }
}
