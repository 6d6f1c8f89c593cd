//! Threads, read-only handles and backups.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gzstore::{Batch, Error, GzStore, Options};

use crate::support::*;

/// Writes the same value under eight keys, as one batch.
fn write_round(store: &GzStore, group: u8, round: u64) {
    let mut batch = Batch::new();
    (0..8).for_each(|member| {
        batch.put([group, member], [&round.to_be_bytes()[..], &text(round, 3000)].concat())
    });
    store.write(batch).unwrap();
}

/// The round that a group is at, provided that no batch shows in part.
fn round_of(store: &GzStore, group: u8) -> u64 {
    let values = store.get_many((0..8).map(|member| [group, member])).unwrap();
    assert!(values.iter().all(|value| *value == values[0]), "part of a batch shows");
    u64::from_be_bytes(*values[0].as_ref().unwrap().first_chunk().unwrap())
}

#[test]
fn readers_beside_writers_see_whole_batches_and_never_go_back() {
    let root = folder();
    let store = Arc::new(Options::new().segment_size(100_000).open(&root).unwrap());
    let threads = (0..3).flat_map(|group| {
        write_round(&store, group, 0);
        let (writer, reader) = (store.clone(), store.clone());
        let write = move || {
            for round in 1..=300 {
                write_round(&writer, group, round);
                assert_eq!(round_of(&writer, group), round);
            }
        };
        let read = move || {
            let mut seen = 0;
            while seen < 300 {
                let round = round_of(&reader, group);
                assert!(round >= std::mem::replace(&mut seen, round));
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        };
        [std::thread::spawn(write), std::thread::spawn(read)]
    });
    Vec::from_iter(threads).into_iter().for_each(|thread| thread.join().unwrap());
    assert_sound(&root);
}

#[test]
fn a_reader_changes_nothing_and_catches_up_on_refresh() {
    let root = folder();
    let writer = Options::new().threads(0).open(&root).unwrap();
    write_round(&writer, 0, 1);
    let before = files(&root);
    let reader = GzStore::open_read_only(&root).unwrap();
    assert_eq!(round_of(&reader, 0), 1);
    for refused in
        [reader.put("a", "b"), reader.delete("a"), reader.flush(), reader.sync(), reader.compact()]
    {
        assert!(matches!(refused, Err(Error::ReadOnly { .. })));
    }
    assert!(matches!(reader.locate([0, 0]), Err(Error::NotFlushed { .. })));
    assert_eq!(files(&root), before);
    let snapshot = reader.snapshot();
    write_round(&writer, 0, 2);
    reader.refresh().unwrap();
    assert_eq!((round_of(&reader, 0), snapshot.get([0, 0]).unwrap().unwrap()[7]), (2, 1));
}

#[test]
fn a_readers_snapshot_and_scan_keep_what_they_read_through_a_compaction() {
    for maps in [true, false] {
        let root = folder();
        let writer = Options::new().segment_size(1).auto_compact(false).open(&root).unwrap();
        (0..50).for_each(|group| write_round(&writer, group, 1));
        writer.flush().unwrap();
        let before = contents(&writer);
        let reader = Options::new().memory_maps(maps).open_read_only(&root).unwrap();
        let idle = Options::new().memory_maps(maps).open_read_only(&root).unwrap();
        let (scan, snapshot) = (reader.scan(), reader.snapshot());
        (0..50).for_each(|group| write_round(&writer, group, 2));
        writer.compact().unwrap();

        assert!(
            Contents::from_iter(scan.map(|entry| entry.unwrap().into_pair().unwrap())) == before
        );
        assert_eq!(snapshot.get([49, 0]).unwrap().unwrap()[7], 1);
        assert_eq!(round_of(&idle, 0), 2);
    }
}

#[test]
fn a_reader_follows_the_writer_unasked() {
    let root = folder();
    let writer = GzStore::open(&root).unwrap();
    let reader = GzStore::open_read_only(&root).unwrap();
    let wait = || std::thread::sleep(std::time::Duration::from_millis(100));
    for flush in [false, true] {
        writer.put("key", "value").unwrap();
        wait();
        assert!(reader.contains("key").unwrap());
        writer.delete("key").unwrap();
        if flush {
            writer.flush().unwrap();
        }
        wait();
        assert_eq!(reader.iter().count(), 0);
        assert_eq!(reader.get("key").unwrap(), None);
    }
}

#[test]
fn backups_taken_while_writes_and_compaction_go_on_are_whole() {
    let (root, done) = (folder(), AtomicBool::new(false));
    let store = Options::new().segment_size(50_000).open(&root).unwrap();
    (0..20).for_each(|group| write_round(&store, group, 0));
    let reader = GzStore::open_read_only(&root).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (1..)
                .take_while(|_| !done.load(Relaxed))
                .for_each(|round| write_round(&store, (round % 20) as u8, round))
        });
        let taking = scope.spawn(|| {
            for source in [&store, &reader].repeat(8) {
                let (copy, acknowledged) = (folder(), round_of(&store, 0));
                source.refresh().unwrap();
                source.backup(&copy).unwrap();
                assert_sound(&copy);
                assert!(paths(copy.path().join("journal")).is_empty());
                let copy = GzStore::open(&copy).unwrap();
                let rounds = Vec::from_iter((0..20).map(|group| round_of(&copy, group)));
                assert!(
                    rounds[0] >= acknowledged
                        && rounds.iter().max().unwrap() - rounds.iter().min().unwrap() < 20,
                    "{rounds:?}"
                );
            }
        });
        let taken = taking.join();
        done.store(true, Relaxed);
        taken.unwrap();
    });
}

#[test]
fn a_backup_lives_its_own_life() {
    let (root, copy) = (folder(), folder());
    let store = Options::new().segment_size(10_000).auto_compact(false).open(&root).unwrap();
    (0..10).for_each(|group| write_round(&store, group, 1));
    store.flush().unwrap();
    store.backup(&copy).unwrap();
    assert!(store.backup(&copy).unwrap_err().to_string().contains("not empty"));
    let backup = GzStore::open(&copy).unwrap();
    for (handle, round) in [(&store, 2), (&backup, 3)] {
        write_round(handle, 9, round);
        handle.flush().unwrap();
    }
    drop((store, backup));
    // The two share an identity and their segments' numbers, yet neither takes the other's manifest
    // on trust.
    std::fs::copy(copy.path().join("MANIFEST"), root.path().join("MANIFEST")).unwrap();
    assert_eq!([&root, &copy].map(|path| round_of(&GzStore::open(path).unwrap(), 9)), [2, 3]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_reader_needs_no_thread_and_few_files_however_many_segments_there_are() {
    if let Some(path) = crate::processes::role("with few files") {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        for maps in [true, false] {
            let store = Options::new().threads(0).memory_maps(maps).open_read_only(&path).unwrap();
            assert_eq!(
                (contents(&store).len(), store.scan().count(), threads()),
                (200, 200, before)
            );
        }
        return;
    }
    let root = folder();
    let store = Options::new().segment_size(1).auto_compact(false).open(&root).unwrap();
    (0..200).for_each(|key| store.put([key], "value").unwrap());
    store.close().unwrap();
    assert_eq!(segments(&root).len(), 200);
    crate::processes::run_limited("with few files", root.path(), "-n 64");
}

#[test]
fn a_snapshots_bytes_give_the_same_moment_or_an_error() {
    let root = folder();
    let store = Options::new().auto_compact(false).open(&root).unwrap();
    let mut moments = Vec::new();
    for round in 0..12 {
        fill(&store, "flushed", 150, round);
        store.flush().unwrap();
        fill(&store, "journaled", round, round);
        store
            .touch_with("flushed0001", gzstore::Attributes::new().metadata(&[round as u8]))
            .unwrap();
        store.delete(format!("flushed{:04}", 2 + round)).unwrap();
        moments.push((store.snapshot().to_bytes().unwrap(), contents(&store)));
    }
    let open = |bytes: &[u8]| Options::new().open_snapshot(&root, bytes);
    for (round, (bytes, expected)) in moments.iter().enumerate() {
        let snapshot = open(bytes).unwrap();
        let sequence = snapshot.sequence("", &gzstore::Progress::new()).unwrap();
        let found =
            (0..).map_while(|at| sequence.get(at).unwrap()).map(|it| it.into_pair().unwrap());
        assert!(found.eq(expected.clone()) && snapshot.len().unwrap() == sequence.len());
        assert_eq!(snapshot.stat("flushed0001").unwrap().unwrap().metadata, [round as u8]);
        assert!(matches!(open(&bytes[..bytes.len() - 1]), Err(Error::InvalidArgument(_))));
    }

    store.put("last", "unsynced").unwrap();
    edit(paths(root.path().join("journal")).last().unwrap(), |bytes| {
        let at = bytes.windows(8).position(|it| it == b"unsynced").unwrap();
        bytes[at] ^= 1;
    });
    assert!(matches!(open(&store.snapshot().to_bytes().unwrap()), Err(Error::Corrupt { .. })));
}
