//! Values that are too long to hold.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::mpsc;

use gzstore::{Batch, Error, GzStore, Options};

use crate::support::*;

/// A source that runs a closure when it is reached, and then ends.
struct Then<F>(F);

impl<F: FnMut() -> io::Result<()>> Read for Then<F> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0().map(|()| 0)
    }
}

#[test]
fn values_round_trip_and_seek_at_every_edge_of_a_part() {
    const PART: usize = 2 << 20;
    let (root, all) = (folder(), text(1, 9 * PART + 1));
    let store = Options::new().level(1).open(&root).unwrap();
    let lens = [PART - 1, PART, PART + 1, 8 * PART - 1, 8 * PART, 9 * PART + 1];
    for len in lens {
        assert_eq!(store.put_from(len.to_string(), &all[..len]).unwrap(), len as u64);
    }
    let mut batch = Batch::new();
    batch.put("in a batch", &all);
    store.write(batch).unwrap();
    for (key, len) in
        lens.map(|len| (len.to_string(), len)).into_iter().chain([("in a batch".into(), all.len())])
    {
        assert!(store.get(&key).unwrap().unwrap() == all[..len]);
        let mut reader = store.reader(&key).unwrap().unwrap();
        for start in [len + 5, len - 1, 3 * PART - 2, PART, PART - 1, 0] {
            let mut bytes = Vec::new();
            reader.seek(SeekFrom::End(start as i64 - len as i64)).unwrap();
            reader.by_ref().take(100).read_to_end(&mut bytes).unwrap();
            assert_eq!(bytes, all[start.min(len)..(start + 100).min(len)]);
        }
        assert!(reader.seek(SeekFrom::Current(-101)).is_err());
    }
    assert_eq!(
        store.scan().map(|entry| entry.unwrap().value().unwrap().len()).sum::<usize>(),
        lens.iter().sum::<usize>() + all.len()
    );
}

#[test]
fn a_source_that_fails_leaves_the_old_value_and_no_file() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    store.put("key", "old").unwrap();
    for len in [100, 20 << 20] {
        let source =
            io::repeat(1).take(len).chain(Then(|| Err(io::Error::other("the connection broke"))));
        assert!(matches!(store.put_from("key", source), Err(Error::Input(_))));
        assert_eq!(store.get("key").unwrap().unwrap(), b"old");
        assert_eq!(segments(&root).len(), store.stats().unwrap().segments);
    }
    store.close().unwrap();
}

#[test]
fn a_slow_source_blocks_no_other_writer_and_wins_when_it_ends() {
    let root = folder();
    let store = &GzStore::open(&root).unwrap();
    let ((stalled, has_stalled), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let stall = move || stalled.send(()).map(|()| _ = resumed.recv()).map_err(io::Error::other);
        scope.spawn(move || {
            store.put_from("key", io::repeat(1).take(20 << 20).chain(Then(stall))).unwrap()
        });
        has_stalled.recv().unwrap();
        store.put("key", "meanwhile").unwrap();
        store.compact().unwrap();
        assert_eq!(store.get("key").unwrap().unwrap(), b"meanwhile");
        drop(resume);
    });
    assert_eq!(store.stat("key").unwrap().unwrap().len, 20 << 20);
    assert_sound(&root);
}

#[cfg(target_os = "linux")]
#[test]
fn a_value_past_four_gibibytes_streams_but_is_an_error_to_get_without_the_memory() {
    const LEN: u64 = (1 << 32) + 1;
    if let Some(path) = crate::processes::role("without memory") {
        let store = GzStore::open_read_only(path).unwrap();
        assert!(matches!(store.get("key"), Err(Error::OutOfMemory { len: LEN, .. })));
        return assert!(matches!(store.get_gzip("key"), Err(Error::OutOfMemory { .. })));
    }
    let root = folder();
    let store = Options::new().level(1).open(&root).unwrap();
    assert_eq!(store.put_from("key", io::repeat(0).take(LEN - 3).chain(&b"end"[..])).unwrap(), LEN);
    let (mut reader, mut tail) = (store.reader("key").unwrap().unwrap(), Vec::new());
    assert_eq!(io::copy(&mut reader.by_ref().take(LEN - 4), &mut io::sink()).unwrap(), LEN - 4);
    reader.read_to_end(&mut tail).unwrap();
    assert_eq!(tail, b"\0end");
    crate::processes::run_limited("without memory", root.path(), "-v 2000000");
}

#[test]
fn a_panic_in_a_values_reader_leaves_the_store_working() {
    struct Panicking;
    impl std::io::Read for Panicking {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            panic!("no more")
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let store = GzStore::open(folder.path()).unwrap();
    let failed = store.put_from("long", std::io::repeat(b'x').take(20 << 20).chain(Panicking));
    assert!(matches!(failed, Err(gzstore::Error::Input(_))), "{failed:?}");
    store.put("short", "value").unwrap();
    assert_eq!(store.len().unwrap(), 1);
}
