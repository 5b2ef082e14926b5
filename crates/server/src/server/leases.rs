//! When the tasks with leases on silent nodes are sure to have stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use allot_core::{AttemptId, Loss, NodeId, Outcome, Time};
use allot_protocol::agent::lease_grace;

use super::Server;
use crate::store::{Result, Store};

/// On top of a lease and its grace: for the kill itself, and for clocks that run at different rates.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Leases {
    ends: BTreeSet<(Time, NodeId, AttemptId)>,
    /// Those that have passed are still here.
    by_node: BTreeMap<NodeId, Vec<(Time, AttemptId)>>,
}

impl Leases {
    pub(super) fn due(&self) -> Option<Time> {
        self.ends.first().map(|&(due, ..)| due)
    }

    pub(super) fn are_running(&self, node: NodeId) -> bool {
        let mut own = self.by_node.get(&node).into_iter().flatten();
        own.any(|&(due, attempt)| self.ends.contains(&(due, node, attempt)))
    }

    /// For a node with a connection, on which any answer renews them.
    pub(super) fn suspend(&mut self, node: NodeId) {
        for (due, attempt) in self.by_node.remove(&node).into_iter().flatten() {
            self.ends.remove(&(due, node, attempt));
        }
    }

    fn insert(&mut self, due: Time, node: NodeId, attempt: AttemptId) {
        self.ends.insert((due, node, attempt));
        self.by_node.entry(node).or_default().push((due, attempt));
    }
}

impl<S: Store> Server<S> {
    /// The time of day has been set forwards, which must not cut a lease short.
    pub fn postpone_leases(&mut self, by: Duration) {
        for (due, node, attempt) in std::mem::take(&mut self.leases).ends {
            self.leases.insert(due + by, node, attempt);
        }
    }

    pub(super) fn start_leases(&mut self, node: NodeId, heard: Time) {
        self.leases.suspend(node);
        for attempt in self.scheduler.tenants(node) {
            if let Some(lease) = self.scheduler.job(attempt.job).and_then(|job| job.lease) {
                let due = heard + lease + lease_grace(lease) + lease / 100 + MARGIN;
                self.leases.insert(due, node, attempt);
            }
        }
    }

    pub(super) fn end_leases(&mut self, now: Time) -> Result<()> {
        while self.leases.due().is_some_and(|due| due <= now)
            && let Some((_, node, attempt)) = self.leases.ends.pop_first()
        {
            self.declare_end(node, attempt, Outcome::Lost(Loss::Silence), now)?;
        }
        Ok(())
    }
}
