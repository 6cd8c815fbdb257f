//! From a verb and its arguments to a view.

use assize_core::answer::{Answer, Code, arguments};
use assize_projections::ids::Seq;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{LogsQuery, Moment, Reader};

pub const VERBS: &[&str] = &[
    "why", "diff", "replay", "races", "log_head", "show", "status", "list", "wait", "board",
    "logs", "events", "spend", "kv_get", "kv_list", "overview", "cards", "graph", "patch", "nodes",
];

/// The verbs that take `as_of`.
pub const TRAVELLERS: &[&str] = &[
    "show", "status", "list", "board", "kv_get", "kv_list", "why", "events", "logs", "spend",
    "overview", "cards", "graph", "patch",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WhyQuery {
    #[serde(rename = "ref")]
    reference: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DiffQuery {
    a: Moment,
    b: Option<Moment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReplayQuery {
    #[serde(default)]
    check: bool,
    swap: Option<[Seq; 2]>,
}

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
    pub fn answer(&self, verb: &str, mut args: Value) -> Answer {
        let fields = args.as_object_mut().filter(|_| TRAVELLERS.contains(&verb));
        if let Some(moment) = fields.and_then(|it| it.remove("as_of")).filter(|it| !it.is_null()) {
            let moment = Moment::deserialize(moment)
                .map_err(|error| Code::InvalidArguments.because(error))?;
            return self.answer_as_of(moment, verb, args);
        }
        Ok(match verb {
            "why" => match arguments::<WhyQuery>(verb, args)?.reference {
                Value::String(text) => json!(self.why(&text)?),
                number => json!(self.why(&number.to_string())?),
            },
            "diff" => {
                let DiffQuery { a, b } = arguments(verb, args)?;
                json!(self.diff(a, b)?)
            }
            "replay" => match arguments(verb, args)? {
                ReplayQuery { swap: Some(pair), .. } => json!(self.swap(pair)?),
                ReplayQuery { check, .. } => json!(self.replay(check)?),
            },
            "races" => json!(self.races(&arguments(verb, args)?)?),
            "log_head" => json!(self.head()?),
            "show" | "status" | "list" => {
                let ShowQuery { reference, limit } = arguments(verb, args)?;
                let reference = if verb == "list" { Some(".".into()) } else { reference };
                let mut data = json!(self.show(reference.as_deref(), limit)?);
                data["ref"] = json!(reference);
                data["repository_root"] = json!(self.machine.root());
                data
            }
            "wait" => json!(self.run(&self.find_run(&arguments::<LogsQuery>(verb, args)?.run)?)?),
            "board" => json!(self.board(&arguments(verb, args)?)?),
            "logs" => json!(self.logs(&arguments(verb, args)?)?),
            "events" => self.with_feed_names(json!(self.events(&arguments(verb, args)?)?)),
            "spend" => json!(self.spend(&arguments(verb, args)?)),
            "overview" => arguments(verb, args).map(|NoQuery {}| json!(self.overview()))?,
            "cards" => json!(self.cards(&arguments(verb, args)?)?),
            "graph" => json!(self.graph(&arguments(verb, args)?)?),
            "patch" => json!(self.patch(&arguments(verb, args)?)?),
            "nodes" => arguments(verb, args).map(|NoQuery {}| json!(self.nodes()))?,
            "kv_get" => json!(self.kv_get(&arguments::<KvQuery>(verb, args)?.key)?),
            "kv_list" => {
                json!({ "entries": self.kv_list(&arguments::<KvQuery>(verb, args)?.key)? })
            }
            _ => return Err(Code::UnknownVerb.because(format!("`{verb}` does not only read"))),
        })
    }
}
