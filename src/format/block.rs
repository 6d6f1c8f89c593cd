//! The block: an envelope that standard tools skip, a checked directory, and a body.

use std::borrow::Cow;

use super::bytes::{Reader, put_varint};
use super::{Parsed, check, checksum, require, seed};

/// The most bytes that a block's body inflates to.
pub const MAX_PLAIN_LEN: usize = 4 << 20;
/// The longest body: room for any codec's worst case.
pub const MAX_BODY_LEN: usize = 2 * MAX_PLAIN_LEN;
/// The longest directory in a gzip member. DuckDB refuses a longer extra field.
pub const MAX_GZIP_DIRECTORY_LEN: usize = 32_743;
/// The longest directory in a skippable frame, which may hold a dictionary.
const MAX_DIRECTORY_LEN: usize = 2 << 20;
/// Enough bytes to learn the length of any block's directory.
pub const MAX_ENVELOPE_LEN: usize = 17;

/// The header of a gzip member with no optional fields.
pub const PLAIN_GZIP_HEADER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\xff";
/// A whole gzip member that inflates to one newline.
pub const NEWLINE_MEMBER: &[u8] =
    b"\x1f\x8b\x08\0\0\0\0\0\0\xff\xe3\x02\0\x93\x06\xd7\x32\x01\0\0\0";
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff";
const SKIPPABLE_MAGIC: &[u8] = b"\x57\x2a\x4d\x18";
/// An empty zstd frame comes first in a file, as some readers refuse to start on a skippable one.
const ZSTD_FILE_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd\x20\0\x01\0\0\x57\x2a\x4d\x18";

/// What carries a block's directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Envelope {
    /// The extra field of a gzip member.
    Gzip,
    /// A skippable frame in a file that `zstd` reads.
    Zstd,
    /// The same frame in a file that claims no standard format.
    Private,
}

impl Envelope {
    pub fn of_codec(name: &str) -> Self {
        match name {
            "gzip" => Self::Gzip,
            "zstd" => Self::Zstd,
            _ => Self::Private,
        }
    }

    /// The bytes that open the block at `offset`.
    pub fn magic(self, offset: u64) -> &'static [u8] {
        match self {
            Self::Gzip => GZIP_MAGIC,
            Self::Zstd if offset == 0 => ZSTD_FILE_MAGIC,
            Self::Zstd | Self::Private => SKIPPABLE_MAGIC,
        }
    }

    /// The body of a block that inflates to nothing.
    pub fn empty_body(self) -> &'static [u8] {
        if self == Self::Gzip { b"\x03\0\0\0\0\0\0\0\0\0" } else { b"" }
    }

    /// Where the directory of the block at `offset` starts and ends, given the block's first bytes.
    #[inline]
    pub fn directory_bounds(self, offset: u64, bytes: &[u8]) -> Parsed<(usize, usize)> {
        let mut input = Reader(bytes);
        let magic = self.magic(offset);
        require(input.take(magic.len()).map_err(|_| CUT)? == magic, "no block starts here")?;
        let (len, limit) = if self == Self::Gzip {
            let [x0, x1, g, z, l0, l1] = input.array().map_err(|_| CUT)?;
            let len = usize::from(u16::from_le_bytes([l0, l1]));
            let extra_len = usize::from(u16::from_le_bytes([x0, x1]));
            require([g, z] == *b"GZ" && extra_len == len + 4, "the gzip extra field is wrong")?;
            (len, MAX_GZIP_DIRECTORY_LEN)
        } else {
            (input.u32().map_err(|_| CUT)? as usize, MAX_DIRECTORY_LEN)
        };
        require(len <= limit, "the directory is too long")?;
        let start = bytes.len() - input.0.len();
        Ok((start, start + len))
    }

    /// Appends a block to `out`. [`Framing::bind`] must follow once the block's place is known.
    pub fn put_block(
        self,
        out: &mut Vec<u8>,
        first: bool,
        kind: Kind,
        content: &[&[u8]],
        body: &[u8],
    ) {
        out.extend_from_slice(self.magic(u64::from(!first)));
        let lengths_at = out.len();
        out.extend_from_slice(if self == Self::Gzip { &[0; 6] } else { &[0; 4] });
        let start = out.len();
        out.extend([0; 4]);
        out.extend(checksum(0, body).to_le_bytes());
        put_varint(out, body.len() as u64);
        out.push(kind as u8);
        content.iter().for_each(|piece| out.extend_from_slice(piece));
        let len = out.len() - start;
        if self == Self::Gzip {
            out[lengths_at..start].copy_from_slice(gzip_extra_head(len).as_flattened());
        } else {
            out[lengths_at..start].copy_from_slice(&(len as u32).to_le_bytes());
        }
        out.extend_from_slice(body);
    }
}

/// What lies between a gzip member's magic and `len` bytes in its extra field.
pub fn gzip_extra_head(len: usize) -> [[u8; 2]; 3] {
    debug_assert!(len <= MAX_GZIP_DIRECTORY_LEN);
    [(len as u16 + 4).to_le_bytes(), *b"GZ", (len as u16).to_le_bytes()]
}

/// The fault of a block that ends early.
pub const CUT: &str = "the file ends inside a block, or before it";

/// What a block's directory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Records = 1,
    Header = 2,
    Dictionary = 3,
    Mark = 4,
    JournalHeader = 5,
    JournalRecords = 6,
    SyncNote = 7,
    PackedRecords = 8,
    SpilledRecords = 9,
}

/// The file that a block belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub envelope: Envelope,
    pub file_id: u64,
}

impl Framing {
    /// A file's first block states the file's identity, so it cannot depend on it.
    fn seed(self, offset: u64) -> u32 {
        if offset == 0 { 0 } else { seed(self.file_id, offset) }
    }

    /// Sets the directory checksum of the block that starts `bytes` and will lie at `offset`.
    #[inline]
    pub fn bind(self, offset: u64, bytes: &mut [u8]) -> Parsed<Block<'_>> {
        let (start, end) = self.envelope.directory_bounds(offset, bytes)?;
        let (stored, rest) =
            bytes.get_mut(start..end).and_then(|d| d.split_first_chunk_mut()).ok_or(CUT)?;
        *stored = checksum(self.seed(offset), rest).to_le_bytes();
        Ok(Block { offset, head: Head::parse(rest, end)?, bytes: Cow::Borrowed(bytes) })
    }

    /// Checks and parses the directory of the block that starts `bytes` and lies at `offset`.
    #[inline]
    pub fn parse(self, offset: u64, bytes: &[u8]) -> Parsed<Head> {
        let (start, end) = self.envelope.directory_bounds(offset, bytes)?;
        let mut directory = Reader(bytes.get(start..end).ok_or(CUT)?);
        let stored = directory.u32()?;
        check(
            stored,
            checksum(self.seed(offset), directory.0),
            "the directory's checksum is wrong",
        )?;
        Head::parse(directory.0, end)
    }

    /// A whole block with no data, to lie at `offset`.
    pub fn control_block(self, offset: u64, kind: Kind, content: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.envelope.put_block(
            &mut out,
            offset == 0,
            kind,
            &[content],
            self.envelope.empty_body(),
        );
        let bound = self.bind(offset, &mut out);
        debug_assert!(bound.is_ok());
        out
    }
}

/// The layout of a block whose directory is sound. Positions count from the block's start.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub kind: Kind,
    content_start: usize,
    body_start: usize,
    body_checksum: u32,
    pub len: usize,
}

impl Head {
    #[inline]
    fn parse(directory: &[u8], body_start: usize) -> Parsed<Self> {
        use Kind::*;
        let mut input = Reader(directory);
        let body_checksum = input.u32()?;
        let len = body_start + input.length(MAX_BODY_LEN)?;
        const KINDS: [Kind; 9] = [
            Records,
            Header,
            Dictionary,
            Mark,
            JournalHeader,
            JournalRecords,
            SyncNote,
            PackedRecords,
            SpilledRecords,
        ];
        let code = usize::from(input.u8()?);
        let kind = *KINDS.get(code.wrapping_sub(1)).ok_or("the block's kind is unknown")?;
        Ok(Self { kind, content_start: body_start - input.0.len(), body_start, body_checksum, len })
    }
}

/// A block whose directory is sound. Its body may be damaged or not read.
pub struct Block<'a> {
    pub offset: u64,
    pub head: Head,
    /// Starts at the block, holds at least its directory, and may run on past its end.
    pub bytes: Cow<'a, [u8]>,
}

impl Block<'_> {
    pub fn end(&self) -> u64 {
        self.offset + self.head.len as u64
    }

    /// The part of the directory that depends on the block's kind.
    pub fn content(&self) -> &[u8] {
        &self.bytes[self.head.content_start..self.head.body_start]
    }

    pub fn body_len(&self) -> usize {
        self.head.len - self.head.body_start
    }

    /// The body, checked.
    pub fn body(&self) -> Parsed<&[u8]> {
        let body = self.bytes.get(self.head.body_start..self.head.len).ok_or(CUT)?;
        check(self.head.body_checksum, checksum(0, body), "the data's checksum is wrong")?;
        Ok(body)
    }

    pub fn detach(&self) -> Block<'static> {
        let bytes = self.bytes.get(..self.head.len).unwrap_or(&self.bytes);
        Block { offset: self.offset, head: self.head, bytes: bytes.to_vec().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_sound_only_in_its_own_file_and_place() {
        for envelope in [Envelope::Gzip, Envelope::Zstd, Envelope::Private] {
            let framing = Framing { envelope, file_id: 7 };
            let bytes = framing.control_block(100, Kind::Mark, b"content");
            assert_eq!(framing.parse(100, &bytes).unwrap().len, bytes.len());
            assert!(framing.parse(101, &bytes).is_err());
            assert!(Framing { envelope, file_id: 8 }.parse(100, &bytes).is_err());
            assert!(framing.parse(100, &vec![0; bytes.len()]).is_err());
        }
    }
}
