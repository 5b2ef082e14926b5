//! What is told to those who watch a whole server: events, samples and counts.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_core::{Amounts, Counts, JobId, State};
use serde::{Deserialize, Serialize};

/// What one commit has changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Events {
    pub jobs: Vec<(JobId, State, Counts)>,
    /// A node has come or gone, or something is out or back.
    pub nodes: bool,
    /// Earlier events were dropped, since the client was not reading.
    pub has_gap: bool,
}

/// A queue's amounts on all nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub guarantee: Amounts,
    pub limit: Amounts,
    pub used: Amounts,
    pub borrowed: Amounts,
    pub waiting: Amounts,
}

/// Since the server started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub submitted: u64,
    /// Jobs, by the name of their state.
    pub finished: BTreeMap<String, u64>,
    pub started: u64,
    /// Attempts, by the kind of their outcome.
    pub ended: BTreeMap<String, u64>,
    /// From a job's submission to its first start, by queue.
    pub waits: BTreeMap<String, Histogram>,
    /// Of the loop that schedules and commits.
    pub turns: Histogram,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram {
    /// For each bound, how many were at most so long.
    pub within: Vec<u64>,
    pub count: u64,
    pub sum: Duration,
}

impl Histogram {
    /// In seconds.
    pub const WAITS: &[f64] = &[1.0, 10.0, 60.0, 300.0, 1800.0, 7200.0, 28_800.0, 86_400.0];
    pub const TURNS: &[f64] = &[0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5];

    pub fn note(&mut self, bounds: &[f64], time: Duration) {
        self.within.resize(bounds.len(), 0);
        let seconds = time.as_secs_f64();
        self.within
            .iter_mut()
            .zip(bounds)
            .for_each(|(count, &bound)| *count += u64::from(seconds <= bound));
        (self.count, self.sum) = (self.count + 1, self.sum.saturating_add(time));
    }
}
