//! The conformance tier: the real Agent Server, with the scripted model behind it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::fake::KEY;
use super::{BUILD, FAIL, PASS, REVIEWED, WORK, configure, executions};
use crate::conformance::model::{INPUT, Model, OUTPUT, Step};
use crate::conformance::{isolated, part};
use crate::world::{World, assert_has, is_alive, items, wait_until};

/// No port is taken in a new namespace.
const SERVER: &str = "127.0.0.1:18000";
/// Notes its process id, and ends by itself only with the test.
const HANG: &str = r#"sh -c 'echo $$ >>"$OUT/hung"; while [ -d "$OUT" ]; do sleep 1; done'"#;

/// Killed when dropped, and then its tmux by the second command.
struct Server(Child, Command);

impl Server {
    fn start(world: &World) -> Self {
        let (home, log) = (world.out("server"), world.out("server.log"));
        fs::create_dir_all(home.join("skills")).unwrap();
        let mut command = world.command(part("openhands/bin/python"));
        command.args(["-m", "openhands.agent_server", "--host", "127.0.0.1", "--port", "18000"]);
        command.envs(["TMPDIR", "TMUX_TMPDIR", "EXTENSIONS_PATH"].map(|name| (name, &home)));
        let extras = ["OH_ENABLE_VSCODE", "OH_PRELOAD_TOOLS", "OH_ENABLE_BROWSER"];
        command.envs(extras.map(|name| (name, "false")));
        command.env("OH_SESSION_API_KEYS_0", KEY).env("OH_SECRET_KEY", "made-up-cipher");
        command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("LANG", "C.UTF-8");
        let log = File::options().append(true).create(true).open(log).unwrap();
        let mut end_tmux = world.command("sh");
        end_tmux
            .args(["-c", r#"for s in "$0"/tmux-*/*; do tmux -S "$s" kill-server; done"#])
            .arg(&home);
        command.current_dir(home).stdout(log.try_clone().unwrap()).stderr(log);
        let (mut server, began) = (Self(command.spawn().unwrap(), end_tmux), Instant::now());
        // Its first start compiles a great deal of Python, which may outlast `wait_until`.
        while !ask_server("GET", "/ready", &json!({})).is_some_and(|status| status.contains("200"))
        {
            let failed = server.0.try_wait().unwrap().is_some() || began.elapsed().as_secs() > 300;
            assert!(!failed, "the server did not start:\n{}", world.read("server.log"));
            std::thread::sleep(Duration::from_millis(200));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
        let _ = self.1.output();
    }
}

/// The status line of the server's answer.
fn ask_server(method: &str, path: &str, body: &Value) -> Option<String> {
    let (mut stream, body) = (TcpStream::connect(SERVER).ok()?, body.to_string());
    let head = format!(
        "{method} {path} HTTP/1.0\r\nx-session-api-key: {KEY}\r\ncontent-type: application/json"
    );
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    answer.lines().next().map(Into::into)
}

fn save_profiles(model: &Model) {
    let base_url = format!("{}/v1", model.url);
    let llm =
        json!({ "model": "openai/gpt-4o", "base_url": base_url, "api_key": "x", "num_retries": 0 });
    let agent = json!({ "agent_kind": "openhands", "llm_profile_ref": "fast", "secret_refs": [] });
    for (path, body) in [("profiles/fast", json!({ "llm": llm })), ("agent-profiles/coder", agent)]
    {
        assert_has(ask_server("POST", &format!("/api/{path}"), &body).unwrap(), "201");
    }
}

fn shell(command: &str) -> Step {
    Step::Call("terminal", json!({ "command": command }))
}

fn say(words: &str) -> Step {
    Step::Say(words.into())
}

/// One server serves every scene, because it is slow to start.
#[test]
#[ignore = "needs the real Agent Server"]
fn the_real_agent_server_builds_reviews_restarts_and_is_interrupted() {
    isolated(|| {
        let mut world = World::new();
        // The server's shell needs the system's tools, and only tmux lets an interrupt reach a command.
        world.environment.push(("PATH".into(), "/usr/bin:/bin".into()));
        let (model, server) = (Model::serve([say("Too soon")]), Server::start(&world));
        save_profiles(&model);
        world.environment.push(("SESSION".into(), KEY.into()));
        configure(&world, json!({ "url": format!("http://{SERVER}"), "agent_profile": "coder" }));
        world.flow("default", REVIEWED);
        world.flow("plain", BUILD);
        assert_has(world.say(&["doctor"]), "with the agent profile");

        let _server = a_repair_outlasts_a_killed_server(&world, &model, server);
        cancel_ends_the_running_command(&world, &model);
        a_rate_limit_falls_back(&world, &model);
    });
}

fn a_repair_outlasts_a_killed_server(world: &World, model: &Model, server: Server) -> Server {
    let build = [shell(WORK), say("I built it")];
    let review = [shell("touch ../stray"), shell("git diff --no-color main...HEAD"), say(FAIL)];
    let repair = [shell(HANG), shell(WORK), say("Repaired"), say(PASS)];
    model.follow(build.into_iter().chain(review).chain(repair));
    let ticket = world.add(&["Write two lines"]);
    world.await_mark("hung");
    drop(server);
    let server = Server::start(world);
    world.await_state(&ticket, "merged");

    assert_eq!(world.git("show main:work"), "line\nline");
    assert!(!world.root.join(".worktrees/stray").exists());
    let asked = model.requests();
    assert_has(&asked[3], "You may only read");
    assert_has(&asked[4], "+line");
    assert_has(&asked[7], "I built it");
    assert_eq!(asked[7].matches("One line is too few").count(), 1, "the repair was asked for once");
    let run = world.show("TICK-1-r1");
    // The repair made three calls, but the killed server had not yet saved its count of the first.
    let rows =
        [2, 3, 2, 1].map(|calls| json!(["fast", "openai/gpt-4o", INPUT * calls, OUTPUT * calls]));
    assert_eq!(
        executions(&run, &["profile", "model", "input_tokens", "output_tokens"]),
        json!(rows)
    );
    let costs = executions(&run, &["cost_usd"]);
    assert!(items(&costs).iter().all(|row| row[0].as_f64() > Some(0.0)), "{costs}");
    server
}

fn cancel_ends_the_running_command(world: &World, model: &Model) {
    fs::remove_file(world.out("hung")).unwrap();
    model.follow([shell(HANG)]);
    let ticket = world.add(&["Hang"]);
    let command = world.await_mark("hung").parse().unwrap();
    world.ok(&["cancel", &ticket]);
    wait_until("the command has ended", || !is_alive(command));
}

fn a_rate_limit_falls_back(world: &World, model: &Model) {
    model.follow([Step::Refuse(429, "rate_limit_exceeded", "Rate limit reached", String::new())]);
    world.await_state(&world.add(&["More", "--target", "auto", "--flow", "plain"]), "merged");
    assert_eq!(executions(&world.show("TICK-3-r1"), &["target"]), json!([["remote"], ["local"]]));
}
