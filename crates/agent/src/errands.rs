//! Work that may block, done in threads whose results wake an event loop.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

pub struct Errands<T> {
    results: (mpsc::Sender<T>, mpsc::Receiver<T>),
    /// A thread writes to the first, and the loop waits on the second.
    bell: (Arc<UnixStream>, UnixStream),
}

impl<T: Send + 'static> Errands<T> {
    pub fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        let (writer, reader) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        registry.register(&mut SourceFd(&reader.as_raw_fd()), token, Interest::READABLE)?;
        Ok(Self { results: mpsc::channel(), bell: (writer.into(), reader) })
    }

    pub fn send(&self, errand: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
        let deliver = self.courier();
        thread::Builder::new().spawn(move || deliver(errand())).map(drop)
    }

    /// For a thread that has results again and again. It counts as under way while it lives.
    pub fn courier(&self) -> impl Fn(T) + Send + Sync + use<T> {
        let (results, bell) = (self.results.0.clone(), Arc::clone(&self.bell.0));
        move |result| {
            // These fail only if the loop has ended.
            results.send(result).ok();
            (&*bell).write_all(&[0]).ok();
        }
    }

    /// How many have not finished.
    pub fn under_way(&self) -> usize {
        Arc::strong_count(&self.bell.0) - 1
    }

    /// Call it for each event of its token.
    pub fn take(&mut self) -> Vec<T> {
        while self.bell.1.read(&mut [0; 64]).is_ok_and(|length| length > 0) {}
        self.results.1.try_iter().collect()
    }
}
