//! The client's end of [relays](allot_protocol::relay), for processes on other machines.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::io::{self, Write};

use allot_core::Outcome;
use allot_protocol::Bytes;
use allot_protocol::relay::{
    FromTask, PIECE, Packet, Session, Size, Strand, Terminal, ToTask, WINDOW,
};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin};
use rustix::termios::{self, SpecialCodeIndex};
use signal_hook::consts::{SIGTSTP, SIGWINCH};

use super::terminal::{Keyboard, is_in_background};
use super::{Lines, Streams};
use crate::error::Result;
use crate::ready::Ready;
use crate::render;

#[derive(Default)]
pub(crate) struct Relayed {
    ends: BTreeMap<Strand, End>,
    /// The one process that stands in for this one, if there is such.
    sole: Option<Sole>,
    outbox: Vec<(Strand, Packet<ToTask>)>,
    pub(super) has_begun: bool,
    pub(super) outcome: Option<Outcome>,
    pub(super) was_interrupt_typed: bool,
}

#[derive(Default)]
struct End {
    session: Session<ToTask>,
    /// For output, and for errors.
    lines: [Lines; 2],
}

struct Sole {
    strand: Strand,
    has_terminal: bool,
    keyboard: Option<Keyboard>,
    /// How many more pieces it may be sent. `None` once there is no more input.
    credit: Option<usize>,
    is_signalled: bool,
}

impl Relayed {
    pub(super) fn is_attached(&self) -> bool {
        self.sole.is_some()
    }

    /// A later attempt has called from this machine.
    pub(super) fn step_aside(&mut self) {
        (self.sole, self.outcome) = (None, None);
    }

    pub(super) fn take_packets(&mut self) -> impl Iterator<Item = (Strand, Packet<ToTask>)> {
        for (&strand, end) in &mut self.ends {
            self.outbox.extend(std::iter::from_fn(|| Some((strand, end.session.poll_packet()?))));
        }
        self.outbox.drain(..)
    }

    pub(super) fn receive(
        &mut self,
        strand: Strand,
        packet: Packet<FromTask>,
        streams: &impl Streams,
    ) -> Result<()> {
        let end = match (self.ends.contains_key(&strand), &packet) {
            (true, _) | (_, Packet::Item(0, _)) => self.ends.entry(strand).or_default(),
            // It has ended here, and its keeper has yet to hear so.
            (_, &Packet::Item(number, _)) => {
                self.outbox.push((strand, Packet::Ack(number + 1)));
                return Ok(());
            }
            _ => return Ok(()),
        };
        match end.session.receive(packet) {
            None => {}
            Some(FromTask::Call) => self.answer(strand, streams),
            Some(FromTask::Output { is_error, bytes: Bytes(bytes) }) => streams.around(|| {
                let mut out = render::stream(is_error);
                match streams.is_sole() {
                    true => out.write_all(&bytes)?,
                    false => end.lines[usize::from(is_error)].push(&bytes, &mut out)?,
                }
                out.flush()
            })?,
            Some(FromTask::Consumed) => {
                let sole = self.sole.as_mut().filter(|sole| sole.strand == strand);
                sole.and_then(|sole| sole.credit.as_mut())
                    .into_iter()
                    .for_each(|credit| *credit += 1);
            }
            Some(FromTask::Ended(outcome)) => {
                self.outbox.extend(end.session.poll_packet().map(|ack| (strand, ack)));
                (self.has_begun, self.outcome) = (true, streams.is_sole().then_some(outcome));
                self.sole.take_if(|sole| sole.strand == strand);
                self.ends.remove(&strand).map_or(Ok(()), |end| end.finish(streams))?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, strand: Strand, streams: &impl Streams) {
        // First, since it restores the terminal.
        (self.sole, self.has_begun, self.outcome) = (None, true, None);
        let has_terminal = streams.needs_terminal();
        let has_input = has_terminal || (streams.is_sole() && !is_in_background());
        let terminal =
            termios::tcgetattr(stdin()).ok().filter(|_| has_terminal).map(|settings| Terminal {
                size: size(),
                has_errors: termios::isatty(stderr()),
                erase: settings.special_codes[SpecialCodeIndex::VERASE],
            });
        let credit = has_input.then_some(WINDOW);
        let sole = Sole { strand, has_terminal, keyboard: None, credit, is_signalled: false };
        self.sole = streams.is_sole().then_some(sole);
        self.take_keyboard();
        self.send(strand, ToTask::Open { has_input, terminal });
    }

    fn take_keyboard(&mut self) {
        if let Some(sole) = self.sole.as_mut().filter(|it| it.has_terminal && it.keyboard.is_none())
        {
            sole.keyboard = Keyboard::take();
            // The other terminal does all the processing.
            sole.keyboard.iter_mut().for_each(|keyboard| keyboard.set(false));
        }
    }

    /// A shell tells a running job nothing when it brings it to the foreground.
    pub(super) fn is_waiting_for_keyboard(&self) -> bool {
        self.sole.as_ref().is_some_and(|sole| sole.credit.is_some() && !sole.may_read())
    }

    pub(super) fn source(&self) -> Option<PollFd<'static>> {
        let sole = self.sole.as_ref().filter(|sole| sole.credit > Some(0) && sole.may_read());
        sole.map(|_| PollFd::from_borrowed_fd(stdin(), PollFlags::IN))
    }

    pub(super) fn pump(&mut self, ready: &Ready) {
        self.take_keyboard();
        let Some(sole) = self.sole.as_mut().filter(|it| ready.has(&stdin()) && it.credit > Some(0))
        else {
            return;
        };
        let mut bytes = vec![0; PIECE];
        let item = match rustix::io::read(stdin(), &mut bytes) {
            Err(Errno::INTR | Errno::AGAIN) => return,
            Ok(0) | Err(_) => ToTask::EndOfInput,
            Ok(length) => {
                bytes.truncate(length);
                self.was_interrupt_typed = sole.has_terminal && bytes.last() == Some(&CONTROL_C);
                ToTask::Input(Bytes(bytes))
            }
        };
        sole.credit = sole.credit.filter(|_| item != ToTask::EndOfInput).map(|credit| credit - 1);
        let strand = sole.strand;
        self.send(strand, item);
    }

    /// Returns whether there was a process to take it. There is none while the last is still under way.
    pub(super) fn forward(&mut self, signal: c_int) -> bool {
        let Some(sole) = &mut self.sole else { return false };
        let strand = sole.strand;
        let is_stuck = self.ends.get(&strand).is_some_and(|end| end.session.under_way() > 0);
        match signal {
            SIGWINCH => self.send(strand, ToTask::Resize(size())),
            // As with ssh, the process runs on.
            SIGTSTP => {
                sole.keyboard = None;
                super::suspend();
            }
            _ if std::mem::replace(&mut sole.is_signalled, true) && is_stuck => return false,
            _ => self.send(strand, ToTask::Signal(signal)),
        }
        true
    }

    pub(super) fn finish(&mut self, streams: &impl Streams) -> Result<()> {
        self.sole = None;
        Ok(std::mem::take(&mut self.ends).into_values().try_for_each(|end| end.finish(streams))?)
    }

    fn send(&mut self, strand: Strand, item: ToTask) {
        if let Some(end) = self.ends.get_mut(&strand) {
            end.session.send(item);
        }
    }
}

const CONTROL_C: u8 = 3;

impl Sole {
    fn may_read(&self) -> bool {
        if self.has_terminal { self.keyboard.is_some() } else { !is_in_background() }
    }
}

impl End {
    fn finish(self, streams: &impl Streams) -> io::Result<()> {
        let mut open =
            self.lines.into_iter().zip([false, true]).filter(|(lines, _)| lines.is_within_line());
        open.try_for_each(|(mut lines, is_error)| {
            let mut out = render::stream(is_error);
            streams.around(|| lines.finish(&mut out).and_then(|()| out.flush()))
        })
    }
}

fn size() -> Size {
    let size = termios::tcgetwinsize(stdin()).map_or((0, 0), |it| (it.ws_row, it.ws_col));
    Size { rows: size.0, columns: size.1 }
}
