//! Any sequence of operations behaves as a `BTreeMap` does.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Seek, SeekFrom};
use std::ops::{Bound, RangeBounds};
use std::time::{Duration, UNIX_EPOCH};

use gzstore::{Attributes, Batch, CodecFactory, Error, GzStore, GzipCodec, Options, Snapshot};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

type Key = Vec<u8>;
/// Each value with its one byte of metadata, and its time in seconds.
type Model = BTreeMap<Key, (Vec<u8>, (u8, u8))>;

#[derive(Clone, Debug)]
enum Change {
    Put(Vec<u8>),
    Delete,
    /// Other metadata or none, and a time.
    Touch(Option<u8>, u8),
}

#[derive(Clone, Debug)]
enum Operation {
    Put(Key, Vec<u8>, u8),
    PutFrom(Key, Vec<u8>, u8),
    /// A value long enough to be built as a segment of its own.
    Stream(Key, u8),
    Delete(Key),
    /// With a key that is expected to have no value.
    Write(Vec<(Key, Change)>, Option<Key>),
    /// Takes in a store with these records.
    Merge(Vec<(Key, Vec<u8>, u8)>),
    Append(Key),
    PopFirst(Key),
    DeletePrefix(Key),
    RebuildIndex,
    RetainBelow(u8),
    Flush,
    Sync,
    Compact,
    Recompress,
    Reopen {
        codec: usize,
        threads: usize,
        block_size: usize,
        maps: bool,
    },
    Snapshot,
    Backup,
    Refresh,
    Range(Bound<Key>, Bound<Key>, u32),
}

fn operation() -> impl Strategy<Value = Operation> {
    use Operation::*;
    let key = || vec(prop::sample::select(&[0, b'a', 0xff][..]), 0..4);
    let value = || {
        prop_oneof![
            vec(prop::sample::select(&b"a\n"[..]), 0..3),
            (any::<u64>(), 0..1500usize).prop_map(|(seed, len)| text(seed, len))
        ]
    };
    let bound = || {
        prop_oneof![
            Just(Bound::Unbounded),
            key().prop_map(Bound::Included),
            key().prop_map(Bound::Excluded)
        ]
    };
    let reopen = (0..8usize, 0..3usize, prop::sample::select(&[0, 300, 8192][..]), any::<bool>());
    let touch = || {
        (prop::option::of(any::<u8>()), any::<u8>())
            .prop_map(|(metadata, time)| Change::Touch(metadata, time))
    };
    let change = prop_oneof![value().prop_map(Change::Put), Just(Change::Delete), touch()];
    let common = prop_oneof![
        8 => vec((key(), touch()), 1..6).prop_map(|touches| Write(touches, None)),
        1 => vec((key(), value(), any::<u8>()), 0..6).prop_map(Merge),
        2 => prop_oneof![key().prop_map(Append), key().prop_map(PopFirst), key().prop_map(DeletePrefix), Just(RebuildIndex)],
        14 => (key(), value(), any::<u8>()).prop_map(|(key, value, tag)| Put(key, value, tag)),
        2 => (key(), value(), any::<u8>()).prop_map(|(key, value, tag)| PutFrom(key, value, tag)),
        5 => key().prop_map(Delete),
        4 => (vec((key(), change), 0..8), prop::option::of(key())).prop_map(|(changes, absent)| Write(changes, absent)),
        1 => any::<u8>().prop_map(RetainBelow),
        7 => prop::sample::select(vec![Flush, Sync, Compact, Recompress, Snapshot, Backup, Refresh]),
        2 => reopen.prop_map(|(codec, threads, block_size, maps)| Reopen { codec, threads, block_size, maps }),
        4 => (bound(), bound(), any::<u32>()).prop_map(|(lower, upper, ends)| Range(lower, upper, ends)),
    ];
    prop_oneof![400 => common, 1 => (key(), any::<u8>()).prop_map(|(key, tag)| Stream(key, tag))]
}

fn attributes(tag: &u8) -> Attributes<'_> {
    Attributes::new()
        .metadata(std::slice::from_ref(tag))
        .time(UNIX_EPOCH + Duration::from_secs((*tag).into()))
}

impl Change {
    fn add(self, key: Key, batch: &mut Batch, model: &mut Model) {
        match self {
            Change::Put(value) => {
                batch.put_with(&key, &value, attributes(&0));
                model.insert(key, (value, (0, 0)));
            }
            Change::Delete => {
                batch.delete(&key);
                model.remove(&key);
            }
            Change::Touch(metadata, time) => {
                let given = metadata.as_ref().map_or(Attributes::new(), attributes);
                batch.touch_with(&key, given.time(UNIX_EPOCH + Duration::from_secs(time.into())));
                model.entry(key).and_modify(|(_, tags)| *tags = (metadata.unwrap_or(tags.0), time));
            }
        }
    }
}

/// Reads everything in every way there is.
fn assert_holds(view: &Snapshot, model: &Model) {
    let expected =
        Contents::from_iter(model.iter().map(|(key, (value, _))| (key.clone(), value.clone())));
    let mut scanned = Vec::from_iter(
        view.scan()
            .split_into(3)
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().into_pair().unwrap()),
    );
    scanned.sort();
    assert_eq!(scanned, Vec::from_iter(expected.clone()));
    assert_eq!(
        Vec::from_iter(view.iter().map(|entry| entry.unwrap().into_pair().unwrap())),
        scanned
    );
    let keys =
        Vec::from_iter(model.keys().rev().chain(model.keys()).cloned().chain([b"absent".to_vec()]));
    assert_eq!(
        view.get_many(&keys).unwrap(),
        Vec::from_iter(keys.iter().map(|key| expected.get(key).cloned()))
    );
    let stats = view.stats().unwrap();
    assert_eq!(
        (stats.keys, stats.raw_bytes),
        (model.len() as u64, expected.values().map(|value| value.len() as u64).sum())
    );

    for entry in view.scan().chain(view.iter()).map(Result::unwrap) {
        assert_eq!(Some(entry.stat().unwrap()), view.stat(entry.key()).unwrap());
    }
    for (key, (value, (tag, time))) in model {
        assert_eq!(view.get(key).unwrap().as_ref(), Some(value));
        let stat = view.stat(key).unwrap().unwrap();
        assert_eq!(
            (stat.len, stat.metadata, stat.time),
            (value.len() as u64, vec![*tag], UNIX_EPOCH + Duration::from_secs((*time).into()))
        );
        assert_eq!(
            &decompress(&GzipCodec::default(), &view.get_gzip(key).unwrap().unwrap()).unwrap(),
            value
        );
        let (mut reader, mut tail) = (view.reader(key).unwrap().unwrap(), Vec::new());
        reader.seek(SeekFrom::Start(value.len() as u64 / 2)).unwrap();
        reader.read_to_end(&mut tail).unwrap();
        assert_eq!(tail, value[value.len() / 2..]);
        assert_eq!(
            view.prefix(key).count(),
            model.keys().filter(|other| other.starts_with(key)).count()
        );
        match view.locate(key) {
            Err(Error::NotFlushed { .. }) => {}
            located => assert_eq!(located.unwrap().unwrap().value.count(), value.len()),
        }
    }
}

fn run(operations: Vec<Operation>) {
    let (root, codecs) = (folder(), Vec::from_iter(CodecFactory::new().codecs().cloned()));
    let mut store = Options::new().segment_size(2000).open(&root).unwrap();
    let reader = GzStore::open_read_only(&root).unwrap();
    let (mut model, mut snapshots) = (Model::new(), Vec::new());
    for operation in operations {
        match operation {
            Operation::Put(key, value, tag) => {
                store.put_with(&key, &value, attributes(&tag)).unwrap();
                model.insert(key, (value, (tag, tag)));
            }
            Operation::PutFrom(key, value, tag) => {
                assert_eq!(
                    store.put_from_with(&key, &value[..], attributes(&tag)).unwrap(),
                    value.len() as u64
                );
                model.insert(key, (value, (tag, tag)));
            }
            Operation::Stream(key, tag) => {
                let value = text(tag.into(), 4096).repeat(4097);
                let before = segments(&root);
                store.put_from_with(&key, &value[..], attributes(&tag)).unwrap();
                assert!(
                    store
                        .snapshot()
                        .locate(&key)
                        .is_ok_and(|at| !before.contains(&at.unwrap().path))
                );
                model.insert(key, (value, (tag, tag)));
            }
            Operation::Delete(key) => {
                store.delete(&key).unwrap();
                model.remove(&key);
                assert!(!store.contains(&key).unwrap());
                assert_eq!(store.get(&key).unwrap(), None);
            }
            Operation::Write(changes, absent) => {
                let (mut batch, mut changed) = (Batch::new(), model.clone());
                absent.iter().for_each(|key| batch.expect_absent(key));
                model.iter().take(1).for_each(|(key, (value, _))| batch.expect(key, value));
                changes
                    .into_iter()
                    .for_each(|(key, change)| change.add(key, &mut batch, &mut changed));
                match store.write(batch) {
                    Err(Error::Conflict { key, .. }) => {
                        assert!(model.contains_key(&key) && absent == Some(key))
                    }
                    written => {
                        assert!(
                            written.is_ok() && !absent.is_some_and(|key| model.contains_key(&key))
                        );
                        model = changed;
                    }
                }
            }
            Operation::Merge(records) => {
                let other = folder();
                let source = Options::new().threads(0).segment_size(2000).open(&other).unwrap();
                for (key, (value, tag)) in BTreeMap::from_iter(
                    records.into_iter().map(|(key, value, tag)| (key, (value, tag))),
                ) {
                    source.put_with(&key, &value, attributes(&tag)).unwrap();
                    let rank = |(value, (tag, time)): &(Vec<u8>, (u8, u8))| {
                        (*time, value.len(), *tag, value.clone())
                    };
                    let record = (value, (tag, tag));
                    if Some(rank(&record)) > model.get(&key).map(rank) {
                        model.insert(key, record);
                    }
                }
                store.merge(&source.snapshot(), &gzstore::Progress::new()).unwrap();
            }
            Operation::Append(key) => {
                let new = store.update(&key, |old| Some([old?, b"+"].concat())).unwrap();
                store.touch_with(&key, Attributes::new().time(UNIX_EPOCH)).unwrap();
                model
                    .entry(key.clone())
                    .and_modify(|(value, (_, time))| (*time, ()) = (0, value.push(b'+')));
                assert_eq!(new.as_ref(), model.get(&key).map(|(value, _)| value));
            }
            Operation::PopFirst(prefix) => {
                let first = model.keys().find(|key| key.starts_with(&prefix)).cloned();
                let popped = first.and_then(|key| model.remove_entry(&key));
                assert_eq!(
                    store.pop_first(prefix).unwrap(),
                    popped.map(|(key, (value, _))| (key, value))
                );
            }
            Operation::DeletePrefix(prefix) => {
                let before = model.len() as u64;
                model.retain(|key, _| !key.starts_with(&prefix));
                assert_eq!(store.delete_prefix(prefix).unwrap(), before - model.len() as u64);
            }
            Operation::RebuildIndex => {
                store.close().unwrap();
                paths(root.path().join("index")).iter().try_for_each(std::fs::remove_file).unwrap();
                store = GzStore::open(&root).unwrap();
                snapshots.push((store.snapshot(), model.clone()));
            }
            Operation::RetainBelow(limit) => {
                let doomed = model.values().filter(|(_, (tag, _))| *tag >= limit).count();
                model.retain(|_, (_, (tag, _))| *tag < limit);
                assert_eq!(
                    store.retain(|_, stat| stat.metadata[0] < limit).unwrap(),
                    doomed as u64
                );
            }
            Operation::Flush => store.flush().unwrap(),
            Operation::Sync => store.sync().unwrap(),
            Operation::Compact | Operation::Recompress => {
                if let Operation::Compact = operation {
                    store.compact()
                } else {
                    store.recompress()
                }
                .unwrap();
                assert!(store.stats().unwrap().live_only);
            }
            Operation::Reopen { codec, threads, block_size, maps } => {
                snapshots.drain(..).for_each(|(view, model)| assert_holds(&view, &model));
                store.close().unwrap();
                let options = Options::new().codec(codecs[codec % codecs.len()].clone());
                store = options
                    .threads(threads)
                    .block_size(block_size)
                    .memory_maps(maps)
                    .open(&root)
                    .unwrap();
            }
            Operation::Snapshot => snapshots.push((store.snapshot(), model.clone())),
            Operation::Backup => {
                let copy = folder();
                store.backup(&copy).unwrap();
                assert_holds(&GzStore::open_read_only(&copy).unwrap().snapshot(), &model);
            }
            Operation::Refresh => {
                reader.refresh().unwrap();
                assert!(
                    model
                        .iter()
                        .all(|(key, (value, _))| reader.get(key).unwrap().as_ref() == Some(value))
                );
                assert_eq!(reader.stats().unwrap().keys, model.len() as u64);
            }
            Operation::Range(lower, upper, ends) => {
                let range = (lower, upper);
                let mut expected = VecDeque::from_iter(
                    model.keys().filter(|key| RangeBounds::<Key>::contains(&range, *key)).cloned(),
                );
                let mut entries = store.range::<Key>(range);
                for back in (0..=expected.len()).map(|step| ends >> (step % 32) & 1 == 1) {
                    let (entry, key) = if back {
                        (entries.next_back(), expected.pop_back())
                    } else {
                        (entries.next(), expected.pop_front())
                    };
                    assert_eq!(entry.map(|entry| entry.unwrap().key().to_vec()), key);
                }
            }
        }
        let stats = store.stats().unwrap();
        assert_eq!([stats.keys, store.len().unwrap()], [model.len() as u64; 2]);
        assert_eq!(store.is_empty().unwrap(), model.is_empty());
        assert_eq!(
            stats.raw_bytes as usize,
            model.values().map(|(value, _)| value.len()).sum::<usize>()
        );
    }
    snapshots
        .into_iter()
        .chain([(store.snapshot(), model)])
        .for_each(|(view, model)| assert_holds(&view, &model));
    store.close().unwrap();
    assert_sound(&root);
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn the_store_behaves_as_a_map(operations in vec(operation(), 1..100)) {
        run(operations);
    }
}
