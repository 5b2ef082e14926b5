//! A request, taken apart once so that each kind of node is quickly ruled in or out.

use smallvec::SmallVec;

use super::{FULL, Kind, percent};
use crate::nodes::Scope;
use crate::{Amount, Demand, Request, Resource};

pub(crate) struct Query<'a> {
    pub(crate) cpu: Amount,
    pub(crate) memory: Amount,
    others: SmallVec<[(&'a Resource, &'a Demand); 2]>,
}

/// What a task would take of the devices that a kind's shelves go by.
#[derive(Clone, Copy, Default)]
pub(crate) struct Take {
    pub(crate) devices: usize,
    /// At least this much of each, in percent.
    pub(crate) share: u8,
}

impl<'a> Query<'a> {
    pub(crate) fn new(request: &'a Request) -> Self {
        let mut query = Self { cpu: Amount::ZERO, memory: Amount::ZERO, others: SmallVec::new() };
        for (resource, demand) in request.demands.iter() {
            match resource {
                Resource::Cpu => query.cpu = demand.amount,
                Resource::Memory => query.memory = demand.amount,
                _ => query.others.push((resource, demand)),
            }
        }
        query
    }

    /// `None` if no node of the kind could serve it.
    pub(crate) fn on(&self, kind: &Kind, scope: &Scope<'_>) -> Option<Take> {
        let mut take = Take::default();
        for &(resource, demand) in self.others.as_slice() {
            if kind.devices.as_ref() == Some(resource) {
                let devices = demand.least().rounded_up() as usize;
                (devices <= kind.devices_per_node()).then_some(())?;
                take = Take { devices, share: percent(kind.share(demand)?) };
            } else if kind.layout.range(resource).is_empty() {
                return None;
            }
        }
        scope.ceiling(&kind.zone).map(|_| take)
    }
}

impl Take {
    /// The smallest gap that it may fit in, or [`FULL`] if it fits in none.
    pub(crate) fn least_gap(self) -> u8 {
        if self.devices == 1 { self.share } else { FULL }
    }
}
