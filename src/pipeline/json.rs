//! Checking JSON and taking its white space out, with numbers and the order of keys untouched.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json_quirks::Quirks;
use super::json_scanner::find_special;
use super::reject::{rejected, unreadable};
use crate::error::{Error, Result};

pub const BOM: &[u8] = b"\xef\xbb\xbf";

pub fn not_json(cause: impl fmt::Display) -> Error {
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
pub fn minify(bytes: &mut Vec<u8>, quirks: Option<&mut Quirks>) -> Result<()> {
    if bytes.starts_with(BOM) {
        bytes.drain(..BOM.len());
    }
    serde_json::from_str::<IgnoredAny>(text(bytes)?).map_err(not_a_document)?;
    let len = Minifier::default().strip(bytes, quirks);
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
    fn strip(&mut self, bytes: &mut [u8], mut quirks: Option<&mut Quirks>) -> usize {
        // The bytes from `start` to `at` are kept, and move in one piece when white space comes.
        let (mut kept, mut start, mut at) = (0, 0, 0);
        while let Some(&byte) = bytes.get(at) {
            if std::mem::take(&mut self.escaped) {
                quirks.iter_mut().for_each(|quirks| quirks.escape(byte));
                at += 1;
            } else if self.in_string {
                let found = find_special(&bytes[at..]);
                let end = found.map_or(bytes.len(), |plain| at + plain);
                quirks.iter_mut().for_each(|quirks| quirks.text(&bytes[at..end]));
                let Some(&special) = bytes.get(end) else { break };
                self.escaped = special == b'\\';
                (self.in_string, at) = (self.escaped, end + 1);
                quirks.iter_mut().filter(|_| !self.escaped).for_each(|quirks| quirks.end_string());
            } else if byte > b' ' {
                quirks.iter_mut().for_each(|quirks| quirks.token(byte));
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

/// A checked document, minified as it is read.
pub struct Minified<'a, R>(BufReader<R>, Minifier, Option<&'a mut Quirks>);

impl<'a, R: Read> Minified<'a, R> {
    pub fn new(input: R, quirks: Option<&'a mut Quirks>) -> io::Result<Self> {
        let mut input = BufReader::new(input);
        skip_bom(&mut input).map(|()| Self(input, Minifier::default(), quirks))
    }
}

impl<R: Read> Read for Minified<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            let kept = self.1.strip(&mut buffer[..count], self.2.as_deref_mut());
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
        let at_fault = line.lines().nth(cause.line().saturating_sub(1)).unwrap_or_default();
        let at_fault =
            at_fault.as_bytes().get(cause.column().saturating_sub(1)..).unwrap_or_default();
        let place = cause
            .to_string()
            .replace(" at line 1 column ", " at column ")
            .replace(" at line ", " at its line ");
        if let Some(word) =
            ["NaN", "Infinity"].iter().find(|it| at_fault.starts_with(it.as_bytes()))
        {
            not_json(format_args!(
                "it has no {word}; write null, and in Python give allow_nan=False"
            ))
        } else if line.starts_with('{') {
            // Other records may be among them.
            let rest =
                format!("; the {} bytes after it on that line are left out too", at_fault.len());
            not_json(place + if at_fault.len() > 1000 { &rest } else { "" })
        } else {
            rejected(format!("not a JSON object: {place:.200}"))
        }
    })
}

/// Puts a checked document on one line. Spark ends a row at a carriage return too.
pub fn put_on_one_line(document: &mut Vec<u8>) {
    let Some(first) = memchr::memchr2(b'\n', b'\r', document) else { return };
    if document[first..].contains(&b'\n') {
        let len = Minifier::default().strip(document, None);
        return document.truncate(len);
    }
    document[first..].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b' ');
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
    fn quirks_are_found_wherever_a_read_ends() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let cases = [
            (r#"{"a":"\ud83d\ude00 \\ud800","b":["a","a",{"a":{},"b":"b"}], "a\n":1}"#.into(), ""),
            (format!("[{},{}]", nested(127), "9".repeat(1000)), ""),
            (r#"{"a":1,"b":{"c":[]},"a":2}"#.into(), "repeats"),
            (r#"[{},{"b":{"a":1, "a":1}}]"#.into(), "repeats"),
            (r#""\ud83d""#.into(), "has half"),
            (r#""\ud83dx\ude00""#.into(), "has half"),
            (r#""\ud83d\n""#.into(), "has half"),
            (r#"{"\uDE00":1}"#.into(), "has half"),
            (nested(129), "nests"),
            ("9".repeat(1001), "has a number"),
        ];
        for ((text, expected), step) in
            cases.iter().flat_map(|case| [1, 3, 9999].map(|n| (case, n)))
        {
            let (mut minifier, mut quirks) = (Minifier::default(), Quirks::default());
            for piece in text.clone().into_bytes().chunks_mut(step) {
                minifier.strip(piece, Some(&mut quirks));
            }
            let found = quirks.found.unwrap_or("");
            assert!(
                found.starts_with(expected) && found.is_empty() == expected.is_empty(),
                "{text}"
            );
        }
    }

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
                let kept = minifier.strip(piece, None);
                streamed.extend_from_slice(&piece[..kept]);
            }
            minify(&mut pretty, None).unwrap();
            assert_eq!([text(&pretty).unwrap(), text(&streamed).unwrap()], [&compact; 2]);
        }
    }
}
