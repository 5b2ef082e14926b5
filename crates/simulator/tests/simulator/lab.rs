//! Nodes and traces from text.

use allot_core::{Amount, NodeSpec, Resource};
use allot_simulator::read::{self, Options, Source};
use allot_simulator::{Trace, TraceJob};

pub(crate) fn source(text: &str) -> Source {
    Source { path: "in.csv".into(), text: text.to_owned() }
}

#[track_caller]
pub(crate) fn nodes(text: &str) -> Vec<NodeSpec> {
    read::nodes(&source(text)).unwrap().nodes
}

#[track_caller]
pub(crate) fn trace(text: &str) -> Trace {
    read::trace(&[source(text)], Options::default()).unwrap()
}

#[track_caller]
pub(crate) fn trace_error(text: &str) -> String {
    read::trace(&[source(text)], Options::default()).unwrap_err().to_string()
}

pub(crate) fn amount(text: &str) -> Amount {
    text.parse().unwrap()
}

/// On each of its nodes.
pub(crate) fn asks(job: &TraceJob, resource: Resource) -> Option<Amount> {
    job.request.demands.get(&resource).map(|demand| demand.amount)
}
