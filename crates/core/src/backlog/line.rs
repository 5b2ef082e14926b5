//! Requests in an order, kept so that a search skips those that cannot start.

use std::hash::Hash;
use std::sync::Arc;

use smallvec::SmallVec;

use super::tree::FloorTree;
use crate::{Label, Request, Resource};

/// A waiting task, or the floor of several, as far as it matters to whether it may start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub(crate) request: &'a Request,
    /// Its job runs already, so a limit on running jobs does not hold it back.
    pub(crate) is_begun: bool,
    /// It is known to be in a queue whose guarantee is held for another job.
    pub(crate) is_paused: bool,
}

impl Shape<'_> {
    /// Whether it may start wherever the other may.
    pub(crate) fn is_smaller_kind_of(self, other: Shape<'_>) -> bool {
        (self.is_begun, self.is_paused) == (other.is_begun, other.is_paused)
            && self.request.is_smaller_kind_of(other.request)
    }
}

/// A [`Shape`] to keep.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Floor {
    pub(crate) request: Arc<Request>,
    pub(crate) is_begun: bool,
    pub(crate) is_paused: bool,
}

impl Floor {
    pub(super) fn of_job(request: Arc<Request>, is_begun: bool) -> Self {
        Self { request, is_begun, is_paused: false }
    }

    pub(crate) fn shape(&self) -> Shape<'_> {
        Shape { request: &self.request, is_begun: self.is_begun, is_paused: self.is_paused }
    }
}

/// Requests that ask for the same resources, and for roughly as many CPUs and GPUs. Mixed, the floor
/// of "few CPUs" and "few GPUs" would lead searches into branches in which nothing has both.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    /// Compared as one number. The least come first.
    traits: u64,
    /// Its label and its further resources, if it has any.
    rest: Option<Box<(Option<Label>, Vec<Resource>)>>,
}

impl Class {
    fn of(Shape { request, is_begun, is_paused }: Shape<'_>) -> Self {
        let demands = &request.demands;
        let magnitude = |resource| {
            demands.get(&resource).map_or(0, |d| d.amount.magnitude().map_or(1, |m| m as u8 + 2))
        };
        let traits = u64::from_be_bytes([
            magnitude(Resource::Gpu),
            magnitude(Resource::Cpu),
            // A node that is soon to end takes a task with no limit, and none with a long one.
            request.time.is_none().into(),
            demands.contains_key(&Resource::Memory).into(),
            (!request.nodes.is_one()).into(),
            request.protected.into(),
            is_paused.into(),
            is_begun.into(),
        ]);
        let others = demands.keys().rev().take_while(|r| matches!(r, Resource::Other(_)));
        let has_rest = request.label.is_some() || others.clone().next().is_some();
        let rest = has_rest.then(|| Box::new((request.label.clone(), others.cloned().collect())));
        Self { traits, rest }
    }

    fn shape<'a>(&self, request: &'a Request) -> Shape<'a> {
        let [.., is_paused, is_begun] = self.traits.to_be_bytes().map(|byte| byte == 1);
        Shape { request, is_begun, is_paused }
    }
}

/// One key may stand in several classes.
#[derive(Debug)]
pub(crate) struct Line<K>(Vec<(Class, FloorTree<K>)>);

impl<K> Default for Line<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Copy + Ord + Hash> Line<K> {
    pub(crate) fn insert(&mut self, key: K, floor: &Floor) {
        let class = Class::of(floor.shape());
        let position = self.position(&class).unwrap_or_else(|position| {
            self.0.insert(position, (class, FloorTree::default()));
            position
        });
        self.0[position].1.insert(key, Arc::clone(&floor.request));
    }

    pub(crate) fn remove(&mut self, key: K, floor: &Floor) {
        let Ok(position) = self.position(&Class::of(floor.shape())) else { return };
        let (_, tree) = &mut self.0[position];
        tree.remove(key);
        if tree.floor().is_none() {
            self.0.remove(position);
        }
    }

    /// Replaces what stands for one key with what stands for another.
    pub(crate) fn replace(&mut self, (old, was): (K, &[Floor]), (new, is): (K, &[Floor])) {
        for floor in was {
            if !is.contains(floor) {
                self.remove(old, floor);
            } else if old != new && !self.rename(old, new, floor) {
                self.remove(old, floor);
                self.insert(new, floor);
            }
        }
        is.iter().filter(|floor| !was.contains(floor)).for_each(|floor| self.insert(new, floor));
    }

    fn rename(&mut self, old: K, new: K, floor: &Floor) -> bool {
        self.position(&Class::of(floor.shape())).is_ok_and(|at| self.0[at].1.rename(old, new))
    }

    fn position(&self, class: &Class) -> Result<usize, usize> {
        self.0.binary_search_by(|(listed, _)| listed.cmp(class))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_protected(&self) -> bool {
        self.0.iter().any(|(_, tree)| tree.floor().is_some_and(|floor| floor.protected))
    }

    /// Of the floors of its classes that pass, those that have no smaller one of their kind. If any
    /// of its requests can start, one of these can.
    pub(crate) fn floors(&self, passes: impl Fn(Shape<'_>) -> bool) -> Floors {
        let mut floors = Floors::new();
        for (class, request) in
            self.0.iter().filter_map(|(class, tree)| Some((class, tree.floor()?)))
        {
            let shape = class.shape(request);
            if !floors.iter().any(|floor| floor.shape().is_smaller_kind_of(shape)) && passes(shape)
            {
                let Shape { is_begun, is_paused, .. } = shape;
                floors.push(Floor { request: Arc::clone(request), is_begun, is_paused });
            }
        }
        floors
    }

    pub(crate) fn first(&self) -> Option<K> {
        self.0.iter().filter_map(|(_, tree)| Some(tree.first(None)?.0)).min()
    }

    /// The first key strictly between two whose request passes `can_start`, which must also pass every
    /// request of that kind that is smaller or shorter than one that it passes.
    pub(crate) fn find(
        &self,
        after: Option<K>,
        before: Option<K>,
        mut can_start: impl FnMut(Shape<'_>) -> bool,
    ) -> Option<K> {
        let mut firsts = SmallVec::<[_; 8]>::new();
        for (class, tree) in &self.0 {
            if let Some((key, first)) =
                tree.first(after).filter(|&(key, _)| before.is_none_or(|before| key < before))
            {
                firsts.push((key, first, class, tree));
            }
        }
        // Most often it is the first of its class, so no tree is searched beyond the best of those.
        let (mut best, mut failed) = (None, 0);
        while let Some(next) = (failed..firsts.len()).min_by_key(|&position| &firsts[position].0) {
            let (key, first, class, _) = firsts[next];
            if can_start(class.shape(first)) {
                best = Some(key);
                break;
            }
            firsts.swap(failed, next);
            failed += 1;
        }
        for &(key, first, class, tree) in &firsts[..failed] {
            let mut passes = |request: &Request| {
                !std::ptr::eq(request, first) && can_start(class.shape(request))
            };
            best = tree.find(key, best.or(before), &mut passes).or(best);
        }
        best
    }
}

pub(crate) type Floors = SmallVec<[Floor; 4]>;
