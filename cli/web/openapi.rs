//! The OpenAPI description: openapi.json, with a path for each line of verbs.tsv.
//!
//! A line has a verb, its summary and its arguments. An argument is `name` or `name:type`, and `!`
//! after the name requires it. A test holds the lines against what the daemon takes.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use super::api::reply;
use super::internal;

pub async fn description() -> Response {
    let mut description: Value = match serde_json::from_str(include_str!("openapi.json")) {
        Ok(frame) => frame,
        Err(error) => return reply(Err(internal(error))),
    };
    description["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    for line in include_str!("verbs.tsv").lines() {
        let mut cells = line.split('\t');
        let [verb, summary, arguments] = [(); 3].map(|()| cells.next().unwrap_or_default());
        description["paths"][format!("/api/v1/{verb}")]["post"] = json!({
            "operationId": verb,
            "summary": summary,
            "parameters": [{ "$ref": "#/components/parameters/IdempotencyKey" }],
            "requestBody": {
                "required": arguments.contains('!'),
                "content": { "application/json": { "schema": object(arguments) } },
            },
            "responses": {
                "200": { "$ref": "#/components/responses/Answered" },
                "default": { "$ref": "#/components/responses/Refused" },
            },
        });
    }
    Json(description).into_response()
}

fn object(arguments: &str) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for argument in arguments.split_whitespace() {
        let (name, kind) = argument.split_once(':').unwrap_or((argument, "string"));
        required.extend(name.strip_suffix('!'));
        properties.insert(name.trim_end_matches('!').into(), schema(kind));
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn schema(kind: &str) -> Value {
    match kind.strip_suffix("[]") {
        Some(item) => json!({ "type": "array", "items": schema(item) }),
        None if kind.starts_with(char::is_uppercase) => {
            json!({ "$ref": format!("#/components/schemas/{kind}") })
        }
        None => json!({ "type": kind }),
    }
}
