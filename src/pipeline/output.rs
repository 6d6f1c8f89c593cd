//! The forms that records are written in, one after another.

use std::io::{self, BufWriter, Read, Write};
use std::time::SystemTime;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;

use super::json::{Utf8Checker, json_member};
use super::json_quirks::{MAX_ROW_LEN, NO_OBJECT, Quirks, TOO_LONG};
use super::record::{Record, Rendered, Value};
use super::reject::rejected_if_damaged;
use super::sink::{Sink, Written};
use super::time::format_time;
use crate::error::{Error, Result};
use crate::store::to_ms;

const PIECE_LEN: u64 = 1 << 20;

/// How records are written: as JSON Lines, but for WARC. Where bytes are not UTF-8, their field has `_base64` after its
/// name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// The value as [`Record::minify_json`] leaves it. One that is not JSON is rejected.
    Json,
    /// The same in `{"key":…,"value":…}`.
    JsonWithKey,
    /// One object of these fields for each record, whatever its value is and however long.
    Rows(Vec<Field>),
    /// That of a [`Dump`](super::Dump).
    Dump,
    /// WARC 1.1 with digests, and a gzip member for each record. Needs the feature `warc`.
    #[cfg(feature = "warc")]
    Warc,
}

/// Lets the workers write a sink's lines. It cannot be named outside the crate, so no other sink is
/// handed a record whose value has gone into its line.
#[derive(Debug)]
pub struct FormatOf(pub(super) OutputFormat);

/// A field of [`OutputFormat::Rows`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    /// `key`, as a string.
    Key,
    /// `value`, as a string.
    Value,
    /// `metadata`, as a string.
    Metadata,
    /// `time`, as [`format_time`] gives it.
    Time,
}

/// A record that has passed all checks. Lines cannot be taken back, so those come first.
pub(super) struct Line<'a> {
    format: &'a OutputFormat,
    record: &'a Record,
    /// Whether a value that is not in memory is UTF-8.
    is_text: bool,
    #[cfg(feature = "warc")]
    warc: Option<super::warc::Prepared>,
}

impl OutputFormat {
    /// [`Self::Rows`] with all four fields.
    pub fn all_fields() -> Self {
        Self::Rows(vec![Field::Key, Field::Value, Field::Metadata, Field::Time])
    }

    /// Does all that can be done before the record's turn, and notes why other tools will misread it.
    pub(super) fn prepare(&self, record: &mut Record) -> Result<()> {
        let too_long = |len| (len > MAX_ROW_LEN).then_some(TOO_LONG);
        if matches!(self, Self::Json | Self::JsonWithKey) {
            let mut quirks = Quirks::default();
            record.value.minify(Some(&mut quirks))?;
            let is_bare = *self == Self::Json && quirks.first_token != Some(b'{');
            let caution = quirks.found.or(is_bare.then_some(NO_OBJECT));
            record.caution = caution.or(too_long(record.value.size_hint()));
            return Ok(());
        }
        let (value_len, is_row) = (record.value.size_hint(), matches!(self, Self::Rows(_)));
        if record.value.as_bytes().is_none() {
            let mut len = Length(if is_row && self.has_value() { value_len } else { 0 });
            // Escapes and Base64 make a row longer than its value.
            if (1..=MAX_ROW_LEN).contains(&len.0) {
                len = Length(0);
                self.check(record)?.write(&mut len)?;
            }
            record.caution = too_long(len.0);
            return Ok(());
        }
        let mut bytes = Vec::with_capacity(value_len as usize / 8 * 9 + 256);
        self.check(record)?.write(&mut bytes)?;
        record.caution = too_long(bytes.len() as u64).filter(|_| is_row);
        record.rendered = Some(Box::new(Rendered { bytes, value_len }));
        record.value.take();
        Ok(())
    }

    fn has_value(&self) -> bool {
        !matches!(self, Self::Rows(fields) if !fields.contains(&Field::Value))
    }

    /// With its dot, and without that of any codec.
    pub(super) fn extension(&self) -> &'static str {
        match self {
            #[cfg(feature = "warc")]
            Self::Warc => ".warc.gz",
            _ => ".jsonl",
        }
    }

    pub(super) fn check<'a>(&'a self, record: &'a mut Record) -> Result<Line<'a>> {
        let mut is_text = false;
        #[cfg(feature = "warc")]
        if *self == Self::Warc && record.rendered.is_none() {
            let warc = Some(super::warc::Prepared::new(record)?);
            return Ok(Line { format: self, record, is_text, warc });
        }
        if matches!(self, Self::Json | Self::JsonWithKey) {
            record.value.minify_once()?;
        } else if self.has_value() && record.value.as_bytes().is_none() {
            let mut checker = Utf8Checker::new(record.value.reader()?);
            io::copy(&mut checker, &mut io::sink())
                .map_err(|cause| rejected_if_damaged(cause, Error::from))?;
            is_text = checker.is_text();
        }
        Ok(Line {
            format: self,
            record,
            is_text,
            #[cfg(feature = "warc")]
            warc: None,
        })
    }
}

impl Line<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Record { key, value, rendered, .. } = self.record;
        if let Some(rendered) = rendered {
            return out.write_all(&rendered.bytes);
        }
        match self.format {
            OutputFormat::Json => copy(value, out)?,
            OutputFormat::JsonWithKey => {
                write!(out, "{{{},\"value\":", json_member("key", key))?;
                copy(value, out).and_then(|()| out.write_all(b"}"))?;
            }
            OutputFormat::Rows(fields) => self.write_row(fields, out)?,
            OutputFormat::Dump => return self.write_dump(out),
            #[cfg(feature = "warc")]
            OutputFormat::Warc => return self.warc.iter().try_for_each(|it| it.write(value, out)),
        }
        out.write_all(b"\n")
    }

    fn time(&self) -> SystemTime {
        self.record.time.unwrap_or_else(SystemTime::now)
    }

    fn write_row(&self, fields: &[Field], out: &mut dyn Write) -> io::Result<()> {
        let Record { key, value, metadata, .. } = self.record;
        out.write_all(b"{")?;
        for (number, field) in fields.iter().enumerate() {
            out.write_all(if number > 0 { b"," } else { b"" })?;
            let member = match (field, value.as_bytes()) {
                (Field::Key, _) => json_member("key", key),
                (Field::Metadata, _) => json_member("metadata", metadata),
                (Field::Time, _) => {
                    format!("\"time\":{}", serde_json::json!(format_time(self.time())))
                }
                (Field::Value, Some(bytes)) => json_member("value", bytes),
                (Field::Value, None) => self.write_long_value(out).map(|()| "\"".into())?,
            };
            out.write_all(member.as_bytes())?;
        }
        out.write_all(b"}")
    }

    /// Writes the member up to its closing quote.
    fn write_long_value(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut value = self.record.value.reader()?;
        if !self.is_text {
            out.write_all(b"\"value_base64\":\"")?;
            let mut encoder = EncoderWriter::new(out, &BASE64_STANDARD);
            return io::copy(&mut value, &mut encoder).and_then(|_| encoder.finish()).map(drop);
        }
        out.write_all(b"\"value\":\"")?;
        let mut piece = Vec::new();
        while value.by_ref().take(PIECE_LEN).read_to_end(&mut piece)? > 0 {
            // A character that is cut waits for the next piece.
            let text = piece.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            let (quoted, len) = (serde_json::to_vec(text)?, text.len());
            out.write_all(&quoted[1..quoted.len() - 1])?;
            piece.drain(..len);
        }
        Ok(())
    }

    fn write_dump(&self, out: &mut dyn Write) -> io::Result<()> {
        let Record { key, value, metadata, .. } = self.record;
        let (key, metadata) = (json_member("key", key), json_member("metadata", metadata));
        let (mut reader, len, time_ms) = (value.reader()?, value.size_hint(), to_ms(self.time()));
        for offset in (0..len.max(1)).step_by(PIECE_LEN as usize) {
            let mut piece = vec![0; PIECE_LEN.min(len - offset) as usize];
            reader.read_exact(&mut piece)?;
            match offset {
                0 => write!(out, "{{{key},\"time_ms\":{time_ms},{metadata},\"length\":{len},")?,
                _ => write!(out, "{{\"offset\":{offset},")?,
            }
            writeln!(out, "{}}}", json_member("value", &piece))?;
        }
        Ok(())
    }
}

/// Counts what is written to it.
struct Length(u64);

impl Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn copy(value: &Value, out: &mut dyn Write) -> io::Result<()> {
    match value.as_bytes() {
        Some(bytes) => out.write_all(bytes),
        None => io::copy(&mut value.reader()?, out).map(drop),
    }
}

/// A [`Sink`] that writes to any [`Write`], through a buffer of its own.
///
/// ```
/// use gzstore::pipeline::{Field, OutputFormat, Writer, Pipeline, Record, Source};
///
/// let (mut text, format) = (Vec::new(), OutputFormat::Rows(vec![Field::Key, Field::Value]));
/// let source = Source::records([Ok(Record::new("a", "<p>\n"))]);
/// Pipeline::new(source).run(Writer::new(&mut text, format))?;
/// assert_eq!(text, b"{\"key\":\"a\",\"value\":\"<p>\\n\"}\n");
/// # Ok::<(), gzstore::Error>(())
/// ```
#[derive(Debug)]
pub struct Writer<W: Write>(BufWriter<W>, OutputFormat);

impl<W: Write> Writer<W> {
    /// Errors of `output` end the run, as [`Error::External`].
    pub fn new(output: W, format: OutputFormat) -> Self {
        Self(BufWriter::with_capacity(256 << 10, output), format)
    }
}

impl<W: Write> Sink for Writer<W> {
    fn write(&mut self, mut record: Record) -> Result<Written> {
        self.1.check(&mut record)?.write(&mut self.0)?;
        Ok(Written::New)
    }

    fn output_format(&self) -> Option<FormatOf> {
        Some(FormatOf(self.1.clone()))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
