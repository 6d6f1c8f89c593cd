//! Decompression that yields no byte of a member until the member has passed its checksum.
//!
//! A checksum comes at the end of its member. A short member waits for it in memory. A long one is
//! decompressed twice, first only to check it, which needs no room for the result.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use tempfile::SpooledTempFile;

use super::reject::unreadable;
use super::scratch::Scratch;
use crate::codec::stream::at_end;
use crate::codec::{CodecFactory, CompressionCodec};
use crate::error::Result;

const BUFFER_LEN: usize = 256 << 10;
/// How much of a member's text waits in memory.
const MAX_HELD_LEN: u64 = 32 << 20;
/// bzip2 is so much slower than a disk that this much more of its text waits in a scratch file.
const MAX_SPOOLED_BZIP2_LEN: u64 = 4 << 30;
/// How much of the copy of a pipe's member stays in memory.
const MAX_COPY_IN_MEMORY_LEN: usize = 4 << 20;

pub type Input = Box<dyn Read + Send>;

/// Opens a file or a pipe, and decompresses it if its extension says so.
pub fn open(path: &Path, codecs: &CodecFactory, scratch: &Scratch) -> Result<Input> {
    let file = File::open(path).map_err(unreadable)?;
    let Some(codec) = codecs.by_path(path).map_err(unreadable)? else { return Ok(Box::new(file)) };
    let input = Rereadable::new(file, scratch).map_err(unreadable)?;
    Ok(Box::new(CheckedReader {
        codec,
        input,
        scratch: scratch.clone(),
        checked: Box::new(io::empty()),
    }))
}

struct CheckedReader {
    codec: Arc<dyn CompressionCodec>,
    input: Rereadable,
    scratch: Scratch,
    /// The rest of the member that was checked last.
    checked: Input,
}

impl CheckedReader {
    /// Reads the next member to its end, and returns its text.
    fn check_member(&mut self) -> io::Result<Input> {
        let mut member = self.codec.create_member_stream(Box::new(&mut self.input))?;
        let mut held = Vec::new();
        if (member.by_ref().take(MAX_HELD_LEN).read_to_end(&mut held)? as u64) < MAX_HELD_LEN {
            return Ok(Box::new(Cursor::new(held)));
        }
        let mut member = BufReader::with_capacity(BUFFER_LEN, member);
        if self.codec.name() == "bzip2" {
            let mut spool = self.scratch.file()?;
            let spooled = io::copy(&mut member.by_ref().take(MAX_SPOOLED_BZIP2_LEN), &mut spool)?;
            if spooled < MAX_SPOOLED_BZIP2_LEN {
                spool.rewind()?;
                return Ok(Box::new(Cursor::new(held).chain(spool)));
            }
        }
        drop(held);
        io::copy(&mut member, &mut io::sink())?;
        drop(member);
        let again = BufReader::with_capacity(BUFFER_LEN, self.input.reread(&self.scratch)?);
        self.codec.create_member_stream(Box::new(again))
    }
}

impl Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.checked.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.checked = Box::new(io::empty());
            if !self.input.start_member()? {
                return Ok(0);
            }
            self.checked = self.check_member().map_err(explain_cut)?;
            if self.input.member_len == 0 {
                return Err(io::Error::other("the codec takes none of the bytes that follow"));
            }
        }
    }
}

/// Tells how to get the rows of a file that is cut short, whose last member has no checksum.
fn explain_cut(cause: io::Error) -> io::Error {
    if cause.kind() != io::ErrorKind::UnexpectedEof {
        return cause;
    }
    let way_out = "to take rows that cannot be checked, decompress the file into a pipe";
    io::Error::new(cause.kind(), format!("the data is cut short ({cause}); {way_out}"))
}

/// Compressed input whose present member can be read once more.
struct Rereadable {
    input: BufReader<File>,
    /// The bytes consumed since the member began.
    member_len: u64,
    source: RereadFrom,
}

enum RereadFrom {
    /// From the file itself, which has to be put back at `resume_at` afterwards.
    File { member_start: u64, resume_at: Option<u64> },
    /// From a copy of what was consumed, or not at all if that could not be written.
    Pipe(io::Result<SpooledTempFile>),
}

impl Rereadable {
    fn new(mut file: File, scratch: &Scratch) -> io::Result<Self> {
        let source = if file.metadata()?.is_file() {
            RereadFrom::File { member_start: file.stream_position()?, resume_at: None }
        } else {
            RereadFrom::Pipe(Ok(scratch.buffer(MAX_COPY_IN_MEMORY_LEN)))
        };
        Ok(Self { input: BufReader::with_capacity(BUFFER_LEN, file), member_len: 0, source })
    }

    /// Forgets the last member. False at the end of the input.
    fn start_member(&mut self) -> io::Result<bool> {
        match &mut self.source {
            RereadFrom::File { member_start, resume_at } => {
                *member_start += self.member_len;
                if let Some(offset) = resume_at.take() {
                    self.input.get_mut().seek(SeekFrom::Start(offset))?;
                }
            }
            RereadFrom::Pipe(Ok(copy)) => copy.rewind()?,
            RereadFrom::Pipe(Err(_)) => {}
        }
        self.member_len = 0;
        Ok(!at_end(&mut self.input)?)
    }

    /// The member's compressed bytes, which must be read before the next member is started.
    fn reread(&mut self, scratch: &Scratch) -> io::Result<Input> {
        match &mut self.source {
            RereadFrom::File { member_start, resume_at } => {
                // A clone shares its position with the original.
                let mut file = self.input.get_ref().try_clone()?;
                *resume_at = Some(file.stream_position()?);
                file.seek(SeekFrom::Start(*member_start))?;
                Ok(Box::new(file.take(self.member_len)))
            }
            RereadFrom::Pipe(copy) => {
                let fresh = Ok(scratch.buffer(MAX_COPY_IN_MEMORY_LEN));
                let mut copy =
                    std::mem::replace(copy, fresh).map_err(|cause| scratch.error(cause))?;
                copy.rewind()?;
                Ok(Box::new(copy.take(self.member_len)))
            }
        }
    }
}

impl BufRead for Rereadable {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        // This retries after a signal, because a decoder that saw the error could not go on.
        at_end(&mut self.input)?;
        Ok(self.input.buffer())
    }

    fn consume(&mut self, count: usize) {
        let count = count.min(self.input.buffer().len());
        if let RereadFrom::Pipe(Ok(copy)) = &mut self.source
            && let Err(cause) = copy.write_all(&self.input.buffer()[..count])
        {
            self.source = RereadFrom::Pipe(Err(cause));
        }
        self.member_len += count as u64;
        self.input.consume(count);
    }
}

impl Read for Rereadable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
