//! The way in for the fuzzers under `tests/fuzz`, whose builds make every checksum pass.

use std::sync::{Arc, LazyLock};

use crate::disk::sim::{Image, Sim};
use crate::{Attributes, Batch, GzStore, Options, Progress};

const STORE: &str = "/store";

fn options(sim: &Sim) -> Options {
    let mut options = Options::new().threads(0);
    options.fs = Arc::new(sim.clone());
    options.config.tuning.part_len = 100;
    options
}

/// A killed store with every kind of block and record, and an index of two levels.
static SAMPLE: LazyLock<Image> = LazyLock::new(|| {
    let sim = Sim::default();
    let store = options(&sim).block_size(400).auto_compact(false).open(STORE).unwrap();
    for round in 0..3u8 {
        let mut batch = Batch::new();
        for number in 0..if round == 0 { 24 } else { 3 } {
            batch.put_with(
                [number * 7 + round; 30],
                [number; 9],
                Attributes::new().metadata("m").time(std::time::UNIX_EPOCH),
            );
        }
        batch.put([round], [round; 250]);
        batch.delete([7; 30]);
        store.write(batch).unwrap();
        [GzStore::recompress, GzStore::flush, GzStore::sync][usize::from(round)](&store).unwrap();
    }
    store.delete([1]).unwrap();
    sim.image()
});

/// Edits a file whose path contains `kind`, and then does all that can be done with the store.
///
/// The first byte of `edits` picks the file. Each further four are an offset, an action and a byte.
pub fn read_with_edited_file(kind: &str, edits: &[u8]) {
    let Some((&choice, edits)) = edits.split_first() else { return };
    let mut files = SAMPLE.files();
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
    let mut image = SAMPLE.with_file(&path, Some(&bytes));
    if choice >= 128 && kind != "MANIFEST" {
        image = image.with_file("/store/MANIFEST".as_ref(), None);
    }
    let options = || options(&Sim::new(image.clone()));
    let _ = options().verify(STORE, &Progress::new());
    let _ = options().repair(STORE, &Progress::new());
    if let Ok(store) = options().open_read_only(STORE) {
        let keys = Vec::from_iter(
            store
                .iter()
                .chain(store.iter().rev().take(3))
                .flatten()
                .map(|entry| entry.key().to_vec()),
        );
        for key in &keys {
            let _ = (store.get(key), store.stat(key), store.locate(key));
            let _ = store.reader(key).map(|reader| {
                reader.map(|mut reader| std::io::copy(&mut reader, &mut std::io::sink()))
            });
        }
        let _ = (store.get_many(&keys), store.get_gzip([0]), store.stats(), store.scan().count());
    }
    let _ = options()
        .open(STORE)
        .and_then(|store| store.put("key", "value").and_then(|()| store.compact()));
}
