//! The nodes and the footer of an index run, which is a static B-tree over front-coded keys.

use std::cmp::Ordering;
use std::ops::Range;

use super::bytes::{Reader, put_key, put_varint, shared_len};
use super::{MAX_KEY_LEN, MAX_VALUE_LEN, Parsed, check, checksum, require, seed};

/// The longest node: a nearly full one and two keys of the greatest length fit.
const MAX_NODE_LEN: usize = 64 << 10;
const MAX_NODE_ENTRIES: usize = 512;
const MAX_HEIGHT: u64 = 64;

/// Where a value lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
}

impl Address {
    /// Appends a leaf entry's payload, which is empty for a tombstone.
    #[inline]
    pub fn put(address: Option<Self>, out: &mut Vec<u8>) {
        if let Some(Self { position, offset, slot, len, stored }) = address {
            for field in [position, offset, slot.into(), len, stored] {
                put_varint(out, field);
            }
        }
    }

    #[inline(always)]
    pub fn decode(payload: &[u8]) -> Parsed<Option<Self>> {
        let mut input = Reader(payload);
        if input.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            position: input.at_most(1 << 48)?,
            offset: input.at_most(1 << 56)?,
            slot: input.at_most(u32::MAX.into())? as u32,
            len: input.at_most(MAX_VALUE_LEN)?,
            stored: input.at_most(1 << 56)?,
        }))
    }
}

/// A range of a run's file: a node or a filter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    pub fn put(self, out: &mut Vec<u8>) {
        put_varint(out, self.offset);
        put_varint(out, self.len);
    }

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

/// Builds one node.
#[derive(Default)]
pub struct NodeWriter {
    bytes: Vec<u8>,
    pub count: usize,
    pub last_key: Vec<u8>,
}

impl NodeWriter {
    #[inline]
    pub fn push(&mut self, key: &[u8], payload: &[u8]) {
        put_key(&mut self.bytes, &mut self.last_key, key);
        self.bytes.push(payload.len() as u8);
        self.bytes.extend_from_slice(payload);
        self.count += 1;
    }

    /// A node takes at least two entries, or a tree of long keys would never reach a root.
    pub fn is_full(&self, target_len: usize) -> bool {
        self.count >= 2 && self.bytes.len() >= target_len
    }

    /// Appends the node, which will lie at `offset`, and returns its last key.
    pub fn finish(&mut self, run_id: u64, offset: u64, out: &mut Vec<u8>) -> Vec<u8> {
        out.extend(checksum(seed(run_id, offset), &self.bytes).to_le_bytes());
        out.append(&mut self.bytes);
        self.count = 0;
        std::mem::take(&mut self.last_key)
    }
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
pub fn seek<'a>(entries: &'a [u8], key: &[u8]) -> Parsed<Option<(&'a [u8], bool)>> {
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

/// A node with its keys spelled out, to be walked in either direction.
#[derive(Default)]
pub struct Node {
    bytes: Vec<u8>,
    /// Each entry's key; its payload follows, up to the second number.
    spans: Vec<(Range<usize>, usize)>,
}

impl Node {
    pub fn load(&mut self, entries: &[u8]) -> Parsed<()> {
        self.bytes.clear();
        self.spans.clear();
        self.bytes.reserve(2 * entries.len());
        self.spans.reserve(entries.len() / 8);
        let (mut input, mut previous) = (Reader(entries), 0..0);
        require(!input.is_empty(), "an index node is empty")?;
        while !input.is_empty() {
            let (shared, suffix, payload) = take_entry(&mut input)?;
            require(
                shared <= previous.len() && self.len() < MAX_NODE_ENTRIES,
                "an index node is malformed",
            )?;
            let start = self.bytes.len();
            self.bytes.extend_from_within(previous.start..previous.start + shared);
            self.bytes.extend_from_slice(suffix);
            previous = start..self.bytes.len();
            self.bytes.extend_from_slice(payload);
            self.spans.push((previous.clone(), self.bytes.len()));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn key(&self, index: usize) -> &[u8] {
        &self.bytes[self.spans[index].0.clone()]
    }

    #[inline]
    pub fn payload(&self, index: usize) -> &[u8] {
        let (key, end) = &self.spans[index];
        &self.bytes[key.end..*end]
    }

    /// The number of keys before `key`.
    pub fn rank(&self, key: &[u8]) -> usize {
        self.spans.partition_point(|(span, _)| &self.bytes[span.clone()] < key)
    }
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
    pub count: u64,
    /// The checksum of every byte before the footer.
    pub file_checksum: u32,
}

impl Footer {
    pub const LEN: usize = 64;

    pub fn put(&self, run_id: u64, offset: u64, out: &mut Vec<u8>) {
        let start = out.len();
        for Root { extent, height } in [self.keys, self.filters] {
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
        let mut root = || {
            let root = Root {
                extent: Extent { offset: input.u64()?, len: input.u64()? },
                height: input.u64()?,
            };
            require(
                root.height <= MAX_HEIGHT && root.extent.offset <= offset,
                "the index footer is malformed",
            )?;
            Parsed::Ok(root)
        };
        let footer = Self {
            keys: root()?,
            filters: root()?,
            count: input.u64()?,
            file_checksum: input.u32()?,
        };
        require(footer.count <= offset, "the index footer is malformed").map(|()| footer)
    }
}
