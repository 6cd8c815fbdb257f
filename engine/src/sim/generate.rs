//! Random configs and flows, of the shapes that a user's files can have.

use assize_projections::config::{Config, DEFAULT_FLOW, Target};
use assize_projections::flow::{Action, AgentRequest, Check, FailAction, Flow, Panel, Stage};

use super::dice::{DAY_MS, Dice, HOUR_MS, MINUTE_MS};

pub const FLOWS: [&str; 3] = [DEFAULT_FLOW, "second", "third"];
pub const TARGETS: [&str; 2] = ["main", "spare"];

pub fn config(dice: &mut Dice) -> Config {
    let mut config = Config::default();
    let mut target = Target::default();
    target.cmd = command("agent");
    config.targets = TARGETS.map(|name| (name.into(), target.clone())).into();
    config.default_target = Some(TARGETS[0].into());
    config.flows = FLOWS.map(|name| (name.into(), flow(dice))).into();
    config.max_parallel_tasks = dice.within(1..=4);
    config.timeout_ms = dice.pick(&[HOUR_MS, DAY_MS]);
    config.worktree_retention_ms = dice.pick(&[None, Some(0), Some(HOUR_MS), Some(7 * DAY_MS)]);
    config.setup = dice.one_in(3).then(|| command("setup"));
    config
}

/// What a team might really write: build, perhaps review, then sync, test and merge.
pub fn everyday_config() -> Config {
    let mut config = config(&mut Dice::new(0));
    let seats = vec![AgentRequest::default(); 3];
    let panel = Panel { prompt: "review".into(), seats, quorum: 2, parallel: true, isolate: false };
    let flow = |check: Check| {
        let back = |stage| FailAction::ReturnTo { stage, attempts: 2 };
        let stages = [
            ("build", agent(), check, FailAction::Fail),
            ("sync", Action::Sync, Check::None, back(0)),
            ("test", Action::Exec(command("test")), Check::None, back(0)),
            ("merge", Action::Merge { ff_only: true }, Check::None, back(1)),
        ];
        let stages = stages.map(|(name, action, check, on_fail)| Stage {
            name: name.into(),
            action,
            check,
            on_fail,
            timeout_ms: None,
        });
        Flow { stages: stages.into() }
    };
    let checks = [Check::Commits, Check::Panel(panel), Check::Exec(command("lint"))];
    config.flows = FLOWS.map(String::from).into_iter().zip(checks.map(flow)).collect();
    (config.max_parallel_tasks, config.timeout_ms, config.setup) = (8, HOUR_MS, None);
    config.worktree_retention_ms = Some(DAY_MS);
    config
}

/// `before` as a user might change it, with no regard for the tickets that depend on it.
pub fn edit(dice: &mut Dice, before: &Config) -> Config {
    let mut edited = before.clone();
    match dice.below(8) {
        0 => edited = config(dice),
        1 => _ = edited.flows.remove(FLOWS[2]),
        2 => _ = edited.targets.remove(TARGETS[1]),
        3 | 4 => _ = edited.flows.insert(dice.pick(&FLOWS).into(), flow(dice)),
        _ => edited.max_parallel_tasks = dice.within(1..=4),
    }
    edited
}

fn flow(dice: &mut Dice) -> Flow {
    let mut steps = Vec::new();
    if !dice.one_in(10) {
        steps.push((agent(), if dice.one_in(3) { check(dice) } else { Check::Commits }));
    }
    steps.extend((0..dice.below(3)).map(|_| work(dice)));
    for _ in 0..dice.pick(&[0, 1, 1, 1, 2]) {
        steps.push((Action::Sync, Check::None));
        steps.extend(dice.one_in(2).then(|| work(dice)));
    }
    let merge = (!dice.one_in(8)).then_some(steps.len() as u32);
    steps.extend(merge.map(|_| (Action::Merge { ff_only: dice.one_in(2) }, Check::None)));
    if steps.is_empty() || dice.one_in(4) {
        steps.extend((0..dice.within(1..=2)).map(|_| work(dice)));
    }
    let stages = (0..).zip(steps).map(|(index, (action, check))| Stage {
        name: format!("{}{index}", noun(&action, &check)),
        action,
        check,
        on_fail: fail_action(dice, index, merge),
        timeout_ms: dice.one_in(4).then(|| dice.pick(&[4 * MINUTE_MS, HOUR_MS])),
    });
    Flow { stages: stages.collect() }
}

/// So that a simulated log reads like any other.
fn noun(action: &Action, check: &Check) -> &'static str {
    match (action, check) {
        (Action::Sync, _) => "sync",
        (Action::Merge { .. }, _) => "merge",
        (_, Check::Panel(_) | Check::Reported) => "review",
        (_, Check::Human) => "approve",
        (Action::Agent { .. }, _) => "build",
        (Action::Exec(_), _) => "test",
    }
}

pub fn title(dice: &mut Dice) -> String {
    let verb = dice.pick(&["Fix", "Speed up", "Document", "Simplify", "Test"]);
    format!("{verb} the {}", dice.pick(&["parser", "cache", "login page", "importer", "scheduler"]))
}

fn work(dice: &mut Dice) -> (Action, Check) {
    (if dice.one_in(2) { agent() } else { Action::Exec(command("work")) }, check(dice))
}

fn agent() -> Action {
    Action::Agent { agent: AgentRequest::default(), prompt: None }
}

fn check(dice: &mut Dice) -> Check {
    match dice.below(8) {
        0 => Check::None,
        1 => Check::Commits,
        2 | 3 => Check::Exec(command("test")),
        4 => Check::Reported,
        _ => {
            let seats = dice.within(1..=4);
            Check::Panel(Panel {
                prompt: "review".into(),
                seats: vec![AgentRequest::default(); seats as usize],
                quorum: dice.within(1..=seats),
                parallel: !dice.one_in(3),
                isolate: dice.one_in(3),
            })
        }
    }
}

fn fail_action(dice: &mut Dice, index: u32, merge: Option<u32>) -> FailAction {
    // No return goes back across the merge.
    let first = merge.filter(|merge| *merge < index).map_or(0, |merge| merge + 1);
    match dice.below(6) {
        0 => FailAction::Continue,
        2.. if first < index => FailAction::ReturnTo {
            stage: first + dice.below(index - first),
            attempts: dice.within(1..=3),
        },
        _ => FailAction::Fail,
    }
}

fn command(program: &str) -> Vec<String> {
    vec![program.into()]
}
