//! A process that the keeper starts itself, and the client that is attached to it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use allot_core::{Exit, Outcome, StopCause};
use allot_protocol::attach::{self, FromKeeper, Handover, ToKeeper};
use allot_protocol::keeper::Program;
use allot_protocol::relay::{Cue, FromTask, Packet, ToTask};
use allot_protocol::{Account, Attach, Channel, ChannelError};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitStatus};

use super::relay::Relay;
use super::spawn::{Spawner, is_shortage, not_started};
use crate::sys::{Child, Credentials, Step};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// From a client in one go, so that one that never pauses cannot put off its task's end.
const MOST_MESSAGES: usize = 64;
const LARGEST_MESSAGE: usize = 1 << 10;
/// Those that `run` passes on. A keeper's signals reach even a program that has become root.
const FORWARDED: [Signal; 10] = {
    use Signal as S;
    [S::HUP, S::INT, S::QUIT, S::TERM, S::USR1, S::USR2, S::TSTP, S::STOP, S::CONT, S::WINCH]
};

pub(super) struct Process {
    pub(super) program: Program,
    stage: Stage,
    /// Once it has started.
    pid: Option<Pid>,
    client: Option<Channel>,
    /// In place of a client that hands its streams over.
    relay: Option<Relay>,
    has_hung_up: bool,
    has_terminal: bool,
    was_interrupted: bool,
    is_told: bool,
}

enum Stage {
    /// The client has too many calls waiting, or the machine no thread to spare. It is to be called
    /// again at this time.
    Calling(Instant),
    /// The client has yet to hand over its streams. It may be suspended, so this must not block.
    Attaching,
    /// The machine is out of processes or memory, which must not fail a whole array in a moment.
    Delayed(Option<Handover<OwnedFd>>, Instant),
    Running(Child),
    Over(Outcome),
}

/// The user chose the name, and another user's `run` would take a call of root's for its own
/// keeper's, and drop that one. The outer error is for a call that could not be tried.
fn connect(name: &str, account: Option<&Account>) -> io::Result<io::Result<UnixStream>> {
    let connect = || attach::connect(name, account);
    account.map_or_else(|| Ok(connect()), |account| Credentials::from(account).act(connect))
}

/// Tells a guest's client that the task is over.
pub(super) fn turn_away(guest: &Program) {
    if let Some(Attach::Socket(name)) = &guest.attach
        && let Ok(Ok(client)) = connect(name, guest.account.as_ref())
    {
        Channel::new(client).send(&FromKeeper::Ended(Outcome::Withdrawn(StopCause::Cancelled)));
    }
}

impl Process {
    pub(super) fn begin(program: Program, spawner: &mut Spawner) -> Self {
        let mut process = Self {
            program,
            stage: Stage::Attaching,
            pid: None,
            client: None,
            relay: None,
            has_hung_up: false,
            has_terminal: false,
            was_interrupted: false,
            is_told: false,
        };
        process.call(spawner);
        process
    }

    fn call(&mut self, spawner: &mut Spawner) {
        let name = match &self.program.attach {
            None => return self.start(None, spawner),
            Some(Attach::Relay) => return self.relay = Some(Relay::new(spawner.folder.clone())),
            Some(Attach::Socket(name)) => name,
        };
        match connect(name, self.program.account.as_ref()) {
            Ok(Ok(stream)) => {
                (self.stage, self.client) = (Stage::Attaching, Some(Channel::new(stream)));
            }
            Ok(Err(error)) | Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.stage = Stage::Calling(Instant::now() + RETRY_AFTER);
            }
            Ok(Err(_)) => self.withdraw(StopCause::HungUp),
            Err(error) => self.fail(Step::User, &error),
        }
    }

    fn start(&mut self, mut handover: Option<Handover<OwnedFd>>, spawner: &mut Spawner) {
        self.has_terminal = handover.as_ref().is_some_and(|handover| handover.is_terminal);
        self.stage = match spawner.spawn(&self.program, handover.as_ref()) {
            Ok(child) => {
                self.pid = Some(child.pid);
                Stage::Running(child)
            }
            Err(error) if is_shortage(error) => {
                if self.retry_at().is_none() {
                    super::log(&format_args!("a task is delayed: cannot start a process: {error}"));
                }
                Stage::Delayed(handover.take(), Instant::now() + RETRY_AFTER)
            }
            Err(error) => Stage::Over(not_started(&self.program, (Step::SetUp, error))),
        };
        // Closing a file waits for its file system, which another user can have chosen.
        if handover.is_some() && self.program.account.is_some() {
            std::thread::Builder::new().spawn(|| drop(handover)).ok();
        }
    }

    pub(super) fn retry_at(&self) -> Option<Instant> {
        match self.stage {
            Stage::Calling(due) | Stage::Delayed(_, due) => Some(due),
            _ => None,
        }
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        match &self.stage {
            Stage::Over(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        let client = self.client.iter().map(|client| PollFd::new(client, PollFlags::IN));
        client.chain(self.relay.iter().flat_map(Relay::sources))
    }

    pub(super) fn poll_packet(&mut self) -> Option<Packet<FromTask>> {
        self.relay.as_mut()?.poll_packet()
    }

    /// Whether its client has all that it wrote, or has gone.
    pub(super) fn is_delivered(&self) -> bool {
        self.relay.as_ref().is_none_or(Relay::is_delivered)
    }

    pub(super) fn take_cue(&mut self, cue: Cue, spawner: &mut Spawner) {
        let Some(relay) = &mut self.relay else { return };
        let item = match cue {
            Cue::Packet(packet) => relay.receive(packet),
            Cue::Back => return relay.set_away(false),
            Cue::Away => return relay.set_away(true),
            Cue::HangUp => return (self.relay, self.has_hung_up) = (None, true),
        };
        match (item, &self.stage) {
            (Some(ToTask::Open { has_input, terminal }), Stage::Attaching) => {
                match relay.open(has_input, terminal.as_ref(), self.program.account.as_ref()) {
                    Ok(handover) => self.start(Some(handover), spawner),
                    Err(error) => self.fail(Step::SetUp, &error),
                }
            }
            (Some(ToTask::Signal(number)), _) => self.forward(number),
            _ => {}
        }
    }

    fn fail(&mut self, step: Step, error: &io::Error) {
        let fault = (step, Errno::from_io_error(error).unwrap_or(Errno::PERM));
        self.stage = Stage::Over(not_started(&self.program, fault));
    }

    pub(super) fn has_hung_up(&self) -> bool {
        self.has_hung_up
    }

    /// Starts it if it now can be, and acts on what the client has sent.
    pub(super) fn listen(&mut self, spawner: &mut Spawner) {
        match (&mut self.stage, &self.client) {
            (Stage::Calling(due), _) if *due <= Instant::now() => return self.call(spawner),
            (Stage::Attaching, Some(client)) => match attach::take_over(client) {
                Ok(handover) => self.start(Some(handover), spawner),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(_) => self.withdraw(StopCause::HungUp),
            },
            (Stage::Delayed(handover, due), _) if *due <= Instant::now() => {
                let handover = handover.take();
                self.start(handover, spawner);
            }
            _ => {}
        }
        self.hear_client();
    }

    fn hear_client(&mut self) {
        for _ in 0..MOST_MESSAGES {
            let Some(client) = &mut self.client else { return };
            match client.receive_within(LARGEST_MESSAGE) {
                Ok(Some(ToKeeper::Signal(number))) => self.forward(number),
                Ok(None) => return,
                Err(ChannelError::Malformed(_)) => {}
                Err(_) => (self.client, self.has_hung_up) = (None, true),
            }
        }
    }

    fn forward(&mut self, number: i32) {
        let Some(signal) = FORWARDED.into_iter().find(|it| it.as_raw() == number) else { return };
        if [Signal::INT, Signal::TERM, Signal::QUIT].contains(&signal) {
            self.was_interrupted = true;
            self.withdraw(StopCause::Interrupted);
        }
        self.signal(signal);
    }

    pub(super) fn reaped(&mut self, pid: Pid, status: WaitStatus) {
        if !matches!(&self.stage, Stage::Running(child) if child.pid == pid) {
            return;
        }
        let exit = match status.terminating_signal() {
            Some(signal) => Exit::Signal(signal as u8),
            None => Exit::Code(status.exit_status().unwrap_or_default() as u8),
        };
        // A client that goes takes the task's pipes or terminal along, which may be what killed it.
        self.hear_client();
        // A terminal's own signals reach it without passing through the keeper.
        let by_terminal = |signal: Signal| {
            self.has_terminal && exit.code() == Exit::Signal(signal.as_raw() as u8).code()
        };
        let stopped = match exit {
            Exit::Code(0) => None,
            _ if self.has_hung_up || by_terminal(Signal::HUP) => Some(StopCause::HungUp),
            _ if self.was_interrupted || by_terminal(Signal::INT) => Some(StopCause::Interrupted),
            _ => None,
        };
        let over = Stage::Over(Outcome::Ran { exit, stopped });
        if let Stage::Running(child) = std::mem::replace(&mut self.stage, over)
            && let Some(fault) = child.reaped()
        {
            self.stage = Stage::Over(not_started(&self.program, fault));
        }
    }

    /// Calls it off, if it has not started.
    pub(super) fn withdraw(&mut self, cause: StopCause) {
        if matches!(self.stage, Stage::Calling(_) | Stage::Attaching | Stage::Delayed(..)) {
            self.stage = Stage::Over(Outcome::Withdrawn(cause));
        }
    }

    pub(super) fn hang_up_terminal(&self) {
        if self.has_terminal {
            self.signal(Signal::HUP);
        }
    }

    /// Sees off a guest that has ended, and stops one whose client has gone.
    pub(super) fn is_still_guest(&mut self) -> bool {
        if let Some(outcome) = self.outcome().cloned() {
            self.tell(&outcome);
        } else if std::mem::take(&mut self.has_hung_up) {
            self.withdraw(StopCause::HungUp);
            self.signal(Signal::HUP);
            self.signal(Signal::TERM);
            self.signal(Signal::CONT);
        }
        self.outcome().is_none() || !self.is_delivered()
    }

    /// Only the first time counts.
    pub(super) fn tell(&mut self, outcome: &Outcome) {
        if std::mem::replace(&mut self.is_told, true) {
            return;
        }
        self.relay.iter_mut().for_each(|relay| relay.close(outcome.clone()));
        if let Some(client) = &mut self.client {
            client.send(&FromKeeper::Ended(outcome.clone()));
        }
    }

    /// Its group may outlive it.
    pub(super) fn has_in_group(&self, other: Pid) -> bool {
        let group = rustix::process::getpgid(Some(other)).ok();
        self.pid.is_some_and(|own| own == other || Some(own) == group)
    }

    /// Signals its process group, as a terminal would.
    fn signal(&self, signal: Signal) {
        if let Stage::Running(child) = &self.stage {
            // It has no group of its own for its first moments.
            rustix::process::kill_process_group(child.pid, signal)
                .or_else(|_| rustix::process::kill_process(child.pid, signal))
                .ok();
        }
    }
}
