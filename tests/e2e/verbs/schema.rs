//! Checks a value against the part of JSON Schema that the replies' schemas use.
//!
//! It is stricter than the standard in two ways: a field that no schema describes is a fault, and
//! so is a keyword that this file does not know.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::world::{items, text};

/// The fields of an object that a schema has described.
type Described = BTreeSet<String>;

/// `document` is what the `$ref`s point into.
pub fn fits(value: &Value, schema: &Value, document: &Value) -> Result<(), String> {
    let described = check(value, schema, document)?;
    let mut fields = value.as_object().into_iter().flatten().map(|(name, _)| name);
    // A schema that names no field stands for any JSON.
    match fields.find(|name| !described.is_empty() && !described.contains(*name)) {
        Some(name) => Err(format!("`{name}` is not described")),
        None => Ok(()),
    }
}

fn check(value: &Value, schema: &Value, document: &Value) -> Result<Described, String> {
    assert!(schema.is_object() || *schema == true, "{schema} is no schema");
    let mut described = Described::new();
    for (keyword, rule) in schema.as_object().into_iter().flatten() {
        let each = || items(rule).iter().map(|part| check(value, part, document));
        match keyword.as_str() {
            "$ref" => described.extend(check(
                value,
                document.pointer(&text(rule)[1..]).unwrap(),
                document,
            )?),
            "allOf" => {
                described.extend(each().collect::<Result<Vec<_>, _>>()?.into_iter().flatten())
            }
            "anyOf" | "oneOf" => match each().flatten().count() {
                0 => return Err(Vec::from_iter(each().filter_map(Result::err)).join(", or ")),
                2.. if keyword == "oneOf" => return Err(format!("{value} fits several of {rule}")),
                _ => described.extend(each().flatten().flatten()),
            },
            "properties" | "additionalProperties" => {
                for (name, field) in value.as_object().into_iter().flatten() {
                    let own = schema["properties"].get(name);
                    let Some(rule) = own.or(schema.get("additionalProperties")) else { continue };
                    if *rule == false {
                        return Err(format!("`{name}` is not allowed"));
                    }
                    fits(field, rule, document).map_err(|fault| format!("{name}: {fault}"))?;
                    described.insert(name.clone());
                }
            }
            "items" | "prefixItems" => {
                for (n, item) in value.as_array().into_iter().flatten().enumerate() {
                    fits(item, rule.get(n).unwrap_or(rule), document)?;
                }
            }
            _ if holds(value, keyword, rule) => {}
            _ => return Err(format!("{:.200} breaks {keyword}: {rule}", value.to_string())),
        }
    }
    Ok(described)
}

fn holds(value: &Value, keyword: &str, rule: &Value) -> bool {
    let is_a = |name: &Value| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    let length = value.as_array().map(|list| list.len() as u64);
    match keyword {
        "type" => rule.as_array().map_or(is_a(rule), |names| names.iter().any(is_a)),
        "const" => value == rule,
        "enum" => items(rule).contains(value),
        "required" => {
            !value.is_object() || items(rule).iter().all(|it| value.get(text(it)).is_some())
        }
        "minimum" => !value.is_number() || value.as_f64() >= rule.as_f64(),
        "minItems" => length.is_none() || length >= rule.as_u64(),
        "maxItems" => length <= rule.as_u64(),
        "description" | "title" | "format" | "default" | "examples" => true,
        _ => panic!("teach this checker the keyword `{keyword}`"),
    }
}

#[test]
fn the_checker_finds_each_kind_of_misfit() {
    use serde_json::json;
    let fields = json!({ "n": { "$ref": "#/count" }, "list": { "items": { "enum": ["a"] } } });
    let schema =
        json!({ "allOf": [{ "type": "object", "properties": fields, "required": ["n"] }] });
    let document = json!({ "count": { "type": "integer", "minimum": 0 } });
    assert_eq!(fits(&json!({ "n": 1, "list": ["a"] }), &schema, &document), Ok(()));
    for misfit in [
        json!([]),
        json!({}),
        json!({ "n": "1" }),
        json!({ "n": -1 }),
        json!({ "n": 1, "list": ["b"] }),
        json!({ "n": 1, "other": 1 }),
    ] {
        assert!(fits(&misfit, &schema, &document).is_err(), "{misfit}");
    }
}
