//! Ranges of keys that hold only tombstones, so that the head of a queue is found without a walk.

use std::ops::{Bound, Range};
use std::sync::Arc;

use crate::index::Direction;

const MAX_GAPS: usize = 256;

#[derive(Clone)]
struct Gap {
    keys: Range<Arc<[u8]>>,
    /// About how many tombstones lie in it. The gap with the fewest is the first to be forgotten.
    tombstones: u64,
}

/// Ranges in which no key has a value: in order, apart, and cheap to clone.
#[derive(Clone, Default)]
pub struct Gaps(Option<Arc<Vec<Gap>>>);

/// The least key that is greater.
fn after(key: &[u8]) -> Arc<[u8]> {
    key.iter().copied().chain([0]).collect()
}

/// The keys that a walk has passed, if it began at `start` and has just met `last`.
pub fn passed(direction: Direction, start: Bound<&[u8]>, last: &[u8]) -> Range<Arc<[u8]>> {
    match (direction, start) {
        (Direction::Forward, Bound::Included(key)) => key.into()..after(last),
        (Direction::Forward, Bound::Excluded(key)) => after(key)..after(last),
        (Direction::Backward, Bound::Included(key)) => last.into()..after(key),
        (Direction::Backward, Bound::Excluded(key)) => last.into()..key.into(),
        (_, Bound::Unbounded) => last.into()..after(last),
    }
}

impl Gaps {
    fn all(&self) -> &[Gap] {
        self.0.as_ref().map_or(&[], |gaps| gaps)
    }

    #[inline]
    fn containing(&self, key: &[u8]) -> Option<usize> {
        let at = self.all().partition_point(|gap| *gap.keys.end <= *key);
        self.all().get(at).is_some_and(|gap| *gap.keys.start <= *key).then_some(at)
    }

    /// Where a walk may go on from, if `key` lies in a gap.
    pub fn beyond(&self, direction: Direction, key: &[u8]) -> Option<Bound<&[u8]>> {
        let keys = &self.all()[self.containing(key)?].keys;
        Some(match direction {
            Direction::Forward => Bound::Included(&keys.end),
            Direction::Backward => Bound::Excluded(&keys.start),
        })
    }

    /// Adds a range, and joins it with those that it touches.
    pub(super) fn add(&mut self, keys: Range<Arc<[u8]>>, tombstones: u64) {
        // An index whose keys are out of order walks backwards.
        if keys.is_empty() {
            return;
        }
        let gaps = Arc::make_mut(self.0.get_or_insert_default());
        let first = gaps.partition_point(|gap| gap.keys.end < keys.start);
        let end = gaps.partition_point(|gap| gap.keys.start <= keys.end);
        let joined = gaps.drain(first..end).fold(Gap { keys, tombstones }, |all, gap| Gap {
            keys: all.keys.start.min(gap.keys.start)..all.keys.end.max(gap.keys.end),
            tombstones: all.tombstones + gap.tombstones,
        });
        gaps.insert(first, joined);
        limit(gaps);
    }

    /// Takes out a key that has been put.
    #[inline]
    pub(super) fn remove(&mut self, key: &[u8]) {
        let Some(at) = self.containing(key) else { return };
        let gaps = Arc::make_mut(self.0.get_or_insert_default());
        let Gap { keys, tombstones } = gaps[at].clone();
        let sides = [keys.start..key.into(), after(key)..keys.end];
        let sides = sides.into_iter().filter(|keys| !keys.is_empty());
        gaps.splice(at..=at, sides.map(|keys| Gap { keys, tombstones: tombstones / 2 }));
        limit(gaps);
    }
}

fn limit(gaps: &mut Vec<Gap>) {
    if gaps.len() > MAX_GAPS
        && let Some(least) = (0..gaps.len()).min_by_key(|&at| gaps[at].tombstones)
    {
        gaps.remove(least);
    }
}

#[test]
fn a_range_that_ends_before_it_starts_is_no_gap() {
    let mut gaps = Gaps::default();
    gaps.add(after(b"c")..after(b"d"), 8);
    gaps.add(after(b"z")..after(b"a"), 8);
    assert_eq!(gaps.all().len(), 1);
}
