//! The main job, from an empty repository to a merge.

use crate::world::{COMMIT, World, assert_has};

#[test]
fn a_ticket_is_built_and_lands_on_the_target_branch() {
    let world = World::new();
    world.configure(serde_json::json!({}), &[("builder", COMMIT)]);
    let said = world.say(&["add", "Do the work", "--wait"]);
    for line in ["TICK-1 registered", "build started", "merge passed", "TICK-1 merged"] {
        assert_has(&said, line);
    }
    assert_eq!(world.git("show main:TICK-1.work"), "TICK-1-r1");
    assert_eq!(world.git("status --porcelain"), "?? .agents/");
}
