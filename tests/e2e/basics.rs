//! The main job, from an empty repository to a merge.

use crate::world::{COMMIT, World, assert_has, text};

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

#[test]
fn any_directory_of_the_repository_reaches_the_same_daemon() {
    let mut world = World::new();
    world.configure(serde_json::json!({}), &[("builder", COMMIT)]);
    let (pid, run) = (world.daemon_pid(), world.ticket_ends("merged"));
    world.write("deep/down/ticket.md", "# From below\n");

    world.root.push("deep/down");
    assert_has(world.say(&["post", "ticket.md", "--manual"]), "from deep/down/ticket.md");
    world.root = text(&run["worktree"]).into();
    assert_eq!(world.daemon_pid(), pid);
}
