//! Files as people save them give the same result as clean ones.

use std::fs;

use serde_json::{Value, json};

use crate::tickets::building;
use crate::world::{COMMIT, World, assert_has, text};

const TICKET: &str =
    "---\nname: Café menu\nblocked_by: [TICK-1]\n---\nList the crêpes.\nAll of them.\n";

/// The ways in which editors save `text`.
fn saved(text: &str) -> [(&'static str, Vec<u8>); 5] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    [
        ("CRLF", crlf.into()),
        ("CR", text.replace('\n', "\r").into()),
        ("BOM", format!("\u{feff}{text}").into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
    ]
}

/// A board on which `TICK-1` is held.
fn board() -> World {
    let world = building("");
    world.add(&["First", "--hold"]);
    world
}

/// The name, parents and body of the ticket that a file gives.
#[track_caller]
fn posted(world: &World, file: &str, content: impl AsRef<[u8]>) -> Value {
    fs::write(world.write(file, ""), content).unwrap();
    let answer = world.ok(&["post", "--manual", file]);
    assert_eq!(answer["warnings"], json!([]), "{file}");
    let ticket = world.show(text(&answer["ticket"]["id"]));
    assert_eq!(ticket["file"], file);
    json!([ticket["name"], ticket["blocked_by"], ticket["body"]])
}

#[test]
fn a_ticket_is_the_same_however_it_is_saved_or_typed() {
    let world = board();
    let clean = json!(["Café menu", ["TICK-1"], "List the crêpes.\nAll of them.\n"]);
    let typed = [
        ("clean", TICKET.to_owned()),
        ("capitals", TICKET.replace("name", "Name").replace("blocked_by", "BLOCKED_BY")),
        ("blank lines first", format!("\n \n{TICKET}")),
        ("one id", TICKET.replace("[TICK-1]", "TICK-1")),
        ("lower case", TICKET.replace("TICK-1", "tick-1")),
        ("à faire/déjà vu", TICKET.to_owned()),
    ];
    for (form, content) in
        typed.map(|(form, it)| (form, it.into())).into_iter().chain(saved(TICKET))
    {
        assert_eq!(posted(&world, &format!("{form}.md"), content), clean, "{form}");
    }
}

#[test]
fn a_name_may_be_a_number_a_date_or_a_heading_and_parents_may_be_blank() {
    let world = board();
    for name in ["42", "1.10", "007", "2027-01-31", "true"] {
        let ticket = format!("---\nname: {name}\nblocked_by:\n---\nDo it.");
        assert_eq!(posted(&world, &format!("{name}.md"), ticket), json!([name, [], "Do it."]));
    }
    let bare = "# Café menu\n\nList them.\n";
    for (form, content) in saved(bare) {
        assert_eq!(posted(&world, &format!("{form}.md"), content), json!(["Café menu", [], bare]));
    }
}

#[test]
fn an_id_in_lower_case_is_the_same_id() {
    let world = board();
    posted(&world, "a.md", "---\nid: tick-3\n---\n# Third\n");
    assert_eq!(world.show("tick-3")["id"], "TICK-3");
    assert_eq!(world.add(&["Fourth", "--manual", "--after", "tick-3"]), "TICK-4");
    assert_eq!(world.ok(&["hold", "tick-4"])["ticket"], "TICK-4");
}

#[test]
fn an_ambiguous_form_is_refused_with_its_cause() {
    let world = board();
    let unmarked: Vec<u8> = "# Name\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content, cause) in [
        (&unmarked[..], "UTF-16 without a byte order mark"),
        (b"# Caf\xe9\n", "save it as UTF-8"),
        (b"---\nname: One\nName: Two\n---\nDo it.", "a.md:3: duplicate key `name`"),
        (b"---\nname: Fix: it\n---\nDo it.", "put quotes around text that holds `: `"),
        (b"Just do it.", "start the body with a `# Heading`"),
    ] {
        fs::write(world.root.join("a.md"), content).unwrap();
        assert_has(world.refused("invalid_arguments", &["post", "a.md"]), cause);
    }
}

#[test]
fn config_flows_prompts_and_projects_are_the_same_however_they_are_saved_or_typed() {
    let files = [
        (
            "config.yaml",
            "secrets: [KEY]\nagent:\n  fallback: [a]\n  targets:\n    a: { cmd: [a] }\n",
        ),
        (
            "flows/à la carte.yaml",
            "- name: '1'\n  action: agent\n  result_check:\n    panel:\n      \
             prompt: prompts/mon avis é.md\n      reviewers: [{ target: a }]\n",
        ),
        ("prompts/mon avis é.md", "Is it\nnaïve?\n"),
        ("instructions.md", "Be\nbrief.\n"),
        ("projects/mon café.md", "---\ntitle: '2027-01-31'\n---\n"),
    ];
    let world = World::new();
    let read_as_at_first = |form: &str, save: &dyn Fn(&str) -> Vec<u8>| {
        for (name, content) in files {
            let draft = world.out("draft");
            fs::write(&draft, save(content)).unwrap();
            let path = world.root.join(".agents/assize").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::rename(draft, path).unwrap();
        }
        assert_eq!(world.ok(&["show"])["config_problems"], json!([]), "{form}");
        assert_eq!(world.events("config_recorded").len(), 1, "{form}");
    };
    read_as_at_first("clean", &|content| content.into());
    for (way, (form, _)) in saved("").into_iter().enumerate() {
        read_as_at_first(form, &|content| saved(content)[way].1.clone());
    }
    for (form, changes) in [
        ("capitals", &[("name:", "Name:"), ("agent:", "AGENT:"), ("title:", "Title:")][..]),
        (
            "one for a list",
            &[("[KEY]", "KEY"), ("k: [a]", "k: a"), ("[{ target: a }]", "{ target: a }")],
        ),
        ("a number or a date for a name", &[("'", "")]),
        ("blank lines first", &[("---\ntitle", "\n\n---\ntitle"), ("- name", "\n\n- name")]),
    ] {
        let retype = |it: &str| changes.iter().fold(it.to_owned(), |it, (a, b)| it.replace(a, b));
        read_as_at_first(form, &|content| retype(content).into());
    }
}

#[test]
fn a_report_is_the_same_however_it_is_saved_typed_or_sent() {
    let finding = json!({ "path": "café.c", "line": 8, "message": "Off by one" });
    let clean = json!({
        "status": "completed", "summary": "Read it", "verdict": "BLOCK",
        "tests_run": ["make"], "findings": [finding],
    });
    let typed = json!({
        "Status": "Completed", "Summary": "Read it", "VERDICT": "BLOCK",
        "tests_run": "make", "findings": finding,
    });
    let world = World::new();
    world.configure(json!({}), &[("reviewer", r#"cd "$OUT"; . ./send"#)]);
    let sent =
        saved(&format!("\n{clean:#}\n")).map(|(_, it)| (r#"assize report "mon résumé.json""#, it));
    let typed =
        ["cat mon* | assize report -", "cat mon*"].map(|send| (send, typed.to_string().into()));
    for (send, content) in sent.into_iter().chain(typed) {
        fs::write(world.out("send"), send).unwrap();
        fs::write(world.out("mon résumé.json"), content).unwrap();
        let ticket = world.add(&["The café", "--kind", "review", "--max-turns", "1"]);
        assert_eq!(world.await_state(&ticket, "done")["result"]["report"], clean, "{send}");
    }
    assert_has(world.say(&["show", "TICK-1"]), "- café.c:8: Off by one\n");
}

#[test]
fn a_body_file_and_a_value_are_read_as_any_other_file() {
    let world = World::new();
    world.configure(json!({}), &[("builder", COMMIT)]);
    for (form, content) in saved("[\"é\",\n1]") {
        fs::write(world.out("text"), content).unwrap();
        let file = world.out("text").display().to_string();
        let ticket = world.add(&[form, "--manual", "--body-file", &file]);
        assert_eq!(world.show(&ticket)["body"], "[\"é\",\n1]");
        let mut set = world.command(crate::world::BINARY);
        set.args(["kv", "set", form, "-"]).stdin(fs::File::open(file).unwrap());
        assert!(set.output().unwrap().status.success());
        assert_eq!(world.ok(&["kv", "get", form])["value"], json!(["é", 1]));
    }
}
