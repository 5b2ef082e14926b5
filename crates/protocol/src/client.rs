//! Between a client and the server.
//!
//! The client sends [`Hello`] and the server [`Welcome`], neither waiting for the other. Each
//! [`Ask`] then gets one [`Reply`], in order, except where it says otherwise.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use allot_core::{
    Amounts, Change, Dependency, DeviceId, EndedAttempt, IndexSet, Job, JobId, NodeId, NodeUse,
    QueuePath, QueueUse, Refusal, Request, Running, State, Time, Wait, Waste,
};
use serde::{Deserialize, Serialize};

use crate::agent::{Gauge, Guest, Notice};
use crate::application::{Admission, Outline};
use crate::reader::Part;
use crate::relay::{FromTask, Packet, Strand, ToTask};
use crate::usage::{Inquiry, Page};
use crate::watch::{Counters, Events, Sample};
use crate::{Environment, Limit, OsText, Protection, Spec, Stream};

/// [`Hello`], [`Welcome`] and [`Ask::Shutdown`] read the same in every version, so that any
/// client can retire any server.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Welcome {
    pub version: u32,
    /// It was started by `allot serve`, and not by a command that needed it.
    pub foreground: bool,
    /// Tells one state of its configuration from another.
    pub config_digest: Option<u64>,
    /// The server's own. Without privilege, no task can have more.
    pub limits: Vec<Limit>,
    pub nice: i32,
    /// The client is on another machine.
    pub is_remote: bool,
    /// Tasks may run on other machines.
    pub is_listening: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ask {
    Submit(Box<Submission>),
    /// Answered with [`Reply::Progress`], now and after each change until the job has finished.
    /// When an owner hangs up, the job is cancelled.
    Watch {
        job: JobId,
        owner: bool,
    },
    Cancel(#[serde(deserialize_with = "crate::targets::bounded")] Vec<Target>),
    /// The caller's own jobs.
    CancelAll,
    /// Every user's.
    CancelEverything,
    Change {
        jobs: Vec<JobId>,
        changes: Vec<Change>,
    },
    /// Runs again the tasks that are named, or else the failed and cancelled ones, or `all` that
    /// have finished.
    Rerun {
        target: Target,
        all: bool,
    },
    /// With no index, the job's first running task.
    Exec {
        job: JobId,
        index: Option<u32>,
        guest: Box<Guest>,
    },
    /// Unless it is refused, a [reader](crate::reader) takes over the connection.
    Logs(JobId),
    /// Some of a log, from wherever it is.
    Read {
        job: JobId,
        stream: Stream,
        offset: u64,
        /// If its node is not there, the server's machine is tried instead.
        or_here: bool,
    },
    /// It gets no reply.
    Relay(Strand, Packet<ToTask>),
    Job(JobId),
    /// Newest first.
    Jobs {
        states: Vec<State>,
        before: Option<JobId>,
        limit: u32,
        search: Search,
    },
    /// One page of the target's tasks that are in one of `states`.
    Tasks {
        target: Target,
        states: Vec<State>,
        from: u32,
    },
    Nodes,
    /// In the order of their ids.
    NodesFrom {
        first: NodeId,
        limit: u32,
    },
    Queues,
    /// By any name that a submission could give it. The reply lists it, or none.
    Queue(String),
    /// A queue's samples, thinned to so many.
    Samples {
        queue: String,
        since: Time,
        most: u32,
    },
    Usage(Box<Inquiry>),
    /// Answered with [`Reply::Events`], now and after each commit that has changed something.
    Events,
    Counters,
    /// The server fills in the token that the caller has come with, if any.
    WhoAmI {
        token: Option<u64>,
    },
    /// The store's main file stays as it is, and whole, until the client hangs up.
    Freeze,
    /// Of the file that is `named`, or else of the one in use, or else of the `usual` one.
    Reload {
        named: Option<OsText>,
        usual: Option<OsText>,
    },
    Drain {
        scope: Scope,
        reason: Option<String>,
    },
    /// Ends drains and quarantines. A node's devices keep their own.
    Resume(Scope),
    /// Declares a node gone, and its tasks lost.
    Forget(String),
    Pools,
    CreateToken {
        holder: Holder,
        name: Option<String>,
        lifetime: Option<Duration>,
        /// It is only a secret, for the HTTP API.
        is_bare: bool,
        /// The server fills in the token that the caller has come with, if any.
        parent: Option<u64>,
    },
    Tokens,
    RevokeToken(u64),
    /// The server fills in the token that the caller has come with, if any.
    AdmitSpark {
        token: Option<u64>,
    },
    /// For a link to the dashboard that works once. Likewise.
    SignIn {
        token: Option<u64>,
    },
    /// Swaps the link that the caller has come with for a session. The server fills it in.
    Redeem {
        link: Option<u64>,
    },
    Shutdown,
}

/// What is left out keeps no job out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Search {
    /// A part of its name, in any case.
    pub name: Option<String>,
    pub user: Option<String>,
    /// With those below it.
    pub queue: Option<String>,
}

/// What is kept of a job for ever, and shown to all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub user: String,
    pub queue: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Submission {
    /// Random. It lets a client that saw no reply ask `again` without making a second job.
    pub key: String,
    pub again: bool,
    /// Also watch the job, as its owner.
    pub owned: bool,
    /// As the user wrote it.
    pub queue: Option<String>,
    /// The queue's defaults fill in what it leaves out.
    pub request: Request,
    pub priority: i32,
    pub retries: u32,
    pub at_most: Option<NonZeroU32>,
    pub held: bool,
    pub lease: Option<Duration>,
    pub after: Vec<Dependency>,
    pub spec: Spec,
    pub environment: Environment,
    /// Each task's command, for [`Command::EachLine`](crate::Command::EachLine).
    pub lines: Vec<(u32, OsText)>,
}

/// A node, or some of its devices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    /// The server's own, if none is named.
    pub node: Option<String>,
    pub devices: Vec<DeviceId>,
}

/// A job, or some of its tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub job: JobId,
    pub tasks: Option<IndexSet>,
}

impl From<JobId> for Target {
    fn from(job: JobId) -> Self {
        Self { job, tasks: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Submitted(JobId),
    Done,
    /// To a cancellation, which is done: these had finished already.
    Over(Vec<Target>),
    /// To a cancellation of all jobs: how many there were.
    Cancelled(u64),
    /// Of the node's tasks, so many are lost, and so many are left to their leases.
    Forgotten {
        lost: u64,
        leased: u64,
    },
    Rerun {
        /// How many wait again.
        tasks: u64,
        /// Those that were cancelled because the job did not succeed.
        dependents: Vec<JobId>,
    },
    Refused(Refusal),
    /// The server could not do it.
    Failed(String),
    /// To a caller with a token, ahead of that: the ask itself is at fault, or their right to make it.
    Barred {
        cause: String,
        is_denial: bool,
    },
    Progress(Box<Progress>),
    /// From a reader. It says where the job's output goes, but not what it runs.
    Logs(Box<Spec>),
    Job(Box<JobView>),
    Jobs(Vec<JobView>),
    Tasks {
        tasks: Vec<TaskView>,
        next: Option<u32>,
    },
    Nodes(Vec<NodeView>),
    Queues(Vec<QueueUse>),
    Pools(Vec<PoolView>),
    Samples(Vec<(Time, Sample)>),
    Usage(Page),
    Events(Events),
    Counters(Box<Counters>),
    You {
        user: String,
        is_operator: bool,
        /// The one that the caller has come with.
        token: Option<u64>,
    },
    /// Of the dashboard.
    Link(String),
    Token {
        id: u64,
        text: String,
        /// Of the HTTP API, for a token that is only for that.
        url: Option<String>,
    },
    Tokens(Vec<TokenView>),
    Admitted(Box<Admission>),
    /// `None` if there is no such file.
    Part(Option<Part>),
    /// At any time, to the owner of a job or of a guest.
    Relay(Strand, Packet<FromTask>),
    Reloaded {
        path: OsText,
        warnings: Vec<String>,
        /// For the client to look up, since that could stall the server.
        mentions: Vec<Mention>,
        /// Queues that the file no longer has, and that drain.
        retired: Vec<QueuePath>,
    },
    /// Nothing has changed, for this reason.
    NotReloaded(String),
    /// Sent to every client: the server is stopping on purpose, so none should restart it.
    Goodbye,
    /// It has no descriptor for another client that stays. Nothing was done, so ask again later.
    Busy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub job: Job,
    pub wait: Option<Wait>,
    /// Once the job has finished without success, the attempt that best shows why.
    pub failure: Option<EndedAttempt>,
    /// Of that attempt and the running ones.
    pub nodes: Whereabouts,
    /// Those that it waits for.
    pub pools: Vec<PoolView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub application: Option<Outline>,
}

pub type Whereabouts = BTreeMap<NodeId, NodeNote>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeNote {
    pub name: String,
    pub silent_since: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PoolView {
    pub name: String,
    pub manager: String,
    pub shape: Amounts,
    pub min: u32,
    pub max: u32,
    pub target: u32,
    pub starting: u32,
    pub live: u32,
    pub leaving: u32,
    /// Why an agent that was asked for has not joined.
    pub delay: Option<String>,
    pub last_error: Option<(Time, String)>,
    /// No agent has joined since that error.
    pub is_failing: bool,
    /// It asks for no agent until then.
    pub retry_at: Option<Time>,
    pub warnings: Vec<String>,
    pub waste: Vec<Waste>,
}

/// Whom a token lets in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    /// Whoever creates it, unless it names another.
    User(Option<String>),
    Agent {
        /// The only name that it may take.
        node: Option<String>,
        /// It is believed about who its machine's users are.
        vouches: bool,
        /// The account that everyone's jobs run as there.
        run_as: Option<String>,
    },
}

/// What a token is for. Its spelling is public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenKind {
    User,
    Api,
    /// A link to the dashboard, or the session that it was swapped for.
    SignIn,
    Spark,
    Agent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenView {
    pub id: u64,
    pub kind: TokenKind,
    pub name: Option<String>,
    pub holder: Holder,
    /// The one that made it for one of its agents.
    pub pool: Option<String>,
    pub created: Time,
    pub expires: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobView {
    pub progress: Progress,
    pub standing: Standing,
    /// Only its [outline](Spec::outline), unless the caller [may see all](Standing::has_control).
    pub spec: Spec,
    pub notices: Vec<Notice>,
}

/// What a caller is to a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Owner,
    /// The server's own user.
    Operator,
    /// Of the job's queue. They may cancel it and read its logs.
    Admin,
    Stranger,
}

impl Standing {
    /// Whether they may change the job, and see what it runs and where.
    pub fn has_control(self) -> bool {
        matches!(self, Self::Owner | Self::Operator)
    }

    /// Whether they may cancel the job, and read its logs.
    pub fn has_oversight(self) -> bool {
        self != Self::Stranger
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeView {
    pub usage: NodeUse,
    pub protection: Protection,
    /// `None` for the server's own.
    pub address: Option<String>,
    /// Those that have tasks there.
    pub jobs: BTreeMap<JobId, Listing>,
    /// Only recent ones.
    pub gauges: Vec<Gauge>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskView {
    pub index: u32,
    pub state: State,
    pub line: Option<OsText>,
    /// Oldest first.
    pub ended: Vec<EndedAttempt>,
    pub running: Option<Running>,
    pub nodes: Whereabouts,
}

/// The people whom a queue or a rule is the first to name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mention {
    /// Which it is, and where.
    pub by: String,
    pub users: Vec<String>,
    pub groups: Vec<String>,
}
