//! Zstandard, with trained dictionaries.

use std::io::{self, BufRead, Cursor};
use std::sync::Arc;

use zstd::stream::{read::Decoder, write::Encoder};
use zstd::{bulk, zstd_safe};

use super::stream::{buffered, finishing};
use super::{
    BufInput, CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream, check_len,
    check_level,
};
use crate::error::Result;

const DEFAULT_LEVEL: i32 = 3;
/// The levels below the default have too small a table for the longer dictionary.
const DICTIONARY_LENS: [usize; 2] = [128 << 10, 1 << 20];
/// They also miss a tenth of what a dictionary has to offer a frame shorter than this, and are not
/// much faster there. So such a frame gets the default level.
const SHORT_FRAME_LEN: usize = 4 << 10;

/// Zstandard (`.zst`), Hadoop's `ZStandardCodec`. The default level is 3. Needs the feature `zstd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZstdCodec(i32);

impl ZstdCodec {
    /// zstd at a level from -7 (fastest) to 22 (smallest). As in zstd itself, 0 means the default, 3.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for any other level.
    pub fn new(level: i32) -> Result<Self> {
        check_level("zstd", level, -7..=22)
            .map(|level| Self(if level == 0 { DEFAULT_LEVEL } else { level }))
    }
}

impl Default for ZstdCodec {
    fn default() -> Self {
        Self(DEFAULT_LEVEL)
    }
}

impl CompressionCodec for ZstdCodec {
    fn name(&self) -> &str {
        "zstd"
    }

    fn default_extension(&self) -> &str {
        ".zst"
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        self.create_parallel_output_stream(output, 0)
    }

    fn create_parallel_output_stream<'a>(
        &self,
        output: Output<'a>,
        threads: usize,
    ) -> io::Result<OutputStream<'a>> {
        let mut encoder = Encoder::new(output, self.0)?;
        encoder.multithread(if threads > 1 { threads.min(256) as u32 } else { 0 })?;
        encoder.include_checksum(true)?;
        Ok(finishing(encoder, Encoder::finish))
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        Ok(Box::new(decoder(buffered(input))?))
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        Ok(Box::new(decoder(input)?.single_frame()))
    }

    fn create_compressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        let create = |level| {
            let mut compressor =
                bulk::Compressor::with_dictionary(level, dictionary.unwrap_or_default())?;
            // Other tools check only zstd's own checksum. Frames with a dictionary are too small to
            // pay four bytes each for it.
            compressor.include_checksum(dictionary.is_none())?;
            io::Result::Ok(compressor)
        };
        let is_quick = dictionary.is_some() && (1..DEFAULT_LEVEL).contains(&self.0);
        let for_short = is_quick.then(|| create(DEFAULT_LEVEL)).transpose()?;
        Ok(Box::new(ZstdCompressor { usual: create(self.0)?, for_short }))
    }

    fn create_decompressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(ZstdDecompressor(bulk::Decompressor::with_dictionary(
            dictionary.unwrap_or_default(),
        )?)))
    }

    fn level(&self) -> Option<i32> {
        Some(self.0)
    }

    fn with_level(&self, level: i32) -> Result<Arc<dyn CompressionCodec>> {
        Ok(Arc::new(Self::new(level)?))
    }

    fn supports_dictionary(&self) -> bool {
        true
    }

    fn train_dictionary(&self, samples: &[Vec<u8>]) -> Option<Vec<u8>> {
        let max_len = DICTIONARY_LENS[usize::from(self.0 >= DEFAULT_LEVEL)];
        super::train::train(samples, max_len, self.0.max(DEFAULT_LEVEL))
    }
}

/// Takes the longest window, as `zstd --long=31` makes. Only a frame that has one needs its memory.
fn decoder<R: BufRead>(input: R) -> io::Result<Decoder<'static, R>> {
    let mut decoder = Decoder::with_buffer(input)?;
    decoder.window_log_max(if usize::BITS < 64 { 30 } else { 31 }).map(|()| decoder)
}

struct ZstdCompressor {
    usual: bulk::Compressor<'static>,
    for_short: Option<bulk::Compressor<'static>>,
}

impl Compressor for ZstdCompressor {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        output.reserve(zstd_safe::compress_bound(input.len()));
        let mut tail = Cursor::new(output);
        tail.set_position(tail.get_ref().len() as u64);
        let for_short = self.for_short.as_mut().filter(|_| input.len() < SHORT_FRAME_LEN);
        for_short.unwrap_or(&mut self.usual).compress_to_buffer(input, &mut tail).map(drop)
    }
}

struct ZstdDecompressor(bulk::Decompressor<'static>);

impl Decompressor for ZstdDecompressor {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], _: usize) -> io::Result<()> {
        check_len(self.0.decompress_to_buffer(input, output)?, output.len())
    }
}
