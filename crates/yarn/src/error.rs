//! How a call fails.

use std::io::{self, ErrorKind};

use thiserror::Error;

#[derive(Debug, Error)]
#[error("{address}: {fault}")]
pub struct RpcError {
    /// All that were tried, if none answered.
    pub address: String,
    pub fault: Fault,
}

#[derive(Debug, Error)]
pub enum Fault {
    #[error("{0}")]
    Io(io::Error),
    #[error("no answer came in time")]
    Late,
    #[error("it closed the connection")]
    Closed,
    #[error("its answer is not Hadoop RPC: {0}")]
    Garbled(&'static str),
    #[error("the cluster is secured with Kerberos, and allot cannot join it")]
    Kerberos,
    #[error("it takes only tokens, like a scheduler's address and unlike the one for clients")]
    NeedsToken,
    #[error("it takes no token with DIGEST-MD5")]
    NoDigest,
    #[error(
        "the cluster is secured: `hadoop.rpc.protection` has calls signed or encrypted, and allot \
         cannot join it"
    )]
    Protected,
    #[error("it does not know the token's password")]
    Impostor,
    /// A Java exception, without its package and its stack.
    #[error("{message} ({class})")]
    Thrown { class: String, message: String },
}

impl Fault {
    pub(crate) fn thrown(class: &str, text: &str) -> Self {
        let class = class.rsplit(['.', '$']).next().unwrap_or(class).to_owned();
        let message = text.split("\n\tat ").next().unwrap_or(text);
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        match message.strip_prefix("SIMPLE authentication is not enabled") {
            Some(offered) if offered.contains("KERBEROS") => Self::Kerberos,
            Some(_) => Self::NeedsToken,
            None => Self::Thrown { class, message },
        }
    }

    /// The message, if this is that exception.
    pub fn exception(&self, wanted: &str) -> Option<&str> {
        match self {
            Self::Thrown { class, message } if class == wanted => Some(message),
            _ => None,
        }
    }

    /// Another connection, or another server, might do better.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Io(_) | Self::Late | Self::Closed)
            || self.exception("StandbyException").is_some()
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => Self::Late,
            ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Io(error),
        }
    }
}
