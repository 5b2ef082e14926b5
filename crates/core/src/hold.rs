//! Holding room for jobs that are ahead in line, and backfilling around them.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::nodes::{Booked, Booking, FEW, Node, Nodes, Scope, Tenant};
use crate::{Job, JobId, NodeId, Request, Time};

/// How many other nodes are compared with those on which a job's room was last held.
const RIVALS: usize = 2;

/// Concrete places where a waiting task will start once some running tasks have ended.
#[derive(Clone, Debug)]
pub(crate) struct Hold {
    pub(crate) job: JobId,
    /// One on each of its nodes, by id.
    pub(crate) places: Vec<Held>,
    /// When time limits will have freed them all. `None` if a task in the way has no limit.
    pub(crate) until: Option<Time>,
}

#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) node: NodeId,
    pub(crate) booking: Booking,
    /// The node once the tasks in the way have ended.
    future: Booked,
}

/// What is kept of a job that others have passed.
#[derive(Debug)]
pub(crate) struct Passed {
    /// The serial of the first to pass.
    pub(crate) since: u64,
    /// Where its room was last held, and where the last task to pass went. These are always looked at:
    /// the first are draining, and the other may soon have only passers.
    pub(crate) nodes: SmallVec<[NodeId; 2]>,
    /// When that was, by [`Nodes::freed`]. Until more is freed, no other node will be better.
    pub(crate) planned: u64,
}

/// How one node would come to have room.
struct Draining<'a> {
    node: &'a Node,
    until: Option<Time>,
    /// Otherwise only tasks that passed the job are in its way.
    is_guess: bool,
    /// How many tasks have to end first.
    in_the_way: usize,
    future: Booked,
}

pub(crate) struct Planner<'a> {
    pub(crate) nodes: &'a Nodes,
    pub(crate) job: &'a Job,
    pub(crate) passed: Option<&'a Passed>,
    pub(crate) earlier: &'a [Hold],
}

impl<'a> Planner<'a> {
    /// The places that are free soonest, beside the earlier holds.
    pub(crate) fn plan(&self, scope: &Scope<'_>) -> Option<Hold> {
        let holds = scope.by_part().into_iter().filter_map(|(_, scope)| self.plan_in(&scope));
        holds.min_by_key(|(_, soonest)| *soonest).map(|(hold, _)| hold)
    }

    fn plan_in(&self, scope: &Scope<'_>) -> Option<(Hold, impl Ord + Copy + use<>)> {
        let request = &*self.job.request;
        let (wanted, last) = (request.nodes.count(), self.passed.map_or(&[][..], |p| &p.nodes));
        let mut nodes = match self.passed.filter(|_| !last.is_empty()) {
            Some(passed) if passed.planned == self.nodes.freed() && !self.nodes.are_few() => vec![],
            Some(_) => self.nodes.promising(request, scope, RIVALS),
            None => self.nodes.promising(request, scope, wanted + FEW / 4),
        };
        nodes.extend(last.iter().filter_map(|&id| self.nodes.get(id)).filter(|n| n.is_open()));
        nodes.sort_unstable_by_key(|node| node.id);
        nodes.dedup_by_key(|node| node.id);

        let mut ways: Vec<_> = nodes.iter().filter_map(|node| self.drain(node, scope)).collect();
        let others = (self.nodes.suitable(request, scope))
            .filter(|node| nodes.binary_search_by_key(&node.id, |node| node.id).is_err());
        let missing = wanted.saturating_sub(ways.len());
        ways.extend(others.filter_map(|node| self.drain(node, scope)).take(missing));

        let soonest =
            |way: &Draining<'_>| (way.until.is_none(), way.until, way.is_guess, way.in_the_way);
        ways.sort_by_key(soonest);
        let latest = ways.get(wanted - 1)?;
        let (until, soonest) = (latest.until, soonest(latest));
        ways.truncate(wanted);
        ways.sort_unstable_by_key(|way| way.node.id);
        let places = ways.into_iter().map(|Draining { node, future, .. }| {
            let booking =
                scope.room(node, &with_held(self.earlier, node, &future))?.place(request)?;
            Some(Held { node: node.id, booking, future })
        });
        Some((Hold { job: self.job.id, places: places.collect::<Option<_>>()?, until }, soonest))
    }

    fn drain(&self, node: &'a Node, scope: &Scope<'_>) -> Option<Draining<'a>> {
        // Tasks without a limit are guessed to end oldest first. A task that starts later sorts
        // later, so newcomers cannot make the hold move away from a place that is draining.
        let mut tenants: SmallVec<[&Tenant; 16]> = node.tenants().iter().collect();
        tenants.sort_by_key(|t| (t.leaving_since.is_none(), t.deadline.is_none(), t.deadline));
        let way = self.after_ends(node, scope, &tenants)?;
        let Some(passed) = self.passed.filter(|_| way.until.is_none()) else { return Some(way) };
        // The guess is wrong for a task that runs for days. Once the tasks that passed are all
        // that stands in the way, wait for those instead, or a stream of them would never stop.
        tenants.retain(|tenant| tenant.serial >= passed.since);
        let behind_passers = self.after_ends(node, scope, &tenants);
        Some(behind_passers.map_or(way, |way| Draining { is_guess: false, ..way }))
    }

    /// Ends tenants in the given order until the job's request fits.
    fn after_ends(
        &self,
        node: &'a Node,
        scope: &Scope<'_>,
        order: &[&Tenant],
    ) -> Option<Draining<'a>> {
        let request = &*self.job.request;
        let fits =
            |future: &Booked| scope.fits(node, &with_held(self.earlier, node, future), request);
        let mut future = node.booked.clone();
        node.reclaims().iter().for_each(|reclaim| future.add(&reclaim.booking));
        if fits(&future) {
            return Some(Draining {
                node,
                until: Some(Time(0)),
                is_guess: false,
                in_the_way: 0,
                future,
            });
        }
        for (position, tenant) in order.iter().enumerate() {
            future.remove(&tenant.booking);
            if fits(&future) {
                let (until, in_the_way) = (tenant.deadline, position + 1);
                return Some(Draining {
                    node,
                    until,
                    is_guess: until.is_none(),
                    in_the_way,
                    future,
                });
            }
        }
        None
    }
}

impl Hold {
    /// Whether a task that starts now is sure to be gone when the places are needed.
    fn outlasts(&self, request: &Request, now: Time) -> bool {
        request.time.zip(self.until).is_some_and(|(time, until)| now + time <= until)
    }

    fn on(&self, node: &Node) -> Option<&Held> {
        self.places.get(self.places.binary_search_by_key(&node.id, |held| held.node).ok()?)
    }
}

/// Adds what the holds keep on this node.
pub(crate) fn with_held<'a>(holds: &[Hold], node: &Node, booked: &'a Booked) -> Cow<'a, Booked> {
    let mut booked = Cow::Borrowed(booked);
    holds
        .iter()
        .filter_map(|hold| hold.on(node))
        .for_each(|held| booked.to_mut().add(&held.booking));
    booked
}

/// What counts as booked for a task that starts now, and must not delay these holds.
pub(crate) fn around<'n>(
    holds: &[Hold],
    node: &'n Node,
    request: &Request,
    now: Time,
) -> Cow<'n, Booked> {
    let binding = holds.iter().filter(|hold| !hold.outlasts(request, now));
    let binding = binding.filter_map(|hold| hold.on(node));
    let mut booked = Cow::Borrowed(node.taken());
    for (position, held) in binding.clone().enumerate() {
        let mut then = held.future.clone();
        binding.clone().take(position + 1).for_each(|held| then.add(&held.booking));
        booked.to_mut().raise_to(&then);
    }
    booked
}
