//! The leaves of an index run: keys that share their starts and ends, and addresses in columns.

use std::cmp::Ordering;

use super::bytes::{Reader, shared_len};
use super::columns::{self, Columns};
use super::node::{Address, Touch};
use super::{MAX_KEY_LEN, MAX_VALUE_LEN, Parsed};

const SHARED: usize = 0;
const MIDDLE: usize = 1;
const TAIL: usize = 2;
const IS_TOMBSTONE: usize = 3;
/// The first of the address's columns.
const ADDRESS: usize = 4;
const TOUCH: usize = ADDRESS + 5;
const COLUMNS: usize = TOUCH + 4;

/// A key that shares less than this with the tails' source becomes the next source.
const MIN_TAIL_LEN: usize = 3;

/// Builds one leaf.
#[derive(Default)]
pub struct LeafWriter {
    rows: Vec<[u64; COLUMNS]>,
    middles: Vec<u8>,
    /// Where in `middles` the last one without a tail lies.
    source: std::ops::Range<usize>,
    pub last_key: Vec<u8>,
}

impl LeafWriter {
    #[inline]
    pub fn push(&mut self, key: &[u8], address: Option<Address>) {
        let shared = shared_len(&self.last_key, key);
        let rest = &key[shared..];
        let ends = self.middles[self.source.clone()].iter().rev().zip(rest.iter().rev());
        let mut tail = ends.take_while(|(a, b)| a == b).count();
        if tail < MIN_TAIL_LEN {
            (tail, self.source) = (0, self.middles.len()..self.middles.len() + rest.len());
        }
        self.middles.extend_from_slice(&rest[..rest.len() - tail]);
        self.last_key.truncate(shared);
        self.last_key.extend_from_slice(rest);
        let mut row = [0; COLUMNS];
        let lengths = [shared, rest.len() - tail, tail, address.is_none().into()];
        row[..ADDRESS].copy_from_slice(&lengths.map(|len| len as u64));
        if let Some(Address { position, offset, slot, len, stored, touch }) = address {
            row[ADDRESS..TOUCH].copy_from_slice(&[position, offset, slot.into(), len, stored]);
            if let Some(Touch { position, offset, slot, stored }) = touch {
                row[TOUCH..].copy_from_slice(&[position, offset, slot.into(), stored.into()]);
            }
        }
        self.rows.push(row);
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// About how long the leaf is so far.
    pub fn len(&self) -> usize {
        self.middles.len() + 8 * self.rows.len()
    }

    /// Appends the leaf's entries, and returns its last key.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Vec<u8> {
        // Zeros would widen the columns.
        if let Some(&value) = self.rows.iter().find(|row| row[IS_TOMBSTONE] == 0) {
            for row in self.rows.iter_mut().filter(|row| row[IS_TOMBSTONE] != 0) {
                row[ADDRESS..].copy_from_slice(&value[ADDRESS..]);
            }
        }
        columns::put(out, &self.rows);
        out.append(&mut self.middles);
        self.rows.clear();
        self.source = 0..0;
        std::mem::take(&mut self.last_key)
    }
}

/// Reads a leaf's entries.
pub struct Leaf<'a> {
    columns: Columns<'a, COLUMNS>,
    middles: Reader<'a>,
    source: &'a [u8],
}

impl<'a> Leaf<'a> {
    #[inline]
    pub fn parse(entries: &'a [u8]) -> Parsed<Self> {
        let mut middles = Reader(entries);
        Ok(Self { columns: Columns::take(&mut middles)?, middles, source: &[] })
    }

    pub fn len(&self) -> usize {
        self.columns.rows
    }

    /// How much of the key before this one starts with, and the rest. Rows must be read in turn.
    #[inline(always)]
    pub fn key(&mut self, row: usize) -> Parsed<(usize, [&'a [u8]; 2])> {
        let shared = self.columns.length(row, SHARED, MAX_KEY_LEN)?;
        let middle = self.middles.take(self.columns.length(row, MIDDLE, MAX_KEY_LEN)?)?;
        let tail_len = self.columns.length(row, TAIL, self.source.len())?;
        let tail = &self.source[self.source.len() - tail_len..];
        self.source = if tail_len == 0 { middle } else { self.source };
        Ok((shared, [middle, tail]))
    }

    #[inline]
    pub fn address(&self, row: usize) -> Parsed<Option<Address>> {
        if self.columns.get(row, IS_TOMBSTONE) != 0 {
            return Ok(None);
        }
        let field = |at, limit| self.columns.at_most(row, ADDRESS + at, limit);
        Ok(Some(Address {
            position: field(0, 1 << 48)?,
            offset: field(1, 1 << 56)?,
            slot: field(2, u32::MAX.into())? as u32,
            len: field(3, MAX_VALUE_LEN)?,
            stored: field(4, 1 << 56)?,
            touch: match field(5, 1 << 48)? {
                0 => None,
                position => Some(Touch {
                    position,
                    offset: field(6, 1 << 56)?,
                    slot: field(7, u32::MAX.into())? as u32,
                    stored: field(8, u32::MAX.into())? as u32,
                }),
            },
        }))
    }

    /// The entry for `key`. As in [`seek`](super::node::seek), no key is rebuilt.
    #[inline]
    pub fn find(mut self, key: &[u8]) -> Parsed<Option<Option<Address>>> {
        let mut matched = 0;
        for row in 0..self.len() {
            let (shared, [middle, tail]) = self.key(row)?;
            if shared < matched {
                break;
            }
            if shared == matched {
                let mut common = shared_len(middle, &key[matched..]);
                if common == middle.len() {
                    common += shared_len(tail, &key[matched + common..]);
                }
                matched += common;
                let next = middle.get(common).or_else(|| tail.get(common - middle.len()));
                match next.cmp(&key.get(matched)) {
                    Ordering::Less => {}
                    Ordering::Equal => return self.address(row).map(Some),
                    Ordering::Greater => break,
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_leaf_finds_just_the_keys_that_it_has() {
        let mut random = fastrand::Rng::with_seed(0);
        // Few letters, so that keys share starts and ends, and begin each other.
        let mut key = || Vec::from_iter((0..random.u8(..9)).map(|_| random.u8(b'a'..=b'b')));
        for count in 1..200 {
            let address = |offset| Address {
                position: 1,
                offset,
                slot: 2,
                len: 3,
                stored: 4,
                touch: (offset % 2 == 0).then_some(Touch {
                    position: 5,
                    offset,
                    slot: 6,
                    stored: 7,
                }),
            };
            let entry = |number| (key(), (number % 3 > 0).then(|| address(number)));
            let entries = BTreeMap::from_iter((0..count).map(entry));
            let (mut writer, mut bytes) = (LeafWriter::default(), Vec::new());
            entries.iter().for_each(|(key, address)| writer.push(key, *address));
            writer.finish(&mut bytes);
            for key in (0..50).map(|_| key()).chain(entries.keys().cloned()) {
                let found = Leaf::parse(&bytes).unwrap().find(&key).unwrap();
                assert_eq!(found, entries.get(&key).copied());
            }
        }
    }
}
