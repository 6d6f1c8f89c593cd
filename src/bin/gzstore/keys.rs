//! Commands about single keys.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::Path;

use gzstore::pipeline::json_member;
use gzstore::{Batch, GzStore, Options};

use crate::console::{CommandResult, Console, Exit, printable, warn};

/// Opens a store for writing, where a mistyped path must not create one.
pub fn open_existing(path: &Path, options: &Options) -> gzstore::Result<GzStore> {
    GzStore::open_read_only(path)?;
    options.open(path)
}

fn missing(key: &OsStr) -> Exit {
    warn(format_args!("no such key: {}", printable(key.as_encoded_bytes())));
    Exit::Incomplete
}

/// A folder fails here and not in the first read, which would come after the store was created.
fn open_file(path: &Path) -> io::Result<File> {
    if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) }
}

pub fn put(store: &Path, key: &OsStr, file: Option<&Path>) -> CommandResult {
    let input: Box<dyn Read> = match file {
        Some(path) if path != Path::new("-") => Box::new(
            open_file(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?,
        ),
        _ => Box::new(io::stdin()),
    };
    let store = GzStore::open(store)?;
    store.put_from(key.as_encoded_bytes(), input)?;
    store.close()?;
    Ok(Exit::Success)
}

pub fn get(store: &Path, key: &OsStr) -> CommandResult {
    let Some(mut value) = GzStore::open_read_only(store)?.reader(key.as_encoded_bytes())? else {
        return Ok(missing(key));
    };
    let mut out = io::stdout().lock();
    let failed = |cause: io::Error| {
        io::Error::new(cause.kind(), format!("cannot write standard output: {cause}"))
    };
    while !value.fill_buf()?.is_empty() {
        let count = out.write(value.fill_buf()?).map_err(failed)?;
        value.consume(count);
    }
    out.flush().map_err(failed)?;
    Ok(Exit::Success)
}

pub fn delete(store: &Path, keys: &[OsString]) -> CommandResult {
    let store = open_existing(store, &Options::new())?;
    let (mut batch, mut status) = (Batch::new(), Exit::Success);
    for key in keys {
        if store.contains(key.as_encoded_bytes())? {
            batch.delete(key.as_encoded_bytes());
        } else {
            status = missing(key);
        }
    }
    store.write(batch)?;
    store.close()?;
    Ok(status)
}

pub enum ListStyle {
    Escaped,
    Null,
    Json,
}

pub fn list(store: &Path, prefix: &OsStr, style: ListStyle) -> CommandResult {
    let mut out = BufWriter::new(io::stdout().lock());
    for entry in GzStore::open_read_only(store)?.prefix(prefix.as_encoded_bytes()) {
        let entry = entry?;
        let key = entry.key();
        match style {
            ListStyle::Escaped => {
                let pieces = Vec::from_iter(key.split(|&byte| byte == b'\\').map(printable));
                writeln!(out, "{}", pieces.join("\\\\"))?;
            }
            ListStyle::Null => out.write_all(&[key, &[0]].concat())?,
            ListStyle::Json => {
                writeln!(out, "{{{},\"bytes\":{}}}", json_member("key", key), entry.value_len())?;
            }
        }
    }
    out.flush()?;
    Ok(Exit::Success)
}

pub fn locate(store: &Path, key: &OsStr, console: Console) -> CommandResult {
    let Some(location) = GzStore::open_read_only(store)?.locate(key.as_encoded_bytes())? else {
        return Ok(missing(key));
    };
    console.report(&[
        ("path", location.path.to_string_lossy().into()),
        ("codec", location.codec.into()),
        ("offset", location.bytes.start.into()),
        ("length", (location.bytes.end - location.bytes.start).into()),
        ("value_offset", location.value.start.into()),
        ("value_length", (location.value.end - location.value.start).into()),
    ])?;
    Ok(Exit::Success)
}
