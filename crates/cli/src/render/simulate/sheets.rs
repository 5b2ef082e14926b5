//! The report's tables, for the terminal and the page alike.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_config::units::show_time;
use allot_core::QueuePath;
use allot_simulator::Unrunnable;
use allot_simulator::packing::{Packing, Spread};
use allot_simulator::replay::{Figures, GpuTime, Replay};

use super::{Report, Results, Title, gpus, tasks_in};
use crate::render::{amount, plural};

/// For each run. JSON has all.
const MOST_REASONS: usize = 10;

pub(super) struct Sheet {
    pub(super) title: &'static str,
    pub(super) header: Vec<String>,
    /// How many of the last columns are headed by a run's name.
    pub(super) run_columns: usize,
    pub(super) rows: Vec<Vec<String>>,
}

/// A column for each run.
struct Comparison<'a, T> {
    all: &'a [(Title, T)],
    rows: Vec<Vec<String>>,
}

impl<T> Comparison<'_, T> {
    /// It is left out if no run has anything to say.
    fn optional(&mut self, name: &str, cell: impl Fn(&T) -> Option<String>) {
        let cells: Vec<_> = self.all.iter().map(|(_, run)| cell(run)).collect();
        if cells.iter().any(Option::is_some) {
            let cells = cells.into_iter().map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
            self.rows.push([name.to_owned()].into_iter().chain(cells).collect());
        }
    }

    fn row(&mut self, name: &str, cell: impl Fn(&T) -> String) {
        self.optional(name, |run| Some(cell(run)));
    }

    fn sheet(self) -> Sheet {
        let names = self.all.iter().map(|(title, _)| title.name.clone());
        let header = [String::new()].into_iter().chain(names).collect();
        Sheet { title: "Overall", header, run_columns: self.all.len(), rows: self.rows }
    }
}

impl Report<'_> {
    pub(super) fn sheets(&self) -> Vec<Sheet> {
        let sheets = match &self.results {
            Results::Packed { resize, all, .. } => {
                let firsts = all.iter().filter_map(|(title, runs)| Some((title, runs.first()?)));
                // Placement has no part in what can never run.
                let never = firsts.take(1).map(|(title, run)| (title, &run.unrunnable[..]));
                vec![packed(all, *resize), self.reasons(never.collect())]
            }
            Results::Replayed { all, .. } => {
                let never = all.iter().map(|(title, run)| (title, &run.unrunnable[..]));
                vec![replayed(all), by_queue(all), self.reasons(never.collect())]
            }
        };
        sheets.into_iter().filter(|sheet| !sheet.rows.is_empty()).collect()
    }

    fn reasons(&self, all: Vec<(&Title, &[Unrunnable])>) -> Sheet {
        let mut rows = Vec::new();
        for (title, unrunnable) in &all {
            let mut reasons = self.never(unrunnable);
            let rest = reasons.split_off(MOST_REASONS.min(reasons.len()));
            let mut row = |tasks: u64, example, message| {
                rows.push(vec![tasks.to_string(), title.name.clone(), example, message]);
            };
            reasons.into_iter().for_each(|never| row(never.tasks, never.example, never.message));
            if let Some(first) = rest.first() {
                let message =
                    format!("{}, which --json lists", plural(rest.len() as u64, "more reason"));
                row(rest.iter().map(|never| never.tasks).sum(), first.example.clone(), message);
            }
        }
        listing("Tasks that never ran", &["Never ran", "Run", "Such as", "Why"], rows, all.len())
    }
}

fn packed(all: &[(Title, Vec<Packing>)], resize: Option<u32>) -> Sheet {
    let mut table = Comparison { all, rows: Vec::new() };
    let mut figure = |name: &str, places: usize, unit, of: &dyn Fn(&Packing) -> Option<f64>| {
        table.optional(name, |runs| {
            let Spread { mean, deviation, .. } = Spread::of(runs.iter().filter_map(of))?;
            Some(match (runs.len(), places.max(1)) {
                (1, _) => format!("{mean:.places$}{unit}"),
                (_, places) => format!("{mean:.places$}{unit} ± {deviation:.places$}"),
            })
        });
    };
    figure("tasks placed", 0, "", &|run| Some(run.placed as f64));
    figure("tasks dropped", 0, "", &|run| Some(run.dropped as f64));
    figure("tasks that can never run", 0, "", &|run| Some(tasks_in(&run.unrunnable) as f64));
    figure("GPU demand", 2, "%", &|run| Some(run.percent(run.arrived)));
    figure("GPU allocation", 2, "%", &|run| Some(run.percent(run.allocated)));
    for demand in [100].into_iter().chain(resize.filter(|&percent| percent != 100)) {
        figure(&format!("  at {demand}% demand"), 2, "%", &|run| run.allocation_at(demand.into()));
    }
    figure("GPUs stranded", 1, "", &|run| Some(gpus(run.stranded())));
    figure("GPUs idle in slivers", 1, "", &|run| Some(gpus(run.slivers)));
    table.sheet()
}

fn replayed(all: &[(Title, Replay)]) -> Sheet {
    let mut table = Comparison { all, rows: Vec::new() };
    let if_any = |count: u64| (count > 0).then(|| count.to_string());
    table.row("tasks finished", |run| run.all.finished.to_string());
    table.optional("tasks stopped at a time limit", |run| if_any(run.all.timed_out));
    table.optional("tasks cancelled by a reclaim", |run| if_any(run.all.cancelled));
    table.optional("tasks that never ran", |run| if_any(tasks_in(&run.unrunnable)));
    table.optional("tasks split over nodes", |run| if_any(run.split));
    table.row("time to the last end", |run| show_time(run.span));
    table.row("GPU allocation", |run| format!("{:.1}%", run.percent(run.all.used)));
    table.optional("  while jobs arrive", |run| {
        Some(format!("{:.1}%", run.allocation_during_arrivals()?))
    });
    table.row("GPUs stranded", |run| format!("{:.1}%", run.percent(run.stranded)));
    table.row("median wait", |run| wait(&run.all, 50));
    table.row("95th percentile", |run| wait(&run.all, 95));
    table.row("99th percentile", |run| wait(&run.all, 99));
    table.row("longest wait", |run| wait(&run.all, 100));
    table.row("a queue is under its guarantee", |run| show_time(run.all.under_guarantee));
    table.row("  and a task would fit in it", |run| show_time(run.all.owed));
    table.row("tasks reclaimed", |run| run.all.reclaims.to_string());
    table.row("GPU-hours lost to reclaim", |run| {
        format!("{} ({:.1}%)", hours(run.all.lost), run.all.lost.percent_of(run.all.used))
    });
    table.sheet()
}

/// Each queue that any run has, before its children, with its figures in each run.
pub(super) fn queues(all: &[(Title, Replay)]) -> Vec<(&QueuePath, Vec<Option<&Figures>>)> {
    let mut queues = BTreeMap::new();
    for (position, (_, run)) in all.iter().enumerate() {
        for (path, figures) in &run.queues {
            let entry = queues.entry(Vec::from_iter(path.parts()));
            entry.or_insert_with(|| (path, vec![None; all.len()])).1[position] = Some(figures);
        }
    }
    queues.into_values().collect()
}

fn by_queue(all: &[(Title, Replay)]) -> Sheet {
    let mut rows = Vec::new();
    for (path, runs) in queues(all) {
        for ((title, _), queue) in all.iter().zip(runs) {
            let Some(queue) = queue else { continue };
            let time = |time: Duration| queue.guarantee.as_ref().map(|_| show_time(time));
            let guarantee =
                queue.guarantee.as_ref().map(|(r, all)| format!("{} {r}", amount(r, *all)));
            rows.push(vec![
                path.short().to_owned(),
                title.name.clone(),
                (queue.finished + queue.timed_out + queue.cancelled).to_string(),
                hours(queue.used),
                wait(queue, 50),
                wait(queue, 95),
                wait(queue, 99),
                wait(queue, 100),
                guarantee.unwrap_or_default(),
                time(queue.under_guarantee).unwrap_or_default(),
                time(queue.owed).unwrap_or_default(),
                queue.reclaims.to_string(),
                hours(queue.lost),
            ]);
        }
    }
    let header = [
        "Queue",
        "Run",
        "Tasks",
        "GPU-hours",
        "Median",
        "p95",
        "p99",
        "Longest",
        "Guarantee",
        "Under",
        "Owed",
        "Reclaimed",
        "Lost",
    ];
    listing("By queue", &header, rows, all.len())
}

/// The second column names the run, and is left out if there is only one.
fn listing(title: &'static str, header: &[&str], mut rows: Vec<Vec<String>>, runs: usize) -> Sheet {
    let mut header: Vec<_> = header.iter().map(|&name| name.to_owned()).collect();
    if runs == 1 {
        rows.iter_mut().chain([&mut header]).for_each(|row| drop(row.remove(1)));
    }
    Sheet { title, header, run_columns: 0, rows }
}

fn wait(figures: &Figures, percent: usize) -> String {
    figures.waits.as_ref().map_or("-".to_owned(), |waits| show_time(waits.percentile(percent)))
}

fn hours(time: GpuTime) -> String {
    match time.hours() {
        hours if hours == 0.0 || hours >= 100.0 => format!("{hours:.0}"),
        hours => format!("{hours:.2}"),
    }
}
