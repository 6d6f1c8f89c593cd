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
/// Each value with a number that stands for its metadata and write time.
type Model = BTreeMap<Key, (Vec<u8>, u8)>;

#[derive(Clone, Debug)]
enum Operation {
    Put(Key, Vec<u8>, u8),
    PutFrom(Key, Vec<u8>, u8),
    /// A value long enough to be built as a segment of its own.
    Stream(Key, u8),
    Delete(Key),
    Write(Vec<(Key, Option<Vec<u8>>)>),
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
    let common = prop_oneof![
        14 => (key(), value(), any::<u8>()).prop_map(|(key, value, tag)| Put(key, value, tag)),
        2 => (key(), value(), any::<u8>()).prop_map(|(key, value, tag)| PutFrom(key, value, tag)),
        5 => key().prop_map(Delete),
        4 => vec((key(), prop::option::of(value())), 0..8).prop_map(Write),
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

/// Reads everything in every way there is.
fn assert_holds(view: &Snapshot, model: &Model) {
    let expected =
        Contents::from_iter(model.iter().map(|(key, (value, _))| (key.clone(), value.clone())));
    let mut scanned = Vec::from_iter(
        view.scan().split().into_iter().flatten().map(|entry| entry.unwrap().into_pair().unwrap()),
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

    for (key, (value, tag)) in model {
        assert_eq!(view.get(key).unwrap().as_ref(), Some(value));
        let stat = view.stat(key).unwrap().unwrap();
        assert_eq!(
            (stat.len, stat.metadata, stat.time),
            (value.len() as u64, vec![*tag], UNIX_EPOCH + Duration::from_secs((*tag).into()))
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
                model.insert(key, (value, tag));
            }
            Operation::PutFrom(key, value, tag) => {
                assert_eq!(
                    store.put_from_with(&key, &value[..], attributes(&tag)).unwrap(),
                    value.len() as u64
                );
                model.insert(key, (value, tag));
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
                model.insert(key, (value, tag));
            }
            Operation::Delete(key) => {
                store.delete(&key).unwrap();
                model.remove(&key);
                assert!(!store.contains(&key).unwrap());
                assert_eq!(store.get(&key).unwrap(), None);
            }
            Operation::Write(writes) => {
                let mut batch = Batch::new();
                for (key, value) in writes {
                    match &value {
                        Some(value) => batch.put_with(&key, value, attributes(&0)),
                        None => batch.delete(&key),
                    }
                    model.remove(&key);
                    model.extend(value.map(|value| (key, (value, 0))));
                }
                store.write(batch).unwrap();
            }
            Operation::RetainBelow(limit) => {
                let doomed = model.values().filter(|(_, tag)| *tag >= limit).count();
                model.retain(|_, (_, tag)| *tag < limit);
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
