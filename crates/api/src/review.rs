//! What `check` and `reload` say about a configuration. It looks at no file and at no user database.

mod people;
mod queues;
mod warnings;

use allot_config::{Places, PoolConfig};
use allot_core::{Cluster, InEffect, Label, NodeUse, QueuePath, QueueSpec};

pub use self::people::mentions;
pub use self::queues::divide;
pub use self::warnings::amount_warnings;

/// The names that queues made from templates go by. No real queue can have them.
pub const LEAF: &str = "{template}";
pub const PARENT: &str = "{parent_template}";

/// Or a template.
pub struct Queue<'a> {
    pub spec: &'a QueueSpec,
    pub effect: InEffect,
}

pub fn on(label: &Option<Label>) -> String {
    label.as_ref().map(|label| format!(" on {label}")).unwrap_or_default()
}

/// Its place, and its name. A template has the place of the queue that it is in.
fn located(queue: &QueuePath, places: &Places) -> String {
    let mut upwards = std::iter::successors(Some(queue.clone()), QueuePath::parent);
    match upwards.find_map(|path| places.queues.get(&path)) {
        Some(place) => format!("{place}: {}", queue.short()),
        None => queue.short().to_owned(),
    }
}

/// Adds the nodes that are of no pool, and each pool at its largest.
pub fn grow(cluster: &mut Cluster, nodes: impl Iterator<Item = NodeUse>, pools: &[PoolConfig]) {
    for NodeUse { label, stocks, .. } in nodes.filter(|node| node.terms.pool.is_none()) {
        let has = stocks.into_iter().map(|used| (used.stock.resource, used.stock.total));
        cluster.entry(label).or_default().add(&has.collect());
    }
    for PoolConfig { shape, growth, .. } in pools {
        cluster
            .entry(shape.label.clone())
            .or_default()
            .add(&shape.amounts.times(growth.max.into()));
    }
}
