//! Every limit, by every way in, with the memory of each process capped.

use std::fs;

use serde_json::{Value, json};

use crate::mcp::{call, prepare, replies, speaking};
use crate::socket::Connection;
use crate::tickets::building;
use crate::world::{BINARY, World, assert_has, text};

const MIB: usize = 1 << 20;
const CAP_KIB: usize = 384 << 10;

/// What a shell command says on standard error. `assize` is capped, as is a daemon that it starts.
fn capped(world: &World, command: &str) -> String {
    let script = format!("ulimit -d {CAP_KIB}; assize() {{ '{BINARY}' \"$@\"; }}; {command}");
    let output = world.command("sh").args(["-c", &script]).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{command}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Runs `trials` against a capped daemon, which must outlive them.
fn with_capped_daemon(world: &World, trials: impl FnOnce()) {
    assert_eq!(capped(world, "assize daemon"), "");
    let pid = world.daemon_pid();
    trials();
    assert_eq!(world.daemon_pid(), pid);
}

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

/// JSON of about `bytes`, in the shape that takes the most memory.
fn dense(bytes: usize) -> String {
    format!("[{}0]", r#"{"":0},"#.repeat(bytes / 7))
}

/// YAML that would expand to 9^30 words.
fn alias_bomb() -> String {
    let level = |n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    format!("a0: &a0 lol\n{}", String::from_iter((0..30).map(level)))
}

fn merge_bomb() -> String {
    let level = |n| format!("a{}: &a{0} {{ x: *a{n}, y: {{ <<: [*a{n}, *a{n}] }} }}\n", n + 1);
    format!("a0: &a0 {{ k: v }}\n{}", String::from_iter((0..30).map(level)))
}

/// Makes `path` a terabyte long, without taking the space.
fn enlarge(world: &World, path: &str) {
    fs::File::create(world.write(path, "")).unwrap().set_len(1 << 40).unwrap();
}

#[test]
fn a_ticket_past_a_limit_is_refused_from_a_file_a_flag_or_standard_input() {
    let world = building("");
    with_capped_daemon(&world, || {
        world.add(&["First", "--hold"]);
        enlarge(&world, "huge.md");
        enlarge(&world, ".agents/assize/tickets/huge.md");
        world.write("over.md", &format!("# {}", "x".repeat(4 * MIB - 1)));
        for (name, yaml) in [
            ("aliases", alias_bomb()),
            ("merges", merge_bomb()),
            ("deep", nested(MIB / 4)),
            ("wide", dense(3 * MIB)),
        ] {
            world.write(&format!("{name}.md"), &format!("---\n{yaml}\n---\n# Name\n"));
        }
        for (command, limit) in [
            ("assize post huge.md", "limit of 4 MiB"),
            ("assize post over.md", "limit of 4 MiB"),
            ("assize reindex", "limit of 4 MiB"),
            ("assize post /dev/zero", "not a regular file"),
            ("assize post aliases.md", "limit of 1 MiB"),
            ("assize post merges.md", "limit of 1 MiB"),
            ("assize post wide.md", "limit of 1 MiB"),
            ("assize post deep.md", "limit of 64"),
            ("assize add Name --body-file huge.md", "limit of 4 MiB"),
            ("yes | assize add Name --body-file -", "limit of 4 MiB"),
            ("assize edit TICK-1 --body-file /dev/zero", "limit of 4 MiB"),
            ("assize add \"$(seq 9999)\"", "limit of 1024 bytes"),
            ("assize --log /dev/zero show", "not an Assize log"),
        ] {
            assert_has(capped(&world, command), limit);
        }
        assert_eq!(world.events("ticket_registered").len(), 1);

        world.write("largest.md", &format!("# Name\n{}", "x".repeat(4 * MIB - 7)));
        assert_eq!(capped(&world, "assize post --hold largest.md"), "");
        assert_eq!(text(&world.show("TICK-2")["body"]).len(), 4 * MIB);
    });
}

#[test]
fn a_ticket_with_a_fault_in_every_word_gets_a_short_answer() {
    let world = building("");
    let parents = String::from_iter((0..50_000).map(|n| format!("T-{n}, ")));
    world.write("a.md", &format!("---\nblocked_by: [{parents}]\n---\n# Name\n"));
    with_capped_daemon(&world, || {
        let said = capped(&world, "assize post a.md");
        assert_has(&said, "there is no ticket `T-0` to wait for");
        assert_eq!(said.lines().count(), 101);
    });
}

#[test]
fn a_config_file_past_a_limit_is_refused_at_a_start_and_by_a_live_daemon() {
    let world = building("");
    let refused_by = |command: &str| {
        for file in [".agents/assize/flows/x.yaml", ".agents/assize/config.yaml"] {
            let good = fs::read_to_string(world.root.join(file));
            enlarge(&world, file);
            assert_has(capped(&world, command), "larger than the limit of 1 MiB");
            for (yaml, limit) in [
                ("#".repeat(MIB + 1), "larger than the limit of 1 MiB"),
                (alias_bomb(), "past the limit of 1 MiB"),
                (merge_bomb(), "past the limit of 1 MiB"),
                (nested(65), "limit of 64"),
                ("- ".repeat(MIB / 2), "limit of 64"),
                ("{".repeat(MIB), "limit of 64"),
            ] {
                world.write(file, &yaml);
                assert_has(capped(&world, command), limit);
            }
            world.write(file, &good.unwrap_or("[{ name: a, action: agent }]".into()));
        }
    };
    refused_by("assize daemon");
    with_capped_daemon(&world, || refused_by("assize show >&2"));
}

#[test]
fn a_value_past_a_limit_is_refused_from_a_flag_or_standard_input() {
    let world = building("");
    with_capped_daemon(&world, || {
        assert_has(capped(&world, "yes | assize kv set key -"), "limit of 1 MiB");
        for depth in [65, 50_000] {
            world.write("deep", &nested(depth));
            assert_has(capped(&world, "assize kv set key - <deep"), "limit of 64");
            assert_has(capped(&world, "assize kv set key \"$(cat deep)\""), "limit of 64");
        }
        assert_eq!(capped(&world, &format!("assize kv set key '{}'", nested(64))), "");
    });
}

#[test]
fn a_request_past_a_limit_is_refused_on_a_connection_that_goes_on() {
    let world = building("");
    with_capped_daemon(&world, || {
        let (mut operator, before) = (Connection::operator(&world), world.events(""));
        let string = |bytes| format!("\"{}\"", "x".repeat(bytes));
        for (verb, field, value, limit) in [
            ("add", "body", string(4 * MIB + 1), "limit of 4 MiB"),
            ("edit", "body", string(4 * MIB + 1), "limit of 4 MiB"),
            ("comment", "text", string(MIB + 1), "limit of 1 MiB"),
            ("kv_set", "value", string(MIB + 1), "limit of 1 MiB"),
            ("kv_set", "value", dense(7 * MIB), "limit of 1 MiB"),
            ("show", "ref", dense(7 * MIB), "limit of 1 MiB"),
            ("kv_set", "value", nested(100_000), "limit of 64"),
        ] {
            operator.send(format!(
                "{{\"v\":1,\"verb\":\"{verb}\",\"args\":{{\"{field}\":{value}}},\"id\":7}}\n"
            ));
            let reply = operator.reply();
            assert_has(text(&reply["error"]["message"]), limit);
            assert_eq!(reply["id"], 7);
        }
        (0..CAP_KIB >> 10).for_each(|_| operator.send(vec![b'x'; MIB]));
        operator.send("\n");
        assert_has(text(&operator.reply()["error"]["message"]), "limit of 8 MiB");
        assert_eq!(world.events(""), before);

        let largest = json!({ "key": "key", "value": vec![0; MIB / 2 - 1] });
        assert_eq!(operator.call("kv_set", largest)["key"], "key");
    });
}

#[test]
fn a_report_past_a_limit_is_refused_from_a_file_standard_input_or_mcp() {
    let world = World::new();
    let worker = format!(
        r#"say() {{ "$@" 2>>"$OUT/said" || true; }}
yes | say assize report -; say assize report /dev/zero; say assize report "$OUT/deep"
{}"#,
        speaking("worker")
    );
    world.configure(json!({}), &[("worker", &worker)]);
    fs::write(world.out("deep"), nested(50_000)).unwrap();
    let report = |findings: Value| {
        call("report", json!({ "status": "completed", "summary": "SHIP", "findings": findings }))
    };
    let requests = [
        report(json!(["x".repeat(MIB)])),
        report(serde_json::from_str(&nested(64)).unwrap()),
        report(json!("DENSE")),
        report(json!(["x".repeat(8 * MIB)])),
        report(json!([])),
    ];
    prepare(&world, "worker", &requests);
    let lines = world.read("worker.in").replace("\"DENSE\"", &dense(7 * MIB));
    fs::write(world.out("worker.in"), lines).unwrap();

    with_capped_daemon(&world, || {
        world.await_state(&world.add(&["The cache", "--kind", "review"]), "done");
    });
    let said: [String; 3] = world.marks("said").try_into().unwrap();
    let answered = replies::<5>(&world, "worker").map(|reply| reply.to_string());
    let limits = ["1 MiB", "1 MiB", "64", "1 MiB", "64", "1 MiB", "8 MiB"];
    for (refusal, limit) in said.iter().chain(&answered).zip(limits) {
        assert_has(refusal, &format!("limit of {limit}"));
    }
    assert_eq!(world.events("turn_reported").len(), 1);
}

#[test]
fn output_larger_than_the_cap_stops_nobody() {
    let world = World::new();
    let flood = format!("head -c {} /dev/zero; echo last; {}", CAP_KIB << 10, crate::world::COMMIT);
    world.configure(json!({ "output_limit": "1MiB" }), &[("builder", &flood)]);
    with_capped_daemon(&world, || {
        assert_eq!(
            world.ticket_ends("merged")["executions"][0]["output_bytes"],
            (CAP_KIB << 10) + 5
        );
    });
}
