//! Messages over a stream socket, one JSON line each.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{SendFlags, Shutdown};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::tls;

/// Room for a million commands of 250 bytes.
const LARGEST_MESSAGE: usize = 256 << 20;
const READ_SIZE: usize = 8 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ChannelError {
    #[error("the connection was closed")]
    Closed,
    #[error("a message is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    /// The channel can still be used.
    #[error("a message could not be read: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// The peer meant it.
    Announced,
    /// Its kernel closed the connection, or answered that there is none.
    Abrupt,
    /// Nothing is known of the peer.
    Cut,
}

#[derive(Debug)]
enum Wire {
    Local(UnixStream),
    Secure(Box<tls::Stream>),
}

/// Blocks, or does not, as its socket does.
#[derive(Debug)]
pub struct Channel {
    wire: Wire,
    incoming: Vec<u8>,
    /// How much of `incoming` is known to hold no line end.
    searched: usize,
    outgoing: VecDeque<u8>,
    /// The wire holds bytes of its own that the socket has not taken.
    is_blocked: bool,
    bytes_read: u64,
    parting: Parting,
}

/// A message as it is sent or journaled, with its line end.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages have only text and number keys");
    line.push(b'\n');
    line
}

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self::over(Wire::Local(stream))
    }

    pub fn secure(stream: tls::Stream) -> Self {
        Self::over(Wire::Secure(Box::new(stream)))
    }

    fn over(wire: Wire) -> Self {
        let (incoming, outgoing, parting) = (Vec::new(), VecDeque::new(), Parting::Announced);
        Self { wire, incoming, searched: 0, outgoing, is_blocked: false, bytes_read: 0, parting }
    }

    pub fn set_nonblocking(&self) -> io::Result<()> {
        Ok(rustix::io::ioctl_fionbio(self, true)?)
    }

    /// The peer reads an end that is [announced](Parting::Announced).
    pub fn stop_sending(&mut self) {
        if let Wire::Secure(stream) = &mut self.wire {
            stream.announce_end();
        }
        rustix::net::shutdown(&*self, Shutdown::Write).ok();
    }

    /// Once it is [closed](ChannelError::Closed).
    pub fn parting(&self) -> Parting {
        self.parting
    }

    /// It rises while a long message is still arriving.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// Leaves a message for the next [`send`](Self::send) or [`flush`](Self::flush).
    pub fn queue(&mut self, message: &impl Serialize) {
        self.outgoing.extend(&encode(message));
    }

    pub fn send(&mut self, message: &impl Serialize) {
        self.queue(message);
        self.flush();
    }

    /// Writes what the socket will take. A peer that is gone shows in [`receive`](Self::receive),
    /// after its last words.
    pub fn flush(&mut self) {
        while !self.outgoing.is_empty() {
            match self.wire.write(self.outgoing.as_slices().0).map_err(|error| error.kind()) {
                Ok(sent) => drop(self.outgoing.drain(..sent)),
                Err(io::ErrorKind::Interrupted) => {}
                Err(io::ErrorKind::WouldBlock) => return,
                Err(_) => self.outgoing.clear(),
            }
        }
        self.outgoing.shrink_to(READ_SIZE);
        if let Wire::Secure(stream) = &mut self.wire {
            self.is_blocked = stream.flush().is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock);
        }
    }

    /// Whether the peer has yet to take something that was sent.
    pub fn is_backed_up(&self) -> bool {
        !self.outgoing.is_empty() || self.is_blocked
    }

    pub fn unsent(&self) -> usize {
        self.outgoing.len()
    }

    /// Passes on what has arrived, whole messages or not, for as long as the other takes it.
    pub fn forward(&mut self, other: &mut Self) -> Result<(), ChannelError> {
        other.flush();
        while !other.is_backed_up() && (!self.incoming.is_empty() || self.fill()?) {
            other.outgoing.extend(self.incoming.drain(..));
            other.flush();
        }
        Ok(())
    }

    /// The bytes that have been read, but not yet received.
    pub fn unreceived(&self) -> usize {
        self.incoming.len()
    }

    /// `None` if no whole message has arrived yet.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ChannelError> {
        self.receive_within(LARGEST_MESSAGE)
    }

    /// For a peer that is not trusted with more than `room` bytes of memory.
    pub fn receive_within<T: DeserializeOwned>(
        &mut self,
        room: usize,
    ) -> Result<Option<T>, ChannelError> {
        loop {
            let unsearched = &self.incoming[self.searched..];
            if let Some(position) = unsearched.iter().position(|&byte| byte == b'\n') {
                let end = std::mem::take(&mut self.searched) + position;
                let message = serde_json::from_slice(&self.incoming[..end]);
                self.incoming.drain(..=end);
                self.incoming.shrink_to(2 * READ_SIZE);
                return Ok(Some(message?));
            }
            self.searched = self.incoming.len();
            if self.searched > room {
                return Err(ChannelError::TooLarge(room));
            }
            if !self.fill()? {
                return Ok(None);
            }
        }
    }

    /// Returns whether anything had arrived.
    fn fill(&mut self) -> Result<bool, ChannelError> {
        use io::ErrorKind::{ConnectionReset, Interrupted, UnexpectedEof, WouldBlock};
        let mut chunk = [0; READ_SIZE];
        self.parting = loop {
            match self.wire.read(&mut chunk).map_err(|error| error.kind()) {
                Ok(0) => break Parting::Announced,
                Ok(length) => {
                    self.incoming.extend_from_slice(&chunk[..length]);
                    self.bytes_read += length as u64;
                    return Ok(true);
                }
                Err(Interrupted) => {}
                Err(WouldBlock) => return Ok(false),
                Err(_) if matches!(self.wire, Wire::Local(_)) => break Parting::Announced,
                Err(UnexpectedEof | ConnectionReset) => break Parting::Abrupt,
                Err(_) => break Parting::Cut,
            }
        };
        Err(ChannelError::Closed)
    }
}

impl Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Local(stream) => stream.read(buffer),
            Self::Secure(stream) => stream.read(buffer),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Local(stream) => Ok(rustix::net::send(stream, bytes, SendFlags::NOSIGNAL)?),
            Self::Secure(stream) => stream.write(bytes),
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.wire {
            Wire::Local(stream) => stream.as_fd(),
            Wire::Secure(stream) => stream.socket.as_fd(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    use super::*;
    use crate::OsText;

    fn pair() -> (Channel, Channel) {
        let (one, other) = UnixStream::pair().unwrap();
        one.set_nonblocking(true).unwrap();
        other.set_nonblocking(true).unwrap();
        (Channel::new(one), Channel::new(other))
    }

    #[test]
    fn carries_a_message_larger_than_the_socket_holds() {
        let (mut sender, mut receiver) = pair();
        let sent = OsText::from(OsString::from_vec(b"line\n\xff".repeat(100_000)));
        sender.send(&sent);
        assert!(sender.is_backed_up());
        let received = loop {
            match receiver.receive::<OsText>().unwrap() {
                Some(received) => break received,
                None => sender.flush(),
            }
        };
        assert_eq!(received, sent);
    }

    #[test]
    fn goes_on_after_a_bad_line_and_drops_a_cut_one() {
        let (sender, mut receiver) = pair();
        rustix::io::write(&sender, b"nonsense\n7\n12").unwrap();
        drop(sender);
        assert!(matches!(receiver.receive::<u32>(), Err(ChannelError::Malformed(_))));
        assert_eq!(receiver.receive::<u32>().unwrap(), Some(7));
        assert!(matches!(receiver.receive::<u32>(), Err(ChannelError::Closed)));
    }
}
