//! A process's streams, where its keeper cannot be handed the client's own.
//!
//! Packets cross the agent and the server, which keep nothing and may die. Each end numbers what it
//! sends and keeps it until it is acknowledged, so nothing is lost or repeated.

use std::collections::VecDeque;

use allot_core::{AttemptId, Outcome};
use serde::{Deserialize, Serialize};

use crate::Bytes;

/// The most bytes of a stream in one item.
pub const PIECE: usize = 32 << 10;
/// The most items of output, or of input, that are under way.
pub const WINDOW: usize = 16;

/// One process and its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Strand {
    pub attempt: AttemptId,
    pub rank: u32,
    /// For an `exec`.
    pub guest: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packet<T> {
    /// From 0.
    Item(u64, T),
    /// So many items have arrived.
    Ack(u64),
    /// Some may have been lost.
    Resend,
}

/// To a keeper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Cue {
    Packet(Packet<ToTask>),
    /// The way to the client is open again.
    Back,
    /// The way is cut. The process must not be held up meanwhile.
    Away,
    HangUp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromTask {
    /// Always first. The process starts with the answer.
    Call,
    Output {
        is_error: bool,
        bytes: Bytes,
    },
    /// One item of input has gone to the process.
    Consumed,
    /// Always last.
    Ended(Outcome),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToTask {
    Open { has_input: bool, terminal: Option<Terminal> },
    Input(Bytes),
    EndOfInput,
    Resize(Size),
    Signal(i32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terminal {
    pub size: Size,
    /// Otherwise they have a pipe of their own.
    pub has_errors: bool,
    pub erase: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

/// One end of a strand.
#[derive(Debug)]
pub struct Session<T> {
    unacknowledged: VecDeque<T>,
    acknowledged: u64,
    /// How many items have been sent since they were last asked for again.
    sent: u64,
    received: u64,
    owes_ack: bool,
    owes_resend: bool,
}

impl<T> Default for Session<T> {
    fn default() -> Self {
        let (owes_ack, owes_resend) = (false, false);
        let unacknowledged = VecDeque::new();
        Self { unacknowledged, acknowledged: 0, sent: 0, received: 0, owes_ack, owes_resend }
    }
}

impl<T: Clone> Session<T> {
    pub fn send(&mut self, item: T) {
        self.unacknowledged.push_back(item);
    }

    pub fn under_way(&self) -> usize {
        self.unacknowledged.len()
    }

    /// After a break. It has both ends send again what the other may lack.
    pub fn resume(&mut self) {
        (self.sent, self.owes_resend) = (self.acknowledged, true);
    }

    /// Returns an item that is new, and the next in order.
    pub fn receive<U>(&mut self, packet: Packet<U>) -> Option<U> {
        match packet {
            Packet::Item(number, item) => {
                self.owes_ack = true;
                (number == self.received).then(|| self.received += 1)?;
                return Some(item);
            }
            Packet::Ack(count) => {
                while self.acknowledged < count && self.unacknowledged.pop_front().is_some() {
                    self.acknowledged += 1;
                }
                self.sent = self.sent.max(self.acknowledged);
            }
            Packet::Resend => self.sent = self.acknowledged,
        }
        None
    }

    pub fn poll_packet(&mut self) -> Option<Packet<T>> {
        if std::mem::take(&mut self.owes_ack) {
            return Some(Packet::Ack(self.received));
        } else if std::mem::take(&mut self.owes_resend) {
            return Some(Packet::Resend);
        }
        let item = self.unacknowledged.get((self.sent - self.acknowledged) as usize)?.clone();
        self.sent += 1;
        Some(Packet::Item(self.sent - 1, item))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_arrives_once_and_in_order_wherever_the_way_is_cut() {
        for cuts in 0..1u32 << 12 {
            let (mut ends, mut got) = ([(); 2].map(|()| Session::default()), [vec![], vec![]]);
            for turn in 0..16 {
                let (from, is_cut) = (turn % 2, cuts >> turn & 1 == 1);
                (0..2).filter(|_| turn < 12).for_each(|n| ends[from].send(turn - from + n));
                while let Some(packet) = ends[from].poll_packet() {
                    got[from].extend((!is_cut).then(|| ends[1 - from].receive(packet)).flatten());
                }
                if is_cut || turn == 12 {
                    ends[0].resume();
                }
            }
            assert!(got.iter().all(|got| got.iter().copied().eq(0..12)), "{cuts:b}: {got:?}");
            assert!(ends.iter().all(|end| end.under_way() == 0), "{cuts:b}");
        }
    }
}
