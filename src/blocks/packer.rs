//! Groups records into blocks.

use std::mem::take;
use std::sync::Arc;

use super::Encoding;
use crate::error::Result;
use crate::format::block::{Block, Envelope, Kind, MAX_GZIP_DIRECTORY_LEN, NEWLINE_MEMBER};
use crate::format::bytes::put_varint;
use crate::format::packed::PackedWriter;
use crate::format::record::RecordHead;
use crate::format::spill;

/// A longer value is cut into parts of this length, each in a block of its own.
pub const PART_LEN: usize = 2 << 20;

/// Room for a record's numbers and for the directory's own fields.
const DIRECTORY_SLACK: usize = 128;
/// The most that a directory has before its content.
const HEAD_LEN: usize = 13;

/// How many bytes of short values share a block and are compressed together, without a dictionary.
const BLOCK_SIZE: usize = 8 << 10;
/// A dictionary supplies the context that neighbours otherwise do, so a get need inflate only this.
const FRAME_SIZE: usize = 1 << 10;
/// A get checks the whole block that its frame lies in, and sums up the records before it.
const FRAMED_BLOCK_SIZE: usize = 16 << 10;
const MAX_FRAMED_RECORDS: usize = 64;
/// A value of this share of a frame is worth one of its own.
const OWN_FRAME_SHARE: usize = 3;

/// Cuts a value into the records that store it.
pub fn parts<'a>(
    whole: RecordHead<'a>,
    value: &'a [u8],
    part_len: usize,
) -> impl Iterator<Item = (RecordHead<'a>, &'a [u8])> {
    (0..value.len().max(1)).step_by(part_len).map(move |start| {
        let end = value.len().min(start + part_len);
        let metadata = if start == 0 { whole.metadata } else { &[] };
        (
            RecordHead { metadata, value_offset: start as u64, more: end < value.len(), ..whole },
            &value[start..end],
        )
    })
}

/// Turns records into a run of a segment's blocks that are not yet bound to a place.
pub struct Packer {
    /// The finished blocks.
    pub blocks: Vec<u8>,
    encoding: Arc<Encoding>,
    pub block_size: usize,
    /// A frame ends at this length, or before and after a value of the second. `None` for one frame.
    frame_sizes: Option<(usize, usize)>,
    records: PackedWriter,
    /// The frames that are compressed, and the length that they inflate to.
    body: Vec<u8>,
    framed_len: usize,
    /// The open frame.
    plain: Vec<u8>,
    /// The length of the last record's data, and whether a newline was added to it.
    last: (usize, bool),
    /// The open block takes no more records.
    closed: bool,
    directory: Vec<u8>,
}

impl Packer {
    /// `size` is the store's setting for how many bytes are compressed together.
    pub fn new(encoding: Arc<Encoding>, size: Option<u32>) -> Self {
        let size = size.map(|size| size as usize);
        let (mut block_size, mut frame_sizes) = (size.unwrap_or(BLOCK_SIZE), None);
        if encoding.dictionary.is_some() && encoding.envelope != Envelope::Gzip {
            let default = (FRAME_SIZE, FRAME_SIZE / OWN_FRAME_SHARE);
            frame_sizes = Some(size.map_or(default, |size| (size, size)));
            block_size = block_size.max(FRAMED_BLOCK_SIZE);
        }
        Self {
            blocks: Vec::new(),
            encoding,
            block_size,
            frame_sizes,
            records: PackedWriter::default(),
            body: Vec::new(),
            framed_len: 0,
            plain: Vec::new(),
            last: (0, false),
            closed: false,
            directory: Vec::new(),
        }
    }

    pub fn push(&mut self, record: &RecordHead<'_>, data: &[u8]) -> Result<()> {
        let alone =
            record.is_part() || !record.tombstone && !record.touch && data.len() >= self.block_size;
        let overflows =
            self.records.most_len_with(record) + DIRECTORY_SLACK > MAX_GZIP_DIRECTORY_LEN;
        let plain_len = self.framed_len + self.plain.len();
        // Tombstones on their own cost no get anything, so they fill a directory to its limit.
        let is_crowded = self.records.count() >= MAX_FRAMED_RECORDS
            && self.frame_sizes.is_some_and(|(size, _)| self.plain.len() >= size);
        let full = (self.records.len() + plain_len >= self.block_size || is_crowded)
            && !(record.tombstone && plain_len == 0);
        if self.closed || alone || overflows || full {
            self.finish_block()?;
        } else if let Some((size, own)) = self.frame_sizes
            && !self.plain.is_empty()
            && (self.plain.len() >= size || self.last.0.max(data.len()) >= own)
        {
            let len = self.compress_frame(self.plain.len())?;
            self.records.end_frame(len);
        }
        let newline = !record.tombstone && !record.touch && !record.more && !data.ends_with(b"\n");
        self.records.push(record, data.len(), newline);
        self.plain.extend_from_slice(data);
        self.plain.extend(newline.then_some(b'\n'));
        (self.last, self.closed) = ((data.len(), newline), alone);
        Ok(())
    }

    /// Compresses the first `len` bytes of the open frame, ends it, and returns what they take.
    fn compress_frame(&mut self, len: usize) -> Result<usize> {
        let start = self.body.len();
        self.encoding.compress(&self.plain[..len], &mut self.body)?;
        self.framed_len += self.plain.len();
        self.plain.clear();
        Ok(self.body.len() - start)
    }

    /// Takes over a block that has this packer's encoding, without inflating it.
    pub fn copy(&mut self, block: &Block<'_>, body: &[u8]) -> Result<()> {
        self.finish_block()?;
        let (kind, content) = (block.head.kind, block.content());
        self.encoding.envelope.put_block(&mut self.blocks, false, kind, &[content], body);
        Ok(())
    }

    fn finish_block(&mut self) -> Result<()> {
        if self.records.count() == 0 {
            return Ok(());
        }
        let envelope = self.encoding.envelope;
        // A lone value's member holds the value only, so that it can be served as it is.
        let apart = envelope == Envelope::Gzip && self.records.count() == 1 && self.last.1;
        self.compress_frame(self.plain.len() - usize::from(apart))?;
        self.body.extend_from_slice(if apart { NEWLINE_MEMBER } else { &[] });
        self.directory.clear();
        let text_start = self.records.finish(take(&mut self.framed_len), &mut self.directory);
        let (mut kind, mut lead) = (Kind::PackedRecords, Vec::new());
        if envelope == Envelope::Gzip && self.directory.len() + HEAD_LEN > MAX_GZIP_DIRECTORY_LEN {
            let frame_len = self.body.len();
            spill::put(&mut self.body, &self.directory.split_off(text_start));
            put_varint(&mut lead, (self.body.len() - frame_len) as u64);
            kind = Kind::SpilledRecords;
        }
        envelope.put_block(&mut self.blocks, false, kind, &[&lead, &self.directory], &self.body);
        self.body.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.finish_block()?;
        Ok(self.blocks)
    }
}
