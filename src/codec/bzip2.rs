//! bzip2.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use bzip2::Compression;
use bzip2::bufread::{self, BzDecoder};
use bzip2::write::BzEncoder;

use super::bzip2_split::SplitReader;
use super::stream::{buffered, finishing, joined};
use super::{
    BufInput, CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream, check_len,
    check_level,
};
use crate::error::Result;

/// bzip2 (`.bz2`), Hadoop's `BZip2Codec`. The default level is 9. Needs the feature `bzip2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bzip2Codec(u32);

impl Bzip2Codec {
    /// bzip2 at a level from 1 to 9, which is its block size in units of 100 kB.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for any other level.
    pub fn new(level: i32) -> Result<Self> {
        check_level("bzip2", level, 1..=9).map(|level| Self(level as u32))
    }

    /// Reads the lines that belong to one byte range of a bzip2 file, as Hadoop splits it.
    ///
    /// The ranges of any partition of the file yield each line exactly once, in order. A range gets
    /// the lines that follow a newline in a block that starts inside it; the range at 0 also gets
    /// the first line and the first block.
    ///
    /// ```no_run
    /// use std::io::BufRead;
    ///
    /// let file = std::fs::File::open("events.jsonl.bz2")?;
    /// for line in gzstore::codec::Bzip2Codec::read_split(file, 64 << 20..128 << 20)?.lines() {
    ///     println!("{}", line?);
    /// }
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `file` cannot be read or is not bzip2. Damaged or cut blocks fail in a later read.
    pub fn read_split<R: Read + Seek>(file: R, range: Range<u64>) -> io::Result<impl BufRead> {
        SplitReader::new(file, range).map(BufReader::new)
    }
}

impl Default for Bzip2Codec {
    fn default() -> Self {
        Self(9)
    }
}

impl CompressionCodec for Bzip2Codec {
    fn name(&self) -> &str {
        "bzip2"
    }

    fn default_extension(&self) -> &str {
        ".bz2"
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        Ok(finishing(BzEncoder::new(output, Compression::new(self.0)), BzEncoder::finish))
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        Ok(joined(buffered(input), BzDecoder::new, BzDecoder::into_inner))
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        Ok(Box::new(BzDecoder::new(input)))
    }

    fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        Ok(Box::new(Bzip2Blocks(self.0)))
    }

    fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(Bzip2Blocks(self.0)))
    }

    fn level(&self) -> Option<i32> {
        Some(self.0 as i32)
    }

    fn with_level(&self, level: i32) -> Result<Arc<dyn CompressionCodec>> {
        Ok(Arc::new(Self::new(level)?))
    }
}

/// bzip2's state cannot be reset, so each block starts afresh.
struct Bzip2Blocks(u32);

impl Compressor for Bzip2Blocks {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        // A level beyond the input's size would only make both sides allocate more.
        let level = self.0.min(input.len() as u32 / 80_000 + 1);
        bufread::BzEncoder::new(input, Compression::new(level)).read_to_end(output).map(drop)
    }
}

impl Decompressor for Bzip2Blocks {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], _: usize) -> io::Result<()> {
        let mut decoder = BzDecoder::new(input);
        decoder.read_exact(output)?;
        check_len(decoder.read(&mut [0])?, 0)
    }
}
