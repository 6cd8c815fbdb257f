//! Sandboxes, made by the real bubblewrap. All that they aim at is the test's own.

mod careless;
mod projects;
mod working;

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::landing::train;
use crate::world::World;

/// The train in a sandbox that can write to `$OUT`, with `sandbox` laid over that.
fn sandboxed(sandbox: Value, agent: &str) -> World {
    let world = train(json!({}), agent);
    reconfigure(&world, json!({ "sandbox": sandbox }), &[("builder", agent)]);
    world
}

fn reconfigure(world: &World, mut settings: Value, agents: &[(&str, &str)]) {
    for (key, value) in [("write", json!(world.out(""))), ("env", json!("OUT"))] {
        let listed = settings["sandbox"][key].as_array().cloned().unwrap_or_default();
        settings["sandbox"][key] = [listed, vec![value]].concat().into();
    }
    world.configure(settings, agents);
}

/// Answers each connection over HTTP, and notes it in the file `heard`.
fn answer<S: Read + Write>(connections: impl Iterator<Item = std::io::Result<S>>, heard: PathBuf) {
    for mut stream in connections.flatten() {
        let mut request = [0; 4096];
        let length = stream.read(&mut request).unwrap_or(0);
        let mut file = std::fs::File::options().append(true).create(true).open(&heard).unwrap();
        let line = String::from_utf8_lossy(&request[..length]);
        writeln!(file, "{}", line.lines().next().unwrap_or_default()).unwrap();
        _ = stream
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nhello\n");
    }
}

impl World {
    /// Serves on `address`, which this adds to the test's own network, and gives it with the port.
    fn serve(&self, name: &str, address: &str) -> String {
        let add = format!("PATH=$PATH:/usr/sbin:/sbin ip address replace {address}/32 dev lo");
        assert!(std::process::Command::new("sh").args(["-c", &add]).status().unwrap().success());
        let (listener, heard) = (TcpListener::bind((address, 0)).unwrap(), self.out(name));
        let place = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || answer(listener.incoming(), heard));
        place
    }

    fn home(&self) -> PathBuf {
        self.root.with_file_name("home")
    }

    /// What a script prints, if it succeeds, outside any sandbox.
    fn shell(&self, script: &str) -> Option<String> {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}
