//! A state folder and a working folder for one test, and ways to wait for things to happen.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use allot_protocol::socket;
use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const LAB: &str = include_str!("../../../../examples/lab.toml");

/// Shell words that wait until the test has made the file `go`, or is over.
pub(crate) const GATE: &str = "until [ -e go ] || [ ! -d \"$PWD\" ]; do sleep 0.02; done";

pub(crate) struct Lab {
    root: TempDir,
    pub(crate) home: PathBuf,
    pub(crate) work: PathBuf,
    /// Labs that share this folder are on one host.
    pub(crate) claims: PathBuf,
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: status.code(), out: text(&stdout), err: text(&stderr) }
    }
}

pub(crate) fn binary() -> PathBuf {
    env::var_os("ALLOT_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_allot").into(), PathBuf::from)
}

/// Under `nohup` or `&` the tests ignore some signals, and so would all that they start. A handler
/// that does nothing is not inherited.
fn keep_ignored_signals_from_children() {
    let ignored = procfs::process::Process::myself().unwrap().status().unwrap().sigign;
    for signal in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TSTP].map(Signal::as_raw) {
        if ignored & 1 << (signal - 1) != 0 {
            signal_hook::flag::register(signal, std::sync::Arc::default()).unwrap();
        }
    }
}

impl Lab {
    /// Four GPUs and eight CPUs.
    pub(crate) fn new() -> Self {
        Self::with_config(LAB)
    }

    pub(crate) fn with_config(config: &str) -> Self {
        keep_ignored_signals_from_children();
        let root = tempfile::tempdir().unwrap();
        let base = root.path().canonicalize().unwrap();
        let [home, work, claims] = ["home", "work", "claims"].map(|name| base.join(name));
        let lab = Self { home, work, claims, root };
        fs::create_dir(&lab.home).unwrap();
        fs::create_dir(&lab.work).unwrap();
        lab.configure(config);
        lab
    }

    pub(crate) fn configure(&self, config: &str) {
        fs::write(self.home.join("allot.toml"), config).unwrap();
    }

    pub(crate) fn libraries(&self) -> PathBuf {
        self.root.path().join("lib")
    }

    /// `program`, with nothing of the tester's own set-up.
    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("ALLOT", binary());
        command.env("HOME", self.root.path()).env("ALLOT_HOME", &self.home);
        command.env("ALLOT_CLAIM_DIR", &self.claims);
        command.envs(
            Some(self.libraries())
                .filter(|path| path.exists())
                .map(|path| ("LD_LIBRARY_PATH", path)),
        );
        command.current_dir(&self.work).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `line` is split as a shell would.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(binary());
        command.args(shlex::split(line).unwrap());
        command
    }

    /// `line`, followed by a shell script as the command.
    pub(crate) fn script(&self, line: &str, script: &str) -> Command {
        let mut command = self.command(line);
        command.args(["--", "sh", "-c", script]);
        command
    }

    /// A shell script, in which `$ALLOT` is the binary.
    pub(crate) fn shell(&self, script: &str) -> String {
        succeed(self.program("sh").args(["-ec", script]))
    }

    pub(crate) fn attempt(&self, line: &str) -> Ran {
        finish(&mut self.command(line))
    }

    pub(crate) fn ok(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    pub(crate) fn submit(&self, flags: &str, script: &str) -> u64 {
        let id = succeed(&mut self.script(&format!("submit {flags}"), script));
        id.strip_suffix('\n').unwrap().parse().unwrap()
    }

    /// Submits a job that runs until the gate opens, and waits until it does.
    pub(crate) fn occupy(&self, flags: &str) -> u64 {
        let job = self.submit(flags, &format!("echo > up-$ALLOT_JOB_ID; {GATE}"));
        self.await_file(&format!("up-{job}"));
        job
    }

    pub(crate) fn open_gate(&self) {
        self.write("go", "");
    }

    pub(crate) fn state(&self, target: impl std::fmt::Display) -> String {
        self.json(&format!("job {target}"))["state"].as_str().unwrap().to_owned()
    }

    pub(crate) fn await_state(&self, target: impl std::fmt::Display, state: &str) {
        until(&format!("{target} is {state}"), || self.state(&target) == state);
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.work.join(name), contents).unwrap();
    }

    /// Empty if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.work.join(name)).unwrap_or_default()
    }

    /// Waits until the file holds a whole line.
    pub(crate) fn await_file(&self, name: &str) -> String {
        until(&format!("{name} is written"), || self.read(name).ends_with('\n'));
        self.read(name).trim().to_owned()
    }

    pub(crate) fn await_pid(&self, name: &str) -> Pid {
        Pid::from_raw(self.await_file(name).parse().unwrap()).unwrap()
    }

    pub(crate) fn server(&self) -> Option<Pid> {
        let stream = socket::connect(&self.home.join("server.sock")).ok()?;
        Some(rustix::net::sockopt::socket_peercred(stream).unwrap().pid)
    }

    pub(crate) fn kill_server(&self) {
        kill(self.server().unwrap());
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        fs::write(self.work.join("go"), "").ok();
        self.command("shutdown --cancel").output().ok();
    }
}

pub(crate) fn finish(command: &mut Command) -> Ran {
    collect(command.spawn().unwrap())
}

pub(crate) fn collect(child: Child) -> Ran {
    let (sender, receiver) = std::sync::mpsc::channel();
    let pid = Pid::from_child(&child);
    thread::spawn(move || sender.send(child.wait_with_output().unwrap()).is_ok());
    let output = receiver.recv_timeout(PATIENCE).inspect_err(|_| signal(pid, Signal::KILL));
    output.expect("the command should end").into()
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let ran = finish(command);
    assert_eq!(ran.code, Some(0), "{:?}: {ran:?}", command.get_args());
    ran.out
}

/// Only a test that is failing ever waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub(crate) fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

pub(crate) fn stat(pid: Pid) -> Option<procfs::process::Stat> {
    procfs::process::Process::new(pid.as_raw_pid()).and_then(|process| process.stat()).ok()
}

pub(crate) fn is_alive(pid: Pid) -> bool {
    stat(pid).is_some_and(|stat| stat.state != 'Z' || stat.num_threads > 1)
}

pub(crate) fn signal(pid: Pid, signal: Signal) {
    rustix::process::kill_process(pid, signal).unwrap();
}

pub(crate) fn kill(pid: Pid) {
    signal(pid, Signal::KILL);
    until("the killed process is gone", || !is_alive(pid));
}

/// Says so past the harness's capture. Where all should be available, it fails the test.
pub(crate) fn skip(needs: &str) {
    let test = thread::current().name().unwrap_or_default().to_owned();
    assert!(env::var_os("ALLOT_TEST_NO_SKIP").is_none(), "{test} needs {needs}");
    writeln!(io::stderr(), "SKIPPED {test}: it needs {needs}").unwrap();
}
