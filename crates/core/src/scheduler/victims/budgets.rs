//! The limits of a claimant's ancestors, in which victims make room wherever they run.

use std::borrow::Cow;

use crate::Amounts;
use crate::queues::{BranchId, Entry, Queues, Tally};

#[derive(Clone)]
pub(super) struct Budgets<'a> {
    queues: &'a Queues,
    /// Each with its limits and what it will use, the lowest first.
    each: Vec<(BranchId, &'a Tally, Tally)>,
}

impl<'a> Budgets<'a> {
    /// Once the tasks that have been told to stop are gone.
    pub(super) fn above(queues: &'a Queues, queue: BranchId) -> Self {
        let above = queues.limited(queue).filter(|&(branch, ..)| branch != queue);
        let each = above.map(|(branch, limits, _)| (branch, limits, queues.staying(branch)));
        Self { queues, each: each.collect() }
    }

    pub(super) fn set_gone(&mut self, entry: &Entry, is_gone: bool) {
        let change = if is_gone { Tally::subtract } else { Tally::add };
        let above = self.each.iter_mut().filter(|(id, ..)| self.queues.is_within(entry.lane, *id));
        above.for_each(|(.., used)| change(used, entry.part, &entry.load));
    }

    /// Whether an entry counts against a limit that has no room for a load.
    pub(super) fn is_in_the_way(&self, entry: &Entry, part: usize, load: &Amounts) -> bool {
        self.each.iter().any(|(id, limits, used)| {
            limits.left(used, part).exceeded_by(load).any(|short| entry.load.get(short).is_some())
                && self.queues.is_within(entry.lane, *id)
        })
    }

    pub(super) fn hold(&self, part: usize, load: &Amounts) -> bool {
        self.each.iter().all(|(_, limits, used)| limits.left(used, part).holds(load))
    }

    pub(super) fn tighten<'c>(&self, ceiling: &'c Amounts, part: usize) -> Cow<'c, Amounts> {
        let mut ceiling = Cow::Borrowed(ceiling);
        for (_, limits, used) in &self.each {
            ceiling.to_mut().tighten(&limits.left(used, part));
        }
        ceiling
    }
}
