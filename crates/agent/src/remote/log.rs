//! An attempt's output on its node, and how much of it the server has.
//!
//! `> /dev/stderr` in a task begins the file anew. The server's copy then goes on behind what it has.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use allot_core::AttemptId;
use allot_protocol::node::LARGEST_PIECE;

/// So many bytes tell a file that was begun anew and has outgrown the old one.
const TAIL: usize = 256;
/// Of the file beside it that keeps [`Log::cut`] for the next agent.
const CUT: &str = "cut";

pub(crate) fn path(logs: &Path, AttemptId { job, index, number }: AttemptId) -> PathBuf {
    logs.join(format!("{job}.{index}.{number}.log"))
}

pub(super) fn remove(logs: &Path, attempt: AttemptId) {
    let path = path(logs, attempt);
    fs::remove_file(path.with_extension(CUT)).ok();
    fs::remove_file(path).ok();
}

pub(super) struct Log {
    path: PathBuf,
    /// How much the server had when the file was last begun anew.
    cut: u64,
    /// How much of the present file it has.
    offset: u64,
    /// The end of the last piece, and where that is in the file.
    tail: (Vec<u8>, u64),
    /// An earlier agent may have sent some, and the server has yet to say how much.
    is_inherited: bool,
    is_wanted: bool,
}

impl Log {
    pub(super) fn new(logs: &Path, attempt: AttemptId) -> Self {
        let path = path(logs, attempt);
        let cut = fs::read_to_string(path.with_extension(CUT)).ok().and_then(|it| it.parse().ok());
        let is_inherited = fs::metadata(&path).is_ok_and(|file| file.len() > 0);
        Self {
            path,
            cut: cut.unwrap_or(0),
            offset: 0,
            tail: Default::default(),
            is_inherited,
            is_wanted: true,
        }
    }

    /// How much of the attempt's output the server has.
    pub(super) fn logged(&self) -> u64 {
        self.cut + self.offset
    }

    /// `None` if it wants no more.
    pub(super) fn set_logged(&mut self, length: Option<u64>) {
        self.offset = length.unwrap_or(0).saturating_sub(self.cut);
        (self.is_inherited, self.is_wanted) = (false, length.is_some());
    }

    /// What to send next, and whether nothing follows it. An empty piece asks what the server has.
    pub(super) fn piece(&mut self) -> (Option<Vec<u8>>, bool) {
        if !self.is_wanted {
            return (None, true);
        } else if self.is_inherited {
            return (Some(Vec::new()), false);
        }
        match self.read() {
            Some((bytes, is_last)) if !bytes.is_empty() => (Some(bytes), is_last),
            // One that is missing or unreadable counts as empty.
            _ => (None, true),
        }
    }

    fn read(&mut self) -> Option<(Vec<u8>, bool)> {
        let length = fs::metadata(&self.path).ok().filter(|it| it.len() > 0)?.len();
        let file = File::open(&self.path).ok()?;
        let read = |offset, count| {
            let mut bytes = vec![0; count];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let (tail, at) = &self.tail;
        if length < self.offset || read(*at, tail.len()).as_ref() != Some(tail) {
            (self.cut, self.offset, self.tail) = (self.logged(), 0, Default::default());
            fs::write(self.path.with_extension(CUT), self.cut.to_string()).ok();
        }
        let left = length - self.offset;
        let bytes = read(self.offset, left.min(LARGEST_PIECE as u64) as usize)?;
        if !bytes.is_empty() {
            let from = bytes.len().saturating_sub(TAIL);
            self.tail = (bytes[from..].to_vec(), self.offset + from as u64);
        }
        Some((bytes, left <= LARGEST_PIECE as u64))
    }
}
