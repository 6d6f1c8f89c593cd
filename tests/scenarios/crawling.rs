//! Shared handles, conditions, touches, and the example crawler.

#[allow(dead_code)]
#[path = "../../examples/crawler.rs"]
mod crawler;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use gzstore::{Attributes, Batch, Error, GzStore, MAX_METADATA_LEN, Options};

use crate::processes::{role, start};
use crate::support::*;

fn in_threads<T: Send>(work: impl Fn() -> T + Sync) -> [T; 4] {
    std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(&work)).map(|it| it.join().unwrap()))
}

#[test]
fn close_ends_every_clone_and_loses_no_write_that_returned() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    let (other, snapshot) = (store.clone(), store.snapshot());
    let writer = std::thread::spawn(move || {
        let put = |number: u64| other.put(number.to_string(), "").err().map(|it| (number, it));
        ((0..).find_map(put).unwrap(), other)
    });
    assert!(eventually(|| store.contains("100").unwrap()));
    store.close().unwrap();
    let reopened = GzStore::open(&root).unwrap();
    let ((written, error), other) = writer.join().unwrap();
    assert!(matches!(error, Error::Closed { .. }), "{error}");
    assert_eq!(reopened.len().unwrap(), written);
    assert!(matches!(other.get("1"), Err(Error::Closed { .. })));
    assert!(matches!(other.iter().next(), Some(Err(Error::Closed { .. }))));
    assert!(snapshot.is_empty().unwrap());
    other.close().unwrap();
}

#[test]
fn threads_that_race_on_conditions_each_win_once() {
    let root = folder();
    let store = Options::new().segment_size(20_000).open(&root).unwrap();
    let keys = || (0..2000).map(|number| format!("queue/{number:04}"));
    let won = in_threads(|| keys().filter(|key| store.put_if_absent(key, "url").unwrap()).count());
    assert_eq!(won.iter().sum::<usize>(), 2000);
    let taken = in_threads(|| keys().take(500).filter_map(|key| store.take(key).unwrap()).count());
    assert_eq!(taken.iter().sum::<usize>(), 500);
    let popped =
        in_threads(|| Vec::from_iter(std::iter::from_fn(|| store.pop_first("queue/").unwrap())));
    assert!(popped.iter().all(|own| own.is_sorted()) && popped.concat().len() == 1500);

    store.put_with("count", "", Attributes::new().metadata("kept")).unwrap();
    let add = |old: Option<&[u8]>| {
        std::thread::yield_now();
        Some([old?, b"|"].concat())
    };
    in_threads(|| (0..200).for_each(|_| _ = store.update("count", add).unwrap()));
    let stat = store.stat("count").unwrap().unwrap();
    assert_eq!((stat.len, stat.metadata), (800, b"kept".to_vec()));
}

#[test]
fn a_touch_costs_few_bytes_and_outlasts_repair_and_compaction() {
    let root = folder();
    let store = Options::new().auto_compact(false).open(&root).unwrap();
    let key = |number: u64| format!("https://example.com/section/page-{number}.html");
    let headers = |number: u64| noise(number, 400);
    for number in 0..1000 {
        store
            .put_with(key(number), text(number, 9000), Attributes::new().metadata(&headers(number)))
            .unwrap();
    }
    store.flush().unwrap();
    let (before, time) = (store.stats().unwrap().stored_bytes, UNIX_EPOCH + Duration::from_secs(7));
    for number in 0..1000 {
        assert!(store.touch_with(key(number), Attributes::new().time(time)).unwrap());
    }
    assert!(!store.touch("absent").unwrap());
    let journaled = store.stats().unwrap().stored_bytes - before;
    assert!(store.touch_with(key(5), Attributes::new().metadata("304").time(time)).unwrap());
    store.flush().unwrap();
    let grown = store.stats().unwrap().stored_bytes - before;
    assert!(journaled < 100_000 && grown < 50_000, "{journaled} and {grown}");
    store.close().unwrap();

    let check = |store: &GzStore| {
        for (number, entry) in (0..1000).map(|number| (number, store.entry(key(number)))) {
            let stat = entry.unwrap().unwrap().stat().unwrap();
            let metadata = if number == 5 { b"304".to_vec() } else { headers(number) };
            assert_eq!((stat.len, stat.time, stat.metadata), (9000, time, metadata));
        }
    };
    std::fs::remove_dir_all(root.path().join("index")).unwrap();
    std::fs::remove_file(root.path().join("MANIFEST")).unwrap();
    GzStore::repair(&root).unwrap();
    let store = GzStore::open(&root).unwrap();
    check(&store);
    assert!(any_file_has(&root, &headers(5)[..32]));
    store.compact().unwrap();
    check(&store);
    assert!(store.stats().unwrap().live_only && !any_file_has(&root, &headers(5)[..32]));
    assert_sound(&root);
}

#[test]
fn daily_touches_do_not_fill_the_disk() {
    let root = folder();
    let store = Options::new().threads(0).segment_size(100_000).open(&root).unwrap();
    fill(&store, "page", 400, 1);
    for day in 0..60 {
        let mut batch = Batch::new();
        for number in 0..400 {
            let headers = noise(day << 16 | number, 200);
            batch.touch_with(format!("page{number:04}"), Attributes::new().metadata(&headers));
        }
        store.write(batch).unwrap();
    }
    store.flush().unwrap();
    assert!(store.stats().unwrap().stored_bytes < 1_000_000, "{:?}", store.stats());
    assert_eq!(store.stat("page0007").unwrap().unwrap().metadata, noise(59 << 16 | 7, 200));
}

#[test]
fn the_longest_metadata_fits_beside_the_longest_key_in_files_that_zcat_reads() {
    let root = folder();
    let store = Options::new().memory_maps(false).open(&root).unwrap();
    let lengths = [0, 16_000, 32_600, 32_743, MAX_METADATA_LEN];
    let records = Vec::from_iter(lengths.into_iter().zip(0..).flat_map(|(len, seed)| {
        [9, 16_384].map(|key_len| (noise(100 * seed + key_len as u64, key_len), noise(seed, len)))
    }));
    for (key, metadata) in &records {
        store.put_with(key, "value", Attributes::new().metadata(metadata)).unwrap();
    }
    for reversed in [false, true] {
        store.flush().unwrap();
        for (key, metadata) in &records {
            let mut metadata = metadata.clone();
            if reversed {
                metadata.reverse();
            }
            assert!(store.stat(key).unwrap().unwrap().metadata == metadata);
            assert_eq!(store.get(key).unwrap().unwrap(), b"value");
            metadata.reverse();
            store.touch_with(key, Attributes::new().metadata(&metadata)).unwrap();
        }
        assert_eq!(tool(&["gzip", "-dc"], &segments(&root)), b"value\n".repeat(records.len()));
    }
    store.recompress().unwrap();
    assert!(store.scan().all(|entry| {
        let entry = entry.unwrap();
        records.contains(&(entry.key().to_vec(), entry.stat().unwrap().metadata))
    }));
    assert_sound(&root);
}

/// A site of `count` pages that link to each other, and to one that does not exist.
fn page(count: u64, url: &str) -> Option<Vec<u8>> {
    let number: u64 = if url == "index.html" { 0 } else { url[2..url.len() - 5].parse().unwrap() };
    let up = if number == 0 { "" } else { "../" };
    let links = [2 * number + 1, 2 * number + 2, number / 2 + 1, 1];
    let links = links.map(|to| format!("<a href=\"{up}p/{}.html#top\">", to.min(count)));
    (number < count).then(|| links.concat().into())
}

#[test]
fn the_crawler_fetches_each_page_once_and_a_recrawl_expires_what_is_gone() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    for (count, expired) in [(1000, 0), (1000, 0), (700, 300)] {
        let fetched = Mutex::new(Vec::new());
        let fetch = |url: &str| {
            fetched.lock().unwrap().push(url.to_owned());
            page(count, url)
        };
        assert_eq!(crawler::crawl(&store, &fetch).unwrap(), expired);
        let fetched = fetched.into_inner().unwrap();
        assert_eq!([fetched.len(), BTreeSet::from_iter(&fetched).len()], [count as usize + 1; 2]);
        assert_eq!(store.prefix("page/").count() as u64, count);
    }
}

#[test]
fn the_crawler_loses_no_url_when_it_is_killed() {
    if let Some(path) = role("crawler") {
        let fetch = |url: &str| {
            writeln!(std::io::stdout(), "fetched {url}").unwrap();
            page(3000, url)
        };
        crawler::crawl(&GzStore::open(path).unwrap(), &fetch).unwrap();
        return;
    }
    let (root, mut fetches, mut kills) = (folder(), 0, 0);
    loop {
        let mut child = start("crawler", root.path(), None);
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut fetched = lines.filter(|line| line.as_ref().unwrap().contains("fetched "));
        fetches += fetched.by_ref().take(100).count();
        child.kill().unwrap();
        fetches += fetched.count();
        child.wait().unwrap();
        kills += 1;
        if !GzStore::open(&root).unwrap().contains("round").unwrap() {
            break;
        }
    }
    assert_eq!(GzStore::open(&root).unwrap().prefix("page/").count(), 3000);
    assert!(kills > 1 && fetches <= 3001 + 4 * kills, "{fetches} fetches, {kills} kills");
}

#[test]
fn retain_spares_a_key_that_is_touched_while_it_runs_even_across_a_compaction() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    store.put("key", "value").unwrap();
    let deleted = store.retain(|key, _| !(store.touch(key).unwrap() && store.compact().is_ok()));
    assert_eq!((deleted.unwrap(), store.len().unwrap()), (0, 1));
}

#[test]
fn repair_does_not_give_an_older_value_the_touch_of_a_lost_one() {
    let root = folder();
    let store = Options::new().auto_compact(false).open(&root).unwrap();
    for version in ["1", "2"] {
        store.put_with("key", version, Attributes::new().metadata(version)).unwrap();
        store.flush().unwrap();
    }
    store.touch_with("key", Attributes::new().metadata("of 2")).unwrap();
    let location = store.locate("key").unwrap().unwrap();
    store.close().unwrap();
    edit(&location.path, |bytes| bytes[location.bytes.end as usize - 1] ^= 1);
    assert_eq!(GzStore::repair(&root).unwrap().reverted, [b"key"]);
    let entry = GzStore::open(&root).unwrap().entry("key").unwrap().unwrap();
    assert_eq!([entry.value().unwrap(), entry.stat().unwrap().metadata], [b"1"; 2]);
}
