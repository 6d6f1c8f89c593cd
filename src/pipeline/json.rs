//! Checking JSON and taking its white space out, with numbers and the order of keys untouched.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::reject::{rejected, unreadable};
use crate::error::{Error, Result};

pub const BOM: &[u8] = b"\xef\xbb\xbf";

fn not_json(cause: impl fmt::Display) -> Error {
    rejected(format!("not JSON: {cause}"))
}

fn not_a_document(cause: serde_json::Error) -> Error {
    if cause.is_io() {
        return unreadable(io::Error::from(cause));
    }
    if cause.line() > 1 && cause.to_string().starts_with("trailing characters") {
        return rejected(format!(
            "not one JSON document: more starts at line {}, as in JSON Lines",
            cause.line()
        ));
    }
    not_json(cause)
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| rejected(format!("not UTF-8: {cause}")))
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
    let mut input = BufReader::new(Utf8Checker::new(input));
    skip_bom(&mut input).map_err(|cause| not_a_document(serde_json::Error::io(cause)))?;
    serde_json::from_reader::<_, IgnoredAny>(&mut input).map_err(not_a_document)?;
    // The parser does not check the strings that it skips.
    if input.get_ref().is_text() { Ok(()) } else { Err(rejected("not UTF-8")) }
}

fn skip_bom(input: &mut impl BufRead) -> io::Result<()> {
    if input.fill_buf()?.starts_with(BOM) {
        input.consume(BOM.len());
    }
    Ok(())
}

/// Notes whether the bytes that pass are UTF-8.
pub struct Utf8Checker<R> {
    input: R,
    /// The start of a character, or `None` after bytes that are none.
    unfinished: Option<Vec<u8>>,
}

impl<R> Utf8Checker<R> {
    pub fn new(input: R) -> Self {
        Self { input, unfinished: Some(Vec::new()) }
    }

    pub fn is_text(&self) -> bool {
        self.unfinished.as_ref().is_some_and(Vec::is_empty)
    }
}

impl<R: Read> Read for Utf8Checker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if let Some(unfinished) = &mut self.unfinished {
            unfinished.extend_from_slice(&buffer[..count]);
            match str::from_utf8(unfinished) {
                Ok(_) => unfinished.clear(),
                Err(cause) if cause.error_len().is_none() => {
                    drop(unfinished.drain(..cause.valid_up_to()))
                }
                Err(_) => self.unfinished = None,
            }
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
        // The bytes from `start` to `at` are kept, and move in one piece when white space comes.
        let (mut kept, mut start, mut at) = (0, 0, 0);
        while let Some(&byte) = bytes.get(at) {
            if std::mem::take(&mut self.escaped) {
                at += 1;
            } else if self.in_string {
                let Some(plain) = find_quote_or_backslash(&bytes[at..]) else { break };
                self.escaped = bytes[at + plain] == b'\\';
                (self.in_string, at) = (self.escaped, at + plain + 1);
            } else if byte > b' ' {
                (self.in_string, at) = (byte == b'"', at + 1);
            } else {
                // In valid JSON, only white space is this low outside a string.
                bytes.copy_within(start..at, kept);
                kept += at - start;
                at += bytes[at..].iter().take_while(|&&byte| byte <= b' ').count();
                start = at;
            }
        }
        bytes.copy_within(start.., kept);
        kept + bytes.len() - start
    }
}

/// Looks at eight bytes at a time. Most strings are too short to pay for a call into vector code.
fn find_quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets lies in the lowest byte that is zero.
    let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let (words, rest) = bytes.as_chunks();
    for (number, word) in words.iter().copied().map(u64::from_le_bytes).enumerate() {
        let found = zeros(word ^ (ONES * b'"' as u64)) | zeros(word ^ (ONES * b'\\' as u64));
        if found != 0 {
            return Some(8 * number + found.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|byte| b"\"\\".contains(byte)).map(|at| 8 * words.len() + at)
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

pub fn is_valid(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// Checks that `line` is one object, and shows `visit` each name and value as written.
pub fn for_each_member<'a>(line: &'a [u8], visit: impl FnMut(&'a str, &'a str)) -> Result<()> {
    let line = text(line)?;
    let mut parser = serde_json::Deserializer::from_str(line);
    parser.deserialize_map(MemberVisitor(visit)).and_then(|()| parser.end()).map_err(|cause| {
        let cause = cause.to_string().replace(" at line 1 column ", " at column ");
        if line.contains("}\r{") {
            rejected("these lines end in CR alone, where JSON Lines has LF or CRLF")
        } else if line.starts_with('{') {
            not_json(cause)
        } else {
            rejected(format!("not a JSON object: {cause:.200}"))
        }
    })
}

/// Checks one line, and returns the string or number in the top-level `field`.
pub fn key_of(line: &[u8], field: &str) -> Result<Vec<u8>> {
    let (mut found, mut count) = (None, 0);
    for_each_member(line, |name, value| {
        if unquote(name).is_ok_and(|name| name == field) {
            found = Some(value);
            count += 1;
        }
    })?;
    let reject = |reason: String| Err(rejected(reason));
    match found {
        Some(_) if count > 1 => reject(format!("the field {field:?} appears twice")),
        Some(value) if value.starts_with('"') => {
            Ok(unquote(value).map_err(not_json)?.as_bytes().into())
        }
        Some(value) if value.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {
            Ok(value.as_bytes().into())
        }
        Some(_) => reject(format!("the field {field:?} is neither a string nor a number")),
        None => reject(format!("no field {field:?}{}", other_names(line, field)?)),
    }
}

/// The field that was probably meant, or else the first few that could hold a key.
fn other_names(line: &[u8], field: &str) -> Result<String> {
    let (mut similar, mut others) = (None, Vec::new());
    for_each_member(line, |name, value| {
        if name.trim_matches('"').trim().eq_ignore_ascii_case(field) {
            similar.get_or_insert(name);
        } else if others.len() < 8 && name.len() < 50 && !value.starts_with(['{', '[']) {
            others.push(name);
        }
    })?;
    Ok(match similar {
        Some(similar) => format!(", but there is {similar}"),
        None if others.is_empty() => String::new(),
        None => format!("; there is {}", others.join(", ")),
    })
}

/// Spark ends a row at a carriage return. In valid JSON one can only be white space.
pub fn blank_carriage_returns(document: &mut [u8]) {
    let mut rest = document;
    while let Some(at) = memchr::memchr(b'\r', rest) {
        rest[at] = b' ';
        rest = &mut rest[at..];
    }
}

/// Bytes as one member of a JSON object, the way that dumps and exports write a key:
/// `"name":"text"`, or `"name_base64":"…"` if they are not UTF-8. `name` is not escaped.
///
/// ```
/// assert_eq!(gzstore::pipeline::json_member("key", b"\xff"), r#""key_base64":"/w==""#);
/// ```
pub fn json_member(name: &str, bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => format!("\"{name}\":{}", serde_json::to_string(text).unwrap_or_default()),
        Err(_) => format!("\"{name}_base64\":\"{}\"", BASE64_STANDARD.encode(bytes)),
    }
}

pub fn unquote(string: &str) -> serde_json::Result<std::borrow::Cow<'_, str>> {
    if string.contains('\\') {
        serde_json::from_str::<String>(string).map(Into::into)
    } else {
        Ok(string[1..string.len() - 1].into())
    }
}

/// Passes on an object's members and keeps none, as a line may have millions.
struct MemberVisitor<F>(F);

impl<'de, F: FnMut(&'de str, &'de str)> Visitor<'de> for MemberVisitor<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0(name.get(), value.get());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_goes_only_outside_strings_wherever_a_read_ends() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..2000 {
            let mut string = || -> String {
                let letters = ['"', '\\', ' ', '\n', '#', ']', 'é', 'ܢ', 'a', 'b', 'c', 'd', 'e'];
                (0..random.usize(..30)).filter_map(|_| random.choice(letters)).collect()
            };
            let value = serde_json::json!([string(), { string(): [1.5, string(), {}] }, null]);
            let (mut pretty, compact) = (format!(" {value:#}\r\n").into_bytes(), value.to_string());
            let (mut minifier, mut streamed) = (Minifier::default(), Vec::new());
            for piece in pretty.clone().chunks_mut(random.usize(1..40)) {
                let kept = minifier.strip(piece);
                streamed.extend_from_slice(&piece[..kept]);
            }
            minify(&mut pretty).unwrap();
            assert_eq!([text(&pretty).unwrap(), text(&streamed).unwrap()], [&compact; 2]);
        }
    }
}
