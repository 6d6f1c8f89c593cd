//! Reads a file's blocks in sequence, without a map, so that the system reads ahead.

use std::ops::Range;
use std::sync::Arc;

use crate::disk::{File, Stream, Way};
use crate::error::{Error, Result, ResultExt};
use crate::format::block::{Block, CUT, Envelope, Framing, Head, MAX_ENVELOPE_LEN};

const HEADER_ROOM: u64 = 4096;
const READ_LEN: u64 = 256 << 10;
/// This much is read at a time beyond the blocks that are expected. It covers most blocks.
const SHORT_READ_LEN: u64 = 32 << 10;

pub struct BlockReader {
    file: Arc<File>,
    framing: Framing,
    /// Where the next block starts.
    pub offset: u64,
    end: u64,
    /// No block is expected to be wanted that starts later.
    pub expected_end: u64,
    stream: Option<Stream>,
    /// The first `filled` bytes are those of the file from `buffer_offset` on.
    buffer: Vec<u8>,
    buffer_offset: u64,
    filled: usize,
}

impl BlockReader {
    pub fn new(file: Arc<File>, framing: Framing, range: Range<u64>) -> Self {
        Self {
            file,
            framing,
            offset: range.start,
            end: range.end,
            expected_end: range.end,
            stream: None,
            buffer: Vec::new(),
            buffer_offset: range.start,
            filled: 0,
        }
    }

    /// Says that the blocks from here to the one at `offset` will all be read, and perhaps no others.
    pub fn expect_up_to(&mut self, offset: u64) {
        self.expected_end = offset;
        self.stream = self.file.stream(offset.saturating_add(2 * SHORT_READ_LEN).min(self.end));
    }

    /// Reads a file's header, whose checksums do not depend on the identity that it states.
    pub fn for_header(file: &Arc<File>, envelope: Envelope) -> Self {
        Self::new(file.clone(), Framing { envelope, file_id: 0 }, 0..HEADER_ROOM)
    }

    /// The next block, whole, with its body not yet checked. After an error the reader stays put.
    pub fn read(&mut self) -> Result<Option<Block<'_>>> {
        let offset = self.offset;
        if offset >= self.end {
            return Ok(None);
        }
        let head = self.head()?;
        if self.window(head.len)?.len() < head.len {
            return Err(Error::corrupt(&self.file.path, offset, CUT));
        }
        self.offset += head.len as u64;
        let start = (offset - self.buffer_offset) as usize;
        Ok(Some(Block { offset, head, bytes: self.buffer[start..start + head.len].into() }))
    }

    /// Moves on to the next sound directory, or to the end. A copy of a block inside a value is
    /// never taken for one, because its checksum belongs to another place.
    pub fn skip_damage(&mut self) -> Result<()> {
        let magic = self.framing.envelope.magic(1);
        self.offset += 1;
        while self.offset < self.end {
            let window = self.window(MAX_ENVELOPE_LEN)?;
            let Some(last_start) = window.len().checked_sub(magic.len()) else { break };
            match window.windows(magic.len()).position(|bytes| bytes == magic) {
                Some(0) if self.head().none_if_damaged()?.is_some() => return Ok(()),
                Some(distance) => self.offset += distance.max(1) as u64,
                None => self.offset += last_start as u64 + 1,
            }
        }
        self.offset = self.end;
        Ok(())
    }

    /// The next block that has a sound directory, passing over any damage.
    pub fn read_past_damage(&mut self) -> Result<Option<Block<'_>>> {
        let mut start = self.offset;
        while self.read().map(drop).none_if_damaged()?.is_none() {
            self.skip_damage()?;
            start = self.offset;
        }
        self.offset = start;
        self.read()
    }

    fn head(&mut self) -> Result<Head> {
        let (framing, offset) = (self.framing, self.offset);
        let parsed = match framing.envelope.directory_bounds(offset, self.window(MAX_ENVELOPE_LEN)?)
        {
            Ok((_, end)) => framing.parse(offset, self.window(end)?),
            Err(reason) => Err(reason),
        };
        parsed.map_err(|reason| Error::corrupt(&self.file.path, offset, reason))
    }

    /// At least `len` bytes from the current offset, or fewer where the range or the file ends.
    fn window(&mut self, len: usize) -> Result<&[u8]> {
        let left = usize::try_from(self.end - self.offset).unwrap_or(usize::MAX);
        let buffered = self.buffer_offset..=self.buffer_offset + self.filled as u64;
        if !buffered.contains(&self.offset)
            || !buffered.contains(&(self.offset + len.min(left) as u64))
        {
            let expected = self.expected_end.saturating_sub(self.offset);
            let wanted =
                len.max(expected.saturating_add(SHORT_READ_LEN).min(READ_LEN) as usize).min(left);
            let start = self.offset.wrapping_sub(self.buffer_offset);
            let kept = start.min(self.filled as u64) as usize..self.filled;
            self.buffer.copy_within(kept.clone(), 0);
            self.buffer.resize(self.buffer.len().max(wanted), 0);
            (self.buffer_offset, self.filled) = (self.offset, kept.len());
            let way = self.stream.as_mut().map_or(Way::Direct, Way::Ahead);
            let rest = &mut self.buffer[kept.len()..wanted];
            self.filled += self.file.fill(way, self.offset + kept.len() as u64, rest)?;
        }
        Ok(&self.buffer[(self.offset - self.buffer_offset) as usize..self.filled])
    }
}
