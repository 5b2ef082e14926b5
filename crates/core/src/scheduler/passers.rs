//! Keeping a stream of small owed tasks from taking a guarantee for ever from a larger one.
//!
//! They may pass it while older tasks are in its way too. Once those that passed are all that stands
//! between it and its guarantee, no more start.

use std::collections::hash_map::Entry;

use super::Scheduler;
use super::prospects::Gone;
use super::victims::Victims;
use crate::backlog::Shape;
use crate::hold::{Hold, Passed};
use crate::nodes::{self, Node};
use crate::queues::{Bounds, BranchId};
use crate::{Job, JobId, Resource, Time};

/// A guarantee that is held for a job.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Pause {
    pub(super) queue: BranchId,
    pub(super) job: JobId,
    part: usize,
    /// Tasks that ask for none of these are not in its way.
    short: Vec<Resource>,
}

impl Scheduler {
    pub(super) fn note_passing(&mut self, passed: impl IntoIterator<Item = JobId>) {
        for id in passed {
            if let (Entry::Vacant(entry), Some(job)) = (self.passed.entry(id), self.jobs.get(&id)) {
                entry.insert(Passed { since: self.next_serial, nodes: Default::default() });
                self.queues.count_as_passed(self.queues.lane_of(job), true);
            }
        }
    }

    pub(super) fn forget_passing(&mut self, id: JobId) {
        if let Some(job) = self.passed.remove(&id).and_then(|_| self.jobs.get(&id)) {
            self.queues.count_as_passed(self.queues.lane_of(job), false);
        }
    }

    /// A task passes these.
    pub(super) fn note_holds(&mut self, holds: &[Hold]) {
        self.note_passing(holds.iter().map(|hold| hold.job));
        for Hold { job, places, .. } in holds {
            let nodes = places.iter().map(|held| held.node).collect();
            self.passed.entry(*job).and_modify(|passed| passed.nodes = nodes);
        }
    }

    /// The first job in or below a queue that its guarantee is large enough for.
    pub(super) fn first_entitled(&self, queue: BranchId) -> Option<JobId> {
        self.queues.find_in(queue, None, &|shape, bounds| {
            bounds.lets_in(shape) && self.queues.could_owe(queue, shape.request)
        })
    }

    /// Looks again at the queues in which something has happened.
    pub(super) fn renew_pauses(&mut self, now: Time) {
        while let Some(queue) = self.queues.next_settled() {
            self.renew_pause(queue, now);
        }
    }

    /// Returns whether a pause has ended or changed.
    pub(super) fn renew_pause(&mut self, queue: BranchId, now: Time) -> bool {
        let pause = self.queues.has_passed_jobs(queue).then(|| self.pause(queue, now)).flatten();
        let old = self.pauses.remove(&queue);
        let has_changed = old.is_some() && old != pause;
        self.pauses.extend(pause.map(|pause| (queue, pause)));
        has_changed
    }

    /// The pause that keeps a task from starting. `owed_by` is the queue that owes it, if one does.
    pub(super) fn pause_on(
        &self,
        shape: Shape<'_>,
        bounds: &Bounds<'_>,
        owed_by: Option<BranchId>,
    ) -> Option<&Pause> {
        let own = bounds.within().filter(|_| !self.pauses.is_empty())?;
        let mut pauses = self.queues.upwards(own).filter_map(|queue| self.pauses.get(&queue));
        pauses.find(|&&Pause { queue, part, ref short, .. }| {
            owed_by.is_none_or(|owed_by| self.queues.is_within(queue, owed_by))
                && self.queues.serves(part, &shape.request.label)
                && short.iter().any(|resource| shape.request.demands.contains_key(resource))
        })
    }

    /// The jobs that the pauses of a queue and of those below it are for.
    pub(super) fn paused_for(&self, queue: BranchId) -> impl Iterator<Item = &Job> {
        let pauses = match self.queues.has_children(queue) {
            true => self.pauses.range(..),
            false => self.pauses.range(queue..=queue),
        };
        let below = pauses.filter(move |&(&paused, _)| self.queues.is_within(paused, queue));
        below.filter_map(|(_, pause)| self.job(pause.job))
    }

    /// Likewise for one job, unless it is exempt.
    pub(super) fn pause_on_job(&self, job: &Job) -> Option<&Pause> {
        let pause = self.pause_on(job.shape(), &self.queues.bounds_of(job, None), None)?;
        self.exempt().all(|(exempt, _)| exempt.id != job.id).then_some(pause)
    }

    /// The jobs that pauses are for, and those that have holds ahead of them: else each would wait for
    /// the other. With each come the holds that it has to respect.
    pub(super) fn exempt(&self) -> impl Iterator<Item = (&Job, Vec<Hold>)> {
        let entitled = self.pauses.values().filter_map(|pause| self.job(pause.job));
        // Any job's holds are the first few of a later job's, so one plan serves every pause.
        let later = |one, other| if self.queues.is_ahead(one, other) { other } else { one };
        let holds = entitled.clone().reduce(later).map(|last| self.holds_ahead_of(last));
        let holds = holds.unwrap_or_default();
        let holders: Vec<_> = holds.iter().filter_map(|hold| self.job(hold.job)).collect();
        holders.clone().into_iter().chain(entitled).map(move |job| {
            let ahead = holders.partition_point(|holder| self.queues.is_ahead(holder, job));
            (job, holds[..ahead].to_vec())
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
        let victims = Victims::new(self, queue, &[], now);
        let fits = |node: &&Node| {
            let mut booked = victims.emptied(node, safely);
            for tenant in node.tenants().iter().filter(|tenant| tenant.serial >= since) {
                let entry = queues.entry(tenant.serial);
                if entry.seat.is_some() && queues.is_within(entry.lane, queue) {
                    booked.remove(&tenant.booking);
                }
            }
            node.is_open() && scope.fits(node, &booked, request)
        };
        let passers = queues.charged_since(queue, part, since).flat_map(|entry| &entry.nodes);
        let vacancies = self.vacancies_without(Gone::for_claimant(safely));
        let likely = (self.nodes.vacant(request, &scope, &nodes::as_taken))
            .chain(self.nodes.promising(request, &scope, 1))
            .chain(passers.map(|&id| &self.nodes[id]))
            .chain(self.prospects(&vacancies, request, &scope));
        let has_place = nodes::suffice(request, nodes::distinct(likely).filter(fits));
        has_place.then(|| Pause {
            queue,
            job: job.id,
            part,
            short: queues.lacking(queue, part, &job.least()),
        })
    }
}
