//! What it costs to stop a task.

use std::iter::Sum;
use std::ops::Add;

use crate::Time;
use crate::queues::{Entry, Owner, Queues, Right};

/// Compared in this order, so nothing is swapped where stopping borrowers will do, and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost {
    /// An application's other tasks end with its master.
    masters: usize,
    /// The depths of the charges of those taken as a last resort.
    last_resort: usize,
    swaps: usize,
    /// Of the other charges, so that the nearest relatives keep their loans longest.
    depth: usize,
    /// Dominant share times running time.
    lost_work: u128,
    tasks: usize,
    /// Others' reclaims that are taken over.
    reclaims: usize,
}

impl Cost {
    pub(super) fn of(queues: &Queues, entry: &Entry, right: Right, now: Time) -> Option<Self> {
        if let Owner::Reclaim(_) = entry.owner {
            return Some(Self { reclaims: 1, ..Self::default() });
        }
        let depth = queues.depth(entry.seat?.queue);
        let share = entry.load.dominant_share(queues.totals()).units();
        let lost_work = u128::from(share) * (now.since(entry.since).as_millis() + 1);
        let cost = Self { masters: entry.is_master.into(), lost_work, tasks: 1, ..Self::default() };
        Some(match right {
            Right::Borrower => Self { depth, ..cost },
            Right::BySwap => Self { swaps: 1, ..cost },
            Right::LastResort => Self { last_resort: depth, ..cost },
        })
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            masters: self.masters + other.masters,
            last_resort: self.last_resort + other.last_resort,
            swaps: self.swaps + other.swaps,
            depth: self.depth + other.depth,
            lost_work: self.lost_work.saturating_add(other.lost_work),
            tasks: self.tasks + other.tasks,
            reclaims: self.reclaims + other.reclaims,
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}
