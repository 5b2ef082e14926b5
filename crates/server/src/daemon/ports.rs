//! Listening on a port that callers will expect again after a restart.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

pub(super) const ANY_ON_LOOPBACK: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Below those that the kernel hands out, of which any might be taken while the server restarts.
const PORTS: Range<u16> = 20_000..32_000;
const TRIES: u32 = 100;

/// For port 0 it chooses one.
pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let keys = RandomState::new();
    let any = |turn| PORTS.start + (keys.hash_one(turn) % PORTS.len() as u64) as u16;
    let bind = |turn| match address.port() {
        0 => TcpListener::bind((address.ip(), any(turn))),
        _ => TcpListener::bind(address),
    };
    let socket = (1..TRIES).fold(bind(0), |bound, turn| bound.or_else(|_| bind(turn)))?;
    rustix::net::listen(&socket, i32::MAX)?;
    Ok(socket)
}
