//! The port on which Spark calls.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry};

use crate::daemon::{FRONT, ports};

/// In one turn, so that a flood of connections delays nothing else.
const MOST_ACCEPTED: usize = 64;
const WHEN_SHORT: Duration = Duration::from_millis(100);

pub(super) struct Listener {
    socket: TcpListener,
    pub(super) address: SocketAddr,
    /// Connections may be waiting.
    accept_after: Option<Duration>,
}

impl Listener {
    /// For port 0 it chooses one.
    pub(super) fn open(address: SocketAddr, registry: &Registry) -> io::Result<Self> {
        let socket = ports::bind(address)?;
        socket.set_nonblocking(true)?;
        registry.register(&mut SourceFd(&socket.as_raw_fd()), FRONT, Interest::READABLE)?;
        Ok(Self { address: socket.local_addr()?, socket, accept_after: None })
    }

    pub(super) fn note(&mut self) {
        self.accept_after = Some(Duration::ZERO);
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        self.accept_after
    }

    pub(super) fn accept(&mut self) -> Vec<TcpStream> {
        let mut sockets = Vec::new();
        if self.accept_after.is_some() {
            let mut calls = self.socket.incoming().take(MOST_ACCEPTED);
            self.accept_after =
                match calls.try_for_each(|call| call.map(|socket| sockets.push(socket))) {
                    Ok(()) => Some(Duration::ZERO),
                    Err(error) => (error.kind() != io::ErrorKind::WouldBlock).then_some(WHEN_SHORT),
                };
        }
        sockets
    }
}
