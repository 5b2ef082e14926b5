//! Where each task went, as CSV.

use std::io::{self, Write};

use allot_simulator::Placed;

use super::{Report, Results};

impl Report<'_> {
    /// Of the first run.
    pub(crate) fn write_placements(&self, out: &mut dyn Write) -> io::Result<()> {
        let placements = match &self.results {
            Results::Packed { all, .. } => {
                all.first().and_then(|(_, runs)| runs.first()).map(|run| &run.placements)
            }
            Results::Replayed { all, .. } => all.first().map(|(_, run)| &run.placements),
        };
        let mut out = csv::Writer::from_writer(out);
        out.write_record(["task", "node", "devices"])?;
        for Placed { job, task, copy, node, gpus } in placements.into_iter().flatten() {
            let mut name = self.trace.jobs[*job].task_name(*task);
            name.extend((*copy > 0).then(|| format!("#{copy}")));
            out.write_record(
                [&name, &self.nodes[*node].name, &gpus.join("|")].map(|it| inert(it)),
            )?;
        }
        out.flush()
    }
}

/// A spreadsheet would run what begins like a formula.
fn inert(text: &str) -> String {
    let mark = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    format!("{mark}{text}")
}
