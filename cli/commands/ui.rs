//! `ui`.

use std::net::SocketAddr;
use std::sync::Arc;

use assize_engine::view::Archive;
use serde::Deserialize;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use crate::render::{BOLD, paint, text};
use crate::session::{Outcome, Session};
use crate::web::{Key, LOOPBACK, Server, Source, UiArgs};

pub fn ui(session: &mut Session, args: UiArgs) -> Outcome {
    if args.close {
        return session.ask("ui", args, |data: &Value| match data["closed"] == true {
            true => "the board is closed, and its token is worthless".into(),
            false => "the board is not open".into(),
        });
    }
    let Some(export) = &session.export_path else {
        let data = session.call("ui", args)?;
        return announce(
            session,
            data,
            "It stays open with the daemon, until `assize ui --close`.",
        );
    };
    let source = Source::Export(Arc::new(Archive::open(export)?));
    let listen = args.listen.unwrap_or(LOOPBACK);
    let server = Server::open(source, listen, args.checked_hosts()?, &Key::random()?)?;
    until_interrupted(|| announce(session, server.invite()?, "It shows the export, until Ctrl-C."))
}

pub fn announce(session: &Session, data: Value, how_long: &str) -> Outcome {
    if SocketAddr::deserialize(&data["listen"]).is_ok_and(|it| !it.ip().is_loopback()) {
        session.warn(
            "the board speaks plain HTTP, and its token runs commands as you; beyond a network that \
             you trust, use an SSH tunnel or a proxy with TLS",
        );
    }
    session.answer(data, |data: &Value| {
        let (url, token) = (paint(BOLD, text(&data["url"])), text(&data["token"]));
        format!(
            "The board is at {url}\nThat link signs one browser in. {how_long}\nAPI token: {token}"
        )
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
