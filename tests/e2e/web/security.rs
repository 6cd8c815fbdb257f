//! Who is kept out, and that they leave no trace.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::http::request;
use super::{Ui, opened, world_with};
use crate::world::{assert_has, text};

const ADD: &str = r#"{"title":"Smuggled","hold":true}"#;

#[test]
fn without_the_token_nothing_is_told_and_nothing_appended() {
    let (_world, ui) = opened();
    assert!(ui.address.starts_with("127.0.0.1:"));
    let (before, token) = (ui.head(), &ui.token);
    let wrong = [
        "Bearer".into(),
        format!("Bearer {token}0"),
        format!("Bearer {}", &token[..40]),
        format!("Basic {token}"),
    ];
    let wrong = wrong.iter().map(|value| Some(("Authorization", value.as_str())));
    for header in wrong.chain([None, Some(("Cookie", &**token))]) {
        for line in [
            "POST /api/v1/add",
            "POST /page/add",
            "POST /api/v1/events",
            &format!("GET /api/v1/events?token={token}"),
            "GET /api/v1/openapi.json",
            "GET /metrics",
        ] {
            let response = request(&ui.address, line, header.as_slice(), ADD);
            assert_eq!(
                (response.status, &*response.headers["www-authenticate"]),
                (401, "Bearer"),
                "{line} {header:?}"
            );
        }
    }
    assert_eq!(ui.head(), before);
}

#[test]
fn another_name_or_origin_is_refused_even_with_the_token() {
    let (world, ui) = opened();
    let (before, own) = (ui.head(), format!("http://{}", ui.address));
    for header in [
        ("Host", "board.example"),
        ("Host", "127.0.0.1.board.example"),
        ("Host", "localhost.board.example"),
        ("Host", "board.example@localhost"),
        ("Host", ""),
        ("Origin", "http://board.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", &format!("{own}.board.example")),
        ("Origin", "null"),
    ] {
        for line in ["POST /api/v1/add", "OPTIONS /api/v1/add", "GET /api/v1/events", "GET /"] {
            let response = ui.send(line, &[header], ADD);
            assert_eq!(response.status, 403, "{line} {header:?}");
            assert!(!response.headers.contains_key("access-control-allow-origin"));
        }
    }
    assert_eq!(ui.head(), before);

    assert_has(
        world.refused("invalid_arguments", &["ui", "--host", "https://board.example"]),
        "no host name",
    );
    world.ok(&["ui", "--host", "board.example"]);
    for (host, origin) in [
        (&*ui.address, &*own),
        ("localhost:9", "http://localhost:9"),
        ("board.example", "https://board.example"),
    ] {
        assert_eq!(
            ui.send("POST /api/v1/add", &[("Host", host), ("Origin", origin)], ADD).status,
            200,
            "{host}"
        );
    }
}

#[test]
fn a_sign_in_link_works_once_and_does_not_hold_the_token() {
    let (world, ui) = opened();
    let sign_in = |code: &str| {
        let headers = [("Content-Type", "application/json")];
        request(&ui.address, "POST /sign-in", &headers, &json!({ "code": code }).to_string())
    };
    let [first, second] = [ui.url.clone(), Ui::open(&world).url]
        .map(|url| url.split_once("sign-in=").unwrap().1.to_owned());
    assert!(!ui.token.contains(&first));
    for wrong in ["", &ui.token, &first[1..]] {
        assert_eq!(sign_in(wrong).status, 401);
    }
    assert_eq!(
        ui.send("GET /metrics", &[("Authorization", &format!("Bearer {first}"))], "").status,
        401
    );
    for code in [first, second] {
        assert_eq!(sign_in(&code).json()["data"]["token"], *ui.token);
        assert_has(sign_in(&code).text(), "has been used");
    }
}

#[test]
fn every_file_of_the_page_is_built_in_and_served_under_the_content_policy() {
    let (_world, ui) = opened();
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/cli/web/page/");
    let paths =
        ["", "styles", "views"].iter().flat_map(|it| fs::read_dir(format!("{page}{it}")).unwrap());
    let paths = paths.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    for path in paths.filter(|path| !path.ends_with("types.d.ts")) {
        let route = match path.strip_prefix(page).unwrap().to_str().unwrap() {
            "index.html" => "GET /tickets/TICK-1?at=3".into(),
            name => format!("GET /assets/{name}"),
        };
        let response = request(&ui.address, &route, &[], "");
        let policy = &response.headers["content-security-policy"];
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        assert_has(policy, "frame-ancestors 'none'");
        assert_eq!(response.headers["x-content-type-options"], "nosniff");
        assert_eq!(response.text(), fs::read_to_string(&path).unwrap(), "{route}");
    }
}

#[test]
fn the_token_is_in_no_file_and_stays_out_of_the_log_if_an_agent_prints_it() {
    let world = world_with(r#"cat "$OUT/token"; assize ui 2>"$OUT/refusal""#);
    let ui = Ui::open(&world);
    fs::write(world.out("token"), &ui.token).unwrap();
    world.ticket_ends("failed");
    assert_has(world.read("refusal"), "not for a worker");
    assert_eq!(text(&world.events("execution_ended")[0]["data"]["output"]["tail"]), "[redacted]");

    let state = world.state_dir();
    assert_eq!(fs::metadata(state.join("ui.json")).unwrap().permissions().mode() & 0o777, 0o600);
    for name in ["ui.json", "daemon.log", "log.mirror"] {
        assert!(!String::from_utf8_lossy(&fs::read(state.join(name)).unwrap()).contains(&ui.token));
    }
}
