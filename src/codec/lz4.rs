//! LZ4 in Hadoop's framing.

use std::io::{self, Chain, Cursor, Read, Take};

use lz4_flex::block::{self, compress_into, decompress_into, get_maximum_output_size};
use lz4_flex::frame::{Error as FrameError, FrameDecoder};

use super::chunked::{ChunkDecompressor, hadoop_block_reader, hadoop_reader, hadoop_writer};
use super::stream::{buffered, joined};
use super::{
    BufInput, CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream, append_with,
    check_len, invalid,
};

/// The most plain bytes whose worst case fits Hadoop's default buffer of 256 KiB.
const CHUNK_LEN: usize = 261_100;
const TOOL_MAGIC: &[u8] = b"\x04\x22\x4d\x18";
/// That of `lz4 -l`.
const LEGACY_MAGIC: &[u8] = b"\x02\x21\x4c\x18";

/// LZ4 (`.lz4`) as Hadoop's `Lz4Codec` frames it. Needs the feature `lz4`.
///
/// It also reads files from the `lz4` tool, which Hadoop mistakes for empty. A store needs the
/// feature `lz4-dictionary` to train a dictionary for it, but not to read with one.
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
        Ok(hadoop_writer(output, Box::new(Lz4Compressor), CHUNK_LEN))
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        Ok(match detect_container(input)? {
            (Container::Tool, input) => {
                joined(buffered(input), Lz4Frame::new, Lz4Frame::into_inner)
            }
            (Container::Hadoop, input) => hadoop_reader(input, decode),
        })
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        match detect_container(input)? {
            (Container::Tool, input) => Ok(Box::new(Lz4Frame::new(input))),
            (Container::Hadoop, input) => hadoop_block_reader(input, decode),
        }
    }

    fn create_compressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        match dictionary {
            #[cfg(feature = "lz4-dictionary")]
            Some(bytes) => Ok(Box::new(super::lz4_dictionary::DictionaryCompressor::new(bytes)?)),
            // A block that never refers to the dictionary is as valid as any.
            _ => Ok(Box::new(Lz4Compressor)),
        }
    }

    fn create_decompressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(match dictionary {
            Some(bytes) => Box::new(DictionaryDecompressor(bytes.into())),
            None => Box::new(ChunkDecompressor(decode)),
        })
    }

    #[cfg(feature = "lz4-dictionary")]
    fn supports_dictionary(&self) -> bool {
        true
    }

    #[cfg(feature = "lz4-dictionary")]
    fn train_dictionary(&self, samples: &[Vec<u8>]) -> Option<Vec<u8>> {
        super::lz4_dictionary::train(samples)
    }
}

struct DictionaryDecompressor(Box<[u8]>);

impl Decompressor for DictionaryDecompressor {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], _: usize) -> io::Result<()> {
        let produced = block::decompress_into_with_dict(input, output, &self.0).map_err(invalid)?;
        check_len(produced, output.len())
    }
}

enum Container {
    Hadoop,
    Tool,
}

/// Looks at the first bytes, and returns the input with those put back.
fn detect_container(mut input: Input<'_>) -> io::Result<(Container, Input<'_>)> {
    let mut start = Vec::new();
    input.by_ref().take(TOOL_MAGIC.len() as u64).read_to_end(&mut start)?;
    // The tool's magic is also a possible block length, but no chunk length starts with its flags.
    if start == TOOL_MAGIC {
        input.by_ref().take(1).read_to_end(&mut start)?;
    }
    let container = match start.get(TOOL_MAGIC.len()) {
        Some(0x40..=0x7f) => Container::Tool,
        _ if start == LEGACY_MAGIC => Container::Tool,
        _ => Container::Hadoop,
    };
    Ok((container, Box::new(Cursor::new(start).chain(input))))
}

/// One frame of the tool's, read through to its checksum. Its magic and flags are kept in the cursor.
struct Lz4Frame<R: Read>(FrameDecoder<Take<Chain<Cursor<Vec<u8>>, R>>>);

impl<R: Read> Lz4Frame<R> {
    fn new(input: R) -> Self {
        Self(FrameDecoder::new(Cursor::default().chain(input).take(u64::MAX)))
    }

    fn into_inner(self) -> R {
        self.0.into_inner().into_inner().into_inner().1
    }
}

impl<R: Read> Read for Lz4Frame<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, input) = self.0.get_mut().get_mut().get_mut();
        if start.get_ref().is_empty() {
            input.take(TOOL_MAGIC.len() as u64 + 1).read_to_end(start.get_mut())?;
        }
        let has_block_checksums = start.get_ref().last().is_some_and(|flags| flags & 0x10 != 0);
        loop {
            match self.0.read(buffer).map_err(FrameError::from) {
                Ok(0) if !buffer.is_empty() => {}
                // A stored block of no bytes, which the format allows and the decoder does not.
                Err(FrameError::InvalidBlockInfo) => {
                    let checksum = &mut [0; 4][..if has_block_checksums { 4 } else { 0 }];
                    self.0.get_mut().read_exact(checksum)?;
                    continue;
                }
                outcome => return Ok(outcome?),
            }
            // The decoder also yields nothing for an empty block. Only between frames does it
            // accept the end of its input.
            self.0.get_mut().set_limit(0);
            if self.0.read(buffer).is_ok() {
                return Ok(0);
            }
            self.0.get_mut().set_limit(u64::MAX);
        }
    }
}

struct Lz4Compressor;

impl Compressor for Lz4Compressor {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        append_with(output, get_maximum_output_size(input.len()), |room| {
            compress_into(input, room).map_err(invalid)
        })
    }
}

fn decode(input: &[u8], output: &mut [u8]) -> io::Result<usize> {
    decompress_into(input, output).map_err(invalid)
}
