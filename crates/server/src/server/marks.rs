//! Starting short tasks without a sync for each.
//!
//! A start has to be on disk first, or a task could run again unnoticed after a reboot. So a job
//! whose tasks end quickly stores a *mark* ahead of itself: "untried tasks up to this index may
//! have started". The price is that a reboot counts those as lost, so the mark stays close.
//!
//! Only the server's own node uses marks. After a crash, nothing could start until every node that
//! might have a marked task had been heard from.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_core::{AttemptId, EndedAttempt, Job, JobId};

/// Beside a task that runs longer than this, a sync costs nothing.
const QUICK: Duration = Duration::from_secs(1);
const FURTHEST: u32 = 1024;

#[derive(Debug)]
pub(super) struct Marks {
    stored: BTreeMap<JobId, u32>,
    /// Since the last commit.
    quick_ends: BTreeMap<JobId, u32>,
}

impl Marks {
    pub(super) fn new(stored: BTreeMap<JobId, u32>) -> Self {
        Self { stored, quick_ends: BTreeMap::new() }
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.stored.keys().copied()
    }

    pub(super) fn covers(&self, attempt: AttemptId) -> bool {
        attempt.number == 1 && self.stored.get(&attempt.job).is_some_and(|&m| attempt.index <= m)
    }

    pub(super) fn note_end(&mut self, attempt: &EndedAttempt) {
        if attempt.node == super::LOCAL
            && attempt.others.is_empty()
            && attempt.ended.since(attempt.started) < QUICK
        {
            *self.quick_ends.entry(attempt.id.job).or_default() += 1;
        }
    }

    /// The mark to commit with a job: twice as far as it came since the last commit.
    pub(super) fn renew(&mut self, job: &Job) -> Option<u32> {
        self.stored.remove(&job.id);
        let ahead = self.quick_ends.remove(&job.id)?.saturating_mul(2).min(FURTHEST);
        let mark =
            job.untried().filter(|_| !job.held && job.master.is_none())?.nth_or_last(ahead - 1)?;
        self.stored.insert(job.id, mark);
        Some(mark)
    }

    pub(super) fn stop_looking_ahead(&mut self) {
        self.quick_ends.clear();
    }

    pub(super) fn forget(&mut self, job: JobId) {
        self.stored.remove(&job);
        self.quick_ends.remove(&job);
    }
}
