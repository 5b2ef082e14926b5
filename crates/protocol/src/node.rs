//! Between the server and an agent on another machine: what an [agent](crate::agent) says, and what
//! distance adds to that.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use allot_core::AttemptId;
use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::agent::{FromAgent, ToAgent};
use crate::reader::{Part, Reading};

/// Of a log, in one message.
pub const LARGEST_PIECE: usize = 256 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToNode {
    /// First, and again when they change.
    Settings {
        silence: Duration,
        grace: Duration,
        vouches: bool,
    },
    Order(ToAgent),
    /// Repeats the ping.
    Pong(Duration),
    /// The server's copy of the attempt's log is this long, if it keeps one.
    Logged(AttemptId, Option<u64>),
    /// Answered with [`FromNode::Read`] and the same number.
    Read(u64, Box<Reading>),
    /// It is no longer wanted, for this reason.
    Dismissed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromNode {
    /// Before it joins.
    Introduction(Introduction),
    Report(FromAgent),
    /// With the time since its machine booted. Leases run from the last one that was answered.
    Ping(Duration),
    /// The position is in the server's copy.
    Log {
        attempt: AttemptId,
        position: u64,
        bytes: Bytes,
    },
    Read(u64, Result<Option<Part>, String>),
    /// Its manager is ending it.
    Leaving,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Introduction {
    /// The one user whom it can be. `None` for root, who can be any.
    pub only_as: Option<Arc<str>>,
    /// Where other nodes reach it.
    pub address: String,
    /// Where it reaches the server's machine.
    pub server: IpAddr,
    /// Until its manager ends it.
    pub time_left: Option<Duration>,
}
