//! What a remote agent starts from.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use allot_config::{Home, HomeError, NodeConfig};
use allot_core::Resource;
use allot_protocol::door::DialError;
use allot_protocol::encode;
use allot_protocol::token::{Digest, Secret, Token};
use rustix::fs::Mode;

use crate::{OutfitError, premises};

#[derive(Debug)]
pub struct Options {
    pub token: Token,
    /// Its state is in a folder of its own beneath this.
    pub folder: PathBuf,
    pub node: NodeConfig,
    /// The value of `CUDA_VISIBLE_DEVICES`.
    pub visible: Option<String>,
    pub pooled: Option<Pooled>,
}

/// For an agent that a manager has started. It never comes back, so its tasks end with it.
#[derive(Debug)]
pub struct Pooled {
    /// It uses exactly so many.
    pub devices: Vec<(Resource, u32)>,
    pub ends_at: Option<SystemTime>,
    pub orphan_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error(transparent)]
    Outfit(#[from] OutfitError),
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error("the server has dismissed this agent: {0}")]
    Dismissed(String),
    #[error("an agent with this name is already running for this server, in {}", .0.display())]
    AlreadyRunning(PathBuf),
    #[error(
        "it is to have {wanted} {resource}, and finds {found}, of which {free} are not claimed"
    )]
    TooFew { resource: Resource, wanted: u32, found: usize, free: usize },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the agent cannot go on: {0}")]
    System(#[from] io::Error),
}

impl Pooled {
    pub(super) fn time_left(&self) -> Option<Duration> {
        Some(self.ends_at?.duration_since(SystemTime::now()).unwrap_or_default())
    }
}

impl Options {
    /// Its state folder, the lock on that, and the key that ties the node's name to it.
    pub(super) fn take_home(&self) -> Result<(Home, File, Secret), RemoteError> {
        rustix::process::umask(Mode::RWXG | Mode::RWXO);
        // Another server's or another node's tasks may have the same ids.
        let name = self.node.name.clone().unwrap_or_else(allot_config::host_name);
        let own = Digest::of(&encode(&(&self.token.contact.pin, name))).short();
        let home = Home::at(&self.folder.join("agents").join(own))?;
        home.create()?;
        let (lock, key) = (home.server_lock(), home.folder().join("node.key"));
        let in_file = |path: &Path| {
            let path = path.to_owned();
            |cause| RemoteError::File { path, cause }
        };
        let lock = premises::lock(&lock).map_err(in_file(&lock))?;
        let lock = lock.ok_or_else(|| RemoteError::AlreadyRunning(home.folder().to_owned()))?;
        Ok((home, lock, premises::kept(&key, || Ok(Secret::random())).map_err(in_file(&key))?))
    }
}
