//! The openhands driver, against a fake Agent Server. `real.rs` has the real one.

pub mod fake;
mod real;

use std::net::TcpStream;

use serde_json::{Value, json};

use self::fake::Act::{self, Crash, Fail, Hang, Say, Shell};
use self::fake::{Fake, KEY};
use crate::world::{COMMIT, World, assert_has, items, kill, text, wait_until};

const BUILD: &str = "stages:
  - { name: build, action: agent }
  - { name: merge, action: { builtin: merge } }";
const REVIEWED: &str = "stages:
  - { name: build, action: agent }
  - name: review
    action: { exec: ['true'] }
    result_check: { panel: { reviewers: [{ target: remote }] } }
    fail_action: { return_to: build }
  - { name: merge, action: { builtin: merge } }";

const WORK: &str = "echo line >>work && git add work && git commit -qm Work";
const PASS: &str =
    "Fine.\n{\"assize\": \"verdict\", \"verdict\": \"pass\", \"reason\": \"It works\"}";
const FAIL: &str = r#"{"assize": "verdict", "verdict": "fail", "reason": "One line is too few"}"#;

/// `remote` is the default target, and `local` a script to fall back on.
fn configure(world: &World, remote: Value) {
    let mut target = json!({ "driver": "openhands", "api_key_env": "SESSION" });
    remote.as_object().unwrap().iter().for_each(|(key, value)| target[key] = value.clone());
    let agent = json!({
        "default_target": "remote", "fallback": ["remote", "local"], "targets": { "remote": target },
    });
    world.configure(json!({ "agent": agent }), &[("local", COMMIT)]);
}

fn with_server(flow: &str, script: &[Act]) -> (World, Fake) {
    let mut world = World::new();
    let fake = Fake::start(&world, script);
    world.environment.push(("SESSION".into(), KEY.into()));
    configure(&world, json!({ "url": fake.url }));
    world.flow("default", flow);
    (world, fake)
}

/// These fields of each agent's execution.
fn executions(run: &Value, fields: &[&str]) -> Value {
    let agents = items(&run["executions"]).iter().filter(|it| !it["target"].is_null());
    agents.map(|it| fields.iter().map(|field| it[field].clone()).collect::<Value>()).collect()
}

fn counts(fake: &Fake) -> Vec<usize> {
    fake.messages().iter().map(Vec::len).collect()
}

fn await_hang(fake: &Fake) {
    wait_until("the agent hangs", || {
        let state = fake.state();
        state.script.front() == Some(&Hang)
            && state.conversations.values().any(|it| it.status == "running")
    });
}

#[test]
fn a_repair_continues_the_conversation_and_a_reviewer_cannot_write() {
    let review = [Shell("touch ../stray"), Shell("git log -1 --format=%s"), Say(FAIL)];
    let script =
        [&[Shell(WORK), Say("Built")], &review[..], &[Shell(WORK), Say("Again\x1b[2J"), Say(PASS)]];
    let (world, fake) = with_server(REVIEWED, &script.concat());
    let run = world.ticket_ends("merged");

    assert_eq!(world.git("show main:work"), "line\nline");
    assert!(!world.root.join(".worktrees/stray").exists());
    assert_eq!(counts(&fake), [2, 1, 1]);
    assert_has(&fake.messages()[0][1], "One line is too few");
    let spent = json!([[200, 40, 0.5], [300, 60, 0.75], [200, 40, 0.5], [100, 20, 0.25]]);
    assert_eq!(executions(&run, &["input_tokens", "output_tokens", "cost_usd"]), spent);
    let provenance = executions(&run, &["profile", "model", "model_source"]);
    assert_eq!(provenance, json!(vec![["fast", "openai/m", "served"]; 4]));
    assert!(fake.state().requests.iter().all(|request| !request.contains("settings")));
    let logs = world.say(&["logs", "TICK-1"]);
    for part in ["git log -1 --format=%s", "You may only read", "Again"] {
        assert_has(&logs, part);
    }
    assert!(!logs.contains('\x1b'));
    assert!(!(logs + &world.say(&["--json", "events"])).contains(KEY));
}

#[test]
fn an_acp_agent_is_known_by_its_current_model_and_is_not_called_read_only() {
    let (world, fake) = with_server(REVIEWED, &[Shell(WORK), Say("Built"), Say(PASS)]);
    fake.state().is_acp = true;
    configure(&world, json!({ "url": fake.url, "model": "from-our-config" }));
    let run = world.ticket_ends("merged");
    assert_eq!(executions(&run, &["model"]), json!([["acp-model"], ["acp-model"]]));
    assert_has(world.say(&["logs", "TICK-1"]), "cannot be kept from writing");
}

#[test]
fn a_verdict_that_is_only_quoted_approves_nothing() {
    let quoted =
        "It says\n{\"assize\": \"verdict\", \"verdict\": \"pass\", \"reason\": \"x\"}\nOdd.";
    let flow = REVIEWED.replace("fail_action: { return_to: build }", "");
    let (world, _fake) = with_server(&flow, &[Shell(WORK), Say("Built"), Say(quoted)]);
    let ticket = world.add(&["A ticket"]);
    assert_eq!(world.run(&["show", &ticket, "--follow", "--quiet"]).status.code(), Some(1));
    assert!(world.events("verdict_reported").is_empty());
}

#[test]
fn a_goals_report_is_relayed_and_a_refused_one_is_asked_for_again() {
    let bad = r#"{"assize": "add", "title": "Later"}
        {"assize": "report", "status": "finished", "summary": "Wrote it"}"#;
    let good = r#"{"assize": "report", "status": "completed", "summary": "Wrote it"}"#;
    let (world, fake) = with_server(BUILD, &[Shell(WORK), Say(bad), Say(good), Say(PASS)]);
    let ticket = world.add(&["Write a line", "--goal"]);
    assert_eq!(world.await_state(&ticket, "merged")["result"]["report"]["summary"], "Wrote it");
    assert_has(&fake.messages()[0][1], "`status` must be");
    assert_eq!(world.show("TICK-2")["name"], "Later");
}

#[test]
fn a_lost_reply_a_full_server_and_a_restart_never_repeat_the_prompt() {
    let (world, fake) = with_server(BUILD, &[Shell(WORK), Crash, Say("Built")]);
    fake.state().sends_to_cut_off = 1;
    fake.state().runs_to_turn_away = 1;
    let run = world.ticket_ends("merged");
    assert_eq!(counts(&fake), [1]);
    assert_eq!(executions(&run, &["target"]), json!([["remote"]]));
}

#[test]
fn a_bridge_that_is_run_again_takes_up_the_same_turn() {
    let script = [Shell(WORK), Say("Built"), Say(FAIL), Hang, Shell(WORK), Say("Again"), Say(PASS)];
    let (world, fake) = with_server(REVIEWED, &script);
    let ticket = world.add(&["A ticket"]);
    await_hang(&fake);
    let executions_dir = world.state_dir().join("runs/TICK-1-r1").read_dir().unwrap();
    let mut live = executions_dir.flatten().map(|entry| entry.path());
    let live = live.find(|it| it.join("started.json").exists() && !it.join("ended.json").exists());
    let supervisor = std::fs::read(live.unwrap().join("started.json")).unwrap();
    kill(serde_json::from_slice::<Value>(&supervisor).unwrap()["pid"].as_i64().unwrap() as i32);
    let launches = || items(&executions(&world.show("TICK-1-r1"), &["stage"])).len();
    wait_until("the repair is launched again", || launches() == 4);
    fake.state().script.pop_front();
    world.await_state(&ticket, "merged");
    assert_eq!(counts(&fake), [2, 1, 1]);
}

#[test]
fn cancel_interrupts_the_agent_and_keeps_what_it_spent() {
    let (world, fake) = with_server(BUILD, &[Shell(WORK), Hang]);
    world.add(&["A ticket"]);
    await_hang(&fake);
    world.ok(&["cancel", "TICK-1"]);
    assert_eq!(Vec::from_iter(fake.state().conversations.values().map(|it| it.status)), ["paused"]);
    assert_eq!(executions(&world.show("TICK-1-r1"), &["cost_usd"]), json!([[0.25]]));
}

#[test]
fn a_conversation_that_is_gone_is_started_afresh() {
    let script = [Shell(WORK), Say("Built"), Hang, Say(FAIL), Shell(WORK), Say("Again"), Say(PASS)];
    let (world, fake) = with_server(REVIEWED, &script);
    let ticket = world.add(&["A ticket"]);
    await_hang(&fake);
    fake.state().conversations.retain(|_, conversation| conversation.status != "finished");
    fake.state().script.pop_front();
    world.await_state(&ticket, "merged");
    assert_eq!(counts(&fake), [1, 1, 1]);
}

#[test]
fn two_installations_on_one_server_do_not_share_a_conversation() {
    let (world, fake) = with_server(BUILD, &[Shell(WORK), Say("One"), Shell(WORK), Say("Two")]);
    let (other, _unused) = with_server(BUILD, &[]);
    configure(&other, json!({ "url": fake.url, "agent_profile": "coder" }));
    world.ticket_ends("merged");
    other.ticket_ends("merged");
    assert_eq!(counts(&fake), [1, 1]);
}

#[test]
fn a_quota_or_an_outage_falls_back() {
    for failure in [Fail("LLMRateLimitError", "rate_limit"), Fail("APIError", "transient")] {
        let (world, _fake) = with_server(BUILD, &[failure]);
        world.await_state(&world.add(&["A ticket", "--target", "auto"]), "merged");
        assert_eq!(
            executions(&world.show("TICK-1-r1"), &["target"]),
            json!([["remote"], ["local"]])
        );
    }
}

#[test]
fn a_server_that_is_not_there_is_an_outage() {
    let (world, fake) = with_server(BUILD, &[]);
    // While this connection holds the port, nothing can listen on it.
    let held = TcpStream::connect(fake.url.trim_start_matches("http://")).unwrap();
    configure(&world, json!({ "url": format!("http://{}", held.local_addr().unwrap()) }));
    world.await_state(&world.add(&["A ticket", "--target", "auto"]), "merged");
    assert_has(world.say(&["logs", "TICK-1"]), "no connection");
    assert_eq!(world.run(&["doctor"]).status.code(), Some(1));
}

#[test]
fn an_address_with_a_password_is_refused_without_being_repeated() {
    let (world, fake) = with_server(BUILD, &[]);
    configure(&world, json!({ "url": fake.url.replace("//", "//me:hunter2@") }));
    let refusal = world.refused("invalid_arguments", &["add", "A ticket"]);
    assert!(refusal.contains("`api_key_env`") && !refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn after_a_quota_the_same_turn_goes_on() {
    let script = [Fail("LLMRateLimitError", "rate_limit"), Shell(WORK), Say("Built")];
    let (world, fake) = with_server(BUILD, &script);
    let config = std::fs::read(world.root.join(".agents/assize/config.yaml")).unwrap();
    let mut config: Value = serde_json::from_slice(&config).unwrap();
    config["agent"]["cooldown"] = "1s".into();
    world.write(".agents/assize/config.yaml", &config.to_string());
    world.ticket_ends("merged");
    assert_eq!(counts(&fake), [1]);
}

#[test]
fn what_no_retry_mends_blocks_with_its_fix() {
    for (remote, act, expected) in [
        (json!({ "api_key_env": "OUT" }), Hang, "401 Unauthorized"),
        (json!({ "api_key_env": "UNSET" }), Hang, "UNSET is not set"),
        (json!({ "agent_profile": "codre" }), Hang, "only: coder"),
        (json!({}), Fail("LLMAuthenticationError", "auth"), "failed authentication"),
        (json!({}), Fail("NotFoundError", "config"), "`agent.targets.remote.agent_profile`"),
    ] {
        let (world, fake) = with_server(BUILD, std::slice::from_ref(&act));
        let mut remote = remote;
        remote["url"] = fake.url.clone().into();
        configure(&world, remote);
        let ticket = world.await_state(&world.add(&["A ticket"]), "blocked");
        assert_has(text(&ticket["block"]["reason"]), expected);
        let doctor = world.run(&["doctor"]);
        assert_eq!(doctor.status.success(), act != Hang, "{doctor:?}");
    }
}

#[test]
fn a_server_that_cannot_see_the_worktree_is_given_no_work() {
    let (world, fake) = with_server(BUILD, &[]);
    fake.state().sees_no_files = true;
    assert_eq!(world.run(&["add", "A ticket", "--wait"]).status.code(), Some(1));
    assert_has(world.say(&["logs", "TICK-1"]), "mount the repository");
    assert_eq!(counts(&fake), [0; 0]);
}
