//! The events that belong to no ticket, such as changes of config and of nodes.

use serde::{Deserialize, Serialize};

use super::{MessageId, Trigger, Vouch};
use crate::config::{Config, Problem};
use crate::ids::{CommitId, ConfigHash, LogId};
use crate::nodes::Member;
use crate::{Json, stored_by_name};

/// What happens to the installation as a whole.
#[derive(
    Debug, Clone, PartialEq, Serialize, Deserialize, strum::VariantNames, strum::IntoStaticStr,
)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SystemEvent {
    /// The log's first event. `branch` is where work lands unless the config names another.
    LogCreated {
        log_id: LogId,
        branch: String,
    },
    /// A daemon took up work that another had left. A restart with nothing to do leaves no event.
    DaemonRestarted {
        live_runs: u32,
    },
    /// The daemon is stopping. No run starts until the next daemon does.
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
    /// The config files have errors. The last good config stays in force.
    ConfigRejected {
        problems: Json<Vec<Problem>>,
    },
    /// A run was requested of whichever ticket fits.
    OpenTriggerQueued {
        trigger: Json<Trigger>,
    },
    /// The time that a trigger without a ticket was waiting for has come.
    OpenTriggerDue {
        number: u64,
    },
    /// The running hours opened, while work was waiting for that.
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
    /// A Slack channel has been read up to the message `through`.
    ChannelRead {
        channel: String,
        through: MessageId,
    },
    /// A repository or a channel has a `problem` that needs a person. `None` means that it is
    /// fixed.
    ServiceChecked {
        subject: String,
        problem: Option<String>,
    },
    /// A node joined, which begins a new term. No process of an earlier term is alive on it.
    NodeJoined(Json<Member>),
    /// A node's version or targets have changed, or it is no longer stopping.
    NodeUpdated(Json<Member>),
    /// A node is to finish its runs, and take no new one.
    NodeDraining {
        node: String,
    },
    NodeResumed {
        node: String,
    },
    /// A node was told to stop, and leaves once its runs are cancelled.
    NodeStopping {
        node: String,
    },
    NodeLeft {
        node: String,
    },
    /// A node's lease lapsed. Its processes may still be alive, but their reports no longer count.
    NodeLost {
        node: String,
    },
    /// A new labelling was found on an outsider's pull request. It counts for this head alone.
    HeadVouched(Json<Vouch>),
    /// More work could start than one commit should hold. The next deadline goes on with it.
    SchedulingDeferred {},
    SchedulingResumed {},
    /// The target branch, which was red at `from`, is now at `to`.
    TargetMoved {
        from: CommitId,
        to: CommitId,
    },
}

stored_by_name!(SystemEvent);
