//! The one clock of a trace, which all its rows and files must share.

use allot_core::Time;

use super::{Cell, Problem, Result};

/// In 2001, before Slurm. So many seconds or more are Unix time, and so a date.
pub(super) const EARLIEST_UNIX_TIME: Time = Time(1_000_000_000_000);

#[derive(Default)]
pub(super) struct Clock {
    /// Whether the first time was a date, and its file and line.
    first: Option<(bool, String)>,
}

impl Clock {
    /// If the file has no such column, it is the beginning.
    pub(super) fn read(&mut self, cell: Cell<'_>) -> Result<Time> {
        let time = if cell.has_column() { cell.moment()? } else { Time(0) };
        let is_date = cell.is_date() || time >= EARLIEST_UNIX_TIME;
        match self.first.get_or_insert_with(|| (is_date, cell.place())) {
            (true, place) if !is_date => Err(cell.refuse(Problem::NoDate(place.clone()))),
            (false, place) if is_date => Err(cell.refuse(Problem::Date(place.clone()))),
            _ => Ok(time),
        }
    }
}
