//! The room that stopping tasks could make, whoever asks. It is worked out when an owed task lacks
//! room, and only for the nodes that have changed since the last time.

use std::cell::Ref;

use foldhash::HashSet;

use super::Scheduler;
use crate::nodes::{Booked, Node, Nodes, Scope};
use crate::queues::Kin;
use crate::vacancies::Vacancies;
use crate::{NodeId, Request};

/// Which tasks are gone. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gone {
    /// Those that have been told to stop.
    Leaving,
    /// Those that some queue might reclaim for any task.
    Borrowers,
    /// Those that it might reclaim for a task that would be safe.
    Unsafe,
}

impl Gone {
    const ALL: [Self; 3] = [Self::Leaving, Self::Borrowers, Self::Unsafe];

    pub(super) fn for_claimant(is_safe: bool) -> Self {
        if is_safe { Self::Unsafe } else { Self::Borrowers }
    }
}

#[derive(Debug, Default)]
pub(super) struct Prospects {
    /// For each of [`Gone`], the open nodes on which it would make a difference.
    vacancies: [Vacancies; 3],
    stale: HashSet<NodeId>,
    /// The kins that have got their first borrower or lost their last, and not the reverse.
    turned: HashSet<Kin>,
}

impl Prospects {
    pub(super) fn new(nodes: &Nodes) -> Self {
        let none = Vacancies::new(nodes.all());
        Self { vacancies: [none.clone(), none.clone(), none], ..Self::default() }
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

impl Scheduler {
    /// The open nodes on which a request does not fit now, but would if these tasks were gone, and
    /// perhaps some on which it fits now.
    pub(super) fn prospects<'a>(
        &'a self,
        vacancies: &'a Vacancies,
        request: &Request,
        scope: &Scope<'_>,
    ) -> impl Iterator<Item = &'a Node> {
        vacancies.likely(request, scope).map(|position| &self.nodes.all()[position])
    }

    pub(super) fn vacancies_without(&self, gone: Gone) -> Ref<'_, Vacancies> {
        let is_fresh = |known: &Prospects| known.stale.is_empty() && known.turned.is_empty();
        // Nothing goes stale while the scheduler is only read, so no earlier answer is still borrowed.
        if !is_fresh(&self.prospects.borrow()) {
            let Prospects { vacancies, stale, turned } = &mut *self.prospects.borrow_mut();
            for kin in std::mem::take(turned) {
                stale.extend(self.queues.at_home(&kin).flat_map(|entry| &entry.nodes));
            }
            for node in std::mem::take(stale).into_iter().filter_map(|id| self.nodes.get(id)) {
                self.list(vacancies, node);
            }
        }
        Ref::map(self.prospects.borrow(), |known| &known.vacancies[gone as usize])
    }

    fn list(&self, vacancies: &mut [Vacancies; 3], node: &Node) {
        for (vacancies, booked) in vacancies.iter_mut().zip(self.without_each(node)) {
            vacancies.set(node, Some(&booked).filter(|&b| node.is_open() && b != node.taken()));
        }
    }

    /// What would be booked, for each of [`Gone`].
    pub(super) fn without_each(&self, node: &Node) -> [Booked; 3] {
        let future = node.future();
        let mut booked = [future.clone(), future.clone(), future];
        for (serial, booking) in node.staying() {
            let Some(safe_only) = self.queues.exposure(self.queues.entry(serial)) else { continue };
            let first = Gone::for_claimant(safe_only) as usize;
            booked[first..].iter_mut().for_each(|booked| booked.remove(booking));
        }
        booked
    }

    pub(super) fn audit_prospects(&self) {
        let mut expected = Prospects::new(&self.nodes).vacancies;
        self.nodes.all().iter().for_each(|node| self.list(&mut expected, node));
        for (gone, expected) in Gone::ALL.into_iter().zip(expected) {
            assert_eq!(*self.vacancies_without(gone), expected, "room without {gone:?}");
        }
    }
}
