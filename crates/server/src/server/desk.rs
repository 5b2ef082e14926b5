//! The server as the manager of applications sees it.

use std::io;
use std::path::{Path, PathBuf};

use allot_core::{
    AttemptId, EndedAttempt, Job, JobId, MAX_TASKS, NodeId, Refusal, Scheduler, Time, User,
};
use allot_protocol::agent::ToAgent;
use allot_protocol::application::{Brief, Outline, Spent};
use allot_protocol::client::{Standing, Submission};
use allot_protocol::{Command, Spec, Stream};
use allot_yarn::manager::{Cluster, Host, Proposal};

use super::{Caller, LOCAL, Server};
use crate::store::{Store, StoreError};

struct Desk<'a, S> {
    server: &'a mut Server<S>,
    caller: Option<&'a Caller>,
    logs: &'a Path,
    now: Time,
}

impl<S: Store> Server<S> {
    /// Whatever is done there is committed by the next [`step`](Self::step). `logs` is allot's own folder.
    pub fn desk<'a>(
        &'a mut self,
        caller: Option<&'a Caller>,
        logs: &'a Path,
        now: Time,
    ) -> impl Cluster + 'a {
        self.batch.is_urgent = true;
        Desk { server: self, caller, logs, now }
    }
}

impl From<StoreError> for io::Error {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}

fn spec(name: String) -> Spec {
    let array = Some((1..=MAX_TASKS as u32).into());
    Spec { name, command: Command::Application, folder: "/".into(), array, ..Spec::default() }
}

impl<S: Store> Cluster for Desk<'_, S> {
    fn now(&self) -> Time {
        self.now
    }

    fn scheduler(&self) -> &Scheduler {
        &self.server.scheduler
    }

    fn scheduler_mut(&mut self) -> &mut Scheduler {
        &mut self.server.scheduler
    }

    fn schedule(&mut self) -> io::Result<()> {
        self.server.scheduler.schedule(self.now);
        Ok(self.server.take_effects(self.now)?)
    }

    fn caller(&self) -> Option<&User> {
        self.caller.map(|caller| &caller.user)
    }

    fn standing(&self, job: &Job) -> io::Result<Standing> {
        Ok(self
            .caller
            .map_or(Ok(Standing::Stranger), |caller| self.server.standing(caller, job))?)
    }

    fn reserve(&mut self) -> io::Result<JobId> {
        self.server.last_id += 1;
        let id = JobId(self.server.last_id);
        Ok(self.server.store.put_last_id(id).map(|()| id)?)
    }

    fn submit(
        &mut self,
        Proposal { mut job, name, queue, environment }: Proposal,
    ) -> io::Result<Result<(), Refusal>> {
        let (Server { scheduler, applications, .. }, id) = (&mut *self.server, job.id);
        let Some(caller @ Caller { user, .. }) = self.caller else {
            return Ok(Err(Refusal::NoSuchJob(id)));
        };
        job.user = user.name.clone();
        let routed = scheduler.route(user, queue.as_deref(), &name).map(|queue| job.queue = queue);
        let accepted = routed.and_then(|()| scheduler.submit(job));
        if accepted.is_ok() {
            applications.add(id);
            let submission = Submission { spec: spec(name), environment, ..Submission::default() };
            self.server.add_submission(id, caller, &submission)?;
        }
        Ok(accepted)
    }

    fn launch(&mut self, attempt: AttemptId, brief: Brief) -> io::Result<()> {
        Ok(self.server.launch(attempt, 0, None, Some(brief), self.now)?)
    }

    fn stop(&mut self, attempt: AttemptId) {
        if let Some(node) = self.server.running(attempt).map(|(_, task)| task.node) {
            self.server.hold(node, ToAgent::Stop(attempt));
        }
    }

    fn discard(&mut self, job: JobId, folder: PathBuf) {
        if let Ok(owner) = self.server.store.account(job) {
            self.server.hold(LOCAL, ToAgent::DeleteScratch(Spent::Staged(folder, owner)));
        }
    }

    fn job(&self, id: JobId) -> io::Result<Option<Job>> {
        Ok(self
            .scheduler()
            .job(id)
            .map_or_else(|| self.server.store.job(id), |job| Ok(Some(job.clone())))?)
    }

    fn ended(&self, job: JobId, index: u32) -> io::Result<Option<EndedAttempt>> {
        Ok(self.server.store.attempts(job, index)?.pop())
    }

    fn log(&self, job: JobId, index: u32) -> Option<PathBuf> {
        spec(String::new()).path(job, Stream::both(index, 0)[0], self.logs)
    }

    fn host(&self, node: NodeId, job: &Job) -> Host {
        let server = &*self.server;
        Host {
            node: server.scheduler.node_name(node).unwrap_or_default().to_owned(),
            address: server.address_for(node, server.nodes.keys().copied()),
            user: server.user_on(node, &job.user).to_string(),
            is_there: server.is_there(node),
        }
    }

    fn node_count(&self) -> usize {
        self.server.nodes.len() - usize::from(!self.server.runs_tasks)
    }

    fn own_node_among_others(&self) -> Option<String> {
        let Server { nodes, pools, .. } = &*self.server;
        let mut others = nodes.iter().filter(|(id, _)| **id != LOCAL);
        let has_others = !pools.is_empty() || others.any(|(_, node)| node.address().is_some());
        nodes.get(&LOCAL).filter(|_| has_others).map(|own| own.record.spec.name.clone())
    }

    fn memory(&self) -> io::Result<Option<String>> {
        Ok(self.server.store.front()?)
    }

    fn put_memory(&mut self, memory: &str) -> io::Result<()> {
        self.server.applications.has_front = true;
        Ok(self.server.store.put_front(memory)?)
    }

    fn applications(&self, are_open: bool, most: u32) -> io::Result<Vec<JobId>> {
        Ok(self.server.store.applications(are_open, most)?)
    }

    fn notes(&self, job: JobId) -> io::Result<Option<String>> {
        Ok(self.server.store.notes(job)?)
    }

    fn put_application(
        &mut self,
        job: JobId,
        outline: &Outline,
        notes: &str,
        is_open: bool,
    ) -> io::Result<()> {
        self.server.batch.touched.insert(job);
        Ok(self.server.store.put_application(job, outline, notes, is_open)?)
    }
}
