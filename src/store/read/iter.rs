//! Records in key order.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Bound;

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
    pub(super) fn new(view: View, lower: Bound<Vec<u8>>, upper: Bound<Vec<u8>>) -> Self {
        Self { view, bounds: [lower, upper], cursors: [None, None], finished: false }
    }

    fn step(&mut self, direction: Direction) -> Option<Result<Entry>> {
        let next = if self.finished { None } else { self.find(direction).transpose() };
        self.finished = !matches!(next, Some(Ok(_)));
        next
    }

    fn find(&mut self, direction: Direction) -> Result<Option<Entry>> {
        let near = usize::from(direction == Direction::Backward);
        let cursor = match &mut self.cursors[near] {
            Some(cursor) => cursor,
            unset => unset.insert(
                self.view.entries(direction, self.bounds[near].as_ref().map(Vec::as_slice))?,
            ),
        };
        while let Some((key, address)) = cursor.read()? {
            let within = match &self.bounds[1 - near] {
                Bound::Included(far) => direction.order(key, far).is_le(),
                Bound::Excluded(far) => direction.order(key, far).is_lt(),
                Bound::Unbounded => true,
            };
            if !within {
                break;
            }
            let Some(address) = address else { continue };
            match &mut self.bounds[near] {
                Bound::Excluded(last) => key.clone_into(last),
                other => *other = Bound::Excluded(key.to_vec()),
            }
            let file = self.view.version.shared_file(address.position)?;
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
