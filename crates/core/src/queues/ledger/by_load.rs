//! Serials by their load, so that a search for one that fits looks at each load once.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::{Amount, Amounts, Resource};

/// By GPUs first, since guarantees mostly name those and are mostly full.
#[derive(Debug, Default)]
pub(super) struct ByLoad(BTreeMap<(Amount, Amounts), BTreeSet<u64>>);

fn key(load: &Amounts) -> (Amount, Amounts) {
    (load.of(&Resource::Gpu), load.clone())
}

impl ByLoad {
    /// Returns whether it was the first with its load to come, or the last to go.
    pub(super) fn set(&mut self, serial: u64, load: &Amounts, is_in: bool) -> bool {
        match self.0.entry(key(load)) {
            entry if is_in => {
                let serials = entry.or_default();
                serials.insert(serial) && serials.len() == 1
            }
            Entry::Occupied(mut entry) => {
                entry.get_mut().remove(&serial)
                    && entry.get().is_empty()
                    && entry.remove().is_empty()
            }
            Entry::Vacant(_) => false,
        }
    }

    /// Oldest first.
    pub(super) fn with(&self, load: &Amounts) -> impl Iterator<Item = u64> {
        self.0.get(&key(load)).into_iter().flatten().copied()
    }

    pub(super) fn oldest_within(&self, room: impl FnOnce() -> Amounts) -> Option<u64> {
        let room = (!self.0.is_empty()).then(room)?;
        let most = room.get(&Resource::Gpu);
        let small =
            self.0.iter().take_while(|((gpus, _), _)| most.is_none_or(|most| *gpus <= most));
        let fitting = small.filter(|((_, load), _)| room.holds(load));
        fitting.filter_map(|(_, serials)| serials.first().copied()).min()
    }
}
