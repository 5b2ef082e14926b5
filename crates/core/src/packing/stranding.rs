//! How much of a node's free devices would lie idle for want of CPUs, or of memory.

use super::DEVICE;
use super::grade::{grade, least};
use crate::Amount;

/// Extra bits for the small quotients of a weight and an appetite.
const FINE: u32 = 40;

/// A shape's *appetite* is what it needs of the host for each unit of a device. Filled with that
/// shape alone, a node that offers half as much would leave half its devices idle. This gives the
/// mean of that over the mix.
#[derive(Debug, Default)]
pub(super) struct Stranding {
    /// For each grade, over the shapes of a higher one: the sums of weight and of weight / appetite.
    hungrier: Vec<(i64, u64)>,
}

impl Stranding {
    /// Each shape is its need of the host, what it takes of devices, and its weight.
    pub(super) fn new(shapes: impl Iterator<Item = (Amount, i64, u64)>) -> Self {
        let (mut weights, mut all) = (Vec::new(), 0);
        for (host, devices, weight) in shapes {
            let own = grade(host.units() / devices as u64);
            weights.resize(weights.len().max(own + 1), 0);
            weights[own] += weight;
            all += weight;
        }
        let mut hungrier = vec![(0, 0); weights.len()];
        for own in (1..weights.len()).rev() {
            let weight = weights[own] * DEVICE as u64 / all.max(1);
            let (sum, slope) = hungrier[own];
            hungrier[own - 1] = (sum + weight as i64, slope + (weight << FINE) / least(own));
        }
        Self { hungrier }
    }

    /// The idle part, of [`DEVICE`], where this much is free of the host and of devices.
    #[inline]
    pub(super) fn part(&self, host: Amount, devices: i64) -> i64 {
        let Some(offer) = host.units().checked_div(devices as u64) else { return 0 };
        let idle = |&(sum, slope): &(i64, u64)| sum - ((offer * slope) >> FINE) as i64;
        self.hungrier.get(grade(offer)).map_or(0, idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_the_mean_of_what_each_shape_would_leave_idle() {
        let gib = |count: u64| Amount::from_bytes(count << 30);
        let stranding = Stranding::new([(gib(8), DEVICE, 3), (gib(64), 2 * DEVICE, 1)].into_iter());
        let sixteenths = |free| stranding.part(gib(free), 4 * DEVICE) * 16 / DEVICE;
        // With 32 GiB for four devices, the larger shape could use one: 3/4 idle, at weight 1/4.
        assert_eq!([0, 32, 64, 128, 4096].map(sixteenths), [16, 3, 2, 0, 0]);
    }
}
