//! What each verb does at the terminal.

mod daemon;
mod follow;
mod logs;
mod setup;
mod tickets;

use assize_engine::answer::Code;
use serde_json::{Value, json};

use crate::args::{Show, Verb};
use crate::render::{self, text};
use crate::session::{Outcome, Session, is_worker};

pub fn dispatch(session: &mut Session, verb: Verb) -> Outcome {
    let none = json!({});
    match verb {
        Verb::Demo(args) => crate::demo::run(session, args),
        Verb::Init => setup::init(session),
        Verb::Template { kind } => setup::template(session, kind),
        Verb::Add(args) => tickets::add(session, *args),
        Verb::Post(args) => tickets::post(session, args),
        Verb::Run(args) => session.ask("run", args, render::ack::queued),
        Verb::Show(args) => follow::show(session, args),
        Verb::Status => follow::show(session, Show::default()),
        Verb::Watch { reference } => {
            follow::show(session, Show { reference, follow: true, ..Show::default() })
        }
        Verb::Wait(args) => follow::show(
            session,
            Show { reference: Some(args.run), follow: true, quiet: true, ..Show::default() },
        ),
        Verb::Logs(args) => logs::logs(session, args),
        Verb::Events(args) => follow::events(session, args),
        Verb::Cancel(args) => session.ask("cancel", args, |data: &Value| {
            format!(
                "{} cancelled; its worktree is kept at {}",
                text(&data["id"]),
                text(&data["worktree"])
            )
        }),
        Verb::Retry(args) => session.ask("retry", args, render::ack::moved),
        Verb::Hold(args) => session.ask("hold", args, render::ack::moved),
        Verb::Ready(args) => session.ask("ready", args, render::ack::moved),
        Verb::Pause => session.ask("pause", none, |_: &Value| {
            "paused: live runs go on, and none starts until `assize resume`".into()
        }),
        Verb::Resume => session.ask("resume", none, |_: &Value| "resumed".into()),
        Verb::Daemon(args) => daemon::daemon(session, &args),
        Verb::Stop(args) => daemon::stop(session, args),
        Verb::Brief => as_worker(session)?.ask("brief", none, render::brief),
        Verb::Note { text } => {
            as_worker(session)?
                .ask("note", json!({ "text": text.join(" ") }), |_: &Value| "noted".into())
        }
        Verb::Verdict(args) => as_worker(session)?.ask("verdict", args, |data: &Value| {
            let report = &data["verdict"];
            format!(
                "verdict `{}` recorded for stage {}",
                text(&report["verdict"]),
                text(&report["stage"])
            )
        }),
        Verb::Supervise { directory } => Ok(assize_engine::daemon::supervise(&directory)?),
    }
}

fn as_worker(session: &mut Session) -> Outcome<&mut Session> {
    let message = "this verb is for an agent inside a run, which has ASSIZE_SOCKET and ASSIZE_TOKEN \
                   set; to look at a ticket yourself, use `assize show`";
    if is_worker() { Ok(session) } else { Err(Code::Unauthorized.because(message).into()) }
}
