//! The keeper's end of a [relay](allot_protocol::relay): a process's pipes, or its terminal.

mod spool;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use allot_core::Outcome;
use allot_protocol::attach::Handover;
use allot_protocol::relay::{FromTask, PIECE, Packet, Session, Size, Terminal, ToTask, WINDOW};
use allot_protocol::{Account, Bytes};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::Uid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, SpecialCodeIndex, Winsize};

use self::spool::Spool;

/// Of each stream, once the process has ended. Its children may write on for ever.
const LAST_PIECES: usize = 64;

pub(super) struct Relay {
    session: Session<FromTask>,
    /// Each with whether it is for errors.
    outputs: Vec<(OwnedFd, bool)>,
    input: Option<OwnedFd>,
    /// What the process has yet to take. `None` is the end.
    unread: VecDeque<Option<Vec<u8>>>,
    /// Kept open, so that the other side stays usable whatever the process closes.
    terminal: Option<OwnedFd>,
    spool: Spool,
    is_away: bool,
    /// To follow what is in the spool.
    end: Option<Outcome>,
}

impl Relay {
    /// Output that has to wait does so in `folder`.
    pub(super) fn new(folder: PathBuf) -> Self {
        let mut session = Session::default();
        session.send(FromTask::Call);
        let (outputs, input, unread, terminal, end) = Default::default();
        let spool = Spool::new(folder);
        Self { session, outputs, input, unread, terminal, spool, is_away: false, end }
    }

    pub(super) fn set_away(&mut self, is_away: bool) {
        self.is_away = is_away;
        if !is_away {
            self.session.resume();
        }
    }

    /// Returns what is not about the streams.
    pub(super) fn receive(&mut self, packet: Packet<ToTask>) -> Option<ToTask> {
        match self.session.receive(packet)? {
            // A client that keeps to its window never gets this far.
            ToTask::Input(_) | ToTask::EndOfInput if self.unread.len() > 2 * WINDOW => {}
            ToTask::Input(Bytes(bytes)) => self.unread.push_back(Some(bytes)),
            ToTask::EndOfInput => self.unread.push_back(None),
            ToTask::Resize(size) => self.resize(size),
            other => return Some(other),
        }
        None
    }

    /// Makes the process's streams. They are its user's, whose programs may open them again.
    pub(super) fn open(
        &mut self,
        has_input: bool,
        terminal: Option<&Terminal>,
        account: Option<&Account>,
    ) -> io::Result<Handover<OwnedFd>> {
        let own = |stream: &OwnedFd| {
            account
                .map_or(Ok(()), |it| rustix::fs::fchown(stream, Some(Uid::from_raw(it.uid)), None))
        };
        let pipe = || pipe_with(PipeFlags::CLOEXEC).and_then(|ends| own(&ends.0).map(|()| ends));
        let (input, output) = match terminal {
            Some(terminal) => {
                let device = self.open_terminal(terminal)?;
                own(&device)?;
                (device.try_clone()?, device)
            }
            None => {
                let ((input, feed), (drain, output)) = (pipe()?, pipe()?);
                self.outputs.push((drain, false));
                self.input = has_input.then_some(feed);
                (if has_input { input } else { File::open("/dev/null")?.into() }, output)
            }
        };
        let error = if terminal.is_some_and(|terminal| terminal.has_errors) {
            output.try_clone()?
        } else {
            let (drain, error) = pipe()?;
            self.outputs.push((drain, true));
            error
        };
        let mut ends = self.outputs.iter().map(|(end, _)| end).chain(&self.input);
        ends.try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        Ok(Handover { streams: [input, output, error], is_terminal: terminal.is_some() })
    }

    fn open_terminal(&mut self, &Terminal { size, erase, .. }: &Terminal) -> io::Result<OwnedFd> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let device = pty::ioctl_tiocgptpeer(&master, flags)?;
        let mut settings = termios::tcgetattr(&device)?;
        settings.special_codes[SpecialCodeIndex::VERASE] = erase;
        settings.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&device, OptionalActions::Now, &settings)?;
        (self.input, self.terminal) = (Some(master.try_clone()?), Some(device.try_clone()?));
        self.outputs.push((master, false));
        self.resize(size);
        Ok(device)
    }

    fn resize(&self, Size { rows, columns }: Size) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        self.terminal.iter().for_each(|device| _ = termios::tcsetwinsize(device, size));
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        let outputs = self.outputs.iter().filter(|_| self.has_room() || self.is_away);
        let input = self.input.iter().filter(|_| !self.unread.is_empty());
        let outputs = outputs.map(|(end, _)| PollFd::new(end, PollFlags::IN));
        outputs.chain(input.map(|end| PollFd::new(end, PollFlags::OUT)))
    }

    /// Moves what can be moved, and returns the next packet for the client.
    pub(super) fn poll_packet(&mut self) -> Option<Packet<FromTask>> {
        self.session.poll_packet().or_else(|| {
            self.feed();
            while self.session.under_way() < WINDOW
                && let Some(item) = self.spool.pop()
            {
                self.session.send(item);
            }
            if self.has_room() || self.is_away {
                self.drain();
            }
            if let Some(outcome) = self.end.take_if(|_| self.spool.is_empty()) {
                self.session.send(FromTask::Ended(outcome));
            }
            self.session.poll_packet()
        })
    }

    pub(super) fn close(&mut self, outcome: Outcome) {
        (0..LAST_PIECES).all(|_| self.drain());
        (self.outputs, self.input, self.terminal) = Default::default();
        self.end = Some(outcome);
    }

    /// Whether the client has everything.
    pub(super) fn is_delivered(&self) -> bool {
        self.end.is_none() && self.session.under_way() == 0
    }

    fn has_room(&self) -> bool {
        self.session.under_way() < WINDOW && self.spool.is_empty()
    }

    /// Returns whether there was anything.
    fn drain(&mut self) -> bool {
        let (mut buffer, mut pieces) = ([0; PIECE], Vec::new());
        self.outputs.retain(|&(ref end, is_error)| match rustix::io::read(end, &mut buffer) {
            Ok(length @ 1..) => {
                pieces.push((is_error, buffer[..length].to_vec()));
                true
            }
            other => matches!(other, Err(Errno::AGAIN | Errno::INTR)),
        });
        let has_any = !pieces.is_empty();
        for (is_error, bytes) in pieces {
            let item = FromTask::Output { is_error, bytes: Bytes(bytes) };
            if self.spool.is_empty() && (self.has_room() || !self.is_away) {
                self.session.send(item);
            } else if !self.spool.push(item) {
                // With the disk full, the process has to wait after all.
                self.is_away = false;
            }
        }
        has_any
    }

    fn feed(&mut self) {
        while let Some(next) = self.unread.front_mut() {
            match (next, &self.input) {
                (Some(bytes), Some(input)) => match rustix::io::write(input, bytes) {
                    Ok(written) if written < bytes.len() => return drop(bytes.drain(..written)),
                    Ok(_) => self.session.send(FromTask::Consumed),
                    Err(Errno::AGAIN | Errno::INTR) => return,
                    Err(_) => self.input = None,
                },
                _ => self.input = None,
            }
            self.unread.pop_front();
        }
    }
}
