//! GitHub's webhook, which only hastens a poll.

use serde_json::json;

use super::{REPORTS, Site};
use crate::web::Ui;
use crate::web::http::request;
use crate::world::wait_until;

/// The example in GitHub's "Validating webhook deliveries".
const SECRET: &str = "It's a Secret to Everybody";
const BODY: &str = "Hello, World!";
const SIGNATURE: &str = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

#[test]
fn a_signed_delivery_hastens_the_poll_and_any_other_does_nothing() {
    let script = format!(r#"mark secret "${{HOOK:-none}}"; {REPORTS}"#);
    let mut site = Site::new(&script, json!({}));
    site.world.environment.push(("HOOK".into(), SECRET.into()));
    let configure = |secret_env: Option<&str>| {
        site.set_up(&script, json!({}), |config| {
            config["github"]["poll"] = "1h".into();
            secret_env.inspect(|name| config["github"]["webhook_secret_env"] = (*name).into());
        })
    };
    let polls = || site.github.count("GET /pulls sort");
    configure(None);
    let ui = Ui::open(&site);
    let deliver = |signature: Option<&str>, body| {
        let header = signature.map(|it| ("X-Hub-Signature-256", it));
        request(&ui.address, "POST /webhooks/github", header.as_slice(), body).status
    };
    assert_eq!(deliver(Some(SIGNATURE), BODY), 404);
    wait_until("it has polled", || polls() == 1);
    configure(Some("HOOK"));
    wait_until("it has polled under the new config", || polls() == 2);

    site.push(1);
    site.label(1);
    let before = ui.head();
    for (signature, body) in [(None, BODY), (Some("sha256="), BODY), (Some(SIGNATURE), "Hello!")] {
        assert_eq!(deliver(signature, body), 403);
    }
    assert_eq!((ui.head(), polls()), (before, 2));
    assert_eq!(deliver(Some(SIGNATURE), BODY), 200);
    site.await_ticket(1, "done");
    assert_eq!(site.marks("secret"), ["none"]);
}
