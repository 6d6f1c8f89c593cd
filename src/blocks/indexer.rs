//! Derives index entries from blocks. Writing, replay and rebuilding all go through here.

use crate::format::block::{Block, Kind};
use crate::format::directory::Records;
use crate::format::manifest::{Contents, Usage};
use crate::format::node::{Address, Touch};
use crate::format::record::{Place, RecordHead};
use crate::format::{MAX_VALUE_LEN, Parsed, require};

const BROKEN: &str = "the parts of a value do not follow each other";

/// Follows the blocks of one file, in order.
#[derive(Default)]
pub struct Indexer {
    position: u64,
    pub contents: Contents,
    /// The value whose last part is still to come.
    unfinished: Option<(Vec<u8>, Address)>,
}

impl Indexer {
    pub fn new(position: u64, contents: Contents) -> Self {
        Self { position, contents, unfinished: None }
    }

    /// Where the value that is still unfinished starts.
    pub fn unfinished(&self) -> Option<u64> {
        self.unfinished.as_ref().map(|(_, address)| address.offset)
    }

    /// Forgets the unfinished value, and returns its key and where it starts.
    pub fn abandon(&mut self) -> Option<(Vec<u8>, u64)> {
        self.unfinished.take().map(|(key, address)| (key, address.offset))
    }

    /// Emits each record that `block` completes: its key, and its address unless it is a tombstone.
    pub fn visit(
        &mut self,
        block: &Block<'_>,
        emit: &mut impl FnMut(&[u8], Option<Address>),
    ) -> Parsed<()> {
        // Records share the block's length by their own, so that dead space can be summed by key.
        let mut records = Records::of(block)?;
        let weight = |record: &RecordHead<'_>, place: &Place| {
            (record.key.len() + if record.touch { record.metadata.len() } else { place.len } + 1)
                as u64
        };
        let mut total = 0;
        while let Some((record, place)) = records.read()? {
            total += weight(&record, &place);
        }
        require(total > 0 || self.unfinished.is_none(), BROKEN)?;
        // A spill is up to three more members.
        let members = if block.head.kind == Kind::SpilledRecords { 4 } else { 1 };
        self.contents.empty_run =
            if records.plain_len == 0 { self.contents.empty_run + members } else { 0 };
        records.rewind();
        while let Some((record, place)) = records.read()? {
            let stored = (block.head.len as u64 * weight(&record, &place) / total).max(1);
            let mut address = Address {
                position: self.position,
                offset: block.offset,
                slot: place.slot,
                len: place.len as u64,
                stored,
                touch: None,
            };
            if let Some((key, start)) = &self.unfinished {
                let follows = key == record.key && start.len == record.value_offset;
                require(follows && start.len + address.len <= MAX_VALUE_LEN, BROKEN)?;
                address = Address {
                    len: start.len + address.len,
                    stored: start.stored + stored,
                    ..*start
                };
            } else {
                require(record.value_offset == 0, BROKEN)?;
            }
            self.unfinished = record.more.then(|| (record.key.to_vec(), address));
            if record.tombstone {
                self.contents.tombstone_bytes += stored;
                emit(record.key, None);
            } else if record.touch {
                self.contents.touch_bytes += stored;
                let Address { position, offset, slot, .. } = address;
                emit(
                    record.key,
                    Some(Address::of_touch(Touch {
                        position,
                        offset,
                        slot,
                        stored: stored as u32,
                    })),
                );
            } else if !record.more {
                self.contents.all.add(Usage::of(&address));
                emit(record.key, Some(address));
            }
        }
        Ok(())
    }
}
