//! What a client says to the ResourceManager.

use prost::{Enumeration, Message};

use super::{ApplicationId, AttemptId, ContainerId, LaunchContext, Priority, Resources, Token};

#[derive(Clone, PartialEq, Message)]
pub struct GetNewApplication {}

#[derive(Clone, PartialEq, Message)]
pub struct NewApplication {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
    #[prost(message, required, tag = "2")]
    pub largest: Resources,
}

#[derive(Clone, PartialEq, Message)]
pub struct Submit {
    #[prost(message, required, tag = "1")]
    pub submission: Submission,
}

#[derive(Clone, PartialEq, Message)]
pub struct Submission {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub name: String,
    #[prost(string, optional, tag = "3")]
    pub queue: Option<String>,
    #[prost(message, required, tag = "4")]
    pub priority: Priority,
    #[prost(message, required, tag = "5")]
    pub master: LaunchContext,
    /// The client itself is the master.
    #[prost(bool, required, tag = "7")]
    pub is_unmanaged: bool,
    #[prost(int32, required, tag = "8")]
    pub most_attempts: i32,
    #[prost(string, required, tag = "10")]
    pub kind: String,
    /// This also lets an unmanaged master register again.
    #[prost(bool, required, tag = "11")]
    pub keeps_containers: bool,
    #[prost(string, repeated, tag = "12")]
    pub tags: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetReport {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
}

#[derive(Clone, PartialEq, Message)]
pub struct Reported {
    #[prost(message, required, tag = "1")]
    pub report: Report,
}

#[derive(Clone, PartialEq, Message)]
pub struct Report {
    #[prost(string, required, tag = "3")]
    pub queue: String,
    #[prost(enumeration = "ApplicationState", required, tag = "8")]
    pub state: i32,
    #[prost(string, required, tag = "10")]
    pub diagnostics: String,
    #[prost(message, required, tag = "16")]
    pub attempt: AttemptId,
    /// For an unmanaged master, until it has registered.
    #[prost(message, optional, tag = "19")]
    pub master_token: Option<Token>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ApplicationState {
    New = 1,
    Saving = 2,
    Submitted = 3,
    Accepted = 4,
    Running = 5,
    Finished = 6,
    Failed = 7,
    Killed = 8,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetContainers {
    #[prost(message, required, tag = "1")]
    pub attempt: AttemptId,
}

/// The live ones.
#[derive(Clone, PartialEq, Message)]
pub struct ContainerReports {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<ContainerReport>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ContainerReport {
    #[prost(message, required, tag = "1")]
    pub id: ContainerId,
}

#[derive(Clone, PartialEq, Message)]
pub struct Kill {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub diagnostics: String,
}
