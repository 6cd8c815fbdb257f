//! The client, as another program uses it. It finds the state directory through its environment, so
//! the test runs its body in a copy of this process that has the world's environment.

use assize_engine::answer::Code;
use assize_engine::daemon::client::Client;
use assize_engine::paths::RepoPaths;
use assize_engine::verbs::{AddArgs, BoardQuery, DaemonArgs, HoldArgs, ReadyArgs, TakesAsOf, args};
use assize_engine::view::Moment;
use assize_projections::board::TicketState;

use crate::web::world_with;
use crate::world::{BINARY, COMMIT, assert_has};

const INSIDE: &str = "ASSIZE_TEST_IS_CLIENT";

#[test]
fn another_program_starts_the_daemon_and_gets_typed_replies() {
    if std::env::var_os(INSIDE).is_some() {
        return use_the_client(RepoPaths::discover(&std::env::current_dir().unwrap()).unwrap());
    }
    let world = world_with(COMMIT);
    let mut copy = world.command(std::env::current_exe().unwrap());
    let output = copy.env(INSIDE, "1").arg("another_program_starts_the_daemon").output().unwrap();
    assert_has(String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
    assert_eq!(world.show("TICK-1")["state"], "held");
}

fn use_the_client(repo: RepoPaths) {
    assert_eq!(Client::attach(repo.clone()).err().unwrap().code, Code::DaemonUnavailable);
    let mut starter = Client::starting(repo.clone(), BINARY);
    let pid = starter.ask(&DaemonArgs::default()).unwrap().pid;
    assert!(starter.started_daemon);

    let mut client = Client::attach(repo).unwrap();
    assert_eq!(client.ask(&DaemonArgs::default()).unwrap().pid, pid);
    let added = client.ask(&args!(AddArgs { title: "Typed".into(), manual: true })).unwrap();
    let held = client.ask(&args!(HoldArgs { ticket: added.tickets[0].ticket.id.to_string() }));
    assert_eq!(held.unwrap().state, TicketState::Held);
    let missing = client.ask(&args!(ReadyArgs { ticket: "TICK-9".into() }));
    assert_eq!(missing.unwrap_err().code, Code::NotFound);

    assert_eq!(client.ask(&BoardQuery::default()).unwrap().counts[&TicketState::Held], 1);
    let then = client.ask(&BoardQuery::default().as_of(Some(Moment::Event(1)))).unwrap();
    assert_eq!((then.as_of.unwrap().seq, then.reply.counts[&TicketState::Held]), (1, 0));
}
