//! Between a client and a reader: a process that opens one job's logs, as that job's owner.
//!
//! The reader speaks first, with [`Reply::Logs`](crate::client::Reply::Logs). Files travel as
//! descriptors, so their contents cross neither the server nor the reader.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use allot_core::JobId;
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use crate::node::LARGEST_PIECE;
use crate::{Account, Bytes, OsText, Spec, Stream};

/// From the server: all that a reader may open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Warrant {
    pub job: JobId,
    /// The owner's. `None` for the server's own user.
    pub account: Option<Account>,
    pub spec: Spec,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ToReader {
    /// Answered by [`send_file`].
    Open(Stream),
    /// Answered with the [`IndexSet`](allot_core::IndexSet) of the tasks that have a log of allot's.
    List,
}

/// For a client on another machine than the file, which gets a [`Part`] of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// A relative one is of allot's own log.
    pub path: OsText,
    pub user: Arc<str>,
    pub account: Option<Account>,
    pub offset: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// Tells files of one name on different machines apart.
    pub inode: u64,
    /// Of the whole file.
    pub length: u64,
    pub bytes: Bytes,
}

pub fn part_of(file: &File, offset: u64) -> io::Result<Part> {
    let found = file.metadata()?;
    let mut bytes = vec![0; found.len().saturating_sub(offset).min(LARGEST_PIECE as u64) as usize];
    let length = if bytes.is_empty() { 0 } else { file.read_at(&mut bytes, offset)? };
    bytes.truncate(length);
    Ok(Part { inode: found.ino(), length: found.len(), bytes: Bytes(bytes) })
}

pub fn send_file(client: impl AsFd, file: Result<OwnedFd, Errno>) -> io::Result<()> {
    let files: Vec<_> = file.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    let code = file.as_ref().map_or_else(|error| error.raw_os_error(), |_| 0).to_le_bytes();
    rustix::net::sendmsg(client, &[IoSlice::new(&code)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive_file(reader: impl AsFd) -> io::Result<File> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut code = [0; 4];
    rustix::io::retry_on_intr(|| {
        let code = &mut [IoSliceMut::new(&mut code)];
        rustix::net::recvmsg(&reader, code, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    match (file, i32::from_le_bytes(code)) {
        (Some(file), _) => Ok(file.into()),
        (None, 0) => Err(io::ErrorKind::UnexpectedEof.into()),
        (None, code) => Err(io::Error::from_raw_os_error(code)),
    }
}

/// A reader's refusal, in words.
pub fn explain(error: io::Error) -> io::Error {
    match Errno::from_io_error(&error) {
        Some(Errno::PERM) => io::Error::other("it is a link, or not a file of the job's owner"),
        _ => error,
    }
}
