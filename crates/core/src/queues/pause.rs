//! Guarantees that are held for one job, as far as searches have to know of them.

use std::collections::BTreeMap;

use super::{Bounds, BranchId, Queues};
use crate::{JobId, Request, Resource};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Pause {
    pub(crate) job: JobId,
    pub(crate) part: usize,
    /// Tasks that ask for none of these are not in its way.
    pub(crate) short: Vec<Resource>,
}

impl Queues {
    /// By queue.
    pub(crate) fn pauses(&self) -> &BTreeMap<BranchId, Pause> {
        &self.pauses
    }

    /// Returns whether that changed anything. If so, the queues need a [`tidy`](Self::tidy).
    pub(crate) fn set_pause(&mut self, queue: BranchId, pause: Option<Pause>) -> bool {
        let is_new = self.pauses.get(&queue) != pause.as_ref();
        if is_new {
            self.pauses.remove(&queue);
            self.pauses.extend(pause.map(|pause| (queue, pause)));
            self.mark(queue);
        }
        is_new
    }

    /// The queue whose pause keeps a task from starting. `owed_by` is the one that owes it, if any does.
    pub(crate) fn pausing(
        &self,
        request: &Request,
        bounds: &Bounds<'_>,
        owed_by: Option<BranchId>,
    ) -> Option<BranchId> {
        let own = bounds.within.filter(|_| !self.pauses.is_empty())?;
        // A task that a queue owes takes nothing from the guarantees above that.
        let above = owed_by.and_then(|queue| self.branch(queue).parent);
        let mut path = self.upwards(own).take_while(|&queue| Some(queue) != above);
        path.find(|&queue| self.is_paused_in(queue, request))
    }

    pub(super) fn is_paused_in(&self, queue: BranchId, request: &Request) -> bool {
        self.pauses.get(&queue).is_some_and(|Pause { part, short, .. }| {
            self.serves(*part, &request.label)
                && short.iter().any(|resource| request.demands.contains_key(resource))
        })
    }

    /// The jobs that the pauses of a queue and of those below it are for.
    pub(crate) fn paused_for(&self, queue: BranchId) -> impl Iterator<Item = JobId> {
        let pauses = match self.has_children(queue) {
            true => self.pauses.range(..),
            false => self.pauses.range(queue..=queue),
        };
        pauses
            .filter(move |&(&paused, _)| self.is_within(paused, queue))
            .map(|(_, pause)| pause.job)
    }
}
