//! The nodes, queues and shapes that both sides are given.

use std::iter::Sum;
use std::ops::{Add, Sub};

use allot_core::{Amount, Resource};
use allot_simulator::Random;

use crate::mix::Mix;

pub(crate) const NODES_FOR_A_QUEUE: usize = 10;
const SIBLINGS: usize = 20;

pub(crate) const WHOLE: u64 = 1000;
const THOUSANDTH: u64 = Amount::ONE.units() / WHOLE;

/// Thousandths of a CPU, MiB, and thousandths of a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size {
    pub(crate) cpu: u64,
    pub(crate) memory: u64,
    pub(crate) gpu: u64,
}

pub(crate) struct Cluster {
    /// Each with the model of its GPUs.
    pub(crate) nodes: Vec<(Size, String)>,
    pub(crate) leaves: Vec<Leaf>,
    /// Sorted.
    pub(crate) shapes: Vec<Size>,
    pub(crate) reclaims: bool,
}

/// Its parent is guaranteed the sum of its children's guarantees.
pub(crate) struct Leaf {
    pub(crate) parent: String,
    pub(crate) name: String,
    /// allot is told only the GPUs, which bring the rest as allowances.
    pub(crate) guarantee: Size,
    /// The whole cluster stands for no limit.
    pub(crate) limit: Size,
}

impl Cluster {
    /// Guarantee and limit are percentages of an even share of the cluster. A limit is for GPUs,
    /// and holds the rest to an even share: YARN keeps what a blocked queue has left of its limit
    /// from all other queues, so limits that exceed the cluster together would stall it.
    pub(crate) fn draw(mix: &Mix, nodes: usize, guarantee: u64, limit: Option<u64>) -> Self {
        let mut random = Random::new(1);
        let nodes: Vec<_> =
            (0..nodes).map(|_| mix.nodes[random.below(mix.nodes.len())].clone()).collect();
        let total: Size = nodes.iter().map(|(size, _)| *size).sum();
        let queues = nodes.len() / NODES_FOR_A_QUEUE;
        let limit = limit.map_or(total, |percent| Size {
            gpu: total.share(percent, queues).gpu,
            ..total.share(100, queues)
        });
        let leaf = |index| Leaf {
            parent: format!("p{}", index / SIBLINGS),
            name: format!("q{index}"),
            guarantee: total.share(guarantee, queues),
            limit,
        };
        let mut shapes = mix.requests.clone();
        shapes.sort();
        shapes.dedup();
        Self { nodes, leaves: (0..queues).map(leaf).collect(), shapes, reclaims: false }
    }

    pub(crate) fn total(&self) -> Size {
        self.nodes.iter().map(|(size, _)| *size).sum()
    }

    /// The shape of a request drawn from the mix that the cluster came from.
    pub(crate) fn draw_shape(&self, mix: &Mix, random: &mut Random) -> usize {
        let request = mix.requests[random.below(mix.requests.len())];
        self.shapes.partition_point(|&shape| shape < request)
    }
}

impl Size {
    pub(crate) fn of(amount: impl Fn(&Resource) -> Amount) -> Self {
        Self {
            cpu: amount(&Resource::Cpu).units() / THOUSANDTH,
            // YARN would round nothing up to 1.
            memory: (amount(&Resource::Memory).bytes() >> 20).max(1),
            gpu: amount(&Resource::Gpu).units() / THOUSANDTH,
        }
    }

    pub(crate) fn amounts(self) -> [(Resource, Amount); 3] {
        [
            (Resource::Cpu, Amount::from_units(self.cpu * THOUSANDTH)),
            (Resource::Memory, Amount::from_bytes(self.memory << 20)),
            (Resource::Gpu, Amount::from_units(self.gpu * THOUSANDTH)),
        ]
    }

    /// A percentage of one of so many even parts.
    pub(crate) fn share(self, percent: u64, parts: usize) -> Self {
        self.with(self, |amount, _| amount * percent / 100 / parts as u64)
    }

    pub(crate) fn fits(self, room: Self) -> bool {
        self.cpu <= room.cpu && self.memory <= room.memory && self.gpu <= room.gpu
    }

    fn with(self, other: Self, each: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpu: each(self.cpu, other.cpu),
            memory: each(self.memory, other.memory),
            gpu: each(self.gpu, other.gpu),
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, Add::add)
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, Sub::sub)
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
