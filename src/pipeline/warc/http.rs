//! The heads and bodies of HTTP responses.

use std::io::{self, BufRead, Read};

use brotli_decompressor::Decompressor;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use super::text;
use crate::pipeline::input::Lookahead;

pub type Headers = Vec<(String, String)>;

/// The length of the lines that start `input`, with the empty one that ends them.
pub fn head_len(input: &mut Lookahead<impl Read>, limit: usize) -> Option<usize> {
    let mut at = 0;
    while at < limit {
        match memchr::memchr(b'\n', &input.window()[at..]) {
            Some(len) if matches!(input.window()[at..at + len], [] | [b'\r']) => {
                return Some(at + len + 1);
            }
            Some(len) => at += len + 1,
            None if input.window().len() < limit && input.extend() => {}
            None => break,
        }
    }
    None
}

/// The fields after the first line of a head. Servers write anything, so a malformed line is left out.
pub fn headers(head: &[u8]) -> Headers {
    let fields = memchr::memchr(b'\n', head).map_or(&[][..], |end| &head[end + 1..]);
    // The parser takes no other version, and no head that lacks its end.
    let head = [b"HTTP/1.1 200 OK\r\n", fields, b"\r\n\r\n"].concat();
    let mut room = vec![httparse::EMPTY_HEADER; memchr::memchr_iter(b'\n', &head).count()];
    let mut response = httparse::Response::new(&mut room);
    let parsed = httparse::ParserConfig::default()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .ignore_invalid_headers_in_responses(true)
        .parse_response(&mut response, &head);
    let unfolded = |value: &[u8]| match value.contains(&b'\n') {
        true => Vec::from_iter(text(value).lines().map(str::trim)).join(" "),
        false => text(value),
    };
    let found = if parsed.is_ok() { &*response.headers } else { &*room };
    let named = found.iter().filter(|header| !header.name.is_empty());
    named.map(|header| (header.name.into(), unfolded(header.value))).collect()
}

/// The status in the first line of a head.
pub fn status(head: &[u8]) -> Option<u16> {
    let mut words = head.strip_prefix(b"HTTP/")?.split(u8::is_ascii_whitespace);
    str::from_utf8(words.find(|word| word.len() == 3 && word.iter().all(u8::is_ascii_digit))?)
        .ok()?
        .parse()
        .ok()
}

/// The comma-separated words of all the headers with this name, in lower case.
pub fn words(headers: &Headers, name: &str) -> Vec<String> {
    let values = headers.iter().filter(|header| header.0.eq_ignore_ascii_case(name));
    let words =
        values.flat_map(|header| header.1.split(',')).map(|word| word.trim().to_ascii_lowercase());
    words.filter(|word| !word.is_empty() && word != "identity").collect()
}

/// The `ETag`, whether weak or strong.
pub fn entity_tag(headers: &Headers) -> Option<&str> {
    let header = headers.iter().find(|header| header.0.eq_ignore_ascii_case("ETag"))?;
    Some(header.1.trim().trim_start_matches("W/"))
}

/// Undoes a content coding.
pub fn decode<'a>(coding: &str, body: Box<dyn Read + 'a>) -> io::Result<Box<dyn Read + 'a>> {
    let mut body = Lookahead::new(body);
    Ok(match coding {
        "gzip" | "x-gzip" => Box::new(GzipMembers(Some(GzDecoder::new(body)))),
        "deflate" => match *body.peek(2) {
            [method, flags, ..]
                if method & 15 == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 =>
            {
                Box::new(ZlibDecoder::new(body))
            }
            // Some servers leave out zlib's wrapper.
            _ => Box::new(Unchecked::new(DeflateDecoder::new(body), |decoder, len| {
                // They may keep its checksum.
                decoder.get_mut().peek(5).len() <= if len > 0 { 4 } else { 0 }
            })),
        },
        // Its second read at the end fails if there is more input.
        "br" => Box::new(Unchecked::new(Decompressor::new(body, 16 << 10), |decoder, len| {
            len > 0 || decoder.read(&mut [0]).is_ok()
        })),
        "zstd" => Box::new(zstd::Decoder::with_buffer(body)?),
        _ => return Err(io::Error::other(format!("the coding {coding:.40?} is unknown"))),
    })
}

/// As in browsers, other bytes after a member are ignored.
struct GzipMembers<R>(Option<GzDecoder<Lookahead<R>>>);

impl<R: Read> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0
                || buffer.is_empty()
                || !member.get_mut().peek(3).starts_with(b"\x1f\x8b\x08")
            {
                return Ok(count);
            }
            self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Decodes a coding without magic or checksum. A body that a crawler has decoded already can pass for
/// one, but not for long, and hardly ends where the coding does.
struct Unchecked<D> {
    decoder: D,
    len: u64,
    may_end: fn(&mut D, u64) -> bool,
}

impl<D> Unchecked<D> {
    fn new(decoder: D, may_end: fn(&mut D, u64) -> bool) -> Self {
        Self { decoder, len: 0, may_end }
    }
}

impl<D: Read> Read for Unchecked<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.decoder.read(buffer) {
            read if self.len >= 1024 || buffer.is_empty() => read,
            Ok(0) if (self.may_end)(&mut self.decoder, self.len) => Ok(0),
            Ok(0) | Err(_) => Err(io::Error::other("the body is not in its coding")),
            read => read.inspect(|&count| self.len += count as u64),
        }
    }
}

/// A body without its chunks' framing. One that has none, whatever its headers say, is left as it is.
pub fn unchunk<'a>(body: Box<dyn Read + 'a>) -> Box<dyn Read + 'a> {
    let is_no_trailer = |rest: &[u8]| !rest.trim_ascii().is_empty() && !rest.contains(&b':');
    let mut input = Lookahead::new(body);
    match chunk_size(&mut input) {
        // Only trailers may follow the last chunk.
        Ok((len, 0)) if is_no_trailer(&input.window()[len..]) => Box::new(input),
        Ok(_) => Box::new(Chunks { input, left: 0, has_ended: false }),
        Err(_) => Box::new(input),
    }
}

/// The length of the line that starts a chunk, and the chunk's own.
fn chunk_size(input: &mut Lookahead<impl Read>) -> io::Result<(usize, u64)> {
    let start = input.peek(1024);
    let blank = start.iter().take(2).take_while(|byte| b"\r\n".contains(byte)).count();
    match httparse::parse_chunk_size(&start[blank..start.len().min(1024)]) {
        Ok(httparse::Status::Complete((len, size))) if start[blank].is_ascii_hexdigit() => {
            Ok((blank + len, size))
        }
        Ok(httparse::Status::Partial) if start.len() < 1024 => {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
        _ => Err(io::Error::other("a chunk's length is malformed")),
    }
}

struct Chunks<R> {
    input: Lookahead<R>,
    left: u64,
    has_ended: bool,
}

impl<R: Read> Read for Chunks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && !self.has_ended {
            let (line_len, size) = chunk_size(&mut self.input)?;
            self.input.consume(line_len);
            (self.left, self.has_ended) = (size, size == 0);
        }
        let count = self.input.by_ref().take(self.left).read(buffer)?;
        self.left -= count as u64;
        if count == 0 && self.left > 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(count)
    }
}
