//! Aligned columns on standard output.

use std::fmt::Display;
use std::io::Write;

use tabwriter::TabWriter;

use super::{printable, stream};
use crate::error::Result;

const LONG: usize = 1 << 20;

pub(crate) struct Table {
    /// Cells parted by tabs, which no cell holds.
    text: String,
}

impl Table {
    pub(crate) fn new(header: &[&str]) -> Self {
        Self { text: header.join("\t") + "\n" }
    }

    /// For names on the left and values on the right.
    pub(crate) fn fields() -> Self {
        Self { text: String::new() }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.text += &cells.into_iter().map(|cell| printable(&cell)).collect::<Vec<_>>().join("\t");
        self.text.push('\n');
    }

    pub(crate) fn field(&mut self, name: &str, value: impl Display) {
        self.row([name.to_owned(), value.to_string()]);
    }

    pub(crate) fn optional(&mut self, name: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.field(name, value));
    }

    /// Later rows are then aligned only with each other.
    pub(crate) fn print_if_long(&mut self) -> Result<()> {
        if self.text.len() > LONG { self.print() } else { Ok(()) }
    }

    pub(crate) fn print(&mut self) -> Result<()> {
        let mut out = stream(false);
        self.lines()?.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        Ok(out.flush()?)
    }

    /// It is empty afterwards.
    pub(crate) fn lines(&mut self) -> Result<Vec<String>> {
        let mut aligned = Vec::new();
        let mut columns = TabWriter::new(&mut aligned).minwidth(0).padding(2);
        columns.write_all(std::mem::take(&mut self.text).as_bytes())?;
        columns.flush()?;
        Ok(String::from_utf8_lossy(&aligned)
            .lines()
            .map(|line| line.trim_end().to_owned())
            .collect())
    }
}
