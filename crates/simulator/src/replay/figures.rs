//! What a replay comes to.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use allot_core::{Amount, QueuePath, Resource};

use super::Moment;
use crate::{Placed, Unrunnable};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replay {
    /// The cluster's GPUs.
    pub capacity: Amount,
    /// From the first arrival to the last end.
    pub span: Duration,
    /// From the first arrival to the last, which is the same under any policy.
    pub arrival_span: Duration,
    pub used_during_arrivals: GpuTime,
    /// At each moment, the lesser of the idle GPUs and those that waiting tasks ask for.
    pub stranded: GpuTime,
    /// Of root.
    pub all: Figures,
    /// The other queues that had jobs in them or below them, each before its children.
    pub queues: Vec<(QueuePath, Figures)>,
    /// One for each task that ended.
    pub waits: Vec<TaskWait>,
    /// In equal steps, but for the last.
    pub timeline: Vec<Moment>,
    /// How many tasks were given more nodes than the trace says.
    pub split: u64,
    /// How many jobs named each queue that takes none under this policy.
    pub rerouted: BTreeMap<Arc<str>, u64>,
    pub unrunnable: Vec<Unrunnable>,
    /// Of each task's last attempt, in the order of arrival.
    pub placements: Vec<Placed>,
}

/// Of a queue and all below it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub finished: u64,
    pub timed_out: u64,
    /// Tasks that were reclaimed and do not restart.
    pub cancelled: u64,
    pub reclaims: u64,
    /// All that was held, to any purpose or none.
    pub used: GpuTime,
    /// Held by reclaimed attempts since their start or their last checkpoint.
    pub lost: GpuTime,
    pub waits: Option<Waits>,
    /// The one that the next two go by, as it last was: that of GPUs, if it names them.
    pub guarantee: Option<(Resource, Amount)>,
    /// While it held less than that, and a task waited for some. For root: while any queue did.
    pub under_guarantee: Duration,
    /// Likewise, and what it lacked would have been enough for one of those tasks.
    pub owed: Duration,
}

/// All the time that one task spent waiting, also after reclaims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskWait {
    /// Its position in the trace.
    pub job: usize,
    pub time: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waits {
    pub mean: Duration,
    /// From 0 to 100.
    percentiles: Vec<Duration>,
}

/// In billionths of a GPU times milliseconds, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuTime(u128);

impl Replay {
    /// As a percentage of all that the cluster had over the span.
    pub fn percent(&self, time: GpuTime) -> f64 {
        time.percent_of(GpuTime::of(self.capacity, self.span))
    }

    /// A percentage. `None` if all jobs came at once.
    pub fn allocation_during_arrivals(&self) -> Option<f64> {
        let all = GpuTime::of(self.capacity, self.arrival_span);
        (!self.arrival_span.is_zero()).then(|| self.used_during_arrivals.percent_of(all))
    }
}

impl Waits {
    pub fn of(times: impl IntoIterator<Item = Duration>) -> Option<Self> {
        let mut times = Vec::from_iter(times);
        times.sort_unstable();
        let sum: u128 = times.iter().map(Duration::as_millis).sum();
        let mean = Duration::from_millis(sum.checked_div(times.len() as u128)? as u64);
        let ranks = (0..=100).map(|percent: usize| (percent * times.len()).div_ceil(100).max(1));
        Some(Self { mean, percentiles: ranks.map(|rank| times[rank - 1]).collect() })
    }

    /// The shortest wait that at least this percentage of tasks did not exceed.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.percentiles[percent.min(100)]
    }
}

impl GpuTime {
    pub fn of(gpus: Amount, time: Duration) -> Self {
        Self(u128::from(gpus.units()).saturating_mul(time.as_millis()))
    }

    pub fn hours(self) -> f64 {
        self.0 as f64 / (Amount::ONE.units() as f64 * 3_600_000.0)
    }

    pub fn percent_of(self, whole: Self) -> f64 {
        100.0 * self.0 as f64 / whole.0.max(1) as f64
    }
}

impl AddAssign for GpuTime {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }
}
