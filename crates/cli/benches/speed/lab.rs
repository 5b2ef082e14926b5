//! A server of allot's with its defaults, and its store beside the build, on a real disk.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use allot_core::Request;
use allot_protocol::client::{Ask, Hello, Reply, Submission, VERSION, Welcome};
use allot_protocol::{Channel, Spec, socket};
use rustix::pty::{self, OpenptFlags};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Result, check};

pub(crate) struct Lab {
    pub(crate) home: TempDir,
    /// The claims, and a device file for each GPU.
    host: TempDir,
    _devices: Vec<OwnedFd>,
}

pub(crate) fn scratch() -> Result<TempDir> {
    const TMPFS: u32 = 0x0102_1994;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    if rustix::fs::statfs(folder.path())?.f_type as u32 == TMPFS {
        return Err("the build folder is in memory, where a sync costs nothing".into());
    }
    Ok(folder)
}

/// Cargo's library path would slow the start of every process.
pub(crate) fn plain(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_remove("LD_LIBRARY_PATH");
    command
}

/// A pseudo-terminal stands in for a GPU, so that there is something to fence off.
fn device(link: &Path) -> Result<OwnedFd> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    std::os::unix::fs::symlink(pty::ptsname(&master, [])?.to_str()?, link)?;
    Ok(master)
}

impl Lab {
    pub(crate) fn start() -> Result<Self> {
        Self::fenced_by("auto")
    }

    pub(crate) fn fenced_by(mechanism: &str) -> Result<Self> {
        let host = tempfile::tempdir()?;
        let _devices =
            (0..4).map(|n| device(&host.path().join(format!("gpu{n}")))).collect::<Result<_>>()?;
        let files = format!("files = ['{}/gpu{{address}}']", host.path().display());
        let example = include_str!("../../../../examples/lab.toml");
        let config = format!("{example}{files}\n[node.isolation]\ndevices = '{mechanism}'");
        let lab = Self { home: scratch()?, host, _devices };
        std::fs::write(lab.home.path().join("allot.toml"), config)?;
        lab.run("run -- /bin/true")?;
        Ok(lab)
    }

    /// It listens for agents, and has no node of its own.
    pub(crate) fn head() -> Result<Self> {
        let lab = Self { home: scratch()?, host: tempfile::tempdir()?, _devices: Vec::new() };
        let config =
            "node.runs_tasks = false\nserver = { listen = '127.0.0.1:0', silence = '10m' }";
        std::fs::write(lab.home.path().join("allot.toml"), config)?;
        Ok(lab)
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = plain(env!("CARGO_BIN_EXE_allot"));
        command
            .args(line.split(' '))
            .env("ALLOT_HOME", self.home.path())
            .env("ALLOT_CLAIM_DIR", self.host.path())
            .env_remove("ALLOT_CONFIG");
        command
    }

    pub(crate) fn run(&self, line: &str) -> Result<()> {
        check(&mut self.command(line))
    }

    pub(crate) fn submit(&self, line: &str) -> Result<u64> {
        Ok(self.output(&format!("submit {line}"))?.trim().parse()?)
    }

    pub(crate) fn output(&self, line: &str) -> Result<String> {
        Ok(String::from_utf8(self.command(line).output()?.stdout)?)
    }

    pub(crate) fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.output(&format!("{line} --json"))?)?)
    }

    /// The mechanisms that are in force.
    pub(crate) fn isolation(&self) -> Result<String> {
        let nodes = self.json("nodes")?;
        let named = ["devices", "memory", "cpu"].map(|guard| {
            format!(
                "{guard}: {}",
                nodes[0]["isolation"][guard]["mechanism"].as_str().unwrap_or("none")
            )
        });
        Ok(named.join(", "))
    }

    /// Takes every GPU, so that later jobs wait.
    pub(crate) fn block(&self) -> Result<()> {
        self.run("submit --gpus 4 --time 1h -- sleep 3600")
    }

    /// A job for each number, over one connection: 100,000 commands would take minutes.
    pub(crate) fn fill(&self, numbers: Range<u64>, request: fn(u64) -> Request) -> Result<()> {
        let spec = Spec {
            name: "true".into(),
            command: allot_protocol::Command::Words(vec!["/bin/true".into()]),
            folder: "/".into(),
            array: None,
            attach: None,
            is_ranked: false,
            output: None,
            error: None,
        };
        let mut server = Channel::new(self.connect()?);
        server.send(&Hello { version: VERSION });
        server.receive::<Welcome>()?;
        for batch in Vec::from_iter(numbers).chunks(200) {
            for &number in batch {
                let (key, request, spec) = (number.to_string(), request(number), spec.clone());
                let submission = Submission { key, request, spec, ..Submission::default() };
                server.queue(&Ask::Submit(submission.into()));
            }
            server.flush();
            for _ in batch {
                let reply = server.receive()?;
                if !matches!(reply, Some(Reply::Submitted(_))) {
                    return Err(format!("a job was not accepted: {reply:?}").into());
                }
            }
        }
        Ok(())
    }

    pub(crate) fn connect(&self) -> Result<UnixStream> {
        Ok(socket::connect(&self.home.path().join("server.sock"))?)
    }

    pub(crate) fn server(&self) -> Result<i32> {
        Ok(rustix::net::sockopt::socket_peercred(self.connect()?)?.pid.as_raw_pid())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.run("shutdown --cancel").ok();
    }
}
