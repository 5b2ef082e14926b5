//! Where values lie along an axis, and the round ones that are marked.

use std::time::Duration;

/// In seconds. A wait's axis gives each step between them the same length.
const WAITS: [(f64, &str); 10] = [
    (0.0, "0"),
    (10.0, "10s"),
    (60.0, "1m"),
    (600.0, "10m"),
    (3600.0, "1h"),
    (21_600.0, "6h"),
    (86_400.0, "1d"),
    (604_800.0, "7d"),
    (2_592_000.0, "30d"),
    (31_536_000.0, "365d"),
];

pub struct Axis {
    name: String,
    /// At least two, rising, and evenly spaced on the page.
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From a round number at or below `least` to one at or above `most`.
    pub fn linear(name: &str, least: f64, most: f64) -> Self {
        let rough = (most - least).max(0.05) / 7.0;
        let mut steps = (-2..20).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * 10f64.powi(power)));
        let step = steps.find(|&step| step >= rough).unwrap_or(rough);
        // Rounding must not add a step to a range that ends on one.
        let first = (least / step + 1e-6).floor() as i64;
        let last = ((most / step - 1e-6).ceil() as i64).max(first + 1);
        let places = usize::from(step < 1.0) + usize::from(step < 0.1);
        let values = (first..=last).map(|tick| tick as f64 * step);
        Self {
            name: name.to_owned(),
            ticks: values.map(|v| (v, format!("{v:.places$}"))).collect(),
        }
    }

    /// For values in seconds, marked in a unit that suits them.
    pub fn elapsed(longest: Duration) -> Self {
        let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
        let fitting = units.into_iter().find(|(unit, _)| longest.as_secs_f64() >= 3.0 * unit);
        let (unit, name) = fitting.unwrap_or((1.0, "seconds"));
        let name = format!("{name} since the first job");
        let mut axis = Self::linear(&name, 0.0, longest.as_secs_f64() / unit);
        axis.ticks.iter_mut().for_each(|(value, _)| *value *= unit);
        axis
    }

    /// For values in seconds, and roughly logarithmic. It leaves room for a label after the longest.
    pub fn waits(name: &str, longest: Duration) -> Self {
        let below = WAITS.iter().filter(|(time, _)| *time < 1.5 * longest.as_secs_f64()).count();
        let ticks = WAITS.iter().take(below.max(1) + 1);
        Self {
            name: format!("{name}, on a roughly logarithmic scale"),
            ticks: ticks.map(|&(v, text)| (v, text.to_owned())).collect(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn ticks(&self) -> &[(f64, String)] {
        &self.ticks
    }

    /// From 0 to 1.
    pub(super) fn position(&self, value: f64) -> f64 {
        let steps = self.ticks.len() - 1;
        let step = self.ticks[1..steps].partition_point(|(tick, _)| *tick <= value);
        let (from, to) = (self.ticks[step].0, self.ticks[step + 1].0);
        (step as f64 + ((value - from) / (to - from)).clamp(0.0, 1.0)) / steps as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.ticks.iter().map(|(_, label)| &**label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn marks_round_values_that_cover_the_range() {
        assert_eq!(labels(&Axis::linear("", 0.0, 100.0)), "0 20 40 60 80 100");
        assert_eq!(labels(&Axis::linear("", 91.3, 93.6)), "91.0 91.5 92.0 92.5 93.0 93.5 94.0");
        assert_eq!(labels(&Axis::linear("", 0.0, 0.0)), "0.00 0.01");
        let days = Axis::elapsed(Duration::from_secs(4 * 86_400));
        assert_eq!((&*labels(&days), days.position(86_400.0)), ("0 1 2 3 4", 0.25));
        let waits = Axis::waits("", Duration::from_secs(1800));
        assert_eq!(labels(&waits), "0 10s 1m 10m 1h");
        assert_eq!([0.0, 60.0, 1e9].map(|wait| waits.position(wait)), [0.0, 0.5, 1.0]);
    }
}
