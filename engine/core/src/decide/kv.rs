//! A small key-value store, whose writes are events like any other.

use assize_projections::Json;
use assize_projections::event::SystemEvent;
use assize_projections::ids::Seq;
use serde_json::{Value, json};

use super::Transaction;
use super::goal::report::too_deep;
use crate::answer::{Code, Rejection};

const KEY_LIMIT: usize = 512;

replies! {
    /// The reply to `kv_set`.
    pub struct KvWritten {
        pub key: String,
        /// The event that holds the value.
        pub seq: Seq,
    }
}

pub(crate) fn set(
    tx: &mut Transaction,
    key: &str,
    value: &Value,
    if_absent: bool,
) -> Result<KvWritten, Rejection> {
    if !(1..=KEY_LIMIT).contains(&key.len()) {
        return Err(Code::InvalidArguments
            .because(format!("a key has 1 to {KEY_LIMIT} bytes, which is the limit")));
    }
    if let Some(complaint) = too_deep(value) {
        return Err(Code::InvalidArguments.because(format!("the value is refused: {complaint}")));
    }
    // What a footer says must not change behind a review that already bears it.
    let if_absent = if_absent || key.starts_with(super::services::provenance::KEY_PREFIX);
    // The state knows only where the winner's value is. The daemon fetches it for the reply.
    if let Some(seq) = tx.state.kv.get(key).filter(|_| if_absent) {
        let message =
            format!("`{key}` is already set, and keeps its value; `assize kv get` prints it");
        return Err(Code::Conflict.because(message).with(json!({ "key": key, "seq": seq })));
    }
    let seq = tx
        .emit_system(SystemEvent::KvRecorded { key: key.into(), value: Json::new(value.clone()) });
    Ok(KvWritten { key: key.into(), seq })
}
