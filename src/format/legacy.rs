//! Format 1, which is read but never written. Each part comes out as its like in format 2.
//!
//! All the writes of a format 1 store belong to the epoch 0, and all its marks have the number 0.

use super::bytes::Reader;
use super::control::{JournalHeader, MAX_BLOCK_SIZE, Mark, SegmentHeader, Settings};
use super::filter::{KeyHash, mix};
use super::history::WriteId;
use super::manifest::{Contents, Manifest, SegmentMeta, State, Usage};
use super::names::{MAX_CODEC_NAME_LEN, SegmentName};
use super::node::Address;
use super::record::MAX_SEQ;
use super::{MAX_VALUE_LEN, Parsed, checksum, require, take_item, take_list};

pub const VERSION: u32 = 1;
pub const MARK_CONTENT_LEN: usize = 25;

pub fn segment_header(input: &mut Reader<'_>) -> Parsed<SegmentHeader> {
    let (store_id, segment_id, dictionary_id) = (input.u64()?, input.u64()?, input.u64()?);
    let flags = input.u8()?;
    require(flags < 16, "the header's flags are unknown")?;
    let settings = Settings {
        dictionary: flags & 1 != 0,
        auto_compact: flags & 2 != 0,
        codec: String::from_utf8_lossy(input.string(MAX_CODEC_NAME_LEN)?).into(),
        level: (flags & 4 != 0).then_some(input.signed()? as i32),
        block_size: (flags & 8 != 0).then_some(input.at_most(MAX_BLOCK_SIZE.into())? as u32),
        segment_size: input.varint()?,
    };
    Ok(SegmentHeader { store_id, segment_id, dictionary_id, settings })
}

pub fn journal_header(input: &mut Reader<'_>) -> Parsed<JournalHeader> {
    let (store_id, first_seq) = (input.u64()?, input.u64()?);
    Ok(JournalHeader { store_id, first_seq, epoch: 0, base: WriteId::default() })
}

/// A seal, which ended each segment but the last, is kept in the place of the digest.
fn new_mark(store_id: u64, segment_id: u64, seq: u64, sealed: bool) -> Mark {
    Mark {
        store_id,
        segment_id,
        write: WriteId { epoch: 0, seq },
        number: 0,
        others: sealed.into(),
    }
}

pub fn is_sealed(mark: &Mark) -> bool {
    mark.number == 0 && mark.others == 1
}

pub fn mark(content: &[u8]) -> Parsed<Mark> {
    let (store_id, segment_id, seq, sealed) = take_item(&mut Reader(content))?;
    require(seq <= MAX_SEQ, "the mark's numbers are out of range")?;
    Ok(new_mark(store_id, segment_id, seq, sealed))
}

pub fn key_hash(key: &[u8]) -> KeyHash {
    KeyHash(mix(checksum(0, key).into()))
}

/// The payload of a leaf's entry, which is empty for a tombstone.
pub fn address(payload: &[u8]) -> Parsed<Option<Address>> {
    let mut input = Reader(payload);
    if input.is_empty() {
        return Ok(None);
    }
    Ok(Some(Address {
        position: input.at_most(1 << 48)?,
        offset: input.at_most(1 << 56)?,
        slot: input.at_most(u32::MAX.into())? as u32,
        len: input.at_most(MAX_VALUE_LEN)?,
        stored: input.at_most(1 << 56)?,
        touch: None,
    }))
}

/// Parses what lies between the version and the checksum.
pub fn manifest(input: &mut Reader<'_>) -> Parsed<Manifest> {
    type Segment = (SegmentName, u64, Option<i32>, u64, u64, u64, bool, (Usage, u64, u64));
    let (store_id, settings, _when_to_count): (u64, Settings, [u64; 4]) = take_item(input)?;
    let mut state = State { counted: false, ..State::new(store_id, settings) };
    let mut segments = Vec::new();
    for (name, id, level, dictionary_id, len, seq, sealed, contents) in take_list::<Segment>(input)?
    {
        let (mark, (all, tombstone_bytes, empty_run)) =
            (new_mark(store_id, id, seq, sealed), contents);
        let contents = Contents { all, tombstone_bytes, empty_run, touch_bytes: 0 };
        state.history.push(mark.write);
        let unknown = SegmentMeta::new(name, store_id, id);
        segments.push(SegmentMeta { level, dictionary_id, len, mark, contents, ..unknown });
    }
    let manifest = Manifest { state, segments, runs: take_list(input)? };
    manifest.validate().map(|()| manifest)
}
