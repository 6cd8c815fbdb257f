//! What travels on the sockets: one JSON object a line, each way.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::answer::{Answer, Code, Rejection};

pub const VERSION: u64 = 1;
pub const REQUEST_LIMIT: usize = 8 << 20;
const KEY_LIMIT: usize = 256;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub v: u64,
    /// Only pairs a reply with its request.
    #[serde(default)]
    pub id: Value,
    pub verb: String,
    #[serde(default)]
    pub args: Value,
    pub token: Option<String>,
    pub idempotency_key: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    pub id: Value,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Rejection>,
}

impl Reply {
    pub fn new(id: Value, answer: Answer) -> Self {
        match answer {
            Ok(data) => Self { id, ok: true, data: Some(data), error: None },
            Err(error) => Self { id, ok: false, data: None, error: Some(error) },
        }
    }

    pub fn into_answer(self) -> Answer {
        self.error.map_or(Ok(self.data.unwrap_or_default()), Err)
    }

    pub fn to_line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}

/// The request's id, as far as it can be read, and the request.
pub(super) fn parse(line: &[u8]) -> (Value, Result<Request, Rejection>) {
    /// Read on its own, because a request of another version may have any other shape.
    #[derive(Deserialize)]
    struct Outline {
        v: Option<u64>,
        #[serde(default)]
        id: Value,
    }
    let invalid = |error: &dyn ToString| {
        Code::InvalidRequest.because(format!(
            "{}; send one JSON object a line, such as {}",
            crate::text::clip(&error.to_string(), 200),
            r#"{"v":1,"id":"1","verb":"show","args":{}}"#
        ))
    };
    let Outline { v, id } = match serde_json::from_slice(line) {
        Ok(outline) => outline,
        Err(error) => return (Value::Null, Err(invalid(&error))),
    };
    if let Some(other) = v.filter(|v| *v != VERSION) {
        let message = format!("this daemon speaks version {VERSION}, not {other}");
        return (
            id,
            Err(Code::UnsupportedVersion.because(message).with(json!({ "supported": [VERSION] }))),
        );
    }
    let request = match serde_json::from_slice::<Request>(line) {
        Ok(request)
            if request.idempotency_key.as_ref().is_some_and(|key| key.len() > KEY_LIMIT) =>
        {
            Err(invalid(&format!("`idempotency_key` is over the limit of {KEY_LIMIT} bytes")))
        }
        parsed => parsed.map_err(|error| invalid(&error)),
    };
    (id, request)
}

pub(super) fn too_large() -> Rejection {
    Code::InvalidRequest
        .because(format!("the request is over the limit of {} MiB", REQUEST_LIMIT >> 20))
}

/// Reads a verb's arguments.
pub(crate) fn arguments<T: serde::de::DeserializeOwned>(
    verb: &str,
    args: Value,
) -> Result<T, Rejection> {
    serde_json::from_value(if args.is_null() { json!({}) } else { args }).map_err(|error| {
        let error = error.to_string();
        Code::InvalidArguments.because(format!("`{verb}`: {}", crate::text::clip(&error, 400)))
    })
}
