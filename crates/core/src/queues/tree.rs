//! Queues and lanes as they come and go, and working out their amounts when they do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::bounds::{Headroom, Limits};
use super::ledger::Book;
use super::order::Listing;
use super::settings::Settings;
use super::{Branch, BranchId, Kind, Owner, Queue, Queues, ROOT, Tally};
use crate::backlog::{Backlog, Line};
use crate::{Amounts, Entitlement, InEffect, Policy, QueuePath, QueueSpec, QueueState};

/// Amounts that have to be worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Undivided {
    /// Of all below this queue.
    Below(BranchId),
    /// Of a new queue that has no guarantee, and so changes no other's.
    Only(BranchId),
}

impl Queues {
    /// Makes the queue if need be: from templates, or else as one that drains.
    pub(super) fn ensure(&mut self, path: &QueuePath) -> BranchId {
        if let Some(&queue) = self.by_path.get(path) {
            return queue;
        }
        let (mut queue, missing) = self.nearest(path);
        for (position, name) in missing.iter().enumerate() {
            let retired = || QueueSpec { state: QueueState::Draining, ..QueueSpec::named(name) };
            let made = self.queue(queue).spec.templates.make(name, position + 1 == missing.len());
            self.retired.extend(made.is_none().then(|| self.path(queue).child(name)));
            let spec = made.unwrap_or_else(retired);
            let affected = self.affected_by(queue, &spec);
            self.queue_mut(queue).made_children += 1;
            queue = self.add_queue(Some(queue), spec, true);
            self.undivided.insert(affected.unwrap_or(Undivided::Only(queue)));
        }
        queue
    }

    /// The lowest queue on a path that exists, and the names below it.
    pub(super) fn nearest<'a>(&self, path: &'a QueuePath) -> (BranchId, Vec<&'a str>) {
        let mut above = std::iter::successors(Some(path.clone()), QueuePath::parent);
        let queue = above.find_map(|path| self.by_path.get(&path).copied()).unwrap_or(ROOT);
        (queue, path.parts().skip(self.branch(queue).depth).collect())
    }

    pub(super) fn add_queue(
        &mut self,
        parent: Option<BranchId>,
        mut spec: QueueSpec,
        is_made: bool,
    ) -> BranchId {
        let above = parent.map(|parent| self.queue(parent));
        let path = above.map_or_else(QueuePath::root, |above| above.path.child(&spec.name));
        let settings = Settings::of(&spec, above.map(|above| &above.settings));
        let children = std::mem::take(&mut spec.children);
        let queue = Queue {
            path: path.clone(),
            spec,
            settings,
            is_made,
            children: Vec::new(),
            made_children: 0,
            lanes: BTreeMap::new(),
            line: Line::default(),
            basis: None,
            limit: Amounts::default(),
            books: self.parts.iter().map(|_| Book::default()).collect(),
        };
        let id = self.add_branch(parent, Kind::Queue(Box::new(queue)), (path.clone(), None));
        // Or a user could make a queue that takes another's short name away.
        if !is_made {
            self.by_name.insert((path.name().to_owned(), id));
        }
        self.by_path.insert(path, id);
        if let Some(parent) = parent {
            self.queue_mut(parent).children.push(id);
        }
        for child in children {
            self.add_queue(Some(id), child, is_made);
        }
        id
    }

    pub(super) fn add_lane(&mut self, queue: BranchId, user: &Arc<str>) -> BranchId {
        let kind = Kind::Lane { user: Arc::clone(user), backlog: Backlog::default() };
        let name = (self.path(queue).clone(), Some(Arc::clone(user)));
        let lane = self.add_branch(Some(queue), kind, name);
        self.branch_mut(lane).limits = self.queue(queue).user_limits();
        self.queue_mut(queue).lanes.insert(Arc::clone(user), lane);
        lane
    }

    fn add_branch(
        &mut self,
        parent: Option<BranchId>,
        kind: Kind,
        name: (QueuePath, Option<Arc<str>>),
    ) -> BranchId {
        let id = BranchId(self.branches.vacant_key());
        let branch = Branch {
            parent,
            depth: parent.map_or(0, |parent| self.branch(parent).depth + 1),
            kind,
            limits: Limits::default(),
            used: Tally::new(self.parts.len()),
            leaving: Tally::new(self.parts.len()),
            unfinished_jobs: 0,
            begun_jobs: 0,
            passed_jobs: 0,
            past: self.pasts.remove(&name).unwrap_or_default(),
            headroom: Headroom::default(),
            listing: Listing::new(id),
            is_stale: false,
            is_resting: false,
        };
        self.branches.insert(branch);
        self.mark(id);
        id
    }

    pub(super) fn remove_branch(&mut self, parent: BranchId, id: BranchId) {
        let Branch { kind, past, .. } = self.branches.remove(id.0);
        match kind {
            Kind::Lane { user, .. } => {
                self.queue_mut(parent).lanes.remove(&user);
                self.pasts.insert((self.path(parent).clone(), Some(user)), past);
            }
            Kind::Queue(queue) => {
                let above = self.queue_mut(parent);
                above.children.retain(|&child| child != id);
                above.made_children = above.made_children.saturating_sub(1);
                self.undivided.remove(&Undivided::Below(id));
                self.undivided.extend(self.affected_by(parent, &queue.spec));
                self.pauses.remove(&id);
                self.by_path.remove(&queue.path);
                self.retired.remove(&queue.path);
                self.pasts.insert((queue.path, None), past);
            }
        }
    }

    /// The other queues whose amounts change when a child comes or goes.
    fn affected_by(&self, parent: BranchId, child: &QueueSpec) -> Option<Undivided> {
        if !child.has_guarantee() && self.queue(parent).basis.is_some() {
            return None;
        }
        let is_unmoved =
            |&id: &BranchId| self.queue(id).basis.as_ref().is_some_and(|basis| basis.covers(child));
        Some(Undivided::Below(self.upwards(parent).find(is_unmoved).unwrap_or(ROOT)))
    }

    /// Works out the amounts that may have changed.
    pub(crate) fn divide(&mut self) {
        let mut undivided = Vec::from_iter(std::mem::take(&mut self.undivided));
        undivided
            .sort_by_key(|&(Undivided::Below(id) | Undivided::Only(id))| self.branch(id).depth);
        let mut done = Vec::new();
        for next in undivided {
            let (Undivided::Below(top) | Undivided::Only(top)) = next;
            if !self.upwards(top).any(|id| done.contains(&id)) {
                self.assign(top, self.amounts(next).unwrap_or_default());
                done.push(top);
            }
        }
    }

    fn amounts(&self, of: Undivided) -> Option<Vec<InEffect>> {
        match of {
            Undivided::Below(id) => {
                let queue = self.queue(id);
                Some(queue.basis.as_ref()?.divide(&self.spec_tree(id), &queue.path))
            }
            Undivided::Only(id) => {
                let parent = self.queue(self.branch(id).parent?);
                let alone =
                    QueueSpec { children: vec![self.spec_tree(id)], ..QueueSpec::default() };
                Some(parent.basis.as_ref()?.divide(&alone, &parent.path).split_off(1))
            }
        }
    }

    /// What a lane's queue would have with every pool at its largest.
    pub(super) fn grown(&self, lane: BranchId, part: usize) -> Option<&Entitlement> {
        let all = self.grown.get_or_init(|| {
            let policy = Policy { root: self.spec_tree(ROOT), ..self.policy.clone() };
            let amounts = policy.in_effect_growing(&self.utmost, &self.utmost);
            amounts.into_iter().map(|queue| (queue.path, queue.entitlements)).collect()
        });
        all.get(self.path(lane))?.get(part)
    }

    fn spec_tree(&self, id: BranchId) -> QueueSpec {
        let queue = self.queue(id);
        let children = queue.children.iter().map(|&child| self.spec_tree(child)).collect();
        QueueSpec { children, ..queue.spec.clone() }
    }

    /// Gives `top` and the queues below it their amounts. Charges stay until they are settled.
    pub(super) fn assign(&mut self, top: BranchId, amounts: Vec<InEffect>) {
        self.grown.take();
        let mut serials = Vec::new();
        if self.branch(top).begun_jobs > 0 {
            let below = self.entries.iter().filter(|(_, entry)| self.is_within(entry.lane, top));
            serials.extend(below.map(|(&serial, _)| serial));
            serials.sort_unstable();
        }
        let entries: Vec<_> = serials
            .into_iter()
            .filter_map(|serial| Some((serial, self.withdraw(serial)?)))
            .collect();
        let (mut relimited, mut reshared) = (BTreeSet::new(), BTreeSet::new());
        for InEffect { path, limit, entitlements, basis, .. } in amounts {
            let id = self.by_path[&path];
            let queue = self.queue_mut(id);
            (queue.limit, queue.basis) = (limit, basis);
            if !queue.books.iter().map(|book| &book.entitlement).eq(&entitlements) {
                reshared.insert(id);
            }
            queue.books = entitlements.into_iter().map(Book::new).collect();
            let (own, of_users) = (queue.own_limits(), queue.user_limits());
            let lanes = queue.lanes.values().map(|&lane| (lane, of_users.clone()));
            for (id, limits) in lanes.chain([(id, own)]).collect::<Vec<_>>() {
                if self.branch(id).limits != limits {
                    relimited.insert(id);
                }
                self.branch_mut(id).limits = limits;
                self.mark(id);
            }
        }
        for (serial, entry) in entries {
            let is_doubtful = self.upwards(entry.lane).any(|id| relimited.contains(&id))
                || (entry.is_protected && reshared.contains(&self.queue_id(entry.lane)));
            if is_doubtful && matches!(entry.owner, Owner::Reclaim(_)) {
                self.doubtful.push(serial);
            }
            self.enter(serial, entry);
            self.note_charge(serial);
        }
    }
}
