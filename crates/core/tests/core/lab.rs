//! A scheduler with one node and a clock that tests move.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_core::*;

use crate::policy::policy;

pub(crate) const NODE: NodeId = NodeId(0);
pub(crate) const GIB: u64 = 1 << 30;
pub(crate) const FAILURE: Outcome = Outcome::Ran { exit: Exit::Code(1), stopped: None };
pub(crate) const STOPPED: Outcome =
    Outcome::Ran { exit: Exit::Signal(15), stopped: Some(StopCause::Cancelled) };

/// Eight CPUs, 16 GiB, two licences, and GPUs of the given models and GiB.
pub(crate) fn node(gpus: &[(&str, u64)]) -> NodeSpec {
    let mut stocks = vec![
        Stock::counted("licence".parse().unwrap(), Amount::whole(2)),
        Stock::counted(Resource::Cpu, Amount::whole(8)),
        Stock::counted(Resource::Memory, Amount::from_bytes(16 * GIB)),
    ];
    stocks.extend(gpus.iter().enumerate().map(|(index, &(model, gib))| {
        let (address, model) = (index.to_string().into(), Some(model.to_owned()));
        Stock::device(
            Resource::Gpu,
            Device { address, model, memory: Some(gib * GIB), ..Device::default() },
        )
    }));
    NodeSpec { name: "lab".into(), label: None, stocks, terms: Default::default() }
}

/// Reads words such as `gpu=0.5 gpu-gib=10 model=A100|H100 time=60 array=1-9 after=1`.
pub(crate) fn job(id: JobId, words: &str, now: Time) -> Job {
    let words: BTreeMap<_, _> =
        words.split_whitespace().filter_map(|w| w.split_once('=')).collect();
    let (mut request, is_application) = (Request::default(), words.contains_key("master"));
    let tasks = words.get("array").unwrap_or(&"0").parse().unwrap();
    let mut job = Job::new(id, Request::default(), tasks, now);
    for (key, value) in words {
        let number = || value.parse::<u64>().unwrap();
        match key {
            "array" | "master" => {}
            "queue" => job.queue = value.parse().unwrap(),
            "user" => job.user = value.into(),
            "label" => request.label = Some(value.into()),
            "nodes" => request.nodes = NodeCount::new(value.parse().unwrap()).unwrap(),
            "node" => request.node = Some(value.into()),
            "protected" => request.protected = true,
            "restarts" => job.restarts = value == "yes",
            "priority" => job.priority = value.parse().unwrap(),
            "retries" => job.retries = value.parse().unwrap(),
            "at-most" => job.at_most = value.parse().ok(),
            "after" | "after-any" => {
                job.after.push(Dependency { job: JobId(number()), needs_success: key == "after" });
            }
            "time" => request.time = Some(Duration::from_secs(number())),
            "gib" => {
                request.demands.insert(Resource::Memory, Amount::from_bytes(number() * GIB).into());
            }
            "gpu-gib" => {
                let memory = Some(number() * GIB);
                request
                    .demands
                    .edit(&Resource::Gpu, |gpu| gpu.get_or_insert_default().memory = memory);
            }
            "model" => {
                let models = value.split('|').map(str::to_owned).collect();
                request
                    .demands
                    .edit(&Resource::Gpu, |gpu| gpu.get_or_insert_default().models = models);
            }
            name => {
                let resource = name.parse().unwrap();
                request
                    .demands
                    .edit(&resource, |d| d.get_or_insert_default().amount = amount(value));
            }
        }
    }
    if is_application {
        let mut application = Job::application(id, request, now);
        (application.user, application.queue) = (job.user, job.queue);
        application.priority = job.priority;
        return application;
    }
    job.request = request.into();
    job
}

pub(crate) fn amount(text: &str) -> Amount {
    text.parse().unwrap()
}

pub(crate) struct Lab {
    pub(crate) scheduler: Scheduler,
    pub(crate) spec: NodeSpec,
    pub(crate) policy: Policy,
    pub(crate) now: Time,
    /// What an agent would see running, built from effects alone.
    pub(crate) running: BTreeMap<AttemptId, Grant>,
    pub(crate) told_to_stop: Vec<AttemptId>,
    pub(crate) finished: BTreeMap<JobId, Job>,
    pub(crate) outages: Vec<Outage>,
    last_id: u64,
}

impl Lab {
    pub(crate) fn new() -> Self {
        Self::with_gpus(&[("A100", 40); 4])
    }

    pub(crate) fn with_gpus(gpus: &[(&str, u64)]) -> Self {
        let mut scheduler = Scheduler::default();
        scheduler.join(NODE, node(gpus), Time(0));
        Self {
            scheduler,
            spec: node(gpus),
            policy: Policy::default(),
            now: Time(0),
            running: BTreeMap::new(),
            told_to_stop: Vec::new(),
            finished: BTreeMap::new(),
            outages: Vec::new(),
            last_id: 0,
        }
    }

    /// Four GPUs, eight CPUs and 8 GiB, under queues as [`policy`] reads them.
    pub(crate) fn with_queues(text: &str) -> Self {
        let mut lab = Self::new();
        let memory = lab.spec.stocks.iter_mut().find(|stock| stock.resource == Resource::Memory);
        memory.unwrap().total = Amount::from_bytes(8 * GIB);
        lab.policy = policy(text);
        lab.restart(lab.spec.clone());
        lab
    }

    pub(crate) fn configure(&mut self, policy: Policy) {
        self.policy = policy.clone();
        self.step(|scheduler, now| scheduler.configure(policy, now));
    }

    pub(crate) fn tick(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.step(|_, _| ());
    }

    /// Those that have been told to stop, and have yet to, oldest order first.
    pub(crate) fn leaving(&self) -> Vec<AttemptId> {
        self.told_to_stop.iter().filter(|told| self.running.contains_key(told)).copied().collect()
    }

    /// The grace period passes. Returns the jobs whose tasks it ended.
    pub(crate) fn grace(&mut self) -> Vec<JobId> {
        let leaving = self.leaving();
        leaving.iter().for_each(|&attempt| self.end_attempt(attempt, STOPPED));
        leaving.iter().map(|attempt| attempt.job).collect()
    }

    /// Applies one event, schedules, and audits.
    pub(crate) fn step<T>(&mut self, event: impl FnOnce(&mut Scheduler, Time) -> T) -> T {
        let result = event(&mut self.scheduler, self.now);
        self.scheduler.schedule(self.now);
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Start { attempt, grant, .. } => {
                    for Outage { device, .. } in &self.outages {
                        let avoids = |out: &DeviceId| grant.devices().all(|(id, _)| id != *out);
                        assert!(device.as_ref().is_some_and(avoids), "{attempt} got {device:?}");
                    }
                    assert!(self.running.insert(attempt, grant).is_none(), "{attempt} ran twice");
                }
                Effect::Stop { attempt, .. } if self.told_to_stop.contains(&attempt) => {}
                Effect::Stop { attempt, .. } => self.told_to_stop.push(attempt),
                Effect::Finished(job) => drop(self.finished.insert(job.id, *job)),
                Effect::Limit { .. } | Effect::Ended(_) | Effect::Changed(_) => {}
            }
        }
        self.scheduler.audit();
        result
    }

    pub(crate) fn try_submit(&mut self, words: &str) -> Result<JobId, Refusal> {
        let id = JobId(self.last_id + 1);
        self.step(|scheduler, now| scheduler.submit(job(id, words, now)))?;
        self.last_id += 1;
        Ok(id)
    }

    pub(crate) fn submit(&mut self, words: &str) -> JobId {
        self.try_submit(words).unwrap()
    }

    /// What the request lacks on the empty node.
    pub(crate) fn refused(&mut self, words: &str) -> Vec<Lack> {
        match self.try_submit(words) {
            Err(Refusal::NeverFits { shortages, .. }) => {
                shortages.into_iter().map(|shortage| shortage.lack).collect()
            }
            other => panic!("{words}: {other:?}"),
        }
    }

    pub(crate) fn end_attempt(&mut self, attempt: AttemptId, outcome: Outcome) {
        self.running.remove(&attempt).unwrap();
        self.step(|scheduler, now| scheduler.end(attempt, outcome, now));
    }

    /// Ends the job's lowest running task.
    pub(crate) fn end(&mut self, job: JobId, outcome: Outcome) {
        self.end_attempt(self.attempts(job)[0], outcome);
    }

    pub(crate) fn succeed(&mut self, job: JobId) {
        self.end(job, Outcome::SUCCESS);
    }

    pub(crate) fn cancel(&mut self, job: JobId, only: Option<&str>) {
        let only = only.map(|indices| indices.parse().unwrap());
        self.step(|scheduler, now| scheduler.cancel(job, only.as_ref(), now)).unwrap();
    }

    pub(crate) fn change(&mut self, job: JobId, change: Change) {
        self.step(|scheduler, _| scheduler.change(job, change)).unwrap();
    }

    /// A new scheduler, given only what a store would hold.
    pub(crate) fn restart(&mut self, spec: NodeSpec) {
        let old = std::mem::take(&mut self.scheduler);
        self.scheduler.configure(self.policy.clone(), self.now);
        self.scheduler.recall(old.past_use(self.now));
        old.jobs().for_each(|job| self.scheduler.restore(job.clone()));
        self.spec = spec.clone();
        self.scheduler.join(NODE, spec, self.now);
        self.set_outages(self.outages.clone());
    }

    /// Drains these GPUs, and resumes the others. `node` stands for the whole node.
    pub(crate) fn drain(&mut self, words: &str) {
        let outages = words.split_whitespace().map(|word| Outage {
            device: (word != "node")
                .then(|| DeviceId { resource: Resource::Gpu, address: word.into() }),
            cause: OutageCause::Drained(None),
        });
        self.set_outages(outages.collect());
    }

    fn set_outages(&mut self, outages: Vec<Outage>) {
        self.outages = outages.clone();
        self.step(|scheduler, _| scheduler.set_outages(NODE, outages));
    }

    pub(crate) fn attempts(&self, job: JobId) -> Vec<AttemptId> {
        self.running.keys().filter(|attempt| attempt.job == job).copied().collect()
    }

    pub(crate) fn indices(&self, job: JobId) -> Vec<u32> {
        self.attempts(job).iter().map(|attempt| attempt.index).collect()
    }

    /// The GPU parts of the job's running tasks, as `address:amount`.
    pub(crate) fn gpus(&self, job: JobId) -> String {
        let grants = self.running.iter().filter(|(attempt, _)| attempt.job == job);
        let parts = grants.flat_map(|(_, grant)| grant.parts_of(&Resource::Gpu));
        let parts = parts.map(|part| format!("{}:{}", part.address.as_ref().unwrap(), part.amount));
        parts.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn job(&self, job: JobId) -> &Job {
        self.scheduler.job(job).unwrap_or_else(|| &self.finished[&job])
    }

    pub(crate) fn state(&self, job: JobId) -> State {
        self.job(job).state()
    }

    pub(crate) fn why(&self, job: JobId) -> Wait {
        self.scheduler.why(job, self.now).unwrap()
    }
}
