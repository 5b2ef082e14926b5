//! Output that waits on disk while its client cannot be reached.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use allot_protocol::encode;
use allot_protocol::relay::FromTask;

pub(super) struct Spool {
    folder: PathBuf,
    /// It has no name, and goes when it is empty.
    file: Option<File>,
    /// Where the next item is read, and where one is written.
    start: u64,
    end: u64,
    /// Those behind the file's, which the disk did not take.
    overflow: VecDeque<FromTask>,
}

impl Spool {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, file: None, start: 0, end: 0, overflow: VecDeque::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.start == self.end && self.overflow.is_empty()
    }

    /// Returns whether the disk took it. It is kept either way.
    pub(super) fn push(&mut self, item: FromTask) -> bool {
        let is_written = self.overflow.is_empty() && self.write(&item).is_ok();
        self.overflow.extend((!is_written).then_some(item));
        is_written
    }

    pub(super) fn pop(&mut self) -> Option<FromTask> {
        let item = self.read();
        if item.is_none() {
            (self.file, self.start, self.end) = (None, 0, 0);
        }
        item.or_else(|| self.overflow.pop_front())
    }

    fn write(&mut self, item: &FromTask) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        let line = encode(item);
        let record = [&line.len().to_ne_bytes()[..], &line].concat();
        file.write_all_at(&record, self.end)?;
        self.end += record.len() as u64;
        Ok(())
    }

    fn read(&mut self) -> Option<FromTask> {
        let (file, mut length) = (self.file.as_ref().filter(|_| self.start < self.end)?, [0; _]);
        file.read_exact_at(&mut length, self.start).ok()?;
        let mut line = vec![0; usize::from_ne_bytes(length)];
        file.read_exact_at(&mut line, self.start + length.len() as u64).ok()?;
        self.start += (length.len() + line.len()) as u64;
        serde_json::from_slice(&line).ok()
    }
}
