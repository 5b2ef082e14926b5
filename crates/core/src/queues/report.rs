//! The tree as it stands, for people to see.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BranchId, Jobs, Owner, Queues, ROOT, Tally};
use crate::{Amount, Amounts, Entitlement, JobLimits, Order, QueuePath, QueueState};

/// Every figure includes the queues below it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueUse {
    pub path: QueuePath,
    pub state: QueueState,
    pub order: Order,
    /// It is not in the policy, and goes with its last job.
    pub is_made: bool,
    /// For all nodes together, in every resource.
    pub limit: Amounts,
    /// Of the general nodes, and then of each label's.
    pub parts: Vec<PartUse>,
    pub used: Amounts,
    /// By tasks that are charged above it.
    pub borrowed: Amounts,
    /// The least that its waiting tasks ask for.
    pub waiting: Amounts,
    /// Of that, by tasks that could start, and that a guarantee has room for.
    pub owed: Amounts,
    pub running_jobs: u64,
    pub waiting_jobs: u64,
    pub job_limits: JobLimits,
    /// Those with jobs in this very queue.
    pub users: Vec<UserUse>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartUse {
    pub entitlement: Entitlement,
    pub used: Amounts,
    pub borrowed: Amounts,
    /// A task with no label waits for the general nodes.
    pub waiting: Amounts,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserUse {
    pub name: Arc<str>,
    pub used: Amounts,
    pub waiting: Amounts,
    /// The fading average of their dominant share.
    pub past: Amount,
}

/// What the ledger's sums do not tell apart.
#[derive(Clone)]
struct Sums {
    used: Tally,
    borrowed: Tally,
    waiting: Tally,
    owed: Tally,
    running_jobs: u64,
}

impl Sums {
    /// How many such tasks a guarantee has room for, beside those that it has or owes.
    fn room_for(&self, each: &Amounts, guarantee: &Amounts, part: usize) -> u64 {
        if !guarantee.lists_any_of(each) {
            return 0;
        }
        let charged = self.used.parts[part].less(&self.borrowed.parts[part]);
        guarantee.less(&charged).less(&self.owed.parts[part]).room_for(each)
    }
}

impl QueueUse {
    /// On all nodes together.
    pub fn guarantee(&self) -> Amounts {
        let each = self.parts.iter().flat_map(|part| part.entitlement.guarantee.iter());
        each.map(|(resource, amount)| (resource.clone(), amount)).collect()
    }
}

impl Queues {
    pub(crate) fn entitlements(&self, path: &QueuePath) -> impl Iterator<Item = &Entitlement> {
        let books = self.by_path.get(path).into_iter().flat_map(|&id| &self.queue(id).books);
        books.map(|book| &book.entitlement)
    }

    /// Each queue comes before its children.
    pub(crate) fn report(&self, jobs: &Jobs) -> Vec<QueueUse> {
        let tally = Tally::new(self.parts.len());
        let nothing = Sums {
            used: tally.clone(),
            borrowed: tally.clone(),
            waiting: tally.clone(),
            owed: tally,
            running_jobs: 0,
        };
        let mut sums: HashMap<BranchId, Sums> = HashMap::new();
        for entry in self.entries.values().filter(|entry| matches!(entry.owner, Owner::Task(_))) {
            let mut is_charged = false;
            for id in self.upwards(entry.lane) {
                is_charged |= id == ROOT || entry.seat.is_some_and(|seat| seat.queue == id);
                let sum = sums.entry(id).or_insert_with(|| nothing.clone());
                sum.used.add(entry.part, &entry.load);
                if !is_charged {
                    sum.borrowed.add(entry.part, &entry.load);
                }
            }
        }
        // The older job is owed first, so that the same state gives the same figures.
        let mut by_age: Vec<_> = jobs.values().map(|job| (job.id, job)).collect();
        by_age.sort_unstable_by_key(|&(id, _)| id);
        for (_, job) in by_age {
            let (counts, each, part) =
                (job.counts(), job.least(), self.part_of(&job.request.label).0);
            let (lane, waiting, mut owed) = (self.lane_of(job), each.times(counts.pending), 0);
            for id in self.upwards(lane) {
                let sum = sums.entry(id).or_insert_with(|| nothing.clone());
                if id != lane && id != ROOT && owed < job.eager() {
                    let guarantee = &self.queue(id).books[part].entitlement.guarantee;
                    owed = sum.room_for(&each, guarantee, part).clamp(owed, job.eager());
                }
                if owed > 0 {
                    sum.owed.add(part, &each.times(owed));
                }
                sum.waiting.add(part, &waiting);
                sum.running_jobs += u64::from(counts.running > 0);
            }
        }

        let (mut report, mut next) = (Vec::new(), vec![ROOT]);
        while let Some(id) = next.pop() {
            let (queue, sum) =
                (self.queue(id), sums.remove(&id).unwrap_or_else(|| nothing.clone()));
            next.extend(queue.children.iter().rev());
            let users = queue.lanes.iter().filter_map(|(name, &lane)| {
                let Sums { used, waiting, .. } = sums.remove(&lane)?;
                let past = self.branch(lane).past.as_amount();
                Some(UserUse { name: Arc::clone(name), used: used.all, waiting: waiting.all, past })
            });
            let parts = queue.books.iter().enumerate().map(|(part, book)| {
                let [used, borrowed, waiting] =
                    [&sum.used, &sum.borrowed, &sum.waiting].map(|of| of.parts[part].clone());
                PartUse { entitlement: book.entitlement.clone(), used, borrowed, waiting }
            });
            report.push(QueueUse {
                path: queue.path.clone(),
                state: queue.settings.state,
                order: queue.settings.order,
                is_made: queue.is_made,
                limit: queue.limit.clone(),
                parts: parts.collect(),
                used: sum.used.all,
                borrowed: sum.borrowed.all,
                waiting: sum.waiting.all,
                owed: sum.owed.all,
                running_jobs: sum.running_jobs,
                waiting_jobs: u64::from(self.branch(id).unfinished_jobs) - sum.running_jobs,
                job_limits: queue.spec.jobs,
                users: users.collect(),
            });
        }
        report
    }
}
