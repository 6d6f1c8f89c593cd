//! Reads values out of blocks.

use super::{BlockFile, Body, PART_LEN};
use crate::error::{Error, Result};
use crate::format::block::{Block, CUT, Envelope, MAX_PLAIN_LEN, PLAIN_GZIP_HEADER};
use crate::format::directory::Records;
use crate::format::node::{Address, Touch};
use crate::format::record::RecordHead;
use crate::format::{MAX_VALUE_LEN, Parsed, require};

const MISMATCH: &str = "the block does not hold the record that the index names";

/// What a touch gives a value.
#[derive(PartialEq)]
pub struct Label {
    pub time_ms: i64,
    /// `None` if the value keeps its own.
    pub metadata: Option<Vec<u8>>,
}

impl Label {
    pub fn read(file: &dyn BlockFile, key: &[u8], touch: &Touch) -> Result<Self> {
        let block = file.directory(touch.offset, 512)?;
        let read = || {
            let mut records = Records::of(&block)?;
            let is_it = records.seek(touch.slot)? && records.current.is_touch();
            require(is_it && records.may_have_key(key), MISMATCH)?;
            let RecordHead { time_ms, keeps_metadata, .. } = records.current.head(&[], &[]);
            let metadata = records.metadata()?;
            Ok(Self { time_ms, metadata: (!keeps_metadata).then(|| metadata.to_vec()) })
        };
        file.or_corrupt(touch.offset, read())
    }

    /// A value's record as if it had been written with this.
    pub fn on<'a>(&'a self, record: RecordHead<'a>) -> RecordHead<'a> {
        let metadata = self.metadata.as_deref().filter(|_| record.value_offset == 0);
        RecordHead {
            time_ms: self.time_ms,
            metadata: metadata.unwrap_or(record.metadata),
            ..record
        }
    }

    /// The record of the touch itself.
    pub fn record<'a>(&'a self, key: &'a [u8]) -> RecordHead<'a> {
        let keeps_metadata = self.metadata.is_none();
        self.on(RecordHead { key, touch: true, keeps_metadata, ..RecordHead::default() })
    }
}

/// Moves on to the part of `key`'s value that starts `value_offset` bytes in, which must be there.
#[inline]
pub fn seek(
    records: &mut Records<'_>,
    key: &[u8],
    address: &Address,
    value_offset: u64,
) -> Parsed<()> {
    require(records.seek(address.slot)?, MISMATCH)?;
    let record = &records.current;
    let end = value_offset + record.place.len as u64;
    let fits = if record.has_more() { end < address.len } else { end == address.len };
    let is_it = !record.is_tombstone() && !record.is_touch() && record.value_offset == value_offset;
    require(fits && is_it && records.may_have_key(key), MISMATCH)
}

/// The records of `block`, at that part.
#[inline]
pub fn find<'a>(
    file: &dyn BlockFile,
    block: &'a Block<'_>,
    key: &[u8],
    address: &Address,
    value_offset: u64,
) -> Result<Records<'a>> {
    let mut records = file.or_corrupt(block.offset, Records::of(block))?;
    file.or_corrupt(block.offset, seek(&mut records, key, address, value_offset))?;
    Ok(records)
}

/// How much to read at first for the block at `address`.
pub fn likely_len(address: &Address) -> usize {
    // A first record that takes more than its own length is most likely alone, and not compressed.
    let is_whole = address.slot == 0 && address.stored > address.len;
    (address.stored as usize).clamp(if is_whole { 0 } else { 4096 }, MAX_PLAIN_LEN)
}

/// Shows `visit` those of a block's records whose slots are `wanted`, each with its data.
pub fn for_each_record(
    file: &dyn BlockFile,
    block: &Block<'_>,
    records: &mut Records<'_>,
    buffer: &mut Vec<u8>,
    wanted: impl IntoIterator<Item = u32>,
    mut visit: impl FnMut(&RecordHead<'_>, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut body = Body::new(file, block, buffer)?;
    records.rewind();
    for slot in wanted {
        if !file.or_corrupt(block.offset, records.seek(slot))? {
            break;
        }
        let data = body.data(&records.current)?;
        visit(&file.or_corrupt(block.offset, records.head())?, data)?;
    }
    Ok(())
}

/// Makes room for a value and the newline that may be inflated with it.
pub fn reserve(file: &dyn BlockFile, out: &mut Vec<u8>, len: u64) -> Result<()> {
    let reserved = usize::try_from(len + 1).is_ok_and(|len| out.try_reserve(len).is_ok());
    if reserved { Ok(()) } else { Err(Error::OutOfMemory { path: file.path().into(), len }) }
}

/// Shows `visit` each part of the value at `address`, with its block.
#[inline]
pub fn for_each_part(
    file: &dyn BlockFile,
    key: &[u8],
    address: &Address,
    mut visit: impl FnMut(&mut Body<'_>, &mut Records<'_>) -> Result<()>,
) -> Result<()> {
    let (mut offset, mut value_offset, mut buffer) = (address.offset, 0, Vec::new());
    let is_streamed = address.len > PART_LEN as u64 && file.is_remote();
    let mut parts =
        is_streamed.then(|| file.blocks(offset..offset + address.stored)).transpose()?;
    loop {
        let block = match &mut parts {
            Some(parts) => file.or_corrupt(offset, parts.read()?.ok_or(CUT))?,
            None => file.block(offset, likely_len(address))?,
        };
        let mut records = find(file, &block, key, address, value_offset)?;
        visit(&mut Body::new(file, &block, &mut buffer)?, &mut records)?;
        if !records.current.has_more() {
            return Ok(());
        }
        (offset, value_offset) = (block.end(), value_offset + records.current.place.len as u64);
    }
}

/// The address of a value in parts, given one that has the lengths of its first.
pub fn measure(file: &dyn BlockFile, mut address: Address) -> Result<Address> {
    loop {
        let block = file.directory(address.offset + address.stored, 512)?;
        let mut records = file.or_corrupt(block.offset, Records::of(&block))?;
        let goes_on = file.or_corrupt(block.offset, records.advance())?
            && records.current.value_offset == address.len
            && address.len < MAX_VALUE_LEN;
        file.or_corrupt(block.offset, require(goes_on, "a value lacks a part"))?;
        address.len += records.current.place.len as u64;
        address.stored += block.head.len as u64;
        if !records.current.has_more() {
            return Ok(address);
        }
    }
}

/// Appends the whole value at `address` to `out`.
#[inline]
pub fn read(file: &dyn BlockFile, key: &[u8], address: &Address, out: &mut Vec<u8>) -> Result<()> {
    for_each_part(file, key, address, |body, part| {
        reserve(file, out, address.len - part.current.value_offset)?;
        body.append(&part.current, out)
    })
}

/// The value as a gzip member made of the stored bytes, if it has such a member to itself.
pub fn stored_gzip(file: &dyn BlockFile, key: &[u8], address: &Address) -> Result<Option<Vec<u8>>> {
    if file.framing().envelope != Envelope::Gzip {
        return Ok(None);
    }
    let block = file.block(address.offset, likely_len(address))?;
    let part = find(file, &block, key, address, 0)?.current;
    if !part.alone || part.has_more() {
        return Ok(None);
    }
    let mut buffer = Vec::new();
    let (member, _) = Body::new(file, &block, &mut buffer)?.frame(&part)?;
    Ok(Some([PLAIN_GZIP_HEADER, member].concat()))
}
