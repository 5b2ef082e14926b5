//! GPUs over time, in a bounded number of steps however long the replay turns out to be.

use std::time::Duration;

use allot_core::Amount;

use super::GpuTime;

const MOST_STEPS: usize = 360;

/// The mean numbers of GPUs over one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    /// When the step begins, from the first arrival.
    pub at: Duration,
    pub allocated: f64,
    pub waiting: f64,
    pub stranded: f64,
}

/// Allocated, waiting and stranded.
type Sums = [GpuTime; 3];

pub(super) struct Timeline {
    /// In milliseconds, as is `end`.
    step: u64,
    end: u64,
    steps: Vec<Sums>,
}

impl Timeline {
    pub(super) fn new() -> Self {
        Self { step: 1000, end: 0, steps: Vec::new() }
    }

    pub(super) fn extend(&mut self, time: Duration, gpus: [Amount; 3]) {
        let end = self.end.saturating_add(time.as_millis() as u64);
        while end.div_ceil(self.step) > MOST_STEPS as u64 {
            self.step *= 2;
            let merged = |pair: &[Sums]| pair.iter().copied().fold(Sums::default(), sum);
            self.steps = self.steps.chunks(2).map(merged).collect();
        }
        self.steps.resize(end.div_ceil(self.step) as usize, Sums::default());
        while self.end < end {
            let length = (self.step - self.end % self.step).min(end - self.end);
            let step = &mut self.steps[(self.end / self.step) as usize];
            *step = sum(*step, gpus.map(|gpus| GpuTime::of(gpus, Duration::from_millis(length))));
            self.end += length;
        }
    }

    pub(super) fn moments(&self) -> Vec<Moment> {
        let moments = (0..).map(|step: u64| step.saturating_mul(self.step)).zip(&self.steps);
        let moments = moments.map(|(at, sums)| {
            let hours = self.step.min(self.end - at) as f64 / 3_600_000.0;
            let [allocated, waiting, stranded] = sums.map(|sum| sum.hours() / hours);
            Moment { at: Duration::from_millis(at), allocated, waiting, stranded }
        });
        moments.collect()
    }
}

fn sum(mut sums: Sums, more: Sums) -> Sums {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    sums
}
