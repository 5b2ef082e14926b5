//! Checks a side's log against its workload, and takes the figures from it.
//!
//! ```text
//! start TASK NODE [GPU]...
//! stop TASK
//! pass NANOSECONDS        what the batch and its pass took
//! round WALL CPU          two clocks of the whole process, in nanoseconds
//! peak BYTES              resident memory; this and the rest come last
//! heap BYTES              after a full collection
//! heartbeats COUNT
//! ```

mod books;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use self::books::Books;
use crate::stream::TIMED_ROUNDS;
use crate::workload::{self, Event, Words};
use crate::{Result, percentile};

/// Of the timed rounds, unless it says otherwise.
#[derive(Clone, Copy, Default)]
pub(crate) struct Figures {
    /// Allocations a second, in the median round.
    pub(crate) rate: f64,
    pub(crate) best_rate: f64,
    /// The part of the tasks that were running when the stream ended them.
    pub(crate) ran: f64,
    /// The part of the GPUs that is granted after a pass.
    pub(crate) fullness: f64,
    pub(crate) waiting: f64,
    /// CPU time over elapsed time. Under 1, something else was using the machine.
    pub(crate) cores: f64,
    /// For each allocation.
    pub(crate) victims: f64,
    /// For each allocation of the whole run.
    pub(crate) heartbeats: f64,
    /// Bytes, in the whole run.
    pub(crate) peak: f64,
    pub(crate) heap: f64,
}

/// Sums over one round, and the clocks at its end.
#[derive(Default)]
struct Round {
    starts: f64,
    stops: f64,
    ends: f64,
    ran: f64,
    passes: f64,
    gpus: f64,
    waiting: f64,
    nanoseconds: f64,
    wall: f64,
    cpu: f64,
}

/// With `by_device`, each start must name its GPUs.
pub(crate) fn audit(workload: &Path, log: &Path, by_device: bool) -> Result<Figures> {
    let (cluster, events) = workload::read(workload)?;
    let mut lines = BufReader::new(File::open(log)?).lines();
    let mut next_line = || -> Result<String> { Ok(lines.next().ok_or("a log is cut short")??) };
    let mut books = Books::new(&cluster, by_device);
    let (mut rounds, mut round) = (Vec::new(), Round::default());
    for event in events {
        match event? {
            Event::Arrive { task, queue, shape } => books.arrive(task, queue, shape),
            Event::End { task } => {
                round.ends += 1.0;
                round.ran += f64::from(books.end(task)?);
            }
            Event::Pass => while !follow(&next_line()?, &mut books, &mut round)? {},
            Event::Round => {
                let line = next_line()?;
                let mut words =
                    Words::of(line.strip_prefix("round").ok_or("a log is out of step")?);
                (round.wall, round.cpu) = (words.parse()?, words.parse()?);
                rounds.push(std::mem::take(&mut round));
            }
        }
    }

    let mut figures = summarise(&rounds, cluster.total().gpu);
    for line in lines {
        match line?.split_once(' ') {
            Some(("peak", bytes)) => figures.peak = bytes.parse()?,
            Some(("heap", bytes)) => figures.heap = bytes.parse()?,
            Some(("heartbeats", count)) => {
                let starts: f64 = rounds.iter().map(|round| round.starts).sum();
                figures.heartbeats = count.parse::<f64>()? / starts;
            }
            _ => return Err("a log is out of step".into()),
        }
    }
    Ok(figures)
}

/// Returns whether the line ends the pass.
fn follow(line: &str, books: &mut Books<'_>, round: &mut Round) -> Result<bool> {
    let mut words = Words::of(line);
    match words.word()? {
        "start" => {
            round.starts += 1.0;
            books.start(words.parse()?, words.parse()?, words.rest()?)?;
        }
        "stop" => {
            round.stops += 1.0;
            books.stop(words.parse()?)?;
        }
        "pass" => {
            round.passes += 1.0;
            round.nanoseconds += words.parse::<f64>()?;
            round.gpus += books.gpus as f64;
            round.waiting += books.waiting() as f64;
            return Ok(true);
        }
        _ => return Err("a log is out of step".into()),
    }
    Ok(false)
}

fn summarise(rounds: &[Round], gpus: u64) -> Figures {
    let (before, timed) = rounds.split_at(rounds.len() - TIMED_ROUNDS);
    let (first, last) = (&before[before.len() - 1], &timed[TIMED_ROUNDS - 1]);
    let sum = |each: fn(&Round) -> f64| timed.iter().map(each).sum::<f64>();
    let mut rates: Vec<_> = timed.iter().map(|r| r.starts * 1e9 / r.nanoseconds).collect();
    Figures {
        rate: percentile(&mut rates, 50),
        best_rate: rates.into_iter().fold(0.0, f64::max),
        ran: sum(|r| r.ran) / sum(|r| r.ends),
        fullness: sum(|r| r.gpus) / sum(|r| r.passes) / gpus as f64,
        waiting: sum(|r| r.waiting) / sum(|r| r.passes),
        cores: (last.cpu - first.cpu) / (last.wall - first.wall),
        victims: sum(|r| r.stops) / sum(|r| r.starts),
        ..Figures::default()
    }
}
