//! Running other programs, which may hang, flood or leave processes behind.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

pub(crate) const LARGEST_OUTPUT: u64 = 4 << 20;
const SHOWN_ERRORS: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("could not be run: {0}")]
    NotRun(#[from] io::Error),
    #[error("did not finish within {0:?}{said}", said = last_words(.1))]
    TimedOut(Duration, Vec<u8>),
    #[error("left a process behind that keeps its output open")]
    LeftOpen,
    #[error("printed more than {} MiB", LARGEST_OUTPUT >> 20)]
    TooLong,
}

/// Runs a program to its end, or kills its process group at the limit.
pub(crate) fn output(command: &mut Command, limit: Duration) -> Result<Output, Fault> {
    let began = Instant::now();
    let mut child = spawn(command, Stdio::null)?;
    let (stdout, stderr) = (collect(child.stdout.take()), collect(child.stderr.take()));
    let left = || limit.saturating_sub(began.elapsed());
    let has_exited = exits_within(&child, left());
    let stdout = stdout.recv_timeout(left()).ok().filter(|_| has_exited);
    let last_errors = || stderr.recv_timeout(Duration::from_millis(200)).unwrap_or_default();
    let Some(stdout) = stdout else {
        kill(child);
        return Err(if has_exited {
            Fault::LeftOpen
        } else {
            Fault::TimedOut(limit, last_errors())
        });
    };
    let status = child.wait()?;
    if stdout.len() as u64 > LARGEST_OUTPUT {
        return Err(Fault::TooLong);
    }
    Ok(Output { status, stdout, stderr: last_errors() })
}

/// In a process group of its own, with its output and errors piped.
pub(crate) fn spawn(command: &mut Command, input: fn() -> Stdio) -> io::Result<Child> {
    let start = |command: &mut Command| {
        command.stdin(input()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env_remove("ALLOT_TOKEN").process_group(0).spawn()
    };
    match start(command) {
        // Like Java and the shell, take a file with no `#!` for a shell script.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
            let mut shell = Command::new("/bin/sh");
            shell.arg(command.get_program()).args(command.get_args());
            start(
                shell.current_dir(command.get_current_dir().map_or(OsStr::new("."), AsRef::as_ref)),
            )
        }
        Err(error)
            if error.kind() == io::ErrorKind::NotFound
                && Path::new(command.get_program()).is_file() =>
        {
            let cause = "its #! line names no program; a carriage return at its end would do that";
            Err(io::Error::new(error.kind(), cause))
        }
        other => other,
    }
}

/// It is not reaped here, so that its process group's id stays ours to signal.
pub(crate) fn exits_within(child: &Child, limit: Duration) -> bool {
    let (pid, options) = (Pid::from_child(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    let exit = in_background(move || {
        rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options)).is_ok()
    });
    exit.recv_timeout(limit).is_ok()
}

pub(crate) fn has_exited(child: &Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
    !matches!(rustix::process::waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}

/// Returns what will say how it ended. One that is stuck in a driver does not die at once.
pub(crate) fn kill(mut child: Child) -> mpsc::Receiver<io::Result<std::process::ExitStatus>> {
    rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
    in_background(move || child.wait())
}

/// The end of a standard error, to follow a message.
pub(crate) fn last_words(errors: &[u8]) -> String {
    match String::from_utf8_lossy(&errors[errors.len().saturating_sub(SHOWN_ERRORS)..]).trim() {
        "" => String::new(),
        words => format!("; its standard error ends: {words}"),
    }
}

fn collect(stream: Option<impl Read + Send + 'static>) -> mpsc::Receiver<Vec<u8>> {
    in_background(move || {
        let mut bytes = Vec::new();
        if let Some(stream) = stream {
            stream.take(LARGEST_OUTPUT + 1).read_to_end(&mut bytes).ok();
        }
        bytes
    })
}

/// If no thread can be started, the receiver is disconnected.
pub(crate) fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work()).is_ok()).ok();
    receiver
}
