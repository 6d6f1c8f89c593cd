//! What a directory says of a record, and the plain list that a journal's blocks have them in.

use std::ops::Range;

use super::bytes::{Reader, put_key, put_signed, put_string, put_varint};
use super::{Parsed, require};

pub mod flag {
    pub const TOMBSTONE: u8 = 1;
    pub const NEWLINE: u8 = 2;
    pub const MORE: u8 = 32;
    pub const TOUCH: u8 = 64;
    pub const KEEPS_METADATA: u8 = 128;
    /// These say which fields a listed record has.
    pub const TIME: u8 = 4;
    pub const METADATA: u8 = 8;
    pub const CONTINUED: u8 = 16;
}

fn flag_if(set: bool, flag: u8) -> u8 {
    if set { flag } else { 0 }
}

/// What a directory says of a value, one part of a long value, a tombstone or a touch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordHead<'a> {
    pub key: &'a [u8],
    pub tombstone: bool,
    /// It only gives the key's value another time, and other metadata unless it keeps that.
    pub touch: bool,
    pub keeps_metadata: bool,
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

    pub(super) fn flags(&self, newline: bool) -> u8 {
        flag_if(self.tombstone, flag::TOMBSTONE)
            | flag_if(newline, flag::NEWLINE)
            | flag_if(self.more, flag::MORE)
            | flag_if(self.touch, flag::TOUCH)
            | flag_if(self.keeps_metadata, flag::KEEPS_METADATA)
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

/// A piece of a body that inflates by itself, and what it inflates to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub body: Range<usize>,
    pub plain: Range<usize>,
}

/// All that a directory says of a record, but for its key and metadata.
#[derive(Clone, Debug, Default)]
pub struct Numbers {
    pub(super) flags: u8,
    pub time_ms: i64,
    pub value_offset: u64,
    pub place: Place,
    pub frame: Frame,
    /// It is the block's only record.
    pub alone: bool,
}

impl Numbers {
    #[inline]
    pub fn head<'a>(&self, key: &'a [u8], metadata: &'a [u8]) -> RecordHead<'a> {
        let (tombstone, more) = (self.is_tombstone(), self.has_more());
        let Self { time_ms, value_offset, .. } = *self;
        let (touch, keeps_metadata) = (self.is_touch(), self.flags & flag::KEEPS_METADATA != 0);
        RecordHead { key, tombstone, touch, keeps_metadata, time_ms, metadata, value_offset, more }
    }

    pub fn is_tombstone(&self) -> bool {
        self.flags & flag::TOMBSTONE != 0
    }

    pub fn is_touch(&self) -> bool {
        self.flags & flag::TOUCH != 0
    }

    pub fn has_more(&self) -> bool {
        self.flags & flag::MORE != 0
    }

    #[inline(always)]
    pub(super) fn validate(&self) -> Parsed<()> {
        let Place { start, len, newline, .. } = self.place;
        let is_known = match self.flags & (flag::TOMBSTONE | flag::TOUCH) {
            0 => self.flags & flag::KEEPS_METADATA == 0,
            flag::TOUCH => len == 0 && !newline,
            _ => self.flags == flag::TOMBSTONE && len == 0,
        };
        require(is_known, "a record's flags are unknown")?;
        let end = start.saturating_add(len + usize::from(newline));
        require(end <= self.frame.plain.end, "a record lies outside its block")?;
        let is_part = self.has_more() || self.value_offset > 0;
        require(self.alone && len > 0 || !is_part, "a part is empty or shares its block")
    }
}

/// Builds a list of records, each coded against the one before.
#[derive(Default)]
pub struct ListWriter {
    pub bytes: Vec<u8>,
    key: Vec<u8>,
    time_ms: i64,
}

impl ListWriter {
    pub fn push(&mut self, record: &RecordHead<'_>, len: usize) {
        let flags = record.flags(false)
            | flag_if(!record.tombstone && record.time_ms != self.time_ms, flag::TIME)
            | flag_if(!record.metadata.is_empty(), flag::METADATA)
            | flag_if(record.value_offset > 0, flag::CONTINUED);
        let out = &mut self.bytes;
        out.push(flags);
        put_key(out, &mut self.key, record.key);
        if !record.tombstone {
            put_varint(out, len as u64);
        }
        if flags & flag::TIME != 0 {
            put_signed(out, record.time_ms.wrapping_sub(self.time_ms));
            self.time_ms = record.time_ms;
        }
        if flags & flag::METADATA != 0 {
            put_string(out, record.metadata);
        }
        if flags & flag::CONTINUED != 0 {
            put_varint(out, record.value_offset);
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.key.clear();
        self.time_ms = 0;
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

    pub(super) fn take(input: &mut Reader<'_>) -> Parsed<Self> {
        let (seq, synced_seq, ordinal) =
            (input.at_most(MAX_SEQ)?, input.varint()?, input.varint()?);
        Ok(Self { seq, synced_seq, ordinal: ordinal >> 1, last: ordinal & 1 == 1 })
    }
}

/// The highest sequence number, which leaves room for arithmetic.
pub const MAX_SEQ: u64 = 1 << 62;
