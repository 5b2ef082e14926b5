//! Serving the system's socket in the server's stead, for this machine's users.
//!
//! Each client gets a thread and a connection of its own to the server, which is told who the kernel
//! says that it is.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use allot_config::{Home, SYSTEM_FOLDER};
use allot_protocol::client::{Reply, VERSION, Welcome};
use allot_protocol::door::{self, DialError, Role};
use allot_protocol::token::Token;
use allot_protocol::{Account, Channel, socket};
use rustix::event::{PollFd, PollFlags};

use crate::users;

/// For each user. They take root's threads and descriptors.
const MOST_CLIENTS: usize = 256;

pub(super) struct Vouching(Arc<Token>);

impl Vouching {
    pub(super) fn new(token: Token) -> Self {
        Self(token.into())
    }

    /// It goes on until the process ends. Tasks run whether or not it can.
    pub(super) fn start(self) {
        let started = open().and_then(|(listener, lock)| {
            thread::Builder::new().spawn(move || self.serve(&listener, lock))
        });
        match started {
            Ok(_) => tracing::info!("serving this machine's users in {SYSTEM_FOLDER}"),
            Err(error) => {
                tracing::warn!("cannot serve this machine's users in {SYSTEM_FOLDER}: {error}")
            }
        }
    }

    fn serve(self, listener: &UnixListener, _lock: File) {
        // Each count is that of an `Arc`'s clones.
        let mut clients = BTreeMap::<u32, Arc<()>>::new();
        for stream in listener.incoming() {
            let Ok((account, stream)) = stream.and_then(|stream| Ok((identify(&stream)?, stream)))
            else {
                thread::sleep(Duration::from_millis(100));
                continue;
            };
            let (count, token) =
                (Arc::clone(clients.entry(account.uid).or_default()), Arc::clone(&self.0));
            let client = Channel::new(stream);
            if Arc::strong_count(&count) > MOST_CLIENTS + 1 {
                turn_away(
                    client,
                    format!("it takes at most {MOST_CLIENTS} connections from one user at a time"),
                );
            } else {
                thread::Builder::new()
                    .spawn(move || drop((attend(client, account, &token), count)))
                    .ok();
            }
        }
    }
}

fn open() -> io::Result<(UnixListener, File)> {
    let (system, lock) = Home::take_system()?.ok_or_else(|| io::Error::other("a server does"))?;
    // An earlier server's state is nothing to these clients.
    fs::remove_file(Home::system_link()).ok();
    fs::remove_file(system.socket()).ok();
    let listener = socket::bind(&system.socket())?;
    fs::set_permissions(system.socket(), Permissions::from_mode(0o666))?;
    Ok((listener, lock))
}

fn identify(stream: &UnixStream) -> io::Result<Account> {
    let peer = socket::peer(stream)?;
    Ok(Account { uid: peer.uid(), gid: peer.gid(), groups: crate::peer_groups(stream)? })
}

fn attend(mut client: Channel, account: Account, token: &Token) -> io::Result<()> {
    let role = Role::Vouched { user: users::name_of(account.uid), account };
    let mut server = match door::dial(token, role) {
        Ok(call) => call.channel,
        Err(error @ DialError::Refused { .. }) => {
            turn_away(client, error.to_string());
            return Ok(());
        }
        // The client takes it for a server that has gone, and waits for the next.
        Err(DialError::Unreachable(_)) => {
            thread::sleep(Duration::from_secs(1));
            return Ok(());
        }
    };
    client.set_nonblocking().and(server.set_nonblocking())?;
    while server.forward(&mut client).is_ok() {
        if client.forward(&mut server).is_err() {
            // Had this process died instead, the server would wait for the client to come back.
            server.stop_sending();
            break;
        }
        let interest = |own: &Channel, other: &Channel| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, !other.is_backed_up());
            flags.set(PollFlags::OUT, own.is_backed_up());
            flags
        };
        let ends = [(&client, &server), (&server, &client)]
            .map(|(own, other)| (own, interest(own, other)));
        let ends = ends.into_iter().filter(|(_, flags)| !flags.is_empty());
        let mut sources: Vec<_> = ends.map(|(end, flags)| PollFd::new(end, flags)).collect();
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut sources, None))?;
    }
    Ok(())
}

fn turn_away(mut client: Channel, cause: String) {
    client.queue(&Welcome { version: VERSION, is_remote: true, ..Welcome::default() });
    client.send(&Reply::Failed(cause));
}
