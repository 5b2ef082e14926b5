//! The size of each team's share, and the ways to divide the cluster that they add up to.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_config::Config;
use allot_core::{Amount, LabelSpec, NodeSpec, Order, Policy, QueueSpec, Resource, Share};
use allot_simulator::replay::{GpuTime, Setup};
use allot_simulator::{NodeKind, Trace};

const GPUS_OF_A_NODE: u32 = 8;
/// The trace has no CPUs. A job gets one on each of its nodes, so they are never scarce.
const CPUS_OF_A_NODE: u32 = 64;

pub(crate) struct Team {
    pub(crate) name: String,
    nodes: u32,
}

impl Team {
    pub(crate) fn gpus(&self) -> u32 {
        self.nodes * GPUS_OF_A_NODE
    }
}

/// Each gets the fewest nodes that hold its largest job, and of which its mean demand between the
/// trace's first and last arrival is at most `load` percent.
pub(crate) fn teams(trace: &Trace, load: u32) -> Vec<Team> {
    let arrivals = trace.jobs.iter().map(|job| job.submitted);
    let span = arrivals.clone().max().unwrap_or_default().since(arrivals.min().unwrap_or_default());
    let mut teams: BTreeMap<_, (GpuTime, Amount)> = BTreeMap::new();
    for job in &trace.jobs {
        let gpus = job.request.demands[&Resource::Gpu].amount;
        let (time, largest) = teams.entry(job.queue.as_deref().unwrap_or_default()).or_default();
        *time += GpuTime::of(gpus, job.tasks.length(0));
        *largest = gpus.max(*largest);
    }
    let sized = teams.into_iter().map(|(name, (time, largest))| {
        let for_mean = (time.percent_of(GpuTime::of(Amount::ONE, span)) / f64::from(load)).ceil();
        let gpus = (for_mean as u32).max(largest.rounded_up() as u32);
        Team { name: name.to_owned(), nodes: gpus.div_ceil(GPUS_OF_A_NODE) }
    });
    sized.collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Partitions,
    OneQueue,
    Guarantees,
    /// As the last, but jobs save their work every hour.
    Checkpoints,
}

impl Way {
    pub(crate) const ALL: [Self; 4] =
        [Self::Partitions, Self::OneQueue, Self::Guarantees, Self::Checkpoints];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Partitions => "fixed partitions",
            Self::OneQueue => "one first-come queue",
            Self::Guarantees => "guarantees, borrowing and reclaim",
            Self::Checkpoints => "the same, with hourly checkpoints",
        }
    }

    pub(crate) fn nodes(self, teams: &[Team]) -> Vec<NodeSpec> {
        let of_team = |team: &Team| {
            let kind = NodeKind {
                label: (self == Self::Partitions).then(|| team.name.as_str().into()),
                counted: [(Resource::Cpu, Amount::whole(CPUS_OF_A_NODE))].into_iter().collect(),
                gpus: GPUS_OF_A_NODE,
                ..NodeKind::default()
            };
            Vec::from_iter((0..team.nodes).map(|node| kind.named(format!("{}-{node}", team.name))))
        };
        teams.iter().flat_map(of_team).collect()
    }

    pub(crate) fn setup(self, teams: &[Team]) -> Setup {
        let Config { mut policy, grace, .. } = Config::default();
        match self {
            // It is the only queue, so every job goes there.
            Self::OneQueue => policy.root.children[0].order = Some(Order::Fifo),
            _ => teams.iter().for_each(|team| self.add_queue(&mut policy, team)),
        }
        let checkpoint = (self == Self::Checkpoints).then_some(Duration::from_secs(3600));
        Setup { policy, grace, checkpoint, keeps_placements: false }
    }

    fn add_queue(self, policy: &mut Policy, team: &Team) {
        let mut queue = QueueSpec::named(&team.name);
        if self == Self::Partitions {
            policy.labels.insert(team.name.as_str().into(), LabelSpec { exclusive: true });
            queue.default_label = Some(team.name.as_str().into());
        } else {
            let gpus = Share::Absolute(Amount::whole(team.gpus()));
            queue.quota.guarantee.each.insert(Resource::Gpu, gpus);
        }
        policy.root.children.push(queue);
    }
}
