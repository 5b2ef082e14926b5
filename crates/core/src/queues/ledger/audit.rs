//! Checking the tree against the jobs and entries that it is derived from.

use super::{Book, Entry, Seat};
use crate::Amounts;
use crate::queues::{BranchId, Jobs, Queues, ROOT};

impl Queues {
    /// For tests: recomputes the sums, and checks that nothing is left to do.
    pub(crate) fn audit(&self, jobs: &Jobs) {
        assert!(self.stale.is_empty() && self.undivided.is_empty());
        for (id, branch) in self.branches.iter().map(|(id, branch)| (BranchId(id), branch)) {
            let under = jobs.values().filter(|job| self.is_within(self.lane_of(job), id));
            let counts = (under.clone().count(), under.filter(|job| job.is_begun()).count());
            assert_eq!(counts, (branch.unfinished_jobs as usize, branch.begun_jobs as usize));
            assert!(!branch.is_stale);
            assert!(
                id == ROOT || branch.listing == self.listing(id),
                "listing of {}",
                self.path(id)
            );
            assert_eq!(branch.headroom, self.headroom(id, jobs), "headroom of {}", self.path(id));
            for (part, used) in branch.used.parts.iter().enumerate() {
                let is_sum = |sum: &Amounts, counts: &dyn Fn(&Entry) -> bool| {
                    let mut expected = Amounts::default();
                    let entries = self.entries.values().filter(|e| e.part == part && counts(e));
                    entries.for_each(|entry| expected.add(&entry.load));
                    sum.iter().chain(expected.iter()).all(|(r, _)| sum.of(r) == expected.of(r))
                };
                assert!(is_sum(used, &|entry| self.is_within(entry.lane, id)));
                let is_leaving = |e: &Entry| e.seat.is_none() && self.is_within(e.lane, id);
                assert!(is_sum(&branch.leaving.parts[part], &is_leaving));
                if id != ROOT && id == self.queue_id(id) {
                    let Book { charged, safe, .. } = self.book(id, part);
                    assert!(is_sum(charged, &|e| e
                        .seat
                        .is_some_and(|s| self.is_within(s.queue, id))));
                    assert!(is_sum(safe, &|e| e.seat == Some(Seat { queue: id, is_safe: true })));
                    assert_eq!(self.next_move(id, part), None, "charges of {}", self.path(id));
                }
            }
        }
    }
}
