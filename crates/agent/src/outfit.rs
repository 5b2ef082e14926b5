//! All that an agent finds out about its machine before it touches its state.

use std::path::{Path, PathBuf};

use allot_config::NodeConfig;
use allot_discovery::claim::{ClaimError, Claims};
use rustix::fs::{Mode, OFlags};
use rustix::process::Uid;

use crate::{Asker, Inventory, InventoryError, Isolation, IsolationError};

#[derive(Debug)]
pub struct Outfit {
    pub inventory: Inventory,
    pub isolation: Isolation,
    pub claim_folder: PathBuf,
}

/// The machine cannot be served as it is configured.
#[derive(Debug, thiserror::Error)]
pub enum OutfitError {
    #[error(transparent)]
    Inventory(#[from] InventoryError),
    #[error(transparent)]
    Isolation(#[from] IsolationError),
    #[error(transparent)]
    Claims(#[from] ClaimError),
}

impl Outfit {
    /// `visible` is a value of `CUDA_VISIBLE_DEVICES`. `is_shared` if it runs other users' tasks.
    pub fn discover(
        node: &NodeConfig,
        visible: Option<&str>,
        is_shared: bool,
    ) -> Result<Self, OutfitError> {
        // First, since it may need this process to be alone in its cgroup.
        let mut isolation = Isolation::arrange(node.isolation)?;
        let inventory = Inventory::take(node, Asker::Agent, visible)?;
        isolation.cover(&inventory)?;
        let claim_folder = node.claim_folder();
        if inventory.devices.iter().any(|found| !found.devices.is_empty()) {
            Claims::new(&claim_folder, 0).open()?;
            if is_shared {
                seize(&claim_folder)?;
            }
        }
        Ok(Self { inventory, isolation, claim_folder })
    }
}

/// Whoever made the folder of claims could replace it with a link, and have root make files there.
fn seize(folder: &Path) -> Result<(), ClaimError> {
    let seize = || {
        let found = rustix::fs::lstat(folder)?;
        if found.st_uid == 0 {
            return Ok(());
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = rustix::fs::open(folder, flags, Mode::empty())?;
        rustix::fs::fchown(&folder, Some(Uid::ROOT), None)?;
        rustix::fs::fchmod(&folder, Mode::from_raw_mode(0o1777))
    };
    seize().map_err(|cause| ClaimError::Unusable { path: folder.to_owned(), cause: cause.into() })
}
