//! Groups records into blocks.

use std::sync::Arc;

use super::Encoding;
use crate::error::Result;
use crate::format::block::{Block, Envelope, Kind, MAX_GZIP_DIRECTORY_LEN, NEWLINE_MEMBER};
use crate::format::bytes::put_varint;
use crate::format::record::{RecordHead, RecordsWriter, WriteHeader};

/// A longer value is cut into parts of this length, each in a block of its own.
pub const PART_LEN: usize = 2 << 20;

/// Room for a record's numbers and for the directory's own fields.
const DIRECTORY_SLACK: usize = 96;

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

/// Turns records into a run of blocks that are not yet bound to a place.
#[derive(Default)]
pub struct Packer {
    /// `None` for a journal, whose blocks are not compressed and get no newlines.
    encoding: Option<Arc<Encoding>>,
    /// What the next journal block says about its write.
    pub write_header: WriteHeader,
    /// The finished blocks.
    pub blocks: Vec<u8>,
    block_size: usize,
    records: RecordsWriter,
    plain: Vec<u8>,
    /// The open block takes no more records.
    closed: bool,
    added_newline: bool,
    lead: Vec<u8>,
    body: Vec<u8>,
}

impl Packer {
    pub fn for_segment(encoding: Arc<Encoding>, block_size: usize) -> Self {
        Self { encoding: Some(encoding), block_size, ..Self::default() }
    }

    pub fn for_journal() -> Self {
        // Short, since records are read back one at a time, in the order of their keys.
        Self { block_size: 2 << 10, ..Self::default() }
    }

    pub fn push(&mut self, record: &RecordHead<'_>, data: &[u8]) -> Result<()> {
        let alone = record.is_part() || !record.tombstone && data.len() >= self.block_size;
        let listed = self.records.bytes.len();
        let overflows = listed + record.key.len() + record.metadata.len() + DIRECTORY_SLACK
            > MAX_GZIP_DIRECTORY_LEN;
        // Tombstones on their own cost no get anything, so they fill a directory to its limit.
        let full = listed + self.plain.len() >= self.block_size
            && !(record.tombstone && self.plain.is_empty());
        if self.closed || alone || overflows || full {
            self.finish_block()?;
        }
        self.added_newline =
            self.encoding.is_some() && !record.tombstone && !record.more && !data.ends_with(b"\n");
        self.records.push(record, data.len(), self.added_newline);
        self.plain.extend_from_slice(data);
        if self.added_newline {
            self.plain.push(b'\n');
        }
        self.closed = alone;
        Ok(())
    }

    /// Takes over a block that has this packer's encoding, without inflating it.
    pub fn copy(&mut self, block: &Block<'_>, body: &[u8], envelope: Envelope) -> Result<()> {
        self.finish_block()?;
        envelope.put_block(&mut self.blocks, false, Kind::Records, &[block.content()], body);
        Ok(())
    }

    pub fn finish_block(&mut self) -> Result<()> {
        if self.records.count == 0 {
            return Ok(());
        }
        self.lead.clear();
        let (envelope, kind, body) = if let Some(encoding) = &self.encoding {
            // A lone value's member holds the value only, so that it can be served as it is.
            let apart = encoding.envelope == Envelope::Gzip
                && self.records.count == 1
                && self.added_newline;
            self.body.clear();
            encoding
                .compress(&self.plain[..self.plain.len() - usize::from(apart)], &mut self.body)?;
            self.body.extend_from_slice(if apart { NEWLINE_MEMBER } else { &[] });
            (encoding.envelope, Kind::Records, &self.body)
        } else {
            self.write_header.put(&mut self.lead);
            self.write_header.ordinal += 1;
            (Envelope::Private, Kind::JournalRecords, &self.plain)
        };
        put_varint(&mut self.lead, self.plain.len() as u64);
        envelope.put_block(&mut self.blocks, false, kind, &[&self.lead, &self.records.bytes], body);
        self.records.clear();
        self.plain.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.finish_block()?;
        Ok(self.blocks)
    }
}
