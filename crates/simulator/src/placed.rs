//! Where a task went.

use std::sync::Arc;

use allot_core::{Grant, Resource};

/// One task on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed {
    /// Positions in the trace, and in that job.
    pub job: usize,
    pub task: u32,
    /// Above 0 for the copies that resizing adds.
    pub copy: u32,
    /// Its position in the list of nodes.
    pub node: usize,
    /// Their addresses.
    pub gpus: Vec<Arc<str>>,
}

/// Numbers come in their order.
pub(crate) fn gpus(grant: &Grant) -> Vec<Arc<str>> {
    let mut gpus: Vec<_> =
        grant.parts_of(&Resource::Gpu).filter_map(|part| part.address.clone()).collect();
    gpus.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    gpus
}
