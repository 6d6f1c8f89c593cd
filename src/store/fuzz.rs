//! The way in for the fuzzers under `tests/fuzz`, whose builds make every checksum pass.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Arc, LazyLock};

use crate::Wanted;
use crate::disk::sim::{Image, Sim};
use crate::{Attributes, Batch, Error, GzStore, Options, Progress, Result};

const STORE: &str = "/store";

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn options(sim: &Sim) -> Options {
    let mut options = Options::new().threads(0);
    options.fs = Arc::new(sim.clone());
    options.config.tuning.part_len = 100;
    options
}

fn contents(store: &GzStore) -> Result<Contents> {
    store.iter().map(|entry| entry?.into_pair()).collect()
}

/// A killed store with every kind of block and record, and an index of two levels. With it, its
/// contents after each of the writes that a torn journal may end in.
static SAMPLE: LazyLock<(Image, Vec<Contents>)> = LazyLock::new(|| {
    let sim = Sim::default();
    let store = options(&sim).block_size(400).auto_compact(false).open(STORE).unwrap();
    let attributes = Attributes::new().metadata("m").time(std::time::UNIX_EPOCH);
    for round in 0..3u8 {
        let mut batch = Batch::new();
        for number in 0..if round == 0 { 24 } else { 3 } {
            batch.put_with([number * 7 + round; 30], [number; 9], attributes);
        }
        batch.put([round], [round; 250]);
        batch.delete([7; 30]);
        store.write(batch).unwrap();
        [GzStore::recompress, GzStore::flush, GzStore::sync][usize::from(round)](&store).unwrap();
    }
    let synced = contents(&store).unwrap();
    store.delete([1]).unwrap();
    (sim.image(), vec![synced, contents(&store).unwrap()])
});

/// The outcome of a call on edited files, which may fail only by naming what is wrong with them.
#[track_caller]
fn unless_refused<T>(outcome: Result<T>) -> Option<T> {
    match outcome {
        Ok(value) => Some(value),
        Err(Error::Corrupt { .. } | Error::NotFlushed { .. }) => None,
        // Only an edit that passes its checksum can ask for these.
        Err(
            Error::NewerFormat { .. }
            | Error::UnknownCodec { .. }
            | Error::InvalidArgument(_)
            | Error::OutOfMemory { .. }
            | Error::Stale { .. },
        ) if cfg!(gzstore_fuzzing) => None,
        Err(error) => panic!("{error}"),
    }
}

fn edited_sample(kind: &str, choice: u8, edits: &[u8]) -> Image {
    let mut files = SAMPLE.0.files();
    files.retain(|(path, _)| path.to_string_lossy().contains(kind));
    let (path, mut bytes) = files.swap_remove(usize::from(choice) % files.len());
    for &[low, high, action, byte] in edits.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high])) % (bytes.len() + 1);
        match action % 16 {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, byte),
            2 if at < bytes.len() => drop(bytes.drain(at..=at)),
            3 | 4 => bytes.iter_mut().skip(at).take(9).for_each(|old| *old = byte),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|old| *old = byte),
        }
    }
    SAMPLE.0.with_file(&path, Some(&bytes))
}

/// Every way to read a key gives the same value, or fails.
fn read_every_way(store: &GzStore, must_agree: bool) {
    let entries = store.iter().chain(store.iter().rev().take(3)).filter_map(unless_refused);
    let keys = Vec::from_iter(entries.map(|entry| entry.key().to_vec()));
    let together = unless_refused(store.get_many(&keys));
    for (number, key) in keys.iter().enumerate() {
        let (value, stat) = (unless_refused(store.get(key)), unless_refused(store.stat(key)));
        unless_refused(store.locate(key));
        unless_refused(store.get_gzip(key));
        let mut streamed = Vec::new();
        let reader = unless_refused(store.reader(key)).flatten();
        let is_streamed =
            reader.is_some_and(|mut reader| reader.read_to_end(&mut streamed).is_ok());
        let Some(value) = value.flatten().filter(|_| must_agree) else { continue };
        // Only a stat needs the directory's text.
        assert!(stat.is_none_or(|stat| stat.is_some_and(|stat| stat.len == value.len() as u64)));
        assert!(!is_streamed || streamed == value);
        assert!(together.as_ref().is_none_or(|all| all[number].as_ref() == Some(&value)));
    }
    unless_refused(store.stats());
    store.scan().for_each(|entry| _ = unless_refused(entry));
}

/// Edits a file whose path contains `kind`, and then does all that can be done with the store.
///
/// The first byte of `edits` picks the file. Each further four are an offset, an action and a byte.
pub fn read_with_edited_file(kind: &str, edits: &[u8]) {
    let Some((&choice, edits)) = edits.split_first() else { return };
    let mut image = edited_sample(kind, choice, edits);
    let without_manifest = choice >= 128 && kind != "MANIFEST";
    if without_manifest {
        image = image.with_file("/store/MANIFEST".as_ref(), None);
    }
    let untouched = || options(&Sim::new(image.clone()));
    unless_refused(untouched().verify(STORE, &Progress::new()));
    if let Some(store) = unless_refused(untouched().open_read_only(STORE)) {
        // Some lookups pass over a forged filter, and a forged index answers until it is rebuilt.
        read_every_way(&store, !cfg!(gzstore_fuzzing) || kind != "index/");
        for wanted in [Wanted::Keys, Wanted::Values] {
            let parts = unless_refused(store.snapshot().parts("", wanted, 0)).unwrap_or_default();
            let open = |bytes: &Vec<u8>| unless_refused(untouched().open_part(STORE, bytes));
            parts.iter().filter_map(open).flatten().for_each(|entry| _ = unless_refused(entry));
        }
        // With checksums in force an edit cannot change a value, though a cut may tear the journal.
        if let Some(found) = unless_refused(contents(&store))
            && !cfg!(gzstore_fuzzing)
            && !without_manifest
        {
            assert!(SAMPLE.1.contains(&found), "the edit changed what the store holds");
        }
    }
    if let Some(store) = unless_refused(untouched().open(STORE))
        && unless_refused(store.put("key", "value").and_then(|()| store.compact())).is_some()
        && !cfg!(gzstore_fuzzing)
    {
        assert_eq!(store.get("key").unwrap().unwrap(), b"value");
    }
    let repairing = untouched();
    if unless_refused(repairing.repair(STORE, &Progress::new())).is_some() {
        contents(&repairing.open(STORE).unwrap()).unwrap();
    }
}

#[test]
fn random_edits_give_right_answers_or_errors() {
    let mut random = fastrand::Rng::with_seed(0);
    for kind in ["segments/", "journal/", "index/", "MANIFEST"].repeat(400) {
        let edits = Vec::from_iter((0..1 + 4 * random.usize(1..4)).map(|_| random.u8(..)));
        read_with_edited_file(kind, &edits);
    }
}
