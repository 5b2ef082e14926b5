//! How many nodes a pool should have, as Spark's dynamic allocation decides it.

use std::time::Duration;

use crate::{Amount, Time};

/// How a pool follows its backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    pub min: u32,
    pub max: u32,
    pub initial: u32,
    /// Of the nodes that would run all tasks at once, this part is asked for.
    pub ratio: Amount,
    /// How long tasks wait before the first rise.
    pub backlog_timeout: Duration,
    /// And between later rises.
    pub sustained_timeout: Duration,
    pub idle_timeout: Duration,
}

impl Default for Growth {
    fn default() -> Self {
        Self {
            min: 0,
            max: u32::MAX,
            initial: 0,
            ratio: Amount::ONE,
            backlog_timeout: Duration::from_secs(1),
            sustained_timeout: Duration::from_secs(1),
            idle_timeout: Duration::from_secs(60),
        }
    }
}

/// The target falls at once, and rises by steps that double.
#[derive(Clone, Copy, Debug)]
pub struct Ramp {
    growth: Growth,
    target: u32,
    step: u32,
    /// When it may next rise. `None` while no task waits.
    due: Option<Time>,
    /// The first target stands until a task comes, or a node has been idle for too long.
    is_initial: bool,
}

impl Ramp {
    pub fn new(growth: Growth) -> Self {
        let target = growth.initial.min(growth.max).max(growth.min);
        Self { growth, target, step: 1, due: None, is_initial: true }
    }

    /// Goes on from where another left off.
    pub fn resume(growth: Growth, nodes: u32) -> Self {
        Self { is_initial: false, ..Self::new(Growth { initial: nodes, ..growth }) }
    }

    pub fn target(&self) -> u32 {
        self.target
    }

    pub fn set_backlog(&mut self, has_backlog: bool, now: Time) {
        if has_backlog {
            self.due.get_or_insert(now + self.growth.backlog_timeout);
            self.is_initial = false;
        } else {
            (self.due, self.step) = (None, 1);
        }
    }

    /// `idle` says since when each of the `live` nodes that are idle has been so. Returns how many
    /// of those are to go, the longest idle first.
    pub fn advance(&mut self, needed: u32, live: u32, idle: &[Time], now: Time) -> usize {
        let Growth { min, max, sustained_timeout, idle_timeout, .. } = self.growth;
        let timed_out = idle.iter().filter(|&&since| since + idle_timeout <= now).count();
        self.is_initial &= timed_out == 0 && needed == 0;
        if needed < self.target && !self.is_initial {
            (self.target, self.step) = (needed.max(min), 1);
        } else if self.due.is_some_and(|due| due <= now) {
            let target = self.target.max(live).saturating_add(self.step).min(needed).min(max);
            let rise = target.saturating_sub(self.target);
            self.step = if rise == self.step { self.step.saturating_mul(2) } else { 1 };
            if rise > 0 {
                (self.target, self.due) = (target, Some(now + sustained_timeout));
            }
        }
        timed_out.min(live.saturating_sub(self.target) as usize)
    }
}
