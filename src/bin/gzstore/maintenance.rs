//! Commands about a store as a whole.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use gzstore::{Damage, GzStore, Options};
use serde_json::{Value, json};

use crate::arguments::EncodingArgs;
use crate::console::{CommandResult, Console, Exit, json_key, warn, with_bar};
use crate::keys::open_existing;

pub fn stats(store: &Path, console: Console) -> CommandResult {
    let stats = GzStore::open_read_only(store)?.stats()?;
    let ratio = (100.0 * stats.raw_bytes as f64 / stats.stored_bytes.max(1) as f64).round() / 100.0;
    console.report(&[
        ("keys", stats.keys.into()),
        ("raw_bytes", stats.raw_bytes.into()),
        ("stored_bytes", stats.stored_bytes.into()),
        ("ratio", ratio.into()),
        ("index_bytes", stats.index_bytes.into()),
        ("dead_bytes", stats.dead_bytes.into()),
        ("segments", stats.segments.into()),
        ("codecs", stats.codecs.into()),
        ("live_only", stats.live_only.into()),
    ])?;
    Ok(Exit::Success)
}

pub fn backup(store: &Path, destination: &Path, console: Console) -> CommandResult {
    let store = GzStore::open_read_only(store)?;
    with_bar(|progress| store.backup_with_progress(destination, progress))?;
    verify(destination, console)
}

pub fn prune(store: &Path, age: Duration, console: Console) -> CommandResult {
    let store = open_existing(store, &Options::new())?;
    let cutoff = SystemTime::now().checked_sub(age);
    let deleted = with_bar(|progress| {
        store.retain_with_progress(
            |_, stat| cutoff.is_none_or(|cutoff| stat.time >= cutoff),
            progress,
        )
    })?;
    store.close()?;
    console.report(&[("deleted", deleted.into())])?;
    Ok(Exit::Success)
}

pub fn compact(
    path: &Path,
    encoding: &EncodingArgs,
    sort: bool,
    console: Console,
) -> CommandResult {
    let store = open_existing(path, &encoding.options())?;
    with_bar(|progress| {
        if sort || encoding.dictionary {
            store.recompress_with_progress(progress)
        } else {
            store.compact_with_progress(progress)
        }
    })?;
    store.close()?;
    stats(path, console)
}

fn keys(keys: &[Vec<u8>]) -> Value {
    keys.iter().map(|key| json_key(key)).collect()
}

fn damage(damage: &[Damage]) -> Value {
    let describe = |damage: &Damage| {
        let (offset, length) = (damage.bytes.start, damage.bytes.end - damage.bytes.start);
        let (file, keys) = (damage.path.to_string_lossy(), keys(&damage.keys));
        json!({ "file": file, "offset": offset, "length": length, "reason": damage.reason, "keys": keys })
    };
    damage.iter().map(describe).collect()
}

pub fn verify(store: &Path, console: Console) -> CommandResult {
    let report = with_bar(|progress| Options::new().verify(store, progress))?;
    console.report(&[
        ("files", report.files.into()),
        ("bytes", report.bytes.into()),
        ("damage", damage(&report.damage)),
    ])?;
    Ok(Exit::success_if(report.damage.is_empty()))
}

pub fn repair(store: &Path, backup: Option<&Path>, console: Console) -> CommandResult {
    let report = with_bar(|progress| match backup {
        Some(backup) => Options::new().repair_from(store, backup, progress),
        None => Options::new().repair(store, progress),
    })?;
    let is_certain = !report.keys_unknown && !report.end_unconfirmed;
    // To a person, an empty list reads as "none".
    let known = |found: &[Vec<u8>]| {
        if found.is_empty() && !is_certain && !console.json {
            "unknown".into()
        } else {
            keys(found)
        }
    };
    console.report(&[
        ("damage", damage(&report.damage)),
        ("lost", known(&report.lost)),
        ("reverted", known(&report.reverted)),
        ("keys_unknown", report.keys_unknown.into()),
        ("end_unconfirmed", report.end_unconfirmed.into()),
        ("restored_bytes", report.restored_bytes.into()),
        ("set_aside", report.set_aside.iter().map(|path| path.to_string_lossy()).collect()),
    ])?;
    if report.keys_unknown {
        warn("other keys may be lost or reverted: their names went with the damage");
    }
    if report.end_unconfirmed {
        warn("the newest writes may be missing: no manifest said where the log ended");
    }
    Ok(Exit::success_if(report.damage.is_empty()))
}

pub fn dictionary(path: &Path, segment: Option<&Path>) -> CommandResult {
    let store = GzStore::open_read_only(path)?;
    let found =
        segment.map_or_else(|| store.dictionary(), |segment| store.dictionary_of(segment))?;
    let Some(dictionary) = found else {
        let path = segment.unwrap_or(path).display();
        warn(format_args!("{path} has no dictionary; `compact --dictionary` trains one"));
        return Ok(Exit::Incomplete);
    };
    io::stdout().write_all(&dictionary)?;
    io::stdout().flush()?;
    Ok(Exit::Success)
}
