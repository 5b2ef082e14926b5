//! How far a long simulation has come, on standard error.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::render::note;

/// Before the first report, and between two.
const ON_TERMINAL: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(200)];
const IN_LOG: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(15)];
const CLEAR: &str = "\r\x1b[K";

pub(super) struct Meter {
    is_terminal: bool,
    is_drawn: bool,
    due: Instant,
    interval: Duration,
    run: usize,
    runs: usize,
}

impl Meter {
    pub(super) fn new(runs: usize) -> Self {
        let is_terminal = io::stderr().is_terminal();
        let [first, interval] = if is_terminal { ON_TERMINAL } else { IN_LOG };
        Self { is_terminal, is_drawn: false, due: Instant::now() + first, interval, run: 0, runs }
    }

    pub(super) fn next_run(&mut self) -> impl FnMut(u64, u64) {
        self.run += 1;
        |done, all| self.report(done, all)
    }

    fn report(&mut self, done: u64, all: u64) {
        let now = Instant::now();
        if now < self.due {
            return;
        }
        self.due = now + self.interval;
        let mut text = format!("{done} of {all} tasks ({}%)", 100 * done / all.max(1));
        if self.runs > 1 {
            text = format!("run {} of {}, {text}", self.run, self.runs);
        }
        if self.is_terminal {
            self.is_drawn = true;
            io::stderr().write_all(format!("{CLEAR}{text}").as_bytes()).ok();
        } else {
            note(text);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_drawn {
            io::stderr().write_all(CLEAR.as_bytes()).ok();
        }
    }
}
