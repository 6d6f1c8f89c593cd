//! Reads the lines of one byte range of a bzip2 file.
//!
//! Blocks start at any bit, with a 48-bit marker. Each is cut out, wrapped as a stream of its own
//! and given to the ordinary decoder. Positions in this file count bits.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;

use bzip2::bufread::BzDecoder;

use super::invalid;

const BLOCK_MARKER: u64 = 0x3141_5926_5359;
const END_MARKER: u64 = 0x1772_4538_5090;
const MARKER_BITS: u64 = 48;
const CHECKSUM_BITS: u64 = 32;
/// A marker and the checksum that follows it.
const HEADER_BITS: u64 = MARKER_BITS + CHECKSUM_BITS;
/// 900,000 symbols of at most 20 bits, and their tables, fit in this.
const MAX_BLOCK_BITS: u64 = 8 * (3 << 20);
const CUT_SHORT: &str = "the bzip2 file is cut short or damaged";

/// A bzip2 file, read by the bit.
struct BitReader<R>(R);

impl<R: Read + Seek> BitReader<R> {
    fn bytes(&mut self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.seek(SeekFrom::Start(offset))?;
        self.0.by_ref().take(len).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The `count` bits at `position`, which are at most 56.
    fn number(&mut self, position: u64, count: u64) -> io::Result<u64> {
        let len = (position % 8 + count).div_ceil(8);
        let bytes = self.bytes(position / 8, len)?;
        if (bytes.len() as u64) < len {
            return Err(invalid(CUT_SHORT));
        }
        let number = bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        Ok(number >> (8 * len - position % 8 - count) & ((1 << count) - 1))
    }

    /// The first of `markers` that starts in `range`.
    fn find(&mut self, range: Range<u64>, markers: &[u64]) -> io::Result<Option<u64>> {
        let (mut window, mut offset) = (0u64, range.start / 8);
        while 8 * offset < range.end.saturating_add(MARKER_BITS) {
            let bytes = self.bytes(offset, 32 << 10)?;
            if bytes.is_empty() {
                break;
            }
            for byte in bytes {
                window = window << 8 | u64::from(byte);
                offset += 1;
                for shift in (0..8).rev() {
                    if markers.contains(&(window >> shift & 0xffff_ffff_ffff))
                        && let Some(position) = (8 * offset).checked_sub(MARKER_BITS + shift)
                        && position >= range.start
                    {
                        return Ok((position < range.end).then_some(position));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The first block of the stream at byte `offset`, or of a later one if that is empty.
    fn first_block(&mut self, mut offset: u64) -> io::Result<Option<u64>> {
        loop {
            match self.bytes(offset, 4)?[..] {
                [] => return Ok(None),
                [b'B', b'Z', b'h', b'1'..=b'9'] => {}
                _ => return Err(invalid("no bzip2 stream starts where one should")),
            }
            match self.number(8 * (offset + 4), MARKER_BITS)? {
                BLOCK_MARKER => return Ok(Some(8 * (offset + 4))),
                END_MARKER => offset = self.after_end(8 * (offset + 4))?,
                _ => return Err(invalid(CUT_SHORT)),
            }
        }
    }

    /// The byte after the stream whose end marker is at `position`.
    fn after_end(&mut self, position: u64) -> io::Result<u64> {
        let _stream_checksum = self.number(position + MARKER_BITS, CHECKSUM_BITS)?;
        Ok((position + HEADER_BITS).div_ceil(8))
    }

    /// The block at `start` as a whole stream, and where the next block is.
    fn cut_out(&mut self, start: u64) -> io::Result<(Vec<u8>, Option<u64>)> {
        let end = self
            .find(start + HEADER_BITS..start + MAX_BLOCK_BITS, &[BLOCK_MARKER, END_MARKER])?
            .ok_or_else(|| invalid(CUT_SHORT))?;
        let (whole_bytes, loose_bits) = ((end - start) / 8, (end - start) % 8);
        let source = self.bytes(start / 8, whole_bytes + 1)?;
        let mut stream = b"BZh9".to_vec();
        stream.extend(
            source
                .windows(2)
                .map(|pair| (u16::from_be_bytes([pair[0], pair[1]]) >> (8 - start % 8)) as u8),
        );
        // The checksum of a stream with one block is that block's.
        let checksum = self.number(start + MARKER_BITS, CHECKSUM_BITS)?;
        let loose = self.number(end - loose_bits, loose_bits)?;
        let tail = (u128::from(loose) << 80 | u128::from(END_MARKER) << 32 | u128::from(checksum))
            << (48 - loose_bits);
        stream.extend(&tail.to_be_bytes()[..10 + usize::from(loose_bits > 0)]);
        if self.number(end, MARKER_BITS)? == BLOCK_MARKER {
            return Ok((stream, Some(end)));
        }
        let next_stream = self.after_end(end)?;
        Ok((stream, self.first_block(next_stream)?))
    }
}

pub struct SplitReader<R> {
    file: BitReader<R>,
    block: Option<BufReader<BzDecoder<Cursor<Vec<u8>>>>>,
    next_block: Option<u64>,
    /// Blocks that start here or later belong to another range.
    end: u64,
    /// The rest of an earlier range's line is still to be dropped.
    skipping: bool,
    /// The open block is another range's, and is read only to finish a line.
    past_end: bool,
}

impl<R: Read + Seek> SplitReader<R> {
    pub fn new(mut file: R, range: Range<u64>) -> io::Result<Self> {
        let len = file.seek(SeekFrom::End(0))?;
        let (start, mut end) = (8 * range.start.min(len), 8 * range.end.min(len));
        let mut file = BitReader(file);
        let next_block = match file.first_block(0)?.filter(|_| start < end) {
            Some(first) if start == 0 => {
                end = end.max(first + 1);
                Some(first)
            }
            Some(first) => file.find(start.max(first + 1)..end, &[BLOCK_MARKER])?,
            None => None,
        };
        Ok(Self { file, block: None, next_block, end, skipping: start > 0, past_end: false })
    }
}

impl<R: Read + Seek> Read for SplitReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(block) = &mut self.block else {
                let Some(start) =
                    self.next_block.filter(|&start| start < self.end || !self.skipping)
                else {
                    return Ok(0);
                };
                let (stream, next_block) = self.file.cut_out(start)?;
                self.block = Some(BufReader::new(BzDecoder::new(Cursor::new(stream))));
                (self.next_block, self.past_end) = (next_block, start >= self.end);
                continue;
            };
            let available = block.fill_buf()?;
            let at_edge = self.skipping || self.past_end;
            let newline = if at_edge { memchr::memchr(b'\n', available) } else { None };
            let len = newline.map_or(available.len(), |at| at + 1);
            if len == 0 {
                self.block = None;
            } else if self.skipping {
                block.consume(len);
                self.skipping = newline.is_none();
            } else {
                let count = (&available[..len]).read(buffer)?;
                block.consume(count);
                if newline.is_some() && count == len {
                    // A block's checksum is only checked at its end.
                    io::copy(block, &mut io::sink())?;
                    (self.block, self.next_block) = (None, None);
                }
                return Ok(count);
            }
        }
    }
}
