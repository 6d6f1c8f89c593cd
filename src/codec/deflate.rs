//! gzip and zlib. Streams go through flate2, and blocks straight through sirocco.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::bufread::{GzDecoder, MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level, compress_bound};
use sirocco::inflate::Decoder;

use super::stream::{buffered, finishing, joined};
use super::{BufInput, CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream};
use super::{append_with, check_len, check_level, invalid};
use crate::error::Result;

const DEFAULT_LEVEL: u8 = 4;
/// In a shorter block the default level's longer search takes a third more time than the level below
/// and gains a hundredth, so it is left out.
const SHORT_BLOCK_LEN: usize = 12 << 10;
const MAX_MATCH_LEN: usize = 258;

/// gzip (`.gz`), Hadoop's `GzipCodec` and a store's default. The default level is 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GzipCodec(u8);

/// zlib-wrapped DEFLATE (`.deflate`), Hadoop's `DefaultCodec`. The default level is 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeflateCodec(u8);

impl GzipCodec {
    /// gzip at a level from 0 (no compression) to 9 (smallest).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for any other level.
    pub fn new(level: i32) -> Result<Self> {
        check_level("gzip", level, 0..=9).map(|level| Self(level as u8))
    }
}

impl DeflateCodec {
    /// DEFLATE at a level from 0 (no compression) to 9 (smallest).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for any other level.
    pub fn new(level: i32) -> Result<Self> {
        check_level("deflate", level, 0..=9).map(|level| Self(level as u8))
    }
}

impl Default for GzipCodec {
    fn default() -> Self {
        Self(DEFAULT_LEVEL)
    }
}

impl Default for DeflateCodec {
    fn default() -> Self {
        Self(DEFAULT_LEVEL)
    }
}

/// The two differ only in their streams: blocks need no wrapper, as the store checks them itself.
macro_rules! shared_methods {
    () => {
        fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
            Ok(Box::new(DeflateCompressor { level: self.0, encoders: [None, None] }))
        }

        fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
            Ok(Box::new(DeflateDecompressor(Decoder::new(Format::Deflate))))
        }

        fn level(&self) -> Option<i32> {
            Some(self.0.into())
        }

        fn with_level(&self, level: i32) -> Result<Arc<dyn CompressionCodec>> {
            Ok(Arc::new(Self::new(level)?))
        }
    };
}

impl CompressionCodec for GzipCodec {
    fn name(&self) -> &str {
        "gzip"
    }

    fn default_extension(&self) -> &str {
        ".gz"
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        Ok(finishing(GzEncoder::new(output, Compression::new(self.0.into())), GzEncoder::finish))
    }

    fn create_parallel_output_stream<'a>(
        &self,
        output: Output<'a>,
        threads: usize,
    ) -> io::Result<OutputStream<'a>> {
        super::gzip_parallel::create(output, self.0, threads)
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        Ok(Box::new(MultiGzDecoder::new(buffered(input))))
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        Ok(Box::new(GzDecoder::new(input)))
    }

    shared_methods!();
}

impl CompressionCodec for DeflateCodec {
    fn name(&self) -> &str {
        "deflate"
    }

    fn default_extension(&self) -> &str {
        ".deflate"
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        Ok(finishing(
            ZlibEncoder::new(output, Compression::new(self.0.into())),
            ZlibEncoder::finish,
        ))
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        Ok(joined(buffered(input), ZlibDecoder::new, ZlibDecoder::into_inner))
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        Ok(Box::new(ZlibDecoder::new(input)))
    }

    shared_methods!();
}

struct DeflateCompressor {
    level: u8,
    /// For the level itself, and for short blocks.
    encoders: [Option<Encoder>; 2],
}

impl Compressor for DeflateCompressor {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let eased = u8::from(self.level == DEFAULT_LEVEL && input.len() < SHORT_BLOCK_LEN);
        let create = || Encoder::new(Format::Deflate, Level::new(self.level - eased));
        let encoder = self.encoders[usize::from(eased)].get_or_insert_with(create);
        encode(encoder, Format::Deflate, input, output)
    }
}

fn encode(
    encoder: &mut Encoder,
    format: Format,
    input: &[u8],
    output: &mut Vec<u8>,
) -> io::Result<()> {
    append_with(output, compress_bound(format, input.len()), |room| {
        let progress = encoder.compress(input, room, Flush::Finish);
        if !progress.done {
            return Err(invalid("the output passed its bound"));
        }
        Ok(progress.output.len())
    })
}

/// Appends a whole gzip member. Setting up an encoder costs more than a short input does, so each thread
/// keeps one.
pub(crate) fn gzip_member(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    thread_local! {
        static ENCODER: RefCell<Encoder> = Encoder::new(Format::Gzip, Level::new(DEFAULT_LEVEL)).into();
    }
    let reuse =
        |kept: &RefCell<Encoder>| encode(&mut kept.borrow_mut(), Format::Gzip, input, output);
    // For a long input, room for the worst case would be a waste.
    (input.len() <= 4 << 20).then(|| ENCODER.try_with(reuse).ok()).flatten().unwrap_or_else(|| {
        let mut stream = GzipCodec::default().create_output_stream(Box::new(output))?;
        stream.write_all(input).and_then(|()| stream.finish())
    })
}

struct DeflateDecompressor(Decoder);

impl Decompressor for DeflateDecompressor {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], needed: usize) -> io::Result<()> {
        // The decoder stops before a match that does not fit, so leave room for the longest.
        let (whole, room) = (output.len(), output.len().min(needed.saturating_add(MAX_MATCH_LEN)));
        let progress = self.0.decompress(input, &mut output[..room], true).map_err(invalid)?;
        let produced = progress.output.len();
        if progress.done {
            return check_len(produced, whole);
        }
        self.0.reset();
        if room < whole && produced >= needed {
            Ok(())
        } else {
            Err(invalid("a block is too long"))
        }
    }
}
