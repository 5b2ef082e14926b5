//! A scheduler with many nodes, watched as their agents would see it.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_core::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::lab::{STOPPED, job, node};
use crate::policy::policy;

/// A case on many nodes is slow, so their number grows with the root of `PROPTEST_CASES`.
pub(crate) fn runner(times: u32) -> TestRunner {
    let usual = Config::default();
    let (cases, rng_seed) = (times * usual.cases.isqrt(), RngSeed::Fixed(7466));
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..usual })
}

pub(crate) struct Fleet {
    pub(crate) scheduler: Scheduler,
    pub(crate) nodes: BTreeMap<NodeId, NodeSpec>,
    pub(crate) now: Time,
    /// By rank.
    pub(crate) running: BTreeMap<AttemptId, Vec<Place>>,
    /// With the nodes that were told.
    pub(crate) leaving: BTreeMap<AttemptId, Vec<NodeId>>,
    last_id: u64,
}

impl Fleet {
    /// Nodes of eight CPUs and two GPUs, under queues as [`policy`] reads them.
    pub(crate) fn new(nodes: usize, queues: &str) -> Self {
        Self::of(vec![node(&[("A100", 40); 2]); nodes], queues)
    }

    pub(crate) fn of(nodes: Vec<NodeSpec>, queues: &str) -> Self {
        let nodes: BTreeMap<_, _> = (0..).map(NodeId).zip(nodes).collect();
        let mut scheduler = Scheduler::default();
        scheduler.configure(policy(queues), Time(0));
        scheduler.join_all(nodes.clone(), Time(0));
        let (running, leaving) = Default::default();
        Self { scheduler, nodes, now: Time(0), running, leaving, last_id: 0 }
    }

    /// A second passes. Applies one event, schedules, and audits.
    pub(crate) fn step<T>(&mut self, event: impl FnOnce(&mut Scheduler, Time) -> T) -> T {
        self.now = self.now + Duration::from_secs(1);
        let result = event(&mut self.scheduler, self.now);
        self.scheduler.schedule(self.now);
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Start { attempt, rank, node, grant, .. } => {
                    let places = self.running.entry(attempt).or_default();
                    assert_eq!(places.len(), rank as usize, "{attempt}");
                    assert!(places.iter().all(|place| place.node != node), "{attempt}");
                    places.push(Place { node, grant });
                }
                Effect::Stop { attempt, node } => {
                    self.leaving.entry(attempt).or_default().push(node)
                }
                _ => {}
            }
        }
        for (attempt, places) in &self.running {
            let wanted = self.scheduler.job(attempt.job).unwrap().request.nodes.get();
            assert_eq!(places.len(), wanted as usize, "{attempt} started in part");
            let is_told =
                |told: &Vec<NodeId>| places.iter().all(|place| told.contains(&place.node));
            assert!(self.leaving.get(attempt).is_none_or(is_told), "{attempt} is stopped in part");
        }
        // An audit of many nodes is slow, and most faults stay until the next.
        if self.nodes.len() < 10 || self.now.0.is_multiple_of(8000) {
            self.scheduler.audit();
        }
        result
    }

    pub(crate) fn try_submit(&mut self, words: &str) -> Result<JobId, Refusal> {
        self.last_id += 1;
        let id = JobId(self.last_id);
        self.step(|scheduler, now| scheduler.submit(job(id, words, now))).map(|()| id)
    }

    pub(crate) fn submit(&mut self, words: &str) -> JobId {
        self.try_submit(words).unwrap()
    }

    pub(crate) fn end(&mut self, attempt: AttemptId, outcome: Outcome) {
        self.running.remove(&attempt).unwrap();
        self.leaving.remove(&attempt);
        self.step(|scheduler, now| scheduler.end(attempt, outcome, now));
    }

    /// Ends the job's lowest running task.
    pub(crate) fn succeed(&mut self, job: JobId) {
        let attempt = *self.running.keys().find(|attempt| attempt.job == job).unwrap();
        self.end(attempt, Outcome::SUCCESS);
    }

    /// The grace period passes. Returns the jobs whose tasks it ended.
    pub(crate) fn grace(&mut self) -> Vec<JobId> {
        let leaving: Vec<_> = self.leaving.keys().copied().collect();
        leaving.iter().for_each(|&attempt| self.end(attempt, STOPPED));
        leaving.iter().map(|attempt| attempt.job).collect()
    }

    /// Those of the job's running tasks, in order.
    pub(crate) fn nodes_of(&self, job: JobId) -> Vec<u32> {
        let places = self.running.iter().filter(|(attempt, _)| attempt.job == job);
        let mut nodes: Vec<_> = places.flat_map(|(_, all)| all).map(|place| place.node.0).collect();
        nodes.sort_unstable();
        nodes
    }

    pub(crate) fn why(&self, job: JobId) -> Wait {
        self.scheduler.why(job, self.now).unwrap()
    }
}
