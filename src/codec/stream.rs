//! Adapters from the compression crates' streams to ours.

use std::io::{self, BufRead, BufReader, Read, Write};

use super::{CompressionOutputStream, Input, Output, OutputStream};

pub fn buffered(input: Input<'_>) -> BufReader<Input<'_>> {
    BufReader::with_capacity(64 << 10, input)
}

/// Makes an output stream of an encoder and the function that ends it.
pub fn finishing<'a, W: Write + Send + 'a>(
    encoder: W,
    finish: fn(W) -> io::Result<Output<'a>>,
) -> OutputStream<'a> {
    Box::new(Finishing { encoder, finish })
}

struct Finishing<'a, W> {
    encoder: W,
    finish: fn(W) -> io::Result<Output<'a>>,
}

impl<W: Write> Write for Finishing<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.encoder.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()
    }
}

impl<W: Write + Send> CompressionOutputStream for Finishing<'_, W> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        (self.finish)(self.encoder)?.flush()
    }
}

/// Reads joined streams with a decoder that stops after one.
pub fn joined<'a, D: Read + Send + 'a>(
    input: BufReader<Input<'a>>,
    start: fn(BufReader<Input<'a>>) -> D,
    end: fn(D) -> BufReader<Input<'a>>,
) -> Input<'a> {
    Box::new(Joined { decoder: Some(start(input)), between: None, start, end })
}

struct Joined<R, D> {
    decoder: Option<D>,
    /// The input after the end of a stream, until more of it has come.
    between: Option<R>,
    start: fn(R) -> D,
    end: fn(D) -> R,
}

impl<R: BufRead, D: Read> Read for Joined<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.between.as_mut().map(at_end).transpose()? == Some(false) {
                self.decoder = self.between.take().map(self.start);
            }
            let Some(decoder) = &mut self.decoder else { return Ok(0) };
            let count = decoder.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.between = self.decoder.take().map(self.end);
        }
    }
}

/// Fills the buffer, again if a signal interrupts that, and says whether the input has ended.
pub fn at_end(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            filled => return filled.map(<[u8]>::is_empty),
        }
    }
}

/// Looks at the first bytes, and returns the input with those put back.
#[cfg(feature = "snappy")]
pub fn starts_with<'a>(mut input: Input<'a>, magic: &[u8]) -> io::Result<(bool, Input<'a>)> {
    let mut start = Vec::new();
    input.by_ref().take(magic.len() as u64).read_to_end(&mut start)?;
    Ok((start == magic, Box::new(io::Cursor::new(start).chain(input))))
}
