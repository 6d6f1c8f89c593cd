//! A buffered reader that can look any distance ahead.

use std::io::{self, BufRead, Read};

/// The buffer grows to this while reads fill it, so that short inputs stay cheap.
const USUAL_LEN: usize = 256 << 10;

/// An error of the input comes after all the bytes that were read before it.
pub struct Lookahead<R> {
    pub input: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The number of bytes consumed.
    pub position: u64,
    failure: Option<io::Error>,
    has_ended: bool,
}

impl<R: Read> Lookahead<R> {
    pub fn new(input: R) -> Self {
        let buffer = vec![0; 4 << 10];
        Self { input, buffer, start: 0, end: 0, position: 0, failure: None, has_ended: false }
    }

    /// What has been read and not consumed.
    #[inline]
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Reads once more. False at the end, or at an error.
    pub fn extend(&mut self) -> bool {
        if self.end == self.buffer.len() {
            let is_crowded = self.start < self.buffer.len() / 2;
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            if is_crowded || self.buffer.len() < USUAL_LEN {
                self.buffer.resize(self.buffer.len() + self.buffer.len().min(8 << 20), 0);
            }
        }
        while !self.has_ended && self.failure.is_none() {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.has_ended = true,
                Ok(count) => {
                    self.end += count;
                    return true;
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => self.failure = Some(cause),
            }
        }
        false
    }

    /// The window, with at least `len` bytes unless the input ends or fails before.
    #[inline]
    pub fn peek(&mut self, len: usize) -> &[u8] {
        while self.end - self.start < len && self.extend() {}
        self.window()
    }

    /// The same, but a whole line will do, so that a pipe of short lines is not kept waiting.
    pub fn peek_start(&mut self, len: usize) -> &[u8] {
        while self.window().len() < len && !self.window().contains(&b'\n') && self.extend() {}
        self.window()
    }

    /// Puts bytes that were consumed back before the window.
    pub fn unread(&mut self, bytes: &[u8]) {
        self.buffer.splice(..self.start, bytes.iter().copied());
        (self.start, self.end) = (0, self.end - self.start + bytes.len());
        self.position -= bytes.len() as u64;
    }

    /// Consumes the bytes before the first that `stops`, which it returns.
    pub fn skip_to(&mut self, stops: impl Fn(u8) -> bool) -> Option<u8> {
        while !self.peek(1).is_empty() {
            let found = self.window().iter().position(|&byte| stops(byte));
            self.consume(found.unwrap_or(self.window().len()));
            if found.is_some() {
                return Some(self.window()[0]);
            }
        }
        None
    }

    /// Why nothing follows the window, unless the input has ended. Reading may go on after this.
    pub fn take_failure(&mut self) -> Option<io::Error> {
        self.failure.take()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }
}

/// Ends before a failure, and leaves that in the input.
#[cfg(feature = "warc")]
pub struct Sound<'a, R>(pub &'a mut Lookahead<R>);

#[cfg(feature = "warc")]
impl<R: Read> Read for Sound<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.peek(1).read(buffer).inspect(|&count| self.0.consume(count))
    }
}

impl<R: Read> BufRead for Lookahead<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.peek(1).is_empty() {
            self.take_failure().map_or(Ok(&[]), Err)
        } else {
            Ok(self.window())
        }
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        let count = count.min(self.end - self.start);
        self.start += count;
        self.position += count as u64;
    }
}

impl<R: Read> Read for Lookahead<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end
            && !self.has_ended
            && !self.has_failed()
            && buffer.len() >= 4 << 10
        {
            return self.input.read(buffer).inspect(|&count| self.position += count as u64);
        }
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
