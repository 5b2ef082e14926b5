//! The room that stopping tasks could make, whoever asks. It is worked out when an owed task lacks
//! room, and only for the nodes that have changed since the last time.

use std::cell::Ref;

use foldhash::HashSet;

use super::Scheduler;
use crate::nodes::{Booked, Node, Nodes, Scope};
use crate::queues::{Kin, Right};
use crate::vacancies::Vacancies;
use crate::{NodeId, Request};

/// One for the tasks that are leaving, and one more for each [`Right`].
const LEVELS: usize = 1 + Right::ALL.len();

fn level(gone: Option<Right>) -> usize {
    gone.map_or(0, |right| 1 + right as usize)
}

#[derive(Debug, Default)]
pub(super) struct Prospects {
    /// Each has the open nodes with more room than at the level before.
    levels: [Vacancies; LEVELS],
    stale: HashSet<NodeId>,
    /// The kins that have got their first borrower or lost their last, and not the reverse.
    turned: HashSet<Kin>,
}

/// [`Prospects`] that are up to date.
pub(super) struct Outlook<'a> {
    nodes: &'a Nodes,
    prospects: Ref<'a, Prospects>,
}

impl Prospects {
    pub(super) fn new(nodes: &Nodes) -> Self {
        let none = Vacancies::new(nodes.all());
        Self { levels: std::array::from_fn(|_| none.clone()), ..Self::default() }
    }

    pub(super) fn mark(&mut self, node: NodeId) {
        self.stale.insert(node);
    }

    pub(super) fn turn(&mut self, kin: Kin) {
        if !self.turned.remove(&kin) {
            self.turned.insert(kin);
        }
    }
}

impl<'a> Outlook<'a> {
    /// At least the open nodes on which a request does not fit now, but would without the tasks that are
    /// leaving and those that any queue might reclaim with up to this right. The easiest come first, and
    /// some come again.
    pub(super) fn likely(
        &self,
        gone: Option<Right>,
        request: &Request,
        scope: &Scope<'_>,
    ) -> impl Iterator<Item = &'a Node> {
        let levels = self.prospects.levels[..=level(gone)].iter();
        levels.flat_map(|level| level.likely(request, scope)).map(|at| &self.nodes.all()[at])
    }
}

impl Scheduler {
    pub(super) fn outlook(&self) -> Outlook<'_> {
        let is_fresh = |known: &Prospects| known.stale.is_empty() && known.turned.is_empty();
        // Nothing goes stale while the scheduler is only read, so no earlier outlook is still in use.
        if !is_fresh(&self.prospects.borrow()) {
            let Prospects { levels, stale, turned } = &mut *self.prospects.borrow_mut();
            for kin in std::mem::take(turned) {
                stale.extend(self.queues.at_home(&kin).flat_map(|entry| &entry.nodes));
            }
            // The order of listing leaves no trace in the order of a shelf.
            for node in std::mem::take(stale).into_iter().filter_map(|id| self.nodes.get(id)) {
                self.list(levels, node);
            }
        }
        Outlook { nodes: &self.nodes, prospects: self.prospects.borrow() }
    }

    /// What would be booked without all that any queue might reclaim with up to this right.
    pub(super) fn at_best(&self, node: &Node, gone: Right) -> Booked {
        self.by_level(node)[level(Some(gone))].clone()
    }

    fn list(&self, levels: &mut [Vacancies; LEVELS], node: &Node) {
        let (all, mut before) = (self.by_level(node), node.taken());
        for (vacancies, booked) in levels.iter_mut().zip(&all) {
            vacancies.set(node, Some(booked).filter(|&booked| node.is_open() && booked != before));
            before = booked;
        }
    }

    fn by_level(&self, node: &Node) -> [Booked; LEVELS] {
        let future = node.future();
        let mut booked = std::array::from_fn(|_| future.clone());
        for (serial, booking) in node.staying() {
            if let right @ Some(_) = self.queues.exposure(self.queues.entry(serial)) {
                booked[level(right)..].iter_mut().for_each(|booked| booked.remove(booking));
            }
        }
        booked
    }

    pub(super) fn audit_prospects(&self) {
        let mut expected = Prospects::new(&self.nodes).levels;
        self.nodes.all().iter().for_each(|node| self.list(&mut expected, node));
        assert_eq!(self.outlook().prospects.levels, expected, "the room that reclaim could make");
    }
}
