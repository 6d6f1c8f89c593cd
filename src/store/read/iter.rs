//! Records in key order.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::{Bound, RangeBounds};

use super::{Entry, View};
use crate::error::Result;
use crate::index::{Direction, Merged};

/// The records of one moment in key order, from either end, in constant memory.
///
/// It reads only the index: a value is inflated when its [`Entry`] is asked for it. An error ends
/// the iteration.
pub struct Iter {
    view: View,
    /// The lower and upper bounds of what neither end has yielded yet.
    bounds: [Bound<Vec<u8>>; 2],
    cursors: [Option<Merged>; 2],
    finished: bool,
}

impl Iter {
    pub(in crate::store) fn range<K: AsRef<[u8]>>(view: View, range: impl RangeBounds<K>) -> Self {
        let owned = |bound: Bound<&K>| bound.map(|key| key.as_ref().to_vec());
        Self::new(view, owned(range.start_bound()), owned(range.end_bound()))
    }

    pub(in crate::store) fn prefix(view: View, prefix: &[u8]) -> Self {
        let upper = match prefix.iter().rposition(|&byte| byte < 0xff) {
            Some(at) => Bound::Excluded([&prefix[..at], &[prefix[at] + 1]].concat()),
            None => Bound::Unbounded,
        };
        Self::new(view, Bound::Included(prefix.to_vec()), upper)
    }

    fn new(view: View, lower: Bound<Vec<u8>>, upper: Bound<Vec<u8>>) -> Self {
        Self { view, bounds: [lower, upper], cursors: [None, None], finished: false }
    }

    fn step(&mut self, direction: Direction) -> Option<Result<Entry>> {
        if self.finished {
            return None;
        }
        let Self { view, bounds, cursors, .. } = self;
        // A cursor that has failed starts again from the bounds, in the index as it is then.
        let find = || {
            Self::find(view, bounds, cursors, direction).inspect_err(|_| *cursors = [None, None])
        };
        let next = view.check().and_then(|()| view.version.with_index(find)).transpose();
        self.finished = !matches!(next, Some(Ok(_)));
        next
    }

    fn find(
        view: &View,
        bounds: &mut [Bound<Vec<u8>>; 2],
        cursors: &mut [Option<Merged>; 2],
        direction: Direction,
    ) -> Result<Option<Entry>> {
        let near = usize::from(direction == Direction::Backward);
        let cursor = match &mut cursors[near] {
            Some(cursor) => cursor,
            unset => unset.insert(view.entries(
                view.version.runs(),
                direction,
                bounds[near].as_ref().map(Vec::as_slice),
            )?),
        };
        while let Some((key, address)) = cursor.read()? {
            let within = match &bounds[1 - near] {
                Bound::Included(far) => direction.order(key, far).is_le(),
                Bound::Excluded(far) => direction.order(key, far).is_lt(),
                Bound::Unbounded => true,
            };
            if !within {
                break;
            }
            let Some(address) = address else { continue };
            match &mut bounds[near] {
                Bound::Excluded(last) => key.clone_into(last),
                other => *other = Bound::Excluded(key.to_vec()),
            }
            let file = view.version.pinned_file(address.position)?;
            return Ok(Some(Entry { key: key.to_vec(), address, file, loaded: None }));
        }
        Ok(None)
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
