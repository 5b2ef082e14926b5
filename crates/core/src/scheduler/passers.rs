//! Keeping a stream of small owed tasks from taking a guarantee for ever from a larger one.
//!
//! They may pass it while older tasks are in its way too. Once those that passed are all that stands
//! between it and its guarantee, no more start.

use std::cell::LazyCell;
use std::collections::hash_map::Entry;
use std::iter::once_with;
use std::ops::Bound::{Excluded, Unbounded};

use super::Scheduler;
use super::victims::{Kept, Victims};
use crate::backlog::Shape;
use crate::hold::{Hold, Passed};
use crate::nodes::{self, FEW, Node};
use crate::queues::{Bounds, BranchId, Pause, Right};
use crate::{Job, JobId, Place, Time};

/// How many pauses are looked at when nothing more can start.
pub(super) const REVIEWED: usize = 8;

impl Scheduler {
    pub(super) fn note_passing(&mut self, passed: impl IntoIterator<Item = JobId>) {
        for id in passed {
            if let (Entry::Vacant(entry), Some(job)) = (self.passed.entry(id), self.jobs.get(&id)) {
                entry.insert(Passed {
                    since: self.next_serial,
                    nodes: Default::default(),
                    planned: 0,
                });
                self.queues.count_as_passed(self.queues.lane_of(job), true);
            }
        }
    }

    pub(super) fn forget_passing(&mut self, id: JobId) {
        if let Some(job) = self.passed.remove(&id).and_then(|_| self.jobs.get(&id)) {
            self.queues.count_as_passed(self.queues.lane_of(job), false);
        }
    }

    /// A task passes these, and starts in these places.
    pub(super) fn note_holds(&mut self, holds: &[Hold], passer: &[Place]) {
        self.note_passing(holds.iter().map(|hold| hold.job));
        for Hold { job, places, .. } in holds {
            if let Some(passed) = self.passed.get_mut(job) {
                passed.nodes = places.iter().map(|held| held.node).collect();
                passed.nodes.extend(passer.first().map(|place| place.node));
                passed.planned = self.nodes.freed();
            }
        }
    }

    /// The first job in or below a queue that its guarantee is large enough for.
    pub(super) fn first_entitled(&self, queue: BranchId) -> Option<JobId> {
        self.queues.find_in(queue, None, &|shape, bounds| {
            bounds.lets_in(shape) && self.queues.could_owe(queue, shape.request)
        })
    }

    /// Looks again at the queues in which something has happened. Returns whether a pause has changed.
    pub(super) fn renew_pauses(&mut self, now: Time) -> bool {
        let mut has_changed = false;
        while let Some(queue) = self.queues.next_settled() {
            has_changed |= self.renew_pause(queue, now);
        }
        has_changed
    }

    /// Likewise for some of the paused ones in turn, since others' tasks may have taken a job's place.
    pub(super) fn review_pauses(&mut self, most: usize, now: Time) -> bool {
        let pauses = self.queues.pauses();
        let next = pauses.range((self.reviewed.map_or(Unbounded, Excluded), Unbounded));
        let due = next.chain(pauses).take(pauses.len().min(most));
        let due: Vec<_> = due.map(|(&queue, _)| queue).collect();
        self.reviewed = due.last().copied();
        due.into_iter().filter(|&queue| self.renew_pause(queue, now)).count() > 0
    }

    fn renew_pause(&mut self, queue: BranchId, now: Time) -> bool {
        let pause = self.queues.has_passed_jobs(queue).then(|| self.pause(queue, now)).flatten();
        self.queues.set_pause(queue, pause)
    }

    /// `owed_by` is the queue that owes the task, if one does.
    pub(super) fn is_paused(
        &self,
        shape: Shape<'_>,
        bounds: &Bounds<'_>,
        owed_by: Option<BranchId>,
    ) -> bool {
        shape.is_paused || self.queues.pausing(shape.request, bounds, owed_by).is_some()
    }

    /// The queue whose pause keeps a job from starting, and the job that it is for.
    pub(super) fn pause_on(&self, job: &Job) -> Option<(BranchId, JobId)> {
        let queue = self.queues.pausing(&job.request, &self.queues.bounds_of(job, None), None)?;
        let is_exempt = self.find_exempt(|exempt| exempt.id == job.id, |_, _| Some(())).is_some();
        (!is_exempt).then(|| (queue, self.queues.pauses()[&queue].job))
    }

    /// Goes through the jobs that have holds ahead of one that a pause is for, since else each would wait
    /// for the other, and then through those. With each that is of interest come the holds that it has to
    /// respect.
    pub(super) fn find_exempt<T>(
        &self,
        is_of_interest: impl Fn(&Job) -> bool,
        visit: impl Fn(&Job, &[Hold]) -> Option<T>,
    ) -> Option<T> {
        (!self.queues.pauses().is_empty()).then_some(())?;
        let entitled = self.queues.pauses().values().filter_map(|pause| self.job(pause.job));
        // Any job's holds are the first few of a later job's, so one plan serves every pause.
        let (mut holds, mut holders) = (Vec::new(), Vec::new());
        while let Some(holder) = self.next_holder(&holds)
            && entitled.clone().any(|job| self.queues.is_ahead(holder, job))
        {
            if let Some(found) = is_of_interest(holder).then(|| visit(holder, &holds)).flatten() {
                return Some(found);
            }
            let Some(hold) = self.plan_hold(holder, &holds) else { break };
            holds.push(hold);
            holders.push(holder);
        }
        entitled.filter(|job| is_of_interest(job)).find_map(|job| {
            visit(
                job,
                &holds[..holders.partition_point(|holder| self.queues.is_ahead(holder, job))],
            )
        })
    }

    fn pause(&self, queue: BranchId, now: Time) -> Option<Pause> {
        let (queues, job) = (&self.queues, self.job(self.first_entitled(queue)?)?);
        let since = self.passed.get(&job.id)?.since;
        let (_, part, safely) =
            queues.owing_but_for(job, since).filter(|(own, ..)| *own == queue)?;
        (job.is_begun() || queues.with_enough_jobs(queue).is_none()).then_some(())?;

        // It must then have a place, or the guarantee would lie idle for nothing.
        let bounds = queues.bounds_of(job, Some(queue));
        let request = &*job.request;
        let scope = self.nodes.scope(request, |zone| {
            let mut ceiling = bounds.ceiling(zone, job.shape()).filter(|_| zone.part == part)?;
            ceiling.tighten(&queues.left_without(queue, part));
            Some(ceiling)
        })?;
        let (nothing, utmost) = (Kept::default(), Right::utmost(safely));
        let victims = Victims::new(self, queue, &nothing, now);
        let fits = |node: &&Node| {
            let mut booked = victims.emptied(node, utmost);
            for tenant in node.tenants().iter().filter(|tenant| tenant.serial >= since) {
                let entry = queues.entry(tenant.serial);
                if entry.seat.is_some() && queues.is_within(entry.lane, queue) {
                    booked.remove(&tenant.booking);
                }
            }
            node.is_open() && scope.fits(node, &booked, request)
        };
        let passers = queues.charged_since(queue, part, since).flat_map(|entry| &entry.nodes);
        let outlook = LazyCell::new(|| self.outlook());
        let emptied = once_with(|| outlook.likely(Some(utmost), request, &scope)).flatten();
        let near = (self.nodes.vacant(request, &scope, &nodes::as_taken))
            .chain(self.nodes.promising(request, &scope, 1))
            .chain(passers.map(|&id| &self.nodes[id]));
        // Each has a number of its own, or the passers' nodes could crowd out the borrowers'.
        let looks = request.nodes.count() + if self.nodes.are_few() { FEW } else { FEW / 2 };
        let likely = nodes::distinct(near).take(looks).chain(nodes::distinct(emptied).take(looks));
        let has_place = nodes::suffice(request, nodes::distinct(likely).filter(fits));
        has_place.then(|| Pause {
            job: job.id,
            part,
            short: queues.lacking(queue, part, &job.least()),
        })
    }
}
