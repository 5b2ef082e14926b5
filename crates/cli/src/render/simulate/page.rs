//! The report as one HTML page, which runs no script and fetches nothing.

use std::io::{self, Write};

use allot_simulator::plot::Escaped;

use super::sheets::Sheet;
use super::{Report, Results, charts};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>allot simulate</title>
<style>
body { margin: 2rem auto; padding: 0 1rem; max-width: 76rem; font: 15px/1.5 sans-serif; color: #222;
  background: #fff }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin-top: 2rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1rem .2rem 0; text-align: left; border-bottom: 1px solid #e4e4e4;
  white-space: pre }
td:last-child { white-space: pre-wrap }
.charts { display: grid; gap: 1.5rem; align-items: start;
  grid-template-columns: repeat(auto-fit, minmax(min(34rem, 100%), 1fr)) }
svg { width: 100%; height: auto }
dl { max-width: 50rem } dt { font-weight: bold } dd { margin: 0 0 .5rem }
</style>
"#;

const PACKING_WORDS: &[(&str, &str)] = &[
    ("Demand, allocation", "What tasks asked for and what they hold, as shares of all GPUs."),
    ("Dropped", "No node had room when the task came, although an empty one would have."),
    ("Stranded", "The idle GPUs at the end, up to what the dropped tasks asked for."),
    ("Slivers", "What is idle of the GPUs that are partly in use."),
];

const REPLAY_WORDS: &[(&str, &str)] = &[
    (
        "Allocation",
        "The share of all GPU time that tasks held, from the first job to the last end.",
    ),
    (
        "Stranded",
        "At each moment, the lesser of the idle GPUs and those that waiting tasks ask for.",
    ),
    ("Wait", "All the time that a task spent waiting, also after a reclaim."),
    (
        "Under",
        "The time for which a queue held less than its guarantee while a task waited for more.",
    ),
    (
        "Owed",
        "The part of that time in which the rest of the guarantee was enough for such a task.",
    ),
    ("Lost", "The GPU-hours of reclaimed tasks since their start or their last checkpoint."),
];

impl Report<'_> {
    pub(crate) fn write_page(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{HEAD}<h1>{}</h1>", Escaped(&self.heading()))?;
        for note in &self.notes {
            writeln!(out, "<p>Note: {}.</p>", Escaped(note))?;
        }
        let mut sheets = self.sheets().into_iter();
        sheets.by_ref().take(1).try_for_each(|sheet| table(out, &sheet))?;
        let charts = charts::all(&self.results).concat();
        writeln!(out, "<h2>Plots</h2>\n<div class=\"charts\">\n{charts}</div>")?;
        sheets.try_for_each(|sheet| table(out, &sheet))?;

        writeln!(out, "<h2>Words</h2>\n<dl>")?;
        let is_packing = matches!(self.results, Results::Packed { .. });
        for (word, meaning) in if is_packing { PACKING_WORDS } else { REPLAY_WORDS } {
            writeln!(out, "<dt>{word}</dt><dd>{meaning}</dd>")?;
        }
        writeln!(out, "</dl>\n</html>")
    }
}

fn table(out: &mut dyn Write, Sheet { title, header, rows, .. }: &Sheet) -> io::Result<()> {
    writeln!(out, "<h2>{title}</h2>\n<div class=\"table\"><table>")?;
    for (tag, cells) in [("th", header)].into_iter().chain(rows.iter().map(|row| ("td", row))) {
        write!(out, "<tr>")?;
        cells.iter().try_for_each(|cell| write!(out, "<{tag}>{}</{tag}>", Escaped(cell)))?;
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</table></div>")
}
