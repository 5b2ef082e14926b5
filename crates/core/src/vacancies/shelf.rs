//! Nodes in the order of their free CPUs, where a search also skips those that lack memory.

use std::cmp::Reverse;

use crate::Amount;

/// A longer run is split. Moving this many entries costs about as much as a step down a tree.
const LONGEST_RUN: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Vacancy {
    pub(crate) cpu: Amount,
    pub(crate) memory: Amount,
    /// So that of equal nodes the first is the roomiest.
    pub(crate) position: Reverse<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Shelf {
    /// Only the last may be empty, and only if it is alone.
    runs: Vec<Run>,
    len: usize,
}

#[derive(Clone, Debug, Default)]
struct Run {
    /// No entry of it is after this, and none of the next run is before or at it.
    end: Vacancy,
    most_memory: Amount,
    entries: Vec<Vacancy>,
}

impl Vacancy {
    /// As `<`, but with no branch: in a search, the processor would guess half of them wrong.
    #[inline]
    fn is_before(&self, other: &Self) -> bool {
        let key = |v: &Self| u128::from(v.cpu.units()) << 64 | u128::from(v.memory.units());
        let (own, theirs) = (key(self), key(other));
        (own < theirs) | (own == theirs) & (self.position.0 > other.position.0)
    }
}

impl Shelf {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn insert(&mut self, vacancy: Vacancy) {
        if self.runs.is_empty() {
            self.runs.push(Run::default());
        }
        let at = self.run_of(&vacancy);
        let run = &mut self.runs[at];
        run.entries.insert(run.index_of(&vacancy), vacancy);
        run.end = run.end.max(vacancy);
        run.most_memory = run.most_memory.max(vacancy.memory);
        self.len += 1;
        if run.entries.len() > LONGEST_RUN {
            let mut upper = Run { entries: run.entries.split_off(LONGEST_RUN / 2), ..*run };
            run.measure();
            upper.measure();
            self.runs.insert(at + 1, upper);
        }
    }

    /// It must be there.
    pub(super) fn remove(&mut self, vacancy: Vacancy) {
        let at = self.run_of(&vacancy);
        let run = &mut self.runs[at];
        let index = run.index_of(&vacancy);
        let removed = run.entries.remove(index);
        debug_assert_eq!(removed, vacancy);
        self.len -= 1;
        if vacancy.memory == run.most_memory {
            run.measure();
        }
        // Joining short runs keeps their number in proportion to the entries.
        let left = run.entries.len();
        let neighbour = if at == 0 { 1 } else { at - 1 };
        if let Some(other) = self.runs.get(neighbour)
            && (left == 0 || left + other.entries.len() <= LONGEST_RUN / 2)
        {
            let lower = at.min(neighbour);
            let upper = self.runs.remove(lower + 1);
            self.runs[lower].entries.extend(upper.entries);
            self.runs[lower].measure();
        }
    }

    fn run_of(&self, vacancy: &Vacancy) -> usize {
        let bounded = &self.runs[..self.runs.len().saturating_sub(1)];
        bounded.partition_point(|run| run.end.is_before(vacancy))
    }

    /// Those with at least this much free, from the most CPUs down.
    pub(crate) fn roomy(&self, cpu: Amount, memory: Amount) -> Roomy<'_> {
        Roomy { runs: &self.runs, entries: &[], cpu, memory }
    }

    /// Of those with at least this much free that are `admitted`, the one with the fewest CPUs.
    pub(crate) fn tightest(
        &self,
        cpu: Amount,
        memory: Amount,
        admitted: impl Fn(&Vacancy) -> bool,
    ) -> Option<Vacancy> {
        let first = self.runs.partition_point(|run| run.end.cpu < cpu);
        for run in self.runs[first..].iter().filter(|run| run.most_memory >= memory) {
            for entry in &run.entries[run.entries.partition_point(|v| v.cpu < cpu)..] {
                if entry.memory >= memory && admitted(entry) {
                    return self.equal_to(*entry).find(admitted);
                }
            }
        }
        None
    }

    /// Those with just as much free, by position, and then some that have less.
    fn equal_to(&self, Vacancy { cpu, memory, .. }: Vacancy) -> Roomy<'_> {
        let first = Vacancy { cpu, memory, position: Reverse(0) };
        let at = self.run_of(&first);
        let entries = &self.runs[at].entries;
        let entries = &entries[..entries.partition_point(|entry| !first.is_before(entry))];
        Roomy { runs: &self.runs[..at], entries, cpu, memory }
    }

    pub(crate) fn all(&self) -> Roomy<'_> {
        self.roomy(Amount::ZERO, Amount::ZERO)
    }
}

/// Takes from the end of `entries`, and then of `runs`.
pub(crate) struct Roomy<'a> {
    runs: &'a [Run],
    entries: &'a [Vacancy],
    cpu: Amount,
    memory: Amount,
}

impl Iterator for Roomy<'_> {
    type Item = Vacancy;

    #[inline]
    fn next(&mut self) -> Option<Vacancy> {
        loop {
            while let Some(&entry) = self.entries.split_off_last() {
                if entry.cpu < self.cpu {
                    return None;
                } else if entry.memory >= self.memory {
                    return Some(entry);
                }
            }
            let run = self.runs.split_off_last().filter(|run| run.end.cpu >= self.cpu)?;
            if run.most_memory >= self.memory {
                self.entries = &run.entries;
            }
        }
    }
}

impl Run {
    #[inline]
    fn index_of(&self, vacancy: &Vacancy) -> usize {
        self.entries.partition_point(|entry| entry.is_before(vacancy))
    }

    fn measure(&mut self) {
        self.end = self.entries.last().copied().unwrap_or_default();
        self.most_memory = self.entries.iter().fold(Amount::ZERO, |most, v| most.max(v.memory));
    }
}

/// Where runs end depends on the past, and is no part of what a shelf holds.
impl PartialEq for Shelf {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.all().eq(other.all())
    }
}

impl Eq for Shelf {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(7466),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn answers_as_a_sorted_set_would(steps in vec((0..12u32, 0..6u32, 0..4usize), 0..600)) {
            let (mut shelf, mut set) = (Shelf::default(), BTreeSet::new());
            // The second time round, each step undoes one of the first, so the shelf ends empty.
            for &(cpu, memory, position) in steps.iter().chain(&steps) {
                let (cpu, memory) = (Amount::whole(cpu), Amount::whole(memory));
                let vacancy = Vacancy { cpu, memory, position: Reverse(position) };
                if set.remove(&vacancy) {
                    shelf.remove(vacancy);
                } else {
                    set.insert(vacancy);
                    shelf.insert(vacancy);
                }
                let roomy = set.iter().copied().filter(|v| v.cpu >= cpu && v.memory >= memory);
                prop_assert!(shelf.roomy(cpu, memory).eq(roomy.clone().rev()));
                let admitted = |v: &Vacancy| v.position.0 != position;
                let tightest = roomy.filter(admitted).min_by_key(|v| (v.cpu, v.memory, v.position.0));
                prop_assert_eq!(shelf.tightest(cpu, memory, admitted), tightest);
            }
            prop_assert!(shelf.is_empty() && shelf.runs.len() <= 1);
        }
    }
}
