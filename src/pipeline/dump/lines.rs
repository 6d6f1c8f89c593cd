//! Splits a dump into lines.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use crate::pipeline::item::Item;
use crate::pipeline::json::BOM;
use crate::pipeline::reject::Origin;

/// A line that is not blank, trimmed. One that is too long is cut just past the limit.
pub(super) struct Line {
    pub number: u64,
    pub text: Vec<u8>,
}

pub(super) struct LineReader {
    /// `None` once the input has ended or failed.
    input: Option<BufReader<Box<dyn Read>>>,
    path: Arc<Path>,
    max_len: usize,
    number: u64,
    /// The last of these comes next.
    put_back: Vec<Line>,
    failure: Option<io::Error>,
}

impl LineReader {
    pub fn new(input: Box<dyn Read>, path: Arc<Path>, max_len: usize) -> Self {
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
        Origin::File { path: self.path.clone(), line: Some(number), offset: None, key: None }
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
