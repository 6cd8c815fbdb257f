use serde::{Deserialize, Serialize};

use super::{MessageId, Trigger};
use crate::Json;
use crate::config::{Config, Problem};
use crate::ids::{ConfigHash, LogId};
use crate::nodes::Member;
use crate::stored_by_name;

/// What happens to the installation as a whole.
#[derive(
    Debug, Clone, PartialEq, Serialize, Deserialize, strum::VariantNames, strum::IntoStaticStr,
)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SystemEvent {
    /// Always the first event. `branch` is where work lands unless config names another.
    LogCreated {
        log_id: LogId,
        branch: String,
    },
    /// A daemon took up work that another had left. An idle restart is not an event.
    DaemonRestarted {
        live_runs: u32,
    },
    /// No run starts until the next daemon does.
    DaemonStopping {},
    Paused {},
    Resumed {},
    /// A config that was never seen before, and is now in force.
    ConfigRecorded {
        hash: ConfigHash,
        config: Json<Config>,
    },
    /// A config that was recorded earlier is in force again.
    ConfigRestored {
        hash: ConfigHash,
    },
    /// The files are broken. The last good config stays in force.
    ConfigRejected {
        problems: Json<Vec<Problem>>,
    },
    /// Demand for a run of whichever ticket fits.
    OpenTriggerQueued {
        trigger: Json<Trigger>,
    },
    /// The time that such a trigger was waiting for has come.
    OpenTriggerDue {
        number: u64,
    },
    /// The time came for the running hours to open, while work was waiting for that.
    HoursOpened {},
    /// An execution ran out of quota or met an `outage`, so none starts on this target for a while.
    TargetCooling {
        target: String,
        until_ms: u64,
        outage: bool,
    },
    TargetCooled {
        target: String,
    },
    KvRecorded {
        key: String,
        value: Json<serde_json::Value>,
    },
    /// A person withdrew a trigger that names no ticket.
    OpenTriggerCancelled {
        number: u64,
    },
    /// A day began, while work was waiting for its budget.
    DayBegan {},
    /// No message of a Slack channel up to `through` need be read again.
    ChannelRead {
        channel: String,
        through: MessageId,
    },
    /// A repository or a channel cannot be served until a person acts or, with `None`, can be again.
    ServiceChecked {
        subject: String,
        problem: Option<String>,
    },
    /// A node begins a term. No process of an earlier term is alive on it.
    NodeJoined(Json<Member>),
    /// Its version or its targets have changed, or it is no longer stopping.
    NodeUpdated(Json<Member>),
    /// It finishes its runs, and takes no new one.
    NodeDraining {
        node: String,
    },
    NodeResumed {
        node: String,
    },
    /// It was told to stop, and leaves once its runs are cancelled.
    NodeStopping {
        node: String,
    },
    NodeLeft {
        node: String,
    },
    /// Its lease lapsed. Its processes may still be alive, and nothing that they say counts.
    NodeLost {
        node: String,
    },
}

stored_by_name!(SystemEvent);
