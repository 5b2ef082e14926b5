//! A real terminal, for a command to run on.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::lab::*;

/// The user's side of a terminal that controls a command.
pub(crate) struct Screen {
    master: File,
    device: OwnedFd,
    shown: String,
}

impl Screen {
    #[expect(unsafe_code, reason = "the standard library cannot start a session")]
    pub(crate) fn start(mut command: Command) -> (Self, Child) {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let device = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let screen = Self { master: master.into(), device, shown: String::new() };
        screen.resize(24, 80);

        let stream = || screen.device.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(stream()).stdout(stream()).stderr(stream());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: it makes two system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        (screen, child)
    }

    pub(crate) fn resize(&self, ws_row: u16, ws_col: u16) {
        let size = Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.master, size).unwrap();
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and forgets all that was shown up to there.
    pub(crate) fn expect(&mut self, text: &str) {
        until(&format!("the terminal shows {text:?}"), || {
            let mut chunk = [0; 4096];
            let length = rustix::io::read(&self.master, &mut chunk).unwrap_or(0);
            self.shown += &String::from_utf8_lossy(&chunk[..length]);
            self.shown.contains(text)
        });
        self.shown = self.shown.split_once(text).unwrap().1.to_owned();
    }

    pub(crate) fn echoes(&self) -> bool {
        termios::tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ECHO)
    }
}
