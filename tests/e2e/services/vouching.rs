//! A label on an outsider's pull request counts for one head, whatever happens to the daemon.

use serde_json::{Value, json};

use super::{REPORTS, Site};
use crate::conformance::cluster::server::Server;
use crate::world::{World, assert_has, kill};

/// Has an outsider's pull request labelled while its checks run. Gives its head.
fn label_during_checks(site: &Site) -> String {
    let head = site.push(1);
    site.set(1, "/head/repo", json!({ "full_name": "author/app" }));
    site.set(1, "/author_association", json!("CONTRIBUTOR"));
    let running = json!({ "id": 1, "name": "test", "status": "in_progress", "conclusion": null });
    site.github.with(|github| github.check_runs.insert(head.clone(), vec![running]));
    site.label(1);
    head
}

fn vouched_heads(world: &World) -> Vec<Value> {
    world.events("head_vouched").iter().map(|event| event["data"]["head"].clone()).collect()
}

#[test]
fn a_head_that_is_pushed_while_checks_run_does_not_inherit_the_label_after_a_restart() {
    let site = Site::new(REPORTS, json!({}));
    let first = label_during_checks(&site);
    site.daemon_pid();
    site.await_poll();
    let events = site.events("").len();

    // The new head has no checks, so only the label holds it back.
    let second = site.push(1);
    site.await_poll();
    kill(site.daemon_pid());
    site.daemon_pid();
    site.await_poll();
    assert_eq!((site.tickets(), site.events("").len()), (0, events));

    for state in ["closed", "open"] {
        site.set(1, "/state", json!(state));
        site.await_poll();
    }
    assert_eq!((site.tickets(), site.events("").len()), (0, events));

    site.label(1);
    assert_eq!(site.await_ticket(1, "done")["request"]["head"], second);
    assert_eq!(vouched_heads(&site), [&*first, &*second]);
    assert_eq!(site.await_event("head_vouched")["labeller"], "keeper");
    assert_has(site.say(&["events"]), "the label on team/app#1 counts only for");
}

#[test]
fn the_labelled_head_is_reviewed_when_its_checks_pass_after_a_restart() {
    let site = Site::new(REPORTS, json!({}));
    let head = label_during_checks(&site);
    site.await_event("head_vouched");
    kill(site.daemon_pid());
    site.github.with(|github| github.check_runs.clear());
    site.daemon_pid();
    assert_eq!(site.await_ticket(1, "done")["request"]["head"], head);
    assert_eq!(vouched_heads(&site), [head]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_leader_knows_which_head_the_label_vouches_for() {
    const VARIABLE: &str = "ASSIZE_POSTGRES_URL";
    let (server, mut site) = (Server::start(), Site::new(REPORTS, json!({})));
    let mut successor = World::without_repository();
    site.set_up(REPORTS, json!({}), |config| {
        config["log"] = json!({ "postgres_url_env": VARIABLE });
        config["cluster"] = json!({ "lease": "4s" });
    });
    site.commit("Configure");
    let remote = site.out("github.git").display().to_string();
    site.git(&format!("remote add origin {remote}"));
    site.git("push -q origin main");
    successor.git(&format!("clone -q {remote} ."));
    let out = site.out("").display().to_string();
    for (name, node) in [("first", &mut site.world), ("second", &mut successor)] {
        let (url, token) = (server.url(), super::github::TOKEN);
        let own = [("ASSIZE_NODE", name), (VARIABLE, &url), ("GITHUB_TOKEN", token), ("OUT", &out)];
        node.environment.retain(|(key, _)| own.iter().all(|(other, _)| key != other));
        node.environment.extend(own.map(|(key, value)| (key.into(), value.into())));
    }
    let leader = site.daemon_pid();
    let first = label_during_checks(&site);
    site.await_event("head_vouched");
    successor.daemon_pid();

    kill(leader);
    let second = site.push(1);
    assert_eq!(successor.await_event("node_lost")["node"], "first");
    site.await_poll();
    assert_eq!(successor.tickets(), 0);

    site.label(1);
    assert_eq!(successor.await_ticket(1, "done")["request"]["head"], second);
    assert_eq!(vouched_heads(&successor), [first, second]);
}
