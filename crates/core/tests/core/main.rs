//! The scheduler through its public interface, audited after every step.
#![allow(clippy::unwrap_used)]

mod applications;
mod backfill;
mod devices;
mod division;
mod fleet;
mod jobs;
mod lab;
mod many_nodes;
mod outages;
mod packing;
mod policy;
mod pools;
mod promises;
mod queue_model;
mod queue_promises;
mod queues;
mod reclaim;
mod routing;
mod several_nodes;
mod topology;
mod upheaval;
