//! What a manager needs of the server.

use std::io;
use std::path::PathBuf;

use allot_core::{AttemptId, EndedAttempt, Job, JobId, NodeId, Refusal, Scheduler, Time, User};
use allot_protocol::Environment;
use allot_protocol::application::{Brief, Outline};
use allot_protocol::client::Standing;

/// The server for the length of one call. All that is written in one call is committed together, and
/// before its reply is sent.
pub trait Cluster {
    fn now(&self) -> Time;
    fn scheduler(&self) -> &Scheduler;
    fn scheduler_mut(&mut self) -> &mut Scheduler;
    /// Starts what can start, and stores the jobs that have finished.
    fn schedule(&mut self) -> io::Result<()>;

    /// `None` unless the call has come with a user's token.
    fn caller(&self) -> Option<&User>;
    /// The caller's.
    fn standing(&self, job: &Job) -> io::Result<Standing>;

    /// An id that no other job gets.
    fn reserve(&mut self) -> io::Result<JobId>;
    /// As the caller's job.
    fn submit(&mut self, proposal: Proposal) -> io::Result<Result<(), Refusal>>;
    /// Sends a task that has started to its node, which must be there.
    fn launch(&mut self, attempt: AttemptId, brief: Brief) -> io::Result<()>;
    /// A master that is being reclaimed is not told to stop until this is called.
    fn stop(&mut self, attempt: AttemptId);
    /// Has the server's own node delete a folder, with the rights of the job's owner.
    fn discard(&mut self, job: JobId, folder: PathBuf);

    /// Finished or not.
    fn job(&self, id: JobId) -> io::Result<Option<Job>>;
    fn ended(&self, job: JobId, index: u32) -> io::Result<Option<EndedAttempt>>;
    fn log(&self, job: JobId, index: u32) -> Option<PathBuf>;
    /// Where a user's task would run.
    fn host(&self, node: NodeId, job: &Job) -> Host;
    fn node_count(&self) -> usize;
    /// The name of the server's own node, if there are or may be nodes on other machines.
    fn own_node_among_others(&self) -> Option<String>;

    fn memory(&self) -> io::Result<Option<String>>;
    fn put_memory(&mut self, memory: &str) -> io::Result<()>;
    /// The newest that are open, or that are not.
    fn applications(&self, are_open: bool, most: u32) -> io::Result<Vec<JobId>>;
    fn notes(&self, job: JobId) -> io::Result<Option<String>>;
    fn put_application(
        &mut self,
        job: JobId,
        outline: &Outline,
        notes: &str,
        is_open: bool,
    ) -> io::Result<()>;
}

pub struct Proposal {
    /// It lacks its user and its queue.
    pub job: Job,
    pub name: String,
    pub queue: Option<String>,
    pub environment: Environment,
}

pub struct Host {
    pub node: String,
    /// Where other nodes reach it, if any has been seen to.
    pub address: Option<String>,
    /// Whom the task runs as.
    pub user: String,
    pub is_there: bool,
}
