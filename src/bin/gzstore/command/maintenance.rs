//! Commands about a store as a whole.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use gzstore::{Damage, GzStore, Options, Stats};
use serde_json::{Value, json};

use super::arguments::{Compact, Prune};
use super::console::{CommandResult, Console, Exit, json_key, warn, with_bar};
use super::keys::refuse_empty;
use super::options::StoreArg;

fn figures(stats: Stats) -> Vec<(&'static str, Value)> {
    let share = |bytes: u64| (100.0 * bytes as f64 / stats.stored_bytes.max(1) as f64).round();
    vec![
        ("keys", stats.keys.into()),
        ("raw_bytes", stats.raw_bytes.into()),
        ("stored_bytes", stats.stored_bytes.into()),
        ("ratio", (share(stats.raw_bytes) / 100.0).into()),
        ("index_bytes", stats.index_bytes.into()),
        ("dead_bytes", stats.dead_bytes.into()),
        ("dead_percent", (share(stats.dead_bytes) as u64).into()),
        ("segments", stats.segments.into()),
        ("codecs", stats.codecs.into()),
        ("level", stats.level.into()),
        ("dictionary", stats.dictionary.into()),
        ("live_only", stats.live_only.into()),
    ]
}

pub fn stats(store: &StoreArg, console: Console) -> CommandResult {
    console.report(&figures(store.read()?.stats()?))?;
    Ok(Exit::Success)
}

pub fn backup(
    store: &StoreArg,
    destination: &Path,
    update: bool,
    console: Console,
) -> CommandResult {
    let store = store.read()?;
    with_bar(|progress| match update {
        true => store.update_backup(destination, progress),
        false => store.backup_with_progress(destination, progress),
    })?;
    verify(destination, console)
}

pub fn prune(prune: &Prune, console: Console) -> CommandResult {
    refuse_empty(prune.filters.prefix.as_deref())?;
    let mut selection = prune.filters.selection();
    if let Some(age) = prune.older_than {
        selection =
            selection.before(SystemTime::now().checked_sub(age).ok_or("the age is too great")?);
    }
    if prune.dry_run {
        let mut entries = selection.in_key_order(&prune.store.read()?.snapshot());
        let count = entries.try_fold(0u64, |count, entry| entry.map(|_| count + 1))?;
        console.report(&[("would_delete", count.into())])?;
        return Ok(Exit::Success);
    }
    let store = prune.store.change(&Options::new())?;
    let keep = |key: &[u8], stat: &_| !selection.matches(key, stat);
    let deleted = with_bar(|progress| store.retain_with_progress(keep, progress))?;
    store.close()?;
    console.report(&[("deleted", deleted.into())])?;
    Ok(Exit::Success)
}

pub fn compact(compact: &Compact, console: Console) -> CommandResult {
    let (before, options) = (compact.store.read()?.stats()?, compact.encoding.options());
    let options = if compact.no_dictionary { options.dictionary(false) } else { options };
    let store = compact.store.change(&options)?;
    with_bar(|progress| {
        if compact.sort || compact.encoding.dictionary {
            store.recompress_with_progress(progress)
        } else {
            store.compact_with_progress(progress)
        }
    })?;
    store.close()?;
    let after = compact.store.read()?.stats()?;
    let freed = ("freed_bytes", before.stored_bytes.saturating_sub(after.stored_bytes).into());
    console.report(&[vec![freed], figures(after)].concat())?;
    Ok(Exit::Success)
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
    if backup.is_some() && report.restored_bytes == 0 {
        warn("nothing was taken from the backup: it mends only damage in segments that it has too");
    }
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
        warn(format_args!(
            "{path} has no dictionary; `compact --dictionary` trains one where that helps"
        ));
        return Ok(Exit::Incomplete);
    };
    io::stdout().write_all(&dictionary)?;
    io::stdout().flush()?;
    Ok(Exit::Success)
}
