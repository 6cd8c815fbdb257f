//! `kv`.

use std::path::Path;

use assize_engine::answer::Code;
use assize_engine::daemon::protocol::REPORT_LIMIT;
use assize_engine::text::json_fault;
use assize_engine::view::KvEntry;
use serde_json::{Value, json};

use super::input::read_file;
use crate::args::Kv;
use crate::render::{harmless, items, text};
use crate::session::{Outcome, Session, verbatim};

pub fn kv(session: &mut Session, action: Kv) -> Outcome {
    // JSON spells out most control characters itself, and a value must read back as it was set.
    let line = |value: &Value| harmless(&value.to_string());
    match action {
        Kv::Get { key, when } => {
            let data = session.call("kv_get", json!({ "key": key, "as_of": when.as_of }))?;
            let value = line(&verbatim::<KvEntry>(data.clone())?.value);
            session.answer(data, |_: &Value| value)
        }
        Kv::Set { key, value, if_absent } => {
            let value =
                if value == "-" { read_file(Path::new("-"), REPORT_LIMIT as u64)? } else { value };
            let value: Value = serde_json::from_str(&value).map_err(|error| {
                let error = json_fault(&error);
                Code::InvalidArguments.because(format!(
                    "the value is not JSON ({error}); a string needs quotes, as in '\"text\"'"
                ))
            })?;
            let mut data = session
                .call("kv_set", json!({ "key": key, "value": value, "if_absent": if_absent }))?;
            data["value"] = value;
            session.answer(data, |data: &Value| format!("{} is set", text(&data["key"])))
        }
        Kv::List { prefix, when } => {
            let data = session.call(
                "kv_list",
                json!({ "prefix": prefix.unwrap_or_default(), "as_of": when.as_of }),
            )?;
            let lines = items(&data["entries"])
                .map(|it| format!("{}  {}\n", harmless(&text(&it["key"])), line(&it["value"])));
            let lines: String = lines.collect();
            session.answer(data, |_: &Value| lines)
        }
    }
}
