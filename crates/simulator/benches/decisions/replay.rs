//! allot's side, in a process of its own.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use allot_core::Resource;
use rustix::time::{ClockId, clock_gettime};

use crate::Result;
use crate::allot::{Allot, Decision};
use crate::workload::{self, Event};

pub(crate) const FLAG: &str = "--replay";

/// It lacks the paths of the workload and the log.
pub(crate) fn command() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(FLAG);
    Ok(command)
}

pub(crate) fn replay(workload: &Path, log: &Path) -> Result<()> {
    let (cluster, events) = workload::read(workload)?;
    let mut log = BufWriter::new(File::create(log)?);
    let (mut allot, mut batch) = (Allot::new(&cluster), Vec::new());
    for event in events {
        match event? {
            Event::Pass => {
                let taken = decide(&mut allot, &mut batch)?;
                allot.decisions.drain(..).try_for_each(|decision| note(&mut log, &decision))?;
                writeln!(log, "pass {}", taken.as_nanos())?;
            }
            Event::Round => {
                let [wall, cpu] = [ClockId::Monotonic, ClockId::ProcessCPUTime].map(nanoseconds);
                writeln!(log, "round {wall} {cpu}")?;
            }
            change => batch.push(change),
        }
    }
    writeln!(log, "peak {}", peak_memory()?)?;
    Ok(log.flush()?)
}

/// All that is timed: reading the workload and writing the log are not.
fn decide(allot: &mut Allot, batch: &mut Vec<Event>) -> Result<Duration> {
    let began = Instant::now();
    for event in batch.drain(..) {
        match event {
            Event::Arrive { task, queue, shape } => allot.arrive(task, queue, shape)?,
            Event::End { task } => allot.end(task)?,
            Event::Pass | Event::Round => {}
        }
    }
    allot.pass();
    Ok(began.elapsed())
}

fn note(log: &mut impl Write, decision: &Decision) -> std::io::Result<()> {
    match decision {
        Decision::Start { task, node, grant } => {
            write!(log, "start {task} {}", node.0)?;
            grant.addresses(&Resource::Gpu).try_for_each(|gpu| write!(log, " {gpu}"))?;
            writeln!(log)
        }
        Decision::Stop { task } => writeln!(log, "stop {task}"),
    }
}

fn nanoseconds(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

fn peak_memory() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(1024 * workload::Words::of(line.ok_or("Linux gives no peak memory")?).parse::<u64>()?)
}
