//! Hadoop RPC, and the messages of YARN. Internal: no stable interface.
//!
//! `frame`, `digest`, `credentials` and `messages` are the formats, whichever side speaks them.
//! `connection` and [`Client`] are the calling side.

mod client;
mod connection;
pub mod credentials;
mod digest;
mod error;
mod frame;
pub mod messages;

pub use self::client::Client;
pub use self::connection::Identity;
pub use self::error::{Fault, RpcError};
