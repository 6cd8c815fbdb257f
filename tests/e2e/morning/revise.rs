//! `revise`.

use serde_json::json;

use crate::proof::checked;
use crate::world::{World, assert_has, stage, text};

const WRITER: &str = r#"n=$(wc -l <$OUT/built); printf %s "$1" >$OUT/prompt.$n; mark places $PWD
seq -f 'line %g' 20 >'my notes'; echo $n >count; git add -A; git commit -qm Work"#;

fn gated() -> World {
    let world = World::new();
    world.configure(json!({}), &[("builder", &format!("mark built\n{WRITER}"))]);
    world.flow(
        "default",
        "- { name: build, action: agent }
- { name: test, action: { exec: [sh, -c, 'echo >>$OUT/tested'] } }
- { name: sign-off, action: { exec: [true] }, result_check: human }
- { name: merge, action: { builtin: merge } }",
    );
    world
}

#[test]
fn work_at_a_gate_goes_back_as_often_as_is_asked_with_each_comment_beside_its_lines() {
    let world = gated();
    let ticket = world.add(&["Work"]);
    for comment in ["my notes:10: Say more", "At 10:30: stop"] {
        world.await_reason(&ticket, "waits for approval");
        assert_eq!(
            world.ok(&["revise", &ticket, "--comment", comment, "--comment", "Be brief"])["stage"],
            "build"
        );
    }
    world.await_reason(&ticket, "waits for approval");
    world.ok(&["approve", &ticket]);
    world.await_state("TICK-1-r1", "merged");
    assert_has(world.read("prompt.2"), "- my notes:10: Say more\n           7 | line 7\n");
    assert_has(world.read("prompt.2"), ">   10 | line 10\n");
    let (new, old) = world
        .read("prompt.3")
        .split_once("asked for earlier")
        .map(|(a, b)| (a.to_owned(), b.to_owned()))
        .unwrap();
    assert!(new.contains("- At 10:30: stop\n\n- Be brief") && old.contains("Say more"));
    assert_eq!(world.marks("tested").len(), 3);
}

#[test]
fn stopped_work_goes_on_in_its_worktree_and_passes_its_checks_again() {
    let world = checked(json!({}), "", "echo too few; [ $(cat count) = 3 ]", WRITER);
    let stopped = world.ticket_ends("needs_review");
    let by_hand = world.sh(&format!(
        "cd {}; git commit -q --allow-empty -m Mine; git rev-parse HEAD",
        stopped["worktree"]
    ));
    let revise = ["revise", "TICK-1", "--comment", "count:1: One more", "--commit"];
    world.refused("conflict", &[&revise[..], &[text(&stopped["head"])]].concat());
    world.refused("conflict", &["accept", "TICK-1", "--commit", text(&stopped["head"])]);
    world.ok(&[&revise[..], &[&by_hand]].concat());
    let run = world.await_state("TICK-1-r2", "merged");
    assert_eq!(stage(&run, "verify", 1)["state"], "passed");
    assert!(world.marks("places").iter().all(|it| it == text(&run["worktree"])));
    ["- count:1: One more\n      >    1 | 2", "too few"]
        .iter()
        .for_each(|it| assert_has(world.read("prompt.3"), it));
    assert_has(world.say(&["show", "TICK-1"]), "count:1: One more");
    assert_has(world.say(&["why", "count:1"]), "sent back with:\n  count:1: One more");
}

#[test]
fn what_cannot_be_revised_says_what_to_do_instead() {
    let world = gated();
    let ticket = world.add(&["Work"]);
    world.await_reason(&ticket, "waits for approval");
    world.refused("invalid_arguments", &["revise", &ticket, "--comment", " "]);
    assert_has(
        world.refused("conflict", &["revise", &ticket, "--comment", "No", "--commit", "0000000"]),
        "answer again",
    );
    world.ok(&["approve", &ticket]);
    world.await_state(&ticket, "merged");
    assert_has(world.refused("conflict", &["revise", &ticket, "--comment", "No"]), "is merged");
}
