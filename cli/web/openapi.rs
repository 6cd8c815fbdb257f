//! The OpenAPI description. openapi.json has the routes that are not verbs, and the rest comes from
//! the table of verbs.

use assize_engine::verbs::{self, Handler, Spec};
use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::api::reply;
use super::internal;
use crate::received::overlay;

pub async fn description() -> Response {
    match serde_json::from_str(include_str!("openapi.json")) {
        Ok(mut description) => {
            overlay(&mut description, generated());
            Json(description).into_response()
        }
        Err(error) => reply(Err(internal(error))),
    }
}

fn generated() -> Value {
    let schemas = verbs::reply_schemas("/components/schemas");
    let served =
        verbs::all().iter().filter(|it| it.for_operator && it.handler != Handler::Extension);
    let paths = served.map(|spec| {
        let post = operation(spec, &schemas.replies[spec.name]);
        (format!("/api/v1/{}", spec.name), json!({ "post": post }))
    });
    let mut components = schemas.definitions;
    components.extend([
        ("Answer".into(), envelope(true, "data", &json!({ "type": "object" }))),
        ("Refusal".into(), envelope(false, "error", &schemas.refusal)),
    ]);
    json!({
        "info": { "version": env!("CARGO_PKG_VERSION") },
        "paths": Value::from_iter(paths),
        "components": { "schemas": components },
    })
}

fn operation(spec: &Spec, data: &Value) -> Value {
    let content = |schema: Value| json!({ "application/json": { "schema": schema } });
    let meaning = if spec.writes { "Whatever it changed is on disk" } else { "It changed nothing" };
    json!({
        "operationId": spec.name,
        "summary": spec.summary,
        "x-writes": spec.writes,
        "parameters": [{ "$ref": "#/components/parameters/IdempotencyKey" }],
        "requestBody": { "required": spec.requires_args(), "content": content(spec.args_schema()) },
        "responses": {
            "200": { "description": meaning, "content": content(envelope(true, "data", data)) },
            "default": { "$ref": "#/components/responses/Refused" },
        },
    })
}

fn envelope(ok: bool, field: &str, schema: &Value) -> Value {
    json!({
        "type": "object",
        "required": ["ok", field],
        "properties": { "id": { "type": "null" }, "ok": { "const": ok }, field: schema },
    })
}
