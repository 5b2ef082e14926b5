//! The files that a simulation writes. They are opened before it, so that a wrong path costs no time.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::SimulateError;
use crate::args::simulate::Simulate;
use crate::error::{Context, Result};
use crate::render::simulate::Report;

pub(super) struct Outputs<'a> {
    placements: Option<Output<'a>>,
    page: Option<Output<'a>>,
}

struct Output<'a> {
    path: &'a Path,
    file: File,
    /// The shell has opened it, and has emptied it if that was wanted.
    is_stream: bool,
    /// Where it was made. It goes again unless it is written.
    made: Option<PathBuf>,
}

impl<'a> Outputs<'a> {
    pub(super) fn open(args: &'a Simulate, inputs: &[PathBuf]) -> Result<Self> {
        let placements = args.placements.as_ref().map(|path| Output::open(path, inputs.iter()));
        let placements = placements.transpose()?;
        let taken = inputs.iter().chain(&args.placements);
        let page = args.html.as_ref().map(|path| Output::open(path, taken)).transpose()?;
        Ok(Self { placements, page })
    }

    pub(super) fn write(self, report: &Report<'_>) -> Result<()> {
        if let Some(output) = self.placements {
            output.write(|out| report.write_placements(out))?;
        }
        self.page.map_or(Ok(()), |output| output.write(|out| report.write_page(out)))
    }
}

impl<'a> Output<'a> {
    /// What it holds stays until there is something to write.
    fn open<'b>(path: &'a Path, mut taken: impl Iterator<Item = &'b PathBuf>) -> Result<Self> {
        let own = identity(path);
        if let Some(other) = taken.find(|other| own.is_some() && identity(other) == own) {
            return Err(SimulateError::Overwrite(path.to_owned(), other.clone()).into());
        }
        if let Some(file) = own.and_then(standard_stream) {
            return Ok(Self { path, file, is_stream: true, made: None });
        }
        let is_new = !path.exists();
        let file = File::options().append(true).create(true).open(path).in_file(path)?;
        let is_stream = path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd");
        Ok(Self { path, file, is_stream, made: path.canonicalize().ok().filter(|_| is_new) })
    }

    fn write(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        if !self.is_stream && identity(self.path).is_some() {
            self.file.set_len(0).in_file(self.path)?;
        }
        let mut out = BufWriter::new(&self.file);
        write(&mut out).and_then(|()| out.flush()).in_file(self.path)?;
        self.made = None;
        Ok(())
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        if let Some(path) = &self.made {
            fs::remove_file(path).ok();
        }
    }
}

/// The one that goes to this file. A copy shares its position, so neither writes over the other.
fn standard_stream(identity: (u64, u64)) -> Option<File> {
    let copies =
        [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let mut streams = copies.into_iter().flatten().map(File::from);
    streams.find(|stream| stream.metadata().is_ok_and(|it| (it.dev(), it.ino()) == identity))
}

/// Of a regular file, by whatever link it is reached.
fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()))
}
