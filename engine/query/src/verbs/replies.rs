//! The replies of the daemon's own verbs, and those that wrap a view.

use std::net::SocketAddr;

use assize_projections::ids::Seq;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::view::{KvEntry, ReplayView, Shown, SwapView};

/// The reply to `daemon`. The reply to `restart` describes the daemon that is about to go.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DaemonInfo {
    pub pid: u32,
    pub version: String,
    pub started_at_ms: u64,
    /// How many runs are live on this node.
    pub active_runs: usize,
    /// This machine's name in the log.
    pub node: String,
    /// The path of the operator's socket.
    pub socket: String,
    pub state_dir: String,
    /// The path of the daemon's own diagnostic log.
    pub log: String,
}

/// The reply to `log_verify`: both copies of the log are whole up to event `seq`.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LogVerified {
    pub seq: Seq,
    /// The hash of the log up to that event, in hexadecimal.
    pub hash: String,
    /// What was healed since the log was opened or last verified, in plain words.
    pub healed: Vec<String>,
}

/// The reply to `show`, `status` and `list`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ShowReply {
    #[serde(flatten)]
    pub shown: Shown,
    /// What was asked for.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// A worker is not told this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository_root: Option<String>,
}

/// The reply to `kv_list`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KvEntries {
    /// In the order of their keys.
    pub entries: Vec<KvEntry>,
}

/// The reply to `replay`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Replayed {
    /// The log was folded in its own order.
    Folded(Box<ReplayView>),
    /// Two inputs were exchanged, as `swap` asked.
    Swapped(Box<SwapView>),
}

/// The reply to `ui`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum UiReply {
    Open(UiLink),
    /// `closed` is false if the board was not open.
    Closed {
        closed: bool,
    },
}

/// How to reach a web board that is open.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UiLink {
    /// A link that signs one browser in.
    pub url: String,
    /// The bearer token of the HTTP API.
    pub token: String,
    pub listen: SocketAddr,
}

impl UiLink {
    #[doc(hidden)]
    pub fn new(url: String, token: String, listen: SocketAddr) -> Self {
        Self { url, token, listen }
    }
}
