//! What each verb does at the terminal.

mod daemon;
mod follow;
mod input;
mod install;
mod kv;
mod log;
mod logs;
mod nodes;
mod setup;
mod sim;
mod tickets;
pub mod ui;
mod worker;

use serde_json::{Value, json};

use crate::args::{Show, Verb};
use crate::render::{self, ack};
use crate::session::{Outcome, Session};

pub fn dispatch(session: &mut Session, verb: Verb) -> Outcome {
    let none = json!({});
    if matches!(verb, Verb::Init | Verb::Demo(_) | Verb::Daemon(_)) {
        session.require_repository()?;
    }
    match verb {
        Verb::Demo(args) => crate::demo::run(session, args),
        Verb::Init => setup::init(session),
        Verb::Doctor => setup::doctor(session),
        Verb::Template { kind } => setup::template(session, kind),
        Verb::Schema { kind } => install::schema(session, kind),
        Verb::Completions { shell } => install::completions(session, shell),
        Verb::Man { dir } => install::man(session, dir),
        Verb::Add(args) => tickets::add(session, *args),
        Verb::Review(args) => tickets::review(session, &args),
        Verb::Post(args) => tickets::post(session, args),
        Verb::Reindex { .. } => tickets::change(session, "reindex", none),
        Verb::Edit(args) => tickets::edit(session, *args),
        Verb::Link(args) => tickets::change(session, "link", args),
        Verb::Unlink(args) => tickets::change(session, "unlink", args),
        Verb::Comment(args) => tickets::comment(session, args),
        Verb::Remove(args) => tickets::remove(session, args),
        Verb::Run(args) => tickets::run(session, args),
        Verb::Board(args) => follow::board(session, args),
        Verb::Ui(args) => ui::ui(session, args),
        Verb::Show(args) => follow::show(session, args),
        Verb::Status => follow::show(session, Show::default()),
        Verb::Watch { reference, tail } => follow::watch(session, reference, tail),
        Verb::Wait { run, timeout } => follow::wait(session, run, timeout),
        Verb::List => follow::list(),
        Verb::Logs(args) => logs::logs(session, args),
        Verb::Events(args) => follow::events(session, args),
        Verb::Spend => session.ask("spend", none, crate::render::spend::spend),
        Verb::Why(args) => log::why(session, args),
        Verb::Diff(args) => session.ask("diff", args, render::replay::diff),
        Verb::Replay(args) => log::replay(session, args),
        Verb::Races(args) => session.ask("races", args, render::replay::races),
        Verb::Log { action } => log::log(session, action),
        Verb::Cancel(args) => session.ask("cancel", args, ack::cancelled),
        Verb::Retry(args) => session.ask("retry", args, ack::moved),
        Verb::Hold(args) => session.ask("hold", args, ack::moved),
        Verb::Ready(args) => session.ask("ready", args, ack::moved),
        Verb::Block(args) => session.ask("block", args, ack::moved),
        Verb::Unblock(args) => session.ask("unblock", args, ack::moved),
        Verb::Approve(args) => session.ask("approve", args, ack::answered),
        Verb::Reject(args) => session.ask("reject", args, ack::answered),
        Verb::Claim(args) => session.ask("claim", args, ack::claimed),
        Verb::Heartbeat(args) => session.ask("heartbeat", args, ack::renewed),
        Verb::Complete(args) => session.ask("complete", args, ack::moved),
        Verb::Reclaim(args) => session.ask("reclaim", args, ack::moved),
        Verb::Kv { action } => kv::kv(session, action),
        Verb::Pause => session.ask("pause", none, |_: &Value| {
            "paused: live runs go on, and none starts until `assize resume`".into()
        }),
        Verb::Resume => session.ask("resume", none, |_: &Value| "resumed".into()),
        Verb::Nodes { action } => nodes::nodes(session, action),
        Verb::Daemon(args) => daemon::daemon(session, &args),
        Verb::Stop(args) => daemon::stop(session, args),
        Verb::Sim(args) => sim::sim(session, args),
        Verb::Brief => worker::brief(session),
        Verb::Note { text } => worker::note(session, &text),
        Verb::Verdict(args) => worker::verdict(session, args),
        Verb::Report { file } => worker::report(session, &file),
        Verb::Mcp => worker::mcp(session),
        Verb::Openhands { order } => worker::openhands(session, &order),
        Verb::Supervise { directory } => Ok(assize_engine::daemon::supervise(&directory)?),
    }
}
