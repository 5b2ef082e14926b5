//! What those who watch the whole server are told: events, counts, lines in its log, and the hook.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use allot_core::{AttemptId, Counts, EndedAttempt, Job, JobId, State, Time};
use allot_protocol::client::{JobView, Reply};
use allot_protocol::watch::{Counters, Events, Histogram};

use super::{Answer, Caller, ClientId, Output, Server};
use crate::store::{Result, Store};

/// The target of the log's lines about single jobs.
pub const JOBS: &str = "jobs";
/// Templates can make any number of queues.
const MOST_QUEUES: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Observers {
    subscribers: BTreeSet<ClientId>,
    /// For the next commit.
    events: Events,
    pub(super) counters: Counters,
    pub(super) has_hook: bool,
    /// The last that has been handed out.
    last_hook: u64,
    has_no_more_hooks: bool,
    /// Those for whom the store is frozen.
    copiers: BTreeSet<ClientId>,
}

impl<S: Store> Server<S> {
    pub fn note_turn(&mut self, time: Duration) {
        self.observers.counters.turns.note(Histogram::TURNS, time);
    }

    /// The next finished job for which the hook is to run, with the number that it is
    /// [done](Self::finish_hook) by. The next server hands out again those that are not.
    pub fn poll_hook(&mut self, now: Time) -> Result<Option<(u64, JobView)>> {
        while self.observers.has_hook
            && !self.observers.has_no_more_hooks
            && self.batch.finished.is_empty()
        {
            let next = self.store.next_hook(self.observers.last_hook)?;
            self.observers.has_no_more_hooks = next.is_none();
            let Some((id, job)) = next else { break };
            self.observers.last_hook = id;
            match self.show_job(&Caller::default(), job, now) {
                Ok(Reply::Job(view)) if view.progress.job.finished.is_some() => {
                    return Ok(Some((id, *view)));
                }
                // It has been pruned, or runs again.
                _ => self.finish_hook(id, now)?,
            }
        }
        Ok(None)
    }

    pub fn finish_hook(&mut self, id: u64, now: Time) -> Result<()> {
        self.batch.due.get_or_insert(now);
        self.store.delete_hook(id)
    }

    pub(super) fn subscribe(&mut self, client: ClientId) -> Answer {
        self.observers.subscribers.insert(client);
        Ok(Reply::Events(Events::default()))
    }

    pub(super) fn freeze(&mut self, client: ClientId) -> Answer {
        self.observers.copiers.insert(client);
        Ok(self.store.freeze(true).map(|()| Reply::Done)?)
    }

    pub(super) fn forget_observer(&mut self, client: ClientId) -> Result<()> {
        let Observers { subscribers, copiers, .. } = &mut self.observers;
        subscribers.remove(&client);
        if copiers.remove(&client) && copiers.is_empty() {
            self.store.freeze(false)
        } else {
            Ok(())
        }
    }

    pub(super) fn note_nodes(&mut self) {
        self.samples.note_change();
        if !self.observers.subscribers.is_empty() {
            (self.observers.events.nodes, self.batch.is_urgent) = (true, true);
        }
    }

    pub(super) fn note_submission(&mut self, id: JobId, name: &str) {
        self.observers.counters.submitted += 1;
        if let Some(Job { user, queue, .. }) = self.scheduler.job(id) {
            tracing::info!(target: JOBS, job = id.0, name, user = &**user, queue = queue.as_str(), "job submitted");
        }
    }

    pub(super) fn note_start(&mut self, attempt: AttemptId) {
        let Counters { started, waits, .. } = &mut self.observers.counters;
        *started += 1;
        let Some(job) = self.scheduler.job(attempt.job) else { return };
        let is_first = attempt.number == 1
            && job.counts().finished() == 0
            && job.running().next().is_some_and(|(id, _)| id == attempt);
        if let Some(at) = job.started.filter(|_| is_first) {
            let queue = job.queue.as_str();
            if waits.len() < MOST_QUEUES || waits.contains_key(queue) {
                waits
                    .entry(queue.to_owned())
                    .or_default()
                    .note(Histogram::WAITS, at.since(job.submitted));
            }
            tracing::info!(target: JOBS, job = job.id.0, waited = at.since(job.submitted).as_secs_f64(), "job started");
        }
    }

    pub(super) fn note_end(&mut self, ended: &EndedAttempt) {
        count(&mut self.observers.counters.ended, allot_api::outcome_kind(&ended.outcome));
        if let Some(by) = &ended.claimant {
            let AttemptId { job, index, .. } = ended.id;
            tracing::info!(target: JOBS, job = job.0, index, claimant = by.job.0, owed = by.queue.as_str(), "task reclaimed");
        }
    }

    pub(super) fn note_finish(&mut self, job: &Job) -> Result<()> {
        let state = job.state();
        count(&mut self.observers.counters.finished, state.name());
        tracing::info!(target: JOBS, job = job.id.0, user = &*job.user, queue = job.queue.as_str(), state = state.name(), "job finished");
        self.batch.finished.push((job.id, state, job.counts()));
        self.observers.has_no_more_hooks = false;
        if self.observers.has_hook { self.store.add_hook(job.id) } else { Ok(()) }
    }

    /// Call it after a commit, with the jobs that were in it.
    pub(super) fn publish(
        &mut self,
        changed: &BTreeSet<JobId>,
        finished: Vec<(JobId, State, Counts)>,
    ) {
        if self.observers.subscribers.is_empty() {
            return;
        }
        let mut events = std::mem::take(&mut self.observers.events);
        let unfinished = changed.iter().filter_map(|&id| self.scheduler.job(id));
        events.jobs = finished
            .into_iter()
            .chain(unfinished.map(|job| (job.id, job.state(), job.counts())))
            .collect();
        if events.nodes || !events.jobs.is_empty() {
            let each = self
                .observers
                .subscribers
                .iter()
                .map(|&client| Output::Reply(client, Reply::Events(events.clone())));
            self.outbox.extend(each);
        }
    }
}

fn count(counts: &mut BTreeMap<String, u64>, name: &str) {
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => drop(counts.insert(name.to_owned(), 1)),
    }
}
