use crate::testing::Repository;

#[test]
fn every_key_is_read() {
    let config = Repository::with_config(
        "version: 1
target_branch: release/2.0
worktree_dir: ./build//trees/
ticket_dir: docs/../todo
worktree_retention: 0s
setup: [sleep, 0.50, true, ~, '']
secrets: [API_KEY]
output_limit: 64KiB
scheduler:
  { max_parallel_tasks: 4, stall_report_after: 1s, stall_after: 2s, timeout: 3s, git_timeout: 4s }
ids: { ticket_prefix: my-app, project_prefix: P }
agent:
  targets:
    only: { cmd: [run, '{prompt_file}'], model: 4.10, token_from_any_process: true }",
    )
    .config();
    assert_eq!(config.target_branch.as_deref(), Some("release/2.0"));
    assert_eq!([config.worktree_dir, config.ticket_dir], ["build/trees", "todo"]);
    assert_eq!((config.worktree_retention_ms, config.output_limit_bytes), (Some(0), 65_536));
    assert_eq!(config.setup.unwrap(), ["sleep", "0.50", "true", "~", ""]);
    assert_eq!(config.secrets, ["API_KEY"]);
    assert_eq!((config.max_parallel_tasks, &*config.ticket_prefix), (4, "my-app"));
    assert_eq!([config.stall_report_after_ms, config.stall_after_ms], [1000, 2000]);
    assert_eq!([config.timeout_ms, config.git_timeout_ms], [3000, 4000]);
    assert_eq!(config.default_target.as_deref(), Some("only"));
    assert_eq!(config.targets["only"].model.as_deref(), Some("4.10"));
    assert!(config.targets["only"].token_from_any_process);
}

#[test]
fn the_repository_overrides_the_users_defaults_key_by_key() {
    let defaults = "defaults:\n  scheduler: { max_parallel_tasks: 8, timeout: 1h }\n";
    let repository =
        Repository::with_config("scheduler: { timeout: 2h }\nworktree_retention: never")
            .with("../home/assize/config.yaml", defaults);
    let config = repository.config();
    assert_eq!((config.max_parallel_tasks, config.timeout_ms), (8, 7_200_000));
    assert_eq!(config.worktree_retention_ms, None);

    let repository = repository.with("../home/assize/config.yaml", "defaults:\n  agent: {}\n");
    let file = repository.root().join(".agents/home/assize/config.yaml");
    assert_eq!(
        repository.faults(),
        [format!("{}:2: unknown key `agent` in `defaults`", file.display())]
    );
}

/// The only problem with `config`, as a user sees it after the file's name.
fn only_problem(config: &str) -> String {
    let [problem] = &Repository::with_config(config).problems()[..] else {
        panic!("not exactly one problem in {config}")
    };
    problem.to_string().strip_prefix(".agents/assize/config.yaml:").unwrap().into()
}

#[test]
fn hints_show_the_way_out() {
    assert_eq!(
        only_problem("scheduler:\n  max_paralel_tasks: 2"),
        "2: unknown key `max_paralel_tasks` in `scheduler`; did you mean `max_parallel_tasks`?"
    );
    assert_eq!(
        only_problem("setup: npm ci"),
        "1: `setup` must be a list, but is `npm ci`; no shell is involved: \
         write `[program, argument]`, or `[sh, -c, \"npm ci\"]`"
    );
    assert_eq!(
        only_problem("agent:\n  targets:\n    a:\n      cmd:\n        - run\n        - {prompt}"),
        "6: an argument must be text, but is a mapping; \
         put quotes around text that starts with `{` or `[`"
    );
    assert_eq!(
        only_problem("agent:\n  default_target: claud\n  targets: { claude: { cmd: [c] } }"),
        "2: there is no agent target `claud`; did you mean `claude`?"
    );
}

#[test]
fn each_bad_value_is_one_problem() {
    let cases = [
        ("version: 2", "`version` must be 1"),
        ("[a]", "the file must be a mapping"),
        ("target_branch: --force", "`target_branch` must be a branch name"),
        ("target_branch: a..b", "`target_branch` must be a branch name"),
        ("ticket_dir: a/../../b", "`ticket_dir` must be a directory inside the repository"),
        ("project_dir: /srv", "`project_dir` must be a directory inside the repository"),
        ("worktree_dir: a/..", "`worktree_dir` must be neither the root nor under `.git`"),
        ("worktree_dir: ./.git/x", "`worktree_dir` must be neither the root nor under `.git`"),
        ("worktree_retention: 7", "`worktree_retention` must be a duration or `never`"),
        ("output_limit: 63KiB", "`output_limit` must be a size of at least 64KiB"),
        ("setup: []", "`setup` names no program"),
        ("secrets: [sk-123]", "a secret must be the name of an environment variable; list"),
        ("ids: { ticket_prefix: A- }", "`ticket_prefix` must be a prefix for ids"),
        ("scheduler: { max_parallel_tasks: 0 }", "`max_parallel_tasks` must be a whole number"),
        ("scheduler: { timeout: 0s }", "`timeout` must be a positive duration"),
        ("scheduler: { stall_report_after: 1m, stall_after: 60s }", "`stall_after` must be longer"),
        ("agent: { targets: { a: { cdm: [a] } } }", "unknown key `cdm` in `a`"),
        ("agent: { targets: { a: { cmd: ['{prompt}{prompt}'] } } }", "`cmd` has `{prompt}` more"),
        ("agent: { targets: { a: &a { cmd: [a] }, b: *a } }", "`agent` has no `default_target`"),
    ];
    for (config, start) in cases {
        let problem = only_problem(config);
        assert!(problem.starts_with(&format!("1: {start}")), "{config} gave {problem}");
    }
}
