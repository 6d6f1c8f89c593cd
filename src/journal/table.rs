//! The keys of one journal, in memory.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::{Bound, Range};
use std::sync::{Arc, Mutex, MutexGuard};

use hashbrown::HashTable;

use super::{Gaps, Journal};
use crate::error::Result;
use crate::format::node::Address;
use crate::index::{Cursor, Direction};
use crate::threads::lock;

/// A gap that was seen more records ago than this is not worth checking against them.
const MAX_GAP_AGE: usize = 4096;

/// How far a journal had got at some moment. It ends after a whole write.
#[derive(Clone, Copy, Debug, Default)]
pub struct JournalEnd {
    pub records: usize,
    pub len: u64,
    pub seq: u64,
}

/// Records in the order of their writes, with no allocation for each.
#[derive(Default)]
pub struct RecordList {
    keys: Vec<u8>,
    /// Where each record's key lies, and its address unless it is a tombstone.
    records: Vec<(Range<usize>, Option<Address>)>,
}

impl RecordList {
    #[inline]
    pub fn push(&mut self, key: &[u8], address: Option<Address>) {
        self.records.push((self.keys.len()..self.keys.len() + key.len(), address));
        self.keys.extend_from_slice(key);
    }

    #[inline]
    pub fn get(&self, number: u32) -> (&[u8], Option<Address>) {
        let (key, address) = &self.records[number as usize];
        (&self.keys[key.clone()], *address)
    }

    fn len(&self) -> u32 {
        self.records.len() as u32
    }
}

/// Each key of the table's first `records`, with the number of its newest among them.
#[derive(Default)]
struct Order {
    newest: BTreeMap<Box<[u8]>, u32>,
    records: u32,
}

pub struct Table {
    pub records: RecordList,
    /// For each record, the number of the one that it overrides, for snapshots.
    overridden: Vec<Option<u32>>,
    /// The hash of each key, and the number of its newest record.
    newest: HashTable<(u64, u32)>,
    hasher: RandomState,
    /// Only cursors need this, so they bring it up to date, and puts do not pay for it.
    order: Mutex<Order>,
    pub end: JournalEnd,
    /// These hold for the whole store, as it is at `end`.
    pub gaps: Gaps,
}

impl Table {
    pub(super) fn new(first_seq: u64, gaps: Gaps) -> Self {
        Self {
            records: RecordList::default(),
            overridden: Vec::new(),
            newest: HashTable::new(),
            hasher: RandomState::new(),
            order: Mutex::default(),
            end: JournalEnd { seq: first_seq - 1, ..JournalEnd::default() },
            gaps,
        }
    }

    /// Moves in the records of a whole write that ends at `len`.
    pub(super) fn commit(&mut self, write: &mut RecordList, len: u64) {
        for (key, address) in (0..write.len()).map(|number| write.get(number)) {
            if address.is_some() {
                self.gaps.remove(key);
            }
            let (hash, number) = (self.hasher.hash_one(key), self.records.len());
            let is_same =
                |known: &(u64, u32)| known.0 == hash && self.records.get(known.1).0 == key;
            let entry = self.newest.entry(hash, is_same, |known| known.0).or_insert((hash, number));
            let previous = std::mem::replace(&mut entry.into_mut().1, number);
            self.overridden.push((previous != number).then_some(previous));
            self.records.push(key, address);
        }
        write.keys.clear();
        write.records.clear();
        self.end = JournalEnd { records: self.overridden.len(), len, seq: self.end.seq + 1 };
    }

    /// Adds a range in which no key had a value when the table had `seen` records.
    pub(super) fn add_gap(&mut self, keys: Range<Arc<[u8]>>, tombstones: u64, seen: usize) {
        if self.end.records - seen <= MAX_GAP_AGE {
            self.gaps.add(keys, tombstones);
            for number in seen as u32..self.records.len() {
                if let (key, Some(_)) = self.records.get(number) {
                    self.gaps.remove(key);
                }
            }
        }
    }

    /// About how much of the heap the table takes.
    pub fn memory_bytes(&self) -> usize {
        self.records.keys.len() + 128 * self.end.records
    }

    /// The entry for `key` among the first `visible` records. `Some(None)` is a tombstone.
    #[inline]
    pub fn get(&self, key: &[u8], visible: usize) -> Option<Option<Address>> {
        let hash = self.hasher.hash_one(key);
        let is_same = |known: &(u64, u32)| known.0 == hash && self.records.get(known.1).0 == key;
        self.resolve(self.newest.find(hash, is_same)?.1, visible)
    }

    fn resolve(&self, mut number: u32, visible: usize) -> Option<Option<Address>> {
        while number as usize >= visible {
            number = self.overridden[number as usize]?;
        }
        Some(self.records.get(number).1)
    }

    /// The number of each key's newest record, in the order of the keys.
    pub fn sorted(&self) -> Vec<u32> {
        let mut is_newest = vec![true; self.end.records];
        self.overridden.iter().flatten().for_each(|&number| is_newest[number as usize] = false);
        let newest = (0..self.records.len()).filter(|&number| is_newest[number as usize]);
        let mut keyed = Vec::from_iter(newest.map(|number| (self.records.get(number).0, number)));
        // This sort is the quickest for keys that were written nearly in order.
        keyed.sort_by_key(|&(key, _)| key);
        keyed.into_iter().map(|(_, number)| number).collect()
    }

    fn order(&self) -> MutexGuard<'_, Order> {
        let mut order = lock(&self.order);
        for number in std::mem::replace(&mut order.records, self.records.len())..self.records.len()
        {
            order.newest.insert(self.records.get(number).0.into(), number);
        }
        order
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
        let (order, from) = (table.order(), self.from.as_ref().map(Vec::as_slice));
        let visible = |(_, &number)| Some((number, table.resolve(number, self.visible)?));
        let next = match self.direction {
            Direction::Forward => {
                order.newest.range::<[u8], _>((from, Bound::Unbounded)).find_map(visible)
            }
            Direction::Backward => {
                order.newest.range::<[u8], _>((Bound::Unbounded, from)).rev().find_map(visible)
            }
        };
        let Some((number, address)) = next else { return Ok(false) };
        (self.from, self.address) =
            (Bound::Excluded(table.records.get(number).0.to_vec()), address);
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
