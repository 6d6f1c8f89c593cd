//! Inflates a block's body, a frame at a time.

use std::borrow::Cow;
use std::sync::Arc;

use super::{BlockFile, Encoding};
use crate::error::Result;
use crate::format::block::{Block, Envelope, NEWLINE_MEMBER};
use crate::format::record::{Frame, Numbers};
use crate::format::require;

const MALFORMED: &str = "the data does not decompress to its stated length";

/// A checked body.
pub struct Body<'a> {
    file: &'a dyn BlockFile,
    offset: u64,
    bytes: &'a [u8],
    encoding: Option<Cow<'a, Arc<Encoding>>>,
    buffer: &'a mut Vec<u8>,
    /// The frame that `buffer` starts with.
    inflated: Option<Frame>,
}

impl<'a> Body<'a> {
    /// `buffer` is for [`Self::data`] to work in.
    #[inline]
    pub fn new(
        file: &'a dyn BlockFile,
        block: &'a Block<'_>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Self> {
        let (offset, encoding) = (block.offset, file.encoding()?);
        let bytes = file.or_corrupt(offset, block.body())?;
        Ok(Self { file, offset, bytes, encoding, buffer, inflated: None })
    }

    /// The record's frame and its inflated length, both without the member of a lone value's newline.
    #[inline]
    pub fn frame(&self, record: &Numbers) -> Result<(&'a [u8], usize)> {
        let (mut bytes, mut len) =
            (self.bytes.get(record.frame.body.clone()), record.frame.plain.len());
        if record.alone && record.place.newline && self.file.framing().envelope == Envelope::Gzip {
            (bytes, len) = (bytes.and_then(|bytes| bytes.strip_suffix(NEWLINE_MEMBER)), len - 1);
        }
        Ok((self.file.or_corrupt(self.offset, bytes.ok_or(MALFORMED))?, len))
    }

    /// The record's data. Its frame is inflated whole, and only once for all the records in it.
    #[inline]
    pub fn data(&mut self, record: &Numbers) -> Result<&[u8]> {
        let (frame, len) = self.frame(record)?;
        let start = record.place.start - record.frame.plain.start;
        let range = start..start + record.place.len;
        let Some(encoding) = &self.encoding else {
            self.check(frame.len() == len)?;
            return Ok(&frame[range]);
        };
        if self.inflated.as_ref() != Some(&record.frame) && len > 0 {
            self.inflated = None;
            self.buffer.resize(self.buffer.len().max(len), 0);
            let (stream, plain) = (encoding.stream(frame), &mut self.buffer[..len]);
            let sound = encoding.decompress(|codec, _| codec.decompress(stream, plain, len))?;
            self.check(sound)?;
            self.inflated = Some(record.frame.clone());
        }
        Ok(&self.buffer[range])
    }

    /// Appends the record's data to `out`, inflating no further than its end.
    #[inline]
    pub fn append(&mut self, record: &Numbers, out: &mut Vec<u8>) -> Result<()> {
        let Some(encoding) = self.encoding.as_ref().filter(|_| record.place.len > 0) else {
            let data = if self.encoding.is_some() { &[] } else { self.data(record)? };
            out.extend_from_slice(data);
            return Ok(());
        };
        let (frame, len) = self.frame(record)?;
        let start = record.place.start - record.frame.plain.start;
        let (stream, end) = (encoding.stream(frame), start + record.place.len);
        self.check(encoding.decompress(|decompressor, scratch| {
            if start == 0 && len <= end + 1 {
                let before = out.len();
                out.resize(before + len, 0);
                decompressor.decompress(stream, &mut out[before..], end)?;
                out.truncate(before + end);
            } else {
                scratch.resize(scratch.len().max(len), 0);
                decompressor.decompress(stream, &mut scratch[..len], end)?;
                out.extend_from_slice(&scratch[start..end]);
            }
            Ok(())
        })?)
    }

    fn check(&self, sound: bool) -> Result<()> {
        self.file.or_corrupt(self.offset, require(sound, MALFORMED))
    }
}
