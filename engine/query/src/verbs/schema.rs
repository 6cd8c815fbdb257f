//! The JSON Schemas of verbs' arguments and replies, derived from their types.

use std::collections::BTreeMap;

use assize_core::answer::Rejection;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use super::{Spec, Tool, all};
use crate::view::{AsOf, Moment};

/// The schemas of all replies, which share their definitions.
#[derive(Debug)]
#[non_exhaustive]
pub struct ReplySchemas {
    /// The schema of each verb's `data`, by the verb's name.
    pub replies: BTreeMap<&'static str, Value>,
    /// The schema of a refusal's `error`.
    pub refusal: Value,
    /// What the `$ref`s lead to, by name.
    pub definitions: Map<String, Value>,
}

/// Describes every reply in JSON Schema 2020-12. The caller must put the definitions at the JSON
/// pointer `definitions_path`, such as `/components/schemas`.
pub fn reply_schemas(definitions_path: &str) -> ReplySchemas {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = definitions_path.to_owned().into();
    let mut generator = settings.into_generator();
    let dated = json!({ "properties": { "as_of": generator.subschema_for::<AsOf>() } });
    let refusal = generator.subschema_for::<Rejection>().to_value();
    let replies = all().iter().map(|spec| {
        let reply = (spec.describe_reply)(&mut generator).to_value();
        (spec.name, if spec.takes_as_of { json!({ "allOf": [reply, dated] }) } else { reply })
    });
    ReplySchemas {
        replies: replies.collect(),
        refusal,
        definitions: generator.take_definitions(true),
    }
}

impl Spec {
    /// The JSON Schema of the verb's `args`. It stands alone, without references.
    pub fn args_schema(&self) -> Value {
        let mut schema = plain(self.describe_args);
        let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
        for (alias, field) in &self.aliases {
            let mut same = schema["properties"][field].clone();
            same["description"] = format!("Another name for `{field}`").into();
            properties.insert((*alias).into(), same);
        }
        properties.extend(self.takes_as_of.then(|| ("as_of".into(), plain(Moment::json_schema))));
        let required = Some(schema["required"].take()).filter(Value::is_array);
        json!({
            "type": "object",
            "properties": properties,
            "required": required.unwrap_or(json!([])),
            "additionalProperties": false,
        })
    }

    /// Whether the verb has an argument that must be given.
    pub fn requires_args(&self) -> bool {
        self.args_schema()["required"] != json!([])
    }

    /// The schema of the verb's MCP tool. It keeps to the part of JSON Schema that every model API
    /// takes: one type for each property, `items` for each list, and no references.
    #[doc(hidden)]
    pub fn tool_schema(&self, tool: &Tool) -> Map<String, Value> {
        let args = self.args_schema();
        let fields = &tool.inside.map_or(&args, |name| &args["properties"][name])["properties"];
        let offered = tool.required.iter().chain(tool.optional).map(|name| {
            let mut field = fields[name].as_object().cloned().unwrap_or_default();
            field.retain(|key, _| ["type", "enum", "items", "description"].contains(&key.as_str()));
            (*name, field)
        });
        Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), Value::from_iter(offered)),
            ("required".into(), tool.required.into()),
        ])
    }
}

/// A schema with everything written in place, as a client should send it.
fn plain(describe: fn(&mut schemars::SchemaGenerator) -> Schema) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    let mut schema = describe(&mut settings.into_generator());
    RecursiveTransform(without_null).transform(&mut schema);
    RecursiveTransform(simplify).transform(&mut schema);
    schema.to_value()
}

/// An argument that is not set is left out, so its schema need not offer null.
fn without_null(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(Value::Array(choices)) = fields.get("anyOf")
        && let [Value::Object(value), null] = &choices[..]
        && null["type"] == "null"
    {
        // The field's own description wins over that of its type.
        for (key, value) in value.clone() {
            fields.entry(key).or_insert(value);
        }
        fields.remove("anyOf");
    }
    if let Some(Value::Array(types)) = fields.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            fields["type"] = only.clone();
        }
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// Gives a choice its `type`, makes a choice of words an `enum`, and drops what misleads.
fn simplify(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    // These defaults are Rust's empty values, which do not say what happens without the argument.
    fields.remove("default");
    if let Some(Value::String(text)) = fields.get_mut("description")
        && !text.contains(". ")
    {
        text.truncate(text.trim_end_matches('.').len());
    }
    let Some(Value::Array(choices)) = fields.get("oneOf").cloned() else { return };
    let all_are = |name: &str| choices.iter().all(|choice| choice["type"] == name);
    if all_are("object") {
        fields.insert("type".into(), "object".into());
    } else if all_are("string") {
        let words = choices.iter().flat_map(|choice| match &choice["enum"] {
            Value::Array(words) => words.clone(),
            _ => vec![choice["const"].clone()],
        });
        fields.remove("oneOf");
        fields.extend([("type".into(), "string".into()), ("enum".into(), words.collect())]);
    }
}

#[cfg(test)]
mod tests {
    use assize_core::input::Command;
    use strum::VariantNames;

    use super::super::{Handler, KvSetArgs, RetryArgs, Verb, args};
    use super::*;

    #[test]
    fn the_table_has_each_command_and_no_name_twice() {
        let commands = all().iter().filter(|spec| spec.handler == Handler::Rules);
        let mut commands = Vec::from_iter(commands.map(|spec| spec.name));
        let mut stored = Command::VARIANTS.to_vec();
        commands.sort_unstable();
        stored.sort_unstable();
        assert_eq!(commands, stored);
        assert_eq!(reply_schemas("/$defs").replies.len(), all().len());
    }

    #[test]
    fn each_argument_of_a_tool_has_one_type_and_a_description() {
        for (spec, tool) in Spec::tools() {
            for (name, field) in spec.tool_schema(&tool)["properties"].as_object().unwrap() {
                let is_plain = field["type"].is_string() && field["description"].is_string();
                assert!(is_plain, "{} {name}: {field}", spec.name);
                assert_eq!(field["type"] == "array", field["items"].is_object());
            }
        }
    }

    #[test]
    fn an_argument_that_is_not_set_is_not_sent_but_a_null_value_is() {
        let retry = args!(RetryArgs { ticket: "TICK-1".into() });
        assert_eq!(retry.to_args().unwrap(), json!({ "ticket": "TICK-1" }));
        let set = args!(KvSetArgs { key: "k".into() });
        assert_eq!(
            set.to_args().unwrap(),
            json!({ "key": "k", "value": null, "if_absent": false })
        );
    }
}
