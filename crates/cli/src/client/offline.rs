//! Getting at the store without starting a server.

use std::fs::{File, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use super::Connection;
use crate::error::{Context, Error, Result};
use crate::site::Site;

/// For a server that has its lock, and has not opened its socket yet.
const PATIENCE: Duration = Duration::from_secs(40);

pub(crate) enum Access<'a> {
    Server(Box<Connection<'a>>),
    /// No server starts while this lock is held, so the files stay as they are.
    Files(Option<File>),
}

/// `None` if no server has ever run.
pub(crate) fn access(site: &Site) -> Result<Option<Access<'_>>> {
    let (home, began) = (&site.home, Instant::now());
    loop {
        if let Some(server) = Connection::open(site)? {
            return Ok(Some(Access::Server(server.into())));
        } else if site.is_foreign() {
            return Err(Error::no_server(home));
        } else if !home.store().try_exists().in_file(home.store())? {
            return Ok(None);
        }
        let lock = File::open(home.server_lock()).ok();
        match lock.as_ref().map(File::try_lock_shared) {
            Some(Err(TryLockError::WouldBlock)) if began.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(50))
            }
            Some(Err(TryLockError::WouldBlock)) => {
                return Err(Error::ServerLost(Some(home.server_log())));
            }
            _ => return Ok(Some(Access::Files(lock))),
        }
    }
}
