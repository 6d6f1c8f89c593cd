//! The keys of one journal, in memory.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::{Bound, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use hashbrown::HashTable;

use super::{Gaps, Journal};
use crate::error::Result;
use crate::format::bytes::shared_len;
use crate::format::node::{Address, Touch};
use crate::index::{Cursor, Direction};
use crate::threads::lock;

/// A gap that was seen more records ago than this is not worth checking against them.
const MAX_GAP_AGE: usize = 4096;
/// The heap for each record, and for each key once it is put in order, apart from the keys' bytes.
const RECORD_BYTES: usize = 72;
const ORDERED_KEY_BYTES: usize = 56;

/// The hash table looks at both ends of a hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// How far a journal had got at some moment. It ends after a whole write.
#[derive(Clone, Copy, Debug, Default)]
pub struct JournalEnd {
    pub records: usize,
    pub len: u64,
    pub seq: u64,
}

/// The records of one journal in the order of their writes, with no allocation for each.
#[derive(Default)]
pub struct RecordList {
    position: u64,
    keys: Vec<u8>,
    records: Vec<Record>,
}

/// An [`Address`] without what all in a journal share, and where the record's key ends.
#[derive(Clone, Copy, Default)]
struct Record {
    key_end: usize,
    offset: u64,
    /// For a touch, the number of the last value or tombstone of its key plus one, or 0.
    len: u64,
    stored: u64,
    slot: u32,
    kind: Kind,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Tombstone,
    Value,
    Touch,
}

impl RecordList {
    #[inline]
    pub fn push(&mut self, key: &[u8], address: Option<Address>) {
        self.keys.extend_from_slice(key);
        let mut record = Record { key_end: self.keys.len(), ..Record::default() };
        if let Some(Address { touch: Some(Touch { position, offset, slot, stored }), .. }) = address
        {
            self.position = position;
            record = Record { offset, stored: stored.into(), slot, kind: Kind::Touch, ..record };
        } else if let Some(Address { position, offset, slot, len, stored, .. }) = address {
            self.position = position;
            record = Record { offset, len, stored, slot, kind: Kind::Value, ..record };
        }
        self.records.push(record);
    }

    #[inline]
    pub fn key(&self, number: u32) -> &[u8] {
        let end = |number: u32| self.records[number as usize].key_end;
        &self.keys[number.checked_sub(1).map_or(0, end)..end(number)]
    }

    /// What this record and those before it make of its key. `None` for a tombstone.
    #[inline]
    pub fn address(&self, number: u32) -> Option<Address> {
        let Record { offset, len, stored, slot, kind, .. } = self.records[number as usize];
        let position = self.position;
        match kind {
            Kind::Tombstone => None,
            Kind::Value => Some(Address { position, offset, slot, len, stored, touch: None }),
            Kind::Touch => {
                let touch =
                    Address::of_touch(Touch { position, offset, slot, stored: stored as u32 });
                len.checked_sub(1).map_or(Some(touch), |base| touch.over(self.address(base as u32)))
            }
        }
    }

    /// Lets the last record, if it is a touch, know the one of its key that it overrides.
    #[inline]
    fn link_touch(&mut self, overridden: u32) {
        if let [.., Record { kind: Kind::Touch, .. }] = self.records[..] {
            let (before, last) = (self.records[overridden as usize], self.records.len() - 1);
            self.records[last].len =
                if before.kind == Kind::Touch { before.len } else { u64::from(overridden) + 1 };
        }
    }

    #[inline]
    pub fn get(&self, number: u32) -> (&[u8], Option<Address>) {
        (self.key(number), self.address(number))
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
    newest: HashTable<(u32, u32)>,
    hasher: RandomState,
    /// Only cursors need this, so they bring it up to date, and puts do not pay for it.
    order: Mutex<Order>,
    order_bytes: AtomicUsize,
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
            order_bytes: 0.into(),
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
            let (hash, number) = (self.hash(key), self.records.len());
            let is_same = |known: &(u32, u32)| known.0 == hash && self.records.key(known.1) == key;
            let entry = self
                .newest
                .entry(spread(hash), is_same, |known| spread(known.0))
                .or_insert((hash, number));
            let previous = std::mem::replace(&mut entry.into_mut().1, number);
            self.overridden.push((previous != number).then_some(previous));
            self.records.push(key, address);
            if previous != number {
                self.records.link_touch(previous);
            }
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

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    /// About how much of the heap the table takes.
    pub fn memory_bytes(&self) -> usize {
        self.records.keys.len() + RECORD_BYTES * self.end.records + self.order_bytes.load(Relaxed)
    }

    /// The entry for `key` among the first `visible` records. `Some(None)` is a tombstone.
    #[inline]
    pub fn get(&self, key: &[u8], visible: usize) -> Option<Option<Address>> {
        let hash = self.hash(key);
        let is_same = |known: &(u32, u32)| known.0 == hash && self.records.key(known.1) == key;
        self.resolve(self.newest.find(spread(hash), is_same)?.1, visible)
    }

    fn resolve(&self, mut number: u32, visible: usize) -> Option<Option<Address>> {
        while number as usize >= visible {
            number = self.overridden[number as usize]?;
        }
        Some(self.records.address(number))
    }

    /// The number of each key's newest record, in the order of the keys.
    pub fn sorted(&self) -> Vec<u32> {
        let mut is_newest = vec![true; self.end.records];
        self.overridden.iter().flatten().for_each(|&number| is_newest[number as usize] = false);
        let newest = (0..self.records.len()).filter(|&number| is_newest[number as usize]);
        let key = |number| self.records.key(number);
        let shared = |len, number| shared_len(&key(0)[..len], key(number));
        let skipped = newest
            .clone()
            .fold(self.records.records.first().map_or(0, |first| first.key_end), shared);
        // Most comparisons then need not fetch the keys.
        let start = |number| {
            let (rest, mut start) = (&key(number)[skipped..], [0; 16]);
            start[..rest.len().min(16)].copy_from_slice(&rest[..rest.len().min(16)]);
            u128::from_be_bytes(start)
        };
        let mut keyed = Vec::from_iter(newest.map(|number| (start(number), number)));
        // This sort is the quickest for keys that were written nearly in order.
        keyed.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        keyed.into_iter().map(|(_, number)| number).collect()
    }

    fn order(&self) -> MutexGuard<'_, Order> {
        let mut order = lock(&self.order);
        for number in std::mem::replace(&mut order.records, self.records.len())..self.records.len()
        {
            let key = self.records.key(number);
            if order.newest.insert(key.into(), number).is_none() {
                self.order_bytes.fetch_add(key.len() + ORDERED_KEY_BYTES, Relaxed);
            }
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
        (self.from, self.address) = (Bound::Excluded(table.records.key(number).to_vec()), address);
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
