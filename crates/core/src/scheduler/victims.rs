//! Choosing the places of an owed task, and the cheapest set of tasks to stop for it.

mod budgets;
mod cost;
mod hunt;
mod search;

use std::borrow::Cow;
use std::collections::BTreeMap;

use self::budgets::Budgets;
use self::cost::Cost;
use self::hunt::Hunt;
use super::Scheduler;
use crate::nodes::{Booked, Booking, Node, Scope};
use crate::queues::{BranchId, Entry, Owner, Right};
use crate::{NodeId, Request, Time};

#[derive(Clone, Copy)]
struct Victim<'a> {
    serial: u64,
    entry: &'a Entry,
    right: Right,
    cost: Cost,
}

/// Nodes as they will be when a job that is ahead has its places.
#[derive(Default)]
pub(super) struct Kept(pub(super) BTreeMap<NodeId, Booked>);

impl Kept {
    /// Leaves only the room that is free then too.
    pub(super) fn beside<'n>(&self, node: &Node, mut booked: Cow<'n, Booked>) -> Cow<'n, Booked> {
        self.0.get(&node.id).into_iter().for_each(|then| booked.to_mut().raise_to(then));
        booked
    }
}

/// What one queue may reclaim.
pub(super) struct Victims<'a> {
    scheduler: &'a Scheduler,
    queue: BranchId,
    held: &'a Kept,
    budgets: Budgets<'a>,
    now: Time,
}

pub(super) struct Choice {
    pub(super) places: Vec<(NodeId, Booking)>,
    pub(super) victims: Vec<u64>,
    /// Victims, each with a task that stays and gets its charge.
    pub(super) swaps: Vec<(u64, u64)>,
}

impl<'a> Victims<'a> {
    pub(super) fn new(
        scheduler: &'a Scheduler,
        queue: BranchId,
        held: &'a Kept,
        now: Time,
    ) -> Self {
        Self { scheduler, queue, held, budgets: Budgets::above(&scheduler.queues, queue), now }
    }

    /// Whether a request would fit if every victim were stopped. The scope leaves out the limits of
    /// the queue's ancestors, since victims make room in those too.
    pub(super) fn might_make_room(
        &self,
        request: &Request,
        scope: &Scope<'_>,
        safely: bool,
    ) -> bool {
        let mut choices = scope.by_part().into_iter();
        choices.any(|(part, scope)| {
            Hunt::new(self, request, &scope, part, Right::utmost(safely)).is_feasible()
        })
    }

    /// `safely` says that the task would be safe, and so has a last resort.
    pub(super) fn cheapest(
        &self,
        request: &Request,
        scope: &Scope<'_>,
        safely: bool,
    ) -> Option<Choice> {
        self.might_make_room(request, scope, safely).then_some(())?;
        // One right after another, since only some nodes are compared.
        let mut rights = Right::ALL.into_iter().filter(|&right| right <= Right::utmost(safely));
        let (places, taken) = rights.find_map(|most| {
            let found = (scope.by_part().into_iter())
                .filter_map(|(part, scope)| Hunt::new(self, request, &scope, part, most).run());
            found.min_by_key(|(_, taken)| taken.iter().map(|victim| victim.cost).sum::<Cost>())
        })?;
        let victims: Vec<_> = taken.iter().map(|victim| victim.serial).collect();
        let mut swaps: Vec<(u64, u64)> = Vec::new();
        for victim in taken.iter().filter(|victim| victim.right == Right::BySwap) {
            let is_free =
                |serial: &u64| !victims.contains(serial) && swaps.iter().all(|(_, s)| s != serial);
            swaps.push((victim.serial, self.borrowers_like(victim.entry).find(is_free)?));
        }
        Some(Choice { places, victims, swaps })
    }

    /// What would be booked on a node if every victim were stopped, with up to this right.
    pub(super) fn emptied(&self, node: &Node, most: Right) -> Booked {
        let mut booked = self.future(node);
        let entry = |serial| self.scheduler.queues.entry(serial);
        let victims =
            node.staying().filter(|&(serial, _)| self.right(entry(serial), most).is_some());
        victims.for_each(|(_, booking)| booked.remove(booking));
        booked
    }

    /// Once the stops and reclaims under way have ended.
    fn future(&self, node: &Node) -> Booked {
        self.held.beside(node, Cow::Owned(node.future())).into_owned()
    }

    fn right(&self, entry: &'a Entry, most: Right) -> Option<Right> {
        // No rank's grant comes free until all have stopped.
        let is_cut_off = || {
            let mut nodes = entry.nodes.iter().map(|&id| &self.scheduler.nodes[id]);
            entry.nodes.len() > 1 && nodes.any(Node::is_unreachable)
        };
        self.scheduler.queues.may_reclaim(self.queue, entry).filter(|&right| match right {
            _ if right > most || is_cut_off() => false,
            Right::Borrower | Right::LastResort => true,
            Right::BySwap => {
                matches!(entry.owner, Owner::Task(_)) && self.borrowers_like(entry).next().is_some()
            }
        })
    }

    fn victim(&self, serial: u64, most: Right) -> Option<Victim<'a>> {
        let queues = &self.scheduler.queues;
        let entry = queues.entry(serial);
        let right = self.right(entry, most)?;
        Some(Victim { serial, entry, right, cost: Cost::of(queues, entry, right, self.now)? })
    }

    /// The borrowers of an entry's kin, oldest first.
    fn borrowers_like(&self, entry: &'a Entry) -> impl Iterator<Item = u64> {
        let queues = &self.scheduler.queues;
        queues.unsafe_kin(entry).filter(move |&serial| {
            queues.may_reclaim(self.queue, queues.entry(serial)) == Some(Right::Borrower)
        })
    }

    /// No more of a kin can be taken than it has borrowers.
    fn may_add(&self, taken: &[Victim<'a>], victim: &Victim<'a>) -> bool {
        let is_kin = |other: &&Victim<'_>| {
            other.right != Right::LastResort
                && self.scheduler.queues.are_kin(other.entry, victim.entry)
        };
        let kin = taken.iter().filter(is_kin);
        victim.right == Right::LastResort
            || kin.clone().chain([victim]).all(|each| each.right == Right::Borrower)
            || self.borrowers_like(victim.entry).nth(kin.count()).is_some()
    }
}
