//! Splits JSON Lines into records.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::checked::Input;
use super::json::{self, BOM};
use super::nesting::{Ending, Nesting};
use super::record::{Item, Origin, Record};

const MAX_LINE_LEN: usize = 64 << 20;
/// More cut lines than this in a row are rejected as one range.
const MAX_CUT_LINES: usize = 1000;

const ARRAY: &str = "a JSON array, not JSON Lines; `jq -c '.[]'` converts it";
const PRETTY: &str = "pretty-printed JSON, not JSON Lines; `jq -c .` converts it";

/// A line that is not blank, trimmed. One that is too long is cut just past the limit.
pub(super) struct Line {
    pub number: u64,
    pub text: Vec<u8>,
}

pub(super) struct LineReader {
    /// `None` once the input has ended or failed.
    input: Option<BufReader<Input>>,
    path: Arc<Path>,
    max_len: usize,
    number: u64,
    /// The last of these comes next.
    put_back: Vec<Line>,
    failure: Option<io::Error>,
}

impl LineReader {
    pub fn new(input: Input, path: Arc<Path>, max_len: usize) -> Self {
        let input = Some(BufReader::with_capacity(256 << 10, input));
        Self { input, path, max_len, number: 0, put_back: Vec::new(), failure: None }
    }

    pub fn next_line(&mut self) -> Option<Line> {
        while self.put_back.is_empty() {
            let input = self.input.as_mut()?;
            self.number += 1;
            match read_line(input, self.max_len) {
                Ok(Some(text)) if text.is_empty() => {}
                Ok(Some(text)) => return Some(Line { number: self.number, text }),
                ended => (self.input, self.failure) = (None, ended.err()),
            }
        }
        self.put_back.pop()
    }

    pub fn put_back(&mut self, line: Line) {
        self.put_back.push(line);
    }

    /// Why the lines ended early, if they did.
    pub fn take_failure(&mut self) -> Option<Item> {
        let cause = self.failure.take()?;
        Some(self.reject(self.number, format!("cannot be read from here on: {cause}")))
    }

    pub fn origin(&self, number: u64) -> Origin {
        Origin::File(self.path.clone(), Some(number))
    }

    pub fn reject(&self, number: u64, reason: String) -> Item {
        Item::Rejected(self.origin(number).reject(reason))
    }
}

fn read_line(input: &mut impl BufRead, max_len: usize) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input.take(max_len as u64 + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.len() > max_len && !line.ends_with(b"\n") {
        return input.skip_until(b'\n').map(|_| Some(line));
    }
    line.truncate(line.trim_ascii_end().len());
    // Files that were joined have a byte order mark in the middle too.
    let kept = line.strip_prefix(BOM).unwrap_or(&line).trim_ascii_start().len();
    line.drain(..line.len() - kept);
    Ok(Some(line))
}

pub(super) struct JsonLines {
    reader: LineReader,
    key_field: Arc<str>,
    /// Rejections that come before the next line.
    pending: VecDeque<Item>,
}

impl JsonLines {
    pub fn new(input: Input, path: Arc<Path>, key_field: Arc<str>) -> Self {
        let reader = LineReader::new(input, path, MAX_LINE_LEN);
        Self { reader, key_field, pending: VecDeque::new() }
    }

    fn record(&self, line: Line) -> Item {
        let origin = self.reader.origin(line.number);
        Item::Line(Record { origin, ..Record::new([], line.text) }, self.key_field.clone())
    }

    fn classify(&mut self, line: Line) -> Option<Item> {
        let (text, is_array) = (&line.text, line.text.starts_with(b"["));
        if text.len() > MAX_LINE_LEN {
            let what = if is_array { "this is a JSON array, not JSON Lines, and " } else { "" };
            let reason = format!("{what}the line is longer than the limit of {MAX_LINE_LEN} bytes");
            return Some(self.reader.reject(line.number, reason));
        }
        let count = |brace| memchr::memchr_iter(brace, text).count();
        let looks_whole = || text.ends_with(b"}") && count(b'{') == count(b'}');
        if !is_array && (!text.starts_with(b"{") || looks_whole()) {
            return Some(self.record(line));
        }
        let mut nesting = Nesting::default();
        match nesting.take(text) {
            Ending::Open => {
                self.reject_unclosed(line, nesting);
                self.pending.pop_front()
            }
            Ending::Closed if is_array && json::is_valid(text) => {
                Some(self.reader.reject(line.number, format!("this is {ARRAY}")))
            }
            Ending::Closed | Ending::Broken => Some(self.record(line)),
        }
    }

    /// Rejects what `first` leaves open: a document of several lines, in which an object on a line
    /// of its own must not pass for a record, or records that were cut short.
    fn reject_unclosed(&mut self, first: Line, mut nesting: Nesting) {
        let (start, shape) = (first.number, if first.text[0] == b'[' { ARRAY } else { PRETTY });
        // The lines before `last`, for as long as each looks like the start of a record.
        let mut cut_lines = Some(Vec::new());
        let (mut last, mut number_before_last, mut depth_before_last) = (first, start, 0);
        let ending = loop {
            let Some(line) = self.reader.next_line() else { break Ending::Open };
            if line.text.len() > MAX_LINE_LEN || !nesting.can_take(&line.text) {
                self.reader.put_back(line);
                break Ending::Broken;
            }
            let is_cut = nesting.depth() > depth_before_last && starts_a_record(&last.text);
            cut_lines = cut_lines.filter(|lines| is_cut && lines.len() < MAX_CUT_LINES);
            if let Some(lines) = &mut cut_lines
                && let Err(error) = json::key_of(&last.text, &self.key_field)
            {
                lines.push(self.reader.reject(last.number, error.to_string()));
            }
            (number_before_last, depth_before_last) = (last.number, nesting.depth());
            last = line;
            match nesting.take(&last.text) {
                Ending::Open => {}
                ending => break ending,
            }
        };
        let range = |end| self.reader.reject(start, format!("up to line {end} this is {shape}"));
        match (ending, cut_lines) {
            _ if last.number == start => self.pending.push_back(self.record(last)),
            (Ending::Closed, _) | (Ending::Open, None) => {
                self.pending.push_back(range(last.number))
            }
            // The last line may be a whole record that only seemed to continue a cut one.
            (_, Some(lines)) => {
                self.pending.extend(lines);
                self.reader.put_back(last);
            }
            (Ending::Broken, None) => {
                self.pending.push_back(range(number_before_last));
                self.reader.put_back(last);
            }
        }
    }
}

/// A pretty-printer leaves a brace alone on its line.
fn starts_a_record(text: &[u8]) -> bool {
    text.starts_with(b"{") && text.len() > 1
}

impl Iterator for JsonLines {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let mut item = self.pending.pop_front();
        while item.is_none() {
            let Some(line) = self.reader.next_line() else { return self.reader.take_failure() };
            item = self.classify(line);
        }
        item
    }
}
