//! Panels: who may vote, how votes are counted, and what a reviewer cannot get away with.

use serde_json::{Value, json};

use crate::flows::{BUILD, MERGE, exec, stages, strip};
use crate::world::{COMMIT, World, assert_has, items, stage, text};

const NAMES: [&str; 3] = ["alpha", "beta", "gamma"];
const APPROVE: &str = "assize verdict pass --reason acceptable";
const SILENT: &str = "true";
const REPAIR_ONCE: &str = "{ return_to: build, attempts: 1 }";

fn vote(verdict: &str, confidence: &str, reason: &str) -> String {
    format!("assize verdict {verdict} --confidence {confidence} --reason '{reason}'")
}

/// A `review` stage whose panel has the first `seats` of `NAMES`, and `keys` besides.
fn review(seats: usize, keys: &str, fail_action: &str) -> String {
    let reviewers = json!(Vec::from_iter(NAMES[..seats].iter().map(|n| json!({ "target": n }))));
    format!(
        "name: review, action: {{ exec: ['true'] }}, fail_action: {fail_action}, \
         result_check: {{ panel: {{ reviewers: {reviewers}, {keys} }} }}"
    )
}

fn appoint(world: &World, settings: Value, builder: &str, seats: &[&str]) {
    let seats = NAMES.into_iter().zip(seats.iter().copied());
    world.configure(settings, &Vec::from_iter([("builder", builder)].into_iter().chain(seats)));
}

/// Builds, reviews with a seat for each script, and merges.
fn panel(seats: &[&str], keys: &str, fail_action: &str) -> World {
    let world = World::new();
    appoint(&world, json!({}), COMMIT, seats);
    world.flow("default", &stages(&[BUILD, &review(seats.len(), keys, fail_action), MERGE]));
    world
}

/// Every report of a run's panel as `ATTEMPT SEAT VERDICT CONFIDENCE REASON`, sorted.
fn reports(world: &World, run: &str) -> Vec<String> {
    let events = world.events("verdict_reported");
    let reports = events.iter().filter(|event| event["run"] == run).map(|event| &event["data"]);
    let mut lines = Vec::from_iter(reports.filter(|data| data["stage"] == "review").map(|data| {
        let words = ["verdict", "confidence", "reason"].map(|key| text(&data[key])).join(" ");
        format!("{} {} {words}", data["attempt"], data["reviewer"])
    }));
    lines.sort();
    lines
}

#[test]
fn a_quorum_passes_and_the_dissent_is_kept_and_shown() {
    let seats = [
        vote("pass", "high", "does the job"),
        vote("pass", "medium", "well tested"),
        vote("fail", "low", "odd names"),
    ];
    let world = panel(&seats.each_ref().map(String::as_str), "require: { quorum: 2 }", "fail");
    let run = world.ticket_ends("merged");

    assert_eq!(
        reports(&world, "TICK-1-r1"),
        ["1 0 pass high does the job", "1 1 pass medium well tested", "1 2 fail low odd names"]
    );
    let review = stage(&run, "review", 1);
    assert_eq!(review["state"], "passed");
    assert_eq!(review["verdict_source"], "panel");
    assert_eq!(review["reason"], "panel: 2 of 3 reviewers passed, quorum 2");
    let seats = items(&review["reviewers"]);
    assert_eq!(Vec::from_iter(seats.iter().map(|seat| text(&seat["target"]))), NAMES);
    let dissent = ["verdict", "confidence", "reason"].map(|key| text(&seats[2][key]));
    assert_eq!(dissent, ["fail", "low", "odd names"]);

    let shown = world.say(&["show", "TICK-1-r1"]);
    assert_has(&shown, "\n  review  passed  ");
    assert_has(
        &shown,
        "  verdict from panel\n    \
         panel: 2 of 3 reviewers passed, quorum 2\n    \
         alpha  pass  confidence high  does the job\n    \
         beta   pass  confidence medium  well tested\n    \
         gamma  fail  confidence low  odd names\n",
    );
}

#[test]
fn a_missed_quorum_fails_the_stage_and_its_fail_action_decides_the_rest() {
    let object = vote("fail", "high", "untested");
    for (fail_action, outcome, merge) in
        [("continue", "merged", "passed"), ("fail", "needs_review", "pending")]
    {
        let world = panel(&[APPROVE, &object, &object], "require: { quorum: 2 }", fail_action);
        let run = world.ticket_ends(outcome);
        assert_eq!(strip(&run), format!("build:passed review:failed merge:{merge}"));
        let review = stage(&run, "review", 1);
        assert_eq!(review["verdict_source"], "panel");
        assert_eq!(review["reason"], "panel: 1 of 3 reviewers passed, quorum 2");
    }
}

#[test]
fn silence_counts_against_and_is_never_written_as_a_report() {
    let world = panel(&[APPROVE, SILENT, APPROVE], "", "fail");
    let run = world.ticket_ends("needs_review");

    assert_eq!(
        reports(&world, "TICK-1-r1"),
        ["1 0 pass medium acceptable", "1 2 pass medium acceptable"]
    );
    let review = stage(&run, "review", 1);
    assert_eq!(review["reason"], "panel: 2 of 3 reviewers passed, quorum 3");
    let silent = &review["reviewers"][1];
    assert_eq!(silent["confidence"], Value::Null);
    let counted = ["target", "verdict", "reason"].map(|key| text(&silent[key]));
    assert_eq!(counted, ["beta", "fail", "no verdict reported"]);
    assert_has(world.say(&["show", "TICK-1-r1"]), "    beta   fail  no verdict reported\n");
    assert_eq!(world.git("log --format=%s main"), "First");
}

#[test]
fn a_seat_votes_once() {
    let wavers = r#"assize --json verdict fail --reason 'at first sight' >"$OUT/first"
        assize --json verdict pass --reason 'on reflection' 2>"$OUT/second" || true"#;
    let world = panel(&[wavers], "", "fail");
    world.ticket_ends("needs_review");

    let first = &world.read_json("first")["data"]["verdict"];
    assert_eq!(first["reviewer"], 0);
    assert_eq!([&first["verdict"], &first["confidence"]], ["fail", "medium"]);
    assert_eq!(world.read_json("second")["error"]["code"], "conflict");
    assert_eq!(reports(&world, "TICK-1-r1"), ["1 0 fail medium at first sight"]);
}

#[test]
fn a_seat_must_give_a_reason_and_may_then_vote_again() {
    let terse = r#"assize --json verdict pass 2>"$OUT/none" || true
        assize --json verdict pass --reason ' ' 2>"$OUT/blank" || true
        assize verdict pass --reason 'since you ask'"#;
    let world = panel(&[terse], "", "fail");
    world.ticket_ends("merged");

    for refusal in ["none", "blank"].map(|name| world.read_json(name)) {
        assert_eq!(refusal["error"]["code"], "invalid_arguments");
        assert_has(text(&refusal["error"]["message"]), "--reason");
    }
    assert_eq!(reports(&world, "TICK-1-r1"), ["1 0 pass medium since you ask"]);
}

const LEND: &str = r#"echo "$ASSIZE_TOKEN" >"$OUT/token"; mark lent"#;
const BORROW: &str = r#"await lent
    ASSIZE_TOKEN=$(cat "$OUT/token") assize --json verdict pass --reason borrowed \
        >"$OUT/borrowed" 2>&1 || true
    mark returned"#;

#[test]
fn a_borrowed_token_is_refused_while_its_owner_is_at_work() {
    let owner = format!("{LEND}; await returned; assize verdict pass --reason 'my own'");
    let world = panel(&[&owner, BORROW, APPROVE], "", "fail");
    let run = world.ticket_ends("needs_review");

    assert_eq!(world.read_json("borrowed")["error"]["code"], "unauthorized");
    assert_eq!(
        reports(&world, "TICK-1-r1"),
        ["1 0 pass medium my own", "1 2 pass medium acceptable"]
    );
    assert_eq!(stage(&run, "review", 1)["reason"], "panel: 2 of 3 reviewers passed, quorum 3");
}

#[test]
fn the_token_of_a_seat_that_left_without_voting_is_refused() {
    let world = panel(&[LEND, BORROW], "parallel: false, require: { quorum: 1 }", "fail");
    world.ticket_ends("needs_review");
    assert_eq!(world.read_json("borrowed")["error"]["code"], "unauthorized");
    assert_eq!(reports(&world, "TICK-1-r1"), [""; 0]);
}

#[test]
fn a_target_may_let_its_token_be_used_from_any_process() {
    let seats = [&format!("{LEND}; await returned"), BORROW];
    let world = panel(&seats, "require: { quorum: 1 }", "fail");
    let lenient =
        json!({ "agent": { "targets": { "alpha": { "token_from_any_process": true } } } });
    appoint(&world, lenient, COMMIT, &seats);
    world.ticket_ends("merged");
    assert_eq!(reports(&world, "TICK-1-r1"), ["1 0 pass medium borrowed"]);
}

#[test]
fn a_token_is_no_good_in_a_later_stage_or_another_run() {
    let replay = r#"[ -e "$OUT/token" ] || echo "$ASSIZE_TOKEN" >"$OUT/token"
        ASSIZE_TOKEN=$(cat "$OUT/token") assize --json verdict pass --reason kept \
            >"$OUT/$ASSIZE_RUN_ID.$ASSIZE_STAGE" 2>&1 || assize verdict pass --reason fresh"#;
    let world = World::new();
    appoint(&world, json!({}), COMMIT, &[replay]);
    let action = exec(&world, "sign", replay);
    let sign = format!("name: sign, action: {action}, result_check: reported");
    world.flow("default", &stages(&[BUILD, &review(1, "", "fail"), &sign, MERGE]));

    let first = world.ticket_ends("merged");
    assert_eq!(world.read_json("TICK-1-r1.sign")["error"]["code"], "unauthorized");
    assert_eq!(stage(&first, "sign", 1)["reason"], "fresh");

    world.ticket_ends("merged");
    assert_eq!(world.read_json("TICK-2-r1.review")["error"]["code"], "unauthorized");
    assert_eq!(reports(&world, "TICK-1-r1"), ["1 0 pass medium kept"]);
    assert_eq!(reports(&world, "TICK-2-r1"), ["1 0 pass medium fresh"]);
}

/// A seat that keeps its prompt, its brief and its view of the ticket under `name`, then approves.
fn studious(name: &str) -> String {
    format!(
        r#"printf %s "$1" >"$OUT/{name}.prompt"
        assize --json brief >"$OUT/{name}.brief"
        assize --json show >"$OUT/{name}.ticket"
        assize verdict pass --reason 'said by {name}'"#
    )
}

#[test]
fn every_seat_reads_the_same_brief_which_asks_for_a_verdict_and_no_commit() {
    let keys = "parallel: false, prompt: prompts/panel.md";
    let world = panel(&[&studious("alpha"), &studious("beta")], keys, "fail");
    world.write(".agents/assize/prompts/panel.md", "Look for leaks.\n");
    world.write(".agents/assize/instructions.md", "Commit early and often.\n");
    world.ticket_ends("merged");

    let brief = &world.read_json("beta.brief")["data"];
    assert_eq!(brief, &world.read_json("alpha.brief")["data"]);
    assert_eq!(brief["stage"], json!({ "name": "review", "attempt": 1, "result_check": "panel" }));
    assert_has(text(&brief["definition_of_done"][0]), "reported verdict");
    assert_eq!(world.read("alpha.prompt"), world.read("beta.prompt"));
    assert_has(world.read("beta.prompt"), "Look for leaks.");
    for told in ["beta.brief", "beta.prompt", "beta.ticket"].map(|name| world.read(name)) {
        assert!(!told.to_lowercase().contains("commit") && !told.contains("alpha"), "{told}");
    }
}

#[test]
fn each_round_is_decided_by_its_own_votes() {
    let relents = r#"if [ "$ASSIZE_ATTEMPT" = 1 ]; then assize verdict fail --reason 'not yet'
        else assize verdict pass --reason better; fi"#;
    let world = panel(&[relents, relents], "", REPAIR_ONCE);
    let run = world.ticket_ends("merged");

    assert_eq!(
        reports(&world, "TICK-1-r1"),
        [
            "1 0 fail medium not yet",
            "1 1 fail medium not yet",
            "2 0 pass medium better",
            "2 1 pass medium better"
        ]
    );
    assert_eq!(strip(&run), "build:passed build:passed review:failed review:passed merge:passed");
    assert_eq!(stage(&run, "review", 1)["reason"], "panel: 0 of 2 reviewers passed, quorum 2");
    assert_eq!(stage(&run, "review", 2)["reason"], "panel: 2 of 2 reviewers passed, quorum 2");
}

#[test]
fn an_approval_does_not_carry_over_to_the_next_round() {
    let in_round = |n| format!(r#"[ "$ASSIZE_ATTEMPT" != {n} ] || {APPROVE}"#);
    let world = panel(&[&in_round(1), &in_round(2)], "", REPAIR_ONCE);
    let run = world.ticket_ends("needs_review");
    assert_eq!(stage(&run, "review", 2)["reason"], "panel: 1 of 2 reviewers passed, quorum 2");
}

#[test]
fn the_builder_is_told_every_objection() {
    let (leak, race) = (vote("fail", "high", "leaks a file"), vote("fail", "low", "has a race"));
    let seats = [&leak, APPROVE, &race];
    let world = panel(&seats, "", REPAIR_ONCE);
    let builder = format!(
        r#"printf %s "$1" >"$OUT/prompt"; assize brief >"$OUT/brief"
        assize --json brief >"$OUT/brief.json"; {COMMIT}"#
    );
    appoint(&world, json!({}), &builder, &seats);
    world.ticket_ends("needs_review");

    for told in [world.read("prompt"), world.read("brief")] {
        for part in ["1 of 3 reviewers passed", "leaks a file", "has a race"] {
            assert_has(&told, part);
        }
    }
    let failure = &world.read_json("brief.json")["data"]["previous_failure"];
    assert_eq!(failure["objections"], json!(["leaks a file", "has a race"]));
}

#[test]
fn seats_sit_at_once_and_are_shown_in_seat_order() {
    let seats = [
        "mark alpha; await beta.voted; assize verdict pass --reason last",
        "mark beta; await gamma.voted; assize verdict pass --reason second; mark beta.voted",
        "await alpha; await beta; assize verdict pass --reason first; mark gamma.voted",
    ];
    let run = panel(&seats, "", "fail").ticket_ends("merged");
    let seats = items(&stage(&run, "review", 1)["reviewers"]);
    let reasons = Vec::from_iter(seats.iter().map(|seat| text(&seat["reason"])));
    assert_eq!(reasons, ["last", "second", "first"]);
}

/// The starts and ends of the log's seats in order, as `+0 -0`.
pub fn sittings(world: &World) -> String {
    let events = world.events("");
    let moves = events.iter().filter_map(|event| {
        let sign = match text(&event["type"]) {
            "execution_started" => '+',
            "execution_ended" => '-',
            _ => return None,
        };
        let (_, seat) = text(&event["data"]["execution"]).split_once("seat")?;
        Some(format!("{sign}{}", seat.chars().find(char::is_ascii_digit)?))
    });
    Vec::from_iter(moves).join(" ")
}

#[test]
fn seats_take_turns_when_the_panel_is_not_parallel() {
    let world = panel(&[APPROVE; 3], "parallel: false", "fail");
    world.ticket_ends("merged");
    assert_eq!(sittings(&world), "+0 -0 +1 -1 +2 -2");
}

const EDIT: &str = "echo meddled >README";

#[test]
fn a_reviewers_change_is_undone_kept_as_evidence_and_fails_the_stage() {
    for meddle in [EDIT.into(), format!("{EDIT}; git commit -qam Meddle")] {
        let meddler = format!("{meddle}; {APPROVE}");
        let world = panel(&[&meddler, APPROVE], "require: { quorum: 1 }", "fail");
        let run = world.ticket_ends("needs_review");

        let review = stage(&run, "review", 1);
        assert_has(text(&review["reason"]), "a reviewer changed the work under review (README)");
        let evidence = text(&review["set_aside"][0]["commit"]);
        assert_eq!(world.git(&format!("show {evidence}:README")), "meddled");
        assert_ne!(world.git(&format!("for-each-ref --contains {evidence} refs/assize")), "");
        let worktree = text(&run["worktree"]);
        assert_eq!(world.git(&format!("-C '{worktree}' log --format=%s")), "TICK-1\nFirst");
        assert_eq!(world.git(&format!("-C '{worktree}' status --porcelain")), "");
    }
}

#[test]
fn a_reviewers_commit_does_not_land_even_if_the_review_is_advisory() {
    let world = panel(&[&format!("{EDIT}; git commit -qam Meddle; {APPROVE}")], "", "continue");
    world.ticket_ends("merged");
    assert_eq!(world.git("show main:README"), "A scratch repository.");
    assert!(!world.git("log --format=%s main").contains("Meddle"));
}

#[test]
fn a_reviewers_scratch_file_is_no_offence_and_does_not_land() {
    let world = panel(&[&format!("echo notes >scratch; {APPROVE}")], "", "fail");
    world.ticket_ends("merged");
    assert_eq!(world.git("ls-tree --name-only main"), "README\nTICK-1.work");
}

#[test]
fn an_isolated_seat_spoils_only_its_own_vote() {
    let meddler = format!("{EDIT}; mark meddled; {}", studious("alpha"));
    let honest = format!(
        r#"await meddled; cat README installed TICK-1.work >"$OUT/seen"; {}"#,
        studious("beta")
    );
    let world = panel(&[&meddler, &honest], "isolate: true, require: { quorum: 1 }", "fail");
    let setup = world.script("setup", r#"mark setup "$(pwd)"; echo ready >installed"#);
    appoint(&world, json!({ "setup": ["sh", setup] }), COMMIT, &[&meddler, &honest]);
    let run = world.ticket_ends("merged");

    let review = stage(&run, "review", 1);
    assert_eq!(review["reason"], "panel: 1 of 2 reviewers passed, quorum 1");
    assert_has(text(&review["reviewers"][0]["reason"]), "changed the work under review (README)");
    assert_eq!(world.marks("seen"), ["A scratch repository.", "ready", "TICK-1-r1"]);
    assert_eq!(world.read_json("alpha.brief")["data"], world.read_json("beta.brief")["data"]);
    assert_eq!(world.git("show main:README"), "A scratch repository.");

    let places = std::collections::BTreeSet::from_iter(world.marks("setup"));
    assert_eq!(places.len(), 3, "the run's worktree and one for each seat: {places:?}");
    assert_eq!(world.git("worktree list").lines().count(), 2, "the seats' are removed");
}

/// A flow of only a one-seat review, so that a short limit can end nothing else.
fn hung_panel(settings: Value, stage_keys: &str) -> Value {
    let world = World::new();
    appoint(&world, settings, COMMIT, &["await never"]);
    world.flow("default", &stages(&[review(1, "", "fail") + stage_keys]));
    let run = world.ticket_ends("failed");
    assert_eq!(stage(&run, "review", 1)["reason"], "panel: 0 of 1 reviewers passed, quorum 1");
    stage(&run, "review", 1)["reviewers"][0]["ending"].clone()
}

#[test]
fn a_silent_seat_is_ended_at_the_stall_limit() {
    let limits = json!({ "scheduler": { "stall_report_after": "1s", "stall_after": "2s" } });
    assert_eq!(hung_panel(limits, ""), "stalled: no output for 2s");
}

#[test]
fn a_seat_is_ended_at_its_stages_timeout() {
    assert_eq!(hung_panel(json!({}), ", timeout: 2s"), "timed out after 2s");
}

#[test]
fn a_missing_reviewer_says_what_to_do_and_costs_no_repair() {
    let world = panel(&[APPROVE, APPROVE], "", REPAIR_ONCE);
    let absent = json!({ "agent": { "targets": { "beta": { "cmd": ["no-such-reviewer"] } } } });
    appoint(&world, absent, COMMIT, &[APPROVE, APPROVE]);
    let run = world.ticket_ends("needs_review");

    assert_eq!(strip(&run), "build:passed review:failed merge:pending");
    let shown = world.say(&["show", "TICK-1"]);
    for part in ["no-such-reviewer", "install it", "agent.targets.beta.cmd", "assize retry TICK-1"]
    {
        assert_has(&shown, part);
    }
}

#[test]
fn a_repair_does_not_sweep_up_a_reviewers_scratch_file() {
    let seat = format!(r#"echo notes >scratch; [ "$ASSIZE_ATTEMPT" = 1 ] || {APPROVE}"#);
    let world = panel(&[&seat], "", REPAIR_ONCE);
    appoint(&world, json!({}), "echo more >>work; git add -A; git commit -qm Work", &[&seat]);
    world.ticket_ends("merged");
    assert_eq!(world.git("ls-tree --name-only main"), "README\nwork");
}
