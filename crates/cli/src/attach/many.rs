//! Many tasks that share this process's output, line by line, above a progress bar.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use allot_protocol::attach::{self, Handover};
use allot_protocol::client::Progress;
use rustix::event::PollFd;
use rustix::io::Errno;
use rustix::pipe::PipeFlags;
use rustix::process::{Resource, Rlimit};

use super::bar::Bar;
use super::{Lines, Streams};
use crate::error::{Context, Result};
use crate::ready::{Ready, readable};
use crate::render;

pub(crate) struct Many {
    null: File,
    /// Each task runs for as long as its connection is open.
    keepers: Vec<UnixStream>,
    pipes: Vec<Pipe>,
    buffer: Vec<u8>,
    bar: Bar,
}

struct Pipe {
    reader: OwnedFd,
    is_error: bool,
    lines: Lines,
}

impl Many {
    /// Make it after reading the limits that tasks inherit: it raises one.
    pub(crate) fn new() -> Result<Self> {
        let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
        let bar = Bar::new();
        let null = File::open("/dev/null").in_file("/dev/null")?;
        Ok(Self { null, keepers: Vec::new(), pipes: Vec::new(), buffer: vec![0; 64 << 10], bar })
    }

    fn open_pipe(&mut self, is_error: bool) -> io::Result<OwnedFd> {
        let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        self.pipes.push(Pipe { reader, is_error, lines: Lines::default() });
        Ok(writer)
    }
}

impl Pipe {
    /// Passes on one read's worth, and returns its length. `None`: nothing has come yet.
    fn relay(&mut self, buffer: &mut [u8], bar: &Bar) -> io::Result<Option<usize>> {
        let length = match rustix::io::read(&self.reader, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
            other => other?,
        };
        if length > 0 {
            self.write(bar, |lines, out| lines.push(&buffer[..length], out))?;
        }
        Ok(Some(length))
    }

    fn close(mut self, bar: &Bar) -> io::Result<()> {
        if self.lines.is_within_line() { self.write(bar, Lines::finish) } else { Ok(()) }
    }

    fn write(
        &mut self,
        bar: &Bar,
        write: impl FnOnce(&mut Lines, &mut BufWriter<Box<dyn Write>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = render::stream(self.is_error);
        bar.around(|| write(&mut self.lines, &mut out).and_then(|()| out.flush()))
    }
}

impl Streams for Many {
    fn attach(&mut self, keeper: UnixStream) -> Result<()> {
        let output = self.open_pipe(false).to("attach a task")?;
        let error = self.open_pipe(true).to("attach a task")?;
        let streams = [self.null.as_fd(), output.as_fd(), error.as_fd()];
        // If the keeper has gone, the server will say why.
        attach::hand_over(&keeper, &Handover { streams, is_terminal: false }).ok();
        self.keepers.push(keeper);
        Ok(())
    }

    fn sources(&self) -> Vec<PollFd<'_>> {
        let pipes = self.pipes.iter().map(|pipe| readable(&pipe.reader));
        self.keepers.iter().map(readable).chain(pipes).collect()
    }

    fn pump(&mut self, ready: &Ready) -> Result<()> {
        // A keeper speaks only to say that its task is over.
        self.keepers.retain(|keeper| !ready.has(keeper));
        let mut position = 0;
        while let Some(pipe) = self.pipes.get_mut(position) {
            if ready.has(&pipe.reader) && pipe.relay(&mut self.buffer, &self.bar)? == Some(0) {
                self.pipes.remove(position).close(&self.bar)?;
            } else {
                position += 1;
            }
        }
        Ok(())
    }

    fn forward(&mut self, _signal: c_int) -> bool {
        false
    }

    fn show(&mut self, progress: &Progress) {
        self.bar.show(progress.job.counts());
    }

    fn around<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.around(write)
    }

    fn finish(&mut self) -> Result<()> {
        self.bar.clear();
        for mut pipe in self.pipes.drain(..) {
            while pipe.relay(&mut self.buffer, &self.bar)?.is_some_and(|length| length > 0) {}
            pipe.close(&self.bar)?;
        }
        Ok(())
    }
}
