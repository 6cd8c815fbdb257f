//! Property tests: a file reads back the same however it is spelt and saved, and no damage makes a
//! parser panic.

use assize_core::text::{duration, parse_duration};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Template;
use super::decode::{parse_size, size};
use super::report::Report;
use super::testing::{Repository, encodings, ticket};
use super::yaml::{self, Node};

fn trees() -> impl Strategy<Value = Value> {
    let text = || "[^\\x00]{0,8}";
    text().prop_map(Value::from).prop_recursive(4, 24, 4, move |inner| {
        let fields = vec((text(), inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![vec(inner, 0..4).prop_map(Value::from), fields]
    })
}

fn as_json(node: &Node) -> Value {
    match &*node.value {
        yaml::Value::Scalar { text, .. } => text.as_str().into(),
        yaml::Value::List(items) => items.iter().map(as_json).collect(),
        yaml::Value::Map(entries) => {
            entries.iter().map(|(key, it)| (&**key, as_json(it))).collect()
        }
    }
}

/// `key`, with a letter in upper case for each bit that is set in `capitals`.
fn spelt(key: &str, capitals: u32) -> String {
    let spell =
        |(n, c): (usize, char)| if capitals >> n & 1 == 1 { c.to_ascii_uppercase() } else { c };
    key.char_indices().map(spell).collect()
}

/// A template without its comments, and with stretches replaced by troublesome text.
fn damaged(template: Template) -> impl Strategy<Value = String> {
    const TROUBLE: &[&str] = &[
        "",
        "\n",
        "\r",
        "\t",
        " ",
        "- ",
        ": ",
        "? ",
        ",",
        "[",
        "]",
        "{",
        "}",
        "\"",
        "'",
        "\\",
        "#",
        "&a ",
        "*a",
        "<<: ",
        "!",
        "%",
        "|",
        ">",
        "~",
        "\n---\n",
        "\n...\n",
        "é",
        "🦀",
        "\u{feff}",
        "\u{85}",
        "0",
        "-1",
        "99999999999999999999",
        "sync",
        "merge",
        "\\ud83e",
    ];
    let lines = template.text().split_inclusive('\n').filter(|line| !line.trim().starts_with('#'));
    let whole = String::from_iter(lines);
    let edits = vec((any::<Index>(), 0..12usize, select(TROUBLE)), 0..6);
    edits.prop_map(move |edits| {
        let mut text = whole.clone();
        for (at, length, trouble) in edits {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + length), trouble);
        }
        text
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn json_reads_as_the_tree_that_it_is(tree in trees()) {
        for text in [format!("{tree}"), format!("{tree:#}")] {
            let read = yaml::parse(&text, 0, &Report::new("f"));
            prop_assert_eq!(read.as_ref().map(as_json), Some(tree.clone()));
        }
    }

    #[test]
    fn a_ticket_keeps_its_name_parents_and_body(
        name in "[^\\p{C}\\s]([^\\p{C}]{0,20}[^\\p{C}\\s])?",
        parents in vec("[A-Z]{1,4}-[0-9]{1,3}", 0..3),
        body in "[^\\p{C}\\s]([^\\p{C}]|\n|\n---\n){0,40}",
        (blank_lines, capitals, brackets, way) in (0..3usize, any::<u32>(), any::<bool>(), 0..5usize),
    ) {
        let listed = if brackets { json!(parents).to_string() } else { parents.join(", ") };
        let [name_key, parents_key] = ["name", "blocked_by"].map(|key| spelt(key, capitals));
        let (start, quoted) = ("\n".repeat(blank_lines), json!(name));
        let text = format!("{start}---\n{name_key}: {quoted}\n{parents_key}: {listed}\n---\n{body}");
        let read = ticket(&encodings(&text)[way]);
        prop_assert_eq!([read.problems, read.warnings].concat(), []);
        prop_assert_eq!((read.name, read.blocked_by, read.body), (name, parents, body));
    }

    #[test]
    fn a_flow_is_the_same_however_its_keys_are_spelt(
        argv in vec("[^\\p{C}\\s][^\\p{C}]{0,8}", 1..4),
        (capitals, way) in (any::<u32>(), 0..5usize),
    ) {
        let flow = |capitals| {
            let [stages, name, action, exec] =
                ["stages", "name", "action", "exec"].map(|key| spelt(key, capitals));
            format!("{stages}:\n- {name}: a\n  {action}:\n    {exec}: {}\n", json!(argv))
        };
        let flows = Repository::with_config("")
            .with("flows/clean.yaml", flow(0))
            .with("flows/saved.yaml", &encodings(&flow(capitals))[way])
            .config()
            .flows;
        prop_assert_eq!(&flows["saved"], &flows["clean"]);
    }

    #[test]
    fn durations_and_sizes_read_back_as_they_are_printed(count in 1..100_000u64, shift in 0..30u32) {
        let amount = count << shift;
        prop_assert_eq!(parse_duration(&duration(amount * 1000)), Some(amount * 1000));
        prop_assert_eq!(parse_size(&size(amount)), Some(amount));
    }

    #[test]
    fn no_input_panics_and_every_problem_has_a_hint(
        config in damaged(Template::Config),
        flow in damaged(Template::Flow),
        markdown in damaged(Template::Ticket),
        noise in any::<Vec<u8>>(),
    ) {
        let repository = Repository::with_config(&config)
            .with("../home/assize/config.yaml", "defaults: { flow: { test_cmd: [make] } }")
            .with("prompts/review.md", "Well?")
            .with("flows/x.yaml", flow)
            .with("flows/noise.yaml", String::from_utf8_lossy(&noise).replace('\0', ""))
            .with("projects/x.md", &markdown);
        let problems = [repository.problems(), ticket(markdown).problems, ticket(noise).problems];
        prop_assert!(problems.iter().flatten().all(|problem| !problem.hint.is_empty()));
    }
}
