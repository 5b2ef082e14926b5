//! Choosing which tasks start.

use super::passers::REVIEWED;
use super::resting::IN_A_TURN;
use super::{Effect, Scheduler};
use crate::backlog::Shape;
use crate::hold::{self, Hold, Planner};
use crate::nodes::{self, FEW, Node, Scope};
use crate::queues::{Bounds, Seat};
use crate::{Job, JobId, Place, Time};

/// Each is planned anew for every start. A job further back gets its hold as these start.
const MOST_HOLDS: usize = 8;

impl Scheduler {
    /// Serves the tasks that are owed. Then starts tasks in line until one does not fit, holds room
    /// for those that wait, and starts whatever cannot delay them. Call it after each batch of events.
    pub fn schedule(&mut self, now: Time) {
        self.pass(IN_A_TURN, REVIEWED, now);
    }

    /// Whether so many queues are held back for a large job that [`schedule`](Self::schedule) looks
    /// again at only some of them. If so, call [`sweep`](Self::sweep) before long.
    pub fn needs_sweep(&self) -> bool {
        self.resting.takes_turns() || self.queues.pauses().len() > REVIEWED
    }

    /// Schedules with a look at every queue that is held back, which takes time in proportion.
    pub fn sweep(&mut self, now: Time) {
        self.pass(usize::MAX, usize::MAX, now);
    }

    fn pass(&mut self, woken: usize, reviewed: usize, now: Time) {
        // Each start may change who is owed and who is next. Hardly ever does it make room for a task
        // that has found none, so those are tried again only when nothing else can start.
        let (mut has_moved, mut tries_exempt) = (false, true);
        self.nodes.set_time(now);
        self.review_masters(now);
        self.wake(woken);
        loop {
            self.tidy(now);
            if self.renew_pauses(now) {
                continue;
            }
            let step = self.complete_reclaim(now).or_else(|| self.serve_owed(now));
            if step.or_else(|| self.start_in_line(&mut tries_exempt, now)).is_some() {
                has_moved = true;
                continue;
            }
            let has_doubts =
                has_moved && !(self.resting.is_empty() && self.queues.pauses().is_empty());
            if !self.review_pauses(reviewed, now) && !has_doubts {
                return;
            }
            self.wake(woken);
            (has_moved, tries_exempt) = (false, true);
        }
    }

    fn start_in_line(&mut self, tries_exempt: &mut bool, now: Time) -> Option<()> {
        let placed = |job: &Job, holds: &[Hold]| {
            Some((job.id, self.place(job, holds, now)?, holds.to_vec()))
        };
        let (next, mut exempt) = (self.next_to_start(now), None);
        // Only a job that has a hold can be ahead of it.
        if *tries_exempt && next.as_ref().is_none_or(|(_, holds)| !holds.is_empty()) {
            let has_room = |job: &Job| {
                self.can_start(job.shape(), &self.queues.bounds_of(job, None), &[], now)
            };
            exempt = self.find_exempt(has_room, placed);
            *tries_exempt = exempt.is_some();
        }
        let (id, places, holds) = exempt.or_else(|| {
            let (job, holds) = next?;
            let places = self.place(job, &holds, now);
            debug_assert!(places.is_some(), "job {} has room, but no place", job.id);
            Some((job.id, places?, holds))
        })?;
        self.note_holds(&holds, &places);
        self.launch(id, places, None, now)
    }

    /// The first job that can start in spite of the holds ahead of it, and those holds.
    fn next_to_start(&self, now: Time) -> Option<(&Job, Vec<Hold>)> {
        let find = |after, holds: &[Hold]| {
            self.job(self.queues.find(after, &|shape, bounds| {
                !self.is_paused(shape, bounds, None) && self.can_start(shape, bounds, holds, now)
            })?)
        };
        let mut holds = Vec::new();
        let mut job = find(None, &holds)?;
        while let Some(hold) = self.next_hold(&holds, job) {
            holds.push(hold);
            // A further hold lets in no job that was kept out, so the search only moves on.
            if !self.can_start(job.shape(), &self.queues.bounds_of(job, None), &holds, now) {
                job = find(Some(job), &holds)?;
            }
        }
        Some((job, holds))
    }

    /// Whether a job has room, but only where it is held for others.
    pub(super) fn is_held_back(&self, job: &Job, now: Time) -> bool {
        let (bounds, request) = (self.queues.bounds_of(job, None), &*job.request);
        let Some(scope) = self.scope(job.shape(), &bounds) else { return false };
        // Among so many nodes the holds are not worth planning.
        let plenty = request.nodes.count() + if self.nodes.are_few() { FEW } else { MOST_HOLDS };
        let vacant = self.nodes.vacant(request, &scope, &nodes::as_taken).take(plenty).count();
        vacant < plenty
            && self.can_start(job.shape(), &bounds, &[], now)
            && !self.can_start(job.shape(), &bounds, &self.holds_ahead_of(job), now)
    }

    /// The holds that a job has to respect.
    pub(super) fn holds_ahead_of(&self, job: &Job) -> Vec<Hold> {
        let mut holds = Vec::new();
        while let Some(hold) = self.next_hold(&holds, job) {
            holds.push(hold);
        }
        holds
    }

    fn next_hold(&self, earlier: &[Hold], passer: &Job) -> Option<Hold> {
        let job = self.next_holder(earlier).filter(|job| self.queues.is_ahead(job, passer))?;
        self.plan_hold(job, earlier)
    }

    /// The next job that would fit beside the earlier holds. A job that would not has to wait for
    /// those anyway, and room kept for it would lie idle.
    pub(super) fn next_holder(&self, earlier: &[Hold]) -> Option<&Job> {
        if earlier.len() == MOST_HOLDS {
            return None;
        }
        let fits = |shape: Shape<'_>, bounds: &Bounds<'_>| {
            self.scope(shape, bounds).is_some_and(|scope| {
                let has_room = |node: &&Node| {
                    scope.fits(node, &hold::with_held(earlier, node, &node.idle), shape.request)
                };
                nodes::suffice(
                    shape.request,
                    self.nodes.suitable(shape.request, &scope).filter(has_room),
                )
            })
        };
        let last = earlier.last().and_then(|hold| self.job(hold.job));
        self.job(self.queues.find(last, &fits)?)
    }

    pub(super) fn plan_hold(&self, job: &Job, earlier: &[Hold]) -> Option<Hold> {
        let bounds = self.queues.bounds_of(job, None);
        let planner =
            Planner { nodes: &self.nodes, job, passed: self.passed.get(&job.id), earlier };
        planner.plan(&self.scope(job.shape(), &bounds)?)
    }

    pub(super) fn scope(&self, shape: Shape<'_>, bounds: &Bounds<'_>) -> Option<Scope<'_>> {
        self.nodes.scope(shape.request, |zone| bounds.ceiling(zone, shape))
    }

    pub(super) fn can_start(
        &self,
        shape @ Shape { request, .. }: Shape<'_>,
        bounds: &Bounds<'_>,
        holds: &[Hold],
        now: Time,
    ) -> bool {
        self.scope(shape, bounds).is_some_and(|scope| {
            self.nodes
                .has_room(request, &scope, &|node| Some(hold::around(holds, node, request, now)))
        })
    }

    /// In the room that the holds leave to this job.
    pub(super) fn place(&self, job: &Job, holds: &[Hold], now: Time) -> Option<Vec<Place>> {
        let (bounds, request) = (self.queues.bounds_of(job, None), &*job.request);
        let scope = self.scope(job.shape(), &bounds)?;
        self.packer.place(&self.nodes, request, &scope, &|node| {
            Some(hold::around(holds, node, request, now))
        })
    }

    /// Starts a job's next task.
    pub(super) fn launch(
        &mut self,
        id: JobId,
        places: Vec<Place>,
        seat: Option<Seat>,
        now: Time,
    ) -> Option<()> {
        let job = self.job(id)?;
        let (index, time) = (job.next_task()?, job.request.time);
        let attempt = self.start(id, index, places.clone(), seat, now)?;
        self.forget_passing(id);
        for (rank, Place { node, grant }) in (0..).zip(places) {
            self.effects.push_back(Effect::Start { attempt, rank, node, grant, time });
        }
        Some(())
    }
}
