//! What several of YARN's protocols speak of.

use std::fmt;

use prost::{Enumeration, Message};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message, Serialize, Deserialize)]
pub struct ApplicationId {
    #[prost(int32, required, tag = "1")]
    pub number: i32,
    #[prost(int64, required, tag = "2")]
    pub cluster_timestamp: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message, Serialize, Deserialize)]
pub struct AttemptId {
    #[prost(message, required, tag = "1")]
    pub application: ApplicationId,
    #[prost(int32, required, tag = "2")]
    pub number: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message, Serialize, Deserialize)]
pub struct ContainerId {
    #[prost(message, required, tag = "2")]
    pub attempt: AttemptId,
    /// Above the low 40 bits, it counts the ResourceManager's restarts.
    #[prost(int64, required, tag = "3")]
    pub number: i64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message, Serialize, Deserialize)]
pub struct NodeId {
    #[prost(string, required, tag = "1")]
    pub host: String,
    #[prost(int32, required, tag = "2")]
    pub port: i32,
}

#[derive(Clone, PartialEq, Eq, Message, Serialize, Deserialize)]
#[prost(skip_debug)]
pub struct Token {
    #[prost(bytes, required, tag = "1")]
    pub identifier: Vec<u8>,
    #[prost(bytes, required, tag = "2")]
    pub password: Vec<u8>,
    #[prost(string, required, tag = "3")]
    pub kind: String,
    #[prost(string, required, tag = "4")]
    pub service: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Priority {
    #[prost(int32, required, tag = "1")]
    pub value: i32,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub struct Resources {
    #[prost(int64, required, tag = "1")]
    pub memory_mib: i64,
    #[prost(int32, required, tag = "2")]
    pub vcores: i32,
    /// From YARN, every type that it knows, with the two above.
    #[prost(message, repeated, tag = "3")]
    pub named: Vec<Quantity>,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub struct Quantity {
    #[prost(string, required, tag = "1")]
    pub name: String,
    #[prost(int64, required, tag = "2")]
    pub value: i64,
    #[prost(string, required, tag = "3")]
    pub unit: String,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub struct ContainerStatus {
    #[prost(message, required, tag = "1")]
    pub id: ContainerId,
    #[prost(enumeration = "ContainerState", required, tag = "2")]
    pub state: i32,
    #[prost(string, required, tag = "3")]
    pub diagnostics: String,
    #[prost(int32, required, tag = "4", default = "-1000")]
    pub exit_status: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ContainerState {
    New = 1,
    Running = 2,
    Complete = 3,
}

impl Resources {
    pub fn get(&self, name: &str) -> Option<&Quantity> {
        self.named.iter().find(|quantity| quantity.name == name)
    }
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.number)
    }
}

impl ApplicationId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (timestamp, number) = text.strip_prefix("application_")?.split_once('_')?;
        Some(Self { number: number.parse().ok()?, cluster_timestamp: timestamp.parse().ok()? })
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AttemptId { application, number: attempt } = self.attempt;
        let (epoch, number) = (self.number >> 40, self.number & ((1 << 40) - 1));
        f.write_str("container_")?;
        if epoch > 0 {
            write!(f, "e{epoch:02}_")?;
        }
        let ApplicationId { cluster_timestamp, number: application } = application;
        write!(f, "{cluster_timestamp}_{application:04}_{attempt:02}_{number:06}")
    }
}

/// As an address to connect to.
impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Without the password.
impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("kind", &self.kind).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_as_in_yarn() {
        let application = ApplicationId { number: 7, cluster_timestamp: 1700 };
        let attempt = AttemptId { application, number: 1 };
        let container = |number| ContainerId { attempt, number }.to_string();
        assert_eq!(application.to_string(), "application_1700_0007");
        assert_eq!(container(12), "container_1700_0007_01_000012");
        assert_eq!(container((3 << 40) + 12), "container_e03_1700_0007_01_000012");
    }
}
