//! Nodes by how much they have free, so that a search passes over those that are too full.
//!
//! Nodes with the same devices are of one *kind*. Each lies on a *shelf* for its number of wholly
//! free devices, and on one for each *gap*, which is what is free of a partly used device.

mod kind;
mod query;
mod shelf;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::from_fn;
use std::sync::Arc;

pub(crate) use self::kind::{FULL, Kind, Spot, percent};
pub(crate) use self::query::{Query, Take};
pub(crate) use self::shelf::{Shelf, Vacancy};
use crate::nodes::{Booked, Node, Scope};
use crate::{Request, Resource};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Vacancies {
    kinds: Vec<Kind>,
    markets: Vec<Market>,
    /// For each node, its kind and what it is listed with.
    spots: Vec<(usize, Option<Spot>)>,
}

/// The kinds that go by one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Market {
    resource: Option<Resource>,
    /// How many listed nodes have each number of wholly free devices.
    pub(crate) nodes: Vec<u32>,
}

impl Vacancies {
    /// With none of them listed.
    pub(crate) fn new(nodes: &[Node]) -> Self {
        let (mut kinds, mut numbers) = (Vec::new(), BTreeMap::new());
        let spots = nodes.iter().map(|node| {
            let key = (node.zone.number, node.layout.without_counts());
            let number = *numbers.entry(key).or_insert_with_key(|(_, layout)| {
                kinds.push(Kind::new(Arc::clone(&node.zone), layout.clone()));
                kinds.len() - 1
            });
            kinds[number].supply += kinds[number].devices_per_node() as u64;
            (number, None)
        });
        let (spots, mut markets) = (spots.collect(), Vec::<Market>::new());
        for kind in &mut kinds {
            let known = markets.iter().position(|market| market.resource == kind.devices);
            kind.market = known.unwrap_or_else(|| {
                markets.push(Market { resource: kind.devices.clone(), nodes: Vec::new() });
                markets.len() - 1
            });
            let nodes = &mut markets[kind.market].nodes;
            nodes.resize(nodes.len().max(kind.whole.len()), 0);
        }
        Self { kinds, markets, spots }
    }

    /// Lists a node with this much booked, or takes it off.
    pub(crate) fn set(&mut self, node: &Node, booked: Option<&Booked>) {
        let (kind, spot) = &mut self.spots[node.position];
        let kind = &mut self.kinds[*kind];
        let new = booked.map(|booked| kind.spot(node, booked));
        if new == *spot {
            return;
        }
        let nodes = &mut self.markets[kind.market].nodes;
        if let Some(old) = spot {
            kind.remove(old);
            nodes[old.whole] -= 1;
        }
        if let Some(new) = &new {
            kind.insert(new);
            nodes[new.whole] += 1;
        }
        *spot = new;
    }

    pub(crate) fn markets(&self) -> &[Market] {
        &self.markets
    }

    pub(crate) fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    /// The number of a node's kind.
    pub(crate) fn kind_of(&self, position: usize) -> usize {
        self.spots[position].0
    }

    pub(crate) fn spot(&self, position: usize) -> Option<&Spot> {
        self.spots[position].1.as_ref()
    }

    /// The positions of all listed nodes on which the request fits, and of a few more. Each comes once.
    pub(crate) fn likely(
        &self,
        request: &Request,
        scope: &Scope<'_>,
    ) -> impl Iterator<Item = usize> {
        let mut pinned = scope.pinned.filter(|&position| self.spot(position).is_some());
        let kinds = if scope.pinned.is_some() { &[] } else { &self.kinds[..] };
        let (query, mut kinds) = (Query::new(request), kinds.iter());
        // Written out, since nested adapters would cost more to set up than most searches take.
        let (mut shelves, mut vacancies, mut gap) = (None, None, FULL);
        from_fn(move || {
            loop {
                if let Some(vacancy) = vacancies.as_mut().and_then(Iterator::next) {
                    let Vacancy { position: Reverse(position), .. } = vacancy;
                    if gap == FULL || self.reach(position) == usize::from(gap) {
                        return Some(position);
                    }
                } else if let Some((size, shelf)) = shelves.as_mut().and_then(Iterator::next) {
                    (gap, vacancies) = (size, Some(Shelf::roomy(shelf, query.cpu, query.memory)));
                } else {
                    let Some(kind) = kinds.next() else { return pinned.take() };
                    shelves = query.on(kind, scope).map(|take| {
                        kind.whole(take.devices)
                            .map(|shelf| (FULL, shelf))
                            .chain(kind.gaps(take.least_gap()))
                    });
                }
            }
        })
    }

    /// The positions of the listed nodes whose devices suit the request, from the most whole ones down.
    pub(crate) fn roomiest(
        &self,
        request: &Request,
        scope: &Scope<'_>,
    ) -> impl Iterator<Item = usize> {
        let query = Query::new(request);
        let kinds: Vec<_> =
            self.kinds.iter().filter(|kind| query.on(kind, scope).is_some()).collect();
        let most = kinds.iter().map(|kind| kind.devices_per_node()).max().unwrap_or(0);
        let pairs = (0..kinds.len() * (most + 1)).rev();
        let shelves = pairs.filter_map(move |n| kinds[n % kinds.len()].whole.get(n / kinds.len()));
        shelves.filter(|shelf| !shelf.is_empty()).flat_map(Shelf::all).map(|v| v.position.0)
    }

    fn reach(&self, position: usize) -> usize {
        self.spot(position).map_or(0, Spot::reach)
    }
}
