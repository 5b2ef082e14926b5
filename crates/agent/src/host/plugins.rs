//! Calling plugins, each on a thread of its own, so that none can hold up the event loop.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, iter, thread};

use allot_core::{DeviceId, Outsider, Resource};
use allot_discovery::claim::Claimant;
use allot_discovery::{Health, Member, Occupant, PluginError, Refusal, Variables};
use mio::Waker;
use procfs::process::Process;

use crate::{Finding, Inventory, KeeperId, Owner, PluginCall, PluginEvent, Preparation, keeper};

/// How long an agent that stops waits for its plugins to finish and end.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Plugins {
    calls: BTreeMap<Resource, mpsc::Sender<(Resource, PluginCall)>>,
    events: mpsc::Receiver<PluginEvent>,
}

impl Plugins {
    /// `journals` is the folder by which this agent's keepers are known.
    pub(super) fn start(
        inventory: &Inventory,
        journals: &Path,
        waker: &Arc<Waker>,
    ) -> io::Result<Self> {
        let (sender, events) = mpsc::channel();
        let (mut calls, mut by_name) = (BTreeMap::new(), BTreeMap::new());
        for found in &inventory.devices {
            let Some(member) = found.plugin.clone() else { continue };
            if !by_name.contains_key(&found.found_by) {
                let (caller, queue) = mpsc::channel();
                let worker = Worker { member, journals: journals.to_owned() };
                let (sender, waker) = (sender.clone(), Arc::clone(waker));
                thread::Builder::new().spawn(move || {
                    for (resource, call) in queue {
                        // These fail only if the server has stopped.
                        sender.send(worker.answer(resource, call)).ok();
                        waker.wake().ok();
                    }
                    drop((worker, sender));
                })?;
                by_name.insert(&found.found_by, caller);
            }
            calls.insert(found.resource.clone(), by_name[&found.found_by].clone());
        }
        Ok(Self { calls, events })
    }

    pub(super) fn call(&self, resource: &Resource, call: PluginCall) {
        if let Some(worker) = self.calls.get(resource) {
            worker.send((resource.clone(), call)).ok();
        }
    }

    pub(super) fn poll_event(&self) -> Option<PluginEvent> {
        self.events.try_recv().ok()
    }
}

impl Drop for Plugins {
    /// Waits, so that what the plugins hold is free for the next agent's.
    fn drop(&mut self) {
        self.calls.clear();
        while self.events.recv_timeout(PATIENCE).is_ok() {}
    }
}

struct Worker {
    member: Member,
    journals: PathBuf,
}

impl Worker {
    fn answer(&self, resource: Resource, call: PluginCall) -> PluginEvent {
        let failed = |to| {
            move |error: PluginError| format!("{} failed to {to} it: {error}", self.member.name)
        };
        match call {
            PluginCall::Check => {
                let name = resource.to_string();
                let report = self.member.call(move |plugin| plugin.health(&name));
                let findings = report
                    .map(|all| all.into_iter().map(|one| self.finding(&resource, one)).collect());
                PluginEvent::Checked(resource, findings.map_err(failed("check")))
            }
            PluginCall::Prepare(attempt, device, turn) => {
                let result = self.member.call(move |plugin| {
                    let mut variables = Variables::default();
                    variables.set = plugin.prepare(&turn)?;
                    variables.check()?;
                    Ok(variables.set)
                });
                let preparation = match result {
                    Ok(variables) => Preparation::Done(variables),
                    Err(why) if why.is::<Refusal>() => Preparation::Refused(format!(
                        "{} refused it {device}: {why}",
                        self.member.name
                    )),
                    Err(error) => Preparation::Failed(failed("prepare")(error)),
                };
                PluginEvent::Prepared(attempt, device, preparation)
            }
            PluginCall::Clean(attempt, device, turn) => {
                let result = self.member.call(move |plugin| plugin.clean(&turn));
                PluginEvent::Cleaned(attempt, device, result.map_err(failed("clean")))
            }
        }
    }

    fn finding(&self, resource: &Resource, health: Health) -> Finding {
        let processes =
            health.processes.iter().map(|&Occupant { pid, memory, .. }| (self.owner(pid), memory));
        let device = DeviceId { resource: resource.clone(), address: health.address.into() };
        let Health { fault, utilization, memory_used, .. } = health;
        Finding { device, fault, processes: processes.collect(), utilization, memory_used }
    }

    /// A keeper adopts its task's orphans, so it is an ancestor of them all.
    fn owner(&self, pid: u32) -> Owner {
        let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
        let mut line = iter::successors(Process::new(pid.cast_signed()).ok(), parent);
        if let Some(keeper) = line.find_map(|process| self.keeper(&process)) {
            return Owner::Keeper(keeper);
        }
        match Claimant::of(pid) {
            Claimant { uid: None, .. } => Owner::Unseen(pid),
            claimant => Owner::Outsider(outsider(claimant)),
        }
    }

    fn keeper(&self, process: &Process) -> Option<KeeperId> {
        // Reading a command line can hang with the process, so the name is tried first.
        process.stat().ok().filter(|stat| stat.comm == keeper::NAME)?;
        // Any user can give a process that name, and have its use laid at another's door.
        process.status().ok().filter(|status| status.ruid == rustix::process::getuid().as_raw())?;
        let mut words = Vec::new();
        process.open_relative("cmdline").ok()?.read_to_end(&mut words).ok()?;
        let journal = Path::new(OsStr::from_bytes(words.split(|&byte| byte == 0).nth(1)?));
        KeeperId::of_journal(journal).filter(|_| journal.parent() == Some(&self.journals))
    }
}

pub fn outsider(Claimant { pid, uid, command, .. }: Claimant) -> Outsider {
    Outsider { pid, uid, command }
}
