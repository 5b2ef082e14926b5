//! The first process of a container, which does what a NodeManager would and then becomes the program.
//!
//! It runs as the job's user, inside the task's bounds. So nothing in a brief can do more than that
//! user could.

mod archive;
mod files;
mod script;
mod spark;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use allot_core::Grant;
use allot_protocol::Bytes;
use allot_protocol::application::{BRIEF, CACHE, LEFTOVER};
use prost::Message;
use serde::{Deserialize, Serialize};

use self::script::Script;
use self::spark::Mismatch;
pub(crate) use self::spark::staged;
use crate::messages::{ContainerId, LaunchContext};
use crate::types::Types;

/// The exit code for settings that no further attempt could serve.
pub(crate) const REFUSED: u8 = 78;
const FAILED: u8 = 125;

#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) id: ContainerId,
    pub(crate) is_master: bool,
    pub(crate) user: String,
    pub(crate) node: String,
    /// Where the application's other processes reach it.
    pub(crate) host: String,
    pub(crate) grant: Grant,
    pub(crate) types: Types,
    /// An encoded [`LaunchContext`].
    pub(crate) context: Bytes,
}

#[derive(Debug, thiserror::Error)]
#[error("on {node}, {cause}")]
pub struct ContainerError {
    node: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "cannot see {}: {cause}; every node must see it at that path, so name a shared folder with \
         `allot spark env --staging`, or with spark.yarn.stagingDir",
        path.display()
    )]
    Unseen { path: PathBuf, cause: io::Error },
    #[error("{} has changed since the application was submitted", .0.display())]
    Changed(PathBuf),
    #[error("cannot unpack {}: {cause}", path.display())]
    Archive { path: PathBuf, cause: io::Error },
    #[error("cannot give a file the name {name:?}: {cause}")]
    Link { name: String, cause: io::Error },
    #[error("{0:?} cannot be the name of a variable")]
    Variable(String),
    #[error(
        "there is no Java; install it, or set spark.yarn.appMasterEnv.JAVA_HOME and \
         spark.executorEnv.JAVA_HOME"
    )]
    NoJava,
    #[error("Spark does not quote its folder, {}; set `scratch` under [node] to a plainer path", .0.display())]
    Folder(PathBuf),
    #[error(transparent)]
    Spark(#[from] Mismatch),
}

impl ContainerError {
    pub fn exit_code(&self) -> u8 {
        match self.cause {
            Cause::Spark(_) | Cause::Variable(_) | Cause::Link { .. } => REFUSED,
            _ => FAILED,
        }
    }
}

/// The places in a container's folder.
struct Folders {
    /// The program's own, with links to its files.
    work: PathBuf,
    /// For what allot tells it. It is first in the class path.
    told: PathBuf,
    local: PathBuf,
    logs: PathBuf,
    cache: PathBuf,
}

/// Call it in the folder that holds the brief.
pub fn run() -> Result<Infallible, ContainerError> {
    let read = || -> io::Result<(Brief, LaunchContext, PathBuf)> {
        let brief: Brief = serde_json::from_slice(&fs::read(BRIEF)?)?;
        let context = LaunchContext::decode(&brief.context.0[..])?;
        fs::remove_file(BRIEF)?;
        Ok((brief, context, env::current_dir()?))
    };
    let (brief, context, folder) = read().map_err(|cause| ContainerError {
        node: "its node".to_owned(),
        cause: in_file(BRIEF)(cause),
    })?;
    start(&brief, context, &folder).map_err(|cause| ContainerError { node: brief.node, cause })
}

fn start(brief: &Brief, mut context: LaunchContext, folder: &Path) -> Result<Infallible, Cause> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
    if !folder.to_str().is_some_and(|path| path.chars().all(is_plain)) {
        return Err(Cause::Folder(folder.to_owned()));
    }
    let [work, told, local, logs] = ["work", "told", "local", "logs"].map(|name| folder.join(name));
    for made in [&work.join("tmp"), &told, &local, &logs] {
        fs::create_dir_all(made).map_err(in_file(made))?;
    }
    let folders = Folders { work, told, local, logs, cache: folder.with_file_name(CACHE) };
    // First, since what follows may fail.
    if let Some(staged) = staged(&context, brief.id.attempt.application).filter(|_| brief.is_master)
    {
        let note = folders.cache.join(LEFTOVER);
        fs::write(&note, staged).map_err(in_file(note))?;
    }
    files::localize(&context.files, &folders)?;
    spark::adapt(brief, &mut context, &folders)?;

    let (tokens, script) = (folder.join("tokens"), folder.join("launch.sh"));
    fs::write(&tokens, context.credentials()).map_err(in_file(&tokens))?;
    let text = Script::new(&context, &folders.logs)?;
    fs::write(&script, text.to_string()).map_err(in_file(&script))?;
    let mut shell = Command::new("/bin/bash");
    shell.arg(&script).current_dir(&folders.work).env("PWD", &folders.work);
    shell.env("CONTAINER_ID", brief.id.to_string()).env("HADOOP_TOKEN_FILE_LOCATION", tokens);
    shell.env("LOCAL_DIRS", &folders.local).env("LOG_DIRS", &folders.logs);
    shell.envs([("USER", &brief.user), ("LOGNAME", &brief.user), ("NM_HOST", &brief.host)]);
    // Spark wants them for its links to logs.
    shell.envs([("NM_PORT", "0"), ("NM_HTTP_PORT", "0")]);
    // Its pages have no proxy in front of them. Unset, it would be spelt "null" in their addresses.
    shell.env("APPLICATION_WEB_PROXY_BASE", "");
    if text.needs("JAVA_HOME") {
        shell.env("JAVA_HOME", java_home().ok_or(Cause::NoJava)?);
    }
    Err(in_file("/bin/bash")(shell.exec()))
}

/// The submitter's, if this node has it too.
fn java_home() -> Option<PathBuf> {
    let given = env::var_os("JAVA_HOME").map(PathBuf::from);
    given.filter(|home| home.join("bin/java").exists()).or_else(|| {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut folders = env::split_paths(&path).chain(["/usr/bin".into()]);
        folders.find_map(|folder| {
            let java =
                folder.join("java").canonicalize().ok().filter(|it| it.ends_with("bin/java"))?;
            Some(java.parent()?.parent()?.to_owned())
        })
    })
}

fn in_file(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Cause {
    move |cause| Cause::File { path: path.as_ref().to_owned(), cause }
}
