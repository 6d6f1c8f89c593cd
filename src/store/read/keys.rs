//! The live keys of a range, from either end.

use std::ops::Bound;

use super::{Entry, View};
use crate::error::Result;
use crate::index::{Direction, Merged};
use crate::journal::gaps;

/// This many tombstones in a row are worth remembering, or seeking past.
const GAP_TOMBSTONES: u64 = 8;

pub struct Keys {
    view: View,
    /// The lower and upper bounds of what neither end has yielded yet.
    bounds: [Bound<Vec<u8>>; 2],
    cursors: [Option<Merged>; 2],
    pub finished: bool,
}

/// The end that a walk in this direction starts from.
fn near(direction: Direction) -> usize {
    usize::from(direction == Direction::Backward)
}

impl Keys {
    pub fn new(view: View, lower: Bound<Vec<u8>>, upper: Bound<Vec<u8>>) -> Self {
        Self { view, bounds: [lower, upper], cursors: [None, None], finished: false }
    }

    /// Takes back what the steps in `direction` have yielded, from `key` on.
    pub fn rewind(&mut self, direction: Direction, key: Vec<u8>) {
        self.bounds[near(direction)] = Bound::Included(key);
        (self.cursors, self.finished) = ([None, None], false);
    }

    /// An error ends the walk.
    pub fn step(&mut self, direction: Direction) -> Option<Result<Entry>> {
        if self.finished {
            return None;
        }
        let Self { view, bounds, cursors, .. } = self;
        // A cursor that has failed starts again from the bounds, in the index as it is then.
        let find =
            || find(view, bounds, cursors, direction).inspect_err(|_| *cursors = [None, None]);
        let next = view.check().and_then(|()| view.version.with_index(find)).transpose();
        self.finished = !matches!(next, Some(Ok(_)));
        next
    }
}

fn find(
    view: &View,
    bounds: &mut [Bound<Vec<u8>>; 2],
    cursors: &mut [Option<Merged>; 2],
    direction: Direction,
) -> Result<Option<Entry>> {
    let near = near(direction);
    let start = bounds[near].as_ref().map(Vec::as_slice);
    let seek = |start| view.entries(view.version.runs(), direction, start);
    let cursor = match (&mut cursors[near], start) {
        (Some(cursor), _) => cursor,
        (unset, Bound::Included(key)) => {
            unset.insert(seek(view.gaps.beyond(direction, key).unwrap_or(start))?)
        }
        (unset, _) => unset.insert(seek(start)?),
    };
    let (mut tombstones, mut first_tombstone) = (0u64, None);
    while let Some((key, address)) = cursor.read()? {
        let within = match &bounds[1 - near] {
            Bound::Included(far) => direction.order(key, far).is_le(),
            Bound::Excluded(far) => direction.order(key, far).is_lt(),
            Bound::Unbounded => true,
        };
        if !within {
            break;
        }
        if let Some(address) = address {
            match &mut bounds[near] {
                Bound::Excluded(last) => key.clone_into(last),
                other => *other = Bound::Excluded(key.to_vec()),
            }
            return Entry::at(&view.version, key, address).map(Some);
        }
        tombstones += 1;
        let from = match start {
            Bound::Unbounded => {
                Bound::Included(&first_tombstone.get_or_insert_with(|| key.to_vec())[..])
            }
            start => start,
        };
        if tombstones.is_multiple_of(GAP_TOMBSTONES) {
            if tombstones.is_power_of_two() {
                view.report_gap(gaps::passed(direction, from, key), tombstones);
            }
            if let Some(beyond) = view.gaps.beyond(direction, key) {
                *cursor = seek(beyond)?;
            }
        }
    }
    Ok(None)
}
