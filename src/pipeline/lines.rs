//! Splits JSON Lines into records.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::json::{self, BOM};
use super::record::{Item, Origin, Record};

const MAX_LINE_LEN: usize = 64 << 20;

pub(super) struct Lines {
    /// `None` once the file is finished or given up.
    input: Option<BufReader<Box<dyn Read + Send>>>,
    path: Arc<Path>,
    key_field: Arc<str>,
    number: u64,
    started: bool,
    ahead: Option<(u64, Vec<u8>)>,
}

impl Lines {
    pub fn new(input: Box<dyn Read + Send>, path: Arc<Path>, key_field: Arc<str>) -> Self {
        Self {
            input: Some(BufReader::with_capacity(256 << 10, input)),
            path,
            key_field,
            number: 0,
            started: false,
            ahead: None,
        }
    }

    /// The next line that is not blank, and its number. One that is too long is cut just past the limit.
    fn read(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        while let (Some(input), None) = (&mut self.input, &self.ahead) {
            let mut line = Vec::new();
            self.number += 1;
            if input.take(MAX_LINE_LEN as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                self.input = None;
            } else if line.len() > MAX_LINE_LEN && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
                return Ok(Some((self.number, line)));
            }
            // Files that were joined have a byte order mark in the middle too.
            line.truncate(line.trim_ascii_end().len());
            line.drain(..if line.starts_with(BOM) { BOM.len() } else { 0 });
            if !line.is_empty() {
                return Ok(Some((self.number, line)));
            }
        }
        Ok(self.ahead.take())
    }

    /// What the file is, if its first line shows that it is not JSON Lines.
    fn other_shape(&mut self, first: &[u8]) -> io::Result<Option<&'static str>> {
        let (opener, unfinished) = (first.trim_ascii_start().first(), json::is_unfinished(first));
        if opener != Some(&b'[') && !unfinished {
            return Ok(None);
        }
        self.ahead = self.read()?;
        Ok(match (opener, &self.ahead) {
            (Some(b'['), next) if unfinished || next.is_none() => {
                Some("this is a JSON array, not JSON Lines; `jq -c '.[]'` converts it")
            }
            (Some(b'{'), Some((_, next))) if !next.starts_with(b"{") => {
                Some("this is pretty-printed JSON, not JSON Lines; `jq -c .` converts it")
            }
            _ => None,
        })
    }

    fn item(&mut self) -> io::Result<Option<Item>> {
        let Some((number, mut line)) = self.read()? else { return Ok(None) };
        if !std::mem::replace(&mut self.started, true)
            && let Some(shape) = self.other_shape(&line)?
        {
            (self.input, self.ahead) = (None, None);
            return Ok(Some(Item::Rejected(
                Origin::File(self.path.clone(), Some(number)).reject(shape.into()),
            )));
        }
        let origin = Origin::File(self.path.clone(), Some(number));
        if line.len() > MAX_LINE_LEN {
            return Ok(Some(Item::Rejected(
                origin.reject(format!("the line is longer than the limit of {MAX_LINE_LEN} bytes")),
            )));
        }
        line.drain(..line.len() - line.trim_ascii_start().len());
        Ok(Some(Item::Line(Record { origin, ..Record::new([], line) }, self.key_field.clone())))
    }
}

impl Iterator for Lines {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        self.item().unwrap_or_else(|cause| {
            self.input = None;
            let reason = format!("cannot be read from here on: {cause}");
            Some(Item::Rejected(Origin::File(self.path.clone(), Some(self.number)).reject(reason)))
        })
    }
}
