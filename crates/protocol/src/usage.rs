//! Asking what tasks have held, and for how long.

use std::collections::BTreeMap;

use allot_core::{JobId, Resource, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inquiry {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub by: Vec<Key>,
    pub user: Option<String>,
    /// With those below it.
    pub queue: Option<String>,
    pub job: Option<JobId>,
    /// Where the last page has ended.
    pub after: Option<JobId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Key {
    Queue,
    User,
    Job,
    Model,
}

/// It has only what was asked for by a [`Key`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    pub queue: Option<String>,
    pub user: Option<String>,
    /// With its name.
    pub job: Option<(JobId, String)>,
    pub model: Option<String>,
}

/// An amount's smallest units, times milliseconds.
pub type Sums = BTreeMap<Resource, u128>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub held: Sums,
    pub borrowed: Sums,
    pub reclaimed: Sums,
}

/// Each job is in one page, whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub lines: Vec<(Group, Totals)>,
    pub next: Option<JobId>,
}

impl Page {
    /// Returns where the next page begins.
    pub fn add_to(self, all: &mut BTreeMap<Group, Totals>) -> Option<JobId> {
        for (group, Totals { held, borrowed, reclaimed }) in self.lines {
            let own = all.entry(group).or_default();
            add(&mut own.held, held);
            add(&mut own.borrowed, borrowed);
            add(&mut own.reclaimed, reclaimed);
        }
        self.next
    }
}

pub fn add(sums: &mut Sums, more: impl IntoIterator<Item = (Resource, u128)>) {
    for (resource, amount) in more {
        let sum = sums.entry(resource).or_default();
        *sum = sum.saturating_add(amount);
    }
}
