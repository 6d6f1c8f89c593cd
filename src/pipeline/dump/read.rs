//! Reads the records of one file of a dump.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::lines::{Line, LineReader};
use crate::error::Result;
use crate::pipeline::item::Item;
use crate::pipeline::json;
use crate::pipeline::record::{Content, MAX_LOADED_LEN, Record, Value};
use crate::pipeline::reject::rejected;
use crate::pipeline::scratch::{Scratch, Spooled};
use crate::store::from_ms;

/// A piece in which every byte needs a six-character escape still fits.
const MAX_LINE_LEN: usize = 8 << 20;

const NOT_A_RECORD: &str =
    "not a record from `export --format dump`, which has a key, a length and a value";
const TOO_SHORT: &str = "the value is shorter than its length says";

/// The fields of one line.
#[derive(Default)]
struct Fields {
    key: Option<Vec<u8>>,
    metadata: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    time_ms: Option<i64>,
    length: Option<i64>,
    offset: Option<i64>,
    unknown: Option<String>,
}

impl Fields {
    fn parse(line: &[u8]) -> Result<Self> {
        if line.len() > MAX_LINE_LEN {
            let reason = format!("the line is longer than the limit of {MAX_LINE_LEN} bytes");
            return Err(rejected(reason));
        }
        let (mut fields, mut outcome) = (Self::default(), Ok(()));
        json::for_each_member(line, |name, value| {
            if outcome.is_ok() {
                outcome = fields.set(name, value);
            }
        })?;
        outcome.map(|()| fields)
    }

    fn set(&mut self, quoted_name: &str, value: &str) -> Result<()> {
        let name = json::unquote(quoted_name).unwrap_or(quoted_name.into());
        match &*name {
            "key" | "key_base64" => set_bytes(&mut self.key, &name, value),
            "metadata" | "metadata_base64" => set_bytes(&mut self.metadata, &name, value),
            "value" | "value_base64" => set_bytes(&mut self.value, &name, value),
            "time_ms" => set_number(&mut self.time_ms, &name, value),
            "length" => set_number(&mut self.length, &name, value),
            "offset" => set_number(&mut self.offset, &name, value),
            _ => {
                self.unknown.get_or_insert_with(|| name.into());
                Ok(())
            }
        }
    }
}

fn set_bytes(field: &mut Option<Vec<u8>>, name: &str, value: &str) -> Result<()> {
    let not_a_string = || rejected(format!("the field {name:?} is not one string, as in a dump"));
    if field.is_some() || !value.starts_with('"') {
        return Err(not_a_string());
    }
    let text = json::unquote(value).map_err(|_| not_a_string())?;
    *field = Some(if name.ends_with("_base64") {
        let not_base64 = |cause| rejected(format!("{name} is not base64: {cause}"));
        BASE64_STANDARD.decode(&*text).map_err(not_base64)?
    } else {
        text.into_owned().into()
    });
    Ok(())
}

fn set_number(field: &mut Option<i64>, name: &str, value: &str) -> Result<()> {
    match value.parse() {
        Ok(number) if field.is_none() => *field = Some(number),
        _ => return Err(rejected(format!("the field {name:?} is not one whole number"))),
    }
    Ok(())
}

pub(in crate::pipeline) struct DumpLines {
    reader: LineReader,
    scratch: Scratch,
}

impl DumpLines {
    pub fn new(input: Box<dyn Read>, path: Arc<Path>, scratch: Scratch) -> Self {
        Self { reader: LineReader::new(input, path, MAX_LINE_LEN), scratch }
    }

    fn record(&mut self, line: &Line) -> Result<Record> {
        let fields = Fields::parse(&line.text)?;
        let Fields { key: Some(key), value: Some(start), length: Some(len), offset: None, .. } =
            fields
        else {
            return Err(rejected(NOT_A_RECORD));
        };
        if let Some(unknown) = fields.unknown {
            return Err(rejected(format!("a dump has no field {unknown:?}")));
        }
        let len = u64::try_from(len).map_err(|_| rejected("the length is negative"))?;
        Ok(Record {
            metadata: fields.metadata.unwrap_or_default(),
            time: fields.time_ms.map(from_ms),
            origin: self.reader.origin(line.number),
            ..Record::new(key, self.value(start, len)?)
        })
    }

    /// A value of `len` bytes, read on through the lines that continue it.
    fn value(&mut self, mut start: Vec<u8>, len: u64) -> Result<Value> {
        let mut seen = start.len() as u64;
        if len <= MAX_LOADED_LEN {
            while let Some(piece) = self.next_piece(&mut seen, len)? {
                start.extend(piece);
            }
            return Ok(start.into());
        }
        let mut file = self.scratch.file().map_err(|cause| self.scratch.error(cause))?;
        let mut next = Some(start);
        while let Some(piece) = next {
            file.write_all(&piece).map_err(|cause| self.scratch.error(cause))?;
            next = self.next_piece(&mut seen, len)?;
        }
        Ok(Value::new(Content::Spooled(Spooled::new(file, len))))
    }

    fn next_piece(&mut self, seen: &mut u64, len: u64) -> Result<Option<Vec<u8>>> {
        if *seen > len {
            return Err(rejected("the value is longer than its length says"));
        }
        if *seen == len {
            return Ok(None);
        }
        let line = self.reader.next_line().ok_or_else(|| rejected(TOO_SHORT))?;
        let fields = Fields::parse(&line.text)?;
        let Some(offset) = fields.offset else {
            self.reader.put_back(line);
            return Err(rejected(TOO_SHORT));
        };
        let piece = fields.value.filter(|_| u64::try_from(offset) == Ok(*seen));
        let piece = piece.ok_or_else(|| rejected("a piece of the value is missing"))?;
        *seen += piece.len() as u64;
        Ok(Some(piece))
    }
}

impl Iterator for DumpLines {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let Some(line) = self.reader.next_line() else { return self.reader.take_failure() };
        Some(match self.record(&line) {
            Ok(record) => Item::Record(record),
            Err(error) => Item::from_error(self.reader.origin(line.number), error),
        })
    }
}
