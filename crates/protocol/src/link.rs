//! A channel in an event loop.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use crate::Channel;

/// Asks to hear of room to write only while it has something to write. Otherwise every message
/// that the peer reads would wake the loop.
#[derive(Debug)]
pub struct Link {
    pub channel: Channel,
    token: Token,
    awaits_room: bool,
}

impl Link {
    pub fn new(channel: Channel, registry: &Registry, token: Token) -> io::Result<Self> {
        channel.set_nonblocking()?;
        registry.register(
            &mut SourceFd(&channel.as_fd().as_raw_fd()),
            token,
            Interest::READABLE,
        )?;
        Ok(Self { channel, token, awaits_room: false })
    }

    /// Takes it out of the loop.
    pub fn release(self, registry: &Registry) -> io::Result<Channel> {
        registry.deregister(&mut SourceFd(&self.channel.as_fd().as_raw_fd()))?;
        Ok(self.channel)
    }

    /// Call it after queueing messages, and on each event for this link.
    pub fn flush(&mut self, registry: &Registry) {
        self.channel.flush();
        let awaits_room = self.channel.is_backed_up();
        if awaits_room != self.awaits_room {
            let interest = if awaits_room {
                Interest::READABLE | Interest::WRITABLE
            } else {
                Interest::READABLE
            };
            let source = &mut SourceFd(&self.channel.as_fd().as_raw_fd());
            if registry.reregister(source, self.token, interest).is_ok() {
                self.awaits_room = awaits_room;
            }
        }
    }
}
