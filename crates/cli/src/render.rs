//! Writing to the terminal. The words themselves are the API's, and JSON is in [`json`].

pub(crate) mod check;
pub(crate) mod json;
pub(crate) mod simulate;
pub(crate) mod spark;
mod table;
pub(crate) mod tree;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

pub(crate) use allot_api::words::*;

pub(crate) use self::table::Table;

/// One line on standard error, in one write. There is nowhere to report a failure.
pub(crate) fn note(message: impl Display) {
    io::stderr().write_all(format!("allot: {message}\n").as_bytes()).ok();
}

pub(crate) fn stream(is_error: bool) -> BufWriter<Box<dyn Write>> {
    BufWriter::new(if is_error { Box::new(io::stderr()) } else { Box::new(io::stdout()) })
}
