//! What a simulation found: as tables, as JSON, as a page, and as a list of placements.

mod charts;
mod json;
mod page;
mod placements;
mod sheets;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use allot_config::units::show_time;
use allot_core::NodeSpec;
use allot_simulator::packing::Packing;
use allot_simulator::replay::Replay;
use allot_simulator::{Obstacle, Omission, Trace, Unrunnable, gpus_of};

use super::{Table, plural, printable, reason, stream};
use crate::error::Result;

/// A note names at most this many queues.
const NAMED: usize = 8;

pub(crate) struct Report<'a> {
    pub(crate) nodes: &'a [NodeSpec],
    /// How the node list writes the models that the nodes have as one word.
    pub(crate) spellings: BTreeMap<String, String>,
    pub(crate) trace: &'a Trace,
    pub(crate) notes: Vec<String>,
    pub(crate) results: Results,
}

pub(crate) enum Results {
    Packed {
        shuffle: bool,
        resize: Option<u32>,
        /// None, if nothing was left to chance.
        seeds: Vec<u32>,
        /// With a run for each seed.
        all: Vec<(Title, Vec<Packing>)>,
    },
    Replayed {
        checkpoint: Option<Duration>,
        all: Vec<(Title, Replay)>,
    },
}

/// One of the policies that are compared.
pub(crate) struct Title {
    /// What sets it apart from the others.
    pub(crate) name: String,
    pub(crate) config: Option<String>,
    pub(crate) placement: &'static str,
}

/// The tasks that never ran for one reason.
struct Never {
    message: String,
    tasks: u64,
    /// The first such job.
    example: String,
}

impl Report<'_> {
    /// `unread` are columns of the node list.
    pub(crate) fn notes_on_input(
        trace: &Trace,
        unread: &[String],
        is_packing: bool,
    ) -> Vec<String> {
        let column = |name| format!("the column {name:?} is unknown, and is ignored");
        let omissions = trace.omissions.iter().map(|(omission, &count)| match omission {
            Omission::NeverStarted => {
                format!("left out: {} that never ran, of unknown length", plural(count, "task"))
            }
            Omission::Unfinished => {
                format!("left out: {} that had not finished", plural(count, "task"))
            }
            Omission::Resource(name) => format!("left out: the {name} of {}", plural(count, "job")),
            Omission::GpuType(name) => {
                format!(
                    "left out: the GPU type {name} of {}, since no node has it",
                    plural(count, "job")
                )
            }
            Omission::Memory => {
                format!("left out: the memory of {}, since no node has any", plural(count, "job"))
            }
            Omission::Column(name) => column(name),
        });
        let timeless = (trace.is_timeless && !is_packing)
            .then(|| "the trace has no times, so it is packed as with --packing".to_owned());
        unread.iter().map(column).chain(omissions).chain(timeless).collect()
    }

    pub(crate) fn print(&self) -> Result<()> {
        let line = |text: &str| {
            let mut out = stream(false);
            writeln!(out, "{}", printable(text)).and_then(|()| out.flush())
        };
        line(&self.heading())?;
        for sheet in self.sheets() {
            line("")?;
            let mut table = Table::fields();
            let (names, runs) = sheet.header.split_at(sheet.header.len() - sheet.run_columns);
            table.row(names.iter().map(|name| name.to_uppercase()).chain(runs.iter().cloned()));
            sheet.rows.into_iter().for_each(|row| table.row(row));
            table.print()?;
        }
        Ok(())
    }

    fn heading(&self) -> String {
        let (tasks, gpus) = (plural(self.trace.tasks(), "task"), gpus_of(self.nodes).rounded_up());
        let cluster =
            format!("{} with {}", plural(self.nodes.len() as u64, "node"), plural(gpus, "GPU"));
        let mut text = match self.results {
            Results::Packed { .. } => format!("Packed {tasks} onto {cluster}"),
            Results::Replayed { .. } => format!("Replayed {tasks} on {cluster}"),
        };
        match &self.results {
            Results::Packed { shuffle, resize, seeds, .. } => {
                text.extend(shuffle.then_some(", shuffled"));
                text.extend(resize.map(|percent| format!(", resized to {percent}%")));
                match seeds[..] {
                    [] => {}
                    [seed] => text += &format!(", with seed {seed}"),
                    _ => text += &format!("; mean ± standard deviation of {} seeds", seeds.len()),
                }
            }
            Results::Replayed { checkpoint, all } => {
                let mut files = all.iter().map(|(title, _)| title.config.as_ref());
                let only =
                    files.next().flatten().filter(|&first| files.all(|it| it == Some(first)));
                text.extend(only.map(|file| format!(", under {file}")));
                text.extend(
                    checkpoint.map(|it| format!(", with a checkpoint every {}", show_time(it))),
                );
            }
        }
        text
    }

    fn respelt(&self, message: &str) -> String {
        let is_mark = |c: char| !c.is_alphanumeric();
        let pieces = message.split_inclusive(is_mark).flat_map(|piece| {
            let (word, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
            [self.spellings.get(word).map_or(word, String::as_str), mark]
        });
        pieces.collect()
    }

    /// The commonest reason first.
    fn never(&self, unrunnable: &[Unrunnable]) -> Vec<Never> {
        let mut by_reason = BTreeMap::new();
        for Unrunnable { job, tasks, obstacle } in unrunnable {
            let message = match obstacle {
                Obstacle::Refused(refusal) => reason::refusal(refusal),
                Obstacle::Stuck(Some(wait)) => format!("it waits for ever: {}", reason::wait(wait)),
                Obstacle::Stuck(None) => "it waits for ever".to_owned(),
            };
            by_reason.entry(message).or_insert((0, *job)).0 += tasks;
        }
        let all = by_reason.into_iter().map(|(message, (tasks, job))| Never {
            message: self.respelt(&message),
            tasks,
            example: self.trace.jobs[job].id.clone(),
        });
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|never| Reverse(never.tasks));
        all
    }
}

impl Results {
    pub(crate) fn notes(&self) -> Vec<String> {
        let Self::Replayed { all, .. } = self else { return Vec::new() };
        let notes = all.iter().filter(|(_, run)| !run.rerouted.is_empty()).map(|(title, run)| {
            let mut names: Vec<_> = run.rerouted.keys().take(NAMED).map(|name| &**name).collect();
            names.extend((run.rerouted.len() > NAMED).then_some("…"));
            format!(
                "{} named a queue that takes none under {} ({}), and went where a job that names no \
                 queue would",
                plural(run.rerouted.values().sum(), "job"),
                title.config.as_deref().unwrap_or("the default configuration"),
                names.join(", "),
            )
        });
        let mut notes = Vec::from_iter(notes);
        notes.dedup();
        notes
    }
}

fn tasks_in(unrunnable: &[Unrunnable]) -> u64 {
    unrunnable.iter().map(|never| never.tasks).sum()
}

fn gpus(amount: allot_core::Amount) -> f64 {
    amount.units() as f64 / allot_core::Amount::ONE.units() as f64
}
