//! The page's plots, each with one series for each run.

use std::cmp::Reverse;
use std::time::Duration;

use allot_simulator::packing::{Packing, mean_curve};
use allot_simulator::plot::{Axis, Bars, Lines};
use allot_simulator::replay::{Figures, Moment, Replay};

use super::{Results, Title, gpus, sheets};
use crate::render::shortened;

/// A chart has those with the longest times. The table has all.
const MOST_QUEUES: usize = 24;

type Series = Vec<(String, Vec<(f64, f64)>)>;

/// As SVG.
pub(super) fn all(results: &Results) -> Vec<String> {
    match results {
        Results::Packed { all, .. } => packed(all),
        Results::Replayed { all, .. } => replayed(all),
    }
}

fn packed(all: &[(Title, Vec<Packing>)]) -> Vec<String> {
    let curves = |y: fn(f64, f64) -> f64| {
        series(all, |runs| {
            let points = mean_curve(runs).into_iter();
            points.map(|(demand, held)| (demand as f64, y(demand as f64, held))).collect()
        })
    };
    let chart = |title, y, series: Series| {
        let most =
            series.iter().flat_map(|(_, points)| points).map(|&(x, _)| x).fold(0.0, f64::max);
        lines(title, Axis::linear("demand so far, % of the GPUs", 0.0, most), y, series)
    };
    let missed = curves(|demand, held| (demand.min(100.0) - held).max(0.0));
    vec![
        chart("Allocation as tasks arrive", "% of the GPUs", curves(|_, held| held)),
        chart("GPUs that are asked for and lie idle", "% of the GPUs", missed),
    ]
}

fn replayed(all: &[(Title, Replay)]) -> Vec<String> {
    let span = all.iter().map(|(_, run)| run.span).max().unwrap_or_default();
    let over_time = |title, y, value: fn(&Replay, &Moment) -> f64| {
        // Each value is the mean of its step, so the last one holds until the end.
        let points = |run: &Replay| {
            let steps = run.timeline.iter().map(|moment| (moment.at, moment));
            let steps = steps.chain(run.timeline.last().map(|last| (run.span, last)));
            steps.map(|(at, moment)| (at.as_secs_f64(), value(run, moment))).collect()
        };
        lines(title, Axis::elapsed(span), y, series(all, points))
    };
    let waits = all.iter().filter_map(|(_, run)| run.all.waits.as_ref());
    let longest = waits.map(|waits| waits.percentile(100)).max().unwrap_or_default();
    let shares = series(all, |run| {
        let points = run.all.waits.iter().flat_map(|waits| (1..=100).map(move |it| (waits, it)));
        points.map(|(waits, it)| (waits.percentile(it).as_secs_f64(), it as f64)).collect()
    });
    let mut charts = vec![
        over_time("Allocation", "% of the GPUs", |run, moment| {
            100.0 * moment.allocated / gpus(run.capacity).max(1.0)
        }),
        over_time("GPUs that waiting tasks ask for", "GPUs", |_, moment| moment.waiting),
        over_time("Stranded GPUs", "GPUs", |_, moment| moment.stranded),
        lines(
            "Tasks that waited no longer than this",
            Axis::waits("wait", longest),
            "% of tasks",
            shares,
        ),
    ];
    charts.extend(by_queue(all, "95th percentile of the waits, by queue", "wait", |queue| {
        Some(queue.waits.as_ref()?.percentile(95))
    }));
    charts.extend(by_queue(all, "Under its guarantee with work waiting", "time", |queue| {
        queue.guarantee.as_ref().map(|_| queue.under_guarantee)
    }));
    charts
}

fn series<T>(all: &[(Title, T)], points: impl Fn(&T) -> Vec<(f64, f64)>) -> Series {
    all.iter().map(|(title, run)| (title.name.clone(), points(run))).collect()
}

fn lines(title: &str, x: Axis, y: &str, series: Series) -> String {
    let most = series.iter().flat_map(|(_, points)| points).map(|&(_, y)| y).fold(1.0, f64::max);
    Lines { title: title.to_owned(), x, y: Axis::linear(y, 0.0, most), series }.to_string()
}

/// `None` if no queue has such a time.
fn by_queue(
    all: &[(Title, Replay)],
    title: &str,
    measure: &str,
    time: fn(&Figures) -> Option<Duration>,
) -> Option<String> {
    let queues = sheets::queues(all).into_iter().filter_map(|(path, runs)| {
        let times: Vec<_> = runs.into_iter().map(|queue| queue.and_then(time)).collect();
        Some((times.iter().copied().max()??, path, times))
    });
    let mut queues = Vec::from_iter(queues);
    queues.sort_by_key(|&(longest, ..)| Reverse(longest));
    queues.truncate(MOST_QUEUES);
    let series = all.iter().enumerate().map(|(run, (title, _))| {
        (title.name.clone(), queues.iter().map(|(.., times)| times[run]).collect())
    });
    let bars = Bars {
        title: title.to_owned(),
        measure: measure.to_owned(),
        rows: queues.iter().map(|(_, path, _)| shortened(path.short())).collect(),
        series: series.collect(),
    };
    (!queues.is_empty()).then(|| bars.to_string())
}
