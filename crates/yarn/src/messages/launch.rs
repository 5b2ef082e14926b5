//! What a container is started with.

use prost::{Enumeration, Message};

#[derive(Clone, PartialEq, Message)]
pub struct LaunchContext {
    #[prost(message, repeated, tag = "1")]
    pub files: Vec<Link>,
    /// A token file.
    #[prost(bytes, optional, tag = "2")]
    pub credentials: Option<Vec<u8>>,
    /// For services that run inside a NodeManager.
    #[prost(message, repeated, tag = "3")]
    pub services: Vec<Service>,
    #[prost(message, repeated, tag = "4")]
    pub variables: Vec<Variable>,
    /// Shell text, which YARN joins with spaces.
    #[prost(string, repeated, tag = "5")]
    pub command: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Link {
    /// In the container's folder.
    #[prost(string, required, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub file: StagedFile,
}

#[derive(Clone, PartialEq, Message)]
pub struct StagedFile {
    #[prost(message, required, tag = "1")]
    pub url: Url,
    #[prost(int64, required, tag = "2")]
    pub size: i64,
    /// In milliseconds.
    #[prost(int64, required, tag = "3")]
    pub modified: i64,
    #[prost(enumeration = "FileKind", required, tag = "4")]
    pub kind: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum FileKind {
    Archive = 1,
    File = 2,
    Pattern = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Url {
    #[prost(string, required, tag = "1")]
    pub scheme: String,
    #[prost(string, required, tag = "2")]
    pub host: String,
    #[prost(string, required, tag = "4")]
    pub path: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Service {
    #[prost(string, required, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Variable {
    #[prost(string, required, tag = "1")]
    pub name: String,
    /// Shell text, as between double quotes.
    #[prost(string, required, tag = "2")]
    pub value: String,
}
