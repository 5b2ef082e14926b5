//! The queue rules once more, by plain sums over all tasks, to judge the scheduler by.

use std::collections::BTreeMap;

use allot_core::*;

/// On one of its nodes.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub(crate) id: AttemptId,
    pub(crate) queue: QueuePath,
    pub(crate) node: NodeId,
    pub(crate) grant: Grant,
    pub(crate) charge: QueuePath,
    pub(crate) is_safe: bool,
    pub(crate) is_protected: bool,
    pub(crate) is_leaving: bool,
}

impl Task {
    pub(crate) fn holds(&self, resource: &Resource) -> Amount {
        self.grant.amounts().of(resource)
    }
}

pub(crate) struct Model {
    pub(crate) tasks: Vec<Task>,
    queues: BTreeMap<QueuePath, QueueUse>,
    nodes: BTreeMap<NodeId, NodeSpec>,
}

pub(crate) fn upwards(queue: &QueuePath) -> impl Iterator<Item = QueuePath> {
    std::iter::successors(Some(queue.clone()), QueuePath::parent)
}

pub(crate) fn load(job: &Job) -> Amounts {
    (0..job.request.nodes.get()).flat_map(|_| on_each_node(job)).collect()
}

fn on_each_node(job: &Job) -> impl Iterator<Item = (Resource, Amount)> {
    job.request.demands.iter().map(|(resource, demand)| (resource.clone(), demand.amount))
}

impl Model {
    pub(crate) fn of(scheduler: &Scheduler, nodes: &BTreeMap<NodeId, NodeSpec>) -> Self {
        let tasks = scheduler.jobs().flat_map(|job| {
            let places =
                job.running().flat_map(|(id, task)| task.places().map(move |at| (id, task, at)));
            places.map(|(id, task, (node, grant))| Task {
                id,
                queue: job.queue.clone(),
                node,
                grant: grant.clone(),
                charge: task
                    .charge
                    .as_ref()
                    .map_or(QueuePath::root(), |charge| charge.queue.clone()),
                is_safe: task.charge.as_ref().is_some_and(|charge| charge.is_safe),
                is_protected: job.request.protected,
                is_leaving: task.is_leaving(),
            })
        });
        let queues = scheduler.queues().into_iter().map(|queue| (queue.path.clone(), queue));
        Self { tasks: tasks.collect(), queues: queues.collect(), nodes: nodes.clone() }
    }

    pub(crate) fn has(&self, queue: &QueuePath) -> bool {
        self.queues.contains_key(queue)
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied()
    }

    pub(crate) fn sum(&self, resource: &Resource, counts: impl Fn(&Task) -> bool) -> Amount {
        self.tasks.iter().filter(|task| counts(task)).map(|task| task.holds(resource)).sum()
    }

    pub(crate) fn entitlement(&self, queue: &QueuePath, node: NodeId) -> &Entitlement {
        let mut parts = self.queues[queue].parts.iter().map(|part| &part.entitlement);
        let own = parts.clone().find(|part| part.label == self.nodes[&node].label);
        own.or(parts.next()).unwrap()
    }

    fn is_beside(&self, task: &Task, node: NodeId) -> bool {
        let part = |node| &self.entitlement(&task.queue, node).label;
        part(task.node) == part(node)
    }

    fn charged(
        &self,
        queue: &QueuePath,
        node: NodeId,
        resource: &Resource,
        but: Option<AttemptId>,
    ) -> Amount {
        self.sum(resource, |task| {
            task.charge.is_within(queue) && self.is_beside(task, node) && Some(task.id) != but
        })
    }

    /// Whether a queue names something in a load, and has room for it beside all tasks but one.
    pub(crate) fn has_room(
        &self,
        queue: &QueuePath,
        node: NodeId,
        load: &Amounts,
        but: Option<AttemptId>,
    ) -> bool {
        let guarantee = &self.entitlement(queue, node).guarantee;
        let mut named =
            load.iter().filter(|(resource, _)| guarantee.get(resource).is_some()).peekable();
        queue.parent().is_some()
            && named.peek().is_some()
            && named
                .all(|(r, amount)| self.charged(queue, node, r, but) + amount <= guarantee.of(r))
    }

    pub(crate) fn fits_allowances(
        &self,
        queue: &QueuePath,
        node: NodeId,
        load: &Amounts,
        but: Option<AttemptId>,
    ) -> bool {
        self.entitlement(queue, node).allowance.iter().all(|(resource, allowance)| {
            let is_other = |t: &Task| {
                t.is_safe && t.queue == *queue && self.is_beside(t, node) && Some(t.id) != but
            };
            load.get(resource).is_none_or(|own| self.sum(resource, is_other) + own <= allowance)
        })
    }

    /// The queue that owes a waiting task on a node, and whether the task would be safe.
    pub(crate) fn owed(&self, job: &Job, node: NodeId) -> Option<(QueuePath, bool)> {
        let queue =
            upwards(&job.queue).find(|queue| self.has_room(queue, node, &load(job), None))?;
        let is_safe = queue == job.queue && self.fits_allowances(&queue, node, &load(job), None);
        (is_safe || !job.request.protected).then_some((queue, is_safe))
    }

    pub(crate) fn may_reclaim(&self, (owed_by, is_safe): &(QueuePath, bool), task: &Task) -> bool {
        if task.is_safe || task.is_protected || task.queue.is_within(owed_by) {
            return false;
        }
        let branch = upwards(&task.queue).take_while(|queue| !owed_by.is_within(queue)).last();
        let is_over = |branch: QueuePath| {
            let Entitlement { guarantee, allowance, .. } = self.entitlement(&branch, task.node);
            task.grant.amounts().iter().any(|(resource, _)| {
                let bound = guarantee.get(resource).unwrap_or(allowance.of(resource));
                self.charged(&branch, task.node, resource, None) > bound
            })
        };
        owed_by.is_within(&task.charge) || (*is_safe && branch.is_some_and(is_over))
    }

    /// Whether a job's task fits on a node and under its queues' limits, were some tasks gone.
    pub(crate) fn fits(&self, job: &Job, node: NodeId, is_gone: impl Fn(&Task) -> bool) -> bool {
        let spec = &self.nodes[&node];
        let free = |stock: &Stock| stock.total - self.held(node, stock, &is_gone);
        let has_label = job.request.label.is_none() || job.request.label == spec.label;
        has_label
            && on_each_node(job).all(|(ref resource, amount)| {
                let mut stocks = spec.stocks.iter().filter(|stock| stock.resource == *resource);
                let has_room = if *resource == Resource::Gpu && amount > Amount::ONE {
                    Amount::whole(stocks.filter(|stock| free(stock) == Amount::ONE).count() as u32)
                        >= amount
                } else {
                    stocks.any(|stock| free(stock) >= amount)
                };
                has_room
                    && self.is_within_limits(
                        &job.queue,
                        node,
                        resource,
                        load(job).of(resource),
                        &is_gone,
                    )
            })
    }

    fn held(&self, node: NodeId, stock: &Stock, is_gone: impl Fn(&Task) -> bool) -> Amount {
        let address = stock.device.as_ref().map(|device| &device.address);
        let tenants = self.tasks.iter().filter(|task| task.node == node && !is_gone(task));
        let parts = tenants.flat_map(|task| task.grant.parts_of(&stock.resource));
        parts.filter(|part| part.address.as_ref() == address).map(|part| part.amount).sum()
    }

    pub(crate) fn is_within_stocks(&self, node: NodeId) -> bool {
        self.nodes[&node]
            .stocks
            .iter()
            .all(|stock| self.held(node, stock, |_| false) <= stock.total)
    }

    pub(crate) fn is_within_limits(
        &self,
        own: &QueuePath,
        node: NodeId,
        resource: &Resource,
        more: Amount,
        is_gone: impl Fn(&Task) -> bool,
    ) -> bool {
        upwards(own).all(|queue| {
            let counts = |task: &Task| task.queue.is_within(&queue) && !is_gone(task);
            let in_part = self.sum(resource, |task| counts(task) && self.is_beside(task, node));
            self.sum(resource, counts) + more <= self.queues[&queue].limit.of(resource)
                && in_part + more <= self.entitlement(&queue, node).limit.of(resource)
        })
    }
}
