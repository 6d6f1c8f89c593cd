use std::collections::BTreeSet;
use std::path::Path;

use gzstore::codec::ZstdCodec;
use gzstore::{GzStore, Options};

use crate::support::*;

/// A document that shares most of its bytes with the others of its `site`, but does not compress
/// alone.
fn document(site: u64, number: u64) -> Vec<u8> {
    [noise(site, 1500), number.to_string().into_bytes(), noise(site + number % 5 + 1, 1500)]
        .concat()
}

fn load(store: &GzStore, site: u64, numbers: std::ops::Range<u64>) {
    numbers.for_each(|number| {
        store.put(format!("{site}/{number:05}"), document(site, number)).unwrap()
    });
}

/// What zstd's own library makes of the segments, each with its own dictionary.
fn print_with_zstd(store: &GzStore, root: &Path) -> Vec<u8> {
    let mut plain = Vec::new();
    for segment in segments(root) {
        let dictionary = store.dictionary_of(&segment).unwrap().unwrap_or_default();
        let bytes = std::fs::read(segment).unwrap();
        let mut decoder = zstd::Decoder::with_dictionary(&bytes[..], &dictionary).unwrap();
        std::io::copy(&mut decoder, &mut plain).unwrap();
    }
    plain
}

fn dictionaries(store: &GzStore, root: &TempDir) -> BTreeSet<Vec<u8>> {
    segments(root).iter().filter_map(|segment| store.dictionary_of(segment).unwrap()).collect()
}

#[test]
fn one_option_trains_a_dictionary_that_the_segments_carry() {
    let root = folder();
    let store =
        Options::new().dictionary(true).threads(0).segment_size(4 << 20).open(&root).unwrap();
    load(&store, 100, 0..6000);
    store.close().unwrap();
    ["MANIFEST", "LOCK"]
        .into_iter()
        .for_each(|name| std::fs::remove_file(root.path().join(name)).unwrap());
    let store = GzStore::open(&root).unwrap();
    let (dictionary, before) =
        (store.dictionary().unwrap().unwrap(), store.stats().unwrap().stored_bytes);
    load(&store, 100, 6000..7000);
    store.flush().unwrap();
    let growth = store.stats().unwrap().stored_bytes - before;
    assert!(growth < 600_000, "3 MB of documents took {growth} bytes");
    assert!(store.dictionary().unwrap().unwrap() == dictionary);

    let printed = print_with_zstd(&store, root.path());
    let line = |number| {
        [
            document(100, number),
            if document(100, number).ends_with(b"\n") { vec![] } else { vec![b'\n'] },
        ]
        .concat()
    };
    assert!(printed == (0..7000).flat_map(line).collect::<Vec<_>>());
}

#[test]
fn short_runs_get_a_dictionary_too() {
    let root = folder();
    for run in 0..5 {
        load(
            &Options::new().dictionary(true).open(&root).unwrap(),
            100,
            run * 1000..run * 1000 + 1000,
        );
        assert_eq!(
            GzStore::open_read_only(&root).unwrap().dictionary().unwrap().is_some(),
            run >= 2
        );
    }
}

#[test]
fn too_little_or_untrainable_data_just_means_no_dictionary() {
    let root = folder();
    let store =
        Options::new().codec(ZstdCodec::default()).dictionary(true).threads(0).open(&root).unwrap();
    store.put("one long value", noise(1, 20 << 20)).unwrap();
    store.put("short", "value").unwrap();
    store.recompress().unwrap();
    assert!(store.dictionary().unwrap().is_none());
    assert!(contents(&store).len() == 2);
}

#[test]
fn a_deleted_value_leaves_the_dictionary_at_compact() {
    for auto_compact in [false, true] {
        let (root, secret) = (folder(), &noise(100, 1500)[700..732]);
        let store = Options::new().dictionary(true).auto_compact(auto_compact).open(&root).unwrap();
        load(&store, 100, 0..3000);
        load(&store, 200, 0..300);
        store.recompress().unwrap();
        let dictionary = store.dictionary().unwrap().unwrap();
        assert!(dictionary.windows(secret.len()).any(|window| window == secret));
        store.retain(|key, _| key.starts_with(b"200")).unwrap();
        store.close().unwrap();

        let store = GzStore::open(&root).unwrap();
        store.compact().unwrap();
        assert!(!any_file_has(&root, secret));
        assert_eq!(store.get("200/00007").unwrap().unwrap(), document(200, 7));

        // With nothing deleted since, the dictionary and the segments stay.
        let (dictionary, before) = (store.dictionary().unwrap().unwrap(), segments(&root));
        store.compact().unwrap();
        assert!(store.dictionary().unwrap().unwrap() == dictionary);
        assert_eq!(segments(&root), before);
    }
}

#[test]
fn dictionaries_follow_the_data_and_compaction_leaves_each_with_its_values() {
    let root = folder();
    let store = Options::new().dictionary(true).threads(0).open(&root).unwrap();
    for (site, numbers) in [(100, 0..3000), (100, 3000..6000), (200, 0..3000), (300, 0..3000)] {
        load(&store, site, numbers);
        store.flush().unwrap();
    }
    let fits = || {
        let stats = store.stats().unwrap();
        assert!(stats.stored_bytes < stats.raw_bytes / 20, "{stats:?}");
    };
    fits();
    let before = dictionaries(&store, &root);
    assert_eq!(before.len(), 3, "one for each site");
    let printed = print_with_zstd(&store, root.path());
    assert!(printed.ends_with(&[&document(300, 2999)[..], b"\n"].concat()));

    store.compact().unwrap();
    assert!(dictionaries(&store, &root) == before);
    // None may stay once a value has died, whichever of them was trained on it.
    store.retain(|key, _| !key.starts_with(b"200")).unwrap();
    store.compact().unwrap();
    assert!(dictionaries(&store, &root).is_disjoint(&before));
    fits();
    // Nor may the next be trained on what was sampled before.
    load(&store, 400, 0..3000);
    store.flush().unwrap();
    assert!(!any_file_has(&root, &noise(200, 1500)[700..732]));
    assert!(store.dictionary_of("00000099.zst").is_err());
}

#[test]
fn where_no_dictionary_helps_none_is_kept_and_compact_rewrites_nothing() {
    let root = folder();
    let store = Options::new().dictionary(true).threads(0).open(&root).unwrap();
    fill(&store, "noise", 20_000, 1);
    store.flush().unwrap();
    let before = files(root.path().join("segments"));
    store.compact().unwrap();
    assert!(store.dictionary().unwrap().is_none());
    assert!(files(root.path().join("segments")) == before);
}

#[cfg(feature = "lz4-dictionary")]
#[test]
fn lz4_takes_a_dictionary_and_a_plain_open_keeps_both() {
    let root = folder();
    let options = Options::new().codec(gzstore::codec::Lz4Codec).dictionary(true);
    load(&options.open(&root).unwrap(), 100, 0..3000);
    let store = Options::new().dictionary(true).open(&root).unwrap();
    load(&store, 100, 3000..4000);
    store.flush().unwrap();
    let stats = store.stats().unwrap();
    assert!(stats.codecs == ["lz4"] && stats.stored_bytes < stats.raw_bytes / 10, "{stats:?}");
    assert!(contents(&store).into_values().eq((0..4000).map(|number| document(100, number))));
}
