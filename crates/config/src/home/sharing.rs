//! The state folder of a server that all users share, and how they find it.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Home, HomeError, path_variable};

/// Where users find the system-wide server with no setting. It stays while that server is down, so
/// that nobody's command starts a private one meanwhile.
pub const SYSTEM_FOLDER: &str = "/run/allot";

/// These must stay open to everyone's files.
const PUBLIC_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run/lock"];
/// How the names in a state folder begin that the server relies on, and the rights that others must
/// not have there. The first that fits counts. Whoever can read a lock can hold it.
const OWN_NAMES: [(&str, u32); 8] = [
    ("allot.", 0o022),
    ("keepers", 0o077),
    ("logs", 0o022),
    ("pools", 0o077),
    ("server.sock", 0),
    ("server.", 0o077),
    ("start.", 0o077),
    ("store.", 0o077),
];
const STICKY: u32 = 0o1000;

impl Home {
    /// Whether the user has picked a state folder.
    pub fn is_chosen(config_flag: Option<&Path>) -> bool {
        config_flag.is_some() || path_variable("ALLOT_HOME").is_some()
    }

    /// The system-wide server's, if this machine has one.
    pub fn of_system() -> Option<Self> {
        let local = PathBuf::from(SYSTEM_FOLDER);
        is_roots(&local).then(|| {
            let folder = fs::read_link(Self::system_link()).unwrap_or_else(|_| local.clone());
            Self { folder, local, is_foreign: true }
        })
    }

    /// Makes this process the one that users find with no setting, for as long as it keeps the lock.
    /// `None` if another is.
    pub fn take_system() -> io::Result<Option<(Self, File)>> {
        fs::create_dir_all(SYSTEM_FOLDER)?;
        let system = Self::of_system().ok_or(io::ErrorKind::PermissionDenied)?;
        fs::set_permissions(SYSTEM_FOLDER, Permissions::from_mode(0o755))?;
        let lock = File::create(system.server_lock())?;
        Ok(lock.try_lock().is_ok().then_some((system, lock)))
    }

    /// It leads to the system-wide server's state folder.
    pub fn system_link() -> PathBuf {
        Path::new(SYSTEM_FOLDER).join("home")
    }

    /// Lets other users reach the socket and their own logs, and takes away any right of theirs to
    /// write here. Fails if they could have tampered with it already.
    pub fn share(&self) -> Result<(), HomeError> {
        let share = |path: &Path| {
            share(path).map_err(|cause| HomeError::Unusable { path: path.to_owned(), cause })
        };
        [&self.folder, &self.local, &self.logs()].into_iter().try_for_each(|path| share(path))
    }

    /// Whether others can write here, which [`share`](Self::share) ends.
    pub fn is_open(&self) -> bool {
        fs::metadata(&self.folder).is_ok_and(|found| is_open(&found))
    }

    /// A folder on the way here that no other user can pass through.
    pub fn barrier(&self) -> Option<&Path> {
        self.above(|found| found.mode() & 0o011 == 0)
    }

    /// A folder on the way here in which another user can put something else in this one's place.
    pub fn weak_spot(&self) -> Option<&Path> {
        self.above(|found| found.uid() != 0 || (is_open(found) && found.mode() & STICKY == 0))
    }

    fn above(&self, is_sought: impl Fn(&Metadata) -> bool) -> Option<&Path> {
        let mut folders = self.folder.ancestors().skip(1);
        folders.find(|folder| fs::metadata(folder).is_ok_and(|found| is_sought(&found)))
    }
}

pub(super) fn is_roots(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.uid() == 0)
}

fn share(folder: &Path) -> io::Result<()> {
    let refuse = |cause: String| Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
    DirBuilder::new().recursive(true).mode(0o711).create(folder)?;
    if PUBLIC_FOLDERS.iter().any(|public| folder == Path::new(public)) {
        return refuse("everyone can write to it".into());
    } else if !is_roots(folder) {
        return refuse("it belongs to another user".into());
    }
    let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
    let mode = fs::metadata(folder)?.mode() & !0o022;
    set_mode(folder, mode)?;
    for entry in fs::read_dir(folder)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let own = OWN_NAMES.iter().find(|(own, _)| name.as_bytes().starts_with(own.as_bytes()));
        let Some(&(_, barred)) = own else { continue };
        let Ok(found) = fs::symlink_metadata(&path) else { continue };
        if found.uid() != 0 {
            return refuse(format!("its {} belongs to another user", name.display()));
        } else if found.mode() & barred != 0 && !found.is_symlink() {
            set_mode(&path, found.mode() & !barred)?;
        }
    }
    set_mode(folder, mode | 0o011)
}

/// Root's own group does not count.
fn is_open(folder: &Metadata) -> bool {
    folder.mode() & if folder.gid() == 0 { 0o002 } else { 0o022 } != 0
}
