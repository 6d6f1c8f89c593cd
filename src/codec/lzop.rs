//! LZO1X in the container of the `lzop` tool.

use std::io::{self, Read, Write};

use adler2::adler32_slice as adler32;
use crc32fast::hash as crc32;

use super::chunked::{ChunkWriter, chunk_reader, decode_chunk, read_bytes, read_number};
use super::lzo::{self, LzoCodec};
use super::stream::{at_end, buffered};
use super::{
    BufInput, CompressionCodec, Compressor, Decompressor, Input, Output, OutputStream, check_len,
    invalid,
};

const MAGIC: &[u8] = b"\x89LZO\0\r\n\x1a\n";
/// Three versions, the method, the level and the flags.
const FIXED_FIELDS_LEN: usize = 12;
const MODE_AND_TIME_LEN: usize = 12;

const ADLER_PLAIN: u32 = 0x1;
const ADLER_STORED: u32 = 0x2;
const EXTRA_FIELD: u32 = 0x40;
const CRC_PLAIN: u32 = 0x100;
const CRC_STORED: u32 = 0x200;
const MULTIPART: u32 = 0x400;
const FILTER: u32 = 0x800;
const CRC_HEADER: u32 = 0x1000;

type ChecksumFn = fn(&[u8]) -> u32;

/// LZO (`.lzo`) as the `lzop` tool and hadoop-lzo's `LzopCodec` write it. Needs the feature `lzo`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LzopCodec;

impl CompressionCodec for LzopCodec {
    fn name(&self) -> &str {
        "lzop"
    }

    fn default_extension(&self) -> &str {
        ".lzo"
    }

    fn create_output_stream<'a>(&self, mut output: Output<'a>) -> io::Result<OutputStream<'a>> {
        // Three versions (ours, the library's, the one needed), the method and the level.
        let mut header = vec![0x10, 0x10, 0x20, 0x50, 0x09, 0x40, 1, 5];
        // The flags, the file's mode and its time; then an empty name.
        header.extend([ADLER_PLAIN, 0o100_644, 0, 0].map(u32::to_be_bytes).as_flattened());
        header.push(0);
        output.write_all(&[MAGIC, &header, &adler32(&header).to_be_bytes()].concat())?;
        let (compressor, chunk_len) = (self.create_compressor(None)?, lzo::CHUNK_LEN);
        Ok(Box::new(ChunkWriter {
            output,
            compressor,
            chunk_len,
            frame,
            trailer: &[0; 4],
            plain: Vec::new(),
        }))
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        let mut input = buffered(input);
        let mut open_stream = Some(read_header(&mut input)?);
        Ok(chunk_reader(move |plain| {
            open_stream = match open_stream {
                Some(flags) => read_block(&mut input, flags, plain)?.then_some(flags),
                None if at_end(&mut input)? => return Ok(false),
                None => Some(read_header(&mut input)?),
            };
            Ok(true)
        }))
    }

    fn create_member_stream<'a>(&self, mut input: BufInput<'a>) -> io::Result<Input<'a>> {
        let mut open_stream = Some(read_header(&mut input)?);
        Ok(chunk_reader(move |plain| {
            let Some(flags) = open_stream else { return Ok(false) };
            open_stream = read_block(&mut input, flags, plain)?.then_some(flags);
            Ok(true)
        }))
    }

    fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        LzoCodec.create_compressor(None)
    }

    fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        LzoCodec.create_decompressor(None)
    }
}

fn frame(output: &mut dyn Write, plain: &[u8], compressed: &[u8]) -> io::Result<()> {
    // Equal lengths mean a block that is stored as it is.
    let stored = if compressed.len() < plain.len() { compressed } else { plain };
    let fields = [plain.len() as u32, stored.len() as u32, adler32(plain)];
    output.write_all(fields.map(u32::to_be_bytes).as_flattened())?;
    output.write_all(stored)
}

fn check(stored: u32, computed: u32) -> io::Result<()> {
    crate::format::check(stored, computed, "an lzop checksum is wrong").map_err(invalid)
}

/// Reads a stream's header and returns its flags.
fn read_header(input: &mut impl Read) -> io::Result<u32> {
    if read_bytes(input, MAGIC.len())? != MAGIC {
        return Err(invalid("not an lzop file"));
    }
    let mut header = read_bytes(input, FIXED_FIELDS_LEN)?;
    let mut fields = &header[..];
    let mut field = |len| read_number(&mut fields, len);
    let [version, _library, needed] = [field(2)?, field(2)?, field(2)?];
    let [method, _level, flags] = [field(1)?, field(1)?, field(4)?];
    if version < 0x0940
        || needed > 0x1040
        || !(1..=3).contains(&method)
        || flags & (FILTER | MULTIPART) != 0
    {
        return Err(invalid("the lzop file's version, method or filter is not supported"));
    }
    header.extend(read_bytes(input, MODE_AND_TIME_LEN)?);
    let name_len = read_number(input, 1)?;
    header.push(name_len as u8);
    header.extend(read_bytes(input, name_len as usize)?);
    let checksum: ChecksumFn = if flags & CRC_HEADER != 0 { crc32 } else { adler32 };
    check(read_number(input, 4)?, checksum(&header))?;
    if flags & EXTRA_FIELD != 0 {
        let len = read_number(input, 4)?;
        let extra = [&len.to_be_bytes()[..], &read_bytes(input, len as usize)?].concat();
        check(read_number(input, 4)?, checksum(&extra))?;
    }
    Ok(flags)
}

/// Decodes a block into `plain`, or returns false at the end of the stream.
fn read_block(input: &mut impl Read, flags: u32, plain: &mut Vec<u8>) -> io::Result<bool> {
    let plain_len = read_number(input, 4)? as usize;
    if plain_len == 0 {
        return Ok(false);
    }
    let stored_len = read_number(input, 4)? as usize;
    let compressed = stored_len < plain_len;
    let plain_sums = read_sums(input, flags, [ADLER_PLAIN, CRC_PLAIN])?;
    let stored_sums =
        read_sums(input, if compressed { flags } else { 0 }, [ADLER_STORED, CRC_STORED])?;
    let stored = read_bytes(input, stored_len)?;
    stored_sums.into_iter().try_for_each(|(sum, checksum)| check(sum, checksum(&stored)))?;
    if compressed {
        decode_chunk(lzo::decode, &stored, plain_len, plain)?;
    } else {
        *plain = stored;
    }
    check_len(plain.len(), plain_len)?;
    plain_sums.into_iter().try_for_each(|(sum, checksum)| check(sum, checksum(plain)))?;
    Ok(true)
}

fn read_sums(
    input: &mut impl Read,
    flags: u32,
    bits: [u32; 2],
) -> io::Result<Vec<(u32, ChecksumFn)>> {
    let present =
        bits.into_iter().zip([adler32 as ChecksumFn, crc32]).filter(|(bit, _)| flags & bit != 0);
    present.map(|(_, checksum)| Ok((read_number(input, 4)?, checksum))).collect()
}
