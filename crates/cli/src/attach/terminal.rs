//! A pseudo-terminal for a task, mirrored on the user's own.
//!
//! A terminal can control only one session, so the task cannot simply be handed the user's.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

use crate::error::{Context, Result};
use crate::ready::Ready;

const RETURNS_CARRIAGE: OutputModes = OutputModes::OPOST.union(OutputModes::ONLCR);

pub(super) struct Terminal {
    master: OwnedFd,
    /// Kept open, so that `master` stays usable whatever the task closes.
    device: OwnedFd,
    /// While this process has the user's keyboard.
    keyboard: Option<Keyboard>,
    /// Keys that the task's terminal has had no room for.
    typed: Vec<u8>,
    /// The last key typed was Ctrl-C.
    pub(super) was_interrupted: bool,
    /// A Ctrl-Z was typed that is for the user's shell.
    pub(super) was_suspended: bool,
}

/// The user's terminal in raw mode. Dropping it restores the settings.
pub(crate) struct Keyboard {
    settings: Termios,
    /// Output is still processed, so that other programs' lines do not turn into stairs.
    returns_carriage: bool,
    /// A second `run` on this terminal would take raw mode for the state to restore.
    _lock: Option<File>,
}

/// Whether standard input is a terminal that the shell has given to another job.
pub(super) fn is_in_background() -> bool {
    nix::unistd::tcgetpgrp(stdin()).is_ok_and(|group| group != nix::unistd::getpgrp())
}

impl Keyboard {
    /// `None` if another job or another `run` has it.
    pub(crate) fn take() -> Option<Self> {
        let flags = OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let lock = rustix::fs::open("/proc/self/fd/0", flags, Mode::empty()).map(File::from).ok();
        // `/dev/tty` is one file for all terminals, so its lock would say nothing.
        let is_own =
            |file: &File| file.metadata().is_ok_and(|f| f.rdev() != rustix::fs::makedev(5, 0));
        let lock = lock.filter(is_own);
        let is_taken =
            matches!(lock.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock)));
        let settings =
            termios::tcgetattr(stdin()).ok().filter(|_| !is_taken && !is_in_background())?;
        let mut keyboard = Self { settings, returns_carriage: false, _lock: lock };
        keyboard.set(true);
        Some(keyboard)
    }

    pub(super) fn set(&mut self, task_returns_carriage: bool) {
        let mut raw = self.settings.clone();
        raw.make_raw();
        self.returns_carriage = self.would_return_carriage(task_returns_carriage);
        raw.output_modes.set(OutputModes::OPOST, self.returns_carriage);
        termios::tcsetattr(stdin(), OptionalActions::Drain, &raw).ok();
    }

    fn would_return_carriage(&self, task_does: bool) -> bool {
        task_does && self.settings.output_modes.contains(RETURNS_CARRIAGE)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        termios::tcsetattr(stdin(), OptionalActions::Drain, &self.settings).ok();
    }
}

impl Terminal {
    /// If the user's keyboard is not to be had yet, a later [`pump`](Self::pump) takes it.
    pub(super) fn open() -> io::Result<Self> {
        let keyboard = Keyboard::take();
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let device = pty::ioctl_tiocgptpeer(&master, flags)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        if let Some(keyboard) = &keyboard {
            termios::tcsetattr(&device, OptionalActions::Now, &keyboard.settings)?;
        }
        let terminal = Self {
            master,
            device,
            keyboard,
            typed: Vec::new(),
            was_interrupted: false,
            was_suspended: false,
        };
        terminal.copy_size();
        Ok(terminal)
    }

    pub(super) fn device(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }

    /// The kernel then sends the task SIGWINCH.
    pub(super) fn copy_size(&self) {
        termios::tcgetwinsize(stdin())
            .and_then(|size| termios::tcsetwinsize(&self.master, size))
            .ok();
    }

    pub(super) fn has_keyboard(&self) -> bool {
        self.keyboard.is_some()
    }

    /// Until a [`pump`](Self::pump) finds this process in the foreground.
    pub(super) fn release_keyboard(&mut self) {
        self.keyboard = None;
    }

    pub(super) fn sources(&self) -> Vec<PollFd<'_>> {
        if !self.typed.is_empty() {
            return vec![PollFd::new(&self.master, PollFlags::IN | PollFlags::OUT)];
        }
        let keys = self.has_keyboard().then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN));
        keys.into_iter().chain([PollFd::new(&self.master, PollFlags::IN)]).collect()
    }

    pub(super) fn pump(&mut self, ready: &Ready) -> Result<()> {
        if !self.has_keyboard() {
            self.keyboard = Keyboard::take();
            self.copy_size();
        } else if ready.has(&stdin()) {
            let mut keys = [0; 4096];
            match rustix::io::read(stdin(), &mut keys) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof).to("read the terminal"),
                Ok(length) => self.press(&keys[..length]),
                Err(Errno::INTR | Errno::AGAIN) => {}
                Err(error) => return Err(error).to("read the terminal"),
            }
        }
        if !self.typed.is_empty() {
            let written = rustix::io::write(&self.master, &self.typed).unwrap_or(0);
            self.typed.drain(..written);
        }
        if ready.has(&self.master) {
            self.show_some()?;
        }
        Ok(())
    }

    pub(super) fn drain(mut self) -> Result<()> {
        while self.show_some()? {}
        Ok(())
    }

    fn press(&mut self, keys: &[u8]) {
        let settings = termios::tcgetattr(&self.master).ok();
        let settings = settings.filter(|settings| settings.local_modes.contains(LocalModes::ISIG));
        let is =
            |key| settings.as_ref().is_some_and(|s| keys.last() == Some(&s.special_codes[key]));
        self.was_interrupted = is(SpecialCodeIndex::VINTR);
        self.was_suspended = is(SpecialCodeIndex::VSUSP) && self.is_ours_to_suspend() == Some(true);
        self.typed.extend(keys);
    }

    /// The kernel drops a Ctrl-Z that has no shell above it in its session. So where it would stop
    /// the task's first process, it goes to the user's shell instead, if there is one.
    fn is_ours_to_suspend(&self) -> Option<bool> {
        let leader = nix::sys::termios::tcgetsid(&self.master).ok()?;
        let status = fs::read_to_string(format!("/proc/{leader}/status")).ok()?;
        let masks = ["SigIgn:", "SigCgt:"].map(|name| {
            let mask = status.lines().find_map(|line| line.strip_prefix(name))?;
            u128::from_str_radix(mask.trim(), 16).ok()
        });
        Some(
            (masks[0]? | masks[1]?) & (1 << (Signal::TSTP.as_raw() - 1)) == 0
                && nix::unistd::tcgetpgrp(&self.master).ok()? == leader
                && super::can_be_resumed(),
        )
    }

    /// Returns whether there was anything.
    fn show_some(&mut self) -> Result<bool> {
        let mut output = [0; 16 << 10];
        let length = rustix::io::read(&self.master, &mut output).unwrap_or(0);
        let mut output = output[..length].to_vec();
        if let (Some(keyboard), Ok(task)) = (&mut self.keyboard, termios::tcgetattr(&self.master)) {
            let task_does = task.output_modes.contains(RETURNS_CARRIAGE);
            if keyboard.would_return_carriage(task_does) != keyboard.returns_carriage {
                keyboard.set(task_does);
            }
        }
        if termios::tcgetattr(stdin())
            .is_ok_and(|user| user.output_modes.contains(RETURNS_CARRIAGE))
        {
            let mut following = output.clone().into_iter().skip(1);
            output.retain(|&byte| (following.next(), byte) != (Some(b'\n'), b'\r'));
        }
        let mut stdout = io::stdout().lock();
        stdout.write_all(&output)?;
        stdout.flush()?;
        Ok(length > 0)
    }
}
