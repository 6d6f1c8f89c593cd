//! The keys of one journal, in memory.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::Journal;
use crate::error::Result;
use crate::format::node::Address;
use crate::index::{Cursor, Direction};

/// The records of one write, waiting to become visible together.
pub type Pending = Vec<(Box<[u8]>, Option<Address>)>;

/// Packers share out a journal in slices of about this length.
const SLICE_LEN: u64 = 512 << 10;

/// How far a journal had got at some moment. It ends after a whole write.
#[derive(Clone, Copy, Debug, Default)]
pub struct JournalEnd {
    pub records: usize,
    pub len: u64,
    pub seq: u64,
}

pub struct Table {
    /// The number of each key's newest record.
    newest: BTreeMap<Box<[u8]>, u32>,
    /// Every record in order, with the number of the one that it overrides, for snapshots.
    records: Vec<(Option<Address>, Option<u32>)>,
    key_bytes: usize,
    pub end: JournalEnd,
    /// Offsets of blocks where the journal may be cut into slices.
    pub cuts: Vec<u64>,
}

impl Table {
    pub(super) fn new(first_seq: u64) -> Self {
        let end = JournalEnd { seq: first_seq - 1, ..JournalEnd::default() };
        Self { newest: BTreeMap::new(), records: Vec::new(), key_bytes: 0, end, cuts: vec![0] }
    }

    /// Adds a whole write that ends at `len`, and the starts of its blocks.
    pub(super) fn commit(&mut self, pending: &mut Pending, block_offsets: &mut Vec<u64>, len: u64) {
        for (key, address) in pending.drain(..) {
            self.key_bytes += key.len();
            let overridden = self.newest.insert(key, self.records.len() as u32);
            self.records.push((address, overridden));
        }
        for offset in block_offsets.drain(..) {
            if self.cuts.last().is_some_and(|cut| offset - cut >= SLICE_LEN) {
                self.cuts.push(offset);
            }
        }
        self.end = JournalEnd { records: self.records.len(), len, seq: self.end.seq + 1 };
    }

    /// About how much of the heap the table takes.
    pub fn memory_bytes(&self) -> usize {
        self.key_bytes + 112 * self.records.len()
    }

    /// The entry for `key` among the first `visible` records. `Some(None)` is a tombstone.
    #[inline]
    pub fn get(&self, key: &[u8], visible: usize) -> Option<Option<Address>> {
        self.resolve(*self.newest.get(key)?, visible)
    }

    fn resolve(&self, mut number: u32, visible: usize) -> Option<Option<Address>> {
        while number as usize >= visible {
            number = self.records[number as usize].1?;
        }
        Some(self.records[number as usize].0)
    }

    /// The keys in `range`, in order, each with the number of its newest record.
    pub fn range<R: RangeBounds<[u8]>>(
        &self,
        range: R,
    ) -> impl DoubleEndedIterator<Item = (&[u8], u32)> {
        self.newest.range(range).map(|(key, &number)| (&**key, number))
    }
}

/// Walks a table that may still be growing, and holds no lock between steps.
pub struct TableCursor {
    journal: Arc<Journal>,
    visible: usize,
    direction: Direction,
    from: Bound<Vec<u8>>,
    address: Option<Address>,
}

impl TableCursor {
    pub fn new(
        journal: Arc<Journal>,
        visible: usize,
        direction: Direction,
        start: Bound<&[u8]>,
    ) -> Self {
        Self { journal, visible, direction, from: start.map(<[u8]>::to_vec), address: None }
    }
}

impl Cursor for TableCursor {
    fn advance(&mut self) -> Result<bool> {
        let table = self.journal.table();
        let from = self.from.as_ref().map(Vec::as_slice);
        let visible = |(key, number)| Some((key, table.resolve(number, self.visible)?));
        let next = match self.direction {
            Direction::Forward => table.range((from, Bound::Unbounded)).find_map(visible),
            Direction::Backward => table.range((Bound::Unbounded, from)).rev().find_map(visible),
        };
        let Some((key, address)) = next else { return Ok(false) };
        (self.from, self.address) = (Bound::Excluded(key.to_vec()), address);
        Ok(true)
    }

    fn key(&self) -> &[u8] {
        match &self.from {
            Bound::Included(key) | Bound::Excluded(key) => key,
            Bound::Unbounded => &[],
        }
    }

    fn address(&self) -> Option<Address> {
        self.address
    }
}
