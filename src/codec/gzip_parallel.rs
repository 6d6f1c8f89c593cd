//! One gzip member, deflated in pieces on many threads.

use std::io::{self, Write};

use crc32fast::Hasher;
use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level, compress_bound};

use super::{CompressionOutputStream, Output, OutputStream, append_with, invalid};
use crate::error::{Error, Result};
use crate::format::block::PLAIN_GZIP_HEADER;
use crate::threads::{InOrder, Pool};

/// No match reaches across pieces, which at this length costs under a hundredth of the size.
const PIECE_LEN: usize = 1 << 20;
const LAST_EMPTY_BLOCK: &[u8] = b"\x03\0";
/// What ending a piece on a byte's boundary may add.
const FLUSH_ROOM: usize = 16;

struct ParallelGzip<'a> {
    output: Output<'a>,
    level: u8,
    piece: Vec<u8>,
    running: InOrder<'static, (Vec<u8>, Hasher)>,
    /// Started by the first full piece.
    pool: Pool<'static>,
    spare_threads: usize,
    checksum: Hasher,
    len: u64,
    /// A piece may be lost, so nothing more can be written.
    has_failed: bool,
}

pub fn create(mut output: Output<'_>, level: u8, threads: usize) -> io::Result<OutputStream<'_>> {
    output.write_all(PLAIN_GZIP_HEADER)?;
    Ok(Box::new(ParallelGzip {
        output,
        level,
        piece: Vec::new(),
        running: InOrder::new(),
        pool: Pool::default(),
        spare_threads: threads,
        checksum: Hasher::new(),
        len: 0,
        has_failed: false,
    }))
}

fn deflate(piece: &[u8], level: u8) -> Result<(Vec<u8>, Hasher)> {
    let (mut deflated, mut checksum) = (Vec::new(), Hasher::new());
    checksum.update(piece);
    let mut encoder = Encoder::new(Format::Deflate, Level::new(level));
    append_with(&mut deflated, compress_bound(Format::Deflate, piece.len()) + FLUSH_ROOM, |room| {
        let progress = encoder.compress(piece, room, Flush::Sync);
        if progress.full {
            Err(invalid("the output passed its bound"))
        } else {
            Ok(progress.output.len())
        }
    })
    .map_err(|cause| Error::Codec { name: "gzip".into(), cause })?;
    Ok((deflated, checksum))
}

impl ParallelGzip<'_> {
    /// Hands on the open piece, and writes out all but `allowed` of those under way.
    fn advance(&mut self, allowed: usize) -> io::Result<()> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(io::Error::other("an earlier write to the gzip stream failed"));
        }
        let (piece, level) = (std::mem::take(&mut self.piece), self.level);
        if !piece.is_empty() {
            self.len += piece.len() as u64;
            self.running.push(&self.pool, move || deflate(&piece, level));
        }
        while self.running.len() > allowed
            && let Some((deflated, checksum)) = self.running.next().transpose()?
        {
            self.checksum.combine(&checksum);
            self.output.write_all(&deflated)?;
        }
        self.has_failed = false;
        Ok(())
    }
}

impl Write for ParallelGzip<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() == PIECE_LEN {
            if self.spare_threads > 0 {
                self.pool = Pool::new(std::mem::take(&mut self.spare_threads));
            }
            self.advance(self.pool.window())?;
            self.piece.reserve(PIECE_LEN);
        }
        let count = bytes.len().min(PIECE_LEN - self.piece.len());
        self.piece.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.advance(0)?;
        self.output.flush()
    }
}

impl CompressionOutputStream for ParallelGzip<'_> {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.advance(0)?;
        let trailer = [self.checksum.clone().finalize(), self.len as u32].map(u32::to_le_bytes);
        self.output.write_all(&[LAST_EMPTY_BLOCK, trailer.as_flattened()].concat())?;
        self.output.flush()
    }
}
