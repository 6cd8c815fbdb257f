//! Plans, children, candidates and forks.

use serde_json::{Value, json};

use crate::board::each;
use crate::flows::{BUILD, MERGE, stages};
use crate::world::{COMMIT, World, assert_has, items, kill, text, wait_until};

const SYNC: &str = "name: sync, action: { builtin: sync }";
const TEST: &str = "name: test, action: { exec: [sh, -c, '! grep -qs broken answer'] }";
const KEEP_PROMPT: &str = r#"printf %s "$1" >"$OUT/$ASSIZE_RUN_ID""#;

/// An agent that commits `word` to the file `answer`.
pub fn answers(word: &str) -> String {
    format!("{KEEP_PROMPT}; echo {word} >answer; git add answer; git commit -qm {word}")
}

/// An agent that plans if it is told to, by reporting `$OUT/plan`, and otherwise builds.
pub fn plans_or(builds: &str) -> String {
    format!(
        r#"{KEEP_PROMPT}; case "$1" in *"You are the planner"*) assize report - <"$OUT/plan";; *) {builds};; esac"#
    )
}

pub fn world_with(settings: Value, agents: &[(&str, &str)]) -> World {
    let (world, mut settings) = (World::new(), settings);
    settings["scheduler"]["max_parallel_tasks"] = json!(4);
    world.configure(settings, agents);
    world.flow("default", &stages(&[BUILD, SYNC, TEST, MERGE]));
    world
}

pub fn propose(world: &World, tickets: Value) {
    std::fs::write(world.out("plan"), json!({ "tickets": tickets }).to_string()).unwrap();
}

pub fn await_plan(world: &World, run: &str) -> Value {
    let plan = || world.show("TICK-1")["plan"].take();
    wait_until("the plan waits", || plan()["waiting"] == true && plan()["run"] == run);
    plan()
}

fn states(world: &World, parent: &str) -> Vec<String> {
    items(&world.show(parent)["children"]).iter().map(|it| text(&it["state"]).into()).collect()
}

#[test]
fn one_approval_takes_six_dependent_tickets_to_main_across_a_kill() {
    let builder = format!(
        r#"[ "$ASSIZE_TICKET_ID" != TICK-4 ] || {{ mark third; await go; }}
        mark "saw-$ASSIZE_TICKET_ID" "$(echo *.work)"; {COMMIT}; echo "Finished $ASSIZE_TICKET_ID""#
    );
    let world = world_with(json!({}), &[("agent", &plans_or(&builder))]);
    let step = |n: usize| {
        let after = Vec::from_iter((n > 1).then(|| format!("s{}", n - 1)));
        json!({ "key": format!("s{n}"), "title": format!("Step {n}"), "body": "Do.", "after": after })
    };
    propose(&world, (1..=6).map(step).collect());
    world.add(&["A feature", "--plan", "--body", "The whole idea."]);
    await_plan(&world, "TICK-1-r1");
    assert_eq!(world.events("ticket_registered").len(), 1);

    assert_eq!(items(&world.ok(&["approve", "TICK-1"])["tickets"]).len(), 6);
    world.await_mark("third");
    assert_has(world.say(&["board"]), "[2/6] A feature");
    kill(world.daemon_pid());
    world.release("go");
    assert_eq!(world.await_state("TICK-1", "done")["progress"]["succeeded"], 6);

    assert_eq!(states(&world, "TICK-1"), ["merged"; 6]);
    assert_eq!(
        world.marks("saw-TICK-7"),
        ["TICK-2.work TICK-3.work TICK-4.work TICK-5.work TICK-6.work"]
    );
    assert_eq!(world.git("show main:TICK-4.work"), "TICK-4-r1");
    assert_eq!(world.events("family_settled").len(), 1);
    for told in ["The whole idea.", "TICK-7 (blocked): Step 6", "Finished TICK-2"] {
        assert_has(world.read("TICK-3-r1"), told);
    }
    world.ok(&["replay", "--check"]);
}

#[test]
fn a_bad_plan_goes_back_and_a_good_one_can_be_revised_and_edited() {
    let planner = r#"mark prompts "$1"; case "$1" in *"a cycle"*|*Shorter*) cat "$OUT/plan";;
        *) echo '{"tickets": [{"key": "a", "title": "A", "after": ["a"]}]}';; esac | assize report -"#;
    let world = world_with(json!({}), &[("planner", planner), ("builder", COMMIT)]);
    propose(&world, json!([{ "key": "a", "title": "A" }, { "key": "b", "title": "B" }]));
    world.add(&["A feature", "--plan"]);
    let first = await_plan(&world, "TICK-1-r1");
    assert_has(world.read("prompts"), "forms a cycle through `a`");

    world.ok(&["revise", "TICK-1", "--comment", "Shorter, please"]);
    wait_until("it is planned again", || world.show("TICK-1")["plan"]["seq"] != first["seq"]);
    let second = await_plan(&world, "TICK-1-r1");
    assert_has(world.read("prompts"), "Shorter, please");

    let edit = |target| {
        world.write(
            "edit.json",
            &json!([{ "key": "c", "title": "C", "target": target }]).to_string(),
        )
    };
    edit("bulder");
    assert_has(
        world.refused("invalid_arguments", &["plan", "TICK-1", "--set", "edit.json"]),
        "builder",
    );
    edit("builder");
    world.ok(&["plan", "TICK-1", "--set", "edit.json"]);
    world.refused("conflict", &["approve", "TICK-1", "--if-seq", &second["seq"].to_string()]);
    world.ok(&["approve", "TICK-1"]);
    assert_eq!(each(items(&world.await_state("TICK-1", "done")["children"]), "name"), ["C"]);
}

#[test]
fn a_cancel_reaches_every_child_of_an_unattended_plan_and_run_starts_them_again() {
    let world =
        world_with(json!({}), &[("agent", &plans_or(&format!("mark began; await go; {COMMIT}")))]);
    propose(
        &world,
        json!([{ "key": "a", "title": "A" }, { "key": "b", "title": "B", "after": ["a"] }]),
    );
    world.add(&["A feature", "--plan=auto"]);
    world.await_mark("began");
    assert_eq!(world.ok(&["cancel", "TICK-1"])["runs"], json!(["TICK-2-r1"]));
    world.await_state("TICK-2-r1", "cancelled");
    assert_eq!(world.events("trigger_cancelled")[0]["ticket"], "TICK-3");

    world.ok(&["hold", "TICK-1"]);
    assert_eq!(states(&world, "TICK-1"), ["held"; 2]);
    world.release("go");
    world.ok(&["ready", "TICK-1"]);
    world.ok(&["run", "TICK-1"]);
    world.await_state("TICK-1", "done");
    assert_eq!(world.git("show main:TICK-2.work"), "TICK-2-r2");
}

#[test]
fn a_builder_may_split_its_own_ticket_and_no_other() {
    let splitter = format!(
        r#"[ "$ASSIZE_TICKET_ID" != TICK-2 ] || {{ ! assize add Stray --parent TICK-1
        assize add Left --parent TICK-2; assize add Right --parent TICK-2; exit; }}; {COMMIT}"#
    );
    let world = world_with(json!({}), &[("agent", &splitter)]);
    world.add(&["Another", "--hold"]);
    world.add(&["Too much"]);
    assert_eq!(
        each(items(&world.await_state("TICK-2", "done")["children"]), "name"),
        ["Left", "Right"]
    );
    assert_eq!(world.show("TICK-1")["children"], json!([]));
}

#[test]
fn a_file_is_split_into_children_and_posting_it_again_updates_them() {
    let world = world_with(json!({}), &[("agent", &format!("{KEEP_PROMPT}; {COMMIT}"))]);
    let post = |items: &str| {
        world.write("plan.md", &format!("# Search\n\nUse no new crate.\n\n{items}"));
        world.ok(&["post", "plan.md", "--split", "--manual"]);
    };
    post("- [x] T01 Decide\n- [ ] T02 Index\n- [ ] T03 Query\n- [ ] T04 Rank\n");
    assert_eq!(
        each(items(&world.show("TICK-1")["children"]), "name"),
        ["T02 Index", "T03 Query", "T04 Rank"]
    );
    post("- [x] T01 Decide\n- [x] T02 Index\n- [ ] T03 Query by prefix\n- [ ] T05 Show\n");
    assert_eq!(world.show("TICK-3")["name"], "T03 Query by prefix");
    assert_eq!(states(&world, "TICK-1"), ["done", "ready", "blocked", "archived"]);

    world.ok(&["run", "TICK-1"]);
    world.await_state("TICK-1", "done");
    assert_has(world.read("TICK-5-r1"), "Use no new crate.");
    assert_eq!(world.git("ls-tree --name-only main"), "README\nTICK-3.work\nTICK-5.work");
}

#[test]
fn of_three_candidates_one_broken_and_one_slow_the_right_one_lands_once() {
    let (broken, right) = (answers("broken"), format!("await go; {}", answers("right")));
    let agents = [("right", &*right), ("broken", &broken), ("slow", "await never")];
    let world = world_with(json!({ "scheduler": { "straggler_wait": "1s" } }), &agents);
    world.add(&["Answer", "--candidates", "broken,slow,right"]);
    world.await_state("TICK-2", "needs_review");
    world.write("meanwhile", "");
    world.git("add meanwhile");
    world.git("commit -qm Meanwhile");
    world.release("go");

    let parent = world.await_state("TICK-1", "merged");
    assert_eq!(parent["choice"]["candidate"], "TICK-4");
    assert_has(text(&parent["choice"]["reason"]), "the only one to pass in time");
    assert_eq!(states(&world, "TICK-1"), ["archived", "archived", "merged"]);
    assert_eq!(world.git("show main:answer"), "right");
    assert_eq!(each(&world.events("landing_queued"), "run"), ["TICK-4-r2"]);
    assert_eq!(world.events("merged").len(), 1);
    assert_eq!(
        world.git(&format!("show {}:answer", text(&world.show("TICK-2-r1")["branch"]))),
        "broken"
    );
}

#[test]
fn the_judge_sees_diffs_and_no_names_and_a_crash_sinks_nobody_else() {
    let judge = format!(
        r#"{KEEP_PROMPT}; label=$(echo "$1" | awk '/^## Candidate/ {{ label = $3 }} /^ *\+good/ {{ print label }}')
        echo "{{\"choice\": \"$label\", \"summary\": \"It is good.\"}}" | assize report -"#
    );
    let (poor, good) = (answers("poor"), answers("good"));
    let agents = [("umpire", &*judge), ("north", &poor), ("south", &good), ("west", "exit 1")];
    let world = world_with(json!({}), &agents);
    world.add(&["Answer", "--candidates", "north,south,west"]);
    let parent = world.await_state("TICK-1", "merged");
    assert_eq!(
        (&parent["choice"]["by"], world.git("show main:answer")),
        (&json!("judge"), "good".into())
    );
    assert_has(text(&parent["choice"]["reason"]), "It is good.");
    let prompt = world.read("TICK-1-r1");
    assert_has(&prompt, "+poor");
    assert!(
        !["north", "south", "TICK-2", "TICK-3"].iter().any(|name| prompt.contains(name)),
        "{prompt}"
    );
}

#[test]
fn a_person_compares_candidates_and_picks_one() {
    let (one, two) = (answers("one"), answers("two"));
    let world = world_with(json!({}), &[("one", &one), ("two", &two)]);
    world.add(&["Answer", "--candidates", "one,two", "--pick", "human"]);
    world.await_state("TICK-1", "needs_review");
    let compared = world.ok(&["compare", "TICK-2", "TICK-3"]);
    assert_has(text(&compared["diff"]), "-one\n+two");
    assert_eq!(each(items(&compared["b"]["checks"]), "stage"), ["build", "test"]);

    assert_has(world.refused("conflict", &["pick", "TICK-1"]), "TICK-3");
    let again = world.ok(&["run", "TICK-3", "--every", "1h"])["trigger"]["id"].take();
    assert_has(world.refused("conflict", &["pick", "TICK-3"]), &format!("cancel {}", text(&again)));
    world.ok(&["cancel", text(&again)]);
    world.ok(&["pick", "TICK-3"]);
    world.await_state("TICK-1", "merged");
    world.refused("conflict", &["pick", "TICK-2"]);
    assert_eq!(world.git("show main:answer"), "two");
}

#[test]
fn a_candidate_that_was_to_run_again_and_again_stops_once_it_passes() {
    let waits = format!("await go; {}", answers("one"));
    let world = world_with(json!({}), &[("one", &waits), ("two", "false")]);
    world.add(&["Answer", "--candidates", "one,two", "--pick", "first"]);
    world.await_state("TICK-2", "claimed");
    world.ok(&["run", "TICK-2", "--every", "1h"]);
    world.release("go");
    world.await_state("TICK-1", "merged");
}

#[test]
fn a_cancelled_ticket_settles_once_all_its_candidates_are_removed() {
    let world = world_with(json!({}), &[("one", "true"), ("two", "true")]);
    world.ok(&["pause"]);
    world.add(&["Answer", "--candidates", "one,two"]);
    world.ok(&["cancel", "TICK-1"]);
    ["TICK-2", "TICK-3"].iter().for_each(|it| _ = world.ok(&["remove", it]));
    assert_eq!(world.show("TICK-1")["state"], "failed");
}

#[test]
fn a_fork_redoes_a_repair_with_its_context_and_lands_only_by_accept() {
    let stubborn = r#"echo "broken $ASSIZE_ATTEMPT" >answer; git add answer; git commit -qm Try"#;
    let other = format!("cp answer \"$OUT/found\"; {}", answers("mended"));
    let world = world_with(json!({}), &[("stubborn", stubborn), ("other", &other)]);
    let test = format!("{TEST}, fail_action: {{ return_to: build, attempts: 1 }}");
    world.flow("default", &stages(&[BUILD, &test, SYNC, MERGE]));
    world.ticket_ends("needs_review");
    assert_has(world.refused("not_found", &["fork", "TICK-1-r1", "--at", "build#3"]), "`build#2`");

    let fork = ["fork", "TICK-1-r1", "--at", "build#2", "--target", "other", "--message", "Think."];
    assert_eq!(world.ok(&fork)["ticket"]["id"], "TICK-2");
    world.await_state("TICK-2", "needs_review");
    assert_eq!(world.read("found"), "broken 1\n");
    ["Think.", "`test`"].iter().for_each(|told| assert_has(world.read("TICK-2-r1"), told));
    assert_eq!(world.git("ls-tree --name-only main"), "README");

    world.ok(&["accept", "TICK-2"]);
    world.await_state("TICK-2", "merged");
    assert_eq!(world.git("show main:answer"), "mended");
    assert_eq!(world.show("TICK-1")["state"], "needs_review");
}

#[test]
fn a_step_that_replaces_begun_work_gets_a_ticket_of_its_own() {
    let slow =
        format!(r#"[ "$ASSIZE_TICKET_ID" != TICK-3 ] || {{ mark second; await go; }}; {COMMIT}"#);
    let world = world_with(json!({}), &[("agent", &slow)]);
    let post = |items: &str| {
        world.write("plan.md", &format!("# Shop\n\n{items}"));
        world.ok(&["post", "plan.md", "--split"]);
    };
    post("- [ ] T001 Create the schema\n- [ ] Add a login page\n");
    world.await_mark("second");
    post("- [ ] T001 Drop old billing\n- [ ] Migrate to a queue\n");
    let names = [2, 3, 4, 5].map(|n| world.show(&format!("TICK-{n}"))["name"].take());
    assert_eq!(
        names,
        [
            "T001 Create the schema",
            "Add a login page",
            "T001 Drop old billing",
            "Migrate to a queue"
        ]
    );
    assert_has(world.refused("not_found", &["patch", "TICK-1"]), "its children's");
    assert_has(world.refused("conflict", &["steer", "TICK-1", "Hurry"]), "its children's");
}

#[test]
fn a_fork_that_has_landed_names_the_ticket_that_is_still_open_for_its_work() {
    let world = world_with(json!({}), &[("one", &answers("one")), ("two", &answers("two"))]);
    world.add(&["Answer", "--candidates", "one,two", "--pick", "human"]);
    world.await_state("TICK-1", "needs_review");
    world.ok(&["fork", "TICK-2", "--at", "build"]);
    world.await_state("TICK-4", "needs_review");
    world.ok(&["accept", "TICK-4"]);
    assert_eq!(
        world.await_state("TICK-4", "merged")["next"][0]["command"],
        "assize close TICK-1 --reason R"
    );
    // Its last run only landed, so the build is that of the run before.
    let again = world.ok(&["fork", "TICK-4", "--at", "build"]);
    assert_has(text(&again["ticket"]["name"]), "fork of TICK-4-r1");
}

#[test]
fn a_judge_that_cannot_run_is_asked_once_and_a_person_can_still_pick() {
    let [one, two] = ["one", "two"].map(|word| format!("await go; {}", answers(word)));
    let world = world_with(json!({}), &[("one", &one), ("two", &two), ("umpire", "true")]);
    world.add(&["Answer", "--candidates", "one,two", "--target", "umpire"]);
    let slots = json!({ "scheduler": { "max_parallel_tasks": 4 } });
    world.configure(slots, &[("one", &one), ("two", &two)]);
    world.ok(&["show"]);
    world.release("go");
    assert_has(text(&world.await_state("TICK-1", "failed")["reason"]), "umpire");
    assert_eq!(world.events("choice_requested").len(), 1);
    world.ok(&["pick", "TICK-3"]);
    wait_until("the pick has landed", || world.show("TICK-1")["state"] == "merged");
    assert_eq!(world.git("show main:answer"), "two");
}
