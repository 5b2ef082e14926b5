//! What is said of applications: jobs whose masters ask for their tasks, and say what each runs.

use std::fmt;
use std::path::PathBuf;

use allot_core::JobId;
use serde::{Deserialize, Serialize};

use crate::{Account, Bytes};

/// The argument with which allot's binary becomes a container, in a folder that holds its brief.
pub const CONTAINER: &str = "--container";
pub const BRIEF: &str = "brief.json";
/// Beside the containers' folders, for what the application's containers on one node share.
pub const CACHE: &str = "cache";
/// In the cache. It holds the path of a folder elsewhere that is to go with the application.
pub const LEFTOVER: &str = "leftover";

/// What one container is to do. Only the container reads it, and it holds secrets.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Brief(pub String);

impl fmt::Debug for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Brief")
    }
}

/// Which of applications' folders on a node are no longer needed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spent {
    Task(JobId, u32),
    Job(JobId),
    AllBut(Vec<JobId>),
    /// A folder of this user's, which no container has been told of.
    Staged(PathBuf, Option<Account>),
    /// The node is going, while its applications may go on elsewhere.
    Node,
}

/// What an application adds to its job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// As its own tools know it.
    pub id: String,
    /// Of its own pages.
    pub url: Option<String>,
    /// Why it has failed, or why its last master did.
    pub diagnostics: Option<String>,
}

/// All that Spark needs to submit to a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Admission {
    /// The first that answers is the one to use.
    pub hosts: Vec<String>,
    pub port: u16,
    pub identifier: Bytes,
    pub password: Bytes,
    /// Every name that a container's resources can be asked for by.
    pub types: Vec<String>,
    /// The folder that all nodes share, if the admin has named one.
    pub staging: Option<String>,
}
