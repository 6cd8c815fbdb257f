//! What the daemon has acknowledged survives kills, damage to either copy, and a full disk.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rustix::process::{Pid, Resource, Rlimit};
use serde_json::{Value, json};

use crate::crashes::{Dice, await_death, marked_pid};
use crate::landing::{HELD, train};
use crate::world::{COMMIT, World, assert_has, items, kill, text};

/// Adds tickets until the daemon is gone, and sends the id and title of each that it acknowledged.
fn add_until_cut_off(socket: &str, client: &str, acknowledged: &mpsc::Sender<(String, String)>) {
    let Ok(mut stream) = UnixStream::connect(socket).map(BufReader::new) else { return };
    for number in 0.. {
        let (title, mut reply) = (format!("{client}.{number}"), String::new());
        let request = json!({ "v": 1, "verb": "add", "args": { "title": title, "manual": true } });
        let sent = stream.get_mut().write_all(format!("{request}\n").as_bytes());
        if sent.and_then(|()| stream.read_line(&mut reply)).is_err() || !reply.ends_with('\n') {
            return;
        }
        let reply: Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(reply["ok"], true, "{reply}");
        acknowledged.send((text(&reply["data"]["ticket"]["id"]).into(), title)).unwrap();
    }
}

/// Every ticket's title, by its id.
fn titles(world: &World) -> BTreeMap<String, String> {
    let dashboard = world.ok(&["show", "--limit", "1000000"]);
    let rows = items(&dashboard["recent"]).iter();
    rows.map(|row| (text(&row["id"]).into(), text(&row["name"]).into())).collect()
}

fn kill_under_load(kills: u32, dice: &mut Dice) {
    const CLIENTS: usize = 4;
    let (world, mut acknowledged) = (train(json!({}), COMMIT), Vec::new());
    for round in 0..kills {
        let daemon = world.ok(&["daemon"]);
        let (socket, (sender, receiver)) = (text(&daemon["socket"]), mpsc::channel());
        std::thread::scope(|scope| {
            for (client, sender) in std::iter::repeat_n(sender, CLIENTS).enumerate() {
                scope.spawn(move || {
                    add_until_cut_off(socket, &format!("{round}.{client}"), &sender)
                });
            }
            acknowledged.extend((0..dice.roll(16)).map(|_| receiver.recv().unwrap()));
            kill(daemon["pid"].as_i64().unwrap() as i32);
            acknowledged.extend(receiver);
        });
    }
    let kept = titles(&world);
    for (id, title) in &acknowledged {
        assert_eq!(kept.get(id), Some(title), "{id} was acknowledged");
    }
    let events = world.events("");
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    println!("{kills} kills: {} acknowledged, {} kept", acknowledged.len(), kept.len());
}

#[test]
fn nothing_acknowledged_is_lost_in_20_kills_under_load() {
    kill_under_load(20, &mut Dice(1));
}

#[test]
#[ignore = "takes minutes"]
fn nothing_acknowledged_is_lost_in_500_kills_under_load() {
    let mut dice = Dice(2);
    // In five logs, because each start after a kill folds all of its log.
    (0..5).for_each(|_| kill_under_load(100, &mut dice));
}

/// A stopped daemon's world, its state directory and its events.
fn with_history() -> (World, PathBuf, Vec<Value>) {
    let world = train(json!({}), COMMIT);
    for number in 1..=5 {
        world.add(&[&format!("Ticket number {number}"), "--manual"]);
    }
    let (state, events) = (world.state_dir(), world.events(""));
    world.ok(&["stop"]);
    (world, state, events)
}

/// Flips a byte wherever the file holds the third ticket's title.
fn flip(path: &Path) {
    let (mut bytes, title) = (fs::read(path).unwrap(), b"Ticket number 3");
    let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(title)).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(path, bytes).unwrap();
}

/// Cuts the file short within the third ticket's record.
fn truncate(path: &Path) {
    let (bytes, title) = (fs::read(path).unwrap(), b"Ticket number 3");
    let place = bytes.windows(title.len()).position(|window| window == title).unwrap();
    fs::write(path, &bytes[..place]).unwrap();
}

fn delete(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).unwrap();
}

fn heals(damage: fn(&Path), copy: &str, other: &str) {
    let (world, state, events) = with_history();
    damage(&state.join(copy));
    assert_eq!(world.events(""), events);
    assert_eq!(world.add(&["After", "--manual"]), "TICK-6");
    let events = world.events("");
    world.ok(&["stop"]);

    // Only a copy that was really healed can now stand alone.
    delete(&state.join(other));
    assert_eq!(world.events(""), events);
}

#[test]
fn a_flipped_byte_in_either_copy_heals_at_the_next_start() {
    heals(flip, "log.mirror", "log");
    heals(flip, "log/db", "log.mirror");
}

#[test]
fn truncation_of_either_copy_heals_at_the_next_start() {
    heals(truncate, "log.mirror", "log");
    heals(truncate, "log/db", "log.mirror");
}

#[test]
fn deletion_of_either_copy_heals_at_the_next_start() {
    heals(delete, "log.mirror", "log");
    heals(delete, "log", "log.mirror");
}

fn log_files(state: &Path) -> [Vec<u8>; 3] {
    ["log.mirror", "log.head", "log/db"].map(|name| fs::read(state.join(name)).unwrap())
}

#[test]
fn damage_to_both_copies_stops_the_daemon_and_names_the_event() {
    let (world, state, events) = with_history();
    let seq = &events.iter().find(|event| event["ticket"] == "TICK-3").unwrap()["seq"];
    flip(&state.join("log.mirror"));
    flip(&state.join("log/db"));
    let before = log_files(&state);
    let message = world.refused("daemon_unavailable", &["add", "After"]);
    assert_has(&message, &format!("event {seq} cannot be read"));
    assert_has(&message, &format!("had reached event {}", events.len()));
    assert!(log_files(&state) == before);
}

#[test]
fn a_log_in_a_newer_format_is_refused_and_left_untouched() {
    let (world, state, _) = with_history();
    fs::write(state.join("log.mirror"), [b"ASSIZE\n\xc8", &[0; 32][..], b"unknown"].concat())
        .unwrap();
    let before = log_files(&state);
    let message = world.refused("daemon_unavailable", &["show"]);
    assert_has(message, "format 200, which a newer Assize wrote");
    assert!(log_files(&state) == before);
}

/// To a process, this limit is a full disk that needs no privileges to fill.
fn limit_file_size(pid: i32, bytes: Option<u64>) {
    let maximum = rustix::process::getrlimit(Resource::Fsize).maximum;
    let limit = Rlimit { current: bytes.or(maximum), maximum };
    rustix::process::prlimit(Pid::from_raw(pid), Resource::Fsize, limit).unwrap();
}

#[test]
fn a_full_disk_refuses_commands_keeps_agents_working_and_recovers() {
    let world = train(json!({}), &format!("mark supervisor $PPID\n{HELD}"));
    let ticket = world.add(&["Work"]);
    world.await_mark("working");
    let (daemon, mirror) = (world.daemon_pid(), world.state_dir().join("log.mirror"));
    let (length, events) = (mirror.metadata().unwrap().len(), world.events(""));
    // Room for part of a record, so that the write is torn.
    limit_file_size(daemon, Some(length + 10));

    let message = world.refused("storage_unavailable", &["add", "Refused", "--manual"]);
    assert_has(message, "nothing was changed");
    assert_eq!(world.ok(&["show"])["gate"]["storage"]["writable"], false);
    world.release("go");
    await_death(marked_pid(&world, "supervisor"));
    assert_eq!(world.events(""), events);

    limit_file_size(daemon, None);
    world.await_state(&ticket, "merged");
    assert_eq!(world.marks("working").len(), 1);
    assert_eq!(world.ok(&["show"])["gate"]["storage"]["writable"], true);
    assert_eq!(world.add(&["Accepted", "--manual"]), "TICK-2");
    assert_eq!(world.daemon_pid(), daemon);
    kill(daemon);
    assert_eq!(Vec::from_iter(titles(&world).into_values()), ["Work", "Accepted"]);
}

#[test]
fn output_that_cannot_be_stored_does_not_stop_the_agent() {
    let agent = format!("mark supervisor $PPID\n{HELD}\nhead -c 1000000 /dev/zero");
    let world = train(json!({}), &agent);
    let ticket = world.add(&["Work"]);
    limit_file_size(marked_pid(&world, "supervisor"), Some(4096));
    world.release("go");
    world.await_state(&ticket, "merged");
    assert_eq!(world.marks("working").len(), 1);
}
