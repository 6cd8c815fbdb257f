//! From a verb and its arguments to a view.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{LogsQuery, Reader};
use crate::answer::{Answer, Code};
use crate::daemon::protocol::arguments;

pub(crate) const VERBS: [&str; 10] =
    ["show", "status", "list", "wait", "board", "logs", "events", "spend", "kv_get", "kv_list"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShowQuery {
    #[serde(rename = "ref")]
    reference: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KvQuery {
    #[serde(default, alias = "prefix")]
    key: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoQuery {}

impl Reader<'_> {
    pub(crate) fn answer(&self, verb: &str, args: Value) -> Answer {
        Ok(match verb {
            "show" | "status" | "list" => {
                let ShowQuery { reference, limit } = arguments(verb, args)?;
                let reference = if verb == "list" { Some(".".into()) } else { reference };
                let mut data = json!(self.show(reference.as_deref(), limit)?);
                data["ref"] = json!(reference);
                data["repository_root"] = json!(self.site.root.to_string_lossy());
                data
            }
            "wait" => json!(self.run(&self.find_run(&arguments::<LogsQuery>(verb, args)?.run)?)?),
            "board" => json!(self.board(&arguments(verb, args)?)?),
            "logs" => json!(self.logs(&arguments(verb, args)?)?),
            "events" => json!(self.events(&arguments(verb, args)?)?),
            "spend" => arguments(verb, args).map(|NoQuery {}| json!(self.spend()))?,
            "kv_get" => json!(self.kv_get(&arguments::<KvQuery>(verb, args)?.key)?),
            "kv_list" => {
                json!({ "entries": self.kv_list(&arguments::<KvQuery>(verb, args)?.key)? })
            }
            _ => return Err(Code::UnknownVerb.because(format!("`{verb}` does not only read"))),
        })
    }
}
