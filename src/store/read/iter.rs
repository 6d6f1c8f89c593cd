//! Records in key order.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::ahead::{Ahead, MAX_JOB_BYTES, share_a_block};
use super::keys::Keys;
use super::parcel::{Arrivals, Parcel};
use super::{Entry, View};
use crate::error::Result;
use crate::index::Direction;

/// A job has at most this fraction of the work that was asked for so far, so little is wasted.
const JOBS_PER_DEMAND: u64 = 16;

/// The records of one moment in key order, from either end, in bounded memory.
///
/// It reads only the index until an [`Entry`] is asked for its value. While each one is, it inflates
/// ahead, on other threads too if the range is long. An error ends the iteration.
pub struct Iter {
    // Entries pass from `keys` through `held` and `ahead` to `ready`, all in `direction`.
    keys: Keys,
    held: Option<Result<Entry>>,
    ahead: Ahead<Parcel>,
    ready: Arrivals,
    direction: Direction,
    /// Whether a value was asked for since the last step.
    demand: Arc<AtomicBool>,
    /// The work for the entries since the last one whose value was not asked for.
    demanded_work: u64,
}

/// The least key after all those that start with `prefix`, if there is one.
pub fn end_of_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let at = prefix.iter().rposition(|&byte| byte < 0xff)?;
    Some([&prefix[..at], &[prefix[at] + 1]].concat())
}

impl Iter {
    pub(in crate::store) fn range<K: AsRef<[u8]>>(view: View, range: impl RangeBounds<K>) -> Self {
        let owned = |bound: Bound<&K>| bound.map(|key| key.as_ref().to_vec());
        Self::new(view, owned(range.start_bound()), owned(range.end_bound()))
    }

    pub(in crate::store) fn prefix(view: View, prefix: &[u8]) -> Self {
        let upper = end_of_prefix(prefix).map_or(Bound::Unbounded, Bound::Excluded);
        Self::new(view, Bound::Included(prefix.to_vec()), upper)
    }

    fn new(view: View, lower: Bound<Vec<u8>>, upper: Bound<Vec<u8>>) -> Self {
        Self {
            ahead: Ahead::new(Some(view.version.env.clone())),
            keys: Keys::new(view, lower, upper),
            held: None,
            ready: Default::default(),
            direction: Direction::Forward,
            demand: Arc::default(),
            demanded_work: 0,
        }
    }

    fn step(&mut self, direction: Direction) -> Option<Result<Entry>> {
        if direction != self.direction {
            self.turn_round(direction);
        }
        if !self.demand.load(Relaxed) {
            self.demanded_work = 0;
        }
        self.demand.store(false, Relaxed);
        if self.demanded_work > 0 && self.ready.is_empty() {
            while self.ahead.has_room() && self.start_job() {}
        }
        let mut next = self.next_found().or_else(|| self.keys.step(direction));
        if let Some(Ok(entry)) = &mut next {
            entry.demand = Some(self.demand.clone());
            self.demanded_work += entry.work_after(None);
        }
        next
    }

    /// The first of the entries that were found ahead of need.
    fn next_found(&mut self) -> Option<Result<Entry>> {
        if self.ready.is_empty() {
            match self.ahead.pop() {
                Some(Ok(entries)) => self.ready = entries.open(),
                Some(Err(error)) => {
                    self.ahead.cancel();
                    (self.held, self.keys.finished) = (None, true);
                    return Some(Err(error));
                }
                None => return self.held.take(),
            }
        }
        self.ready.next()
    }

    fn turn_round(&mut self, direction: Direction) {
        match self.next_found() {
            Some(Ok(first)) => {
                self.keys.rewind(self.direction, first.key);
                self.ahead.cancel();
                (self.ready, self.held) = Default::default();
            }
            nothing_or_failure => self.held = nothing_or_failure,
        }
        (self.direction, self.demanded_work) = (direction, 0);
    }

    /// Has the next entries inflated, up to the end of a block. Returns false if there are none.
    fn start_job(&mut self) -> bool {
        let (mut entries, mut work, mut heap_bytes) = (Vec::<Entry>::new(), 0, 0);
        while let Some(next) = self.held.take().or_else(|| self.keys.step(self.direction)) {
            let previous = entries.last().map(|entry| &entry.address);
            let is_full =
                work > self.demanded_work / JOBS_PER_DEMAND || heap_bytes >= MAX_JOB_BYTES;
            match next {
                Ok(entry)
                    if !is_full
                        || previous.is_some_and(|last| share_a_block(last, &entry.address)) =>
                {
                    work += entry.work_after(previous);
                    heap_bytes += entry.heap_bytes();
                    entries.push(entry);
                }
                next => {
                    self.held = Some(next);
                    break;
                }
            }
        }
        let has_entries = !entries.is_empty();
        if has_entries {
            self.ahead.push_entries(work, entries);
        }
        has_entries
    }
}

impl Iterator for Iter {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step(Direction::Forward)
    }
}

impl DoubleEndedIterator for Iter {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(Direction::Backward)
    }
}

impl FusedIterator for Iter {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
