//! The list of records in a block's directory.

use super::block::{Block, Kind, MAX_PLAIN_LEN};
use super::bytes::{Reader, put_key, put_signed, put_string, put_varint};
use super::{MAX_KEY_LEN, MAX_METADATA_LEN, MAX_VALUE_LEN, Parsed, require};

const TOMBSTONE: u8 = 1;
const NEWLINE: u8 = 2;
const TIME: u8 = 4;
const METADATA: u8 = 8;
const CONTINUED: u8 = 16;
const MORE: u8 = 32;

/// What a directory says of a value, one part of a long value, or a tombstone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordHead<'a> {
    pub key: &'a [u8],
    pub tombstone: bool,
    /// Milliseconds since 1970.
    pub time_ms: i64,
    pub metadata: &'a [u8],
    /// Where in the value this part starts.
    pub value_offset: u64,
    /// The value goes on in the next block.
    pub more: bool,
}

impl RecordHead<'_> {
    pub fn is_part(&self) -> bool {
        self.more || self.value_offset > 0
    }
}

/// Where a record lies in its block.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// The number of records before it.
    pub slot: u32,
    /// Where its data starts in the inflated body.
    pub start: usize,
    pub len: usize,
    /// A newline that is not part of the value follows the data.
    pub newline: bool,
}

impl Place {
    pub fn end(&self) -> usize {
        self.start + self.len
    }
}

/// Builds a list of records, each coded against the one before.
#[derive(Default)]
pub struct RecordsWriter {
    pub bytes: Vec<u8>,
    pub count: usize,
    key: Vec<u8>,
    time_ms: i64,
}

impl RecordsWriter {
    pub fn push(&mut self, record: &RecordHead<'_>, len: usize, newline: bool) {
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags = flag(record.tombstone, TOMBSTONE)
            | flag(newline, NEWLINE)
            | flag(!record.tombstone && record.time_ms != self.time_ms, TIME)
            | flag(!record.metadata.is_empty(), METADATA)
            | flag(record.value_offset > 0, CONTINUED)
            | flag(record.more, MORE);
        let out = &mut self.bytes;
        out.push(flags);
        put_key(out, &mut self.key, record.key);
        if !record.tombstone {
            put_varint(out, len as u64);
        }
        if flags & TIME != 0 {
            put_signed(out, record.time_ms.wrapping_sub(self.time_ms));
            self.time_ms = record.time_ms;
        }
        if flags & METADATA != 0 {
            put_string(out, record.metadata);
        }
        if flags & CONTINUED != 0 {
            put_varint(out, record.value_offset);
        }
        self.count += 1;
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.key.clear();
        (self.count, self.time_ms) = (0, 0);
    }
}

/// What a journal block says about the write that it belongs to.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteHeader {
    /// The write's sequence number.
    pub seq: u64,
    /// Every write up to this one was on the disk before this block was written.
    pub synced_seq: u64,
    /// The number of earlier blocks in the same write.
    pub ordinal: u64,
    /// This block completes the write.
    pub last: bool,
}

impl WriteHeader {
    pub fn put(&self, out: &mut Vec<u8>) {
        put_varint(out, self.seq);
        put_varint(out, self.synced_seq);
        put_varint(out, self.ordinal << 1 | u64::from(self.last));
    }

    fn take(input: &mut Reader<'_>) -> Parsed<Self> {
        let (seq, synced_seq, ordinal) =
            (input.at_most(MAX_SEQ)?, input.varint()?, input.varint()?);
        Ok(Self { seq, synced_seq, ordinal: ordinal >> 1, last: ordinal & 1 == 1 })
    }
}

/// The highest sequence number, which leaves room for arithmetic.
pub const MAX_SEQ: u64 = 1 << 62;

/// Reads the records of a block. A block of any other kind has none.
pub struct Records<'a> {
    pub write_header: WriteHeader,
    /// The length of the inflated body.
    pub plain_len: usize,
    all: Reader<'a>,
    input: Reader<'a>,
    key: Vec<u8>,
    metadata: &'a [u8],
    time_ms: i64,
    slot: u32,
    start: usize,
}

impl<'a> Records<'a> {
    #[inline]
    pub fn of(block: &'a Block<'_>) -> Parsed<Self> {
        let mut input = Reader(block.content());
        let (write_header, plain_len) = match block.head.kind {
            Kind::Records => (WriteHeader::default(), input.length(MAX_PLAIN_LEN)?),
            Kind::JournalRecords => (WriteHeader::take(&mut input)?, input.length(MAX_PLAIN_LEN)?),
            Kind::SyncNote => {
                let synced_seq = std::mem::replace(&mut input, Reader(&[])).u64()?;
                (WriteHeader { synced_seq, ..WriteHeader::default() }, 0)
            }
            _ => {
                input = Reader(&[]);
                (WriteHeader::default(), 0)
            }
        };
        Ok(Self {
            write_header,
            plain_len,
            all: input,
            input,
            key: Vec::with_capacity(128),
            metadata: &[],
            time_ms: 0,
            slot: 0,
            start: 0,
        })
    }

    pub fn rewind(&mut self) {
        self.key.clear();
        (self.input, self.time_ms, self.slot, self.start) = (self.all, 0, 0, 0);
    }

    /// The metadata of the record just read, borrowed from the block.
    pub fn metadata(&self) -> &'a [u8] {
        self.metadata
    }

    /// Whether the record just read was the block's only one.
    pub fn was_alone(&self) -> bool {
        self.slot == 1 && self.input.is_empty()
    }

    #[inline(always)]
    pub fn read(&mut self) -> Parsed<Option<(RecordHead<'_>, Place)>> {
        let input = &mut self.input;
        if input.is_empty() {
            return Ok(None);
        }
        let flags = input.u8()?;
        let tombstone = flags == TOMBSTONE;
        require(tombstone || flags & TOMBSTONE == 0 && flags < 64, "a record's flags are unknown")?;
        let shared = input.length(self.key.len())?;
        self.key.truncate(shared);
        self.key.extend_from_slice(input.string(MAX_KEY_LEN - shared)?);
        let len = if tombstone { 0 } else { input.length(MAX_PLAIN_LEN)? };
        if flags & TIME != 0 {
            self.time_ms = self.time_ms.wrapping_add(input.signed()?);
        }
        self.metadata = if flags & METADATA != 0 { input.string(MAX_METADATA_LEN)? } else { &[] };
        let record = RecordHead {
            key: &self.key,
            tombstone,
            time_ms: self.time_ms,
            metadata: self.metadata,
            value_offset: if flags & CONTINUED != 0 { input.at_most(MAX_VALUE_LEN)? } else { 0 },
            more: flags & MORE != 0,
        };
        let place =
            Place { slot: self.slot, start: self.start, len, newline: flags & NEWLINE != 0 };
        self.slot += 1;
        self.start = place.end() + usize::from(place.newline);
        require(self.start <= self.plain_len, "a record lies outside its block")?;
        let lone = place.slot == 0 && input.is_empty() && len > 0;
        require(lone || !record.is_part(), "a part is empty or shares its block")?;
        Ok(Some((record, place)))
    }
}
