//! A trace as it would have gone: jobs arrive when they did, and tasks run as long as they did.

mod accounts;
mod attempt;
mod figures;
mod routing;
mod timeline;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use allot_core::{
    Amounts, AttemptId, Effect, Grant, Job, JobId, NodeId, NodeSpec, Policy, QueueRefusal, Refusal,
    Scheduler, Time,
};

use self::accounts::{AccountId, Accounts};
use self::attempt::{Attempt, Ending, Past};
pub use self::figures::{Figures, GpuTime, Replay, TaskWait, Waits};
pub use self::timeline::Moment;
use crate::intake::Intake;
use crate::{Obstacle, Placed, Progress, Trace, Unrunnable, cluster, gpus_of, placed};

#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub policy: Policy,
    /// A task that is told to stop is taken to use all of it.
    pub grace: Duration,
    /// Without it, a reclaimed task starts again from the beginning.
    pub checkpoint: Option<Duration>,
    pub keeps_placements: bool,
}

pub fn replay(nodes: &[NodeSpec], trace: &Trace, setup: &Setup, progress: Progress<'_>) -> Replay {
    let mut arrivals = Vec::from_iter(0..trace.jobs.len());
    arrivals.sort_by_key(|&job| trace.jobs[job].submitted);
    let began = arrivals.first().map_or(Time(0), |&job| trace.jobs[job].submitted);
    let mut run = Run::new(nodes, trace, setup, began);
    let mut arrivals = (1..).map(JobId).zip(arrivals).peekable();
    let all = trace.tasks();
    loop {
        let next_arrival = arrivals.peek().map(|&(_, job)| trace.jobs[job].submitted);
        let next_end = run.ends.first().map(|&(time, _)| time);
        let Some(now) = next_arrival.into_iter().chain(next_end).min() else { break };
        run.now = now;
        run.accounts.advance(now, next_arrival.is_some());
        while let Some(&(_, attempt)) = run.ends.first().filter(|&&(time, _)| time == now) {
            run.end(attempt);
        }
        while let Some((id, job)) = arrivals.next_if(|&(_, job)| trace.jobs[job].submitted == now) {
            run.arrive(id, job);
        }
        run.schedule();
        progress(run.settled, all);
    }
    run.finish()
}

/// A job that the scheduler has.
struct Live {
    /// Its position in the trace.
    job: usize,
    account: AccountId,
    /// What each task is expected to hold, on all its nodes.
    load: Amounts,
    pending: u64,
    running: u64,
    /// Those of the pending that the accounts count: the ones that only room keeps from starting.
    ready: u64,
    /// Of the tasks that wait again after a reclaim.
    pasts: HashMap<u32, Past>,
}

struct Run<'a> {
    trace: &'a Trace,
    setup: &'a Setup,
    scheduler: Scheduler,
    intake: Intake,
    accounts: Accounts,
    now: Time,
    jobs: BTreeMap<JobId, Live>,
    attempts: HashMap<AttemptId, Attempt>,
    ends: BTreeSet<(Time, AttemptId)>,
    /// How many tasks have ended or were refused.
    settled: u64,
    /// Of each task's last attempt.
    placements: BTreeMap<(JobId, u32), Vec<Placed>>,
    replay: Replay,
}

impl<'a> Run<'a> {
    fn new(nodes: &[NodeSpec], trace: &'a Trace, setup: &'a Setup, now: Time) -> Self {
        let policy = routing::with_queues_of(trace, setup.policy.clone());
        let scheduler = cluster::scheduler(nodes.iter().cloned(), policy, now);
        let capacity = gpus_of(nodes);
        Self {
            trace,
            setup,
            accounts: Accounts::new(&scheduler, capacity, now),
            scheduler,
            intake: Intake::new(nodes),
            now,
            jobs: BTreeMap::new(),
            attempts: HashMap::new(),
            ends: BTreeSet::new(),
            settled: 0,
            placements: BTreeMap::new(),
            replay: Replay { capacity, ..Replay::default() },
        }
    }

    fn arrive(&mut self, id: JobId, job: usize) {
        let traced = &self.trace.jobs[job];
        let tasks = u64::from(traced.tasks.count());
        if let Err(refusal) = self.submit(id, job) {
            let obstacle = Obstacle::Refused(refusal);
            self.replay.unrunnable.push(Unrunnable { job, tasks, obstacle });
            self.settled += tasks;
        }
        let Some(Job { queue, request, .. }) = self.scheduler.job(id) else { return };
        self.replay.split += if request.nodes > traced.request.nodes { tasks } else { 0 };
        let (account, load) =
            (self.accounts.open(queue, &self.scheduler), self.intake.load(request));
        let pasts = HashMap::new();
        self.jobs
            .insert(id, Live { job, account, load, pending: tasks, running: 0, ready: 0, pasts });
        self.recount(id);
    }

    fn submit(&mut self, id: JobId, job: usize) -> Result<(), Refusal> {
        let traced = &self.trace.jobs[job];
        let tasks = (0..=traced.tasks.count() - 1).into();
        let mut job = Job::new(id, traced.request.clone(), tasks, self.now);
        let routed = routing::queue(&self.scheduler, traced, &mut self.replay.rerouted);
        if let Err(Refusal::Queue(refusal)) = &routed
            && let QueueRefusal::NoAccess { queue, .. } = &**refusal
        {
            self.accounts.note_refusal(queue, &self.scheduler);
        }
        let queue = routed?;
        job.queue = queue.clone();
        job.user = traced.user.as_ref().map(|user| Arc::clone(&user.name)).unwrap_or_default();
        (job.priority, job.at_most) = (traced.priority, traced.at_most);
        job.restarts = traced.restarts;
        let verdict = self.intake.submit(&mut self.scheduler, job, traced.may_split);
        verdict.inspect_err(|_| self.accounts.note_refusal(&queue, &self.scheduler))
    }

    fn schedule(&mut self) {
        self.scheduler.sweep(self.now);
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Start { attempt, node, grant, time, rank } => {
                    if rank == 0 {
                        self.start(attempt, time);
                    }
                    self.hold(attempt, node, &grant);
                }
                Effect::Stop { attempt, .. } => self.stop(attempt),
                _ => {}
            }
        }
        self.accounts.renew_guarantees(&self.scheduler);
    }

    fn start(&mut self, id: AttemptId, limit: Option<Duration>) {
        let Some(live) = self.jobs.get_mut(&id.job) else { return };
        let traced = &self.trace.jobs[live.job];
        let past = live.pasts.remove(&id.index).unwrap_or(Past::none(traced.submitted));
        let length = traced.tasks.length(id.index);
        let attempt = Attempt::start(past, length, limit, self.setup.grace, self.now);
        (live.pending, live.running) = (live.pending - 1, live.running + 1);
        self.ends.insert((attempt.ends, id));
        self.attempts.insert(id, attempt);
        self.placements.remove(&(id.job, id.index));
        self.recount(id.job);
    }

    fn hold(&mut self, id: AttemptId, node: NodeId, grant: &Grant) {
        let (Some(live), Some(attempt)) = (self.jobs.get(&id.job), self.attempts.get_mut(&id))
        else {
            return;
        };
        let amounts = grant.amounts();
        attempt.held.add(&amounts);
        self.accounts.hold(live.account, &amounts);
        if self.setup.keeps_placements {
            let (node, gpus) = (node.0 as usize, placed::gpus(grant));
            let placed = Placed { job: live.job, task: id.index, copy: 0, node, gpus };
            self.placements.entry((id.job, id.index)).or_default().push(placed);
        }
    }

    fn stop(&mut self, id: AttemptId) {
        if let Some(attempt) = self.attempts.get_mut(&id) {
            self.ends.remove(&(attempt.ends, id));
            attempt.reclaim(self.setup.grace, self.now);
            self.ends.insert((attempt.ends, id));
        }
    }

    fn end(&mut self, id: AttemptId) {
        self.ends.remove(&(self.now, id));
        let (Some(live), Some(attempt)) = (self.jobs.get_mut(&id.job), self.attempts.remove(&id))
        else {
            return;
        };
        self.scheduler.end(id, attempt.ending.outcome(), self.now);
        let restarts = self.trace.jobs[live.job].restarts;
        let past = attempt.past(self.setup.checkpoint.filter(|_| restarts));
        let waits_again = restarts && matches!(attempt.ending, Ending::Reclaimed(_));
        self.accounts.release(live.account, &attempt, &past, !waits_again);
        live.running -= 1;
        if waits_again {
            live.pending += 1;
            live.pasts.insert(id.index, past);
        } else {
            self.settled += 1;
            self.accounts.note_wait(live.account, TaskWait { job: live.job, time: past.waited });
        }
        self.recount(id.job);
    }

    fn recount(&mut self, id: JobId) {
        let Some(live) = self.jobs.get_mut(&id) else { return };
        let at_most = self.trace.jobs[live.job].at_most.map_or(u64::MAX, |most| most.get().into());
        let ready = live.pending.min(at_most.saturating_sub(live.running));
        self.accounts.wait(
            live.account,
            &live.load,
            std::mem::replace(&mut live.ready, ready),
            ready,
        );
        if live.pending + live.running == 0 {
            self.accounts.close(live.account);
            self.jobs.remove(&id);
        }
    }

    fn finish(mut self) -> Replay {
        for (&id, live) in &self.jobs {
            let obstacle = Obstacle::Stuck(self.scheduler.why(id, self.now));
            self.replay.unrunnable.push(Unrunnable {
                job: live.job,
                tasks: live.pending,
                obstacle,
            });
        }
        self.replay.placements = self.placements.into_values().flatten().collect();
        self.accounts.finish(self.replay)
    }
}
