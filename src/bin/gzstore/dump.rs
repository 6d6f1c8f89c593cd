//! The dump: lossless JSON Lines.
//!
//! A record is `{"key":…,"time_ms":…,"metadata":…,"length":…,"value":…}`, with `_base64` after the
//! name of a field whose bytes are not UTF-8. A value over 1 MiB goes on in lines of
//! `{"offset":…,"value":…}`.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use gzstore::pipeline::{Record, RollingFiles, Sink, Summary, Written};
use gzstore::{Attributes, CodecFactory, Error, GzStore};
use serde_json::{Map, Value};

use crate::bulk::report;
use crate::console::{Console, Outcome, about, member, warn};
use crate::keys::watch_input;

const PIECE_LEN: u64 = 1 << 20;
/// A piece in which every byte needs a six-character escape still fits.
const MAX_LINE_LEN: u64 = 8 << 20;

const NOT_A_RECORD: &str =
    "not a record from `export --format dump`, which has a key, a length and a value";

pub struct Dump(pub RollingFiles);

impl Sink for Dump {
    fn write(&mut self, record: Record) -> gzstore::Result<Written> {
        if record.value.as_bytes().is_none() {
            // Lines cannot be taken back, so damage has to show before the first is written.
            io::copy(&mut record.value.reader()?, &mut io::sink()).map_err(|cause| match cause
                .kind()
            {
                io::ErrorKind::InvalidData => Error::Rejected(cause.to_string()),
                _ => Error::External(cause.into()),
            })?;
        }
        let (mut value, len) = (record.value.reader()?, record.value.size_hint());
        let time_ms = match record.time.unwrap_or_else(SystemTime::now).duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_millis() as i128,
            Err(before) => -(before.duration().as_millis() as i128),
        };
        self.0.write_with(|out| {
            let (key, metadata) =
                (member("key", &record.key), member("metadata", &record.metadata));
            for offset in (0..len.max(1)).step_by(PIECE_LEN as usize) {
                let mut piece = vec![0; PIECE_LEN.min(len - offset) as usize];
                value.read_exact(&mut piece)?;
                match offset {
                    0 => write!(out, "{{{key},\"time_ms\":{time_ms},{metadata},\"length\":{len},")?,
                    _ => write!(out, "{{\"offset\":{offset},")?,
                }
                writeln!(out, "{}}}", member("value", &piece))?;
            }
            Ok(())
        })
    }

    fn finish(&mut self) -> gzstore::Result<()> {
        self.0.finish()
    }
}

type Object = Map<String, Value>;

/// The lines of one dump file.
struct Lines {
    /// `None` after a read error.
    input: Option<BufReader<Box<dyn Read + Send>>>,
    number: u64,
    put_back: Option<Object>,
}

impl Iterator for Lines {
    type Item = Result<Object, String>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.put_back.is_none() {
            let (input, mut line) = (self.input.as_mut()?, Vec::new());
            self.number += 1;
            match input.take(MAX_LINE_LEN).read_until(b'\n', &mut line) {
                Ok(0) => return None,
                Ok(len)
                    if len as u64 == MAX_LINE_LEN
                        && !line.ends_with(b"\n")
                        && input.skip_until(b'\n').is_ok() =>
                {
                    return Some(Err(format!(
                        "the line is longer than the limit of {MAX_LINE_LEN} bytes"
                    )));
                }
                Ok(_) => {}
                Err(cause) => {
                    self.input = None;
                    return Some(Err(format!("cannot be read from here on: {cause}")));
                }
            }
            let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
            if !line.is_empty() {
                let parsed = str::from_utf8(line).map_err(|cause| format!("not UTF-8: {cause}"));
                let not_a_line = |cause| {
                    format!("not a JSON object on one line: {cause:.200}")
                        .replace(" at line 1 column ", " at column ")
                };
                return Some(parsed.and_then(|text| {
                    serde_json::from_str(text).map_err(|cause| not_a_line(cause.to_string()))
                }));
            }
        }
        self.put_back.take().map(Ok)
    }
}

fn take_bytes(object: &mut Object, name: &str) -> Result<Option<Vec<u8>>, String> {
    match (object.remove(name), object.remove(&format!("{name}_base64"))) {
        (None, None) => Ok(None),
        (Some(Value::String(text)), None) => Ok(Some(text.into())),
        (None, Some(Value::String(text))) => BASE64_STANDARD
            .decode(text)
            .map(Some)
            .map_err(|cause| format!("{name}_base64 is not base64: {cause}")),
        _ => Err(format!("the field {name:?} is not one string")),
    }
}

fn take_number(object: &mut Object, name: &str) -> Result<Option<i64>, String> {
    object
        .remove(name)
        .map(|number| number.as_i64().ok_or(format!("the field {name:?} is not a whole number")))
        .transpose()
}

/// One record's value, read on through the lines that continue it.
struct Pieces<'a> {
    lines: &'a mut Lines,
    piece: Cursor<Vec<u8>>,
    seen: u64,
    len: u64,
}

impl Pieces<'_> {
    fn advance(&mut self) -> Result<(), String> {
        const SHORT: &str = "the value is shorter than its length says";
        let mut object = self.lines.next().ok_or(SHORT)??;
        if !object.contains_key("offset") {
            self.lines.put_back = Some(object);
            return Err(SHORT.into());
        }
        let in_place = take_number(&mut object, "offset")? == i64::try_from(self.seen).ok();
        let piece = take_bytes(&mut object, "value")?
            .filter(|_| in_place)
            .ok_or("a piece of the value is missing")?;
        self.seen += piece.len() as u64;
        self.piece = Cursor::new(piece);
        Ok(())
    }
}

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.fill_buf()?.is_empty() && self.seen < self.len {
            self.advance().map_err(io::Error::other)?;
        }
        if self.seen > self.len {
            Err(io::Error::other("the value is longer than its length says"))
        } else {
            self.piece.read(buffer)
        }
    }
}

/// Stores the record that starts with `object`, and returns whether it replaced one, and its
/// length.
fn import_record(
    store: &GzStore,
    mut object: Object,
    lines: &mut Lines,
) -> gzstore::Result<(bool, u64)> {
    if !object.contains_key("length") {
        return Err(Error::Rejected(NOT_A_RECORD.into()));
    }
    let mut bytes = |name| take_bytes(&mut object, name).map_err(Error::Rejected);
    let (Some(key), Some(piece), metadata) =
        (bytes("key")?, bytes("value")?, bytes("metadata")?.unwrap_or_default())
    else {
        return Err(Error::Rejected(NOT_A_RECORD.into()));
    };
    let mut number = |name| take_number(&mut object, name).map_err(Error::Rejected);
    let (time_ms, len, seen) =
        (number("time_ms")?, number("length")?.unwrap_or(0), piece.len() as u64);
    if let Some(unknown) = object.keys().next() {
        return Err(Error::Rejected(format!("a dump has no field {unknown:?}")));
    }
    let time = time_ms.and_then(|ms| {
        let distance = Duration::from_millis(ms.unsigned_abs());
        if ms < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) }
    });
    let attributes = time.into_iter().fold(Attributes::new().metadata(&metadata), Attributes::time);
    let pieces = Pieces { lines, piece: Cursor::new(piece), seen, len: len.max(0) as u64 };
    let replaced = store.contains(&key)?;
    match store.put_from_with(&key, pieces, attributes) {
        Err(Error::Input(cause)) => Err(Error::Rejected(cause.to_string())),
        stored => Ok((replaced, stored?)),
    }
}

fn import_file(store: &GzStore, path: &Path, summary: &mut Summary) -> Outcome<()> {
    let mut input = watch_input(path)?;
    if let Some(codec) = CodecFactory::new().by_path(path)? {
        input = codec.create_input_stream(input).map_err(about("read", path))?;
    }
    let mut lines = Lines {
        input: Some(BufReader::with_capacity(256 << 10, input)),
        number: 0,
        put_back: None,
    };
    while let Some(object) = lines.next() {
        let number = lines.number;
        match object
            .map_err(Error::Rejected)
            .and_then(|object| import_record(store, object, &mut lines))
        {
            Ok((replaced, len)) => {
                *if replaced { &mut summary.replaced } else { &mut summary.stored } += 1;
                summary.bytes += len;
            }
            Err(error @ (Error::Rejected(_) | Error::TooLarge { .. })) => {
                summary.rejected += 1;
                warn(format_args!("{}:{number}: {error}", path.display()));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

pub fn import(store: &Path, dump: &Path, console: Console) -> Outcome {
    let mut paths = vec![dump.to_owned()];
    if dump.is_dir() {
        let listed: io::Result<Vec<PathBuf>> =
            dump.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        paths = listed.map_err(about("read", dump))?;
        paths.retain(|path| {
            path.is_file()
                && !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        });
        paths.sort();
        if dump.join(RollingFiles::INCOMPLETE).exists() {
            return Err(format!("{} is an export that did not finish", dump.display()).into());
        }
        // The dump of an empty store is an empty folder, but a folder of folders is a wrong path.
        if paths.is_empty() && dump.read_dir()?.next().is_some() {
            return Err(format!("{} has no dump files in it", dump.display()).into());
        }
    } else if dump != Path::new("-") {
        dump.metadata().map_err(about("read", dump))?;
    }
    let (store, mut summary) = (GzStore::open(store)?, Summary::default());
    paths.iter().try_for_each(|path| import_file(&store, path, &mut summary))?;
    store.close()?;
    report(&summary, console)
}
