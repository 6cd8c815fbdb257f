//! `steer`.

use serde_json::json;

use super::{agent, by_launch, read_json, steer_as_the_daemon_dies};
use crate::flows::{BUILD, MERGE, stages, strip};
use crate::world::{World, assert_has};

#[test]
fn an_agent_is_interrupted_and_goes_on_in_its_workspace_however_often_it_is_steered() {
    let world = agent(&[
        "echo half >half; mark half; await never",
        "await never",
        "await never",
        "git add half",
    ]);
    world.add(&["Do it"]);
    world.await_mark("half");
    assert_has(world.say(&["comment", "TICK-1", "Hm."]), "`assize steer TICK-1 TEXT`");
    assert_eq!(world.ok(&["steer", "TICK-1", "Use B."])["delivery"], "resumed");
    assert_has(world.await_launch(2), "Use B.");
    steer_as_the_daemon_dies(&world, "Use C.");
    assert_eq!(world.await_launch(3).matches("Use C.").count(), 1);
    assert_has(world.say(&["steer", "TICK-1-r1", "Use D."]), "costs no attempt");

    world.await_state("TICK-1", "merged");
    assert_eq!(strip(&world.show("TICK-1-r1")), strip(&agent(&[]).ticket_ends("merged")));
    assert_eq!(world.git("show main:half"), "half");
    assert_eq!(world.message_states(), ["delivered"; 3]);
    assert_has(world.refused("conflict", &["steer", "TICK-1", "More."]), "is merged");
}

#[test]
fn a_verdict_from_before_a_message_is_void_and_the_agent_is_told_so() {
    let build = "name: build, action: agent, result_check: reported";
    let launches = [
        "assize verdict pass; mark reported; await never",
        "assize verdict fail --reason 'B cannot work'",
    ];
    let world = World::with(&stages(&[build, MERGE]), &[("agent", &by_launch(&launches))]);
    world.add(&["Do it"]);
    world.await_mark("reported");
    assert_eq!(world.ok(&["steer", "TICK-1", "Use B."])["delivery"], "resumed");
    assert_has(world.await_launch(2), "An earlier verdict no longer counts.");
    world.await_state("TICK-1", "needs_review");
    assert_eq!(world.message_states(), ["delivered"]);
    assert_has(world.say(&["show", "TICK-1"]), "B cannot work");
}

#[test]
fn with_no_builder_at_work_the_next_one_gets_it_and_reviewers_read_it_too() {
    let review = "name: review, action: { exec: ['true'] }, result_check: { panel: { reviewers: [{ target: critic }], require: { quorum: 1 } } }";
    let critic = r#"printf %s "$1" >"$OUT/review"; mark reviewing; await go; assize verdict pass --reason Fine"#;
    let world = World::with(
        &stages(&[BUILD, review, MERGE]),
        &[("agent", &by_launch(&[])), ("critic", critic)],
    );
    world.ok(&["pause"]);
    world.add(&["Do it"]);
    assert_eq!(world.ok(&["steer", "TICK-1", "Use B."])["delivery"], "next_builder");
    world.ok(&["resume"]);
    assert_has(world.await_launch(1), "Use B.");
    world.await_mark("reviewing");
    assert_has(world.read("review"), "Use B.");

    assert_eq!(world.ok(&["steer", "TICK-1", "Too late."])["delivery"], "next_builder");
    world.release("go");
    world.await_state("TICK-1", "merged");
    assert_eq!(world.message_states(), ["delivered", "undelivered"]);
    assert_has(world.say(&["show", "TICK-1"]), "never read");
}

#[test]
fn the_agent_of_a_supervisor_without_an_inbox_is_interrupted() {
    let world = agent(&["await never"]);
    world.add(&["Do it"]);
    world.await_launch(1);
    // This is how the release wrote a plan.
    let path = world.live_execution().join("plan.json");
    let mut plan = read_json(path.clone());
    plan.as_object_mut().unwrap().remove("talk").unwrap();
    std::fs::write(path, plan.to_string()).unwrap();
    assert_eq!(world.ok(&["steer", "TICK-1", "Use B."])["delivery"], "resumed");
    assert_has(world.await_launch(2), "Use B.");
    assert_eq!(world.await_state("TICK-1", "merged")["messages"][0]["by"], json!("prompt"));
}

#[test]
fn messages_have_limits() {
    let world = agent(&[]);
    world.ok(&["pause"]);
    world.add(&["Do it"]);
    assert_has(world.refused("invalid_arguments", &["steer", "TICK-1", " "]), "is empty");
    assert_has(
        world.refused("invalid_arguments", &["steer", "TICK-1", &"a".repeat(17_000)]),
        "16 KiB",
    );
    (0..20).for_each(|_| _ = world.ok(&["steer", "TICK-1", "Again."]));
    assert_has(world.refused("conflict", &["steer", "TICK-1", "Again."]), "20 unread");
}
