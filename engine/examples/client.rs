//! Adds a held ticket to the board of the repository around the working directory, and lists the
//! board. The repository's daemon must be running: `assize daemon` starts it.

use assize_engine::daemon::client::Client;
use assize_engine::paths::RepoPaths;
use assize_engine::verbs::{AddArgs, BoardQuery, args};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut client = Client::attach(RepoPaths::discover(&std::env::current_dir()?)?)?;

    let added = client.ask(&args!(AddArgs { title: "Rotate the keys".into(), hold: true }))?;
    for entry in &added.tickets {
        println!("added {}", entry.ticket.id);
    }

    for (state, tickets) in client.ask(&BoardQuery::default())?.columns {
        for ticket in tickets {
            println!("{state}: {} {}", ticket.id, ticket.name);
        }
    }
    Ok(())
}
