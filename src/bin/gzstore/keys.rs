//! Commands about single keys.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::Path;

use gzstore::{Batch, GzStore, Options};

use crate::console::{Console, Outcome, Status, about, bar, member, printable, warn};

/// Opens a store for writing, where a mistyped path must not create one.
pub fn open_existing(path: &Path, options: &Options) -> gzstore::Result<GzStore> {
    GzStore::open_read_only(path)?;
    options.open(path)
}

/// A file, or standard input for `-`.
pub fn open_input(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(path).and_then(|file| {
        if file.metadata()?.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(file) }
    });
    Ok(Box::new(file.map_err(about("read", path))?))
}

/// The same, with a progress bar if standard error is a terminal.
pub fn watch_input(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let len = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    Ok(Box::new(bar(len).wrap_read(open_input(path)?)))
}

fn missing(key: &OsStr) -> Status {
    warn(format_args!("no such key: {}", printable(key.as_encoded_bytes())));
    Status::Incomplete
}

pub fn put(store: &Path, key: &OsStr, file: Option<&Path>) -> Outcome {
    let input = open_input(file.unwrap_or(Path::new("-")))?;
    let store = GzStore::open(store)?;
    store.put_from(key.as_encoded_bytes(), input)?;
    store.close()?;
    Ok(Status::Success)
}

pub fn get(store: &Path, key: &OsStr) -> Outcome {
    let Some(mut value) = GzStore::open_read_only(store)?.reader(key.as_encoded_bytes())? else {
        return Ok(missing(key));
    };
    let (mut out, failed) = (io::stdout().lock(), about("write", Path::new("standard output")));
    while !value.fill_buf()?.is_empty() {
        let count = out.write(value.fill_buf()?).map_err(&failed)?;
        value.consume(count);
    }
    out.flush().map_err(failed)?;
    Ok(Status::Success)
}

pub fn delete(store: &Path, keys: &[OsString]) -> Outcome {
    let store = open_existing(store, &Options::new())?;
    let (mut batch, mut status) = (Batch::new(), Status::Success);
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

pub fn list(store: &Path, prefix: &OsStr, null: bool, console: Console) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    for entry in GzStore::open_read_only(store)?.prefix(prefix.as_encoded_bytes()) {
        let entry = entry?;
        if console.json {
            writeln!(out, "{{{},\"bytes\":{}}}", member("key", entry.key()), entry.value_len())?;
        } else if null {
            out.write_all(&[entry.key(), &[0]].concat())?;
        } else {
            let pieces = Vec::from_iter(entry.key().split(|&byte| byte == b'\\').map(printable));
            writeln!(out, "{}", pieces.join("\\\\"))?;
        }
    }
    out.flush()?;
    Ok(Status::Success)
}

pub fn locate(store: &Path, key: &OsStr, console: Console) -> Outcome {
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
    Ok(Status::Success)
}
