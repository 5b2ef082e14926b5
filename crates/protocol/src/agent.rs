//! Between the server and an agent.

use std::sync::Arc;
use std::time::Duration;

use allot_core::{AttemptId, DeviceId, Grant, JobId, NodeSpec, Outage, Outcome, Time};
use serde::{Deserialize, Serialize};

use crate::{Account, Environment, OsText, Protection, Spec};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// Has no effect on an attempt that the agent already knows.
    Launch(Launch),
    Stop(AttemptId),
    Limit(AttemptId, Option<Duration>),
    Exec(AttemptId, Box<Guest>, Option<Account>),
    /// These ends are on the server's disk, so the agent may forget them.
    Stored(Vec<AttemptId>),
    DeleteLogs(Vec<JobId>),
    /// Forget these devices' faults, and check them before they are next used.
    Resume(Vec<DeviceId>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromAgent {
    /// Always first. Within one boot, an attempt that is in neither list never began, or was
    /// acknowledged as [`ToAgent::Stored`].
    Joined {
        node: NodeSpec,
        protection: Protection,
        boot: String,
        running: Vec<Start>,
        ended: Vec<End>,
        /// The latest job that has a log there.
        last_logged: Option<JobId>,
    },
    Ended(End),
    /// Replaces the last one.
    Status(Status),
    /// A launch never began, because one of its devices is out. A status has said so already.
    Refused(AttemptId),
}

/// What is amiss with a node's devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub outages: Vec<Outage>,
    pub notices: Vec<Notice>,
}

/// What a running task's owner should know about one of its devices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub attempt: AttemptId,
    pub device: DeviceId,
    pub kind: NoticeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoticeKind {
    /// In bytes of the device's memory.
    AboveShare { used: u64, share: u64 },
    /// Its program cannot start until a plugin has answered.
    Preparing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub start: Start,
    pub time: Option<Duration>,
    /// `None` for the agent's own user.
    pub account: Option<Account>,
    pub spec: Arc<Spec>,
    pub environment: Arc<Environment>,
    /// The task's own command, if it has one.
    pub line: Option<OsText>,
}

/// A further command inside a running task's grant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guest {
    pub words: Vec<OsText>,
    pub folder: OsText,
    pub environment: Environment,
    pub attach: String,
}

/// Enough to adopt an attempt whose start the server had not yet stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub attempt: AttemptId,
    pub grant: Grant,
    pub at: Time,
}

/// Every process of an attempt is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub start: Start,
    pub outcome: Outcome,
    pub at: Time,
}
