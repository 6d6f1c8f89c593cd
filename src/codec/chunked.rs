//! Streams made of independent chunks, and Hadoop's framing of them for LZ4, Snappy and LZO.
//!
//! ```text
//! file  = block*
//! block = plain length of the block, then chunks until that many bytes are decoded
//! chunk = compressed length, then that many bytes
//! ```
//!
//! Lengths are 32-bit and big-endian.

use std::io::{self, Cursor, Read, Write};

use super::stream::{at_end, buffered};
use super::{
    CompressionOutputStream, Compressor, Decompressor, Input, Output, OutputStream, check_len,
    invalid,
};

/// The longest chunk that is read, compressed or plain: 64 times Hadoop's default buffer.
const MAX_CHUNK_LEN: usize = 16 << 20;
/// None of the three algorithms expands its input further than this.
const MAX_EXPANSION: usize = 256;

/// Decodes one chunk into a buffer that may be too long, and returns the length used.
pub type DecodeFn = fn(&[u8], &mut [u8]) -> io::Result<usize>;

/// A chunk decoder as a store's decompressor.
pub struct ChunkDecompressor(pub DecodeFn);

impl Decompressor for ChunkDecompressor {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], _: usize) -> io::Result<()> {
        check_len(self.0(input, output)?, output.len())
    }
}

/// Gathers writes into chunks and hands each, plain and compressed, to a framing function.
pub struct ChunkWriter<'a> {
    pub output: Output<'a>,
    pub compressor: Box<dyn Compressor>,
    pub chunk_len: usize,
    pub frame: fn(&mut dyn Write, &[u8], &[u8]) -> io::Result<()>,
    pub trailer: &'static [u8],
    pub plain: Vec<u8>,
}

impl ChunkWriter<'_> {
    fn write_chunk(&mut self) -> io::Result<()> {
        if !self.plain.is_empty() {
            let mut compressed = Vec::new();
            self.compressor.compress(&self.plain, &mut compressed)?;
            (self.frame)(&mut self.output, &self.plain, &compressed)?;
            self.plain.clear();
        }
        Ok(())
    }
}

impl Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.plain.len() == self.chunk_len {
            self.write_chunk()?;
        }
        let count = bytes.len().min(self.chunk_len - self.plain.len());
        self.plain.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_chunk()?;
        self.output.flush()
    }
}

impl CompressionOutputStream for ChunkWriter<'_> {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.write_chunk()?;
        self.output.write_all(self.trailer)?;
        self.output.flush()
    }
}

/// Reads what `next` decodes into the buffer that it is given, until it returns false.
pub fn chunk_reader<'a>(
    next: impl FnMut(&mut Vec<u8>) -> io::Result<bool> + Send + 'a,
) -> Input<'a> {
    Box::new(ChunkReader { next, plain: Cursor::default() })
}

struct ChunkReader<F> {
    next: F,
    plain: Cursor<Vec<u8>>,
}

impl<F: FnMut(&mut Vec<u8>) -> io::Result<bool>> Read for ChunkReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while at_end(&mut self.plain)? {
            // Taken out, so that nothing of a chunk that fails can be read afterwards.
            let mut plain = std::mem::take(&mut self.plain).into_inner();
            plain.clear();
            if !(self.next)(&mut plain)? {
                return Ok(0);
            }
            self.plain = Cursor::new(plain);
        }
        self.plain.read(buffer)
    }
}

/// Reads exactly `len` bytes. Memory grows with the bytes that arrive, not with the claim.
pub fn read_bytes(input: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    if len > MAX_CHUNK_LEN {
        return Err(invalid(format!("a chunk claims {len} bytes; the limit is {MAX_CHUNK_LEN}")));
    }
    let mut bytes = Vec::with_capacity(len.min(256 << 10));
    if input.take(len as u64).read_to_end(&mut bytes)? < len {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends inside a block"));
    }
    Ok(bytes)
}

/// Reads a big-endian number of `len` bytes.
pub fn read_number(input: &mut impl Read, len: usize) -> io::Result<u32> {
    Ok(read_bytes(input, len)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
}

/// Decodes a chunk of at most `limit` plain bytes.
pub fn decode_chunk(
    decode: DecodeFn,
    chunk: &[u8],
    limit: usize,
    plain: &mut Vec<u8>,
) -> io::Result<()> {
    plain.resize(limit.min(MAX_CHUNK_LEN).min(chunk.len().saturating_mul(MAX_EXPANSION)), 0);
    let len = decode(chunk, plain)?;
    plain.truncate(len);
    Ok(())
}

/// Writes blocks of one chunk. `chunk_len` must let the worst case fit Hadoop's default buffer.
///
/// No zero block is ever written, even for an empty stream: Hadoop takes one for the end of the
/// file and silently drops any stream joined after it.
pub fn hadoop_writer<'a>(
    output: Output<'a>,
    compressor: Box<dyn Compressor>,
    chunk_len: usize,
) -> OutputStream<'a> {
    fn frame(output: &mut dyn Write, plain: &[u8], compressed: &[u8]) -> io::Result<()> {
        output.write_all(
            [plain.len(), compressed.len()].map(|len| (len as u32).to_be_bytes()).as_flattened(),
        )?;
        output.write_all(compressed)
    }
    Box::new(ChunkWriter { output, compressor, chunk_len, frame, trailer: &[], plain: Vec::new() })
}

pub fn hadoop_reader(input: Input<'_>, decode: DecodeFn) -> Input<'_> {
    let mut input = buffered(input);
    let mut left_in_block = 0;
    chunk_reader(move |plain| {
        while left_in_block == 0 {
            if at_end(&mut input)? {
                return Ok(false);
            }
            left_in_block = read_number(&mut input, 4)? as usize;
        }
        read_chunk(&mut input, decode, &mut left_in_block, plain).map(|()| true)
    })
}

/// Reads one block, and nothing after it.
pub fn hadoop_block_reader(mut input: Input<'_>, decode: DecodeFn) -> io::Result<Input<'_>> {
    let mut left_in_block = read_number(&mut input, 4)? as usize;
    Ok(chunk_reader(move |plain| {
        if left_in_block == 0 {
            return Ok(false);
        }
        read_chunk(&mut input, decode, &mut left_in_block, plain).map(|()| true)
    }))
}

fn read_chunk(
    input: &mut impl Read,
    decode: DecodeFn,
    left_in_block: &mut usize,
    plain: &mut Vec<u8>,
) -> io::Result<()> {
    let len = read_number(input, 4)?;
    decode_chunk(decode, &read_bytes(input, len as usize)?, *left_in_block, plain)?;
    *left_in_block -= plain.len();
    Ok(())
}
