//! Files of blocks. Journals and segments are both such files, so they share one way to be written,
//! walked, indexed and read.

mod body;
mod encoding;
mod indexer;
mod packer;
mod reader;
pub mod sieve;
pub mod value;
mod walk;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use body::Body;
pub use encoding::{Dictionary, Encoding};
pub use indexer::Indexer;
pub use packer::{PART_LEN, Packer, parts};
pub use reader::BlockReader;
pub use walk::{Check, Event, Flaw, walk, walk_to_flaw};

use crate::disk::File;
use crate::error::{Error, Result};
use crate::format::Parsed;
use crate::format::block::{Block, CUT, Framing, Kind, MAX_ENVELOPE_LEN};

/// A journal or a segment, up to some length.
pub trait BlockFile: Send + Sync {
    fn path(&self) -> &Path;

    fn framing(&self) -> Framing;

    /// What the addresses of its values call this file.
    fn position(&self) -> u64;

    /// The open file, for reading in sequence.
    fn file(&self) -> Result<Arc<File>>;

    /// At least `len` bytes from `offset` on, or fewer where the file ends.
    fn bytes(&self, offset: u64, len: usize) -> Result<Cow<'_, [u8]>>;

    /// Whether each call of [`Self::bytes`] is a request to object storage.
    fn is_remote(&self) -> bool {
        false
    }

    /// How the bodies are compressed, if they are.
    fn encoding(&self) -> Result<Option<Cow<'_, Arc<Encoding>>>>;
}

impl dyn BlockFile + '_ {
    /// Turns a parser's fault into an error that names this file and `offset`.
    #[inline]
    pub fn or_corrupt<T>(&self, offset: u64, parsed: Parsed<T>) -> Result<T> {
        parsed.map_err(|reason| Error::corrupt(self.path(), offset, reason))
    }

    /// Reads the blocks in `range` in sequence.
    pub fn blocks(&self, range: Range<u64>) -> Result<BlockReader> {
        let mut reader = BlockReader::new(self.file()?, self.framing(), range.clone());
        reader.expect_up_to(range.end);
        Ok(reader)
    }

    /// Reads the directory of the block at `offset`, with a first read of about `likely_len` bytes.
    #[inline]
    pub fn directory(&self, offset: u64, likely_len: usize) -> Result<Block<'_>> {
        let framing = self.framing();
        let mut bytes = self.bytes(offset, likely_len.max(MAX_ENVELOPE_LEN))?;
        let (_, end) =
            self.or_corrupt(offset, framing.envelope.directory_bounds(offset, &bytes))?;
        if bytes.len() < end {
            bytes = self.bytes(offset, end)?;
        }
        let head = self.or_corrupt(offset, framing.parse(offset, &bytes))?;
        if head.kind == Kind::SpilledRecords && bytes.len() < head.len {
            bytes = self.bytes(offset, head.len)?;
        }
        Ok(Block { offset, head, bytes })
    }

    /// Reads the whole block at `offset`. Its body is checked when it is used.
    #[inline]
    pub fn block(&self, offset: u64, likely_len: usize) -> Result<Block<'_>> {
        let mut block = self.directory(offset, likely_len)?;
        if block.bytes.len() < block.head.len {
            block.bytes = self.bytes(offset, block.head.len)?;
        }
        if block.bytes.len() < block.head.len {
            return self.or_corrupt(offset, Err(CUT));
        }
        Ok(block)
    }
}
