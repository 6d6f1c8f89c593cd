//! Reads values out of blocks.

use super::BlockFile;
use crate::error::{Error, Result};
use crate::format::block::{Block, Envelope, MAX_PLAIN_LEN, NEWLINE_MEMBER, PLAIN_GZIP_HEADER};
use crate::format::node::Address;
use crate::format::record::{Place, RecordHead, Records};
use crate::format::{Parsed, require};

const MALFORMED: &str = "the data does not decompress to its stated length";

/// What a directory says about one value, or about one part of it.
pub struct ValuePart<'a> {
    pub place: Place,
    pub more: bool,
    pub time_ms: i64,
    pub metadata: &'a [u8],
    plain_len: usize,
    alone: bool,
}

impl<'a> ValuePart<'a> {
    /// The part of `key`'s value that starts `value_offset` bytes in, which `block` must hold.
    #[inline]
    pub fn find(
        block: &'a Block<'_>,
        key: &[u8],
        address: &Address,
        value_offset: u64,
    ) -> Parsed<Self> {
        const MISMATCH: &str = "the block does not hold the record that the index names";
        let mut records = Records::of(block)?;
        let plain_len = records.plain_len;
        for _ in 0..address.slot {
            records.read()?.ok_or(MISMATCH)?;
        }
        let (record, place) = records.read()?.ok_or(MISMATCH)?;
        let end = value_offset + place.len as u64;
        let fits = if record.more { end < address.len } else { end == address.len };
        require(
            fits && record.key == key && !record.tombstone && record.value_offset == value_offset,
            MISMATCH,
        )?;
        let (more, time_ms) = (record.more, record.time_ms);
        Ok(Self {
            place,
            more,
            time_ms,
            metadata: records.metadata(),
            plain_len,
            alone: records.was_alone(),
        })
    }
}

/// How much to read at first for the block at `address`.
pub fn likely_len(address: &Address) -> usize {
    (address.stored as usize).clamp(4096, MAX_PLAIN_LEN)
}

/// The checked body and its inflated length, both without the member of a lone value's newline.
#[inline]
fn first_member<'a>(
    file: &dyn BlockFile,
    block: &'a Block<'_>,
    plain_len: usize,
    lone_newline: bool,
) -> Result<(&'a [u8], usize)> {
    let body = file.or_corrupt(block.offset, block.body())?;
    if file.framing().envelope == Envelope::Gzip && lone_newline {
        return Ok((
            file.or_corrupt(block.offset, body.strip_suffix(NEWLINE_MEMBER).ok_or(MALFORMED))?,
            plain_len - 1,
        ));
    }
    Ok((body, plain_len))
}

/// One part's data in a file that is not compressed.
pub fn uncompressed_part<'a>(
    file: &dyn BlockFile,
    block: &'a Block<'_>,
    part: &ValuePart<'_>,
) -> Result<&'a [u8]> {
    let range = part.place.start..part.place.end();
    file.or_corrupt(block.offset, block.body().and_then(|body| body.get(range).ok_or(MALFORMED)))
}

/// Appends one part's data to `out`, inflating no further than its end.
#[inline]
pub fn append_part(
    file: &dyn BlockFile,
    block: &Block<'_>,
    part: &ValuePart<'_>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let Some(encoding) = file.encoding()? else {
        return uncompressed_part(file, block, part).map(|data| out.extend_from_slice(data));
    };
    let (body, plain_len) =
        first_member(file, block, part.plain_len, part.alone && part.place.newline)?;
    let range = part.place.start..part.place.end();
    let sound = range.is_empty()
        || encoding.decompress(|decompressor, scratch| {
            let stream = without_trailer(encoding.envelope, body);
            if part.alone {
                let start = out.len();
                out.resize(start + plain_len, 0);
                decompressor.decompress(stream, &mut out[start..], range.end)?;
                out.truncate(start + range.end);
            } else {
                scratch.resize(scratch.len().max(plain_len), 0);
                decompressor.decompress(stream, &mut scratch[..plain_len], range.end)?;
                out.extend_from_slice(&scratch[range]);
            }
            Ok(())
        })?;
    file.or_corrupt(block.offset, require(sound, MALFORMED))
}

fn without_trailer(envelope: Envelope, body: &[u8]) -> &[u8] {
    if envelope == Envelope::Gzip { &body[..body.len().saturating_sub(8)] } else { body }
}

/// Inflates a block far enough for the data of all its records.
fn inflate<'a>(
    file: &dyn BlockFile,
    block: &'a Block<'_>,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    let mut records = file.or_corrupt(block.offset, Records::of(block))?;
    let newline =
        file.or_corrupt(block.offset, records.read())?.is_some_and(|(_, place)| place.newline);
    let (plain_len, alone) = (records.plain_len, records.was_alone());
    let Some(encoding) = file.encoding()? else {
        let body = file.or_corrupt(block.offset, block.body())?;
        return file
            .or_corrupt(block.offset, require(body.len() == plain_len, MALFORMED).map(|()| body));
    };
    let (body, len) = first_member(file, block, plain_len, alone && newline)?;
    buffer.resize(buffer.len().max(len), 0);
    let stream = without_trailer(encoding.envelope, body);
    let sound = len == 0
        || encoding.decompress(|decompressor, _| {
            decompressor.decompress(stream, &mut buffer[..len], len)
        })?;
    file.or_corrupt(block.offset, require(sound, MALFORMED).map(|()| &buffer[..len]))
}

/// Inflates a block once and shows each of its records, with its place and data, to `visit`.
pub fn for_each_record(
    file: &dyn BlockFile,
    block: &Block<'_>,
    buffer: &mut Vec<u8>,
    mut visit: impl FnMut(&RecordHead<'_>, Place, &[u8]) -> Result<()>,
) -> Result<()> {
    let plain = inflate(file, block, buffer)?;
    let mut records = file.or_corrupt(block.offset, Records::of(block))?;
    while let Some((record, place)) = file.or_corrupt(block.offset, records.read())? {
        visit(
            &record,
            place,
            file.or_corrupt(block.offset, plain.get(place.start..place.end()).ok_or(MALFORMED))?,
        )?;
    }
    Ok(())
}

/// Makes room for a value and the newline that may be inflated with it.
pub fn reserve(file: &dyn BlockFile, out: &mut Vec<u8>, len: u64) -> Result<()> {
    let reserved = usize::try_from(len + 1).is_ok_and(|len| out.try_reserve(len).is_ok());
    if reserved { Ok(()) } else { Err(Error::OutOfMemory { path: file.path().into(), len }) }
}

/// Shows `visit` each part of the value at `address`, with its block and where in the value it starts.
#[inline]
pub fn for_each_part(
    file: &dyn BlockFile,
    key: &[u8],
    address: &Address,
    mut visit: impl FnMut(&Block<'_>, &ValuePart<'_>, u64) -> Result<()>,
) -> Result<()> {
    let (mut offset, mut value_offset) = (address.offset, 0);
    loop {
        let block = file.block(offset, likely_len(address))?;
        let part = file.or_corrupt(offset, ValuePart::find(&block, key, address, value_offset))?;
        visit(&block, &part, value_offset)?;
        if !part.more {
            return Ok(());
        }
        (offset, value_offset) = (block.end(), value_offset + part.place.len as u64);
    }
}

/// Appends the whole value at `address` to `out`.
#[inline]
pub fn read(file: &dyn BlockFile, key: &[u8], address: &Address, out: &mut Vec<u8>) -> Result<()> {
    for_each_part(file, key, address, |block, part, value_offset| {
        reserve(file, out, address.len - value_offset)?;
        append_part(file, block, part, out)
    })
}

/// The value as a gzip member made of the stored bytes, if it has such a member to itself.
pub fn stored_gzip(file: &dyn BlockFile, key: &[u8], address: &Address) -> Result<Option<Vec<u8>>> {
    if file.framing().envelope != Envelope::Gzip {
        return Ok(None);
    }
    let block = file.block(address.offset, likely_len(address))?;
    let part = file.or_corrupt(address.offset, ValuePart::find(&block, key, address, 0))?;
    if !part.alone || part.more {
        return Ok(None);
    }
    Ok(Some(
        [PLAIN_GZIP_HEADER, first_member(file, &block, part.plain_len, part.place.newline)?.0]
            .concat(),
    ))
}
