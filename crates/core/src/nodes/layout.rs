//! A node's stocks without their names, so that equal nodes share one copy.

use std::ops::Range;

use super::Booked;
use crate::{Amount, ByResource, Demand, NodeSpec, Resource, model};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Layout {
    /// The positions of each resource's stocks.
    ranges: ByResource<(usize, usize)>,
    /// For each stock that is a device.
    pub(crate) cards: Vec<Option<Card>>,
    pub(crate) totals: Vec<Amount>,
    nothing: Booked,
}

/// What a request can tell of a device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Card {
    pub(crate) model: Option<String>,
    pub(crate) memory: Option<u64>,
}

impl Layout {
    /// The stocks must be sorted by resource.
    pub(super) fn of(spec: &NodeSpec) -> Self {
        let mut start = 0;
        let ranges = spec.stocks.chunk_by(|one, next| one.resource == next.resource).map(|alike| {
            start += alike.len();
            (alike[0].resource.clone(), (start - alike.len(), start))
        });
        let cards = spec.stocks.iter().map(|stock| {
            stock.device.as_ref().map(|d| Card { model: d.model.clone(), memory: d.memory })
        });
        Self {
            ranges: ranges.collect(),
            cards: cards.collect(),
            totals: spec.stocks.iter().map(|stock| stock.total).collect(),
            nothing: Booked(spec.stocks.iter().map(|_| Amount::ZERO).collect()),
        }
    }

    /// Empty for a resource that it does not have.
    #[inline]
    pub(crate) fn range(&self, resource: &Resource) -> Range<usize> {
        self.ranges.get(resource).map_or(0..0, |&(start, end)| start..end)
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.ranges.keys()
    }

    pub(crate) fn nothing_booked(&self) -> &Booked {
        &self.nothing
    }

    /// The same for nodes that differ only in how much they have of what is counted.
    pub(crate) fn without_counts(&self) -> Self {
        Self { totals: Vec::new(), ..self.clone() }
    }
}

impl Card {
    /// How much of it the demand would take, if it suits the demand at all.
    pub(crate) fn share(&self, demand: &Demand) -> Option<Amount> {
        if !self.is_wanted_model(demand) {
            return None;
        }
        let for_memory = match demand.memory {
            Some(bytes) => Amount::ratio(bytes, self.memory.filter(|&size| size >= bytes)?)?,
            None => Amount::ZERO,
        };
        Some(demand.amount.max(for_memory).clamp(Amount::SMALLEST, Amount::ONE))
    }

    pub(crate) fn is_wanted_model(&self, demand: &Demand) -> bool {
        let model = self.model.as_deref().unwrap_or_default();
        demand.models.is_empty() || demand.models.iter().any(|wanted| model::matches(wanted, model))
    }
}
