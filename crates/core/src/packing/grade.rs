//! Numbers of any size in a few hundred grades, each at most a sixteenth wide.

const BITS: u32 = 4;

#[inline]
pub(super) fn grade(number: u64) -> usize {
    let shift = (number | 1 << BITS).ilog2() - BITS;
    ((shift as usize) << BITS) + (number >> shift) as usize
}

/// The least number of a grade.
pub(super) fn least(grade: usize) -> u64 {
    let shift = (grade >> BITS).saturating_sub(1);
    ((grade - (shift << BITS)) as u64) << shift
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grades_follow_each_other_without_a_break() {
        for own in 1..=grade(u64::MAX) {
            assert_eq!((grade(least(own) - 1), grade(least(own))), (own - 1, own));
        }
        assert_eq!([31, 33, 1000].map(|number| least(grade(number))), [31, 32, 992]);
    }
}
