//! Keeping devices free together, for the tasks that need several on one node.

use smallvec::SmallVec;

use super::DEVICE;

/// Each number of devices above one that tasks ask for, with its part of the demand, of [`DEVICE`].
pub(super) type Sizes = Vec<(u32, i64)>;

/// For one resource, as the cluster is now. The *pressure* of a size is its part of the demand, divided
/// by the part of the wholly free devices that it could use. So it rises as they scatter.
pub(super) struct Pressure {
    sizes: SmallVec<[Size; 4]>,
    /// What any wholly free device is worth for being one of few.
    rarity: i64,
}

struct Size {
    devices: u32,
    /// Its pressure, for each of its devices.
    delay: i64,
    /// By how much its pressure exceeds its part of the demand.
    scarcity: i64,
}

impl Pressure {
    /// `nodes` counts them by their wholly free devices.
    pub(super) fn new(sizes: &Sizes, nodes: &[u32]) -> Self {
        // One more than there are, so that nothing is divided by none.
        let usable_by = |size: u32| {
            let (mut sum, mut each) = (1, 0);
            for (whole, &count) in (0..).zip(nodes) {
                each += if whole == each + size { size } else { 0 };
                sum += i64::from(count * each);
            }
            sum
        };
        let free = usable_by(1);
        let mut pressures = SmallVec::<[i64; 4]>::new();
        sizes.iter().for_each(|&(devices, part)| pressures.push(part * free / usable_by(devices)));
        // A device cannot be missed by more than all of the demand.
        let all = pressures.iter().sum::<i64>().max(DEVICE);
        let mut own = Self { sizes: SmallVec::new(), rarity: DEVICE / free };
        for (&(devices, part), pressure) in sizes.iter().zip(&pressures) {
            let pressure = pressure * DEVICE / all;
            let (delay, scarcity) = (pressure / i64::from(devices), (pressure - part).max(0));
            own.sizes.push(Size { devices, delay, scarcity });
        }
        own
    }

    /// Of a task that takes or opens so many of a node's wholly free devices.
    #[inline]
    pub(super) fn cost(&self, whole: u32, taken: u32) -> i64 {
        let mut cost = self.rarity * i64::from(taken);
        for &Size { devices, delay, scarcity } in self.sizes.as_slice() {
            // Any task puts off the day when enough is free there, and the nearer that is, the worse.
            cost += delay * i64::from(whole.min(devices));
            if taken > 0 && whole >= devices {
                let places_lost = whole / devices - (whole - taken) / devices;
                cost += scarcity * i64::from(places_lost * devices);
            }
        }
        cost
    }
}
