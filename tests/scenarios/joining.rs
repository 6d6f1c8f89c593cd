//! Merging stores, updating backups, and scans in parts.

use std::time::{Duration, UNIX_EPOCH};

use gzstore::{Attributes, Error, GzStore, GzipCodec, Options, Progress, Scan};

use crate::support::*;

fn at(seconds: u64, metadata: &str) -> Attributes<'_> {
    Attributes::new().time(UNIX_EPOCH + Duration::from_secs(seconds)).metadata(metadata)
}

#[test]
fn the_newest_write_wins_in_any_order() {
    let roots = [folder(), folder(), folder()];
    let [a, b, c] = roots.each_ref().map(|root| GzStore::open(root).unwrap());
    let long = |last| [noise(1, 5 << 20), vec![last]].concat();
    for (store, key, value, attributes) in [
        (&a, "newer", b"old".to_vec(), at(1, "")),
        (&b, "newer", b"new".into(), at(2, "b")),
        (&a, "tie", b"x".into(), at(3, "")),
        (&c, "tie", b"y".into(), at(3, "")),
        (&a, "long tie", long(2), at(3, "")),
        (&b, "long tie", long(1), at(3, "")),
        (&a, "touched", b"kept".into(), at(1, "own")),
        (&c, "touched", b"lost".into(), at(5, "")),
        (&a, "deleted", b"back".into(), at(1, "")),
        (&b, "deleted", b"gone".into(), at(2, "")),
    ] {
        store.put_with(key, value, attributes).unwrap();
    }
    a.flush().unwrap();
    a.touch_with("touched", Attributes::new().time(UNIX_EPOCH + Duration::from_secs(9))).unwrap();
    b.delete("deleted").unwrap();
    b.flush().unwrap();
    let expected = [
        ("deleted", b"back".to_vec(), 1, ""),
        ("long tie", long(2), 3, ""),
        ("newer", b"new".into(), 2, "b"),
        ("tie", b"y".into(), 3, ""),
        ("touched", b"kept".into(), 9, "own"),
    ];
    for order in [[&a, &b, &c], [&c, &b, &a], [&b, &c, &a]] {
        let root = folder();
        let joined = Options::new().auto_compact(false).open(&root).unwrap();
        let merge = |source: &GzStore| joined.merge(&source.snapshot(), &Progress::new()).unwrap();
        assert_eq!(order.map(merge).iter().map(|report| report.stored).sum::<u64>(), 5);
        let before = segments(&root);
        assert_eq!((merge(&a).skipped, segments(&root)), (5, before));
        assert_eq!(joined.len().unwrap(), 5);
        for (entry, (key, value, seconds, metadata)) in joined.iter().flatten().zip(&expected) {
            let stat = entry.stat().unwrap();
            assert!(entry.key() == key.as_bytes() && entry.value().unwrap() == *value, "{key}");
            let time = UNIX_EPOCH + Duration::from_secs(*seconds);
            assert_eq!((stat.time, &stat.metadata[..]), (time, metadata.as_bytes()));
        }
        assert_sound(&root);
    }
}

#[test]
fn a_merge_copies_whole_blocks_and_no_dead_value() {
    let (from, to) = (folder(), folder());
    let source = Options::new().codec(GzipCodec::new(0).unwrap()).open(&from).unwrap();
    fill(&source, "page", 1000, 1);
    source.flush().unwrap();
    source.delete("page0500").unwrap();
    let store = GzStore::open(&to).unwrap();
    store.merge(&source.snapshot(), &Progress::new()).unwrap();
    assert!(contents(&store) == contents(&source));
    let body = |store: &GzStore| {
        let location = store.locate("page0100").unwrap().unwrap();
        std::fs::read(location.path).unwrap()
            [location.bytes.start as usize + 20..location.bytes.end as usize]
            .to_vec()
    };
    assert!(body(&store) == body(&source));
    assert!(!any_file_has(&to, &noise(1 << 32 | 500, 32)));
}

#[test]
fn an_update_copies_only_what_is_new_and_never_overwrites_a_later_state() {
    let (root, copy, other) = (folder(), folder(), folder());
    let store = Options::new().segment_size(400_000).auto_compact(false).open(&root).unwrap();
    let update = |from: &GzStore, to: &TempDir| {
        let progress = Progress::new();
        from.update_backup(to, &progress).map(|()| progress.done())
    };
    fill(&store, "early", 2500, 1);
    store.flush().unwrap();
    assert!(update(&store, &copy).unwrap() > 1_250_000);
    assert_eq!(update(&store, &copy).unwrap(), 0);
    for round in 2..6 {
        fill(&store, "late", 100, round);
        if round % 2 == 0 {
            store.flush().unwrap();
        }
        assert!(update(&store, &copy).unwrap() < 60_000);
        assert!(stored(&copy) == contents(&store));
    }
    // As after an update that was killed.
    std::fs::write(copy.path().join("INCOMPLETE"), "").unwrap();
    assert!(update(&store, &copy).unwrap() < 500_000);
    assert!(stored(&copy) == contents(&store));
    store.compact().unwrap();
    update(&store, &copy).unwrap();
    assert_sound(&copy);
    assert!(!copy.path().join("damaged").exists() && !any_file_has(&copy, &noise(2 << 32, 32)));

    store.put("newest", "").unwrap();
    store.close().unwrap();
    GzStore::open(&other).unwrap().put("foreign", "").unwrap();
    let old = GzStore::open_read_only(&copy).unwrap();
    for later in [&root, &other] {
        let before = files(later);
        assert!(matches!(update(&old, later), Err(Error::InvalidArgument(_))));
        assert!(files(later) == before);
    }
}

fn keys(scan: impl Iterator<Item = gzstore::Result<gzstore::Entry>>) -> Vec<Vec<u8>> {
    scan.map(|entry| entry.unwrap().key().to_vec()).collect()
}

/// Segments with dead records and a long value, and a journal.
fn mixed_store(root: &TempDir) -> GzStore {
    let store = Options::new().segment_size(1_000_000).auto_compact(false).open(root).unwrap();
    fill(&store, "a", 4000, 1);
    store.put("long", text(1, 5 << 20)).unwrap();
    fill(&store, "a", 100, 2);
    store.flush().unwrap();
    fill(&store, "b", 300, 3);
    store
}

#[test]
fn a_scan_splits_into_even_parts_that_each_record_is_in_once() {
    let root = folder();
    let store = mixed_store(&root);
    let all = keys(store.scan());
    for (count, skipped) in [(0, 0), (2, 0), (7, 3), (1000, 0), (5000, 4290)] {
        let mut scan = store.scan();
        scan.by_ref().take(skipped).count();
        let parts = Vec::from_iter(scan.split_into(count).into_iter().map(keys));
        assert!(parts.len() == count.max(1) && parts.concat() == all[skipped..], "{count}");
    }
    store.delete("long").unwrap();
    store.compact().unwrap();
    for count in store.scan().split_into(8).into_iter().map(Scan::count) {
        assert!((500..575).contains(&count), "{count}");
    }
}

#[test]
fn damage_at_the_seam_of_two_parts_is_reported_once() {
    let root = folder();
    fill(&GzStore::open(&root).unwrap(), "a", 200, 1);
    let location = GzStore::open_read_only(&root).unwrap().locate("a0100").unwrap().unwrap();
    edit(&location.path, |bytes| bytes[location.bytes.start as usize] ^= 1);
    let store = GzStore::open_read_only(&root).unwrap();
    let sound = store.scan().flatten().count();
    for count in 1..60 {
        let all = Vec::from_iter(store.scan().split_into(count).into_iter().flatten());
        assert_eq!((all.len(), all.into_iter().flatten().count()), (sound + 1, sound));
    }
}

#[test]
fn a_bookmark_goes_on_exactly_and_after_a_compaction_misses_nothing() {
    let (root, other) = (folder(), folder());
    let store = mixed_store(&root);
    let mut saved = Vec::new();
    for (parts, step) in [(1, 397), (5, 211)] {
        for mut part in store.scan().split_into(parts) {
            let all = keys(store.scan_from(&part.bookmark()).unwrap());
            for done in (0..=all.len()).step_by(step) {
                let text = part.bookmark().to_string();
                let resumed = store.scan_from(&format!("{text}\n").parse().unwrap()).unwrap();
                assert!(keys(resumed) == all[done..]);
                assert!(text[..text.len() - 1].parse::<gzstore::Bookmark>().is_err());
                saved.push((part.bookmark(), all[done..].to_vec()));
                let passed = keys(part.by_ref().take(step));
                assert!(passed == all[done..all.len().min(done + step)]);
            }
        }
    }
    for change in [GzStore::flush, GzStore::recompress] {
        change(&store).unwrap();
        for (bookmark, left) in &saved {
            let found =
                std::collections::BTreeSet::from_iter(keys(store.scan_from(bookmark).unwrap()));
            assert!(left.iter().all(|key| found.contains(key)), "{bookmark}");
        }
    }
    assert!(GzStore::open(&other).unwrap().scan_from(&saved[0].0).is_err());
}
