//! Parts of a scan, opened as another process would.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use gzstore::{Attributes, Batch, Entry, Error, GzStore, Options, Snapshot, Wanted};

use crate::support::*;

pub type Records = BTreeMap<Vec<u8>, (Vec<u8>, Vec<u8>, SystemTime)>;

/// Fails if a key comes twice.
pub fn records(entries: impl Iterator<Item = gzstore::Result<Entry>>) -> gzstore::Result<Records> {
    let mut found = Records::new();
    for entry in entries {
        let entry = entry?;
        let stat = entry.stat()?;
        let (key, value) = entry.into_pair()?;
        assert_eq!(stat.len, value.len() as u64);
        assert!(found.insert(key, (value, stat.metadata, stat.time)).is_none());
    }
    Ok(found)
}

pub fn read(options: &Options, path: &Path, parts: &[Vec<u8>]) -> gzstore::Result<Records> {
    let opened = parts.iter().map(|bytes| options.open_part(path, bytes));
    records(opened.collect::<Result<Vec<_>, _>>()?.into_iter().flatten())
}

/// Puts, deletes, touches and batches over a few hundred keys, with one value in several blocks.
pub fn churn(store: &GzStore, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut batch = Batch::new();
    for step in 0..600 {
        let key = format!("{}/{}", random.choice(["a", "b", "c"]).unwrap(), random.u32(..200));
        let (note, len) = (format!("{seed} {step}"), 1 << random.u32(..15));
        let (attributes, value) = (Attributes::new().metadata(&note), text(random.u64(..), len));
        match random.u32(..8) {
            0 => store.delete(key).map(drop).unwrap(),
            1 => store.touch_with(key, attributes).map(drop).unwrap(),
            2 => batch.put(key, value),
            _ => store.put_with(key, value, attributes).unwrap(),
        }
    }
    store.write(batch).unwrap();
    store.put(format!("b/long{}", seed % 2), text(seed, 4_500_000)).unwrap();
}

fn plans(snapshot: &Snapshot) -> Vec<(Records, Vec<Vec<u8>>)> {
    let cases = [
        ("", Wanted::Values, 100_000),
        ("", Wanted::Stats, u64::MAX),
        ("", Wanted::Keys, 0),
        ("b/", Wanted::Values, 30_000),
        ("c/1", Wanted::Keys, 50_000),
        ("none", Wanted::Values, 0),
    ];
    let plan = |(prefix, wanted, len)| {
        (records(snapshot.prefix(prefix)).unwrap(), snapshot.parts(prefix, wanted, len).unwrap())
    };
    cases.map(plan).into()
}

#[test]
fn parts_hold_one_moment_though_the_writer_removes_its_journals_and_index() {
    let folder = folder();
    let store = Options::new().segment_size(400_000).auto_compact(false).open(&folder).unwrap();
    let mut planned = plans(&store.snapshot());
    for seed in 0..4 {
        churn(&store, seed);
        planned.extend(plans(&store.snapshot()));
        store.flush().unwrap();
        planned.extend(plans(&GzStore::open_read_only(&folder).unwrap().snapshot()));
    }
    store.close().unwrap();
    paths(folder.path().join("index")).iter().for_each(|run| std::fs::remove_file(run).unwrap());
    for (number, (expected, parts)) in planned.iter().enumerate() {
        assert!(read(&Options::new(), folder.path(), parts).unwrap() == *expected, "{number}");
    }
}

#[test]
fn one_segment_gives_many_small_parts_of_about_one_size() {
    let folder = folder();
    let store = GzStore::open(&folder).unwrap();
    fill(&store, "key", 30_000, 1);
    store.compact().unwrap();
    assert_eq!(segments(&folder).len(), 1);
    for (wanted, len, count) in [(Wanted::Values, 2 << 20, 8..=8), (Wanted::Keys, 40_000, 4..=12)] {
        let parts = store.snapshot().parts("", wanted, len).unwrap();
        assert!(count.contains(&parts.len()), "{wanted:?} {}", parts.len());
        assert!(parts.iter().all(|bytes| bytes.len() < 300));
        let open = |bytes: &Vec<u8>| Options::new().open_part(&folder, bytes).unwrap().count();
        let counts = Vec::from_iter(parts.iter().map(open));
        assert_eq!(counts.iter().sum::<usize>(), 30_000);
        assert!(counts.iter().all(|count| count * parts.len() < 45_000), "{counts:?}");
    }
}

#[test]
fn unflushed_writes_override_a_segment_that_has_no_dead_records() {
    let folder = folder();
    let store = GzStore::open(&folder).unwrap();
    fill(&store, "key", 3, 1);
    store.flush().unwrap();
    store.delete("key0001").unwrap();
    let parts = store.snapshot().parts("", Wanted::Values, 0).unwrap();
    assert_eq!(read(&Options::new(), folder.path(), &parts).unwrap().len(), 2);
}

#[test]
fn long_values_count_in_full() {
    let folder = folder();
    let store = GzStore::open(&folder).unwrap();
    (0..8).for_each(|number| store.put(format!("key{number}"), noise(number, 1 << 20)).unwrap());
    let count = || store.snapshot().parts("key", Wanted::Values, 2_200_000).unwrap().len();
    assert_eq!((count(), store.flush().map(|()| count()).unwrap()), (4, 4));
}

#[test]
fn a_part_fails_if_its_segment_has_gone_or_changed() {
    let folder = folder();
    let store = Options::new().auto_compact(false).open(&folder).unwrap();
    churn(&store, 1);
    store.flush().unwrap();
    let parts = store.snapshot().parts("", Wanted::Values, 100_000).unwrap();
    let failure = || read(&Options::new(), folder.path(), &parts).err().unwrap();
    let segment = &segments(&folder)[0];
    let whole = std::fs::read(segment).unwrap();
    edit(segment, |bytes| bytes[whole.len() - 5_000] ^= 1);
    assert!(matches!(failure(), Error::Corrupt { .. }));
    edit(segment, |bytes| bytes[whole.len() - 5_000] ^= 1);
    churn(&store, 2);
    store.compact().unwrap();
    assert!(matches!(failure(), Error::Stale { path, .. } if path == *segment));

    let elsewhere = Options::new().open_part(folder.path().join("mistyped"), &parts[0]);
    assert!(matches!(elsewhere, Err(Error::NotAStore { .. })));
    for bytes in [&parts[0][..parts[0].len() - 1], &[], &store.snapshot().to_bytes().unwrap()] {
        assert!(matches!(Options::new().open_part(&folder, bytes), Err(Error::InvalidArgument(_))));
    }
}

#[test]
fn parts_for_keys_and_stats_inflate_no_value() {
    let folder = folder();
    let store = GzStore::open(&folder).unwrap();
    store.put_with("key", noise(1, 50_000), Attributes::new().metadata("note")).unwrap();
    store.flush().unwrap();
    store.put("unflushed", "").unwrap();
    edit(&segments(&folder)[0], |bytes| bytes[25_000] ^= 1);
    let first = |wanted| {
        let parts = store.snapshot().parts("", wanted, u64::MAX).unwrap();
        Options::new().open_part(&folder, &parts[0]).unwrap().next().unwrap()
    };
    assert_eq!(first(Wanted::Keys).unwrap().key(), b"key");
    assert_eq!(first(Wanted::Stats).unwrap().stat().unwrap().metadata, b"note");
    assert!(matches!(first(Wanted::Values), Err(Error::Corrupt { .. })));
}
