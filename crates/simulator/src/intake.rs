//! Handing a job of the trace to the scheduler, over several nodes if one is too small.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use allot_core::{
    Amount, Amounts, Job, NodeCount, NodeSpec, Refusal, Request, Resource, Scheduler, Wait,
};

use crate::trace::total;

/// Tasks that never ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unrunnable {
    /// Its position in the trace.
    pub job: usize,
    pub tasks: u64,
    pub obstacle: Obstacle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Refused(Refusal),
    /// They still waited when nothing else ran or was to come.
    Stuck(Option<Wait>),
}

pub(crate) struct Intake {
    /// The totals of each kind of node.
    sizes: BTreeSet<Amounts>,
    /// Each kind, with the most memory that one has.
    devices: BTreeMap<Resource, Option<u64>>,
}

impl Intake {
    pub(crate) fn new(nodes: &[NodeSpec]) -> Self {
        let mut devices = BTreeMap::new();
        for stock in nodes.iter().flat_map(|node| &node.stocks) {
            if let Some(device) = &stock.device {
                let largest = devices.entry(stock.resource.clone()).or_default();
                *largest = device.memory.max(*largest);
            }
        }
        Self { sizes: nodes.iter().map(NodeSpec::totals).collect(), devices }
    }

    /// The least that a task holds on all its nodes. A share that follows from a device's memory is
    /// that of the largest device.
    pub(crate) fn load(&self, request: &Request) -> Amounts {
        let each = request.demands.iter().map(|(resource, demand)| {
            let sizes = demand.memory.zip(self.devices.get(resource).copied().flatten());
            let share = sizes.and_then(|(needed, largest)| Amount::ratio(needed, largest));
            let each = demand.amount.max(share.unwrap_or_default().min(Amount::ONE));
            let all = each.units().saturating_mul(request.nodes.get().into());
            (resource.clone(), Amount::from_units(all))
        });
        each.collect()
    }

    /// A job that is split gets the fewest nodes that the scheduler accepts.
    pub(crate) fn submit(
        &self,
        scheduler: &mut Scheduler,
        job: Job,
        may_split: bool,
    ) -> Result<(), Refusal> {
        let whole = may_split.then(|| job.clone());
        let (refusal, whole) = match (scheduler.submit(job), whole) {
            (
                Err(refusal @ (Refusal::NeverFits { .. } | Refusal::TooFewNodes { .. })),
                Some(whole),
            ) => (refusal, whole),
            (verdict, _) => return verdict,
        };
        let counts = self.sizes.iter().filter_map(|size| nodes_needed(&whole.request, size));
        let counts: BTreeSet<_> = counts.filter(|&count| count > whole.request.nodes).collect();
        let mut of_fewest = None;
        for count in counts {
            let mut job = whole.clone();
            job.request = Arc::new(self.split(&whole.request, count));
            match scheduler.submit(job) {
                Ok(()) => return Ok(()),
                Err(refusal) => of_fewest = of_fewest.or(Some(refusal)),
            }
        }
        Err(of_fewest.unwrap_or(refusal))
    }

    /// In equal parts, with devices rounded up to whole ones.
    fn split(&self, request: &Request, nodes: NodeCount) -> Request {
        let mut split = Request { nodes, ..request.clone() };
        for (resource, demand) in split.demands.iter_mut() {
            let all = total(request, resource);
            let is_whole = self.devices.contains_key(resource) && all >= Amount::ONE;
            let step = if is_whole { Amount::ONE.units() } else { 1 };
            let steps = all.units().div_ceil(step).div_ceil(nodes.get().into());
            demand.amount = Amount::from_units(steps.saturating_mul(step));
        }
        split
    }
}

/// `None` if no number of nodes of this size would do.
fn nodes_needed(request: &Request, size: &Amounts) -> Option<NodeCount> {
    let mut most = 1;
    for resource in request.demands.keys() {
        match (total(request, resource).units(), size.of(resource).units()) {
            (0, _) => {}
            (_, 0) => return None,
            (all, each) => most = most.max(all.div_ceil(each)),
        }
    }
    NodeCount::new(most.try_into().ok()?)
}
