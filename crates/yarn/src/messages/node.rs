//! What an application's master says to a NodeManager.

use prost::Message;

use super::{ContainerId, ContainerStatus, LaunchContext, Token};

#[derive(Clone, PartialEq, Message)]
pub struct StartContainers {
    #[prost(message, repeated, tag = "1")]
    pub starts: Vec<Start>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Start {
    #[prost(message, required, tag = "1")]
    pub context: LaunchContext,
    /// It says which container this is.
    #[prost(message, required, tag = "2")]
    pub token: Token,
}

#[derive(Clone, PartialEq, Message)]
pub struct Started {
    #[prost(message, repeated, tag = "2")]
    pub started: Vec<ContainerId>,
    #[prost(message, repeated, tag = "3")]
    pub failures: Vec<Failure>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopContainers {
    #[prost(message, repeated, tag = "1")]
    pub ids: Vec<ContainerId>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Stopped {
    #[prost(message, repeated, tag = "1")]
    pub stopping: Vec<ContainerId>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetStatuses {
    #[prost(message, repeated, tag = "1")]
    pub ids: Vec<ContainerId>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Statuses {
    #[prost(message, repeated, tag = "1")]
    pub statuses: Vec<ContainerStatus>,
    /// For those that the node does not have.
    #[prost(message, repeated, tag = "2")]
    pub failures: Vec<Failure>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Failure {
    #[prost(message, required, tag = "1")]
    pub id: ContainerId,
    #[prost(message, required, tag = "2")]
    pub exception: Thrown,
}

#[derive(Clone, PartialEq, Message)]
pub struct Thrown {
    #[prost(string, required, tag = "1")]
    pub message: String,
    #[prost(string, required, tag = "3")]
    pub class: String,
}
