//! An amount for each of several resources.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Amount, Request, Resource};

/// A resource that is listed with 0 differs from one that is left out: a bound of 0 lets nothing
/// in, and a missing bound is unlimited.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Amounts(SmallVec<[(Resource, Amount); 3]>);

impl Amounts {
    pub fn get(&self, resource: &Resource) -> Option<Amount> {
        self.0.iter().find(|(listed, _)| listed == resource).map(|&(_, amount)| amount)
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
        *self.entry(resource, amount) = amount;
    }

    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(resource, more)| *self.entry(resource, Amount::ZERO) += more);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.0.iter_mut().for_each(|(resource, amount)| *amount -= other.of(resource));
    }

    /// What is left of these bounds.
    pub(crate) fn less(&self, used: &Self) -> Self {
        Self(self.iter().map(|(r, bound)| (r.clone(), bound - used.of(r))).collect())
    }

    /// Makes these bounds as strict as the others too.
    pub(crate) fn tighten(&mut self, others: &Self) {
        for (resource, other) in others.iter() {
            let own = self.entry(resource, other);
            *own = other.min(*own);
        }
    }

    /// The resources in which a load is above these bounds.
    pub(crate) fn exceeded_by<'a>(&'a self, load: &'a Self) -> impl Iterator<Item = &'a Resource> {
        self.iter().filter(|(resource, bound)| load.of(resource) > *bound).map(|(r, _)| r)
    }

    pub(crate) fn holds(&self, load: &Self) -> bool {
        self.exceeded_by(load).next().is_none()
    }

    /// Whether these bounds hold the least that a task would.
    pub(crate) fn admits(&self, request: &Request) -> bool {
        self.iter().all(|(resource, bound)| {
            let demand = request.demands.get(resource);
            demand.is_none_or(|demand| request.nodes.times(demand.least()) <= bound)
        })
    }

    pub(crate) fn lists_any_of(&self, other: &Self) -> bool {
        other.iter().any(|(resource, _)| self.get(resource).is_some())
    }

    /// The largest fraction that it is of `whole`, in any resource.
    pub(crate) fn dominant_share(&self, whole: &Self) -> Amount {
        let shares =
            self.iter().filter_map(|(r, own)| Amount::ratio(own.units(), whole.of(r).units()));
        shares.max().unwrap_or_default()
    }

    fn entry(&mut self, resource: &Resource, default: Amount) -> &mut Amount {
        let found = self.0.binary_search_by(|(listed, _)| listed.cmp(resource));
        let position = found.unwrap_or_else(|position| {
            self.0.insert(position, (resource.clone(), default));
            position
        });
        &mut self.0[position].1
    }
}

/// Sums the amounts of a resource that comes more than once.
impl FromIterator<(Resource, Amount)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Resource, Amount)>>(items: I) -> Self {
        let mut amounts = Self::default();
        for (resource, amount) in items {
            *amounts.entry(&resource, Amount::ZERO) += amount;
        }
        amounts
    }
}
