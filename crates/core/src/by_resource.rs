//! A map from resources that keeps CPUs, memory and GPUs in place. Every decision reads and makes
//! many of these, and nearly all have nothing else.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Resource;

static COMMON: [Resource; 3] = [Resource::Cpu, Resource::Memory, Resource::Gpu];

/// In the order of [`Resource`].
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByResource<T> {
    common: [Option<T>; 3],
    /// Sorted. `None` rather than empty.
    others: Option<Box<[(Resource, T)]>>,
}

fn slot(resource: &Resource) -> Option<usize> {
    match resource {
        Resource::Cpu => Some(0),
        Resource::Memory => Some(1),
        Resource::Gpu => Some(2),
        Resource::Other(_) => None,
    }
}

impl<T> ByResource<T> {
    pub fn new() -> Self {
        Self { common: [None, None, None], others: None }
    }

    #[inline]
    pub fn get(&self, resource: &Resource) -> Option<&T> {
        match slot(resource) {
            Some(slot) => self.common[slot].as_ref(),
            None => self.others().iter().find(|(listed, _)| listed == resource).map(|(_, v)| v),
        }
    }

    pub fn contains_key(&self, resource: &Resource) -> bool {
        self.get(resource).is_some()
    }

    /// Returns what it had before.
    pub fn insert(&mut self, resource: Resource, value: T) -> Option<T> {
        let mut old = None;
        self.edit(&resource, |own| old = own.replace(value));
        old
    }

    pub fn remove(&mut self, resource: &Resource) -> Option<T> {
        let mut old = None;
        self.edit(resource, |own| old = own.take());
        old
    }

    /// Adds, changes or removes one value.
    #[inline]
    pub fn edit(&mut self, resource: &Resource, edit: impl FnOnce(&mut Option<T>)) {
        match slot(resource) {
            Some(slot) => edit(&mut self.common[slot]),
            None => self.edit_others(|others| {
                let found = others.binary_search_by(|(listed, _)| listed.cmp(resource));
                let mut value = found.ok().map(|position| others.remove(position).1);
                edit(&mut value);
                let (Ok(position) | Err(position)) = found;
                value.into_iter().for_each(|v| others.insert(position, (resource.clone(), v)));
            }),
        }
    }

    pub fn retain(&mut self, mut stays: impl FnMut(&Resource, &mut T) -> bool) {
        for (resource, own) in COMMON.iter().zip(&mut self.common) {
            own.take_if(|value| !stays(resource, value));
        }
        if self.others.is_some() {
            self.edit_others(|others| others.retain_mut(|(resource, v)| stays(resource, v)));
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Resource, &T)> + Clone {
        let common = COMMON.iter().zip(&self.common).filter_map(|(r, v)| Some((r, v.as_ref()?)));
        common.chain(self.others().iter().map(|(resource, value)| (resource, value)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Resource, &mut T)> {
        let common =
            COMMON.iter().zip(&mut self.common).filter_map(|(r, v)| Some((r, v.as_mut()?)));
        common.chain(self.others.iter_mut().flatten().map(|(resource, value)| (&*resource, value)))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Resource> + Clone {
        self.iter().map(|(resource, _)| resource)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.iter().map(|(_, value)| value)
    }

    pub fn len(&self) -> usize {
        self.common.iter().flatten().count() + self.others().len()
    }

    pub fn is_empty(&self) -> bool {
        self.common.iter().all(Option::is_none) && self.others.is_none()
    }

    /// Whether each of its values passes, beside the other map's for that resource.
    #[inline]
    pub(crate) fn all_beside<U>(
        &self,
        other: &ByResource<U>,
        passes: impl Fn(&T, Option<&U>) -> bool,
    ) -> bool {
        let is_passing = |slot: usize| {
            self.common[slot].as_ref().is_none_or(|own| passes(own, other.common[slot].as_ref()))
        };
        is_passing(2)
            && is_passing(0)
            && is_passing(1)
            && self.others().iter().all(|(resource, own)| passes(own, other.get(resource)))
    }

    /// Edits its value, if any, for each of the other map's.
    #[inline]
    pub(crate) fn merge<U>(&mut self, other: &ByResource<U>, merge: impl Fn(&mut Option<T>, &U)) {
        for (own, theirs) in self.common.iter_mut().zip(&other.common) {
            theirs.iter().for_each(|theirs| merge(own, theirs));
        }
        for (resource, theirs) in other.others() {
            self.edit(resource, |own| merge(own, theirs));
        }
    }

    #[inline]
    pub(crate) fn map<U>(&self, map: impl Fn(&T) -> U) -> ByResource<U> {
        let [cpu, memory, gpu] = &self.common;
        let common = [cpu.as_ref().map(&map), memory.as_ref().map(&map), gpu.as_ref().map(&map)];
        let others = self.others.as_ref().map(|all| all.iter().map(|(r, v)| (r.clone(), map(v))));
        ByResource { common, others: others.map(Iterator::collect) }
    }

    fn others(&self) -> &[(Resource, T)] {
        self.others.as_deref().unwrap_or_default()
    }

    #[cold]
    fn edit_others(&mut self, edit: impl FnOnce(&mut Vec<(Resource, T)>)) {
        let mut others = self.others.take().unwrap_or_default().into_vec();
        edit(&mut others);
        self.others = (!others.is_empty()).then(|| others.into());
    }
}

impl<T: Clone> Clone for ByResource<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.map(T::clone)
    }
}

impl<T> Default for ByResource<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Index<&Resource> for ByResource<T> {
    type Output = T;
    fn index(&self, resource: &Resource) -> &T {
        self.get(resource).expect("only a listed resource is looked up this way")
    }
}

impl<T> Extend<(Resource, T)> for ByResource<T> {
    fn extend<I: IntoIterator<Item = (Resource, T)>>(&mut self, items: I) {
        items.into_iter().for_each(|(resource, value)| drop(self.insert(resource, value)));
    }
}

impl<T> FromIterator<(Resource, T)> for ByResource<T> {
    fn from_iter<I: IntoIterator<Item = (Resource, T)>>(items: I) -> Self {
        let mut map = Self::new();
        map.extend(items);
        map
    }
}

impl<T, const N: usize> From<[(Resource, T); N]> for ByResource<T> {
    fn from(items: [(Resource, T); N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T: fmt::Debug> fmt::Debug for ByResource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<T: Serialize> Serialize for ByResource<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByResource<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #[test]
        fn behaves_as_an_ordered_map(
            edits in prop::collection::vec(
                (select(&["cpu", "memory", "gpu", "a", "fpga", "z"][..]), prop::option::of(0..9u8)),
                0..20,
            ),
        ) {
            let (mut own, mut plain) = (ByResource::new(), BTreeMap::new());
            for (name, value) in edits {
                let resource: Resource = name.parse().unwrap();
                let before = match value {
                    Some(v) => [own.insert(resource.clone(), v), plain.insert(resource, v)],
                    None => [own.remove(&resource), plain.remove(&resource)],
                };
                prop_assert_eq!(before[0], before[1]);
            }
            own.retain(|_, value| *value > 1);
            plain.retain(|_, value| *value > 1);
            prop_assert_eq!(serde_json::to_string(&own)?, serde_json::to_string(&plain)?);
            prop_assert_eq!(own, plain.into_iter().collect());
        }
    }
}
