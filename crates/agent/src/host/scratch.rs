//! Containers' folders: one for each task, and a cache for each application.
//!
//! The folders above those are the agent's alone, so no user can put a link in its way.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use allot_config::Home;
use allot_core::{AttemptId, JobId};
use allot_protocol::application::{BRIEF, Brief, CACHE, LEFTOVER, Spent};
use allot_protocol::token::Digest;
use allot_protocol::{Account, encode};
use rustix::fs::OFlags;

use crate::sys::Credentials;

/// An agent that ends waits no longer for a file system that hangs.
const LAST_DELETIONS: Duration = Duration::from_secs(10);
const LONGEST_PATH: u64 = 4096;
/// Beside an application's cache, unless it is the agent's own user's.
const OWNER: &str = "owner.json";

pub(super) struct Scratch {
    parent: PathBuf,
    /// Of the agent's folder. The rest is random, or another user could take the name first.
    prefix: String,
    /// Held to make something in the folder, and to remove it because it is empty.
    lock: Arc<Mutex<()>>,
    deletions: Vec<JoinHandle<()>>,
}

impl Scratch {
    pub(super) fn new(parent: &Path, home: &Home) -> Self {
        let name = Digest::of(home.folder().as_os_str().as_encoded_bytes()).short();
        let (parent, prefix) = (parent.to_owned(), format!("allot-{name}-"));
        Self { parent, prefix, lock: Arc::default(), deletions: Vec::new() }
    }

    /// Returns the task's folder. An error names the place.
    pub(super) fn make(
        &self,
        attempt: AttemptId,
        owner: Option<&Account>,
        brief: &Brief,
    ) -> io::Result<PathBuf> {
        let hand_over = |path: &Path| {
            owner.map_or(Ok(()), |it| std::os::unix::fs::lchown(path, Some(it.uid), Some(it.gid)))
        };
        let make = || {
            let _held = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
            let fresh = || self.parent.join(format!("{}{:016x}", self.prefix, fastrand::u64(..)));
            let job = self.folder().unwrap_or_else(fresh).join(attempt.job.to_string());
            let missing: Vec<_> = job.ancestors().take_while(|above| !above.exists()).collect();
            missing.into_iter().rev().try_for_each(make_own)?;
            let (cache, task) = (job.join(CACHE), job.join(attempt.index.to_string()));
            if !cache.exists() {
                owner.map_or(Ok(()), |owner| fs::write(job.join(OWNER), encode(owner)))?;
                DirBuilder::new().mode(0o700).create(&cache)?;
            }
            hand_over(&cache)?;
            DirBuilder::new().mode(0o700).create(&task)?;
            fs::write(task.join(BRIEF), &brief.0)?;
            hand_over(&task.join(BRIEF)).and_then(|()| hand_over(&task)).map(|()| task)
        };
        make().map_err(|cause| {
            let place = self.parent.display();
            let text = format!("cannot make a folder in {place}: {cause}; `scratch` under [node] names another place");
            io::Error::new(cause.kind(), text)
        })
    }

    pub(super) fn delete(&mut self, spent: &Spent) {
        self.deletions.retain(|deletion| !deletion.is_finished());
        let (folder, jobs, task) = match (spent, self.folder()) {
            (Spent::Staged(path, owner), _) => {
                let (path, owner) = (path.clone(), owner.clone());
                return self.begin(move || as_owner(owner, || drop(fs::remove_dir_all(path))));
            }
            (_, None) => return,
            (Spent::Node, Some(folder)) => return delete(&folder),
            (Spent::Task(job, index), Some(folder)) => {
                (folder, vec![*job], Some(index.to_string()))
            }
            (Spent::Job(job), Some(folder)) => (folder, vec![*job], None),
            (Spent::AllBut(kept), Some(folder)) => {
                let jobs = names(&folder).filter_map(|name| name.parse().ok().map(JobId));
                (folder, jobs.filter(|job| !kept.contains(job)).collect(), None)
            }
        };
        for folder in jobs.iter().map(|job| folder.join(job.to_string())) {
            let (task, lock) = (task.clone(), Arc::clone(&self.lock));
            self.begin(move || match task {
                Some(task) => delete(&folder.join(task)),
                None => delete_job(&folder, &lock),
            });
        }
    }

    fn begin(&mut self, deletion: impl FnOnce() + Send + 'static) {
        self.deletions.extend(thread::Builder::new().spawn(deletion));
    }

    fn folder(&self) -> Option<PathBuf> {
        let named = names(&self.parent).filter(|name| name.starts_with(&self.prefix));
        named.map(|name| self.parent.join(name)).find(|folder| is_own(folder))
    }
}

fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let began = Instant::now();
        while began.elapsed() < LAST_DELETIONS
            && !self.deletions.iter().all(JoinHandle::is_finished)
        {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

fn make_own(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ if !is_own(folder) => Err(io::Error::other(format!("{} is another's", folder.display()))),
        _ => fs::set_permissions(folder, Permissions::from_mode(0o711)),
    }
}

fn is_own(folder: &Path) -> bool {
    let uid = rustix::process::geteuid().as_raw();
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == uid)
}

/// What a user has named is deleted with their rights.
fn as_owner(owner: Option<Account>, deletion: impl FnOnce() + Send) {
    match owner {
        Some(owner) => drop(Credentials::from(&owner).act(deletion)),
        None => deletion(),
    }
}

fn delete_job(folder: &Path, lock: &Mutex<()>) {
    let cache = folder.join(CACHE);
    let owner =
        fs::read(folder.join(OWNER)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    if owner.is_some() != is_own(&cache) {
        as_owner(owner, || {
            leftover(&cache).into_iter().for_each(|path| drop(fs::remove_dir_all(path)))
        });
    }
    delete(folder);
    let _held = lock.lock();
    // This fails while another application has a folder.
    folder.parent().map(fs::remove_dir);
}

fn leftover(cache: &Path) -> Option<PathBuf> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let file = File::options().read(true).custom_flags(flags).open(cache.join(LEFTOVER)).ok()?;
    let mut path = Vec::new();
    file.take(LONGEST_PATH).read_to_end(&mut path).ok()?;
    Some(PathBuf::from(OsString::from_vec(path))).filter(|path| path.is_absolute())
}

fn delete(folder: &Path) {
    let deleted = fs::remove_dir_all(folder).or_else(|error| match error.kind() {
        // Root needs no rights, and must not follow where a user's paths lead.
        ErrorKind::PermissionDenied if !rustix::process::geteuid().is_root() => {
            unlock(folder);
            fs::remove_dir_all(folder)
        }
        _ => Err(error),
    });
    if let Some(error) = deleted.err().filter(|error| error.kind() != ErrorKind::NotFound) {
        tracing::warn!("cannot delete {}: {error}", folder.display());
    }
}

/// Makes every folder writable, as those from an archive may not be.
fn unlock(folder: &Path) {
    let mut left = vec![folder.to_owned()];
    while let Some(folder) = left.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).ok();
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        left.extend(folders.map(|entry| entry.path()));
    }
}
