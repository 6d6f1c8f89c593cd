//! LZ4 in Hadoop's framing.

use std::io::{self, Cursor, Read};

use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};
use lz4_flex::frame::FrameDecoder;

use super::chunked::{WholeChunk, hadoop_reader, hadoop_writer};
use super::stream::{buffered, joined};
use super::{
    CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream, append_with, invalid,
};

/// LZ4 (`.lz4`) as Hadoop's `Lz4Codec` frames it. Needs the feature `lz4`.
///
/// It also reads files from the `lz4` tool, which Hadoop mistakes for empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lz4Codec;

impl CompressionCodec for Lz4Codec {
    fn name(&self) -> &str {
        "lz4"
    }

    fn default_extension(&self) -> &str {
        ".lz4"
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        Ok(hadoop_writer(output, Box::new(Packer), 261_100))
    }

    fn create_input_stream<'a>(&self, mut input: Input<'a>) -> io::Result<Input<'a>> {
        let mut start = Vec::new();
        input.by_ref().take(5).read_to_end(&mut start)?;
        // The tool's magic is also a possible block length, but no chunk length starts with its
        // flags.
        let from_tool = matches!(start[..], [0x04, 0x22, 0x4d, 0x18, 0x40..=0x7f]);
        let input = Box::new(Cursor::new(start).chain(input));
        Ok(if from_tool {
            joined(buffered(input), FrameDecoder::new, FrameDecoder::into_inner)
        } else {
            hadoop_reader(input, decode)
        })
    }

    fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        Ok(Box::new(Packer))
    }

    fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(WholeChunk(decode)))
    }
}

struct Packer;

impl Compressor for Packer {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        append_with(output, get_maximum_output_size(input.len()), |room| {
            compress_into(input, room).map_err(invalid)
        })
    }
}

fn decode(input: &[u8], output: &mut [u8]) -> io::Result<usize> {
    decompress_into(input, output).map_err(invalid)
}
