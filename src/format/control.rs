//! The blocks that carry no records: the headers of segments and journals, and marks.

use bincode::{Decode, Encode};

use super::block::{Framing, Kind};
use super::bytes::Reader;
use super::history::WriteId;
use super::record::MAX_SEQ;
use super::{Parsed, names, put_item, put_version, require, take_item};

/// The largest block size that a store can be set to, in bytes.
pub const MAX_BLOCK_SIZE: u32 = 1 << 20;

/// What a store remembers of its options.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Settings {
    pub codec: String,
    pub level: Option<i32>,
    /// `None` leaves the choice to the store.
    pub block_size: Option<u32>,
    pub segment_size: u64,
    pub dictionary: bool,
    pub auto_compact: bool,
}

impl Settings {
    pub fn validate(&self) -> Parsed<()> {
        let sizes_fit =
            self.block_size.is_none_or(|size| size <= MAX_BLOCK_SIZE) && self.segment_size > 0;
        require(sizes_fit && names::is_codec_name(&self.codec), "the settings are out of range")
    }
}

/// The first block of a segment.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SegmentHeader {
    pub store_id: u64,
    pub segment_id: u64,
    /// The identity of the dictionary in the next block, or 0.
    pub dictionary_id: u64,
    pub settings: Settings,
}

/// The first block of a journal.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct JournalHeader {
    pub store_id: u64,
    pub first_seq: u64,
    /// The epoch of the journal's writes.
    pub epoch: u64,
    /// The last write before that epoch.
    pub base: WriteId,
}

impl JournalHeader {
    /// Whether the journal's epoch is that of `write`, or began right after it.
    pub fn continues(&self, write: WriteId) -> bool {
        self.epoch == write.epoch || self.base == write
    }
}

/// The content of a header's block.
pub fn encode_header(header: impl Encode) -> Vec<u8> {
    let mut out = Vec::new();
    put_version(&mut out);
    put_item(&mut out, header);
    out
}

/// Says that the blocks before it are whole writes, and which other segments went with them.
///
/// Marks have one length, so the last one of a segment can be found from the end. They repeat the
/// identities in case the header is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Mark {
    pub store_id: u64,
    pub segment_id: u64,
    /// The last write before the mark, in this segment or an earlier one.
    pub write: WriteId,
    /// Counts the store's marks from 1, in the order they were made. 0 in format 1.
    pub number: u64,
    /// The digest of all the store's other segments when the mark was made.
    pub others: u64,
}

impl Mark {
    pub const CONTENT_LEN: usize = 48;

    pub fn block(&self, framing: Framing, offset: u64) -> Vec<u8> {
        let mut content = Vec::new();
        put_item(&mut content, self);
        framing.control_block(offset, Kind::Mark, &content)
    }

    pub fn parse(content: &[u8]) -> Parsed<Self> {
        let mark: Self = take_item(&mut Reader(content))?;
        require(mark.is_in_range(), "the mark's numbers are out of range").map(|()| mark)
    }

    pub fn is_in_range(&self) -> bool {
        self.write.seq.max(self.number) <= MAX_SEQ
    }
}
