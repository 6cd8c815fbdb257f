//! What a request is answered with.

use assize_projections::config::Problem;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::clip;

/// The `data` or the `error` of a reply.
pub type Answer = Result<Value, Rejection>;

/// Why a request was refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "wire", derive(schemars::JsonSchema))]
#[error("{message}")]
#[non_exhaustive]
pub struct Rejection {
    pub code: Code,
    /// Says what went wrong and, where there is one, the next step.
    pub message: String,
    #[cfg_attr(feature = "wire", schemars(extend("type" = "object")))]
    pub details: Value,
}

/// The kind of a refusal, for programs to branch on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "wire", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    InvalidArguments,
    InvalidRequest,
    UnsupportedVersion,
    UnknownVerb,
    DaemonUnavailable,
    Unauthorized,
    NotFound,
    Conflict,
    /// The log cannot be written at present. Nothing changed, and the request may be repeated.
    StorageUnavailable,
    Internal,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Code {
    /// A refusal of this kind, without details.
    pub fn because(self, message: impl ToString) -> Rejection {
        Rejection { code: self, message: message.to_string(), details: json!({}) }
    }
}

impl Rejection {
    #[must_use]
    pub fn with(self, details: Value) -> Self {
        Self { details, ..self }
    }

    /// Whether the fault lies in how the verb was typed, which the command reports with exit code 2.
    #[doc(hidden)]
    pub fn is_usage(&self) -> bool {
        self.details["usage"] == true
    }

    /// Whether the refusal lists faults in files, as [`Rejection::of_problems`] does.
    #[doc(hidden)]
    pub fn has_problems(&self) -> bool {
        self.details["problems"].is_array()
    }

    /// Every fault in some files, one to a line, followed by what became of the request.
    #[doc(hidden)]
    pub fn of_problems(problems: &[Problem], consequence: &str) -> Self {
        let lines: String = problems.iter().map(|problem| format!("{problem}\n")).collect();
        Code::InvalidArguments.because(lines + consequence).with(json!({ "problems": problems }))
    }

    #[doc(hidden)]
    pub fn no_config() -> Self {
        Code::Conflict.because("there is no config yet; run `assize init`")
    }

    /// The same for a forged, a borrowed and an expired token, so that none teaches its holder.
    #[doc(hidden)]
    pub fn bad_token() -> Self {
        Code::Unauthorized.because(
            "this token is not valid here: a token works only for the process that it was issued \
             to, and only while that process's turn lasts",
        )
    }
}

/// Reads a verb's arguments.
#[doc(hidden)]
pub fn arguments<T: DeserializeOwned>(verb: &str, args: Value) -> Result<T, Rejection> {
    serde_json::from_value(if args.is_null() { json!({}) } else { args }).map_err(|error| {
        let error = error.to_string();
        Code::InvalidArguments.because(format!("`{verb}`: {}", clip(&error, 400)))
    })
}

/// Turns a typed reply into the `data` of an answer.
#[doc(hidden)]
pub fn data<T: Serialize>(reply: Result<T, Rejection>) -> Answer {
    serde_json::to_value(reply?).map_err(|error| Code::Internal.because(error))
}
