//! `ui`.

use std::net::SocketAddr;
use std::sync::Arc;

use assize_engine::verbs::{UiArgs, UiReply, args};
use assize_engine::view::Archive;
use tokio::signal::unix::{SignalKind, signal};

use crate::received::Received;
use crate::render::{BOLD, paint};
use crate::session::{Outcome, Session};
use crate::web::{Key, LOOPBACK, Server, Source, checked_hosts};

#[derive(clap::Args)]
pub struct Ui {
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

pub fn ui(session: &mut Session, Ui { listen, host, close }: Ui) -> Outcome {
    let Some(export) = session.export_path.as_ref().filter(|_| !close) else {
        let reply = session.call(&args!(UiArgs { listen, host, close }))?;
        return announce(
            session,
            reply,
            "It stays open with the daemon, until `assize ui --close`.",
        );
    };
    let source = Source::Export(Arc::new(Archive::open(export)?));
    let listen = listen.unwrap_or(LOOPBACK);
    let server = Server::open(source, listen, checked_hosts(&host)?, &Key::random()?)?;
    until_interrupted(|| {
        let reply = Received::of(&UiReply::Open(server.invite()?));
        announce(session, reply, "It shows the export, until Ctrl-C.")
    })
}

pub fn announce(session: &Session, reply: Received<UiReply>, how_long: &str) -> Outcome {
    if matches!(reply.verbatim()?, UiReply::Open(link) if !link.listen.ip().is_loopback()) {
        session.warn(
            "the board speaks plain HTTP, and its token runs commands as you; beyond a network that \
             you trust, use an SSH tunnel or a proxy with TLS",
        );
    }
    session.answer(reply, |reply| match reply {
        UiReply::Open(link) => format!(
            "The board is at {}\nThat link signs one browser in. {how_long}\nAPI token: {}",
            paint(BOLD, &link.url),
            link.token
        ),
        UiReply::Closed { closed: true } => {
            "the board is closed, and its token is worthless".into()
        }
        _ => "the board is not open".into(),
    })
}

/// Calls `begin`, and returns once this process has been asked to end.
pub fn until_interrupted(begin: impl FnOnce() -> Outcome) -> Outcome {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (mut terminate, mut hang_up) =
            (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        begin()?;
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = hang_up.recv() => Ok(()),
        }
    })
}
