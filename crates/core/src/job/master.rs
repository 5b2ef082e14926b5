//! An application: a job whose tasks come as one of them, its master, asks for them.
//!
//! Its waiting tasks are only wishes. They all have one request, take the next indices, and leave no
//! trace if they are withdrawn. None is tried twice, since what it runs is the master's to say.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Job, Running, State, Tries};
use crate::{Excess, IndexSet, JobId, MAX_TASKS, Request, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Master {
    /// Of the task that is the master now, or waits to be.
    pub index: u32,
    /// The highest that has been used.
    pub last_index: u32,
    pub request: Arc<Request>,
    /// How the job ends, once its last task has.
    pub verdict: Option<State>,
    /// It was stopped because masters alone kept other tasks from starting.
    pub has_yielded: bool,
    /// It has yielded to this job, which has no other task yet.
    pub waits_for: Option<JobId>,
    /// It waits, since the other masters have their share of its queue.
    #[serde(skip)]
    pub(crate) deferral: Option<Box<Excess>>,
}

impl Job {
    /// `request` is its master's.
    pub fn application(id: JobId, request: Request, submitted: Time) -> Self {
        let mut job = Self::new(id, request, (1..=1).into(), submitted);
        job.restarts = false;
        job.master = Some(Box::new(Master {
            index: 1,
            last_index: 0,
            request: Arc::clone(&job.request),
            verdict: None,
            has_yielded: false,
            waits_for: None,
            deferral: None,
        }));
        job
    }

    /// An application's tasks so far, with those that wait.
    pub fn tasks_so_far(&self) -> Option<IndexSet> {
        let mut tasks: IndexSet = (1..=self.master.as_ref()?.last_index).into();
        self.waiting.iter().for_each(|(_, waiting)| tasks |= waiting);
        Some(tasks)
    }

    pub fn running_master(&self) -> Option<&Running> {
        self.running.get(&self.master.as_ref()?.index).map(Box::as_ref)
    }

    pub fn awaits_master(&self) -> bool {
        self.master.as_ref().is_some_and(|master| master.index > master.last_index)
    }

    pub(crate) fn makes_way_for(&self) -> Option<JobId> {
        self.master.as_ref()?.waits_for
    }

    pub(crate) fn is_master(&self, index: u32) -> bool {
        self.master.as_ref().is_some_and(|master| master.index == index)
    }

    /// Its master runs and asks for tasks, and has none.
    pub(crate) fn is_starving(&self) -> bool {
        self.running_master().is_some_and(|master| !master.is_leaving())
            && self.running.len() == 1
            && self.wanted() > 0
    }

    /// How many further tasks it may have.
    pub(crate) fn indices_left(&self) -> u32 {
        let open = self.master.as_ref().filter(|master| master.verdict.is_none());
        open.map_or(0, |master| MAX_TASKS as u32 - master.last_index)
    }

    /// Replaces the waiting tasks.
    pub(crate) fn wish_for(&mut self, count: u32) {
        let Some(master) = &self.master else { return };
        let last = master.last_index + count.min(self.indices_left());
        self.waiting.clear();
        if last > master.last_index {
            self.waiting.push((Tries::default(), (master.last_index + 1..=last).into()));
        }
    }

    /// The time limit is the whole job's.
    pub(crate) fn set_request(&mut self, request: &Request) {
        let user = Some(Arc::clone(&self.user));
        self.request = Arc::new(Request { time: self.request.time, user, ..request.clone() });
    }

    /// The first verdict stands.
    pub(crate) fn conclude(&mut self, verdict: State) {
        let was_waiting = self.awaits_master();
        let Some(master) = &mut self.master else { return };
        master.verdict.get_or_insert(verdict);
        self.waiting.clear();
        if was_waiting {
            master.last_index = master.index;
            self.cancelled.insert(master.index);
        }
    }
}
