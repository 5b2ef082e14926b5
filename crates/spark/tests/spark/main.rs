//! The check, against Spark's recorded answers and against its own promises.

#![cfg(test)]

mod advice;
mod allocation;
mod cases;
mod masters;
mod traps;

use allot_spark::{Conf, Options, Report, check};

/// `settings` are `KEY=VALUE`, parted by blanks, with `spark.` left off each key.
fn conf(settings: &str) -> Conf {
    let settings = settings.split_whitespace().map(|setting| setting.split_once('=').unwrap());
    settings.map(|(key, value)| (format!("spark.{key}"), value)).collect()
}

fn report(settings: &str) -> Report {
    check(&conf(settings), &Options::default())
}

fn kinds(report: &Report) -> Vec<&'static str> {
    report.findings.iter().map(|finding| finding.problem.kind()).collect()
}

/// Executors with one GPU that they can find.
const GPU: &str = "executor.resource.gpu.amount=1 executor.resource.gpu.discoveryScript=find.sh";
