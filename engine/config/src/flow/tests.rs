use super::*;
use crate::testing::{Repository, config_with_flow};

const CONFIG: &str = "agent:
  default_target: a
  targets: { a: { cmd: [a] }, picky: { cmd: [b, '{model}'] } }";

fn repository(flow: &str) -> Repository {
    config_with_flow(CONFIG, flow).with("prompts/ask.md", "Is it right?\n")
}

fn stages(flow: &str) -> Vec<Stage> {
    repository(flow).config().flows["x"].stages.clone()
}

fn panel(options: &str) -> String {
    format!("- {{ name: p, action: agent, result_check: {{ panel: {{ {options} }} }} }}")
}

#[test]
fn a_file_in_either_shape_or_in_json_can_say_what_is_built_in() {
    let list = r#"[{"name": "build", "action": "agent", "result_check": {"builtin": "commits"}},
        {"name": "sync", "action": {"builtin": "sync"}, "fail_action": {"return_to": "build"}},
        {"name": "merge", "action": {"builtin": "merge", "ff_only": true}, "result_check": "none",
         "fail_action": {"return_to": "sync", "attempts": 10}}]"#;
    let built_in = Repository::with_config("").config().flows["default"].stages.clone();
    assert_eq!(stages(list), built_in);
    assert_eq!(stages(&format!(r#"{{"stages": {list}}}"#)), built_in);
}

#[test]
fn a_stage_has_its_own_agent_prompt_and_timeout() {
    let stages = stages(
        "- &first { name: a, action: agent, target: picky, model: m, prompt: prompts/ask.md }
- { <<: *first, name: b, prompt: Be brief., timeout: 90s, result_check: reported }
- { name: merge, action: { builtin: merge } }
- { name: c, action: { exec: [true] }, result_check: { exec: [test, 1] }, fail_action: continue }
- { name: d, action: { exec: [d] }, fail_action: { return_to: c } }",
    );
    let agent = AgentRequest::new(Some("picky".into()), Some("m".into()), None);
    let asking = |prompt: &str| Action::Agent { agent: agent.clone(), prompt: Some(prompt.into()) };
    assert_eq!((&stages[0].action, &stages[0].check), (&asking("Is it right?\n"), &Check::Commits));
    assert_eq!((&stages[1].action, stages[1].timeout_ms), (&asking("Be brief."), Some(90_000)));
    assert_eq!(stages[2].action, Action::Merge { ff_only: false });
    assert_eq!(stages[3].check, Check::Exec(vec!["test".into(), "1".into()]));
    assert_eq!(stages[3].on_fail, FailAction::Continue);
    assert_eq!(stages[4].on_fail, FailAction::ReturnTo { stage: 3, attempts: 1 });
}

#[test]
fn a_panel_is_unanimous_and_parallel_unless_it_says_otherwise() {
    let check = |options| stages(&panel(options)).remove(0).check;
    let seats = vec![AgentRequest::default(); 2];
    let plain = Panel::new(REVIEW_PROMPT.into(), seats, 2);
    assert_eq!(check("reviewers: [{}, {}]"), Check::Panel(plain.clone()));
    let options = "reviewers: [{}, {}], prompt: Look hard., require: { quorum: 1 }, \
                   parallel: false, isolate: true";
    let mut stated = Panel::new("Look hard.".into(), plain.seats, 1);
    (stated.parallel, stated.isolate) = (false, true);
    assert_eq!(check(options), Check::Panel(stated));
}

#[test]
fn every_fault_is_found_on_its_own_line_and_only_once() {
    let flow = "stages:
  - name: build
    action: agent
    result_check: none
  - name: build#2
    actoin: agent
  - name: lint
    action: { exec: [lint], ff_only: true }
    model: opus
    fail_action:
      return_to: merge
      attempts: 11
  - name: merge
    action: { builtin: merge }
    result_check: commits
    fail_action: { return_to: 'build#2' }
  - name: sync
    action: { builtin: sync }
    fail_action: { return_to: merge }
  - name: sync
    action: { builtin: merge }
";
    let expected = [
        "4: an agent cannot have `result_check: none`, since its exit status proves nothing",
        "5: `name` must be free of `#` and control characters, but is `build#2`",
        "6: unknown key `actoin` in a stage",
        "8: `ff_only` belongs only on `builtin: merge`",
        "9: `model` belongs only on a stage with `action: agent`",
        "11: there is no earlier stage `merge`",
        "12: `attempts` must be a whole number from 1 to 10, but is `11`",
        "15: a sync or a merge must have `result_check: none`, since git gives its verdict",
        "18: a sync cannot follow the merge",
        "19: `return_to` cannot go back across the merge, since the work has landed",
        "20: duplicate stage name `sync`",
        "21: a flow may merge only once",
    ];
    assert_eq!(repository(flow).faults(), expected.map(|fault| format!("flows/x.yaml:{fault}")));
}

#[test]
fn each_bad_stage_is_one_problem() {
    let stage = |keys: &str| format!("- {{ name: s, {keys} }}");
    let cases = [
        (String::new(), "the file has no `stages`"),
        ("- { action: agent }".into(), "a stage has no `name`"),
        (format!("- {{ name: {}, action: agent }}", "n".repeat(65)), "the stage's name is longer"),
        (stage("action: sync"), "`action` must be an action, but is `sync`"),
        (stage("action: { exec: make }"), "`exec` must be a list"),
        (stage("action: { exec: [a], builtin: sync }"), "`action` has both `exec` and `builtin`"),
        (stage("action: { builtin: commits }"), "there is no builtin action `commits`"),
        (stage("action: agent, result_check: { builtin: merge }"), "there is no builtin check"),
        (stage("action: agent, fail_action: { return_to: s }"), "there is no earlier stage `s`"),
        (stage("action: agent, prompt: ../../x.md"), "`prompt` must be a relative path"),
        (stage("action: agent, prompt: gone"), "the prompt file `gone` cannot be read"),
        (panel("reviewers: []"), "a panel has 1 to 16 reviewers, not 0"),
        (panel(&format!("reviewers: [{}]", "{},".repeat(17))), "a panel has 1 to 16 reviewers"),
        (panel("reviewers: [{}], require: { quorum: 2 }"), "`quorum` must be a whole number from"),
        (panel("reviewers: [{ target: b }]"), "there is no agent target `b`"),
        (panel("reviewers: [{ target: picky }]"), "the command of target `picky` uses {model}"),
        (panel("reviewers: [{ target: picky, modle: m }]"), "unknown key `modle` in a reviewer"),
    ];
    for (flow, start) in cases {
        let faults = repository(&flow).faults();
        let start = format!("flows/x.yaml:1: {start}");
        assert!(faults.len() == 1 && faults[0].starts_with(&start), "{flow} gave {faults:?}");
    }
}

#[test]
fn one_prompt_file_cannot_be_multiplied_without_limit() {
    let stage = |n| format!("- {{ name: s{n}, action: agent, prompt: big.md }}\n");
    let repository = repository(&String::from_iter((0..1000).map(stage)));
    assert_eq!(
        repository.with("big.md", "x".repeat(1 << 20)).faults(),
        ["flows/x.yaml:9: the flow's prompts pass the limit of 8 MiB in all"]
    );
}
