//! Many cursors as one, and many runs into one.

use std::ops::Bound;
use std::sync::Arc;

use super::{Cursor, Direction, Run, RunCursor, RunWriter};
use crate::disk::Disk;
use crate::error::Result;
use crate::format::node::Address;

/// Each key of several cursors once, with the entry of the newest cursor that has it.
pub struct Merged {
    direction: Direction,
    /// Each cursor with its age, sorted so that the next entry is the last cursor's.
    cursors: Vec<(usize, Box<dyn Cursor>)>,
    key: Vec<u8>,
}

impl Merged {
    /// Merges `runs` with any `newer` cursors. Both are oldest first.
    pub fn new(
        runs: &[Arc<Run>],
        newer: Vec<Box<dyn Cursor>>,
        direction: Direction,
        start: Bound<&[u8]>,
    ) -> Result<Self> {
        let mut cursors: Vec<Box<dyn Cursor>> = Vec::new();
        for run in runs {
            cursors.push(Box::new(RunCursor::new(run.clone(), direction, start)?));
        }
        let mut merged = Self { direction, cursors: Vec::new(), key: Vec::new() };
        for aged in cursors.into_iter().chain(newer).rev().enumerate() {
            merged.cursors.push(aged);
            merged.advance_last()?;
        }
        Ok(merged)
    }

    pub fn of_runs(runs: &[Arc<Run>]) -> Result<Self> {
        Self::new(runs, Vec::new(), Direction::Forward, Bound::Unbounded)
    }

    /// The next key, and its address unless it is deleted.
    #[inline]
    pub fn read(&mut self) -> Result<Option<(&[u8], Option<Address>)>> {
        Ok(self.read_with_touches()?.map(|(key, found)| (key, found.filter(|it| !it.is_touch()))))
    }

    /// The same where older entries are left out, so a touch may be all that is known of a key.
    pub fn read_with_touches(&mut self) -> Result<Option<(&[u8], Option<Address>)>> {
        let Some((_, newest)) = self.cursors.last() else { return Ok(None) };
        let mut address = newest.address();
        self.key.clear();
        self.key.extend_from_slice(newest.key());
        self.advance_last()?;
        while let Some((_, older)) = self.cursors.last().filter(|(_, it)| it.key() == self.key) {
            address = address.and_then(|newer| newer.over(older.address()));
            self.advance_last()?;
        }
        Ok(Some((&self.key, address)))
    }

    fn advance_last(&mut self) -> Result<()> {
        let mut at = self.cursors.len() - 1;
        if !self.cursors[at].1.advance()? {
            self.cursors.pop();
            return Ok(());
        }
        while at > 0 {
            let [(other_age, other), (age, cursor)] = [&self.cursors[at - 1], &self.cursors[at]];
            if self.direction.order(cursor.key(), other.key()).then(age.cmp(other_age)).is_lt() {
                break;
            }
            self.cursors.swap(at - 1, at);
            at -= 1;
        }
        Ok(())
    }
}

/// Where the runs that are worth merging start: at the oldest that the newer ones outweigh.
///
/// Sizes then at least double from run to run, so a key is rewritten, and a get consults runs, a
/// number of times that grows with the logarithm of the number of keys. `settling` says that writes
/// have stopped, so that fewer runs are worth more work.
pub fn due_for_merge(runs: &[Arc<Run>], settling: bool) -> Option<usize> {
    let (weight, fewest) = if settling { (4, 2) } else { (1, 3) };
    let (mut newer_count, mut due) = (0, None);
    for (at, run) in runs.iter().enumerate().rev() {
        if weight * newer_count >= run.count() && runs.len() - at >= fewest {
            due = Some(at);
        }
        newer_count += run.count();
    }
    due
}

/// Merges `runs`, calling `pause` now and then. Tombstones may go only if no older run exists.
pub fn merge(
    disk: &Disk,
    runs: &[Arc<Run>],
    drop_tombstones: bool,
    mut pause: impl FnMut() -> Result<()>,
) -> Result<Arc<Run>> {
    let (mut entries, mut writer) = (Merged::of_runs(runs)?, RunWriter::new(disk)?);
    let mut count = 0u64;
    while let Some((key, address)) = entries.read_with_touches()? {
        if address.is_some_and(|address| !address.is_touch()) || !drop_tombstones {
            writer.push(key, address)?;
        }
        count += 1;
        if count.is_multiple_of(1 << 18) {
            pause()?;
        }
    }
    writer.finish()
}
