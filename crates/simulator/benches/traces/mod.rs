//! What the benchmarks on public traces share.

use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Cargo adds flags of its own.
pub(crate) fn arguments() -> Vec<String> {
    std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect()
}

/// Cargo runs a benchmark in its crate's folder. A relative path is taken from the workspace's.
pub(crate) fn path(given: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(given)
}

/// The first argument or its child `trace`, whichever has `file`. If neither does, it says so.
pub(crate) fn folder(trace: &str, file: &str) -> Option<PathBuf> {
    let given = arguments().first().map(|given| path(given));
    let mut candidates = given.into_iter().flat_map(|given| [given.join(trace), given]);
    let found = candidates.find(|folder| folder.join(file).exists());
    if found.is_none() {
        println!("SKIPPED: give a folder with {file}; docs/simulate.md says where to get it");
    }
    found
}

pub(crate) fn verdict(target: &str, is_met: bool) {
    println!("  {}: {target}", if is_met { "met" } else { "MISSED" });
}
