//! Which nodes are looked at for one owed task, and putting its places together from them.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::search::Search;
use super::{Budgets, Cost, Victim, Victims};
use crate::nodes::{self, Booked, Booking, FEW, Node, Scope};
use crate::placement::Room;
use crate::queues::{Entry, Right};
use crate::scheduler::prospects::Gone;
use crate::{Amount, Amounts, NodeId, Request};

/// Of so many of the latest unsafe tasks, the nodes are looked at first: stopping those loses least.
const LATEST: usize = 512;
/// So many victims on other nodes are weighed beyond those that a limit calls for.
const SPARE: usize = 12;

pub(super) type Found<'a> = (Vec<(NodeId, Booking)>, Vec<Victim<'a>>);

/// For one request, in one part of the nodes.
pub(super) struct Hunt<'h, 'a> {
    pub(super) victims: &'h Victims<'a>,
    pub(super) request: &'h Request,
    scope: &'h Scope<'h>,
    part: usize,
    safely: bool,
    /// A limit may be in its way.
    is_limited: bool,
    /// Those anywhere that a limit may call for.
    far: Vec<Victim<'a>>,
}

impl<'h, 'a> Hunt<'h, 'a> {
    pub(super) fn new(
        victims: &'h Victims<'a>,
        request: &'h Request,
        scope: &'h Scope<'h>,
        part: usize,
        safely: bool,
    ) -> Self {
        let is_limited = !victims.budgets.hold(part, &most(request));
        let mut hunt = Self { victims, request, scope, part, safely, is_limited, far: Vec::new() };
        if is_limited {
            hunt.far = hunt.under_limits();
        }
        hunt
    }

    pub(super) fn is_feasible(&self) -> bool {
        let scheduler = self.victims.scheduler;
        let vacancies = scheduler.vacancies_without(Gone::for_claimant(self.safely));
        let nodes = scheduler.prospects(&vacancies, self.request, self.scope).chain(self.vacant());
        nodes::suffice(
            self.request,
            nodes::distinct(nodes).filter(|node| self.might_have_room(node)),
        )
    }

    pub(super) fn run(&self) -> Option<Found<'a>> {
        let (scheduler, wanted) = (self.victims.scheduler, self.request.nodes.count());
        let [leaving, emptied] = [Gone::Leaving, Gone::for_claimant(self.safely)]
            .map(|gone| scheduler.vacancies_without(gone));
        let [leaving, emptied] = [&leaving, &emptied]
            .map(|vacancies| scheduler.prospects(vacancies, self.request, self.scope));
        let latest = scheduler.queues.latest_unsafe().take(LATEST);
        let latest = latest.map(|serial| scheduler.queues.entry(serial));
        let latest = latest.filter(|entry| self.may_take_outright(entry));
        let latest = latest.flat_map(|entry| &entry.nodes).map(|&id| &scheduler.nodes[id]);
        // Room that is free or coming free costs nothing.
        let gratis = leaving.take(wanted + FEW / 2).chain(self.vacant().take(wanted));
        let nodes = nodes::distinct(gratis.chain(latest).chain(emptied).chain(self.vacant()));
        let mut sites = nodes.filter(|node| self.might_have_room(node));

        let (mut places, mut taken): Found<'a> = Default::default();
        let mut window = VecDeque::<&Node>::new();
        while places.len() < wanted {
            window.extend(sites.by_ref().take(FEW.saturating_sub(window.len())));
            window.retain(|node| places.iter().all(|(used, _)| *used != node.id));
            let Some((node, booking, more)) = self.cheapest_of(&window, &taken) else {
                window.clear();
                window.push_back(sites.next()?);
                continue;
            };
            places.push((node, booking));
            // A victim's other nodes come free with it.
            let freed =
                more.iter().flat_map(|victim| &victim.entry.nodes).filter(|&&id| id != node);
            let freed = freed.map(|&id| &scheduler.nodes[id]).filter(|node| node.is_open());
            freed.for_each(|node| window.push_front(node));
            taken.extend(more);
        }
        Some(if wanted > 1 { self.without_needless((places, taken)) } else { (places, taken) })
    }

    fn cheapest_of(
        &self,
        sites: &VecDeque<&Node>,
        taken: &[Victim<'a>],
    ) -> Option<(NodeId, Booking, Vec<Victim<'a>>)> {
        let mut best = None;
        for node in sites {
            let bound = best.as_ref().map(|(cost, _)| *cost);
            if bound == Some(Cost::default()) {
                break;
            }
            let found =
                Search::new(self, node, taken).and_then(|search| search.cheaper_than(bound));
            best = found.map(|(cost, booking, more)| (cost, (node.id, booking, more))).or(best);
        }
        best.map(|(_, found)| found)
    }

    /// What was stopped for one node may make room enough on another too.
    fn without_needless(&self, (mut places, mut taken): Found<'a>) -> Found<'a> {
        let scheduler = self.victims.scheduler;
        let ids = places.iter().map(|(id, _)| id).chain(taken.iter().flat_map(|v| &v.entry.nodes));
        let nodes: Vec<_> = nodes::distinct(ids.map(|&id| &scheduler.nodes[id])).collect();
        taken.sort_by_key(|victim| (victim.cost, victim.serial));
        for position in (0..taken.len()).rev() {
            let spared = taken.remove(position);
            let budgets = self.budgets_without(&taken);
            let roomy = nodes.iter().filter(|node| node.is_open()).filter_map(|node| {
                let booked = self.booked_without(node, &taken);
                Some((
                    node.id,
                    self.with_room(node, &booked, &budgets, |r| r.place(self.request))??,
                ))
            });
            match roomy.take(places.len()).collect::<Vec<_>>() {
                roomy if roomy.len() == places.len() => places = roomy,
                _ => taken.insert(position, spared),
            }
        }
        (places, taken)
    }

    fn may_take_outright(&self, entry: &Entry) -> bool {
        let right = self.victims.scheduler.queues.may_reclaim(self.victims.queue, entry);
        right == Some(Right::Borrower) || (right == Some(Right::LastResort) && self.safely)
    }

    fn vacant(&self) -> impl Iterator<Item = &'a Node> {
        self.victims.scheduler.nodes.vacant(self.request, self.scope, &nodes::as_taken)
    }

    fn might_have_room(&self, node: &Node) -> bool {
        if !(node.is_open() && self.scope.fits(node, &node.idle, self.request)) {
            return false;
        }
        if !self.is_limited {
            let booked = self.victims.emptied(node, self.safely);
            return self.scope.fits(node, &booked, self.request);
        }
        let candidates = self.candidates(node, &[]);
        let (booked, budgets) =
            (self.booked_without(node, &candidates), self.budgets_without(&candidates));
        self.with_room(node, &booked, &budgets, |room| room.fits(self.request)) == Some(true)
    }

    /// Those on a node and those that a limit may call for, if they are not taken already.
    pub(super) fn candidates(&self, node: &Node, taken: &[Victim<'a>]) -> Vec<Victim<'a>> {
        let near =
            node.staying().filter_map(|(serial, _)| self.victims.victim(serial, self.safely));
        let far = self.far.iter().filter(|victim| !victim.entry.nodes.contains(&node.id));
        let all = near.chain(far.copied());
        all.filter(|victim| taken.iter().all(|other| other.serial != victim.serial)).collect()
    }

    pub(super) fn booked_without(&self, node: &Node, gone: &[Victim<'a>]) -> Booked {
        let mut booked = self.victims.future(node);
        let own = node.staying().filter(|&(serial, _)| gone.iter().any(|v| v.serial == serial));
        own.for_each(|(_, booking)| booked.remove(booking));
        booked
    }

    pub(super) fn budgets_without(&self, gone: &[Victim<'a>]) -> Budgets<'a> {
        let mut budgets = self.victims.budgets.clone();
        gone.iter().for_each(|victim| budgets.set_gone(victim.entry, true));
        budgets
    }

    pub(super) fn with_room<T>(
        &self,
        node: &Node,
        booked: &Booked,
        budgets: &Budgets<'_>,
        look: impl FnOnce(Room<'_>) -> T,
    ) -> Option<T> {
        let ceiling = budgets.tighten(self.scope.ceiling(&node.zone)?, self.part);
        Some(look(Room::new(node, booked).under(&ceiling)))
    }

    /// The cheapest of the latest victims that count against a limit which is in the way.
    fn under_limits(&self) -> Vec<Victim<'a>> {
        let Victims { scheduler, budgets, .. } = self.victims;
        let most = most(self.request);
        let latest = scheduler.queues.latest_unsafe().filter(|&serial| {
            let entry = scheduler.queues.entry(serial);
            self.may_take_outright(entry) && budgets.is_in_the_way(entry, self.part, &most)
        });
        let latest = latest.filter_map(|serial| self.victims.victim(serial, self.safely));
        let mut weighed = self.enough_of(latest, &most, 4 * SPARE);
        weighed.sort_by_key(|victim| (victim.cost, Reverse(victim.serial)));
        self.enough_of(weighed.into_iter(), &most, SPARE)
    }

    /// As many as it takes for the limits to hold a load, and `spare` more.
    fn enough_of(
        &self,
        mut victims: impl Iterator<Item = Victim<'a>>,
        load: &Amounts,
        spare: usize,
    ) -> Vec<Victim<'a>> {
        let (mut budgets, mut enough) = (self.victims.budgets.clone(), Vec::new());
        while !budgets.hold(self.part, load)
            && let Some(victim) = victims.next()
        {
            budgets.set_gone(victim.entry, true);
            enough.push(victim);
        }
        enough.extend(victims.take(spare));
        enough
    }
}

/// That a task could come to hold.
fn most(request: &Request) -> Amounts {
    let (mut most, whole) = (request.least(), request.nodes.times(Amount::ONE));
    for (resource, _) in request.demands.iter().filter(|(_, demand)| demand.memory.is_some()) {
        most.set(resource, most.of(resource).max(whole));
    }
    most
}
