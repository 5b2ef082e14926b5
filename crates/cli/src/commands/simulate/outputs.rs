//! The files that a simulation writes. They are opened before it, so that a wrong path costs no time.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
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
        Ok(Self { path, file: File::options().append(true).create(true).open(path).in_file(path)? })
    }

    fn write(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        if identity(self.path).is_some() {
            self.file.set_len(0).in_file(self.path)?;
        }
        let mut out = BufWriter::new(self.file);
        write(&mut out).and_then(|()| out.flush()).in_file(self.path)
    }
}

/// Of a regular file, by whatever link it is reached.
fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()))
}
