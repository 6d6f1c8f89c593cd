//! LZO1X in Hadoop's framing.

use std::io;

use lzokay::compress::{Dict, compress_no_alloc, compress_worst_size};

use super::chunked::{ChunkDecompressor, hadoop_block_reader, hadoop_reader, hadoop_writer};
use super::{
    BufInput, CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream, append_with,
    invalid,
};

/// The most plain bytes whose worst case fits the 64 KiB buffer that Hadoop gives LZO.
pub const CHUNK_LEN: usize = 61_373;

/// LZO (`.lzo_deflate`) as hadoop-lzo's `LzoCodec` frames it. Needs the feature `lzo`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LzoCodec;

impl CompressionCodec for LzoCodec {
    fn name(&self) -> &str {
        "lzo"
    }

    fn default_extension(&self) -> &str {
        ".lzo_deflate"
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        Ok(hadoop_writer(output, self.create_compressor(None)?, CHUNK_LEN))
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        Ok(hadoop_reader(input, decode))
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        hadoop_block_reader(input, decode)
    }

    fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        Ok(Box::new(LzoCompressor(Dict::new())))
    }

    fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(ChunkDecompressor(decode)))
    }
}

struct LzoCompressor(Box<Dict>);

impl Compressor for LzoCompressor {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let bound = compress_worst_size(input.len());
        append_with(output, bound, |room| {
            compress_no_alloc(input, room, &mut self.0).map_err(invalid)
        })
    }
}

pub fn decode(input: &[u8], output: &mut [u8]) -> io::Result<usize> {
    lzokay::decompress::decompress(input, output).map_err(invalid)
}
