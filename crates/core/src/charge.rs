//! What protects a running task, and the record of reclaims on both sides.

use std::mem;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{AttemptId, JobId, QueuePath, Time};

/// Enough to show what happened, however many tasks an array has.
const VICTIMS_KEPT: usize = 16;
const MOST_TURNS: usize = 64;

/// The guarantee that a task counts against. A task without one is charged to root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub queue: QueuePath,
    pub is_safe: bool,
}

/// The job for which a task was told to stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claimant {
    pub job: JobId,
    /// Whose guarantee was owed.
    pub queue: QueuePath,
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reclaims {
    /// How often one of the job's tasks was told to stop.
    pub suffered: u64,
    pub last_claimant: Option<Claimant>,
    /// How many others' tasks were told to stop for it.
    pub caused: u64,
    pub last_victims: Vec<AttemptId>,
}

impl Reclaims {
    pub(crate) fn is_empty(&self) -> bool {
        self.suffered == 0 && self.caused == 0
    }

    pub(crate) fn note_victim(&mut self, victim: AttemptId) {
        self.caused += 1;
        if self.last_victims.len() == VICTIMS_KEPT {
            self.last_victims.remove(0);
        }
        self.last_victims.push(victim);
    }
}

/// When an attempt came onto its own queue's guarantee, and when it left it, in turns. At all other
/// times it borrowed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cover(SmallVec<[Time; 2]>);

impl Cover {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An attempt's time in pieces, none of them empty, each with whether it was borrowed.
    pub fn spans(&self, started: Time, ended: Time) -> impl Iterator<Item = (Range<Time>, bool)> {
        let ends = self.0.iter().map(move |&at| at.min(ended).max(started)).chain([ended]);
        let spans = ends
            .enumerate()
            .scan(started, |from, (turn, to)| Some((mem::replace(from, to)..to, turn % 2 == 0)));
        spans.filter(|(span, _)| span.start < span.end)
    }

    pub(crate) fn set(&mut self, is_covered: bool, now: Time) {
        if is_covered == (self.0.len() % 2 == 1) {
            return;
        }
        match self.0[..] {
            [.., last] if now <= last => drop(self.0.pop()),
            // The two oldest become one that is as long as both.
            [from, to, next, ..] if self.0.len() == MOST_TURNS => {
                self.0.drain(..2);
                self.0[0] = next - to.since(from);
                self.0.push(now);
            }
            _ => self.0.push(now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cover_keeps_its_total_however_often_it_changes() {
        let mut cover = Cover::default();
        for turn in 0..1000 {
            cover.set(true, Time(10 * turn));
            cover.set(false, Time(10 * turn + 3));
        }
        let borrowed = cover.spans(Time(0), Time(10_000)).filter(|(_, is_borrowed)| *is_borrowed);
        assert_eq!(borrowed.map(|(span, _)| span.end.0 - span.start.0).sum::<u64>(), 7000);
        assert_eq!(cover.0.len(), MOST_TURNS);
    }
}
