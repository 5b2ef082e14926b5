//! Nodes by how much they have free, so that a search passes over those that are too full.
//!
//! Nodes with the same devices are of one *kind*. Those lie on *shelves* by the largest demand
//! for devices that they could meet, and on a shelf by their free CPUs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::nodes::{Booked, Layout, Node, Scope, Zone};
use crate::{Amount, Request, Resource};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Vacancies {
    kinds: Vec<Kind>,
    /// For each node, its kind and where it lies there.
    spots: Vec<(usize, Option<(Amount, Vacancy)>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Kind {
    zone: Arc<Zone>,
    layout: Layout,
    /// The devices that its shelves go by: GPUs, if it has any.
    devices: Option<Resource>,
    /// By the number of wholly free devices, or else by the largest free share of one.
    shelves: BTreeMap<Amount, BTreeSet<Vacancy>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Vacancy {
    cpu: Amount,
    memory: Amount,
    /// So that of equal nodes the first is the roomiest.
    position: Reverse<usize>,
}

impl Vacancies {
    /// With none of them listed.
    pub(crate) fn new(nodes: &[Node]) -> Self {
        let (mut kinds, mut numbers) = (Vec::new(), BTreeMap::new());
        let spots = nodes.iter().map(|node| {
            let key = (node.zone.number, node.layout.without_counts());
            let kind = numbers.entry(key).or_insert_with_key(|(_, layout)| {
                let is_device = |r: &&Resource| layout.cards[layout.range(r).start].is_some();
                let devices = layout.resources().find(is_device).cloned();
                let (zone, layout) = (Arc::clone(&node.zone), layout.clone());
                kinds.push(Kind { zone, layout, devices, shelves: BTreeMap::new() });
                kinds.len() - 1
            });
            (*kind, None)
        });
        Self { spots: spots.collect(), kinds }
    }

    /// Lists a node with this much booked, or takes it off.
    pub(crate) fn set(&mut self, node: &Node, booked: Option<&Booked>) {
        let (kind, spot) = &mut self.spots[node.position];
        let kind = &mut self.kinds[*kind];
        let new = booked.map(|booked| kind.spot(node, booked));
        if new == *spot {
            return;
        }
        if let Some((reach, vacancy)) = new {
            kind.shelves.entry(reach).or_default().insert(vacancy);
        }
        if let Some((reach, vacancy)) = std::mem::replace(spot, new)
            && kind.shelves.get_mut(&reach).is_some_and(|on| on.remove(&vacancy) && on.is_empty())
        {
            kind.shelves.remove(&reach);
        }
    }

    /// The positions of all listed nodes on which the request fits, and of a few more.
    pub(crate) fn likely(
        &self,
        request: &Request,
        scope: &Scope<'_>,
    ) -> impl Iterator<Item = usize> {
        let [cpu, memory] = [Resource::Cpu, Resource::Memory].map(|r| request.amount(&r));
        let shelves = self.suitable(request, scope).flat_map(|kind| {
            let least = kind.devices.as_ref().and_then(|devices| request.demands.get(devices));
            kind.shelves.range(least.map_or(Amount::ZERO, |demand| demand.least())..).rev()
        });
        let vacancies = shelves
            .flat_map(move |(_, shelf)| shelf.iter().rev().take_while(move |v| v.cpu >= cpu));
        vacancies.filter(move |vacancy| vacancy.memory >= memory).map(|vacancy| vacancy.position.0)
    }

    /// The positions of the listed nodes that suit the request and have the most free of what it wants.
    pub(crate) fn roomiest(
        &self,
        request: &Request,
        scope: &Scope<'_>,
        count: usize,
    ) -> Vec<usize> {
        let mut roomiest = Vec::new();
        for kind in self.suitable(request, scope) {
            let wanted = kind.devices.as_ref().map(|r| request.amount(r)).unwrap_or_default();
            let all = kind.shelves.iter().rev().flat_map(|(&reach, shelf)| {
                shelf.iter().rev().map(move |&vacancy| Reverse((reach.min(wanted), vacancy)))
            });
            roomiest.extend(all.take(count));
        }
        roomiest.sort_unstable();
        roomiest.iter().take(count).map(|Reverse((_, vacancy))| vacancy.position.0).collect()
    }

    fn suitable(&self, request: &Request, scope: &Scope<'_>) -> impl Iterator<Item = &Kind> {
        self.kinds.iter().filter(|kind| {
            !kind.shelves.is_empty()
                && scope.ceiling(&kind.zone).is_some()
                && kind.layout.suits(request)
        })
    }
}

impl Kind {
    fn spot(&self, node: &Node, booked: &Booked) -> (Amount, Vacancy) {
        let free = |resource: &Resource| {
            node.layout.range(resource).map(|at| node.layout.totals[at] - booked.0[at])
        };
        let reach = self.devices.as_ref().map_or(Amount::ZERO, |devices| {
            let whole: Amount = free(devices).filter(|&free| free >= Amount::ONE).sum();
            free(devices).fold(whole, Amount::max)
        });
        let [cpu, memory] = [Resource::Cpu, Resource::Memory].map(|r| free(&r).sum());
        (reach, Vacancy { cpu, memory, position: Reverse(node.position) })
    }
}
