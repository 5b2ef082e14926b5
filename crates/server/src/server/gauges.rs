//! How busy devices are, and since when those that are held have idled.

use std::time::Duration;

use allot_core::{NodeId, NodeUse, Time};
use allot_protocol::agent::Gauge;

use super::Server;
use crate::store::Store;

/// Agents measure every five seconds.
const STALE_AFTER: Duration = Duration::from_secs(30);
/// In percent. A card that only shows a desktop stays below it.
const IDLE_BELOW: u8 = 5;

impl<S: Store> Server<S> {
    pub(super) fn take_gauges(&mut self, node: NodeId, mut gauges: Vec<Gauge>, now: Time) {
        let node = self.node_mut(node);
        gauges.truncate(node.record.spec.stocks.len());
        let (measured, old) = &node.gauges;
        for gauge in &mut gauges {
            let last =
                old.iter().find(|old| old.device == gauge.device && now < *measured + STALE_AFTER);
            let is_idle = gauge.percent.is_some_and(|percent| percent < IDLE_BELOW);
            gauge.idle_since =
                is_idle.then(|| last.and_then(|last| last.idle_since).unwrap_or(now));
        }
        node.gauges = (now, gauges);
    }

    /// A device has idled only for as long as its oldest holder has run.
    pub(super) fn gauges_of(&self, usage: &NodeUse, now: Time) -> Vec<Gauge> {
        let recent = self
            .nodes
            .get(&usage.id)
            .map(|node| &node.gauges)
            .filter(|(at, _)| now < *at + STALE_AFTER);
        let gauges = recent.into_iter().flat_map(|(_, gauges)| gauges).map(|gauge| {
            let stock =
                usage.stocks.iter().find(|used| used.stock.id().as_ref() == Some(&gauge.device));
            let holders = stock.into_iter().flat_map(|used| &used.holders);
            let held =
                holders.filter_map(|holder| Some(self.running(holder.attempt)?.1.started)).min();
            Gauge {
                idle_since: gauge.idle_since.zip(held).map(|(idle, held)| idle.max(held)),
                ..gauge.clone()
            }
        });
        gauges.collect()
    }
}
