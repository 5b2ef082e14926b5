//! The port on which Spark calls.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry};

use super::FRONT;

/// Below those that the kernel hands out, of which any might be taken while the server restarts.
const PORTS: Range<u16> = 20_000..32_000;
const TRIES: u32 = 100;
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
        let keys = RandomState::new();
        let any = |turn| PORTS.start + (keys.hash_one(turn) % PORTS.len() as u64) as u16;
        let bind = |turn| match address.port() {
            0 => TcpListener::bind((address.ip(), any(turn))),
            _ => TcpListener::bind(address),
        };
        let socket = (1..TRIES).fold(bind(0), |bound, turn| bound.or_else(|_| bind(turn)))?;
        rustix::net::listen(&socket, i32::MAX)?;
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
