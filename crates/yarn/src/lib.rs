//! Hadoop RPC in both directions, and the front end for Spark. Internal: no stable interface.
//!
//! `frame`, `digest`, `credentials` and `messages` are the formats, whichever side speaks them.
//! [`Client`] calls, and a [`Session`] answers. The [`Manager`] stands in for YARN's daemons, a
//! [`container`] starts what a master has asked for, and a [`site`] points Spark at a server.

// For the large objects of the REST routes.
#![recursion_limit = "256"]

mod client;
mod connection;
pub mod container;
pub mod credentials;
mod digest;
mod error;
mod exception;
mod frame;
pub mod manager;
pub mod messages;
mod session;
pub mod site;
mod ticket;
mod types;

pub use self::client::Client;
pub use self::connection::Identity;
pub use self::error::{Fault, RpcError};
pub use self::exception::Exception;
pub use self::manager::Manager;
pub use self::session::{Question, Session};
pub use self::ticket::{Key, Ticket};
