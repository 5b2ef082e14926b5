//! The nodes that have the same devices and label, on shelves by what is free of those devices.

use std::cmp::Reverse;
use std::iter::from_fn;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Shelf, Vacancy};
use crate::nodes::{Booked, Card, Layout, Node, Zone};
use crate::{Amount, Demand, Request, Resource};

/// A whole device, in the hundredths by which gaps are told apart.
pub(crate) const FULL: u8 = 100;

/// Rounded down, so that shares which fit in a gap still do when all are rounded.
pub(crate) fn percent(share: Amount) -> u8 {
    (share.min(Amount::ONE).units() / (Amount::ONE.units() / u64::from(FULL))) as u8
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub(crate) zone: Arc<Zone>,
    pub(crate) layout: Layout,
    /// The devices that its shelves go by: GPUs, if it has any.
    pub(crate) devices: Option<Resource>,
    pub(crate) market: usize,
    /// Each model and size of those devices once.
    cards: Vec<Card>,
    /// How many of those devices its nodes have together.
    pub(crate) supply: u64,
    /// By the number of wholly free devices. Every listed node is on one.
    pub(crate) whole: Vec<Shelf>,
    /// By percent. A node is on one for each size of gap that it has.
    gaps: Vec<Shelf>,
    /// A bit for each of those that is not empty.
    stocked: u128,
}

/// What is free on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Spot {
    pub(crate) vacancy: Vacancy,
    /// Of the devices, all together.
    pub(crate) free: Amount,
    pub(crate) whole: usize,
    /// In percent, for each partly used device.
    pub(crate) gaps: SmallVec<[u8; 16]>,
}

impl Kind {
    pub(super) fn new(zone: Arc<Zone>, layout: Layout) -> Self {
        let is_device = |r: &&Resource| layout.cards[layout.range(r).start].is_some();
        let devices = layout.resources().find(is_device).cloned();
        let range = devices.as_ref().map_or(0..0, |devices| layout.range(devices));
        let whole = vec![Shelf::default(); range.len() + 1];
        let gaps = vec![Shelf::default(); if range.is_empty() { 0 } else { FULL.into() }];
        let mut cards: Vec<_> = layout.cards[range].iter().flatten().cloned().collect();
        cards.sort();
        cards.dedup();
        Self { zone, layout, devices, market: 0, cards, supply: 0, whole, gaps, stocked: 0 }
    }

    pub(crate) fn devices_per_node(&self) -> usize {
        self.whole.len() - 1
    }

    /// What a request asks of the devices that its shelves go by.
    pub(crate) fn demand<'r>(&self, request: &'r Request) -> Option<&'r Demand> {
        request.demands.get(self.devices.as_ref()?)
    }

    /// The least that a demand would take of one of its devices, if any suits it.
    pub(crate) fn share(&self, demand: &Demand) -> Option<Amount> {
        if demand.suits_any() {
            return Some(demand.least().min(Amount::ONE));
        }
        self.cards.iter().filter_map(|card| card.share(demand)).min()
    }

    /// The shelves with at least so many wholly free devices that are not empty, roomiest first.
    pub(crate) fn whole(&self, least: usize) -> impl Iterator<Item = &Shelf> {
        self.whole[least..].iter().rev().filter(|shelf| !shelf.is_empty())
    }

    /// Likewise for the gaps from this size up.
    pub(crate) fn gaps(&self, least: u8) -> impl Iterator<Item = (u8, &Shelf)> {
        let mut left = self.stocked >> least << least;
        from_fn(move || {
            let gap = left.checked_ilog2()?;
            left ^= 1 << gap;
            Some((gap as u8, &self.gaps[gap as usize]))
        })
    }

    pub(super) fn spot(&self, node: &Node, booked: &Booked) -> Spot {
        let free = |resource: &Resource| {
            node.layout.range(resource).map(|at| node.layout.totals[at] - booked.0[at])
        };
        let [cpu, memory] = [Resource::Cpu, Resource::Memory].map(|r| free(&r).sum());
        let vacancy = Vacancy { cpu, memory, position: Reverse(node.position) };
        let mut spot = Spot { vacancy, free: Amount::ZERO, whole: 0, gaps: SmallVec::new() };
        for free in self.devices.as_ref().map(free).into_iter().flatten() {
            spot.free += free;
            if free >= Amount::ONE {
                spot.whole += 1;
            } else if !free.is_zero() {
                spot.gaps.push(percent(free));
            }
        }
        spot
    }

    pub(super) fn insert(&mut self, spot: &Spot) {
        self.whole[spot.whole].insert(spot.vacancy);
        for gap in spot.sizes_of_gaps() {
            self.gaps[usize::from(gap)].insert(spot.vacancy);
            self.stocked |= 1 << gap;
        }
    }

    pub(super) fn remove(&mut self, spot: &Spot) {
        self.whole[spot.whole].remove(spot.vacancy);
        for gap in spot.sizes_of_gaps() {
            let shelf = &mut self.gaps[usize::from(gap)];
            shelf.remove(spot.vacancy);
            self.stocked &= !(u128::from(shelf.is_empty()) << gap);
        }
    }
}

impl Spot {
    fn sizes_of_gaps(&self) -> impl Iterator<Item = u8> {
        let mut left = self.gaps.iter().fold(0u128, |bits, &gap| bits | 1 << gap);
        from_fn(move || left.checked_ilog2().inspect(|gap| left ^= 1 << gap).map(|gap| gap as u8))
    }

    /// The largest demand for devices that it could meet, in percent.
    pub(super) fn reach(&self) -> usize {
        let gap = self.gaps.iter().copied().max().unwrap_or_default();
        usize::from(gap).max(self.whole * usize::from(FULL))
    }
}
