//! Faults and processes on AMD GPUs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::node::{self, Node};
use crate::builtin::ErrorCount;
use crate::sysfs::{self, Root};
use crate::{Health, Occupant};

#[derive(Debug)]
pub(super) struct Watch {
    root: Root,
    gpus: Vec<Gpu>,
    /// By their folders. The partitions of a card share its errors.
    cards: BTreeMap<PathBuf, Blocks>,
}

#[derive(Debug)]
struct Gpu {
    address: String,
    gpu_id: u32,
    minor: u32,
    card: PathBuf,
}

/// The uncorrected errors in each part of a card, such as `umc` for its memory.
#[derive(Debug, Default)]
struct Blocks(BTreeMap<String, ErrorCount>);

impl Watch {
    pub(super) fn new(root: Root, offered: &[(String, &Node)]) -> Self {
        let gpu = |(address, node): &(String, &Node)| Gpu {
            address: address.clone(),
            gpu_id: node.gpu_id,
            minor: node.minor,
            card: node.pci.folder(&root),
        };
        let gpus: Vec<_> = offered.iter().map(gpu).collect();
        let mut cards: BTreeMap<_, _> =
            gpus.iter().map(|gpu| (gpu.card.clone(), Blocks::default())).collect();
        for (card, blocks) in &mut cards {
            blocks.advance(card);
        }
        Self { root, gpus, cards }
    }

    /// Leaves out the devices of which there is nothing to say.
    pub(super) fn health(&mut self) -> Vec<Health> {
        let read = |(number, folder)| Node::read(&self.root, number, folder).ok().flatten();
        let nodes: Vec<_> = node::folders(&self.root).into_iter().filter_map(read).collect();
        let errors: BTreeMap<_, _> = (self.cards.iter_mut())
            .filter_map(|(card, blocks)| Some((card, blocks.advance(card)?)))
            .collect();
        let clients = sysfs::numbered(self.root.join("sys/class/kfd/kfd/proc"), "");
        let health = |gpu: &Gpu| {
            // Node numbers shift when one is removed.
            let is_listed = nodes.iter().any(|it| (it.gpu_id, it.minor) == (gpu.gpu_id, gpu.minor));
            let gone = (!is_listed).then(|| "KFD no longer lists it".to_owned());
            let occupant = |(pid, folder): &(u32, PathBuf)| occupant(*pid, folder, gpu.gpu_id);
            // The partitions of a card share these files too, which so say nothing of any one.
            let is_whole = self.gpus.iter().filter(|other| other.card == gpu.card).count() == 1;
            let measured = |name| sysfs::number::<u64>(gpu.card.join(name)).filter(|_| is_whole);
            Health {
                utilization: measured("gpu_busy_percent").map(|percent| percent.min(100) as u8),
                memory_used: measured("mem_info_vram_used"),
                address: gpu.address.clone(),
                fault: gone.or_else(|| errors.get(&gpu.card).cloned()),
                processes: clients.iter().filter_map(occupant).collect(),
            }
        };
        let report = self.gpus.iter().map(health);
        report.filter(Health::is_news).collect()
    }
}

impl Blocks {
    /// Describes the errors that are new.
    fn advance(&mut self, card: &Path) -> Option<String> {
        let new = sysfs::entries(card.join("ras")).into_iter().filter_map(|(name, file)| {
            let block = name.strip_suffix("_err_count")?;
            let count = sysfs::field(&sysfs::text(file)?, "ue:");
            let new = self.0.entry(block.to_owned()).or_default().advance(count)?;
            Some(format!("uncorrected errors in {block} rose by {new}"))
        });
        new.reduce(|all, next| format!("{all}; {next}"))
    }
}

/// A client has files for every GPU that it can see, but uses only those where it has memory or
/// a queue.
fn occupant(pid: u32, folder: &Path, gpu_id: u32) -> Option<Occupant> {
    let memory = sysfs::number(folder.join(format!("vram_{gpu_id}")));
    let is_here = |(_, queue): &(u32, PathBuf)| sysfs::number(queue.join("gpuid")) == Some(gpu_id);
    let uses_it =
        memory > Some(0) || sysfs::numbered(folder.join("queues"), "").iter().any(is_here);
    uses_it.then(|| Occupant::new(pid, memory))
}
