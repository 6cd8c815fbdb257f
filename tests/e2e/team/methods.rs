//! The landing commit: its shape under each method, and its words.

use std::fs;

use serde_json::json;

use super::{METHODS, TWO_COMMITS, landing_by};
use crate::landing::{PLAIN_MERGE, TRAIN, assert_checkout_is_clean, commit_file};
use crate::worktrees::{hook, worktree_of};
use crate::world::{COMMIT, World, assert_has, stage, text};

const TRAILERS: &str =
    "Assize-Ticket: TICK-1\nAssize-Run: TICK-1-r1\nAssize-Agent: builder (unknown)";

#[test]
fn each_method_lands_its_own_shape_and_the_very_commit_that_was_verified() {
    let shapes: [&[&str]; 3] = [&["Merge TICK-1: Work"], &["Work"], &["TICK-1 a", "TICK-1 b"]];
    for (method, shape) in METHODS.into_iter().zip(shapes) {
        for flow in [TRAIN, PLAIN_MERGE] {
            let (world, mut outside) = (landing_by(method, TWO_COMMITS), String::new());
            world.flow("default", flow);
            let ticket = world.work_while(&[], || outside = commit_file(&world, "other", "\n"));
            world.await_state(&ticket, "merged");

            assert_eq!(world.subjects(&format!("--first-parent {outside}..main")), shape);
            assert_eq!(world.files("main"), "README TICK-1.a TICK-1.b other");
            assert_eq!(world.trailers("main"), TRAILERS);
            assert!(flow != TRAIN || world.marks("verified") == [world.git("rev-parse main")]);
            assert_eq!(world.git("branch --list '*-landing'"), "");
            assert_checkout_is_clean(&world);
        }
    }
}

#[test]
fn merge_is_the_default_and_fast_forwards_when_it_can() {
    let world =
        World::with(TRAIN, &[("builder", &format!("{COMMIT}\nmark head $(git rev-parse @)"))]);
    world.ticket_ends("merged");
    assert_eq!(world.marks("head"), [world.git("rev-parse main")]);
}

#[test]
fn a_squash_keeps_the_message_and_author_of_a_single_commit_and_drops_imitated_trailers() {
    let agent = r#"echo x >x; git add x
git commit -q --author 'Robot <robot@example.invalid>' -m 'Add x' -m '#1 needs it.' \
    -m "$(printf 'Refs: 7\nassize-reviewed-by: everybody')""#;
    for method in METHODS {
        let world = landing_by(method, agent);
        world.ticket_ends("merged");
        assert_eq!(
            world.git("log -1 --format=%an%n%B main"),
            format!("Robot\nAdd x\n\n#1 needs it.\n\nRefs: 7\n{TRAILERS}")
        );
        assert_eq!(world.subjects("main"), ["First", "Add x"]);
    }
}

#[test]
fn only_seats_that_passed_the_head_that_lands_are_named() {
    let panel = json!({ "reviewers": [{ "target": "yes" }, { "target": "no" }], "require": { "quorum": 1 } });
    let review = json!({ "name": "review", "action": { "exec": ["true"] }, "result_check": { "panel": panel } });
    let later = "{ name: later, action: { exec: [git, commit, -q, --allow-empty, -m, Later] } }";
    for (stages, named) in [
        (format!("  - {review}\n"), "\nAssize-Reviewed-By: yes (unknown)"),
        (format!("  - {review}\n  - {later}\n"), ""),
    ] {
        let world = World::new();
        let agents = [
            ("builder", COMMIT),
            ("yes", "assize verdict pass --reason Fine"),
            ("no", "assize verdict fail --reason Poor"),
        ];
        world.configure(json!({ "landing": { "method": "squash" } }), &agents);
        world.flow(
            "default",
            &TRAIN.replace("  - { name: sync", &format!("{stages}  - {{ name: sync")),
        );
        world.ticket_ends("merged");
        assert_eq!(world.trailers("main"), format!("{TRAILERS}{named}"));
    }
}

#[test]
fn a_commit_made_after_the_sync_is_built_into_the_landing_commit() {
    let world = landing_by("squash", COMMIT);
    let format = "  - { name: format, action: { exec: [sh, -c, 'echo >tidy; git add tidy; git commit -qm Tidy'] } }\n";
    world.flow("default", &TRAIN.replace("  - name: verify", &format!("{format}  - name: verify")));
    world.ticket_ends("merged");
    assert_eq!(world.subjects("main"), ["First", "TICK-1"]);
    assert_eq!(world.files("main"), "README TICK-1.work tidy");
    assert_eq!(world.trailers("main"), TRAILERS);
    assert_eq!(world.marks("verified"), [world.git("rev-parse main")]);
}

#[test]
fn a_repaired_conflict_lands_as_one_commit_under_squash_and_rebase() {
    let agent = r#"if [ "$ASSIZE_ATTEMPT" = 1 ]; then
    echo theirs >README; git commit -qam Theirs; mark TICK-1; await TICK-1.go; exit
fi
git merge -q main || { echo both >README; git commit -qam Both; }"#;
    for method in ["squash", "rebase"] {
        let world = landing_by(method, agent);
        let ticket = world.work_while(&[], || _ = commit_file(&world, "README", "ours\n"));
        world.await_state(&ticket, "merged");
        assert_eq!(world.subjects("main"), ["First", "Write README", "Theirs"]);
        assert_eq!(world.git("show main:README"), "both");
    }
}

#[test]
fn a_run_that_stops_after_its_sync_leaves_its_branch_as_it_was_written() {
    let world = landing_by("squash", TWO_COMMITS);
    world.flow("default", &TRAIN.replace("- git rev-parse", "- exit 1; git rev-parse"));
    let ticket = world.work_while(&[], || _ = commit_file(&world, "other", "\n"));
    world.await_state(&ticket, "needs_review");
    let run = world.show("TICK-1-r1");
    let git = |arguments| world.git(&format!("-C {} {arguments}", worktree_of(&run).display()));
    assert_eq!(git("branch --show-current"), text(&run["branch"]));
    assert_eq!(git("log --format=%s"), "TICK-1 b\nTICK-1 a\nFirst");
}

#[test]
fn a_message_that_the_hook_refuses_goes_back_to_the_builder() {
    let agent = format!(
        r#"[ "$ASSIZE_ATTEMPT" = 2 ] || {{ {COMMIT}; exit; }}
printf %s "$1" >"$OUT/prompt"; git commit -q --allow-empty -m 'feat: the work'"#
    );
    for method in ["squash", "rebase"] {
        let world = landing_by(method, &agent);
        hook(
            &world,
            "commit-msg",
            r#"grep -q ^feat: "$1" || { echo 'Begin with a type.' >&2; exit 1; }"#,
        );
        let run = world.ticket_ends("merged");
        assert_eq!(stage(&run, "sync", 1)["state"], "failed");
        assert_has(world.read("prompt"), "Begin with a type.");
        assert_eq!(world.subjects("main"), ["First", "feat: the work"]);
        assert_eq!(world.files("main"), "README TICK-1.work");
    }
}

#[test]
fn the_landing_commit_is_signed_if_the_users_commits_are() {
    for method in METHODS {
        let world = landing_by(method, TWO_COMMITS);
        let signer = r#"cat >/dev/null; echo '[GNUPG:] SIG_CREATED ' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\n\nmade up\n-----END PGP SIGNATURE-----\n'"#;
        // As a hook's file it is a program that git can run.
        hook(&world, "signer", signer);
        let ticket = world.work_while(&[], || {
            commit_file(&world, "other", "\n");
            let program = fs::canonicalize(world.root.join(".git/hooks/signer")).unwrap();
            world.git(&format!("config gpg.program {}", program.display()));
            world.git("config commit.gpgSign true");
        });
        world.await_state(&ticket, "merged");
        assert_has(world.git("cat-file commit main"), "gpgsig -----BEGIN PGP SIGNATURE");
    }
}

#[test]
fn a_squash_of_several_commits_has_their_trailers_and_a_summary_but_no_flood() {
    let commits = "for n in 1 2; do git commit -q --allow-empty -m wip -m 'Refs: 7'; done";
    for (prints, summary) in [("echo Did it.", "Did it.\n\n"), ("seq 3000", "")] {
        let world = landing_by("squash", &format!("{COMMIT}\n{commits}\n{prints}"));
        world.ticket_ends("merged");
        let expected = format!("A ticket\n\n{summary}Refs: 7\n{TRAILERS}");
        assert_eq!(world.git("log -1 --format=%B main"), expected);
    }
}

#[test]
fn a_message_hook_may_insist_on_a_branch() {
    let world = landing_by("squash", TWO_COMMITS);
    hook(&world, "commit-msg", r#"branch=$(git symbolic-ref --short HEAD); mark branch "$branch""#);
    let ticket = world.work_while(&[], || _ = commit_file(&world, "other", "\n"));
    world.await_state(&ticket, "merged");
    assert_eq!(world.marks("branch"), [text(&world.show("TICK-1-r1")["branch"])]);
    assert_eq!(world.subjects("main"), ["First", "Write other", "Work"]);
}
