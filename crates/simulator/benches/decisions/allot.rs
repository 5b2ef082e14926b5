//! The core, as the server drives it. Each task is a job of its own.

use std::collections::{BTreeMap, HashMap};

use allot_core::{
    Amount, AttemptId, Cap, Effect, Exit, Grant, Job, JobId, NodeId, Outcome, Policy, QueuePath,
    QueueSpec, Request, Resource, Scheduler, Share, StopCause, Time,
};
use allot_simulator::NodeKind;

use crate::Result;
use crate::cluster::{Cluster, Size, WHOLE};

const TERMINATED: Outcome =
    Outcome::Ran { exit: Exit::Signal(15), stopped: Some(StopCause::Cancelled) };

pub(crate) enum Decision {
    Start { task: u64, node: NodeId, grant: Grant },
    Stop { task: u64 },
}

pub(crate) struct Allot {
    scheduler: Scheduler,
    now: Time,
    queues: Vec<QueuePath>,
    requests: Vec<Request>,
    running: HashMap<u64, AttemptId>,
    victims: Vec<AttemptId>,
    /// For the caller to take.
    pub(crate) decisions: Vec<Decision>,
}

impl Allot {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let (mut scheduler, now) = (Scheduler::default(), Time(0));
        scheduler.configure(policy(cluster), now);
        let nodes = (0..).zip(&cluster.nodes).map(|(index, (size, model))| {
            let kind = NodeKind {
                counted: size.amounts().into_iter().filter(|(r, _)| *r != Resource::Gpu).collect(),
                gpus: (size.gpu / WHOLE) as u32,
                gpu_model: Some(model.clone()),
                ..NodeKind::default()
            };
            (NodeId(index), kind.named(format!("node{index}")))
        });
        scheduler.join_all(nodes, now);
        let paths =
            cluster.leaves.iter().map(|l| QueuePath::root().child(&l.parent).child(&l.name));
        Self {
            scheduler,
            now,
            queues: paths.collect(),
            requests: cluster.shapes.iter().copied().map(request).collect(),
            running: HashMap::new(),
            victims: Vec::new(),
            decisions: Vec::new(),
        }
    }

    pub(crate) fn arrive(&mut self, task: u64, queue: usize, shape: usize) -> Result<()> {
        self.tick();
        let mut job = Job::new(JobId(task), self.requests[shape].clone(), (0..=0).into(), self.now);
        job.queue = self.queues[queue].clone();
        Ok(self.scheduler.submit(job).map_err(|refusal| format!("{refusal:?}"))?)
    }

    pub(crate) fn end(&mut self, task: u64) -> Result<()> {
        self.tick();
        match self.running.remove(&task) {
            Some(attempt) => self.scheduler.end(attempt, Outcome::SUCCESS, self.now),
            None => {
                let result = self.scheduler.cancel(JobId(task), None, self.now);
                result.map_err(|refusal| format!("{refusal:?}"))?;
            }
        }
        Ok(())
    }

    /// Returns whether there are victims.
    pub(crate) fn schedule(&mut self) -> bool {
        self.scheduler.schedule(self.now);
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Start { attempt, node, grant, .. } => {
                    self.running.insert(attempt.job.0, attempt);
                    self.decisions.push(Decision::Start { task: attempt.job.0, node, grant });
                }
                Effect::Stop { attempt, .. } => self.victims.push(attempt),
                _ => {}
            }
        }
        !self.victims.is_empty()
    }

    /// Victims go at once, and wait again.
    pub(crate) fn pass(&mut self) {
        loop {
            for victim in self.victims.drain(..) {
                self.running.remove(&victim.job.0);
                self.scheduler.end(victim, TERMINATED, self.now);
                self.decisions.push(Decision::Stop { task: victim.job.0 });
            }
            if !self.schedule() {
                return;
            }
        }
    }

    pub(crate) fn is_running(&self, task: u64) -> bool {
        self.running.contains_key(&task)
    }

    pub(crate) fn waiting(&self) -> usize {
        self.scheduler.job_count() - self.running.len()
    }

    fn tick(&mut self) {
        self.now = Time(self.now.0 + 10);
    }
}

fn request(size: Size) -> Request {
    let wanted = size.amounts().into_iter().filter(|(_, amount)| *amount > Amount::ZERO);
    let demands = wanted.map(|(resource, amount)| (resource, amount.into())).collect();
    Request { demands, ..Request::default() }
}

fn policy(cluster: &Cluster) -> Policy {
    let total = cluster.total();
    let mut parents = BTreeMap::new();
    for leaf in &cluster.leaves {
        let mut spec = QueueSpec::named(&leaf.name);
        let [.., (gpu, amount)] = leaf.guarantee.amounts();
        spec.quota.guarantee = [(gpu, Share::Absolute(amount))].into_iter().collect();
        if leaf.limit != total {
            let limits = leaf.limit.amounts().map(|(r, amount)| (r, Cap::Absolute(amount)));
            spec.quota.limit = limits.into_iter().collect();
        }
        let parent = parents.entry(&leaf.parent).or_insert_with(|| QueueSpec::named(&leaf.parent));
        parent.children.push(spec);
    }
    let (children, reclaimable) = (parents.into_values().collect(), Some(cluster.reclaims));
    let root = QueueSpec { children, reclaimable, ..QueueSpec::default() };
    Policy { root, default: None, ..Policy::default() }
}
