use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gzstore::{Error, GzStore, Options, Progress};

use crate::failures::Hooked;
use crate::support::*;

fn size(root: &TempDir) -> u64 {
    paths(root).iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
}

fn manual() -> Options {
    Options::new().segment_size(50_000).auto_compact(false)
}

#[test]
fn a_store_overwritten_ten_times_stays_within_twice_its_live_size() {
    for (options, keys, len) in [
        (Options::new(), 1000, 2000),
        (Options::new().segment_size(200_000), 1000, 2000),
        (Options::new().threads(0), 30_000, 50),
    ] {
        let (root, mut random) = (folder(), fastrand::Rng::with_seed(1));
        let store = options.open(&root).unwrap();
        (0..keys).for_each(|key| store.put(key.to_string(), noise(key, len)).unwrap());
        store.close().unwrap();
        let live = size(&root);
        for round in 1..=10 {
            let store = GzStore::open(&root).unwrap();
            (0..keys).for_each(|number| {
                store
                    .put(random.u64(..keys).to_string(), noise(round * keys + number, len))
                    .unwrap()
            });
            store.flush().unwrap();
            assert!(eventually(|| size(&root) < live * 21 / 10), "round {round}, while open");
            store.close().unwrap();
            assert!(size(&root) < live * 21 / 10, "round {round}: {} of {live}", size(&root));
        }
        assert_sound(&root);
    }
}

#[test]
fn a_short_write_that_kills_a_long_value_gives_its_space_back() {
    for replacement in [None, Some("short")] {
        let root = folder();
        let store = GzStore::open(&root).unwrap();
        store.put("long", noise(0, 5 << 20)).unwrap();
        (0..30_000).for_each(|key| store.put(key.to_string(), "").unwrap());
        store.close().unwrap();
        let store = GzStore::open(&root).unwrap();
        replacement.map_or_else(|| store.delete("long"), |short| store.put("long", short)).unwrap();
        store.close().unwrap();
        assert!(size(&root) < 1 << 20, "{replacement:?}: {}", size(&root));
    }
}

#[test]
fn space_comes_back_in_the_background_while_the_store_is_open() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    (0..100).for_each(|key| store.put(key.to_string(), noise(key, 20_000)).unwrap());
    assert_eq!(store.retain(|key, _| key == b"7").unwrap(), 99);
    store.flush().unwrap();
    let shrunk = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        size(&root) < 50_000
    });
    assert!(shrunk);
    assert!(store.get("7").unwrap().unwrap() == noise(7, 20_000));
}

#[test]
fn no_byte_of_a_dead_record_is_left_and_its_space_comes_back_once_no_reader_holds_it() {
    let root = folder();
    let store = manual().level(0).open(&root).unwrap();
    store.put("#deleted key", "#deleted value").unwrap();
    store.put("kept", "#overwritten value").unwrap();
    (0..200).for_each(|key| store.put(key.to_string(), noise(key, 1000)).unwrap());
    store.flush().unwrap();
    let (snapshot, mut reader) = (store.snapshot(), store.reader("kept").unwrap().unwrap());
    store.delete("#deleted key").unwrap();
    store.put("kept", "new").unwrap();
    store.compact().unwrap();
    assert!(!any_file_has(&root, b"deleted"));
    assert!(!any_file_has(&root, b"overwritten"));
    assert_eq!(snapshot.get("#deleted key").unwrap().unwrap(), b"#deleted value");
    drop(snapshot);
    let mut old = String::new();
    reader.read_to_string(&mut old).unwrap();
    assert_eq!(old, "#overwritten value");
    drop(reader);
    #[cfg(target_os = "linux")]
    for line in std::fs::read_to_string("/proc/self/maps").unwrap().lines() {
        assert!(!line.contains(root.path().to_str().unwrap()) || !line.ends_with("(deleted)"));
    }
}

#[test]
fn clean_segments_are_left_alone() {
    let root = folder();
    let store = manual().open(&root).unwrap();
    (0..300).for_each(|key| store.put(key.to_string(), noise(key, 1000)).unwrap());
    let (dirty, clean) = (store.locate("150").unwrap().unwrap(), store.locate("0").unwrap());
    store.put("150", "new").unwrap();
    store.flush().unwrap();
    let mut before = files(root.path().join("segments"));
    before.remove(&dirty.path);
    store.compact().unwrap();
    let after = files(root.path().join("segments"));
    assert!(!dirty.path.exists());
    assert!(before.len() > 3);
    assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)));
    assert_eq!(store.locate("0").unwrap(), clean);
}

#[test]
fn a_deleted_key_stays_deleted_when_only_its_tombstone_is_rewritten() {
    let root = folder();
    let store = Options::new().segment_size(50_000).threads(0).open(&root).unwrap();
    (0..100).for_each(|key| store.put(format!("cold{key}"), noise(key, 1000)).unwrap());
    store.delete("cold1").unwrap();
    (0..2000).for_each(|seed| store.put("hot", noise(seed, 1000)).unwrap());
    store.close().unwrap();
    assert!(size(&root) < 300_000);
    assert!(segments(&root)[0].ends_with("00000001.gz"));
    std::fs::remove_dir_all(root.path().join("index")).unwrap();
    assert!(!GzStore::open(&root).unwrap().contains("cold1").unwrap());
}

#[test]
fn damage_is_kept_and_so_are_the_tombstones_after_it() {
    let root = folder();
    let store = manual().open(&root).unwrap();
    (0..300).for_each(|key| store.put(key.to_string(), noise(key, 1000)).unwrap());
    let damaged = store.locate("20").unwrap().unwrap();
    ["1", "200"].into_iter().for_each(|key| store.delete(key).unwrap());
    store.close().unwrap();
    edit(&damaged.path, |bytes| bytes[damaged.bytes.end as usize - 20] ^= 1);
    let store = GzStore::open(&root).unwrap();
    assert!(matches!(store.compact(), Err(Error::Corrupt { path, .. }) if path == damaged.path));
    assert!(damaged.path.exists());
    assert!(!any_file_has(&root, &noise(200, 1000)[400..420]));
    store.close().unwrap();
    std::fs::remove_dir_all(root.path().join("index")).unwrap();
    assert!(!GzStore::open(&root).unwrap().contains("1").unwrap());
}

#[test]
fn compaction_shows_progress_and_can_be_cancelled_part_way() {
    let (root, cancelled, watched) = (folder(), Progress::new(), Progress::new());
    let watcher = cancelled.clone();
    let cancel_half_way = move || {
        if watcher.done() > watcher.total() / 2 {
            watcher.cancel();
        }
        Ok(())
    };
    let store = manual().codec(Hooked(Arc::new(cancel_half_way))).threads(0).open(&root).unwrap();
    (0..600).for_each(|key| store.put(key.to_string(), noise(key, 1000)).unwrap());
    store.retain(|key, _| key[key.len() - 1] % 2 == 0).unwrap();
    let (expected, dead_before) = (contents(&store), store.stats().unwrap().dead_bytes);

    assert!(matches!(store.compact_with_progress(&cancelled), Err(Error::Cancelled)));
    let stats = store.stats().unwrap();
    assert!((1..dead_before).contains(&stats.dead_bytes), "{stats:?}");
    assert_eq!(segments(&root).len(), stats.segments);
    assert!(contents(&store) == expected);

    store.compact_with_progress(&watched).unwrap();
    assert!(watched.total() > 50_000);
    assert_eq!(watched.done(), watched.total());
    assert_eq!((store.stats().unwrap().dead_bytes, contents(&store)), (0, expected));
}

#[test]
fn a_write_during_compaction_wins() {
    let (root, done) = (folder(), AtomicBool::new(false));
    let store = Options::new().segment_size(20_000).open(&root).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::iter::repeat_with(|| store.compact().unwrap())
                .take_while(|()| !done.load(Relaxed))
                .count()
        });
        let all_seen = (0..8000).all(|number| {
            store.put((number % 100).to_string(), text(number, 400)).unwrap();
            number < 99
                || store.get(((number + 1) % 100).to_string()).unwrap()
                    == Some(text(number - 99, 400))
        });
        done.store(true, Relaxed);
        assert!(all_seen);
    });
    assert_sound(&root);
}

#[test]
fn retain_spares_a_record_that_is_replaced_meanwhile() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    ["a", "b"].into_iter().for_each(|key| store.put(key, "old").unwrap());
    let deleted = store.retain(|_, _| store.put("a", "fresh").is_err()).unwrap();
    assert_eq!((deleted, contents(&store)), (1, [(b"a".to_vec(), b"fresh".to_vec())].into()));
}

#[test]
fn retain_spares_a_new_value_with_the_same_length_time_and_metadata() {
    for compact in [false, true] {
        let root = folder();
        let store = GzStore::open(&root).unwrap();
        let attributes = gzstore::Attributes::new().time(std::time::UNIX_EPOCH);
        ["a", "b"].into_iter().for_each(|key| store.put_with(key, "old", attributes).unwrap());
        let replace_a = |_: &[u8], _: &gzstore::Stat| {
            store.put_with("a", "new", attributes).unwrap();
            if compact {
                store.compact().unwrap();
            }
            false
        };
        assert_eq!(store.retain(replace_a).unwrap(), 1);
        assert_eq!(contents(&store), [(b"a".to_vec(), b"new".to_vec())].into());
    }
}

#[test]
fn a_long_value_that_dies_among_thousands_of_other_writes_is_reclaimed_at_once() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    (0..25_000).for_each(|key| store.put(key.to_string(), "").unwrap());
    store.put("12345 long", noise(1, 5 << 20)).unwrap();
    store.close().unwrap();
    let store = GzStore::open(&root).unwrap();
    (0..20_000).for_each(|key| store.put(format!("{key} new"), "").unwrap());
    store.delete("12345 long").unwrap();
    store.close().unwrap();
    assert!(size(&root) < 2 << 20, "{}", size(&root));
}

#[test]
fn recompression_applies_a_new_block_size() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    (0..50).for_each(|key| store.put([key], text(key.into(), 1000)).unwrap());
    store.close().unwrap();
    let store = Options::new().block_size(0).open(&root).unwrap();
    store.recompress().unwrap();
    assert!((0..50).all(|key| store.locate([key]).unwrap().unwrap().value.start == 0));
}

#[test]
fn stats_and_compaction_notice_a_missing_segment() {
    let root = folder();
    GzStore::open(&root).unwrap().put("key", "value").unwrap();
    std::fs::remove_file(&segments(&root)[0]).unwrap();
    let store = GzStore::open(&root).unwrap();
    assert!(matches!(
        (store.stats(), store.compact()),
        (Err(Error::Corrupt { .. }), Err(Error::Corrupt { .. }))
    ));
}
