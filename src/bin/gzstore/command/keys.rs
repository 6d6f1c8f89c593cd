//! Commands about single keys.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use gzstore::pipeline::format_time;
use gzstore::{Attributes, Batch, GzStore, Options};

use super::arguments::KeyArgs;
use super::console::{CommandResult, Console, Exit, printable, warn};
use super::options::StoreArg;

fn missing(key: &OsStr) -> Exit {
    warn(format_args!("no such key: {}", printable(key.as_encoded_bytes())));
    Exit::Incomplete
}

/// A folder fails here and not in the first read, which would come after the store was created.
fn open_file(path: &Path) -> io::Result<File> {
    if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) }
}

pub fn put(at: &KeyArgs, file: Option<&Path>, attributes: Attributes<'_>) -> CommandResult {
    let input: Box<dyn Read> = match file {
        Some(path) if path != Path::new("-") => Box::new(
            open_file(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?,
        ),
        _ => Box::new(io::stdin()),
    };
    let store = GzStore::open(&at.store.path)?;
    store.put_from_with(at.key.as_encoded_bytes(), input, attributes)?;
    store.close()?;
    Ok(Exit::Success)
}

pub fn get(KeyArgs { store, key }: &KeyArgs) -> CommandResult {
    let Some(mut value) = store.read()?.reader(key.as_encoded_bytes())? else {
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

pub fn stat(KeyArgs { store, key }: &KeyArgs, console: Console) -> CommandResult {
    let Some(stat) = store.read()?.stat(key.as_encoded_bytes())? else { return Ok(missing(key)) };
    console.report(&[
        ("bytes", stat.len.into()),
        ("time", format_time(stat.time).into()),
        match str::from_utf8(&stat.metadata) {
            Ok(text) => ("metadata", text.into()),
            Err(_) => ("metadata_base64", BASE64_STANDARD.encode(&stat.metadata).into()),
        },
    ])?;
    Ok(Exit::Success)
}

/// Writes one batch, to which `add` adds each of the keys that has a value.
pub fn change_each(
    store: &StoreArg,
    keys: &[OsString],
    add: impl Fn(&mut Batch, &[u8]),
) -> CommandResult {
    let store = store.change(&Options::new())?;
    let (mut batch, mut status) = (Batch::new(), Exit::Success);
    for key in keys {
        if store.contains(key.as_encoded_bytes())? {
            add(&mut batch, key.as_encoded_bytes());
        } else {
            status = missing(key);
        }
    }
    store.write(batch)?;
    store.close()?;
    Ok(status)
}

/// An unset shell variable must not empty a store.
pub fn refuse_empty(prefix: Option<&OsStr>) -> CommandResult<()> {
    match prefix {
        Some(prefix) if prefix.is_empty() => Err("an empty --prefix would match every key".into()),
        _ => Ok(()),
    }
}

pub fn delete_prefix(store: &StoreArg, prefix: &OsStr, console: Console) -> CommandResult {
    refuse_empty(Some(prefix))?;
    let store = store.change(&Options::new())?;
    let deleted = store.delete_prefix(prefix.as_encoded_bytes())?;
    store.close()?;
    console.report(&[("deleted", deleted.into())])?;
    Ok(Exit::Success)
}

pub fn locate(KeyArgs { store, key }: &KeyArgs, console: Console) -> CommandResult {
    let Some(location) = store.read()?.locate(key.as_encoded_bytes())? else {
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
