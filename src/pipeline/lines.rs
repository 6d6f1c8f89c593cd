//! Splits JSON Lines into records.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::json::{self, BOM, Extent};
use super::record::{Item, Origin, Record};

const MAX_LINE_LEN: usize = 64 << 20;
/// A document that is still going on after this many lines, or three lines and this many bytes, is
/// not followed to its end.
const MAX_LINES_AHEAD: usize = 64;
const MAX_BYTES_AHEAD: usize = 1 << 20;

pub(super) struct Lines {
    /// `None` once the file is finished or given up.
    input: Option<BufReader<Box<dyn Read + Send>>>,
    path: Arc<Path>,
    key_field: Arc<str>,
    number: u64,
    /// Lines that are not blank, trimmed, with their numbers.
    ahead: VecDeque<(u64, Vec<u8>)>,
    failure: Option<io::Error>,
}

impl Lines {
    pub fn new(input: Box<dyn Read + Send>, path: Arc<Path>, key_field: Arc<str>) -> Self {
        let input = Some(BufReader::with_capacity(256 << 10, input));
        Self { input, path, key_field, number: 0, ahead: VecDeque::new(), failure: None }
    }

    /// Reads until line `at` is ahead, or returns false.
    fn look_ahead(&mut self, at: usize) -> bool {
        while let Some(input) = self.input.as_mut().filter(|_| self.ahead.len() <= at) {
            self.number += 1;
            match read_line(input) {
                Ok(Some(line)) => {
                    self.ahead.extend((!line.is_empty()).then_some((self.number, line)))
                }
                ended => (self.input, self.failure) = (None, ended.err()),
            }
        }
        at < self.ahead.len()
    }

    /// If an array or a document of several lines comes next, takes it away and says what it is.
    /// Otherwise an object on a line inside it would pass for a record.
    fn take_other_shape(&mut self) -> Option<String> {
        let first = &self.ahead[0].1;
        let count = |brace| first.iter().filter(|&&byte| byte == brace).count();
        let shape = match (first.first(), first.last()) {
            (Some(b'['), _) => "a JSON array, not JSON Lines; `jq -c '.[]'` converts it",
            (Some(b'{'), last) if last != Some(&b'}') || count(b'{') != count(b'}') => {
                "pretty-printed JSON, not JSON Lines; `jq -c .` converts it"
            }
            _ => return None,
        };
        let (mut text, mut lines) = (Vec::new(), 0);
        while lines < MAX_LINES_AHEAD
            && (lines < 3 || text.len() < MAX_BYTES_AHEAD)
            && self.look_ahead(lines)
        {
            text.extend(self.ahead[lines].1.iter().chain(b"\n"));
            lines += 1;
            match json::extent(&text) {
                Extent::Whole if lines == 1 && text.starts_with(b"{") => return None,
                Extent::Whole => {
                    self.ahead.drain(..lines);
                    return Some(format!("this is {shape}"));
                }
                Extent::Unfinished => {}
                Extent::Malformed => return None,
            }
        }
        // A line that was cut after a colon or comma takes in one whole record, but never two.
        (lines >= 3).then(|| {
            (self.input, self.ahead) = (None, VecDeque::new());
            format!("from here on this is {shape}")
        })
    }
}

/// The next line, trimmed. One that is too long is cut just past the limit.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input.take(MAX_LINE_LEN as u64 + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.len() > MAX_LINE_LEN && !line.ends_with(b"\n") {
        return input.skip_until(b'\n').map(|_| Some(line));
    }
    line.truncate(line.trim_ascii_end().len());
    // Files that were joined have a byte order mark in the middle too.
    let kept = line.strip_prefix(BOM).unwrap_or(&line).trim_ascii_start().len();
    line.drain(..line.len() - kept);
    Ok(Some(line))
}

impl Iterator for Lines {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let path = self.path.clone();
        let reject = |number, reason| {
            Item::Rejected(Origin::File(path.clone(), Some(number)).reject(reason))
        };
        if !self.look_ahead(0) {
            return self
                .failure
                .take()
                .map(|cause| reject(self.number, format!("cannot be read from here on: {cause}")));
        }
        let (number, first) = &self.ahead[0];
        let number = *number;
        if first.len() > MAX_LINE_LEN {
            let what = if first.starts_with(b"[") {
                "this is a JSON array, not JSON Lines, and "
            } else {
                ""
            };
            self.ahead.pop_front();
            return Some(reject(
                number,
                format!("{what}the line is longer than the limit of {MAX_LINE_LEN} bytes"),
            ));
        }
        if let Some(shape) = self.take_other_shape() {
            return Some(reject(number, shape));
        }
        let record = Record {
            origin: Origin::File(path, Some(number)),
            ..Record::new([], self.ahead.pop_front()?.1)
        };
        Some(Item::Line(record, self.key_field.clone()))
    }
}
