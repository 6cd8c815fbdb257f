//! Drivers, with scripts in place of the agent programs that replay what those really printed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::world::{COMMIT, World, assert_has, is_alive, items, text, wait_until};

const CAPTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/engine/effects/src/agents/captures");
const CLAUDE_CONVERSATION: &str = "5841c823-1dd5-4b5e-ba1c-cd6ea02a6926";

const BUILD: &str =
    "stages: [{ name: build, action: agent }, { name: merge, action: { builtin: merge } }]";
/// Its test fails the first time in each run.
const REPAIR: &str = r#"stages:
  - { name: build, action: agent }
  - name: test
    action: { exec: [sh, -c, '[ $ASSIZE_ATTEMPT = 2 ]'] }
    fail_action: { return_to: build, attempts: 1 }
  - { name: merge, action: { builtin: merge } }"#;
const REVIEW: &str = "stages:
  - { name: build, action: agent }
  - name: review
    action: { exec: ['true'] }
    result_check: { panel: { reviewers: [{ target: codex }], require: { quorum: 1 } } }
    fail_action: { return_to: build, attempts: 1 }
  - { name: merge, action: { builtin: merge } }";

/// A target for each driver, whose program runs the script beside it. A script can `replay CASE`,
/// and `$LAUNCH` counts its launches. Each launch's arguments are a line of `$OUT/DRIVER`.
fn world(flow: &str, programs: &[(&str, &str)], settings: Value) -> World {
    let world = World::new();
    for (driver, body) in programs {
        let head = format!(
            "mark {driver} \"$*\"; cat >\"$OUT/prompt\"; LAUNCH=$(wc -l <\"$OUT/{driver}\")\n\
             replay() {{ cat '{CAPTURES}'/{driver}-$1.jsonl; }}"
        );
        let (script, bin) =
            (world.script(driver, &format!("{head}\n{body}")), world.out(&format!("{driver}.bin")));
        fs::write(&bin, format!("#!/bin/sh\nexec sh '{script}' \"$@\"\n")).unwrap();
        fs::set_permissions(bin, fs::Permissions::from_mode(0o755)).unwrap();
    }
    configure(
        &world,
        &Vec::from_iter(programs.iter().map(|(driver, _)| *driver)),
        "asked-for",
        settings,
    );
    world.flow("default", flow);
    world
}

fn configure(world: &World, drivers: &[&str], model: &str, mut config: Value) {
    for driver in drivers {
        let bin = world.out(&format!("{driver}.bin"));
        config["agent"]["targets"][driver] =
            json!({ "driver": driver, "bin": bin, "model": model });
    }
    config["agent"]["default_target"] = json!(drivers[0]);
    config["agent"]["fallback"] = json!(drivers);
    config["scheduler"]["breaker"]["backoff"] = json!("1ms");
    world.write(".agents/assize/config.yaml", &config.to_string());
}

fn succeeds() -> String {
    format!("{COMMIT}; replay success")
}

/// Those of `keys`, for each execution of an agent in a run.
fn agents(world: &World, run: &str, keys: &[&str]) -> Value {
    let run = world.show(run);
    let rows = items(&run["executions"]).iter().filter(|row| !row["target"].is_null());
    rows.map(|row| {
        Value::from_iter(keys.iter().map(|key| row.pointer(&format!("/{key}")).cloned()))
    })
    .collect()
}

#[test]
fn each_driver_records_who_did_the_work_and_what_it_used() {
    let keys = ["profile", "model", "model_source", "input_tokens", "output_tokens", "cost_usd"];
    let (body, drivers) = (succeeds(), ["claude", "codex", "opencode", "gemini"]);
    let world = world(BUILD, &drivers.map(|driver| (driver, body.as_str())), json!({}));
    for driver in drivers {
        world.await_state(&world.add(&["Mend the $PATH", "--target", driver]), "merged");
        assert_has(world.read("prompt"), ": Mend the $PATH");
        assert_has(world.read(driver), " asked-for");
    }
    // Neither a new config nor a new daemon alters the record.
    configure(&world, &drivers, "another", json!({}));
    world.ok(&["stop"]);
    let rows = ["TICK-1-r1", "TICK-2-r1", "TICK-3-r1", "TICK-4-r1"]
        .map(|run| agents(&world, run, &keys)[0].take());
    let expected = [
        json!(["claude", "claude-haiku-4-5", "served", 200, 40, 0.000984]),
        json!(["codex", "asked-for", "requested", 200, 40, null]),
        json!(["opencode", "asked-for", "requested", 200, 40, 0.000984]),
        json!(["gemini", "served-model", "served", 200, 40, null]),
    ];
    assert_eq!(rows, expected);
    assert_has(
        world.say(&["show", "TICK-2-r1"]),
        "build  codex  asked-for (requested)  200 tokens in, 40 out",
    );

    let spend = world.ok(&["spend"]);
    let total = json!({ "executions": 4, "unpriced": 2, "input_tokens": 800, "output_tokens": 160, "cost_usd": 0.001968 });
    assert_eq!(spend["total"], total);
    assert_eq!(spend["by_ticket"]["TICK-2"], spend["by_target"]["codex"]);
    assert_eq!(spend["by_target"]["codex"]["cost_usd"], Value::Null);
    assert_has(
        world.say(&["spend"]),
        "total: $0.0020, 800 tokens in, 160 out (4 execution(s), 2 of unknown cost)",
    );
}

#[test]
fn a_model_that_a_command_was_never_given_is_unknown() {
    let world = World::with(BUILD, &[("plain", COMMIT)]);
    let told = ["sh", &world.script("told", COMMIT), "{model}"];
    let targets =
        json!({ "plain": { "model": "unused" }, "told": { "model": "used", "cmd": told } });
    world.configure(json!({ "agent": { "targets": targets } }), &[("plain", COMMIT)]);
    world.ticket_ends("merged");
    world.await_state(&world.add(&["Another", "--target", "told"]), "merged");
    let keys = ["profile", "model", "model_source", "cost_usd"];
    assert_eq!(agents(&world, "TICK-1-r1", &keys), json!([["plain", null, "unknown", null]]));
    assert_eq!(agents(&world, "TICK-2-r1", &keys), json!([["told", "used", "requested", null]]));
}

#[test]
fn a_repair_resumes_the_conversation_and_is_charged_only_its_own_share() {
    let claude = format!(
        r#"{} | sed "s/\"total_cost_usd\":0.000984/\"total_cost_usd\":$LAUNCH.5/""#,
        succeeds()
    );
    let codex =
        format!(r#"{} | sed "s/:200,/:${{LAUNCH}}50,/; s/:40,/:${{LAUNCH}}5,/""#, succeeds());
    let world = world(REPAIR, &[("claude", &claude), ("codex", &codex)], json!({}));
    world.ticket_ends("merged");
    world.await_state(&world.add(&["Another", "--target", "codex"]), "merged");

    let keys = ["resumed", "input_tokens", "output_tokens", "cost_usd"];
    assert_eq!(
        agents(&world, "TICK-1-r1", &keys),
        json!([[false, 200, 40, 1.5], [true, 200, 40, 1.0]])
    );
    assert_eq!(
        agents(&world, "TICK-2-r1", &keys),
        json!([[false, 150, 15, null], [true, 100, 10, null]])
    );
    let [first, second] = &world.marks("claude")[..] else { panic!("not two launches") };
    assert_eq!(*second, format!("{first} --resume {CLAUDE_CONVERSATION}"));
    assert!(world.marks("codex")[1].ends_with(" resume 01a2acc1-7897-7000-9926-ce36ce98d621 -"));
}

#[test]
fn a_conversation_that_is_gone_is_begun_afresh_at_no_attempt() {
    let gone = r#"case "$*" in *--resume*) echo 'Error resuming session: none' >&2; exit 42; esac"#;
    let world = world(REPAIR, &[("gemini", &format!("{gone}; {}", succeeds()))], json!({}));
    world.ticket_ends("merged");
    let expected =
        json!([[1, false, "exited"], [2, true, "conversation_gone"], [2, false, "exited"]]);
    assert_eq!(agents(&world, "TICK-1-r1", &["attempt", "resumed", "ending/kind"]), expected);
}

#[test]
fn a_goals_turns_share_a_conversation_and_its_judge_is_read_only_and_fresh() {
    let report = r#"{\\"status\\": \\"completed\\", \\"summary\\": \\"In my last words\\"}"#;
    let claude = format!(
        r#"case "$*" in
        *--tools*) [ $LAUNCH = 2 ] && v=fail || v=pass; assize verdict $v --reason why >&2; replay success;;
        *) {} | sed 's/"result":"done"/"result":"So: {report}"/';;
        esac"#,
        succeeds()
    );
    let world = world(BUILD, &[("claude", &claude)], json!({}));
    let ticket = world.await_state(&world.add(&["Reach it", "--goal"]), "merged");
    assert_eq!(ticket["result"]["report"]["summary"], "In my last words");
    let launches = world.marks("claude");
    let has = |flag| Vec::from_iter(launches.iter().map(|launch| launch.contains(flag)));
    assert_eq!(has("--resume"), [false, false, true, false]);
    assert_eq!(has("Bash,Edit,Write"), [true, false, true, false]);
}

#[test]
fn a_quota_falls_back_and_rests_until_the_providers_reset_time() {
    let reset = jiff::Timestamp::now().as_second() + 7200;
    let spent = format!("replay 429-subscription | sed s/1798198344/{reset}/g");
    let world = world(BUILD, &[("claude", &spent), ("codex", &succeeds())], json!({}));
    let ticket = world.await_state(&world.add(&["Anyone", "--target", "auto"]), "merged");
    assert_eq!(ticket["comments"][0]["body"], "Provider fallback: claude -> codex");
    assert_eq!(world.events("target_cooling")[0]["data"]["until_ms"], reset * 1000);
    let waiting = world.show(&world.add(&["Only claude"]));
    assert_has(text(&waiting["reason"]), "out of quota: claude cooling down until");
}

#[test]
fn an_outage_is_waited_out_and_costs_no_attempt() {
    let body = format!(
        "[ $LAUNCH -gt 4 ] || {{ replay 429 | sed s/:429,/:503,/; exit 1; }}; {}",
        succeeds()
    );
    let world = world(
        BUILD,
        &[("opencode", &body.replace("| sed", "| sed s/1798198317/1/ | sed"))],
        json!({ "agent": { "cooldown": "10ms" } }),
    );
    world.ticket_ends("merged");
    let endings = agents(&world, "TICK-1-r1", &["attempt", "ending/kind"]);
    assert_eq!(
        endings,
        json!([[1, "outage"], [1, "outage"], [1, "outage"], [1, "outage"], [1, "exited"]])
    );
}

#[test]
fn the_dashboard_does_not_call_an_outage_a_spent_quota() {
    let down = "replay 429 | sed s/1798198317/1/ | sed s/:429,/:503,/; exit 1";
    let world = world(BUILD, &[("opencode", down)], json!({}));
    world.add(&["Anything"]);
    wait_until("the outage", || !world.events("target_cooling").is_empty());
    assert_has(world.say(&["show"]), "provider outage: opencode until");
}

#[test]
fn a_turn_that_an_outage_cut_off_is_not_judged_on_its_report() {
    let body = r#"echo '{"status": "completed", "summary": "Done."}' | assize report - >&2
replay 429 | sed s/:429,/:503,/; exit 1"#;
    let world = world(BUILD, &[("opencode", body)], json!({}));
    world.add(&["Work", "--goal"]);
    wait_until("the run waits", || !world.events("run_waiting").is_empty());
    assert_eq!(world.events("turn_reported").len(), 1);
    assert_eq!(world.events("retry_scheduled")[0]["data"]["reason"], "outage");
}

#[test]
fn an_agent_that_sleeps_on_a_long_retry_is_cut_short() {
    let sleeps = "mark pid $$; replay 429 | head -n 2 | sed s/:585,/:3600000,/; await never";
    let world = world(BUILD, &[("claude", sleeps), ("codex", &succeeds())], json!({}));
    world.await_state(&world.add(&["Anyone", "--target", "auto"]), "merged");
    assert!(!is_alive(world.await_mark("pid").parse().unwrap()));
    let cooling = &world.events("target_cooling")[0];
    let rest_ms =
        cooling["data"]["until_ms"].as_u64().unwrap() - cooling["at_ms"].as_u64().unwrap();
    assert!((3_000_000..=3_600_000).contains(&rest_ms), "{cooling}");
}

#[test]
fn a_reviewer_that_is_not_logged_in_blocks_with_the_fix_and_nothing_is_built_again() {
    let codex = "[ $LAUNCH = 2 ] || { replay 401; exit 1; }; assize verdict pass --reason fine";
    let world = world(REVIEW, &[("claude", &succeeds()), ("codex", codex)], json!({}));
    let block = &world.await_state(&world.add(&["Anyone"]), "blocked")["block"];
    assert_eq!(block["kind"], "capability");
    assert_has(
        text(&block["reason"]),
        "target `codex` failed authentication (unexpected status 401",
    );
    assert_has(text(&block["reason"]), "run `codex login`");
    assert_has(world.read("codex"), "-s read-only");
    assert_has(world.read("prompt"), "MCP server `assize`");
    world.ok(&["unblock", "TICK-1"]);
    world.await_state("TICK-1", "merged");
    assert_eq!(world.marks("claude").len(), 1);
}

#[test]
fn an_unknown_model_blocks_and_the_fix_that_is_named_works() {
    let body = format!(
        "case \"$*\" in *asked-for*) replay 401 | sed s/:401,/:404,/; exit 1; esac; {}",
        succeeds()
    );
    let world = world(BUILD, &[("opencode", &body)], json!({}));
    let reason = world.await_state(&world.add(&["Anyone"]), "blocked")["reason"].take();
    assert_has(text(&reason), "does not know the model `asked-for`");
    assert_has(text(&reason), "`assize edit TICK-1 --model M`");
    world.ok(&["edit", "TICK-1", "--model", "known"]);
    world.ok(&["unblock", "TICK-1"]);
    world.await_state("TICK-1", "merged");
}

#[test]
fn neither_exit_status_nor_prose_decides_what_a_drivers_failure_is() {
    let errs = format!(
        r#"{COMMIT}; echo '{{"type":"result","is_error":true,"result":"Prompt is too long"}}'"#
    );
    let world = world(
        BUILD,
        &[("claude", &errs), ("codex", "echo usage limit reached; exit 75")],
        json!({}),
    );
    let blocked = world.await_state(&world.add(&["Exits 0"]), "blocked");
    assert_has(text(&blocked["reason"]), "ended with an error (Prompt is too long)");
    world.await_state(&world.add(&["Exits 75", "--target", "codex"]), "failed");
    assert_eq!(world.events("target_cooling").len(), 0);
}

#[test]
fn a_tickets_budget_blocks_its_next_execution_until_it_is_raised() {
    let flow = REPAIR.replace("[ $ASSIZE_ATTEMPT = 2 ]", "[ $(wc -l <TICK-1.work) = 2 ]");
    let world =
        world(&flow, &[("claude", &succeeds())], json!({ "budget": { "per_ticket_usd": 0.0009 } }));
    let block = &world.await_state(&world.add(&["Dear"]), "blocked")["block"];
    assert_eq!(block["kind"], "budget");
    assert_has(text(&block["reason"]), "used $0.0010 of the $0.0009 in `budget.per_ticket_usd`");

    world.ok(&["stop"]);
    world.ok(&["unblock", "TICK-1"]);
    world.await_state("TICK-1-r2", "blocked");
    assert_eq!(world.marks("claude").len(), 1);

    configure(&world, &["claude"], "asked-for", json!({ "budget": { "per_ticket_usd": 5 } }));
    world.ok(&["unblock", "TICK-1"]);
    world.await_state("TICK-1", "merged");
    assert_has(&world.marks("claude")[1], CLAUDE_CONVERSATION);
}

#[test]
fn a_days_budget_holds_runs_and_tickets_across_a_crash_until_it_is_raised() {
    let world =
        world(REPAIR, &[("gemini", &succeeds())], json!({ "budget": { "per_day_tokens": 240 } }));
    world.add(&["Begun"]);
    wait_until("the run waits", || !world.events("run_waiting").is_empty());
    crate::world::kill(world.daemon_pid());
    world.add(&["Queued"]);
    for (ticket, state) in [("TICK-1", "claimed"), ("TICK-2", "ready")] {
        let value = world.show(ticket);
        assert_eq!(value["state"], state);
        assert_has(text(&value["reason"]), "240 tokens of the 240 in `budget.per_day_tokens`");
    }
    assert_eq!(world.marks("gemini").len(), 1);
    configure(&world, &["gemini"], "asked-for", json!({}));
    world.await_state("TICK-1", "merged");
    world.await_state("TICK-2", "merged");
}

#[test]
fn a_lost_supervisor_loses_neither_the_conversation_nor_the_spend() {
    let body =
        format!("{}; [ $LAUNCH = 2 ] || {{ mark supervisor $PPID; await never; }}", succeeds());
    let world = world(BUILD, &[("opencode", &body)], json!({}));
    world.add(&["Anyone"]);
    let supervisor = world.await_mark("supervisor").parse().unwrap();
    wait_until("its output is kept", || world.say(&["logs", "TICK-1"]).contains("done"));
    crate::world::kill(supervisor);
    world.await_state("TICK-1", "merged");
    let expected = json!([["lost", false, 200], ["exited", true, 200]]);
    assert_eq!(agents(&world, "TICK-1-r1", &["ending/kind", "resumed", "input_tokens"]), expected);
}

#[test]
fn logs_tell_each_stream_for_people_and_raw_shows_it_as_it_was() {
    let gemini = format!(r#"{} | sed '/"delta"/{{p;s/done/ and dusted/}}'"#, succeeds());
    let codex = "assize verdict pass --reason fine >/dev/null; replay success";
    let world = world(REVIEW, &[("gemini", &gemini), ("codex", codex)], json!({}));
    world.ticket_ends("merged");
    let expected = "\
        [agent:build] # conversation a0bbf686-50dc-43bc-bc56-72c9e377532f\n\
        [agent:build] $ echo hi >> a.txt && git add -A && git commit -qm work && ourcli\n\
        [agent:build]   SOCK pong\n\
        [agent:build] done and dusted\n\
        [review seat 0 codex] # conversation 01a2acc1-7897-7000-9926-ce36ce98d621\n\
        [review seat 0 codex] $ /usr/bin/bash -c 'echo hi >> a.txt && git add -A && git commit -qm work && ourcli'\n\
        [review seat 0 codex]   SOCK pong\n\
        [review seat 0 codex] done\n";
    assert_eq!(world.say(&["logs", "TICK-1"]), expected);
    assert_has(
        world.say(&["logs", "TICK-1", "--raw"]),
        "[review seat 0 codex] {\"type\":\"turn.started\"}\n",
    );
}

#[test]
fn bad_lines_fail_nothing_and_no_escape_or_secret_gets_through() {
    let body = format!(
        r#"printf '\377\376\033]0;title\007\n{{"type":"novel"}}\n{{"type":"assist'; head -c 5000000 /dev/zero | tr '\0' x; echo
        {} | sed "s/\"done\"/\"\\\\u001b[2Jkey $MADE_UP_KEY\\\\u202e\"/"; printf '{{"type":"resu'"#,
        succeeds()
    );
    let mut world = world(BUILD, &[("claude", &body)], json!({}));
    world.environment.push(("MADE_UP_KEY".into(), "a-made-up-key".into()));
    world.ticket_ends("merged");
    assert_eq!(agents(&world, "TICK-1-r1", &["cost_usd"]), json!([[0.000984]]));
    assert_has(
        world.events("execution_ended")[0]["data"]["account"]["message"].to_string(),
        "key [redacted]",
    );
    let told = world.say(&["logs", "TICK-1", "--follow"]);
    assert_has(&told, "{\"type\":\"novel\"}\n");
    assert_has(&told, "] key a-made-up-key\\u{202e}\n");
    assert!(told.len() < 4096 && !told.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{told}");
}

#[test]
fn a_missing_program_and_a_misplaced_key_are_named_with_their_fix() {
    let world = world(BUILD, &[("claude", "")], json!({}));
    fs::remove_file(world.out("claude.bin")).unwrap();
    let blocked = world.await_state(&world.add(&["Anyone"]), "blocked");
    assert_has(text(&blocked["reason"]), "correct `agent.targets.claude.bin`");

    let targets = "a: { driver: claud }, b: { driver: codex, cmd: [x] }";
    let config = format!(
        "agent: {{ default_target: a, targets: {{ {targets} }} }}\nbudget: {{ per_day_usd: $5 }}"
    );
    world.write(".agents/assize/config.yaml", &config);
    let shown = world.say(&["show"]);
    assert_has(&shown, "did you mean `claude`?");
    assert_has(&shown, "`cmd` means nothing to the driver `codex`");
    assert_has(&shown, "a number of dollars above zero");
}
