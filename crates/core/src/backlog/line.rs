//! Requests in an order, kept so that a search skips those that cannot start.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use super::tree::FloorTree;
use crate::{Label, Request, Resource};

/// A waiting task, or the floor of several, as far as it matters to whether it may start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub(crate) request: &'a Request,
    /// Its job runs already, so a limit on running jobs does not hold it back.
    pub(crate) is_begun: bool,
}

/// Requests that ask for the same resources, and for roughly as many CPUs and GPUs. Mixed, the floor
/// of "few CPUs" and "few GPUs" would lead searches into branches in which nothing has both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Class {
    magnitudes: [Option<u32>; 2],
    is_begun: bool,
    has_one_node: bool,
    is_protected: bool,
    label: Option<Label>,
    resources: Arc<[Resource]>,
}

impl Class {
    pub(super) fn of(Shape { request, is_begun }: Shape<'_>) -> Self {
        let magnitude = |resource| request.demands.get(&resource)?.amount.magnitude();
        Self {
            magnitudes: [Resource::Cpu, Resource::Gpu].map(magnitude),
            is_begun,
            has_one_node: request.nodes.is_one(),
            is_protected: request.protected,
            label: request.label.clone(),
            resources: request.demands.keys().cloned().collect(),
        }
    }

    pub(crate) fn shape<'a>(&self, request: &'a Request) -> Shape<'a> {
        Shape { request, is_begun: self.is_begun }
    }
}

/// One key may stand in several classes.
#[derive(Debug)]
pub(crate) struct Line<K>(BTreeMap<Class, FloorTree<K>>);

impl<K> Default for Line<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Copy + Ord + Hash> Line<K> {
    pub(crate) fn insert(&mut self, class: &Class, key: K, request: Arc<Request>) {
        self.0.entry(class.clone()).or_default().insert(key, request);
    }

    pub(crate) fn remove(&mut self, class: &Class, key: K) {
        let Some(tree) = self.0.get_mut(class) else { return };
        tree.remove(key);
        if tree.floor().is_none() {
            self.0.remove(class);
        }
    }

    pub(crate) fn floors(&self) -> impl Iterator<Item = (&Class, &Arc<Request>)> {
        self.0.iter().filter_map(|(class, tree)| Some((class, tree.floor()?)))
    }

    pub(crate) fn first(&self) -> Option<K> {
        self.0.values().filter_map(|tree| Some(tree.first(None)?.0)).min()
    }

    /// The first key behind `after` whose request passes `can_start`, which must also pass every
    /// request of that class that is smaller or shorter than one that it passes.
    pub(crate) fn find(
        &self,
        after: Option<K>,
        mut can_start: impl FnMut(Shape<'_>) -> bool,
    ) -> Option<K> {
        let firsts =
            self.0.iter().filter_map(|(class, tree)| Some((tree.first(after)?, class, tree)));
        let mut firsts: Vec<_> = firsts.collect();
        firsts.sort_unstable_by_key(|&((key, _), ..)| key);
        // Most often it is the first of its class, so no tree is searched beyond the best of those.
        let passing =
            firsts.iter().position(|((_, first), class, _)| can_start(class.shape(first)));
        let mut best = passing.map(|position| firsts[position].0.0);
        for &((first, _), class, tree) in &firsts[..passing.unwrap_or(firsts.len())] {
            best = tree.find(first, best, &mut |request| can_start(class.shape(request))).or(best);
        }
        best
    }
}
