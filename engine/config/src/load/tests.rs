use assize_projections::flow::Check;

use super::*;
use crate::testing::{Repository, encodings};

const AGENT: &str = "agent:\n  targets:\n    a: { cmd: [a] }\n";
const PANEL: &str = "- name: review\n  action: { exec: [true] }\n  result_check:\n    \
                     panel: { prompt: ask.md, reviewers: [{ target: a }] }\n";

#[test]
fn no_config_is_one_problem_and_both_places_are_watched() {
    let repository = Repository::empty();
    assert_eq!(directory(repository.root()), None);
    assert_eq!(
        Vec::from_iter(repository.problems().iter().map(ToString::to_string)),
        [".agents/assize/config.yaml: there is no such file; run `assize init` to create it"]
    );
    let places = [".agents/assize/config.yaml", ".agents/sloop/config.yaml"];
    assert_eq!(repository.load().sources, places.map(|name| repository.root().join(name)));
}

#[test]
fn sloops_directory_is_read_until_ours_exists() {
    let repository = Repository::empty()
        .with("../sloop/config.yaml", format!("version: 1\ndelete_missing_after: 30d\n{AGENT}"))
        .with("../sloop/flows/x.yml", PANEL)
        .with("../sloop/ask.md", "Well?")
        .with("../sloop/projects/web.md", "")
        .with("../home/sloop/config.yaml", "defaults: { scheduler: { max_parallel_tasks: 3 } }");
    assert_eq!(directory(repository.root()), Some(repository.root().join(".agents/sloop")));
    let config = repository.config();
    assert!(config.sloop_compatible && config.projects.contains_key("web"));
    assert_eq!((&*config.ticket_dir, config.max_parallel_tasks), (".agents/sloop/tickets", 3));
    assert!(matches!(&config.flows["x"].stages[0].check, Check::Panel(panel) if !panel.parallel));

    let config = repository.with("config.yaml", "").config();
    assert_eq!((config.sloop_compatible, config.max_parallel_tasks), (false, 1));
}

#[test]
fn sources_hold_every_path_that_matters_even_if_it_is_absent() {
    let repository = Repository::with_config(AGENT)
        .with("flows/x.yaml", PANEL)
        .with("flows/.#x.yaml", "an editor's lock")
        .with("projects/web.md", "");
    let expected = [
        "assize/ask.md",
        "assize/config.yaml",
        "assize/flows",
        "assize/flows/x.yaml",
        "assize/instructions.md",
        "assize/projects",
        "assize/projects/web.md",
        "home/assize/config.yaml",
    ];
    let expected = expected.map(|name| repository.root().join(".agents").join(name));
    assert_eq!(repository.load().sources, expected);
}

#[test]
fn the_faults_of_all_files_come_at_once_and_in_order() {
    let repository = Repository::with_config(&format!("{AGENT}setpu: [make]\n"))
        .with("flows/a.yaml", "- { name: a, action: agent, target: b }\n")
        .with("flows/a.yml", "stages: []\n")
        .with("flows/big.yaml", "#".repeat((1 << 20) + 1))
        .with("flows/folder.yaml/x", "")
        .with("instructions.md", b"fine\ncaf\xe9\n");
    assert_eq!(
        repository.faults(),
        [
            "config.yaml:4: unknown key `setpu` in the file",
            "flows/a.yaml:1: there is no agent target `b`",
            "flows/a.yml:0: .agents/assize/flows/a.yaml defines the flow `a` too",
            "flows/a.yml:1: the flow has no stages",
            "flows/big.yaml:0: the file is larger than the limit of 1 MiB",
            "flows/folder.yaml:0: the file is not a regular file",
            "instructions.md:2: the file is not valid UTF-8",
        ]
    );
}

#[test]
fn a_fault_in_the_config_is_not_blamed_on_the_flows_too() {
    for config in ["agnet: { targets: { a: { cmd: [a] } } }", "agent: { targets: { a: {} } }", "{"]
    {
        let repository = Repository::with_config(config).with("flows/x.yaml", PANEL);
        let faults = repository.with("ask.md", "Well?").faults();
        assert!(faults.len() == 1 && faults[0].starts_with("config.yaml:1: "), "{faults:?}");
    }
}

#[test]
fn a_flood_of_faults_is_cut_short() {
    let config = String::from_iter((0..130).map(|n| format!("key{n}: 1\n")));
    let faults = Repository::with_config(&config).faults();
    assert_eq!(
        faults[99..],
        ["config.yaml:100: unknown key `key99` in the file", ":0: and 30 more"]
    );
}

#[test]
fn every_encoding_of_every_file_gives_the_same_config() {
    let files = [
        ("config.yaml", AGENT),
        ("flows/x.yaml", PANEL),
        ("ask.md", "Is it\nnaïve?\n"),
        ("instructions.md", "Be\nbrief.\n"),
        ("projects/web.md", "---\ntitle: Café\n---\n"),
    ];
    let saved = |save: &dyn Fn(&str) -> Vec<u8>| {
        files.iter().fold(Repository::empty(), |all, (name, text)| all.with(name, save(text)))
    };
    let clean = saved(&|text| text.into()).config();
    assert_eq!(clean.instructions.as_deref(), Some("Be\nbrief.\n"));
    for way in 0..5 {
        assert_eq!(saved(&|text| encodings(text)[way].clone()).config(), clean);
    }
}
