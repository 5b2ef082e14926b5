//! A machine in a temporary folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use allot_discovery::{Answer, Device, Offer, Plugin, Request, check_addresses};
use serde_json::json;
use tempfile::TempDir;

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;

pub(crate) struct Host(TempDir);

impl Host {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.make_room(path), contents).unwrap();
    }

    pub(crate) fn append(&self, path: &str, lines: &str) {
        self.write(path, fs::read_to_string(self.path(path)).unwrap() + "\n" + lines + "\n");
    }

    pub(crate) fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(self.0.path().join(target), self.make_room(path)).unwrap();
    }

    pub(crate) fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
    }

    /// Adds the PCI function at the end of a route such as `pci0000:00/0000:00:01.0/0000:01:00.0`,
    /// and returns its folder.
    pub(crate) fn pci(&self, route: &str, numa: i32) -> String {
        let folder = format!("sys/bus/pci/devices/{}", route.rsplit('/').next().unwrap());
        self.write(&format!("sys/devices/{route}/numa_node"), format!("{numa}\n"));
        self.link(&folder, format!("sys/devices/{route}"));
        folder
    }

    /// Adds what NVIDIA's kernel driver says of a card.
    pub(crate) fn nvidia_card(&self, pci: &str, minor: u32) {
        let information =
            format!("Model: \t\t Any\nBus Location: \t {pci}\nDevice Minor: \t {minor}\n");
        self.write(&format!("proc/driver/nvidia/gpus/{pci}/information"), information);
    }

    pub(crate) fn request(&self, resource: &str) -> Request {
        let mut request = Request::new("agent", resource);
        request.settings.insert("root".into(), json!(self.0.path()));
        request
    }

    /// Never reaches a real driver, even where there is one.
    pub(crate) fn nvidia_request(&self) -> Request {
        let mut request = self.request("gpu");
        request.settings.insert("library".into(), json!(self.path("libnvidia-ml.so.1")));
        request.settings.insert("smi".into(), json!(self.path("smi/nvidia-smi")));
        request
    }

    /// Each path as it would be on the real machine.
    pub(crate) fn shown(&self, paths: &[PathBuf]) -> Vec<String> {
        let show = |path: &PathBuf| format!("/{}", path.strip_prefix(&self.0).unwrap().display());
        paths.iter().map(show).collect()
    }

    fn make_room(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

#[track_caller]
pub(crate) fn offered<P: Plugin + Default>(request: &Request) -> (P, Offer) {
    let mut plugin = P::default();
    match plugin.discover(request).unwrap() {
        Answer::Offer(offer) => {
            check_addresses(&offer.devices).unwrap();
            (plugin, offer)
        }
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub(crate) fn declined<P: Plugin + Default>(request: &Request) -> String {
    match P::default().discover(request).unwrap() {
        Answer::Decline(reason) => reason,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub(crate) fn failed<P: Plugin + Default>(request: &Request) -> String {
    P::default().discover(request).unwrap_err().to_string()
}

pub(crate) fn addresses(devices: &[Device]) -> Vec<&str> {
    devices.iter().map(|device| device.address.as_str()).collect()
}

/// A line for each fault and process.
pub(crate) fn health(plugin: &mut impl Plugin, resource: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for health in plugin.health(resource).unwrap() {
        lines.extend(health.fault.map(|fault| format!("{}: {fault}", health.address)));
        for process in health.processes {
            let memory = process.memory.map_or("?".into(), |bytes| (bytes / MIB).to_string());
            lines.push(format!("{}: pid {} has {memory} MiB", health.address, process.pid));
        }
    }
    lines
}

/// For each device that is measured: its address, how busy it is, and the MiB in use.
pub(crate) fn measured(plugin: &mut impl Plugin) -> Vec<String> {
    let each = plugin.health("gpu").unwrap().into_iter().filter_map(|health| {
        let mib = health.memory_used? / MIB;
        Some(format!("{}: {:?}%, {mib} MiB", health.address, health.utilization))
    });
    each.collect()
}

pub(crate) const NOTHING: [&str; 0] = [];

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
