//! Snappy in Hadoop's framing.

use std::io;

use snap::raw::{Decoder, Encoder, max_compress_len};
use snap::read::FrameDecoder;

use super::chunked::{ChunkDecompressor, hadoop_block_reader, hadoop_reader, hadoop_writer};
use super::stream::starts_with;
use super::{
    BufInput, CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream, append_with,
    invalid,
};

/// The most plain bytes whose worst case fits Hadoop's default buffer of 256 KiB.
const CHUNK_LEN: usize = 218_422;
/// As the length of one of Hadoop's blocks, this would be negative.
const OWN_MAGIC: &[u8] = b"\xff\x06\0\0";

/// Snappy (`.snappy`) as Hadoop's `SnappyCodec` frames it. Needs the feature `snappy`.
///
/// It also reads Snappy's own frame format, which Hadoop mistakes for empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SnappyCodec;

impl CompressionCodec for SnappyCodec {
    fn name(&self) -> &str {
        "snappy"
    }

    fn default_extension(&self) -> &str {
        ".snappy"
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        Ok(hadoop_writer(output, self.create_compressor(None)?, CHUNK_LEN))
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        Ok(match starts_with(input, OWN_MAGIC)? {
            (true, input) => Box::new(FrameDecoder::new(input)),
            (false, input) => hadoop_reader(input, decode),
        })
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        match starts_with(input, OWN_MAGIC)? {
            (true, input) => Ok(Box::new(FrameDecoder::new(input))),
            (false, input) => hadoop_block_reader(input, decode),
        }
    }

    fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        Ok(Box::new(SnappyCompressor(Encoder::new())))
    }

    fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(ChunkDecompressor(decode)))
    }
}

struct SnappyCompressor(Encoder);

impl Compressor for SnappyCompressor {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        append_with(output, max_compress_len(input.len()), |room| {
            self.0.compress(input, room).map_err(invalid)
        })
    }
}

fn decode(input: &[u8], output: &mut [u8]) -> io::Result<usize> {
    Decoder::new().decompress(input, output).map_err(invalid)
}
