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
use allot_protocol::Account;
use allot_protocol::application::{BRIEF, Brief, CACHE, LEFTOVER, Spent};
use allot_protocol::token::Digest;
use rustix::fs::OFlags;

use crate::sys::Credentials;

/// An agent that ends waits no longer for a file system that hangs.
const LAST_DELETIONS: Duration = Duration::from_secs(10);
const LONGEST_PATH: u64 = 4096;

pub(super) struct Scratch {
    folder: PathBuf,
    /// Held to make something in the folder, and to remove it because it is empty.
    lock: Arc<Mutex<()>>,
    deletions: Vec<JoinHandle<()>>,
}

impl Scratch {
    pub(super) fn new(parent: &Path, home: &Home) -> Self {
        let name = Digest::of(home.folder().as_os_str().as_encoded_bytes()).short();
        let folder = parent.join(format!("allot-{name}"));
        Self { folder, lock: Arc::default(), deletions: Vec::new() }
    }

    /// Returns the task's folder. An error names the place.
    pub(super) fn make(
        &self,
        attempt: AttemptId,
        owner: Option<&Account>,
        brief: &Brief,
    ) -> io::Result<PathBuf> {
        let job = self.folder.join(attempt.job.to_string());
        let (cache, task) = (job.join(CACHE), job.join(attempt.index.to_string()));
        let hand_over = |path: &Path| {
            owner.map_or(Ok(()), |it| std::os::unix::fs::lchown(path, Some(it.uid), Some(it.gid)))
        };
        let make = || {
            let _held = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
            let missing = self.folder.ancestors().skip(1).take_while(|above| !above.exists());
            let mut folders = [&job, &self.folder].map(PathBuf::as_path).to_vec();
            folders.extend(missing);
            folders.into_iter().rev().try_for_each(make_own)?;
            DirBuilder::new().mode(0o700).recursive(true).create(&cache)?;
            hand_over(&cache)?;
            // Of a launch that never reached a keeper.
            delete(&task);
            DirBuilder::new().mode(0o700).create(&task)?;
            fs::write(task.join(BRIEF), &brief.0)?;
            hand_over(&task.join(BRIEF)).and_then(|()| hand_over(&task))
        };
        make().map_err(|cause| {
            let text = format!(
                "cannot make {}: {cause}; `scratch` under [node] names another place",
                task.display()
            );
            io::Error::new(cause.kind(), text)
        })?;
        Ok(task)
    }

    pub(super) fn delete(&mut self, spent: &Spent) {
        if !is_own(&self.folder) {
            return;
        }
        let (jobs, task) = match spent {
            Spent::Node => return delete(&self.folder),
            Spent::Task(job, index) => (vec![*job], Some(index.to_string())),
            Spent::Job(job) => (vec![*job], None),
            Spent::AllBut(kept) => (self.jobs().filter(|job| !kept.contains(job)).collect(), None),
        };
        self.deletions.retain(|deletion| !deletion.is_finished());
        for folder in jobs.iter().map(|job| self.folder.join(job.to_string())) {
            let (task, lock) = (task.clone(), Arc::clone(&self.lock));
            let deletion = thread::Builder::new().spawn(move || match task {
                Some(task) => delete(&folder.join(task)),
                None => delete_job(&folder, &lock),
            });
            self.deletions.extend(deletion);
        }
    }

    fn jobs(&self) -> impl Iterator<Item = JobId> + use<> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(JobId))
    }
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

/// The leftover is the user's to name, so it is deleted with their rights.
fn delete_job(folder: &Path, lock: &Mutex<()>) {
    let cache = folder.join(CACHE);
    let leftover = || leftover(&cache).into_iter().for_each(|path| drop(fs::remove_dir_all(path)));
    match cache.symlink_metadata() {
        Ok(_) if is_own(&cache) => leftover(),
        Ok(found) => {
            let owner = Account { uid: found.uid(), gid: found.gid(), groups: Vec::new() };
            Credentials::from(&owner).act(leftover).ok();
        }
        Err(_) => {}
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
