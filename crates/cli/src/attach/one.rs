//! One process that stands in for this one: it gets these very streams, or a terminal like this.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use allot_core::Outcome;
use allot_protocol::attach::{self, FromKeeper, Handover, ToKeeper};
use allot_protocol::{Channel, ChannelError};
use rustix::event::PollFd;
use rustix::process::Signal;
use signal_hook::consts::{SIGCONT, SIGSTOP, SIGTSTP, SIGWINCH};

use super::terminal::{self, Terminal};
use super::{LOOK_EVERY, Streams};
use crate::error::{Context, Result};
use crate::ready::{Ready, readable};

#[derive(Default)]
pub(crate) struct One {
    /// Its output goes to a file, whatever this process's does.
    is_redirected: bool,
    keeper: Option<Channel>,
    terminal: Option<Terminal>,
    was_interrupt_typed: bool,
    pub(super) has_begun: bool,
    outcome: Option<Outcome>,
}

impl One {
    pub(crate) fn new(is_redirected: bool) -> Self {
        Self { is_redirected, ..Self::default() }
    }

    pub(super) fn is_attached(&self) -> bool {
        self.keeper.is_some()
    }

    fn send(&mut self, signal: c_int) {
        if let Some(keeper) = &mut self.keeper {
            keeper.send(&ToKeeper::Signal(signal));
        }
    }
}

impl Streams for One {
    fn attach(&mut self, keeper: UnixStream) -> Result<()> {
        self.finish()?;
        (self.has_begun, self.outcome) = (true, None);
        let (input, output, error) = (io::stdin(), io::stdout(), io::stderr());
        let mut streams = [input.as_fd(), output.as_fd(), error.as_fd()];
        let null = File::open("/dev/null").in_file("/dev/null")?;
        if self.needs_terminal() {
            self.terminal = Some(Terminal::open().to("open a terminal")?);
        }
        if let Some(terminal) = &self.terminal {
            for stream in streams.iter_mut().filter(|stream| stream.is_terminal()) {
                *stream = terminal.device();
            }
        } else if terminal::is_in_background() {
            // In a session of its own, nothing would keep the task from reading others' keys.
            streams[0] = null.as_fd();
        }
        let is_terminal = self.terminal.is_some();
        // If the keeper has gone, the server will say why.
        attach::hand_over(&keeper, &Handover { streams, is_terminal }).ok();
        keeper.set_nonblocking(true).to("attach a task")?;
        self.keeper = Some(Channel::new(keeper));
        Ok(())
    }

    fn is_sole(&self) -> bool {
        true
    }

    fn needs_terminal(&self) -> bool {
        !self.is_redirected && io::stdin().is_terminal() && io::stdout().is_terminal()
    }

    fn sources(&self) -> Vec<PollFd<'_>> {
        let terminal = self.terminal.iter().flat_map(Terminal::sources);
        self.keeper.iter().map(readable).chain(terminal).collect()
    }

    fn pump(&mut self, ready: &Ready) -> Result<()> {
        if let Some(terminal) = &mut self.terminal {
            terminal.pump(ready)?;
            self.was_interrupt_typed = terminal.was_interrupted;
            if std::mem::take(&mut terminal.was_suspended) {
                // First, since the shell takes the terminal back once a script around this stops.
                terminal.release_keyboard();
                rustix::process::kill_current_process_group(Signal::TSTP).ok();
            }
        }
        while let Some(keeper) = self.keeper.as_mut().filter(|keeper| ready.has(keeper)) {
            match keeper.receive() {
                Ok(Some(FromKeeper::Ended(outcome))) => {
                    self.outcome = Some(outcome);
                    self.finish()?;
                }
                Ok(None) => break,
                Err(ChannelError::Malformed(_)) => {}
                Err(_) => self.finish()?,
            }
        }
        Ok(())
    }

    fn forward(&mut self, signal: c_int) -> bool {
        match (signal, &self.terminal) {
            (SIGWINCH, Some(terminal)) => terminal.copy_size(),
            (SIGTSTP, _) if self.is_attached() => {
                self.terminal.iter_mut().for_each(Terminal::release_keyboard);
                // The kernel drops SIGTSTP for a group that has no shell above it in its session.
                self.send(SIGSTOP);
                super::suspend();
                self.send(SIGCONT);
            }
            _ => self.send(signal),
        }
        self.is_attached()
    }

    fn timeout(&self) -> Option<Duration> {
        // A shell tells a running job nothing when it brings it to the foreground.
        self.terminal.as_ref().filter(|terminal| !terminal.has_keyboard()).map(|_| LOOK_EVERY)
    }

    fn was_interrupt_typed(&self) -> bool {
        self.was_interrupt_typed
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    fn finish(&mut self) -> Result<()> {
        self.keeper = None;
        self.terminal.take().map_or(Ok(()), Terminal::drain)
    }
}
