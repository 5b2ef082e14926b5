//! When an attempt ends and how, in place of the keeper that would see to it.

use std::time::Duration;

use allot_core::{Amounts, Exit, Outcome, StopCause, Time};

const SIGKILL: u8 = 9;

/// What a task brings to its next attempt.
#[derive(Clone, Copy)]
pub(super) struct Past {
    pub(super) waited: Duration,
    waits_since: Time,
    /// The work in its last checkpoint.
    saved: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Finished,
    TimeLimit,
    /// With when it was told.
    Reclaimed(Time),
}

pub(super) struct Attempt {
    /// With the wait for this attempt.
    before: Past,
    pub(super) started: Time,
    deadline: Option<Time>,
    pub(super) ends: Time,
    pub(super) ending: Ending,
    /// On all its nodes.
    pub(super) held: Amounts,
}

impl Past {
    pub(super) fn none(submitted: Time) -> Self {
        Self { waited: Duration::ZERO, waits_since: submitted, saved: Duration::ZERO }
    }
}

impl Ending {
    /// As a keeper reports it, which does not know why it was told to stop a task.
    pub(super) fn outcome(self) -> Outcome {
        let stopped = |cause| Outcome::Ran { exit: Exit::Signal(SIGKILL), stopped: Some(cause) };
        match self {
            Self::Finished => Outcome::SUCCESS,
            Self::TimeLimit => stopped(StopCause::TimeLimit),
            Self::Reclaimed(_) => stopped(StopCause::Cancelled),
        }
    }
}

impl Attempt {
    pub(super) fn start(
        past: Past,
        length: Duration,
        limit: Option<Duration>,
        grace: Duration,
        now: Time,
    ) -> Self {
        let (done, deadline) = (now + length.saturating_sub(past.saved), limit.map(|it| now + it));
        let (ends, ending) = match deadline {
            Some(deadline) if deadline < done => (done.min(deadline + grace), Ending::TimeLimit),
            _ => (done, Ending::Finished),
        };
        let before = Past { waited: past.waited + now.since(past.waits_since), ..past };
        Self { before, started: now, deadline, ends, ending, held: Amounts::default() }
    }

    /// A task that was told to stop has not succeeded, even if it ends within the grace period.
    pub(super) fn reclaim(&mut self, grace: Duration, now: Time) {
        let is_stopping = match self.ending {
            Ending::Finished => false,
            Ending::TimeLimit => self.deadline <= Some(now),
            Ending::Reclaimed(_) => true,
        };
        if !is_stopping {
            (self.ends, self.ending) = (self.ends.min(now + grace), Ending::Reclaimed(now));
        }
    }

    /// Once it has ended.
    pub(super) fn past(&self, checkpoint: Option<Duration>) -> Past {
        let mut past = Past { waits_since: self.ends, ..self.before };
        if let (Ending::Reclaimed(told), Some(interval)) = (self.ending, checkpoint) {
            let worked = told.since(self.started).as_millis();
            let unsaved = worked.checked_rem(interval.as_millis()).unwrap_or(0);
            past.saved += Duration::from_millis((worked - unsaved) as u64);
        }
        past
    }

    /// The time for which it held its grant to no purpose, if it was reclaimed.
    pub(super) fn lost(&self, after: &Past) -> Duration {
        self.ends.since(self.started).saturating_sub(after.saved - self.before.saved)
    }
}
