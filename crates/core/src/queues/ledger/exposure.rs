//! Which tasks might be reclaimed by anyone, kept so that no reclaim has to look at all tasks.

use std::collections::BTreeSet;

use super::{Entry, Right};
use crate::queues::{BranchId, Queues, Tally};
use crate::{Amounts, NodeId};

/// Equal tasks of one queue, which may swap charges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kin {
    queue: BranchId,
    part: usize,
    load: Amounts,
}

#[derive(Debug, Default)]
pub(crate) struct Exposed {
    /// The entries that are charged, but neither safe nor exempt.
    all: BTreeSet<u64>,
    /// On which what might be reclaimed has changed.
    pub(crate) nodes: Vec<NodeId>,
    /// Each time that one has got its first borrower or lost its last.
    pub(crate) kins: Vec<Kin>,
}

impl Queues {
    /// The caller takes the changes out of it.
    pub(crate) fn exposed_mut(&mut self) -> &mut Exposed {
        &mut self.exposed
    }

    pub(crate) fn latest_unsafe(&self) -> impl Iterator<Item = u64> {
        self.exposed.all.iter().rev().copied()
    }

    /// The best ground on which any queue might reclaim an entry.
    pub(crate) fn exposure(&self, entry: &Entry) -> Option<Right> {
        let (seat, own) = (entry.seat.filter(|_| !self.is_exempt(entry))?, self.queue(entry.lane));
        // What is charged to a parent is borrowed from its children, even by the parent's own jobs.
        let is_parent = !own.settings.takes_jobs || !own.children.is_empty();
        if is_parent || seat.queue != self.queue_id(entry.lane) {
            Some(Right::Borrower)
        } else if own.books[entry.part].borrowing.with(&entry.load).next().is_some() {
            Some(Right::BySwap)
        } else {
            (!seat.is_safe).then_some(Right::LastResort)
        }
    }

    /// Those of a kin that are charged to its own queue.
    pub(crate) fn at_home(&self, kin: &Kin) -> impl Iterator<Item = &Entry> {
        let book = self.is_queue(kin.queue).then(|| self.book(kin.queue, kin.part));
        let here = book.into_iter().flat_map(|book| &book.here).map(|&serial| self.entry(serial));
        here.filter(|entry| entry.load == kin.load)
    }

    /// Those of an entry's kin that may be borrowers: charged above their queue, or to a parent.
    pub(crate) fn unsafe_kin(&self, entry: &Entry) -> impl Iterator<Item = u64> {
        let book = self.book(entry.lane, entry.part);
        let at_home = self.has_children(entry.lane).then(|| book.exposed.with(&entry.load));
        book.borrowing.with(&entry.load).chain(at_home.into_iter().flatten())
    }

    pub(crate) fn are_kin(&self, one: &Entry, other: &Entry) -> bool {
        (self.queue_id(one.lane), one.part, &one.load)
            == (self.queue_id(other.lane), other.part, &other.load)
    }

    /// What a branch will use once the tasks that have been told to stop are gone.
    pub(crate) fn staying(&self, id: BranchId) -> Tally {
        let branch = self.branch(id);
        branch.used.less(&branch.leaving)
    }

    pub(super) fn is_exempt(&self, entry: &Entry) -> bool {
        entry.is_protected || !self.queue(entry.lane).settings.is_reclaimable
    }

    /// Goes with each posting of an entry.
    pub(super) fn expose(&mut self, serial: u64, entry: &Entry, is_in: bool) {
        self.exposed.nodes.extend_from_slice(&entry.nodes);
        let Some(seat) = entry.seat.filter(|seat| !seat.is_safe && !self.is_exempt(entry)) else {
            return;
        };
        if is_in {
            self.exposed.all.insert(serial)
        } else {
            self.exposed.all.remove(&serial)
        };
        let (queue, part) = (self.queue_id(entry.lane), entry.part);
        if seat.queue != queue
            && self.queue_mut(queue).books[part].borrowing.set(serial, &entry.load, is_in)
        {
            self.exposed.kins.push(Kin { queue, part, load: entry.load.clone() });
        }
    }
}
