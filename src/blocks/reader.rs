//! Reads a file's blocks in sequence, without a map, so that the system reads ahead.

use std::ops::Range;
use std::sync::Arc;

use crate::disk::File;
use crate::error::{Error, Result, ResultExt};
use crate::format::block::{Block, CUT, Envelope, Framing, Head, MAX_ENVELOPE_LEN};

const HEADER_ROOM: u64 = 4096;
const READ_LEN: usize = 256 << 10;

pub struct BlockReader {
    file: Arc<File>,
    framing: Framing,
    /// Where the next block starts.
    pub offset: u64,
    end: u64,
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
            buffer: Vec::new(),
            buffer_offset: range.start,
            filled: 0,
        }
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
            let wanted = len.max(READ_LEN).min(left);
            if self.buffer.len() < wanted {
                self.buffer = vec![0; wanted];
            }
            (self.buffer_offset, self.filled) = (self.offset, 0);
            self.filled = self.file.fill(self.offset, &mut self.buffer[..wanted])?;
        }
        Ok(&self.buffer[(self.offset - self.buffer_offset) as usize..self.filled])
    }
}
