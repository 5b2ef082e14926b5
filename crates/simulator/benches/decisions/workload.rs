//! The file that both sides read. A SIZE is three numbers, as in [`Size`].
//!
//! ```text
//! node SIZE MODEL
//! queue PARENT NAME SIZE SIZE     its guarantee and its limit
//! shape SIZE
//! reclaim                         if there is any; YARN is never given this
//! events                          from here on, one `Event` a line
//! ```

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::str::{FromStr, SplitAsciiWhitespace};

use crate::Result;
use crate::cluster::{Cluster, Leaf, Size};

#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// Queues and shapes go by their positions in the file.
    Arrive { task: u64, queue: usize, shape: usize },
    /// A task that still waits is withdrawn.
    End { task: u64 },
    /// Whatever can start does.
    Pass,
    /// The border between two rounds. It follows a pass.
    Round,
}

pub(crate) fn write(path: &Path, cluster: &Cluster, events: &[Event]) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for (size, model) in &cluster.nodes {
        writeln!(file, "node {size} {model}")?;
    }
    for Leaf { parent, name, guarantee, limit } in &cluster.leaves {
        writeln!(file, "queue {parent} {name} {guarantee} {limit}")?;
    }
    for size in &cluster.shapes {
        writeln!(file, "shape {size}")?;
    }
    writeln!(file, "{}events", if cluster.reclaims { "reclaim\n" } else { "" })?;
    for event in events {
        match event {
            Event::Arrive { task, queue, shape } => writeln!(file, "arrive {task} {queue} {shape}"),
            Event::End { task } => writeln!(file, "end {task}"),
            Event::Pass => writeln!(file, "pass"),
            Event::Round => writeln!(file, "round"),
        }?;
    }
    Ok(file.flush()?)
}

/// The events are read as they are needed, so that they take up no memory.
pub(crate) fn read(path: &Path) -> Result<(Cluster, impl Iterator<Item = Result<Event>>)> {
    let mut lines = BufReader::new(File::open(path)?).lines();
    let mut cluster = Cluster { nodes: vec![], leaves: vec![], shapes: vec![], reclaims: false };
    loop {
        let line = lines.next().ok_or("a workload has no events")??;
        let mut words = Words::of(&line);
        match words.word()? {
            "node" => cluster.nodes.push((words.size()?, words.parse()?)),
            "queue" => cluster.leaves.push(Leaf {
                parent: words.parse()?,
                name: words.parse()?,
                guarantee: words.size()?,
                limit: words.size()?,
            }),
            "shape" => cluster.shapes.push(words.size()?),
            "reclaim" => cluster.reclaims = true,
            "events" => return Ok((cluster, lines.map(|line| event(&line?)))),
            _ => return Err(format!("not a workload's line: {line}").into()),
        }
    }
}

fn event(line: &str) -> Result<Event> {
    let mut words = Words::of(line);
    Ok(match words.word()? {
        "arrive" => {
            Event::Arrive { task: words.parse()?, queue: words.parse()?, shape: words.parse()? }
        }
        "end" => Event::End { task: words.parse()? },
        "pass" => Event::Pass,
        "round" => Event::Round,
        _ => return Err(format!("not an event: {line}").into()),
    })
}

pub(crate) struct Words<'a>(SplitAsciiWhitespace<'a>);

impl<'a> Words<'a> {
    pub(crate) fn of(line: &'a str) -> Self {
        Self(line.split_ascii_whitespace())
    }

    pub(crate) fn word(&mut self) -> Result<&'a str> {
        Ok(self.0.next().ok_or("a line is too short")?)
    }

    pub(crate) fn parse<T: FromStr<Err: std::error::Error + 'static>>(&mut self) -> Result<T> {
        Ok(self.word()?.parse()?)
    }

    pub(crate) fn rest(self) -> Result<Vec<usize>> {
        self.0.map(|word| Ok(word.parse()?)).collect()
    }

    fn size(&mut self) -> Result<Size> {
        Ok(Size { cpu: self.parse()?, memory: self.parse()?, gpu: self.parse()? })
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.cpu, self.memory, self.gpu)
    }
}
