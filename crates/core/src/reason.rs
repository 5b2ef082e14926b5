//! Why a request is refused or waits, as data from the code that decided.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Amount, Amounts, AttemptId, Demand, Dependency, DeviceId, Grant, JobId, Label, Outage,
    OutageCause, QueuePath, QueueState, Resource, State, Time,
};

/// One resource of a request that a node cannot supply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortage {
    pub resource: Resource,
    pub demand: Demand,
    pub lack: Lack,
}

/// What the node has in place of the demand. On an empty node, `free` is the most that could fit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lack {
    /// The node has none of this resource, only those `known`.
    Absent { known: Vec<Resource> },
    /// A model or device memory was asked of a resource that is only counted.
    NotDevices,
    /// More than one device was asked for, but not a whole number.
    Split,
    /// No device is of a wanted model.
    Model { present: Vec<String> },
    /// No device of a wanted model has that much memory. `None`: none has a known size.
    DeviceMemory { largest: Option<u64> },
    /// Too little of a counted resource.
    Count { free: Amount, total: Amount },
    /// Too few suitable devices are wholly free.
    Devices { free: u32, total: u32 },
    /// No suitable device has a large enough share free. This is the one with the most.
    Share { free: Amount, needed: Amount },
}

/// A queue's bound on one resource, which a task would go beyond.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excess {
    pub queue: QueuePath,
    /// The bound is on this user's tasks alone.
    pub user: Option<Arc<str>>,
    /// It is for the nodes with this label.
    pub label: Option<Label>,
    pub resource: Resource,
    pub bound: Amount,
    pub used: Amount,
    pub needed: Amount,
}

/// Why a task would not be safe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unsafe {
    /// The guarantee of this queue, its own, names nothing that it asks for.
    NoGuarantee(QueuePath),
    Guarantee(Excess),
    Allowance(Excess),
}

/// How a waiting task stands to the guarantees above it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// It would be charged to this queue, but the tasks that it may reclaim would not make room.
    Owed(QueuePath),
    /// It would be, were that guarantee not kept for a protected job.
    Kept(QueuePath),
    /// It would borrow. This is the nearest guarantee that names something that it asks for.
    Beyond(Excess),
}

/// Why a job cannot be in a queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueRefusal {
    /// `open` are some that the user may use.
    Unknown {
        name: String,
        open: Vec<QueuePath>,
    },
    Ambiguous {
        name: String,
        queues: Vec<QueuePath>,
    },
    /// The job names none, and there is no default.
    Unnamed {
        open: Vec<QueuePath>,
    },
    /// By the rule with this number, from 1.
    ByRule(usize),
    HasChildren {
        queue: QueuePath,
        open: Vec<QueuePath>,
    },
    /// As many queues have been made under this one as it allows.
    TooManyMade {
        queue: QueuePath,
        most: u32,
    },
    NoAccess {
        queue: QueuePath,
        user: Arc<str>,
        open: Vec<QueuePath>,
    },
    Closed {
        queue: QueuePath,
        state: QueueState,
    },
    TooManyJobs {
        queue: QueuePath,
        user: Option<Arc<str>>,
        only_waiting: bool,
        most: u32,
    },
    /// `None` is an unlimited time.
    TooLong {
        queue: QueuePath,
        time: Option<Duration>,
        most: Duration,
    },
    Priority {
        queue: QueuePath,
        most: i32,
    },
    /// This queue limits memory, and there is no default.
    NeedsMemory(QueuePath),
    TaskLimit(Excess),
    Limit(Excess),
    /// No node that the queue may use has the label, or takes a task with none. These would do.
    Label {
        queue: QueuePath,
        label: Option<Label>,
        usable: Vec<Label>,
    },
    NeverSafe(Unsafe),
}

impl From<QueueRefusal> for Refusal {
    fn from(refusal: QueueRefusal) -> Self {
        Self::Queue(Box::new(refusal))
    }
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    /// The request would not fit even on an empty node. This node comes closest.
    NeverFits {
        node: String,
        shortages: Vec<Shortage>,
    },
    /// Only this many nodes that it could use together are large enough.
    TooFewNodes {
        wanted: u32,
        suitable: u32,
    },
    /// The nodes that it could use take only these users' tasks.
    OtherUsers(Vec<Arc<str>>),
    /// None of the nodes that it fits on lasts for longer than this.
    Outlasts(Duration),
    Queue(Box<QueueRefusal>),
    /// It would fit only if its own application's master, which holds this, did not run.
    BesideMaster(Amounts),
    /// Only its master knows what the job's tasks run.
    Application(JobId),
    /// The submission's key has made this job, from another submission.
    KeyUsed(JobId),
    NoSuchJob(JobId),
    NoSuchNode {
        node: String,
        known: Vec<String>,
    },
    NoSuchDevice {
        node: String,
        device: DeviceId,
        known: Vec<DeviceId>,
    },
    NoSuchTask {
        job: JobId,
        index: u32,
    },
    /// The job has finished, so there is nothing left to change.
    Finished {
        job: JobId,
        state: State,
    },
    /// A job that had to succeed first has ended otherwise.
    DependencyFailed {
        job: JobId,
        state: State,
    },
    /// The job, or this task of it, holds no grant to run a command in.
    NotRunning {
        job: JobId,
        index: Option<u32>,
    },
    /// Only a task that has finished can be run again.
    NotFinished {
        job: JobId,
        index: u32,
    },
    /// The job is this user's, and the caller has no right to do that to it.
    NotOwner {
        job: JobId,
        user: String,
    },
    /// Only a node that is silent can be declared gone.
    StillThere(String),
    OwnNode(String),
    /// The server is for this user alone.
    OneUser(String),
    Unreachable(String),
    /// No other machine could use a token.
    NotListening,
    NoSuchToken(u64),
    TooManyTokens(u32),
    /// Only this user, whom the server runs as, may do that.
    NotOperator {
        user: String,
    },
}

/// Why a job's waiting tasks have not started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// Its owner put it on hold.
    Held,
    After(Vec<Dependency>),
    /// As many of its tasks run as it allows at once.
    AtMost(u32),
    /// No node has joined.
    NoNode,
    /// It was accepted, but the nodes have shrunk since.
    NeverFits {
        node: String,
        shortages: Vec<Shortage>,
    },
    /// It was accepted, but would now be refused.
    Barred(Box<Refusal>),
    /// It fits only on nodes that a pool has yet to bring.
    Pool,
    /// It has room on this node, which will be taken away before its time limit.
    OutOfTime {
        node: String,
        ends: Time,
    },
    Stopped(QueuePath),
    /// As many jobs run as this queue allows, or as it allows this user.
    RunningJobs {
        queue: QueuePath,
        user: Option<Arc<str>>,
        most: u32,
    },
    Limit(Box<Excess>),
    /// It is within this queue's limit, but what is left of that is held for a job ahead of it.
    LimitHeld {
        queue: QueuePath,
        job: JobId,
    },
    /// This queue's guarantee is held for a job ahead of it, which smaller ones have passed.
    GuaranteeHeld {
        queue: QueuePath,
        job: JobId,
    },
    /// It is an application, and the masters of others have their share of its queue.
    Masters(Box<Excess>),
    /// It is protected.
    NotSafe(Box<Unsafe>),
    /// These tasks have been told to stop, and it gets their room.
    Reclaiming {
        victims: Vec<AttemptId>,
        /// When the last of them was.
        since: Time,
    },
    /// The only nodes that it fits on take no tasks. This is one of them.
    Closed {
        node: String,
        cause: OutageCause,
    },
    /// Running tasks hold what it needs, or that is out.
    Room {
        node: String,
        shortages: Vec<Shortage>,
        /// The jobs that hold the scarce resources.
        holders: Vec<JobId>,
        /// Those of the scarce resources.
        outages: Vec<Outage>,
        /// The job that is first in line, unless it is this one.
        behind: Option<JobId>,
        /// For the first in line, when time limits will have freed its room.
        starts_by: Option<Time>,
        standing: Option<Box<Standing>>,
    },
    /// It runs on several nodes at once. So many are large enough, and so many of those have room.
    Nodes {
        wanted: u32,
        suitable: u32,
        free: u32,
    },
    /// It would fit, but only in room that is being reclaimed for this job.
    RoomOwed {
        job: JobId,
    },
    /// It would fit, but only in room that is held for a job ahead of it.
    RoomHeld {
        job: JobId,
        grant: Grant,
        /// A task that ends by then may use the room meanwhile.
        until: Option<Time>,
    },
}
