//! The nodes that a trace runs on.

use allot_core::{
    Amount, Amounts, Device, Label, NodeId, NodeSpec, Policy, Resource, Scheduler, Stock, Time,
};

/// A node without its name.
#[derive(Clone, Debug, Default)]
pub struct NodeKind {
    pub label: Option<Label>,
    /// All but its GPUs.
    pub counted: Amounts,
    pub gpus: u32,
    pub gpu_model: Option<String>,
    pub gpu_memory: Option<u64>,
}

impl NodeKind {
    /// Its GPUs' addresses are their indices.
    pub fn named(&self, name: String) -> NodeSpec {
        let counted = self.counted.iter().map(|(r, total)| Stock::counted(r.clone(), total));
        let gpus = (0..self.gpus).map(|index| {
            let (address, model) = (index.to_string().into(), self.gpu_model.clone());
            let device = Device { address, model, memory: self.gpu_memory, ..Device::default() };
            Stock::device(Resource::Gpu, device)
        });
        NodeSpec {
            name,
            label: self.label.clone(),
            stocks: counted.chain(gpus).collect(),
            terms: Default::default(),
        }
    }
}

pub fn gpus_of(nodes: &[NodeSpec]) -> Amount {
    let stocks = nodes.iter().flat_map(|node| &node.stocks);
    stocks.filter(|stock| stock.resource == Resource::Gpu).map(|stock| stock.total).sum()
}

/// Each node's id is its position.
pub(crate) fn scheduler(
    nodes: impl Iterator<Item = NodeSpec>,
    policy: Policy,
    now: Time,
) -> Scheduler {
    let mut scheduler = Scheduler::default();
    scheduler.configure(policy, now);
    scheduler.join_all((0..).map(NodeId).zip(nodes), now);
    scheduler
}
