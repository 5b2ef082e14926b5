//! A reclaim from its beginning to its end: victims are told to stop, and their room is held.

use super::Scheduler;
use super::victims::Choice;
use crate::nodes::{self, Node, Reclaim};
use crate::queues::{Entry, Owner, Seat};
use crate::{Amounts, AttemptId, Claimant, Job, JobId, Place, Time};

impl Scheduler {
    /// For one task of a job, which is charged as `seat` says from now on. That it outranks its
    /// victims at once is why reclaim comes to rest.
    pub(super) fn reclaim(
        &mut self,
        id: JobId,
        seat: Seat,
        choice: Choice,
        now: Time,
    ) -> Option<()> {
        let Choice { places, victims, swaps } = choice;
        for (victim, heir) in swaps {
            self.queues.reseat(heir, self.queues.entry(victim).seat);
        }
        let claimant = Claimant { job: id, queue: self.queues.path(seat.queue).clone(), at: now };
        for serial in victims {
            match self.queues.entry(serial).owner {
                Owner::Task(attempt) => self.evict(attempt, &claimant),
                Owner::Reclaim(_) => drop(self.end_reclaim(serial)),
            }
        }

        self.edit(id, |job| job.reclaiming += 1).ok()?;
        // Shares differ from card to card, and a ceiling has to hold the largest on every node.
        let (job, mut most) = (self.jobs.get(&id)?, Amounts::default());
        for (node, booking) in &places {
            most.raise_to(&self.nodes[*node].grant(booking).amounts());
        }
        let load = Amounts(most.0.map(|&each| job.request.nodes.times(each)));
        let (serial, lane, is_protected) =
            (self.next_serial, self.queues.lane_of(job), job.request.protected);
        self.next_serial += 1;
        let entry = Entry {
            owner: Owner::Reclaim(id),
            lane,
            nodes: places.iter().map(|&(node, _)| node).collect(),
            part: self.nodes[places.first()?.0].zone.part,
            load,
            since: now,
            is_protected,
            is_master: false,
            seat: Some(seat),
        };
        self.queues.enter(serial, entry);
        for (node, booking) in places {
            self.nodes
                .edit(node, |node| node.reclaims_mut().push(Reclaim { serial, job: id, booking }));
        }
        self.reclaims.insert(serial);
        Some(())
    }

    fn evict(&mut self, attempt: AttemptId, claimant: &Claimant) {
        let note = |job: &mut Job| {
            job.running_mut(attempt.index)
                .into_iter()
                .for_each(|task| task.claimant = Some(claimant.clone()));
            job.reclaims.suffered += 1;
            job.reclaims.last_claimant = Some(claimant.clone());
        };
        self.edit(attempt.job, note).ok();
        self.edit(claimant.job, |job| job.reclaims.note_victim(attempt)).ok();
        self.stop(attempt);
    }

    /// Starts the task of the oldest reclaim that has room by now, in its own place or in another.
    pub(super) fn complete_reclaim(&mut self, now: Time) -> Option<()> {
        let mut untried = self.reclaims.range(self.untried_reclaims..);
        let found = untried.find_map(|&serial| Some((serial, self.room_for(serial)?)));
        self.untried_reclaims = self.next_serial;
        let (serial, places) = found?;
        let (job, entry) = self.end_reclaim(serial)?;
        self.launch(job, places, entry.seat, now)
    }

    /// Victims go all the same. A task that is still owed gets their room by a new reclaim.
    pub(super) fn drop_reclaims(&mut self, is_dropped: impl Fn(&Node, &Reclaim) -> bool) {
        let dropped = self.reclaims.iter().copied().filter(|&serial| {
            let mut nodes = self.queues.entry(serial).nodes.iter().map(|&id| &self.nodes[id]);
            nodes.any(|node| node.reclaim(serial).is_some_and(|reclaim| is_dropped(node, reclaim)))
        });
        for serial in dropped.collect::<Vec<_>>() {
            self.end_reclaim(serial);
        }
    }

    /// Those beyond the tasks that a job still wants to start.
    pub(super) fn drop_needless_reclaims(&mut self, id: JobId) {
        let Some(job) = self.job(id).filter(|job| job.reclaiming > 0) else { return };
        let needless = self.reclaims_of(id).skip(job.wanted().try_into().unwrap_or(usize::MAX));
        for serial in needless.collect::<Vec<_>>() {
            self.end_reclaim(serial);
        }
    }

    /// Their serials, oldest first.
    pub(super) fn reclaims_of(&self, job: JobId) -> impl Iterator<Item = u64> {
        let all = self.reclaims.iter().copied();
        all.filter(move |&serial| self.queues.entry(serial).owner == Owner::Reclaim(job))
    }

    fn end_reclaim(&mut self, serial: u64) -> Option<(JobId, Entry)> {
        self.reclaims.remove(&serial);
        self.untried_reclaims = 0;
        let entry = self.queues.withdraw(serial)?;
        for &id in &entry.nodes {
            self.nodes.edit(id, |node| node.reclaims_mut().retain(|other| other.serial != serial));
        }
        let Owner::Reclaim(job) = entry.owner else { return None };
        self.edit(job, |job| job.reclaiming -= 1).ok()?;
        Some((job, entry))
    }

    fn room_for(&self, serial: u64) -> Option<Vec<Place>> {
        let entry = self.queues.entry(serial);
        let Owner::Reclaim(id) = entry.owner else { return None };
        let request = &*self.job(id)?.request;
        let scope = |ceiling: &Amounts| {
            self.nodes.scope(request, |zone| {
                let is_usable = zone.part == entry.part && self.queues.may_use(entry.lane, zone);
                is_usable.then(|| ceiling.clone())
            })
        };
        let own = entry.nodes.iter().map(|&id| &self.nodes[id]);
        let own = own.filter(|node| node.room().fits(request));
        // Within its load, it keeps its charge.
        let widest = scope(&entry.load)?;
        let others = self.nodes.vacant(request, &widest, &nodes::as_taken);
        nodes::suffice(request, own.clone().chain(others)).then_some(())?;

        // Later reclaims give way to it under every limit.
        let mut ceiling = entry.load.clone();
        for (branch, limits, used) in self.queues.limited(entry.lane) {
            let mut used = used.clone();
            let later = self.reclaims.range(serial..).map(|&serial| self.queues.entry(serial));
            for later in later.filter(|later| self.queues.is_within(later.lane, branch)) {
                used.subtract(later.part, &later.load);
            }
            ceiling.tighten(&limits.left(&used, entry.part));
        }
        let scope = scope(&ceiling)?;
        // Tasks have been stopped for it there, so it is not turned away for the time that took.
        let mut timeless = scope.clone();
        timeless.until = None;
        let places = own.filter_map(|node| {
            let booking = timeless.room(node, &node.taken_but(Some(serial)))?.place(request)?;
            Some(Place { node: node.id, grant: node.grant(&booking) })
        });
        self.packer.complete(places.collect(), &self.nodes, request, &scope, &nodes::as_taken)
    }
}
