//! `landing.remote`: the remote's branch is the truth.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::TWO_COMMITS;
use crate::landing::{assert_checkout_is_clean, commit_file, train};
use crate::world::{COMMIT, World, assert_has, text};

impl World {
    /// The train, with squashes that land on `origin`.
    pub fn with_remote(mut settings: Value, agent: &str) -> Self {
        settings["landing"]["remote"] = "origin".into();
        if settings["landing"]["method"].is_null() {
            settings["landing"]["method"] = "squash".into();
        }
        train(settings, agent).and_an_origin()
    }

    /// Gives `main` an upstream in `$OUT/origin.git`, of which a colleague has a clone.
    pub fn and_an_origin(self) -> Self {
        let [origin, clone] =
            ["origin.git", "colleague"].map(|it| self.out(it).display().to_string());
        self.git(&format!("init -qb main --bare {origin}"));
        self.git(&format!("remote add origin {origin}"));
        self.git("push -qu origin main");
        self.git(&format!("clone -q {origin} {clone}"));
        self
    }

    pub fn origin(&self, arguments: &str) -> String {
        self.git(&format!("-C {} {arguments}", self.out("origin.git").display()))
    }

    pub fn colleague(&self, arguments: &str) -> String {
        self.git(&format!("-C {} {arguments}", self.out("colleague").display()))
    }

    pub fn colleague_pushes(&self, file: &str) {
        self.colleague("pull -q --ff-only");
        fs::write(self.out("colleague").join(file), "The colleague's.\n").unwrap();
        self.colleague("add -A");
        self.colleague(&format!("commit -qm 'Push {file}'"));
        self.colleague("push -q");
    }

    fn on_receiving(&self, body: &str) {
        let (path, script) =
            (self.out("origin.git/hooks/pre-receive"), self.script("receive", body));
        fs::write(&path, format!("#!/bin/sh\nexec sh '{script}'\n")).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
}

#[test]
fn work_starts_from_the_remote_lands_there_alone_and_the_local_branch_follows() {
    let world = World::with_remote(json!({}), &format!("mark saw \"$(echo *)\"\n{TWO_COMMITS}"));
    world.colleague_pushes("before");
    world.await_state(&world.work_while(&[], || world.colleague_pushes("during")), "merged");

    assert_eq!(world.marks("saw"), ["README before"]);
    assert_eq!(world.origin("log --format=%s main"), "Work\nPush during\nPush before\nFirst");
    assert_eq!(world.origin("for-each-ref '--format=%(refname)'"), "refs/heads/main");
    assert_eq!(world.marks("verified"), [world.origin("rev-parse main")]);
    assert_eq!(world.git("rev-parse main"), world.origin("rev-parse main"));
    assert_checkout_is_clean(&world);
}

#[test]
fn the_users_unpushed_commits_and_edits_are_neither_pushed_nor_in_the_way() {
    let world = World::with_remote(json!({}), COMMIT);
    let edit = world.write("TICK-1.work", "Mine.\n");
    world.ticket_ends("merged");
    assert_eq!(fs::read_to_string(edit).unwrap(), "Mine.\n");

    let own = commit_file(&world, "unpushed", "\n");
    world.ticket_ends("merged");
    assert_eq!(world.git("rev-parse main"), own);
    assert_eq!(world.files("origin/main"), "README TICK-1.work TICK-2.work");
    assert_has(world.ok(&["doctor"]).to_string(), "1 commit(s) that origin/main lacks");
}

#[test]
fn a_push_that_loses_a_race_takes_the_span_again_at_no_cost() {
    let world = World::with_remote(json!({}), COMMIT);
    world.flow("default", &crate::landing::TRAIN.replace(", fail_action: { return_to: sync }", ""));
    world.release("slow");
    let ticket = world.add(&["Work"]);
    world.await_mark("verified");
    world.colleague_pushes("rival");
    fs::remove_file(world.out("slow")).unwrap();
    world.await_state(&ticket, "merged");
    assert_eq!(world.origin("log --format=%s main"), "TICK-1\nPush rival\nFirst");
    assert_eq!(world.marks("verified")[1..], [world.origin("rev-parse main")]);
}

#[test]
fn a_refused_push_blocks_the_ticket_with_the_remotes_words() {
    let world = World::with_remote(json!({}), &format!("mark built\n{COMMIT}"));
    world.on_receiving(r#"[ -e "$OUT/allowed" ] || { echo 'main is protected' >&2; exit 1; }"#);
    let ticket = world.add(&["Work"]);
    assert_has(text(&world.await_state(&ticket, "blocked")["cause"]), "main is protected");
    assert_eq!(world.files("main"), "README");

    world.release("allowed");
    world.ok(&["unblock", &ticket]);
    world.await_state(&ticket, "merged");
    assert_eq!(world.origin("log --format=%s main"), "TICK-1\nFirst");
    assert_eq!(world.marks("built").len(), 1);
}

#[test]
fn a_remote_that_is_away_is_waited_for_before_the_work_and_before_its_landing() {
    let world = World::with_remote(json!({}), TWO_COMMITS);
    let (here, away) = (world.out("origin.git"), world.out("away"));
    fs::rename(&here, &away).unwrap();
    let ticket = world.add(&["Work"]);
    world.await_reason(&ticket, "cannot be reached");
    assert_has(world.say(&["show"]), "cannot be reached");
    fs::rename(&away, &here).unwrap();

    world.await_mark(&ticket);
    fs::rename(&here, &away).unwrap();
    world.release("TICK-1.go");
    world.await_reason(&ticket, "cannot be reached");
    fs::rename(&away, &here).unwrap();
    world.await_state("TICK-1-r1", "merged");
    assert_eq!(world.events("retry_scheduled"), [] as [Value; 0]);
}

#[test]
fn a_remote_or_a_branch_that_does_not_exist_is_named_and_not_waited_for() {
    let world = World::with_remote(json!({}), COMMIT);
    world.origin("update-ref -d refs/heads/main");
    assert_has(text(&world.ticket_ends("failed")["reason"]), "run `git push origin main`");
    world.git("remote rename origin other");
    assert_has(text(&world.ticket_ends("failed")["reason"]), "git has no remote `origin`");
}

#[test]
fn without_the_key_nothing_is_pushed_and_a_branch_that_is_behind_is_pointed_out() {
    let world = train(json!({}), COMMIT).and_an_origin();
    assert_eq!(world.ok(&["show"])["target_behind"], Value::Null);
    world.ticket_ends("merged");
    world.colleague_pushes("other");
    world.git("fetch -q");
    assert_eq!(world.files("origin/main"), "README other");
    let behind = json!({ "upstream": "origin/main", "commits": 1 });
    assert_eq!(world.ok(&["show"])["target_behind"], behind);
    assert_has(world.say(&["show"]), "main is 1 commit(s) behind origin/main");
    assert_has(world.say(&["doctor"]), "`landing.remote: origin`");
}

#[test]
#[ignore = "needs Git LFS"]
fn merged_means_that_the_remote_has_the_large_files_too() {
    let world =
        World::with_remote(json!({}), "echo large >a.bin; git add -A; git commit -qm Large");
    // With no `pre-push` hook to upload them.
    world.git("lfs install --skip-repo");
    world.git(&format!("remote set-url origin file://{}", world.out("origin.git").display()));
    commit_file(&world, ".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n");
    world.git("push -q");
    world.git("config core.hooksPath /dev/null");
    world.ticket_ends("merged");
    assert_has(world.origin("show main:a.bin"), "oid sha256:");
    world.colleague("pull -q");
    assert_eq!(fs::read_to_string(world.out("colleague/a.bin")).unwrap(), "large\n");
}
