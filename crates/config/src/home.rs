//! The state folder, and what is in it.

mod sharing;

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

pub use self::sharing::SYSTEM_FOLDER;
use crate::digest;

/// NFS, SMB, CIFS, SMB2, AFS (two), Lustre, GPFS, BeeGFS, Ceph, 9P and FUSE, as `statfs` names
/// them. Sockets and locks do not work there, or not for one host alone.
const REMOTE_FILE_SYSTEMS: [u32; 12] = [
    0x6969,
    0x517B,
    0xFF53_4D42,
    0xFE53_4D42,
    0x5346_414F,
    0x6B41_4653,
    0x0BD0_0BD0,
    0x4750_4653,
    0x1983_0326,
    0x00C3_6400,
    0x0102_1997,
    0x6573_5546,
];

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("this user has no home folder; set ALLOT_HOME to where allot may keep its state")]
    Unknown,
    #[error("cannot use {} for allot's state: {cause}; ALLOT_HOME names another place", path.display())]
    Unusable { path: PathBuf, cause: io::Error },
    #[error(
        "cannot reach a server in {}: permission denied; one for all users needs `chmod o+x` on \
         each folder above that, and ALLOT_HOME names a place for a server of your own",
        .0.display()
    )]
    Barred(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    folder: PathBuf,
    /// For sockets and locks: `folder`, unless that is on a remote file system.
    local: PathBuf,
    is_foreign: bool,
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// As XDG's specification has it: a relative path in the variable is ignored.
pub fn xdg_folder(variable: &str, below_home: &str) -> Option<PathBuf> {
    let given = path_variable(variable).filter(|path| path.is_absolute());
    given.or_else(|| Some(env::home_dir()?.join(below_home)))
}

impl Home {
    /// The user's state folder, and whether it is a trial's: one made for a `--config` file alone,
    /// so that trying it disturbs nothing.
    pub fn locate(config_flag: Option<&Path>) -> Result<(Self, bool), HomeError> {
        if let Some(folder) = path_variable("ALLOT_HOME") {
            return Ok((Self::at(&folder)?, false));
        }
        let state = xdg_folder("XDG_STATE_HOME", ".local/state").ok_or(HomeError::Unknown)?;
        let mut folder = state.join("allot").join(host_name());
        if let Some(config) = config_flag {
            folder.push(format!("trials/{:016x}", digest(config.as_os_str().as_bytes())));
        }
        Ok((Self::at(&folder)?, config_flag.is_some()))
    }

    /// The folder need not exist yet.
    pub fn at(folder: &Path) -> Result<Self, HomeError> {
        let unusable = |cause| HomeError::Unusable { path: folder.to_owned(), cause };
        let folder = resolve(&std::path::absolute(folder).map_err(unusable)?);
        let user = rustix::process::geteuid().as_raw();
        let is_foreign = user != 0 && sharing::is_roots(&folder.join("logs"));
        let file_system = folder.ancestors().find_map(|path| rustix::fs::statfs(path).ok());
        let local = if file_system.is_some_and(|s| REMOTE_FILE_SYSTEMS.contains(&(s.f_type as u32)))
        {
            // Not XDG's runtime folder, which goes at logout.
            let user = if is_foreign { 0 } else { user };
            format!("/var/tmp/allot-{user}-{:016x}", digest(folder.as_os_str().as_bytes())).into()
        } else {
            folder.clone()
        };
        Ok(Self { folder, local, is_foreign })
    }

    /// Makes whatever folders are missing, for their owner alone.
    pub fn create(&self) -> Result<(), HomeError> {
        let mut own = vec![self.logs(), self.journals(), self.keeper_sockets()];
        if self.local != self.folder {
            own.insert(0, self.local.clone());
        }
        own.into_iter().try_for_each(|path| {
            create_private(&path).map_err(|cause| HomeError::Unusable { path, cause })
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether it is a system-wide server's, which this process may ask but must not start.
    pub fn is_foreign(&self) -> bool {
        self.is_foreign
    }

    /// The same for each server of this folder and their keepers, who thus share their claims.
    pub fn claim_owner(&self) -> u32 {
        // The inode tells apart folders that have one path in different containers.
        let inode = fs::metadata(&self.folder).map_or(0, |folder| folder.ino());
        let hash = digest(&[self.folder.as_os_str().as_bytes(), &inode.to_le_bytes()].concat());
        (hash ^ (hash >> 32)) as u32
    }

    pub fn store(&self) -> PathBuf {
        self.folder.join("store.db")
    }

    /// Tasks' output.
    pub fn logs(&self) -> PathBuf {
        self.folder.join("logs")
    }

    pub fn journals(&self) -> PathBuf {
        self.folder.join("keepers")
    }

    pub fn server_log(&self) -> PathBuf {
        self.folder.join("server.log")
    }

    /// How the server was started. It stays behind after a crash, or with unfinished jobs.
    pub fn server_record(&self) -> PathBuf {
        self.folder.join("server.json")
    }

    /// The certificate and key that tokens rely on.
    pub fn server_key(&self) -> PathBuf {
        self.folder.join("server.key")
    }

    /// The one that the kernel chose, if it was left to.
    pub fn server_port(&self) -> PathBuf {
        self.folder.join("server.port")
    }

    /// Likewise, for the dashboard and the HTTP API.
    pub fn web_port(&self) -> PathBuf {
        self.server_port().with_file_name("web.port")
    }

    /// What pools have to remember of their managers.
    pub fn pools(&self) -> PathBuf {
        self.folder.join("pools")
    }

    pub fn socket(&self) -> PathBuf {
        self.local.join("server.sock")
    }

    pub fn keeper_socket(&self, keeper: &str) -> PathBuf {
        self.keeper_sockets().join(format!("{keeper}.sock"))
    }

    fn keeper_sockets(&self) -> PathBuf {
        self.local.join("keepers")
    }

    /// Held by the server for as long as it lives.
    pub fn server_lock(&self) -> PathBuf {
        self.local.join("server.lock")
    }

    /// Held by whoever is starting a server.
    pub fn start_lock(&self) -> PathBuf {
        self.local.join("start.lock")
    }
}

/// Follows the links in as much of a path as exists, so that one folder has one name.
fn resolve(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(resolved), ..) => resolved,
        (Err(_), Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    }
}

fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if fs::symlink_metadata(path)?.uid() == rustix::process::geteuid().as_raw() {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"))
    }
}
