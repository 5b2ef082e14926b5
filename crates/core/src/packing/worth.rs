//! What the gap on a partly used device is worth to the shares that are asked for.
//!
//! Packing shares into the fewest devices is a linear programme, and its dual gives each share a
//! price. A gap is worth the dearest set of shares that fits in it. If 0.8 is common and nothing is
//! as small as 0.2, then 0.8 costs a whole device, and the gap that it leaves is worth nothing.

use super::DEVICE;
use crate::vacancies::FULL;

const SIZES: usize = FULL as usize + 1;
const ROUNDS: i64 = 128;
/// Steps shrink evenly from this to nothing, and together move a price by a few whole devices.
const FIRST_STEP: i64 = DEVICE / 20;

/// The weight of each share in the mix, by percent.
pub(super) type Shares = [u64; SIZES];

/// By percent.
#[derive(Clone, Debug)]
pub(super) struct Worth([i64; SIZES]);

struct Share {
    size: usize,
    weight: i64,
    price: i64,
}

impl Worth {
    /// Finds the prices by subgradient steps: each round fills a device as dearly as it can, and
    /// makes the shares that it used cheaper, and all others dearer as they are asked for.
    pub(super) fn new(weights: &Shares) -> Self {
        let asked = (1..SIZES - 1).filter(|&size| weights[size] > 0);
        let mut shares: Vec<_> = asked
            .map(|size| Share { size, weight: weights[size] as i64, price: of_percent(size as u8) })
            .collect();
        let mut sums = [0; SIZES];
        for left in (1..=ROUNDS).rev() {
            let (values, last) = dearest(&shares);
            let full = values[SIZES - 1].max(1);
            // Single rounds swing about the answer, so the later ones are averaged.
            if left <= ROUNDS / 2 {
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * DEVICE / full);
            }
            shares.iter_mut().for_each(|share| share.price = share.price * DEVICE / full);
            let spent = shares.iter().map(|share| share.weight * share.price).sum::<i64>().max(1);
            let step = FIRST_STEP * left / ROUNDS;
            let mut gap = SIZES - 1;
            while let Some(used) = last[gap] {
                shares[usize::from(used)].price -= step;
                gap -= shares[usize::from(used)].size;
            }
            for share in &mut shares {
                share.price = (share.price + step * DEVICE * share.weight / spent).max(0);
            }
        }
        let mut worth = sums.map(|sum| sum / (ROUNDS / 2));
        worth[SIZES - 1] = DEVICE;
        Self(worth)
    }

    pub(super) fn of(&self, gap: u8) -> i64 {
        self.0[usize::from(gap)]
    }

    /// What a gap loses by a share.
    pub(super) fn loss(&self, gap: u8, share: u8) -> i64 {
        self.of(gap) - self.of(gap - share)
    }
}

pub(super) fn of_percent(share: u8) -> i64 {
    DEVICE * i64::from(share) / i64::from(FULL)
}

/// For each gap, the price of the dearest set of shares that fits, and one share of that set.
fn dearest(shares: &[Share]) -> ([i64; SIZES], [Option<u8>; SIZES]) {
    let (mut values, mut last) = ([0; SIZES], [None; SIZES]);
    for (share, number) in shares.iter().zip(0..) {
        // Smaller shares may already fill its room as dearly.
        if share.price <= values[share.size] {
            continue;
        }
        for gap in share.size..SIZES {
            let value = values[gap - share.size] + share.price;
            if value > values[gap] {
                (values[gap], last[gap]) = (value, Some(number));
            }
        }
    }
    (values, last)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// To within 0.03 of a device.
    #[track_caller]
    fn assert_worth(mix: &[(usize, u64)], expected: &[(u8, u8)]) {
        let mut weights = [0; SIZES];
        mix.iter().for_each(|&(size, weight)| weights[size] = weight);
        let worth = Worth::new(&weights);
        for &(gap, percent) in expected {
            let error = (worth.of(gap) - of_percent(percent)).abs();
            assert!(error <= of_percent(3), "{gap} is worth {} of {DEVICE}", worth.of(gap));
        }
    }

    #[test]
    fn with_no_shares_only_a_whole_device_is_worth_anything() {
        assert_worth(&[], &[(0, 0), (99, 0), (100, 100)]);
    }

    #[test]
    fn one_size_divides_a_device_evenly() {
        assert_worth(&[(30, 7)], &[(29, 0), (30, 33), (59, 33), (60, 67), (90, 100)]);
    }

    #[test]
    fn a_gap_is_worthless_while_there_are_more_like_it_than_shares_to_fill_them() {
        assert_worth(&[(80, 30), (20, 10)], &[(20, 0), (79, 0), (80, 100)]);
        assert_worth(&[(80, 10), (20, 30)], &[(20, 20), (40, 40), (80, 80)]);
    }
}
