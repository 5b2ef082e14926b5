//! Finding a task that a queue owes, and a way to start it.

use std::borrow::Cow;
use std::cell::Cell;

use super::Scheduler;
use super::resting::Until;
use super::victims::{Choice, Kept, Victims};
use crate::backlog::Shape;
use crate::hold::Hold;
use crate::nodes::{self, Booked, FEW, Node, Scope, Zone};
use crate::queues::{Bounds, BranchId, Right, Seat};
use crate::{Amounts, Job, JobId, Place, Request, Time};

/// On a large cluster, so many more nodes than a job needs are looked at for its place.
const LOOKS: usize = 4;

enum Way {
    Start(Vec<Place>),
    /// Not on the guarantee, and passing these.
    Borrow(Vec<Place>, Vec<Hold>),
    Reclaim {
        choice: Choice,
        is_safe: bool,
    },
}

/// What one queue could do for its waiting tasks.
struct Debt<'a> {
    scheduler: &'a Scheduler,
    queue: BranchId,
    now: Time,
    /// A job that is ahead in this queue and waits only for its own tasks to end. Were the guarantee
    /// to let smaller tasks have its place, it would wait for ever.
    ahead: Option<JobId>,
    /// That job's nodes, as they will be then.
    held: Kept,
    /// If it finds no way.
    rest: Cell<Until>,
}

impl Scheduler {
    /// Starts one owed task, or begins to reclaim for one.
    pub(super) fn serve_owed(&mut self, now: Time) -> Option<()> {
        if !self.resting.lacks_room() {
            let queue = self.queues.first_owing(|_, _| true)?;
            if let Some((job, places)) = Debt::new(self, queue, now).plain_start() {
                return self.start_owed(job, places, queue, now);
            }
        }
        let (queue, job, way, ahead) = loop {
            let might_start = |shape: Shape<'_>, safely| self.might_start(shape.request, safely);
            let queue = self.queues.first_owing(might_start)?;
            let mut debt = Debt::new(self, queue, now);
            if let Some((job, way)) = debt.first_way() {
                break (queue, job, way, debt.ahead);
            }
            self.resting.add(queue, debt.rest.get());
            self.queues.set_resting(queue, true);
        };
        self.note_passing(
            self.first_entitled(queue).filter(|&first| first != job).into_iter().chain(ahead),
        );
        match way {
            Way::Start(places) => self.start_owed(job, places, queue, now),
            Way::Borrow(places, holds) => {
                self.note_holds(&holds, &places);
                self.launch(job, places, None, now)
            }
            Way::Reclaim { choice, is_safe } => {
                self.reclaim(job, Seat { queue, is_safe }, choice, now)
            }
        }
    }

    fn start_owed(
        &mut self,
        job: JobId,
        places: Vec<Place>,
        queue: BranchId,
        now: Time,
    ) -> Option<()> {
        let is_safe = self.job(job)?.request.protected;
        self.launch(job, places, Some(Seat { queue, is_safe }), now)
    }

    /// Has the queues that found no room look again, and so many of those that wait for their turn.
    pub(super) fn wake(&mut self, in_turn: usize) {
        self.resting.wake(in_turn, |queue| self.queues.set_resting(queue, false));
    }

    /// In free room, or without every task that any queue might reclaim. This spares a look at each of
    /// the queues that are owed what nothing can give them.
    fn might_start(&self, request: &Request, safely: bool) -> bool {
        let Some(scope) = self.nodes.scope(request, |_| Some(Amounts::default())) else {
            return false;
        };
        self.nodes.has_room(request, &scope, &nodes::as_taken) || {
            let (gone, outlook) = (Right::utmost(safely), self.outlook());
            let emptied = (outlook.likely(Some(gone), request, &scope))
                .filter(|node| scope.fits(node, &self.at_best(node, gone), request));
            let vacant = self.nodes.vacant(request, &scope, &nodes::as_taken);
            nodes::suffice(request, nodes::distinct(emptied.chain(vacant)))
        }
    }
}

impl<'a> Debt<'a> {
    fn new(scheduler: &'a Scheduler, queue: BranchId, now: Time) -> Self {
        Self {
            scheduler,
            queue,
            now,
            ahead: None,
            held: Kept::default(),
            rest: Until::Changed.into(),
        }
    }

    /// The usual case, which needs no search: the very first job has room, and so passes nobody.
    fn plain_start(&self) -> Option<(JobId, Vec<Place>)> {
        let queues = &self.scheduler.queues;
        queues.paused_for(self.queue).next().is_none().then_some(())?;
        let job = self.scheduler.job(queues.find_in(self.queue, None, &|_, _| true)?)?;
        Some((job.id, self.free_places(job, &queues.bounds_of(job, Some(self.queue)))?))
    }

    fn free_places(&self, job: &Job, bounds: &Bounds<'_>) -> Option<Vec<Place>> {
        let (Scheduler { packer, nodes, .. }, scope) =
            (self.scheduler, self.free_scope(job.shape(), bounds)?);
        packer.place(nodes, &job.request, &scope, &|node| self.taken(node))
    }

    fn first_way(&mut self) -> Option<(JobId, Way)> {
        let (scheduler, queue, mut after) = (self.scheduler, self.queue, None);
        // The search leaves out all that is paused, and with it the job that a pause is for.
        let mut entitled = scheduler.queues.paused_for(queue).filter_map(|id| scheduler.job(id));
        if let Some(found) = entitled.find_map(|job| Some((job.id, self.way(job)?))) {
            return Some(found);
        }
        drop(entitled);
        let (mut seeks_ahead, mut has_missed) = (true, false);
        // A search would otherwise try the same request again in each queue below.
        let mut failed: Vec<Shape<'_>> = Vec::new();
        loop {
            let is_worth_a_look = |shape: Shape<'_>, bounds: &Bounds<'_>| {
                if scheduler.is_paused(shape, bounds, Some(queue)) {
                    return false;
                }
                let has_failed = |other: &Shape<'_>| other.is_smaller_kind_of(shape);
                // The quick test ignores room. Kept up, it would let the search walk a whole backlog.
                let may_be_ahead = || match has_missed {
                    false => self.drained_scope(shape, bounds).is_some(),
                    true => self.when_drained(shape, bounds).is_some(),
                };
                (!failed.iter().any(has_failed) && self.may_have_way(shape, bounds))
                    || (seeks_ahead && may_be_ahead())
            };
            let job = scheduler.job(scheduler.queues.find_in(queue, after, &is_worth_a_look)?)?;
            if let Some(way) = self.way(job) {
                return Some((job.id, way));
            }
            let bounds = scheduler.queues.bounds_of(job, Some(queue));
            let is_foremost =
                job.queue == *scheduler.queues.path(queue) || !scheduler.queues.has_own_jobs(queue);
            // No other job here has more rights, so none would fare better.
            if is_foremost && bounds.is_open() {
                failed.push(job.shape());
            }
            seeks_ahead = seeks_ahead && !self.hold_place(job);
            (after, has_missed) = (Some(job), true);
        }
    }

    /// The most that a task may hold in a zone and be owed, but for the limits above the queue.
    fn ceiling(
        &self,
        zone: &Zone,
        shape: Shape<'_>,
        bounds: &Bounds<'_>,
        safely: bool,
    ) -> Option<Amounts> {
        let queues = &self.scheduler.queues;
        let mut ceiling = queues.room(self.queue, zone.part, shape.request, safely)?;
        ceiling.tighten(&bounds.ceiling(zone, shape)?);
        ceiling.tighten(&queues.own_left(self.queue, zone.part, false));
        ceiling.admits(shape.request).then_some(())?;
        if self.ahead.is_some() {
            ceiling.tighten(&queues.own_left(self.queue, zone.part, true));
        }
        let rest = if ceiling.admits(shape.request) { Until::Events } else { Until::Turn };
        self.rest.set(self.rest.get().min(rest));
        self.may_begin(shape).then_some(ceiling)
    }

    fn may_begin(&self, shape: Shape<'_>) -> bool {
        shape.is_begun || self.scheduler.queues.with_enough_jobs(self.queue).is_none()
    }

    /// For a task that starts at once.
    fn free_scope(&self, shape: Shape<'_>, bounds: &Bounds<'_>) -> Option<Scope<'a>> {
        self.scheduler.nodes.scope(shape.request, |zone| {
            let mut ceiling = self.ceiling(zone, shape, bounds, false)?;
            for (_, limits, used) in self.scheduler.queues.limited(self.queue) {
                ceiling.tighten(&limits.left(used, zone.part));
            }
            Some(ceiling)
        })
    }

    fn reclaim_scope(
        &self,
        shape: Shape<'_>,
        bounds: &Bounds<'_>,
        safely: bool,
    ) -> Option<Scope<'a>> {
        let ceiling = |zone: &Zone| self.ceiling(zone, shape, bounds, safely);
        self.scheduler.nodes.scope(shape.request, ceiling)
    }

    /// Without the queue's own tasks.
    fn drained_scope(&self, shape: Shape<'_>, bounds: &Bounds<'_>) -> Option<Scope<'a>> {
        let Scheduler { queues, nodes, .. } = self.scheduler;
        nodes.scope(shape.request, |zone| {
            let mut ceiling = bounds.ceiling(zone, shape).filter(|_| self.may_begin(shape))?;
            ceiling.tighten(&queues.left_without(self.queue, zone.part));
            Some(ceiling)
        })
    }

    fn taken<'n>(&self, node: &'n Node) -> Option<Cow<'n, Booked>> {
        Some(self.held.beside(node, Cow::Borrowed(node.taken())))
    }

    /// Never false where [`way`](Self::way) would find one, and far cheaper.
    fn may_have_way(&self, shape @ Shape { request, .. }: Shape<'_>, bounds: &Bounds<'_>) -> bool {
        let has_room = |scope| self.scheduler.nodes.has_room(request, &scope, &|n| self.taken(n));
        let may_reclaim = |scope, safely| self.victims().might_make_room(request, &scope, safely);
        let Some(widest) = self.reclaim_scope(shape, bounds, false) else { return false };
        self.free_scope(shape, bounds).is_some_and(has_room)
            || may_reclaim(widest, false)
            || self.reclaim_scope(shape, bounds, true).is_some_and(|scope| may_reclaim(scope, true))
    }

    fn way(&self, job: &Job) -> Option<Way> {
        let (scheduler, shape, request) = (self.scheduler, job.shape(), &*job.request);
        let bounds = scheduler.queues.bounds_of(job, Some(self.queue));
        if let Some(places) = self.free_places(job, &bounds) {
            return Some(Way::Start(places));
        }
        let is_own = job.queue == *scheduler.queues.path(self.queue);
        let (choice, is_safe) =
            [true, false].into_iter().filter(|&safely| is_own || !safely).find_map(|safely| {
                let scope = self.reclaim_scope(shape, &bounds, safely)?;
                Some((self.victims().cheapest(request, &scope, safely)?, safely))
            })?;
        // Nothing is stopped for a task that can borrow its room.
        let all_bounds = scheduler.queues.bounds_of(job, None);
        if scheduler.can_start(shape, &all_bounds, &[], self.now) {
            let holds = scheduler.holds_ahead_of(job);
            if let Some(places) = scheduler.place(job, &holds, self.now) {
                return Some(Way::Borrow(places, holds));
            }
        }
        Some(Way::Reclaim { choice, is_safe })
    }

    fn victims(&self) -> Victims<'_> {
        Victims::new(self.scheduler, self.queue, &self.held, self.now)
    }

    /// Returns whether the job waits only for the queue's own tasks.
    fn hold_place(&mut self, job: &Job) -> bool {
        let bounds = self.scheduler.queues.bounds_of(job, Some(self.queue));
        let Some(held) = self.when_drained(job.shape(), &bounds) else { return false };
        // Then it waits for another queue's job, and the guarantee should not.
        if !self.scheduler.is_held_back(job, self.now) {
            (self.ahead, self.held) = (Some(job.id), held);
        }
        true
    }

    /// The nodes that a task would get without the queue's own tasks, as they would then be.
    fn when_drained(
        &self,
        shape @ Shape { request, .. }: Shape<'_>,
        bounds: &Bounds<'_>,
    ) -> Option<Kept> {
        let Scheduler { queues, nodes, .. } = self.scheduler;
        let (scope, wanted) = (self.drained_scope(shape, bounds)?, request.nodes.count());
        scope.by_part().into_iter().find_map(|(part, scope)| {
            let own = queues.charged_since(self.queue, part, 0).take(wanted + FEW);
            let own = own.flat_map(|entry| &entry.nodes).map(|&id| &nodes[id]);
            let likely = nodes.promising(request, &scope, wanted + LOOKS).into_iter().chain(own);
            let places = nodes::distinct(likely).filter(|node| node.is_open()).filter_map(|node| {
                let mut booked = node.future();
                for tenant in node.tenants().iter().filter(|tenant| tenant.leaving_since.is_none())
                {
                    if queues.is_within(queues.entry(tenant.serial).lane, self.queue) {
                        booked.remove(&tenant.booking);
                    }
                }
                booked.add(&scope.room(node, &booked)?.place(request)?);
                Some((node.id, booked))
            });
            Some(Kept(places.take(wanted).collect())).filter(|kept| kept.0.len() == wanted)
        })
    }
}
