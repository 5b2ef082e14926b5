//! Between a keeper and the `run` or `exec` whose streams a process uses.
//!
//! The keeper connects, the client answers with three descriptors, and from then on the streams
//! cross neither the server nor the keeper. When the connection closes, the client has hung up.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use allot_core::Outcome;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::{Deserialize, Serialize};

use crate::{Account, socket};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToKeeper {
    /// For the process's group.
    Signal(i32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromKeeper {
    Ended(Outcome),
}

/// Standard input, output and error.
#[derive(Debug)]
pub struct Handover<Fd> {
    pub streams: [Fd; 3],
    /// Standard input is a terminal that the process should take as its controlling one.
    pub is_terminal: bool,
}

/// The socket is abstract, so a killed client leaves no file behind.
pub fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Reaches only a client of the user whom the process will run as. Neither this nor the stream
/// blocks, since the client may be taking no calls.
pub fn connect(name: &str, account: Option<&Account>) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let stream = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    let stream = UnixStream::from(stream);
    match account {
        Some(account) => socket::require_user(&stream, account.uid)?,
        None => socket::require_same_user(&stream)?,
    }
    Ok(stream)
}

pub fn hand_over(keeper: &UnixStream, handover: &Handover<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&handover.streams));
    let flag = [u8::from(handover.is_terminal)];
    rustix::net::sendmsg(keeper, &[IoSlice::new(&flag)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn take_over(client: impl AsFd) -> io::Result<Handover<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut flag = [0];
    let flags = RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(client, &mut [IoSliceMut::new(&mut flag)], &mut control, flags)?;
    let Some(RecvAncillaryMessage::ScmRights(streams)) = control.drain().next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let streams = Vec::from_iter(streams).try_into().map_err(|_| io::ErrorKind::InvalidData)?;
    Ok(Handover { streams, is_terminal: flag[0] != 0 })
}
