//! Checking JSON and taking its white space out, with numbers and the order of keys untouched.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

pub const BOM: &[u8] = b"\xef\xbb\xbf";

fn not_json(cause: impl fmt::Display) -> Error {
    Error::Rejected(format!("not JSON: {cause}"))
}

fn not_a_document(cause: serde_json::Error) -> Error {
    if cause.line() > 1 && cause.to_string().starts_with("trailing characters") {
        return Error::Rejected(format!(
            "not one JSON document: more starts at line {}, as in JSON Lines",
            cause.line()
        ));
    }
    not_json(cause)
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| Error::Rejected(format!("not UTF-8: {cause}")))
}

/// Checks a document and minifies it in place.
pub fn minify(bytes: &mut Vec<u8>) -> Result<()> {
    if bytes.starts_with(BOM) {
        bytes.drain(..BOM.len());
    }
    serde_json::from_str::<IgnoredAny>(text(bytes)?).map_err(not_a_document)?;
    let len = Minifier::default().strip(bytes);
    bytes.truncate(len);
    Ok(())
}

/// Checks a document that is too long to hold.
pub fn check_stream(input: impl Read) -> Result<()> {
    let mut input = BufReader::new(Utf8 { input, unfinished: Vec::new() });
    skip_bom(&mut input).map_err(not_json)?;
    serde_json::from_reader::<_, IgnoredAny>(input).map(drop).map_err(not_a_document)
}

fn skip_bom(input: &mut impl BufRead) -> io::Result<()> {
    if input.fill_buf()?.starts_with(BOM) {
        input.consume(BOM.len());
    }
    Ok(())
}

/// Fails on bytes that are not UTF-8, which the parser does not check in strings that it skips.
struct Utf8<R> {
    input: R,
    unfinished: Vec<u8>,
}

impl<R: Read> Read for Utf8<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.unfinished.extend_from_slice(&buffer[..count]);
        match str::from_utf8(&self.unfinished) {
            Ok(_) => self.unfinished.clear(),
            Err(cause) if cause.error_len().is_none() => {
                drop(self.unfinished.drain(..cause.valid_up_to()))
            }
            Err(_) => return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8")),
        }
        Ok(count)
    }
}

#[derive(Default)]
struct Minifier {
    in_string: bool,
    escaped: bool,
}

impl Minifier {
    /// Moves the bytes that matter to the front, and returns their number.
    fn strip(&mut self, bytes: &mut [u8]) -> usize {
        let (mut kept, mut at) = (0, 0);
        while at < bytes.len() {
            // Most of a document is inside strings, which move in bulk up to a quote or backslash.
            if self.in_string && !self.escaped {
                let plain = memchr::memchr2(b'"', b'\\', &bytes[at..]).unwrap_or(bytes.len() - at);
                bytes.copy_within(at..at + plain, kept);
                (kept, at) = (kept + plain, at + plain);
            }
            let Some(&byte) = bytes.get(at) else { break };
            bytes[kept] = byte;
            // In valid JSON, only white space is this low outside a string.
            (kept, at) = (kept + usize::from(byte > b' '), at + 1);
            self.in_string ^= byte == b'"' && !self.escaped;
            self.escaped = byte == b'\\' && !self.escaped;
        }
        kept
    }
}

/// A checked document, minified as it is read.
pub struct Minified<R>(BufReader<R>, Minifier);

impl<R: Read> Minified<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let mut input = BufReader::new(input);
        skip_bom(&mut input).map(|()| Self(input, Minifier::default()))
    }
}

impl<R: Read> Read for Minified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            let kept = self.1.strip(&mut buffer[..count]);
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

/// How much of a document some text is.
pub enum Extent {
    Whole,
    Unfinished,
    Malformed,
}

pub fn extent(text: &[u8]) -> Extent {
    match serde_json::from_slice::<IgnoredAny>(text) {
        Ok(_) => Extent::Whole,
        Err(cause) if cause.is_eof() => Extent::Unfinished,
        Err(_) => Extent::Malformed,
    }
}

/// Checks one line, and returns the string or number in the top-level `field`.
pub fn key_of(line: &[u8], field: &str) -> Result<Vec<u8>> {
    let line = text(line)?;
    let mut parser = serde_json::Deserializer::from_str(line);
    let members = parser
        .deserialize_map(Members)
        .and_then(|members| parser.end().map(|()| members))
        .map_err(|cause| {
            let cause = cause.to_string().replace(" at line 1 column ", " at column ");
            if line.starts_with('{') {
                not_json(cause)
            } else {
                Error::Rejected(format!("not a JSON object: {cause:.200}"))
            }
        })?;
    let reject = |reason: String| Err(Error::Rejected(reason));
    let mut values = members
        .iter()
        .filter(|(name, _)| unquote(name).is_ok_and(|name| name == field))
        .map(|(_, value)| value);
    match (values.next(), values.next()) {
        (Some(value), None) if value.starts_with('"') => {
            Ok(unquote(value).map_err(not_json)?.as_bytes().into())
        }
        (Some(value), None)
            if value.starts_with(|first: char| first == '-' || first.is_ascii_digit()) =>
        {
            Ok(value.as_bytes().into())
        }
        (Some(_), None) => reject(format!("the field {field:?} is neither a string nor a number")),
        (Some(_), Some(_)) => reject(format!("the field {field:?} appears twice")),
        (None, _) => match members
            .iter()
            .find(|(name, _)| name.trim_matches('"').trim().eq_ignore_ascii_case(field))
        {
            Some((similar, _)) => reject(format!("no field {field:?}, but there is {similar}")),
            None => reject(format!("no field {field:?}")),
        },
    }
}

fn unquote(string: &str) -> serde_json::Result<std::borrow::Cow<'_, str>> {
    if string.contains('\\') {
        serde_json::from_str::<String>(string).map(Into::into)
    } else {
        Ok(string[1..string.len() - 1].into())
    }
}

/// An object's names and values, as written.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(&'de str, &'de str)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry::<&RawValue, &RawValue>().transpose());
        entries.map(|entry| entry.map(|(name, value)| (name.get(), value.get()))).collect()
    }
}
