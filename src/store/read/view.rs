//! A version, and how much of its newest journal is visible.

use std::mem::replace;
use std::ops::{Bound, Range};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::format::block::Block;
use crate::format::node::Address;
use crate::format::record::{Place, RecordHead};
use crate::index::{self, Cursor, Direction, Merged};
use crate::journal::{Gaps, Journal, JournalEnd, TableCursor};
use crate::store::version::Version;

#[derive(Clone)]
pub struct View {
    pub version: Arc<Version>,
    /// The newest journal may grow on. The others are frozen.
    newest: JournalEnd,
    /// Only a lasting view has any.
    pub(super) gaps: Gaps,
    /// Why the view could not be brought up to date. Its reads report that in place of old values.
    pub failure: Option<Arc<Error>>,
}

impl View {
    #[inline]
    pub fn new(version: Arc<Version>) -> Self {
        let newest = version.journals.last().map(|journal| journal.table().end).unwrap_or_default();
        Self { version, newest, gaps: Gaps::default(), failure: None }
    }

    /// A view of the same version that stays readable for as long as it is held.
    pub fn lasting(&self) -> Result<Self> {
        self.version.pin()?;
        let table = self.version.journals.last().map(|journal| journal.table());
        let (newest, gaps) = table.map(|table| (table.end, table.gaps.clone())).unwrap_or_default();
        Ok(Self { version: self.version.clone(), newest, gaps, failure: None })
    }

    /// Tells later views of a range in which this one has found only tombstones.
    pub(super) fn report_gap(&self, keys: Range<Arc<[u8]>>, tombstones: u64) {
        if let Some(journal) = self.version.journals.last() {
            journal.add_gap(keys, tombstones, self.newest);
        }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |error| Err(error.duplicate()))
    }

    /// The journals, oldest first, each with its visible extent.
    pub fn journals(&self) -> impl Iterator<Item = (&Arc<Journal>, JournalEnd)> {
        let journals = &self.version.journals;
        let end = move |at: usize| {
            if at + 1 == journals.len() { self.newest } else { journals[at].table().end }
        };
        journals.iter().enumerate().map(move |(at, journal)| (journal, end(at)))
    }

    #[inline]
    pub fn lookup(&self, key: &[u8]) -> Result<Option<Address>> {
        match self.lookup_in_journals(key) {
            None => self.version.lookup(key),
            Some(Some(touch)) if touch.is_touch() => Ok(touch.over(self.version.lookup(key)?)),
            Some(found) => Ok(found),
        }
    }

    /// `Some(None)` is a tombstone.
    #[inline]
    pub(super) fn lookup_in_journals(&self, key: &[u8]) -> Option<Option<Address>> {
        let (mut visible, mut touch) = (self.newest.records, None::<Address>);
        for journal in self.version.journals.iter().rev() {
            if let Some(known) = journal.table().get(key, replace(&mut visible, usize::MAX)) {
                match touch.map_or(known, |touch| touch.over(known)) {
                    Some(address) if address.is_touch() => touch = Some(address),
                    found => return Some(found),
                }
            }
        }
        touch.map(Some)
    }

    /// The entries of the journals and of `runs`. After an error, the caller starts again within
    /// [`Version::with_index`].
    pub fn entries(
        &self,
        runs: &[Arc<index::Run>],
        direction: Direction,
        start: Bound<&[u8]>,
    ) -> Result<Merged> {
        let cursor = |(journal, end): (&Arc<Journal>, JournalEnd)| -> Box<dyn Cursor> {
            Box::new(TableCursor::new(journal.clone(), end.records, direction, start))
        };
        Merged::new(runs, self.journals().map(cursor).collect(), direction, start)
    }
}

/// Whether the value at `address` is, or has as a part, this record of the file at `position`.
pub fn points_at(
    address: &Address,
    position: u64,
    block: &Block<'_>,
    record: &RecordHead<'_>,
    place: Place,
) -> bool {
    let here = if record.value_offset > 0 {
        (address.offset..address.offset + address.stored).contains(&block.offset)
            && address.len > record.value_offset
    } else {
        address.offset == block.offset && address.slot == place.slot
    };
    here && address.position == position
}
