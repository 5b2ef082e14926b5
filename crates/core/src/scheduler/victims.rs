//! Choosing the places of an owed task, and the cheapest set of tasks to stop for it.

mod budgets;
mod cost;
mod hunt;
mod search;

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

/// What one queue may reclaim.
pub(super) struct Victims<'a> {
    scheduler: &'a Scheduler,
    queue: BranchId,
    /// It counts as booked on these nodes.
    held: &'a [(NodeId, Booked)],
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
        held: &'a [(NodeId, Booked)],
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
        choices.any(|(part, scope)| Hunt::new(self, request, &scope, part, safely).is_feasible())
    }

    /// `safely` says that the task would be safe, and so has a last resort.
    pub(super) fn cheapest(
        &self,
        request: &Request,
        scope: &Scope<'_>,
        safely: bool,
    ) -> Option<Choice> {
        let found = (scope.by_part().into_iter())
            .filter_map(|(part, scope)| Hunt::new(self, request, &scope, part, safely).run());
        let (places, taken) =
            found.min_by_key(|(_, taken)| taken.iter().map(|victim| victim.cost).sum::<Cost>())?;
        let victims: Vec<_> = taken.iter().map(|victim| victim.serial).collect();
        let mut swaps: Vec<(u64, u64)> = Vec::new();
        for victim in taken.iter().filter(|victim| victim.right == Right::BySwap) {
            let is_free =
                |serial: &u64| !victims.contains(serial) && swaps.iter().all(|(_, s)| s != serial);
            swaps.push((victim.serial, self.borrowers_like(victim.entry).find(is_free)?));
        }
        Some(Choice { places, victims, swaps })
    }

    /// What would be booked on a node if every victim were stopped.
    pub(super) fn emptied(&self, node: &Node, safely: bool) -> Booked {
        let mut booked = self.future(node);
        let entry = |serial| self.scheduler.queues.entry(serial);
        let victims =
            node.staying().filter(|&(serial, _)| self.right(entry(serial), safely).is_some());
        victims.for_each(|(_, booking)| booked.remove(booking));
        booked
    }

    /// Once the stops and reclaims under way have ended.
    fn future(&self, node: &Node) -> Booked {
        let mut future = node.future();
        self.held
            .iter()
            .filter(|(id, _)| *id == node.id)
            .for_each(|(_, held)| future.raise_to(held));
        future
    }

    fn right(&self, entry: &'a Entry, safely: bool) -> Option<Right> {
        self.scheduler.queues.may_reclaim(self.queue, entry).filter(|right| match right {
            Right::Borrower => true,
            Right::LastResort => safely,
            Right::BySwap => {
                matches!(entry.owner, Owner::Task(_)) && self.borrowers_like(entry).next().is_some()
            }
        })
    }

    fn victim(&self, serial: u64, safely: bool) -> Option<Victim<'a>> {
        let queues = &self.scheduler.queues;
        let entry = queues.entry(serial);
        let right = self.right(entry, safely)?;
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
