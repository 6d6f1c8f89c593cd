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

#[test]
fn one_option_trains_a_dictionary_that_the_segments_carry() {
    let (root, scratch) = (folder(), folder());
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

    let path = scratch.path().join("dictionary");
    std::fs::write(&path, dictionary).unwrap();
    let printed = tool(&["zstd", "-qdc", "-D", path.to_str().unwrap()], &segments(&root));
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
