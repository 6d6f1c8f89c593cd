//! The blocks that carry no records: a segment's header, and the marks that commit its contents.

use std::path::Path;

use bincode::{Decode, Encode};

use super::block::{Binding, Block, Kind};
use super::bytes::{Reader, put_signed, put_string, put_varint};
use super::record::MAX_SEQ;
use super::{Parsed, names, put_version, require, take_version};
use crate::error::{Error, Result};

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
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub store_id: u64,
    pub segment_id: u64,
    /// The identity of the dictionary in the next block, or 0.
    pub dictionary_id: u64,
    pub settings: Settings,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_version(&mut out);
        for id in [self.store_id, self.segment_id, self.dictionary_id] {
            out.extend(id.to_le_bytes());
        }
        let settings = &self.settings;
        let flags = [
            settings.dictionary,
            settings.auto_compact,
            settings.level.is_some(),
            settings.block_size.is_some(),
        ];
        out.push(flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag)));
        put_string(&mut out, settings.codec.as_bytes());
        put_signed(&mut out, settings.level.unwrap_or(0).into());
        put_varint(&mut out, settings.block_size.unwrap_or(0).into());
        put_varint(&mut out, settings.segment_size);
        out
    }

    pub fn decode(block: &Block<'_>, path: &Path) -> Result<Self> {
        let damaged = |reason| Error::corrupt(path, 0, reason);
        require(block.head.kind == Kind::Header, "the segment has no header").map_err(damaged)?;
        let mut input = Reader(block.content());
        take_version(&mut input, path)?;
        Self::take_fields(&mut input).map_err(damaged)
    }

    fn take_fields(input: &mut Reader<'_>) -> Parsed<Self> {
        let (store_id, segment_id, dictionary_id) = (input.u64()?, input.u64()?, input.u64()?);
        let flags = input.u8()?;
        let settings = Settings {
            dictionary: flags & 1 != 0,
            auto_compact: flags & 2 != 0,
            codec: String::from_utf8_lossy(input.string(names::MAX_CODEC_NAME_LEN)?).into(),
            level: (flags & 4 != 0).then_some(input.signed()? as i32),
            block_size: (flags & 8 != 0).then_some(input.at_most(MAX_BLOCK_SIZE.into())? as u32),
            segment_size: input.varint()?,
        };
        settings.validate()?;
        Ok(Self { store_id, segment_id, dictionary_id, settings })
    }
}

/// Says that the blocks before it are whole writes. Marks have one length, so the last one of a
/// segment can be found from the end, and it repeats the identities in case the header is lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub store_id: u64,
    pub segment_id: u64,
    /// The sequence number of the last write before the mark, in this segment or an earlier one.
    pub seq: u64,
    /// The segment ends here for good.
    pub seal: bool,
}

impl Mark {
    const CONTENT_LEN: usize = 25;

    pub fn block(&self, binding: Binding, offset: u64) -> Vec<u8> {
        let mut content = [self.store_id, self.segment_id, self.seq].map(u64::to_le_bytes).concat();
        content.push(self.seal.into());
        binding.control_block(offset, Kind::Mark, &content)
    }

    pub fn block_len(binding: Binding) -> u64 {
        binding.control_block(1, Kind::Mark, &[0; Self::CONTENT_LEN]).len() as u64
    }

    /// The mark that `block` is, if it is one.
    pub fn decode(block: &Block<'_>) -> Parsed<Option<Self>> {
        (block.head.kind == Kind::Mark).then(|| Self::take(block.content())).transpose()
    }

    /// Reads a mark's block whose file is not known, and checks it against what it says itself.
    pub fn decode_unbound(mut binding: Binding, offset: u64, bytes: &[u8]) -> Parsed<Self> {
        let tail_len = Self::CONTENT_LEN + binding.envelope.empty_body().len();
        let mark = Self::take(&bytes[bytes.len().saturating_sub(tail_len)..])?;
        binding.file_id = mark.segment_id;
        require(mark.block(binding, offset) == bytes, "no mark ends the segment").map(|()| mark)
    }

    fn take(content: &[u8]) -> Parsed<Self> {
        let mut input = Reader(content);
        let (store_id, segment_id, seq) = (input.u64()?, input.u64()?, input.u64()?);
        require(seq <= MAX_SEQ, "the mark's sequence number is out of range")?;
        Ok(Self { store_id, segment_id, seq, seal: input.u8()? == 1 })
    }
}
