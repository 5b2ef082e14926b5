//! The command line.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::cluster::NODES_FOR_A_QUEUE;
use crate::mix::Mix;
use crate::{PARTS, Result};

const USAGE: &str = "\
[arrivals] [backlog] [scale] [victims] [OPTION]...
  --openb FOLDER  take nodes and requests from openb's lists, not from a generated mix
  --nodes N       2000 unless given; queues and waiting tasks follow in proportion
  --round N       the tasks that end in each round; 10000 unless given
  --alone         leave YARN out
  --java OPTION   for YARN's JVM, such as -Xmx1g or -Dyarn.KEY=VALUE; may be repeated
  --keep FOLDER   leave the workloads there; `--replay WORKLOAD LOG` runs allot's side of one";

pub(crate) struct Options {
    pub(crate) parts: Vec<String>,
    pub(crate) mix: Mix,
    pub(crate) nodes: usize,
    pub(crate) round: usize,
    pub(crate) is_alone: bool,
    pub(crate) java: Vec<String>,
    keep: Option<PathBuf>,
    scratch: TempDir,
}

impl Options {
    pub(crate) fn parse(words: Vec<String>) -> Result<Self> {
        let mut options = Self {
            parts: Vec::new(),
            mix: Mix::generated(),
            nodes: 2000,
            round: 10_000,
            is_alone: false,
            java: Vec::new(),
            keep: None,
            scratch: tempfile::tempdir()?,
        };
        let mut words = words.into_iter().filter(|word| word != "--bench");
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| format!("{word} needs a value"));
            let at_least = |least: usize, text: String| {
                let number = text.parse().ok().filter(|&number| number >= least);
                number.ok_or_else(|| format!("{word} needs a number of at least {least}"))
            };
            match word.as_str() {
                "--openb" => options.mix = Mix::openb(&as_typed(value()?))?,
                "--nodes" => options.nodes = at_least(100, value()?)?,
                "--round" => options.round = at_least(100, value()?)?,
                "--alone" => options.is_alone = true,
                "--java" => options.java.push(value()?),
                "--keep" => options.keep = Some(as_typed(value()?)),
                part if PARTS.iter().any(|(name, _)| *name == part) => options.parts.push(word),
                _ => return Err(format!("{word} is not one of {USAGE}").into()),
            }
        }
        options.keep.iter().try_for_each(std::fs::create_dir_all)?;
        Ok(options)
    }

    pub(crate) fn queues(&self) -> usize {
        self.nodes / NODES_FOR_A_QUEUE
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.keep.as_deref().unwrap_or(self.scratch.path()).join(name)
    }
}

/// Cargo runs a benchmark in its package's folder, and leaves the shell's in `PWD`.
fn as_typed(path: String) -> PathBuf {
    PathBuf::from(std::env::var_os("PWD").unwrap_or_default()).join(path)
}
