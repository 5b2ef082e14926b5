//! The queues that owe a task but have found no way to start it, and when they look again.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use crate::queues::BranchId;

/// How many of those that rest until their turn are woken at a time.
pub(super) const IN_A_TURN: usize = 16;

/// How long a queue rests, the shortest first. Any rest ends when the queue itself changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Until {
    /// It lacked room, or was short of an ancestor's limit.
    Events,
    /// Its limit is held for a job ahead. That ends if other queues take the job's place, which is
    /// rare, while every busy queue with a limit may be in this state.
    Turn,
    Changed,
}

#[derive(Debug, Default)]
pub(super) struct Resting {
    until_events: Vec<BranchId>,
    until_turn: BTreeSet<BranchId>,
    last_turn: Option<BranchId>,
}

impl Resting {
    pub(super) fn add(&mut self, queue: BranchId, rest: Until) {
        match rest {
            Until::Events => self.until_events.push(queue),
            Until::Turn => _ = self.until_turn.insert(queue),
            Until::Changed => {}
        }
    }

    pub(super) fn lacks_room(&self) -> bool {
        !self.until_events.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.until_events.is_empty() && self.until_turn.is_empty()
    }

    pub(super) fn takes_turns(&self) -> bool {
        self.until_turn.len() > IN_A_TURN
    }

    pub(super) fn wake(&mut self, in_turn: usize, mut wake: impl FnMut(BranchId)) {
        self.until_events.drain(..).for_each(&mut wake);
        for _ in 0..in_turn {
            let later =
                self.until_turn.range((self.last_turn.map_or(Unbounded, Excluded), Unbounded));
            let Some(&queue) = later.chain(&self.until_turn).next() else { return };
            self.until_turn.remove(&queue);
            self.last_turn = Some(queue);
            wake(queue);
        }
    }
}
