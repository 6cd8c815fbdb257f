//! Telling the user's own commands what has happened.

use assize_effects::hook;
use assize_host::clock::now_ms;
use assize_projections::State;
use assize_projections::event::Channel;
use assize_projections::outbox::Notice;
use assize_query::view::{EventView, Reader};
use serde_json::json;

use super::Daemon;
use crate::log;
use crate::view::ThisMachine;

/// Gives the reason if it failed. This blocks.
pub fn send(daemon: &Daemon, state: &State, notice: &Notice) -> Option<String> {
    let config = state.settings.config()?;
    let sent = || {
        let commit =
            log::commit_at(&*daemon.log, notice.about).map_err(|error| error.to_string())?;
        let event = commit.as_ref().and_then(|commit| EventView::at(commit, notice.about));
        let (event, ticket) =
            event.zip(state.board.get(&notice.ticket)).ok_or("the event is not in the log")?;
        let (argv, input) = match notice.channel {
            Channel::Source => {
                let by_a_person = if event.kind == "ticket_closed" { "done" } else { "merged" };
                let outcome = event.data["outcome"].as_str().unwrap_or(by_a_person);
                (
                    &config.ticket_source,
                    json!({ "verb": "report", "ticket": ticket.id, "outcome": outcome }),
                )
            }
            Channel::Notify => {
                let row = Reader::new(&ThisMachine(&daemon.repo), &*daemon.log, state, now_ms())
                    .row(ticket);
                let mut input = json!(event);
                (input["name"], input["state"], input["reason"]) =
                    (json!(row.name), json!(row.state), json!(row.reason));
                // The event has a `cause` of its own, which is the number of an earlier event.
                (input["ticket_cause"], input["advice"], input["next"]) =
                    (json!(row.cause), json!(row.advice), json!(row.next));
                (&config.notify, input)
            }
        };
        let argv = argv.as_ref().ok_or("the command is no longer configured")?;
        hook::run(&daemon.repo, argv, &input).map_err(|error| format!("the command {error}"))
    };
    let error = daemon.redact(&sent().err()?);
    tracing::warn!(about = notice.about, channel = %notice.channel, error, "a notification failed");
    Some(error)
}
