//! An amount for each of several resources.

use serde::{Deserialize, Serialize};

use crate::{Amount, ByResource, Request, Resource};

/// A resource that is listed with 0 differs from one that is left out: a bound of 0 lets nothing
/// in, and a missing bound is unlimited.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Amounts(pub(crate) ByResource<Amount>);

impl Amounts {
    pub fn get(&self, resource: &Resource) -> Option<Amount> {
        self.0.get(resource).copied()
    }

    /// Zero if it is not listed.
    pub fn of(&self, resource: &Resource) -> Amount {
        self.get(resource).unwrap_or_default()
    }

    /// In the order of [`Resource`].
    pub fn iter(&self) -> impl Iterator<Item = (&Resource, Amount)> + Clone {
        self.0.iter().map(|(resource, amount)| (resource, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, resource: &Resource, amount: Amount) {
        self.0.edit(resource, |own| *own = Some(amount));
    }

    pub fn add(&mut self, other: &Self) {
        self.0.merge(&other.0, |own, &more| *own.get_or_insert_default() += more);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.0.merge(&other.0, |own, &less| *own = own.map(|own| own - less));
    }

    pub fn times(&self, count: u64) -> Self {
        Self(self.0.map(|each| Amount::from_units(each.units().saturating_mul(count))))
    }

    /// How many times a load fits within these bounds.
    pub(crate) fn room_for(&self, load: &Self) -> u64 {
        let each =
            self.iter().filter_map(|(r, bound)| bound.units().checked_div(load.of(r).units()));
        each.min().unwrap_or(u64::MAX)
    }

    /// What is left of these bounds.
    pub(crate) fn less(&self, used: &Self) -> Self {
        let mut left = self.clone();
        left.subtract(used);
        left
    }

    /// Makes these bounds as strict as the others too.
    pub(crate) fn tighten(&mut self, others: &Self) {
        self.0.merge(&others.0, |own, &other| *own = Some(own.map_or(other, |own| own.min(other))));
    }

    pub(crate) fn raise_to(&mut self, others: &Self) {
        self.0.merge(&others.0, |own, &other| *own = (*own).max(Some(other)));
    }

    /// The resources in which a load is above these bounds.
    pub(crate) fn exceeded_by<'a>(&'a self, load: &'a Self) -> impl Iterator<Item = &'a Resource> {
        self.iter().filter(|(resource, bound)| load.of(resource) > *bound).map(|(r, _)| r)
    }

    pub(crate) fn holds(&self, load: &Self) -> bool {
        self.0.all_beside(&load.0, |bound, load| load.is_none_or(|load| load <= bound))
    }

    /// Whether these bounds hold the least that a task would.
    pub(crate) fn admits(&self, request: &Request) -> bool {
        self.0.all_beside(&request.demands, |&bound, demand| {
            demand.is_none_or(|demand| request.nodes.times(demand.least()) <= bound)
        })
    }

    pub(crate) fn lists_any_of(&self, other: &Self) -> bool {
        !self.0.all_beside(&other.0, |_, theirs| theirs.is_none())
    }

    pub(crate) fn lists_any_in(&self, request: &Request) -> bool {
        !self.0.all_beside(&request.demands, |_, demand| demand.is_none())
    }

    /// The largest fraction that it is of `whole`, in any resource.
    pub(crate) fn dominant_share(&self, whole: &Self) -> Amount {
        let mut largest = (0, 1);
        self.0.iter().for_each(|(resource, own)| {
            let (own, whole) = (own.units(), whole.of(resource).units());
            let times = |one: u64, other: u64| u128::from(one) * u128::from(other);
            if whole > 0 && times(own, largest.1) > times(largest.0, whole) {
                largest = (own, whole);
            }
        });
        Amount::ratio(largest.0, largest.1).unwrap_or(Amount::from_units(u64::MAX))
    }
}

/// Sums the amounts of a resource that comes more than once.
impl FromIterator<(Resource, Amount)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Resource, Amount)>>(items: I) -> Self {
        let mut amounts = Self::default();
        for (resource, amount) in items {
            amounts.0.edit(&resource, |own| *own.get_or_insert_default() += amount);
        }
        amounts
    }
}
