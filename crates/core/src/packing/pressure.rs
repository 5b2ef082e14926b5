//! Keeping devices free together, for the tasks that need several on one node.

use smallvec::{SmallVec, smallvec};

use super::DEVICE;
use crate::vacancies::Kind;

/// Each number of devices above one that tasks ask for, with its part of the demand, of [`DEVICE`].
pub(super) type Sizes = Vec<(u32, i64)>;

/// For one resource, as the cluster is now.
pub(super) struct Pressure {
    sizes: SmallVec<[Size; 4]>,
    /// What any wholly free device is worth for being one of few.
    rarity: i64,
}

struct Size {
    devices: u32,
    /// Its part of the demand, divided by the part of the wholly free devices that it could use. So
    /// it rises as they scatter.
    pressure: i64,
    /// By how much that exceeds its part of the demand.
    scarcity: i64,
}

impl Pressure {
    pub(super) fn new<'a>(sizes: &Sizes, kinds: impl Iterator<Item = &'a Kind>) -> Self {
        let mut nodes: SmallVec<[u32; 17]> = smallvec![0; 1];
        for kind in kinds {
            if nodes.len() < kind.whole.len() {
                nodes.resize(kind.whole.len(), 0);
            }
            for (sum, shelf) in nodes.as_mut_slice().iter_mut().zip(kind.whole.as_slice()) {
                *sum += shelf.len() as u32;
            }
        }
        // One more than there are, so that nothing is divided by none.
        let usable_by = |size: u32| {
            let usable = |whole: usize| nodes[whole] * (whole as u32 / size * size);
            1 + i64::from((size as usize..nodes.len()).map(usable).sum::<u32>())
        };
        let (free, mut all) = (usable_by(1), 0);
        let mut own = Self { sizes: SmallVec::new(), rarity: DEVICE / free };
        for &(devices, part) in sizes {
            let pressure = part * free / usable_by(devices);
            own.sizes.push(Size { devices, pressure, scarcity: 0 });
            all += pressure;
        }
        for (size, (_, part)) in own.sizes.iter_mut().zip(sizes) {
            // A device cannot be missed by more than all of the demand.
            size.pressure = size.pressure * DEVICE / all.max(DEVICE);
            size.scarcity = (size.pressure - part).max(0);
        }
        own
    }

    /// Of a task that takes or opens so many of a node's wholly free devices.
    #[inline]
    pub(super) fn cost(&self, whole: u32, taken: u32) -> i64 {
        let mut cost = self.rarity * i64::from(taken);
        for &Size { devices, pressure, scarcity } in self.sizes.as_slice() {
            // Any task puts off the day when enough is free there, and the nearer that is, the worse.
            cost += pressure * i64::from(whole.min(devices)) / i64::from(devices);
            if taken > 0 && whole >= devices {
                let places_lost = whole / devices - (whole - taken) / devices;
                cost += scarcity * i64::from(places_lost * devices);
            }
        }
        cost
    }
}
