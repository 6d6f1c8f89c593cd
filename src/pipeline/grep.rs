//! Searching values line by line.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use super::record::{MAX_LOADED_LEN, Record};
use super::reject::{rejected, unreadable};
use crate::error::{Error, Result};

/// The limit for one line, and for all the matching lines of one value.
const MAX_LEN: usize = 64 << 20;

/// A regular expression for a pipeline's [`transform`](super::Pipeline::transform). As in `grep`, a
/// match lies within one line, which may have up to 64 MiB.
#[derive(Clone, Debug)]
pub struct Grep(Regex);

impl Grep {
    /// Takes the syntax of the crate `regex`, where `(?i)` ignores letter case.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the pattern is malformed.
    pub fn new(pattern: &str) -> Result<Self> {
        let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|cause| {
            let cause = cause.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::InvalidArgument(format!("{pattern:?} is not a regular expression: {cause}"))
        })
    }

    /// The record as it is, if any line of its value matches.
    ///
    /// # Errors
    /// [`Error::Rejected`] if the value cannot be read, or has too long a line.
    pub fn records(&self, record: Record) -> Result<Vec<Record>> {
        let found = self.search(&record, 1)?;
        Ok(Vec::from_iter((!found.is_empty()).then_some(record)))
    }

    /// The record with only the lines that match, if any does. Each then ends in a newline.
    ///
    /// # Errors
    /// As for [`Self::records`], and if those lines come to over 64 MiB.
    pub fn lines(&self, record: Record) -> Result<Vec<Record>> {
        let found = self.search(&record, usize::MAX)?;
        Ok(Vec::from_iter((!found.is_empty()).then(|| Record { value: found.into(), ..record })))
    }

    /// The matching lines, until they have `enough` bytes.
    fn search(&self, record: &Record, enough: usize) -> Result<Vec<u8>> {
        let mut found = Vec::new();
        if let Some(text) = record.value.as_bytes() {
            self.search_text(text, enough, &mut found);
            return Ok(found);
        }
        let (mut input, mut text) = (BufReader::new(record.value.reader()?), Vec::new());
        while found.len() < enough {
            text.clear();
            input.by_ref().take(MAX_LOADED_LEN).read_to_end(&mut text).map_err(unreadable)?;
            let rest = input.by_ref().take(MAX_LEN as u64).read_until(b'\n', &mut text);
            if rest.map_err(unreadable)? == MAX_LEN || found.len() > MAX_LEN {
                return Err(rejected("a line, or all that match, pass the limit of 64 MiB"));
            } else if text.is_empty() {
                break;
            }
            self.search_text(&text, enough, &mut found);
        }
        Ok(found)
    }

    /// No empty line follows the carriage return of a CRLF.
    fn matches_alone(&self, line: &[u8]) -> bool {
        self.0.find(line).is_some_and(|first| first.start() < line.len() || !line.ends_with(b"\r"))
    }

    fn search_text(&self, text: &[u8], enough: usize, found: &mut Vec<u8>) {
        let line_at = |at: usize| -> Range<usize> {
            let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |before| before + 1);
            start..memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |len| at + len)
        };
        // Once a match has run past its line, each would be searched to the end again.
        let (mut at, mut is_line_by_line) = (0, false);
        while at < text.len() && found.len() < enough {
            let (mut line, mut is_match) = (line_at(at), false);
            if !is_line_by_line {
                let Some(first) = self.0.find_at(text, at) else { return };
                line = line_at(first.start());
                (is_match, is_line_by_line) = (first.end() <= line.end, first.end() > line.end);
            }
            if line.start < text.len() && (is_match || self.matches_alone(&text[line.clone()])) {
                found.extend_from_slice(&text[line.clone()]);
                found.push(b'\n');
            }
            at = line.end + 1;
        }
    }
}
