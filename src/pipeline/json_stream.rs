//! Cuts a stream of JSON into records, however they are laid out. The workers parse them.
//!
//! A record that is malformed must not take others with it, nor may an object inside it pass for a
//! record. So it ends where a line starts as a record would, no further in than its own start.

use std::io::{BufRead, Read};
use std::path::Path;
use std::sync::Arc;

use super::input::{Lookahead, Text};
use super::item::Item;
use super::json::BOM;
use super::json_scanner::{Scanner, Stop};
use super::record::Record;
use super::reject::Origin;
use super::source::Emit;
use crate::error::Result;

const MAX_RECORD_LEN: usize = 64 << 20;

pub fn read(text: Text<'_>, key_field: &Arc<str>, emit: Emit<'_>) -> Result<()> {
    let decoded =
        encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).build(text.input);
    let mut stream = JsonStream {
        input: Lookahead::new(decoded),
        path: text.path,
        line: 1,
        indent: 0,
        is_line_start: true,
        array_line: None,
        lacks_comma: false,
        scanned_to: 0,
    };
    if stream.input.peek_start(5).starts_with(b"WARC/") {
        return emit(stream.reject("this is WARC; give --format warc, and no --key-field".into()));
    }
    while let Some(first) = stream.skip_separators() {
        // A crawler that was killed and run again has started another array.
        if first == b'['
            && (stream.lacks_comma || stream.input.peek(3).starts_with(b"[\n{"))
            && let Some(cut) = stream.abandon_array()
        {
            emit(cut)?;
            continue;
        }
        stream.lacks_comma = true;
        let origin = stream.origin();
        let Some(len) = stream.whole_line_len().or_else(|| stream.measure(first)) else {
            let reason = format!("the record is longer than the limit of {MAX_RECORD_LEN} bytes");
            emit(Item::Rejected(origin.reject(reason)))?;
            continue;
        };
        let value = stream.input.window()[..len].trim_ascii_end().to_vec();
        stream.consume(len);
        // What a failure has cut off is part of that.
        let is_cut = stream.input.window().is_empty() && stream.input.has_failed();
        if is_cut && !super::json::is_valid(&value) {
            break;
        }
        emit(Item::Line(Record { origin, ..Record::new([], value) }, key_field.clone()))?;
    }
    match stream.input.take_failure() {
        Some(cause) => emit(stream.reject(format!("cannot be read from here on: {cause}"))),
        None => stream.abandon_array().map_or(Ok(()), emit),
    }
}

struct JsonStream<R> {
    input: Lookahead<R>,
    path: Arc<Path>,
    line: u64,
    /// The blanks that the line starts with, and whether nothing else of it has been consumed.
    indent: usize,
    is_line_start: bool,
    /// Where the array began whose elements these are.
    array_line: Option<u64>,
    /// None has come since the last record.
    lacks_comma: bool,
    /// A malformed record was followed this far. The records in it are not followed as far again.
    scanned_to: u64,
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

impl<R: Read> JsonStream<R> {
    fn origin(&self) -> Origin {
        let offset = (!self.is_line_start).then_some(self.input.position);
        Origin::File { path: self.path.clone(), line: Some(self.line), offset, key: None }
    }

    fn reject(&self, reason: String) -> Item {
        Item::Rejected(self.origin().reject(reason))
    }

    /// The rejection of an array that is still open.
    fn abandon_array(&mut self) -> Option<Item> {
        let line = self.array_line.take()?;
        Some(self.reject(format!("the array from line {line} on is cut short")))
    }

    fn consume(&mut self, len: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.input.window()[..len]).count() as u64;
        self.is_line_start = false;
        self.input.consume(len);
    }

    /// Moves to the next record, and returns its first byte.
    fn skip_separators(&mut self) -> Option<u8> {
        loop {
            let byte = *self.input.peek(1).first()?;
            match byte {
                b'\n' => (self.line, self.indent, self.is_line_start) = (self.line + 1, 0, true),
                b' ' | b'\t' => self.indent += usize::from(self.is_line_start),
                // 0x1e starts each text of a JSON sequence.
                b'\r' | 0x1e => {}
                // Files that were joined have a byte order mark in the middle too.
                0xef if self.input.peek(BOM.len()).starts_with(BOM) => {
                    self.input.consume(BOM.len() - 1)
                }
                b',' if self.array_line.is_some() || !self.is_line_start => {
                    (self.is_line_start, self.lacks_comma) = (false, false)
                }
                b']' if self.array_line.is_some() => {
                    (self.array_line, self.is_line_start) = (None, false)
                }
                b'[' if self.array_line.is_none() && self.opens_array() => {
                    (self.array_line, self.is_line_start) = (Some(self.line), false);
                    self.lacks_comma = false;
                }
                _ => return Some(byte),
            }
            self.input.consume(1);
        }
    }

    /// As against a line such as `[INFO] started`, or `[2026-01-05 14:30]`.
    fn opens_array(&mut self) -> bool {
        let Some(at) = self.find(1, |byte| !byte.is_ascii_whitespace()) else { return true };
        let end = self.find(at, |byte| b",]\n{[\"".contains(&byte));
        let first = &self.input.window()[at..end.unwrap_or(at)];
        end == Some(at) || super::json::is_valid(first)
    }

    /// The first byte from `at` on that `stops`, unless the input ends or the limit is far passed.
    fn find(&mut self, mut at: usize, stops: impl Fn(u8) -> bool) -> Option<usize> {
        while at < self.input.peek(at + 1).len() && at < MAX_RECORD_LEN + (1 << 20) {
            let window = self.input.window();
            match window[at..].iter().position(|&byte| stops(byte)) {
                Some(distance) => return Some(at + distance),
                None => at = window.len(),
            }
        }
        None
    }

    /// The quick way through JSON Lines: the length of a line that has been read, and is one object by
    /// its braces, whether or not they lie in strings.
    #[inline]
    fn whole_line_len(&self) -> Option<usize> {
        let window = self.input.window();
        if self.array_line.is_some() || !self.is_line_start || window[0] != b'{' {
            return None;
        }
        let line = window[..memchr::memchr(b'\n', window)?].trim_ascii_end();
        let mut depth = 0;
        for at in memchr::memchr2_iter(b'{', b'}', line) {
            if line[at] == b'{' && line[..at].trim_ascii_end().ends_with(b"}") {
                return None;
            }
            depth += if line[at] == b'{' { 1 } else { -1 };
            if depth == 0 {
                return (at + 1 == line.len() && at < MAX_RECORD_LEN).then_some(line.len());
            }
        }
        None
    }

    /// The length of the record that starts the window. One that is too long is consumed instead.
    fn measure(&mut self, first: u8) -> Option<usize> {
        let in_array = self.array_line.is_some();
        let mut scanner = Scanner::new(first, in_array);
        let (mut at, mut is_too_long, mut lines) = (0, false, 1);
        // Where the next record starts if this one turns out to be malformed.
        let mut fallback = None;
        let mut is_pretty = false;
        let len = loop {
            if at > MAX_RECORD_LEN {
                if let Some(end) = fallback {
                    break end;
                }
                is_too_long = true;
                self.consume(std::mem::take(&mut at));
            }
            match scanner.scan(self.input.window(), &mut at) {
                Stop::More if at > MAX_RECORD_LEN || self.input.extend() => {}
                Stop::More => break fallback.unwrap_or(at),
                Stop::Closed if self.may_follow(at) => break at,
                Stop::Closed => scanner.is_broken = true,
                Stop::Newline => {
                    is_pretty |= lines == 1 && self.input.window()[..at].trim_ascii_end() == b"{";
                    // A record of one line has no other that belongs to it.
                    if scanner.is_broken && (fallback.is_some() || lines == 1 && !is_pretty) {
                        break fallback.unwrap_or(at);
                    }
                    let Some(next) = self.find(at, |byte| !byte.is_ascii_whitespace()) else {
                        break fallback.unwrap_or(at);
                    };
                    let window = self.input.window();
                    let indent =
                        window[..next].iter().rev().take_while(|&&byte| is_blank(byte)).count();
                    scanner.is_indented |= lines == 1 && indent > self.indent;
                    scanner.is_broken |= !scanner.can_take(window[next]);
                    // Its last line may be the next record's first, as in `}, {`.
                    let is_last_line = window[next] == b'}' && indent == self.indent;
                    if scanner.is_broken
                        && is_pretty
                        && scanner.is_indented
                        && is_last_line
                        && fallback.is_none()
                    {
                        break next + 1;
                    }
                    let is_outside = match window[next] {
                        b'{' => indent <= self.indent,
                        b']' => in_array && scanner.is_broken && indent < self.indent.max(1),
                        _ => false,
                    };
                    let restarts =
                        is_outside && (!is_pretty || scanner.is_indented || !scanner.wants_value());
                    let was_followed = self.input.position < self.scanned_to;
                    if scanner.is_broken && (fallback.is_some() || lines == 1 && !is_pretty)
                        || restarts && (scanner.is_broken || was_followed)
                    {
                        break fallback.unwrap_or(at);
                    }
                    fallback = fallback.or(restarts.then_some(at));
                    (at, lines) = (next, lines + 1);
                }
            }
        };
        if len < at {
            self.scanned_to = self.scanned_to.max(self.input.position + at as u64);
        }
        // The rest of a line that is lost may be the end of its array.
        let lost = self.input.window()[..len].trim_ascii_end();
        if scanner.is_broken && self.array_line == Some(self.line) && lost.ends_with(b"]") {
            self.array_line = None;
        }
        if is_too_long || len > MAX_RECORD_LEN {
            self.consume(len);
            return None;
        }
        Some(len)
    }

    /// Whether what comes next on the line is right after a record. If not, that has closed too early.
    fn may_follow(&mut self, end: usize) -> bool {
        let mut next =
            |from| self.find(from, |byte| !is_blank(byte)).map(|at| (at, self.input.window()[at]));
        let (after, in_array) = (next(end), self.array_line.is_some());
        match after {
            None | Some((_, b'\n' | b'{' | b'[' | 0x1e | 0xef)) => true,
            Some((_, b']')) => in_array,
            Some((at, b',')) => {
                let further =
                    self.find(at + 1, |byte| !is_blank(byte)).map(|at| self.input.window()[at]);
                in_array || self.indent == 0 && matches!(further, None | Some(b'\n' | b'{'))
            }
            Some(_) => false,
        }
    }
}
