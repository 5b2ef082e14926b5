//! Handing a job of the trace to the scheduler, over several nodes if one is too small.

use std::collections::BTreeSet;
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
    devices: BTreeSet<Resource>,
}

impl Intake {
    pub(crate) fn new(nodes: &[NodeSpec]) -> Self {
        let stocks = nodes.iter().flat_map(|node| &node.stocks);
        let devices = stocks.filter(|stock| stock.device.is_some());
        Self {
            sizes: nodes.iter().map(NodeSpec::totals).collect(),
            devices: devices.map(|stock| stock.resource.clone()).collect(),
        }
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
            (Err(refusal @ Refusal::NeverFits { .. }), Some(whole)) => (refusal, whole),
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
        for (resource, demand) in &mut split.demands {
            let all = total(request, resource);
            let is_whole = self.devices.contains(resource) && all >= Amount::ONE;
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
