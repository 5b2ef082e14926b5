//! What a keeper's child does between its birth and its program.
//!
//! It may share the keeper's memory meanwhile, while the keeper runs on. So it only reads a
//! [`Plan`] that was laid out beforehand, and makes system calls: it must not allocate, panic or
//! touch `errno`. `rustix` calls the kernel directly, and allocates nothing when given C strings.

use std::cell::Cell;
use std::ffi::{CStr, CString, NulError, c_char};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::{iter, ptr};

use allot_protocol::Limit;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pipe::PipeFlags;
use rustix::process::{Pid, Rlimit, Signal};

use super::{Credentials, start};

const STACK_SIZE: usize = 64 << 10;
const SHELL: &CStr = c"/bin/sh";
pub(super) const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// The kernel's `clone_args`.
#[derive(Default)]
#[repr(C)]
pub(super) struct CloneArgs {
    pub(super) flags: u64,
    pub(super) pidfd_and_tids: [u64; 3],
    pub(super) exit_signal: u64,
    pub(super) stack: u64,
    pub(super) stack_size: u64,
    pub(super) tls_and_set_tid: [u64; 3],
    pub(super) cgroup: u64,
}

pub(crate) struct Plan {
    /// The cgroups that it cannot be born in.
    pub(crate) entries: Vec<Entry>,
    /// Landlock's.
    pub(crate) ruleset: Option<RawFd>,
    /// The parent that it dies with. `None` makes it the keeper's sibling, and free of it.
    pub(crate) keeper: Option<Pid>,
    /// Whom it becomes, before it touches any path of theirs.
    pub(crate) credentials: Option<Credentials>,
    pub(crate) nice: i32,
    pub(crate) umask: Mode,
    pub(crate) limits: Vec<Limit>,
    pub(crate) folder: CString,
    pub(crate) streams: Streams,
    /// Where the program may be, in the order of `PATH`.
    pub(crate) places: Vec<CString>,
    pub(crate) words: Words,
    pub(crate) variables: Words,
    /// Set by [`Child::start`].
    pub(crate) reporter: RawFd,
}

/// An open file that moves its writer into a cgroup.
pub(crate) struct Entry {
    pub(crate) file: RawFd,
    /// Otherwise, being the keeper's descendant is enough.
    pub(crate) is_needed: bool,
}

pub(crate) struct Streams {
    /// They need to be open only until [`Child::start`] returns.
    pub(crate) standard: [RawFd; 3],
    pub(crate) is_terminal: bool,
    /// In place of the last two of `standard`.
    pub(crate) output: Option<Output>,
    pub(crate) error: Option<Output>,
}

pub(crate) struct Output {
    pub(crate) path: CString,
    /// It is in allot's own folder, and not a file that the user named.
    pub(crate) is_log: bool,
}

/// A list for `execve`.
pub(crate) struct Words {
    /// A spare place, then one for each of `_strings`, then null.
    pointers: Vec<Cell<*const c_char>>,
    _strings: Vec<CString>,
}

impl Words {
    pub(crate) fn new(words: impl Iterator<Item = impl Into<Vec<u8>>>) -> Result<Self, NulError> {
        let strings = words.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let all = iter::once(SHELL.as_ptr()).chain(strings.iter().map(|string| string.as_ptr()));
        Ok(Self { pointers: all.chain([ptr::null()]).map(Cell::new).collect(), _strings: strings })
    }

    fn list(&self, from: usize) -> *const *const c_char {
        self.pointers.as_ptr().wrapping_add(from).cast()
    }
}

/// Where a child gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    SetUp,
    User,
    Folder,
    Output,
    Error,
    Program,
}

pub(crate) type Fault = (Step, Errno);

pub(crate) struct Child {
    pub(crate) pid: Pid,
    report: OwnedFd,
    /// Freed only by [`reaped`](Self::reaped), since the child may be using them until then.
    memory: (*mut Plan, *mut [MaybeUninit<u128>]),
}

impl Child {
    pub(crate) fn start(mut plan: Plan, cgroup: Option<BorrowedFd<'_>>) -> Result<Self, Errno> {
        let (report, reporter) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        plan.reporter = reporter.as_raw_fd();
        let flags = if plan.keeper.is_some() { 0 } else { libc::CLONE_PARENT as u64 };
        let stack = Box::new_uninit_slice(STACK_SIZE / size_of::<u128>());
        let memory = (Box::into_raw(Box::new(plan)), Box::into_raw(stack));
        // SAFETY: nothing touches the memory while there is a child, and on failure there is none.
        unsafe {
            match start::start(memory.0, memory.1, cgroup, flags) {
                Ok(pid) => Ok(Self { pid, report, memory }),
                Err(error) => {
                    drop((Box::from_raw(memory.0), Box::from_raw(memory.1)));
                    Err(error)
                }
            }
        }
    }

    /// Call it when `wait` has returned this child. Says why, if it never reached its program.
    pub(crate) fn reaped(self) -> Option<Fault> {
        let mut report = [0; 3];
        let length = rustix::io::read(&self.report, &mut report).ok()?;
        if length == 0 || rustix::process::test_kill_process(self.pid).is_err() {
            // SAFETY: the child has exited, or `execve` has closed its pipe, which comes after it
            // has left this memory. These are the only pointers.
            drop(unsafe { (Box::from_raw(self.memory.0), Box::from_raw(self.memory.1)) });
        }
        if length < report.len() {
            return None;
        }
        let steps =
            [Step::SetUp, Step::User, Step::Folder, Step::Output, Step::Error, Step::Program];
        let step = steps.into_iter().find(|&step| step as u8 == report[0])?;
        Some((step, Errno::from_raw_os_error(u16::from_le_bytes([report[1], report[2]]).into())))
    }
}

impl Plan {
    /// Runs in the child. Returns an exit code, and only on failure.
    pub(super) fn carry_out(&self) -> u8 {
        let (step, error) = self.prepare().err().unwrap_or_else(|| (Step::Program, self.execute()));
        let [low, high] = (error.raw_os_error() as u16).to_le_bytes();
        rustix::io::write(borrow(self.reporter), &[step as u8, low, high]).ok();
        1
    }

    fn prepare(&self) -> Result<(), Fault> {
        let at = |step| move |error| (step, error);
        self.set_up().map_err(at(Step::SetUp))?;
        let log = self.credentials.as_ref().map_or(Ok(None), |user| self.become_user(user))?;
        rustix::process::umask(self.umask);
        rustix::process::chdir(&*self.folder).map_err(at(Step::Folder))?;
        let [input, ..] = self.streams.standard;
        if self.streams.is_terminal {
            rustix::process::ioctl_tiocsctty(borrow(input)).map_err(at(Step::SetUp))?;
        }
        // First, so that a file named /dev/stdout is the client's.
        redirect(self.streams.standard.map(borrow)).map_err(at(Step::SetUp))?;
        if let Some(output) = &self.streams.output {
            let output = log.map_or_else(|| output.open(), Ok).map_err(at(Step::Output))?;
            let error = self.streams.error.as_ref().map_or(Ok(output), Output::open);
            let streams = [input, output, error.map_err(at(Step::Error))?];
            redirect(streams.map(borrow)).map_err(at(Step::SetUp))?;
        }
        // Without privilege this can only make it nicer.
        rustix::process::setpriority_process(None, self.nice).ok();
        self.limits.iter().for_each(apply);
        if self.credentials.is_none() {
            self.restrict().map_err(at(Step::SetUp))?;
        }
        Ok(())
    }

    /// First does what needs root's rights. Returns allot's own log, if that is its output.
    fn become_user(&self, user: &Credentials) -> Result<Option<RawFd>, Fault> {
        let at = |step| move |error| (step, error);
        let log = self.streams.output.as_ref().filter(|output| output.is_log);
        let log = log.map(|log| log.open_for(user)).transpose().map_err(at(Step::Output))?;
        // The server has checked that the submitter had as much.
        rustix::process::setpriority_process(None, self.nice).ok();
        self.limits.iter().for_each(|&Limit(kind, _, most)| apply(&Limit(kind, most, most)));
        self.restrict().map_err(at(Step::SetUp))?;
        user.assume().map_err(at(Step::User))?;
        // The kernel forgets it at a change of user.
        self.die_with_keeper().map_err(at(Step::SetUp))?;
        Ok(log)
    }

    /// With privilege, Landlock can be entered without breaking setuid programs.
    fn restrict(&self) -> Result<(), Errno> {
        let Some(ruleset) = self.ruleset.map(borrow) else { return Ok(()) };
        if self.credentials.is_some() && start::restrict_self(ruleset).is_ok() {
            return Ok(());
        }
        rustix::thread::set_no_new_privs(true)?;
        start::restrict_self(ruleset)
    }

    /// Without its keeper, a task would hold its devices unseen.
    fn die_with_keeper(&self) -> Result<(), Errno> {
        if self.keeper.is_some() {
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if rustix::process::getppid() != self.keeper {
                return Err(Errno::SRCH);
            }
        }
        Ok(())
    }

    fn set_up(&self) -> Result<(), Errno> {
        self.die_with_keeper()?;
        for &Entry { file, is_needed } in &self.entries {
            match rustix::io::write(borrow(file), b"0") {
                Err(error) if is_needed => return Err(error),
                _ => {}
            }
        }
        rustix::process::setsid()?;
        // SAFETY: zeros are the empty set, and the call cannot fail, so `errno` is left alone.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
        Ok(())
    }

    /// By the rules of `execvp`.
    fn execute(&self) -> Errno {
        let (words, variables) = (&self.words, self.variables.list(1));
        let mut worst = Errno::NOENT;
        for place in &self.places {
            // SAFETY: the lists are as `Words::new` made them, but for the place of the first word.
            match (unsafe { start::execute(place, words.list(1), variables) }, &words.pointers[..])
            {
                (Errno::NOEXEC, [_, first, _, ..]) => {
                    first.set(place.as_ptr());
                    // SAFETY: as above.
                    return unsafe { start::execute(SHELL, words.list(0), variables) };
                }
                (Errno::ACCESS, _) => worst = Errno::ACCESS,
                (
                    Errno::NOENT | Errno::NOTDIR | Errno::STALE | Errno::NODEV | Errno::TIMEDOUT,
                    _,
                ) => {}
                (error, _) => return error,
            }
        }
        worst
    }
}

impl Output {
    /// Appends, so that a retry keeps the evidence and tasks can share a file.
    fn open(&self) -> Result<RawFd, Errno> {
        self.open_with(OFlags::CREATE)
    }

    fn open_with(&self, flags: OFlags) -> Result<RawFd, Errno> {
        let mode = Mode::from_raw_mode(if self.is_log { 0o600 } else { 0o666 });
        let append = || open(&self.path, OFlags::APPEND | flags, mode);
        append().or_else(|error| match error {
            Errno::NOENT => self.make_folders().and_then(|()| append()),
            _ => Err(error),
        })
    }

    /// The log is given to the user, whose programs may open it again as `/dev/stdout`.
    fn open_for(&self, user: &Credentials) -> Result<RawFd, Errno> {
        rustix::process::umask(Mode::empty());
        let is_users = |found: rustix::fs::Stat| found.st_uid == user.uid.as_raw();
        if rustix::fs::lstat(&*self.path).is_ok_and(is_users) {
            let log = self.open_with(OFlags::NOFOLLOW)?;
            return is_users(rustix::fs::fstat(borrow(log))?).then_some(log).ok_or(Errno::PERM);
        }
        // Only a new file is given away. Whoever owns one that is here may still have a way to it.
        rustix::fs::unlink(&*self.path).ok();
        let log = self.open_with(OFlags::CREATE | OFlags::EXCL)?;
        rustix::fs::fchown(borrow(log), Some(user.uid), Some(user.gid)).map(|()| log)
    }

    fn make_folders(&self) -> Result<(), Errno> {
        let mode = Mode::from_raw_mode(if self.is_log { 0o755 } else { 0o777 });
        let mut folder = [0; libc::PATH_MAX as usize];
        for (position, &byte) in self.path.to_bytes().iter().enumerate().take(folder.len() - 1) {
            if let Some(path) = CStr::from_bytes_until_nul(&folder).ok().filter(|_| byte == b'/')
                && rustix::fs::access(path, rustix::fs::Access::EXISTS).is_err()
                && position > 0
            {
                rustix::fs::mkdir(path, mode)
                    .or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
            }
            folder[position] = byte;
        }
        Ok(())
    }
}

/// For writing. It is left for `execve` to close: closing goes through the C library.
fn open(path: &CStr, flags: OFlags, mode: Mode) -> Result<RawFd, Errno> {
    let flags = flags | OFlags::WRONLY | OFlags::CLOEXEC | OFlags::NOCTTY;
    rustix::fs::open(path, flags, mode).map(IntoRawFd::into_raw_fd)
}

fn borrow(descriptor: RawFd) -> BorrowedFd<'static> {
    // SAFETY: the child has its own copy of each descriptor, and closes none.
    unsafe { BorrowedFd::borrow_raw(descriptor) }
}

fn redirect([input, output, error]: [impl AsFd; 3]) -> Result<(), Errno> {
    rustix::stdio::dup2_stdin(input)?;
    rustix::stdio::dup2_stdout(output)?;
    rustix::stdio::dup2_stderr(error)
}

/// Where the submitter's limit is above the keeper's, the keeper's is the best there is.
fn apply(&Limit(kind, current, maximum): &Limit) {
    if rustix::process::setrlimit(kind.into(), Rlimit { current, maximum }).is_err() {
        let maximum = rustix::process::getrlimit(kind.into()).maximum;
        let current = current.into_iter().chain(maximum).min();
        rustix::process::setrlimit(kind.into(), Rlimit { current, maximum }).ok();
    }
}
