//! The web board without a browser. `conformance/web_board.rs` has those with one.

mod api;
pub mod http;
mod lifetime;
mod security;
mod stream;
mod views;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use self::http::{Response, request};
use crate::flows::{BUILD, MERGE, stages};
use crate::world::{BINARY, COMMIT, World, text};

/// What `ui` answered.
pub struct Ui {
    pub url: String,
    pub address: String,
    pub token: String,
}

/// Its default flow builds and merges. The flow `gated` waits for a person between the two.
pub fn world_with(builder: &str) -> World {
    let world = World::with(&stages(&[BUILD, MERGE]), &[("builder", builder)]);
    let gate = "name: gate, action: { exec: ['true'] }, result_check: human";
    world.flow("gated", &stages(&[BUILD, gate, MERGE]));
    world
}

fn opened() -> (World, Ui) {
    let world = world_with(COMMIT);
    let ui = Ui::open(&world);
    (world, ui)
}

impl Ui {
    pub fn open(world: &World) -> Self {
        Self::of(&world.ok(&["ui"]))
    }

    fn of(data: &Value) -> Self {
        let url = text(&data["url"]);
        let address = url.split('/').nth(2).unwrap().into();
        Self { url: url.into(), address, token: text(&data["token"]).into() }
    }

    /// With the token.
    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let bearer = format!("Bearer {}", self.token);
        request(&self.address, line, &[&[("Authorization", &*bearer)], headers].concat(), body)
    }

    /// The `data` of a request that succeeds.
    #[track_caller]
    pub fn post(&self, path: &str, args: Value) -> Value {
        let response = self.send(&format!("POST {path}"), &[], &args.to_string());
        let (status, mut reply) = (response.status, response.json());
        assert_eq!((status, &reply["ok"]), (200, &json!(true)), "{path} {args}: {reply}");
        reply["data"].take()
    }

    #[track_caller]
    pub fn call(&self, verb: &str, args: Value) -> Value {
        self.post(&format!("/api/v1/{verb}"), args)
    }

    pub fn head(&self) -> u64 {
        self.call("overview", json!({}))["head"].as_u64().unwrap()
    }
}

/// A command that serves a board until it is interrupted.
pub struct Serving {
    child: Child,
    pub ui: Ui,
}

impl Serving {
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        let mut command = world.command(BINARY);
        let mut child =
            command.arg("--json").args(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, ui: Ui::of(&serde_json::from_str::<Value>(&line).unwrap()["data"]) }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        rustix::process::kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        assert!(self.child.wait().unwrap().success() || std::thread::panicking());
    }
}
