//! Calls to a service that may restart, or move between servers.

#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::connection::Connection;
use crate::messages::Call;
use crate::{Fault, Identity, RpcError};

/// For connecting, and again for each call.
const PATIENCE: Duration = Duration::from_secs(10);

/// It speaks one protocol. A call may reach the server twice if its connection had been used before,
/// or if there are several addresses.
pub struct Client {
    /// The last that answered is first.
    addresses: Vec<String>,
    identity: Identity,
    patience: Duration,
    connection: Option<Connection>,
}

impl Client {
    /// Each address is `host:port`. It connects with the first call.
    pub fn new(addresses: Vec<String>, identity: Identity) -> Self {
        Self { addresses, identity, patience: PATIENCE, connection: None }
    }

    /// From the next call on.
    pub fn identify(&mut self, identity: Identity) {
        (self.identity, self.connection) = (identity, None);
    }

    pub fn call<C: Call>(&mut self, call: &C) -> Result<C::Reply, RpcError> {
        let mut last = Fault::Closed;
        for _ in 0..self.addresses.len() {
            // A server closes connections that idle, so losing an old one says nothing of it.
            let was_open = self.connection.is_some();
            let outcome = match self.attempt(call) {
                Err(Fault::Closed | Fault::Io(_)) if was_open => self.attempt(call),
                outcome => outcome,
            };
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(fault) if fault.is_outage() => last = fault,
                Err(fault) => return Err(RpcError { address: self.addresses[0].clone(), fault }),
            }
            self.addresses.rotate_left(1);
        }
        Err(RpcError { address: self.addresses.join(" and "), fault: last })
    }

    /// The connection is kept only after a success.
    fn attempt<C: Call>(&mut self, call: &C) -> Result<C::Reply, Fault> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                Connection::open(&self.addresses[0], C::PROTOCOL, &self.identity, self.patience)?
            }
        };
        let reply = connection.call(call, self.patience)?;
        self.connection = Some(connection);
        Ok(reply)
    }
}
