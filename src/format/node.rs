//! The nodes and the footer of an index run, which is a static B-tree over front-coded keys.

use std::cmp::Ordering;
use std::ops::Range;

use bincode::{Decode, Encode};

use super::bytes::{Reader, put_key, put_varint, shared_len};
use super::leaf::Leaf;
use super::legacy;
use super::{MAX_KEY_LEN, Parsed, check, checksum, require, seed};

/// The longest node: a nearly full one and two keys of the greatest length fit.
const MAX_NODE_LEN: usize = 64 << 10;
const MAX_NODE_ENTRIES: usize = 512;
const MAX_HEIGHT: u64 = 64;

/// Where a value lies, and the last touch of it.
///
/// A touch alone has the position 0, and stands for whatever value older entries give its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The last position that the segment spans.
    pub position: u64,
    /// Where the value's first block starts.
    pub offset: u64,
    pub slot: u32,
    /// The value's length.
    pub len: u64,
    /// The value's share of its block, or the exact length of the blocks that it has to itself.
    pub stored: u64,
    pub touch: Option<Touch>,
}

/// Where a touch lies, and its share of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Touch {
    pub position: u64,
    pub offset: u64,
    pub slot: u32,
    pub stored: u32,
}

impl Address {
    pub fn of_touch(touch: Touch) -> Self {
        Self { touch: Some(touch), ..Self::default() }
    }

    #[inline]
    pub fn is_touch(&self) -> bool {
        self.position == 0
    }

    /// What a key's entry comes to, given the one before it. Only a touch asks for that.
    #[inline]
    pub fn over(self, older: Option<Self>) -> Option<Self> {
        if self.is_touch() { Some(Self { touch: self.touch, ..older? }) } else { Some(self) }
    }

    /// The position, offset and slot of the touch, or else of the value.
    pub fn newest_place(&self) -> (u64, u64, u32) {
        let own = (self.position, self.offset, self.slot);
        self.touch.map_or(own, |touch| (touch.position, touch.offset, touch.slot))
    }
}

/// A range of a run's file: a node or a filter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    #[inline]
    pub fn decode(payload: &[u8]) -> Parsed<Self> {
        let mut input = Reader(payload);
        Ok(Self { offset: input.at_most(1 << 56)?, len: input.at_most(1 << 32)? })
    }

    pub fn node_len(self) -> Parsed<usize> {
        require(self.len <= MAX_NODE_LEN as u64, "an index node is too long")
            .map(|()| self.len as usize)
    }
}

/// Builds one branch.
#[derive(Default)]
pub struct BranchWriter {
    pub bytes: Vec<u8>,
    pub count: usize,
    last_key: Vec<u8>,
}

impl BranchWriter {
    pub fn push(&mut self, last_key: &[u8], child: Extent) {
        put_key(&mut self.bytes, &mut self.last_key, last_key);
        let start = self.bytes.len();
        self.bytes.push(0);
        put_varint(&mut self.bytes, child.offset);
        put_varint(&mut self.bytes, child.len);
        self.bytes[start] = (self.bytes.len() - start - 1) as u8;
        self.count += 1;
    }

    /// Appends the branch's entries, and returns its last key.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Vec<u8> {
        out.append(&mut self.bytes);
        self.count = 0;
        std::mem::take(&mut self.last_key)
    }
}

/// Appends a node that will lie at `offset`, with the entries that `put_entries` appends.
pub fn put<T>(
    out: &mut Vec<u8>,
    run_id: u64,
    offset: u64,
    put_entries: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    let start = out.len();
    out.extend([0; 4]);
    let result = put_entries(out);
    let (sum, entries) = out[start..].split_at_mut(4);
    sum.copy_from_slice(&checksum(seed(run_id, offset), entries).to_le_bytes());
    result
}

/// Checks the node at `offset` and returns its entries.
#[inline]
pub fn entries(run_id: u64, offset: u64, node: &[u8]) -> Parsed<&[u8]> {
    let mut input = Reader(node);
    let stored = input.u32()?;
    check(stored, checksum(seed(run_id, offset), input.0), "an index node's checksum is wrong")?;
    Ok(input.0)
}

#[inline(always)]
fn take_entry<'a>(input: &mut Reader<'a>) -> Parsed<(usize, &'a [u8], &'a [u8])> {
    let shared = input.length(MAX_KEY_LEN)?;
    let suffix = input.string(MAX_KEY_LEN - shared)?;
    let payload_len = input.u8()?;
    Ok((shared, suffix, input.take(payload_len.into())?))
}

/// The payload of the first entry at or after `key`, and whether it is `key` itself.
#[inline]
pub(super) fn seek<'a>(entries: &'a [u8], key: &[u8]) -> Parsed<Option<(&'a [u8], bool)>> {
    let mut input = Reader(entries);
    // How much of `key` the entry before has. No key is rebuilt: an entry that shares more with the
    // one before is also smaller than `key`, and one that shares less is greater.
    let mut matched = 0;
    while !input.is_empty() {
        let (shared, suffix, payload) = take_entry(&mut input)?;
        if shared < matched {
            return Ok(Some((payload, false)));
        }
        if shared == matched {
            let common = shared_len(suffix, &key[matched..]);
            matched += common;
            match suffix.get(common).cmp(&key.get(matched)) {
                Ordering::Less => {}
                order => return Ok(Some((payload, order == Ordering::Equal))),
            }
        }
    }
    Ok(None)
}

/// The child of a branch that could have `key`.
#[inline]
pub fn child(entries: &[u8], key: &[u8]) -> Parsed<Option<Extent>> {
    seek(entries, key)?.map(|(payload, _)| Extent::decode(payload)).transpose()
}

/// The entry for `key` in a leaf. `Some(None)` is a tombstone.
#[inline]
pub fn find(entries: &[u8], leaves: Leaves, key: &[u8]) -> Parsed<Option<Option<Address>>> {
    match leaves {
        Leaves::Columns => Leaf::parse(entries)?.find(key),
        Leaves::Listed => {
            let found = seek(entries, key)?.filter(|&(_, exact)| exact);
            found.map(|(payload, _)| legacy::address(payload)).transpose()
        }
    }
}

/// A node with its keys spelled out, to be walked in either direction.
#[derive(Default)]
pub struct Node<T> {
    keys: Vec<u8>,
    entries: Vec<(Range<usize>, T)>,
}

impl Node<Extent> {
    pub fn load(&mut self, entries: &[u8]) -> Parsed<()> {
        self.load_listed(entries, Extent::decode)
    }
}

impl Node<Option<Address>> {
    pub fn load(&mut self, entries: &[u8], leaves: Leaves) -> Parsed<()> {
        if leaves == Leaves::Listed {
            return self.load_listed(entries, legacy::address);
        }
        let mut leaf = Leaf::parse(entries)?;
        self.clear(leaf.len())?;
        for row in 0..leaf.len() {
            let (shared, rest) = leaf.key(row)?;
            self.push(shared, rest, leaf.address(row)?)?;
        }
        Ok(())
    }
}

impl<T: Copy> Node<T> {
    fn load_listed(&mut self, entries: &[u8], decode: fn(&[u8]) -> Parsed<T>) -> Parsed<()> {
        let mut input = Reader(entries);
        self.clear(entries.len().div_ceil(12))?;
        while !input.is_empty() {
            let (shared, suffix, payload) = take_entry(&mut input)?;
            self.push(shared, [suffix, &[]], decode(payload)?)?;
        }
        Ok(())
    }

    fn clear(&mut self, likely_count: usize) -> Parsed<()> {
        self.keys.clear();
        self.entries.clear();
        self.keys.reserve(64 * likely_count.min(MAX_NODE_ENTRIES));
        self.entries.reserve(likely_count.min(MAX_NODE_ENTRIES));
        require(likely_count > 0, "an index node is empty")
    }

    #[inline]
    fn push(&mut self, shared: usize, [middle, tail]: [&[u8]; 2], payload: T) -> Parsed<()> {
        let previous = self.entries.last().map_or(0..0, |(key, _)| key.clone());
        let fits = shared <= previous.len() && shared + middle.len() + tail.len() <= MAX_KEY_LEN;
        require(fits && self.len() < MAX_NODE_ENTRIES, "an index node is malformed")?;
        self.keys.extend_from_within(previous.start..previous.start + shared);
        self.keys.extend_from_slice(middle);
        self.keys.extend_from_slice(tail);
        self.entries.push((previous.end..self.keys.len(), payload));
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn key(&self, index: usize) -> &[u8] {
        &self.keys[self.entries[index].0.clone()]
    }

    #[inline]
    pub fn payload(&self, index: usize) -> T {
        self.entries[index].1
    }

    /// The number of keys before `key`.
    pub fn rank(&self, key: &[u8]) -> usize {
        self.entries.partition_point(|(span, _)| &self.keys[span.clone()] < key)
    }
}

/// How the leaves of a run's key tree are laid out, which also tells its filters' hash.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaves {
    /// Like branches, as in format 1.
    Listed = 0,
    Columns = 1,
}

/// The root of a tree. A height of 1 means that it is a leaf, and 0 that the tree is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Root {
    pub extent: Extent,
    pub height: u64,
}

/// The end of a run.
#[derive(Clone, Copy, Debug)]
pub struct Footer {
    pub keys: Root,
    /// A tree from the last key of each filter to its extent.
    pub filters: Root,
    pub leaves: Leaves,
    pub count: u64,
    /// The checksum of every byte before the footer.
    pub file_checksum: u32,
}

impl Footer {
    pub const LEN: usize = 64;

    pub fn put(&self, run_id: u64, offset: u64, out: &mut Vec<u8>) {
        let start = out.len();
        for (Root { extent, height }, layout) in
            [(self.keys, self.leaves as u64), (self.filters, 0)]
        {
            let height = height | layout << 32;
            out.extend([extent.offset, extent.len, height].map(u64::to_le_bytes).concat());
        }
        out.extend(self.count.to_le_bytes());
        out.extend(self.file_checksum.to_le_bytes());
        out.extend(checksum(seed(run_id, offset), &out[start..]).to_le_bytes());
    }

    pub fn decode(run_id: u64, offset: u64, bytes: &[u8]) -> Parsed<Self> {
        let (covered, stored) = bytes.split_last_chunk().ok_or("the index file is cut short")?;
        let computed = checksum(seed(run_id, offset), covered);
        check(u32::from_le_bytes(*stored), computed, "the index footer's checksum is wrong")?;
        let mut input = Reader(covered);
        const MALFORMED: &str = "the index footer is malformed";
        let mut root = || {
            let extent = Extent { offset: input.u64()?, len: input.u64()? };
            let (height, layout) = (input.u32()?.into(), input.u32()?);
            require(height <= MAX_HEIGHT && extent.offset.max(extent.len) <= offset, MALFORMED)?;
            Parsed::Ok((Root { extent, height }, layout))
        };
        let ((keys, layout), (filters, _)) = (root()?, root()?);
        let leaves = *[Leaves::Listed, Leaves::Columns].get(layout as usize).ok_or(MALFORMED)?;
        let footer =
            Self { keys, filters, leaves, count: input.u64()?, file_checksum: input.u32()? };
        require(footer.count <= offset, MALFORMED).map(|()| footer)
    }
}
