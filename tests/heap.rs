//! The heap does not grow with the number of keys or the length of a value. This is a program of
//! its own, with one test, because the allocator counts for all threads.

use std::io::{self, Read};
use std::path::Path;

use gzstore::{Batch, GzStore, Options};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

const MIB: usize = 1 << 20;

fn peak_of(work: impl FnOnce()) -> usize {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    work();
    HEAP.peak_usage() - before
}

fn write_all(path: &Path, keys: u64, add: impl Fn(&mut Batch, String)) {
    let store = Options::new().threads(0).auto_compact(false).open(path).unwrap();
    for start in (0..keys).step_by(1000) {
        let mut batch = Batch::new();
        (start..start + 1000)
            .for_each(|number| add(&mut batch, format!("{:x}", number.reverse_bits())));
        store.write(batch).unwrap();
    }
    store.close().unwrap();
}

/// The peaks of loading, reading, deleting, verifying and compacting.
fn peaks(keys: u64) -> [usize; 5] {
    let root = tempfile::tempdir().unwrap();
    let (path, options) = (root.path(), Options::new().threads(0));
    let read = || {
        let store = GzStore::open_read_only(path).unwrap();
        assert_eq!([store.iter().count(), store.scan().count()], [keys as usize; 2]);
    };
    [
        peak_of(|| write_all(path, keys, |batch, key| batch.put(key, "value"))),
        peak_of(read),
        peak_of(|| write_all(path, keys, |batch, key| batch.delete(key))),
        peak_of(|| assert_eq!(options.verify(path, &Default::default()).unwrap().damage, [])),
        peak_of(|| options.open(path).unwrap().compact().unwrap()),
    ]
}

#[test]
fn the_heap_is_bounded() {
    // Eight bytes for each key would be 7 MiB more.
    let (few, many) = (peaks(300_000), peaks(1_200_000));
    for (few, many) in few.into_iter().zip(many) {
        assert!(many < few + 4 * MIB, "{few} bytes grew to {many}");
        assert!(many < 64 * MIB, "{many} bytes");
    }

    let root = tempfile::tempdir().unwrap();
    let store = Options::new().level(1).threads(2).open(&root).unwrap();
    let streaming = peak_of(|| {
        store.put_from("key", io::repeat(7).take(400 * MIB as u64)).unwrap();
        io::copy(&mut store.reader("key").unwrap().unwrap(), &mut io::sink()).unwrap();
    });
    assert!(streaming < 96 * MIB, "{streaming} bytes");
}
