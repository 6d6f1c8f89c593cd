//! The cache, and reads of many values: what they return, and how much they inflate.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use gzstore::codec::{CompressionCodec, CompressionOutputStream, Compressor, Decompressor};
use gzstore::{Attributes, GzStore, GzipCodec, Options};

use crate::support::{Contents, assert_sound, contents, folder, text};

/// DEFLATE that counts the blocks it inflates.
#[derive(Clone, Debug, Default)]
struct Counting(Arc<AtomicUsize>);

impl Counting {
    fn blocks_for<T>(&self, read: impl FnOnce() -> T) -> usize {
        let before = self.0.load(SeqCst);
        read();
        self.0.load(SeqCst) - before
    }
}

impl CompressionCodec for Counting {
    fn name(&self) -> &str {
        "counting"
    }

    fn default_extension(&self) -> &str {
        ".counting"
    }

    fn create_output_stream<'a>(
        &self,
        _: Box<dyn Write + Send + 'a>,
    ) -> io::Result<Box<dyn CompressionOutputStream + 'a>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn create_input_stream<'a>(
        &self,
        _: Box<dyn Read + Send + 'a>,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        GzipCodec::default().create_compressor(None)
    }

    fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(self.clone()))
    }
}

impl Decompressor for Counting {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], needed: usize) -> io::Result<()> {
        self.0.fetch_add(1, SeqCst);
        GzipCodec::default().create_decompressor(None)?.decompress(input, output, needed)
    }
}

/// Records in random order over several flushes, some of them replaced or deleted.
fn fill_shuffled(store: &GzStore) -> Contents {
    let (mut model, mut random) = (Contents::new(), fastrand::Rng::with_seed(1));
    for number in 0..6000 {
        let key = format!("{:04}", random.u32(..5000)).into_bytes();
        let len = if number % 1500 == 7 { 3 << 20 } else { random.usize(..1000) };
        if number % 10 == 0 {
            store.delete(&key).unwrap();
            model.remove(&key);
        } else {
            store.put_with(&key, text(number, len), Attributes::new().metadata(&key)).unwrap();
            model.insert(key, text(number, len));
        }
        if number % 700 == 0 {
            store.flush().unwrap();
        }
    }
    model
}

#[test]
fn reads_of_many_values_agree_on_any_number_of_threads() {
    for threads in [0, 2, 5] {
        let (folder, mut random) = (folder(), fastrand::Rng::with_seed(threads as u64));
        let store = Options::new().threads(threads).segment_size(1 << 20).open(&folder).unwrap();
        let model = fill_shuffled(&store);
        let scanned = Vec::from_iter(store.scan().map(|entry| entry.unwrap().into_pair().unwrap()));
        assert_eq!(scanned.len(), model.len());
        assert!(Contents::from_iter(scanned) == model);

        let keys = [(); 900].map(|()| format!("{:04}", random.u32(..5000)).into_bytes());
        let expected = Vec::from_iter(keys.iter().map(|key| model.get(key).cloned()));
        assert!((0..3).all(|_| store.get_many(&keys).unwrap() == expected));

        let (mut ours, mut expected, mut forward) = (store.iter(), model.iter(), true);
        loop {
            forward ^= random.u32(..200) == 0;
            let next = if forward {
                (ours.next(), expected.next())
            } else {
                (ours.next_back(), expected.next_back())
            };
            let (Some(entry), Some((key, value))) = next else {
                break assert!(matches!(next, (None, None)));
            };
            let entry = entry.unwrap();
            assert_eq!([entry.key(), &entry.stat().unwrap().metadata], [key, key]);
            assert!(random.u32(..300) == 0 || entry.value().unwrap() == *value);
        }
    }
}

#[test]
fn after_sorting_a_range_inflates_each_block_about_once_and_keys_inflate_none() {
    let (folder, codec) = (folder(), Counting::default());
    let options = Options::new().codec(codec.clone());
    let store = options.open(&folder).unwrap();
    let model = fill_shuffled(&store);
    let times = || Vec::from_iter(store.iter().map(|entry| entry.unwrap().stat().unwrap()));
    let before = times();
    store.recompress().unwrap();
    assert_eq!(times(), before);
    assert_eq!(codec.blocks_for(|| store.iter().count()), 0);
    let blocks = codec.blocks_for(|| store.scan().for_each(|entry| drop(entry.unwrap().value())));
    // The first value is inflated alone, and each of the four long ones can part a block's records.
    assert!(codec.blocks_for(|| assert!(contents(&store) == model)) <= blocks + 5);
    assert!(store.stats().unwrap().live_only);
    store.close().unwrap();
    assert_eq!(options.verify(&folder, &Default::default()).unwrap().damage, []);
}

#[test]
fn a_popular_value_is_inflated_no_more_until_it_is_replaced() {
    let (folder, codec) = (folder(), Counting::default());
    let options = Options::new().codec(codec.clone());
    let store = options.open(&folder).unwrap();
    let reader = options.open_read_only(&folder).unwrap();
    let uncached = options.cache_size(0).open_read_only(&folder).unwrap();
    for round in 0..6 {
        store.put("key", text(round, 500)).unwrap();
        // A compaction puts the new value at the very offset of the old.
        if round % 2 == 0 { store.flush() } else { store.compact() }.unwrap();
        for (handle, blocks) in [(&store, 2), (&reader, 2), (&uncached, 10)] {
            handle.refresh().unwrap();
            let get = |_| assert_eq!(handle.get("key").unwrap().unwrap(), text(round, 500));
            assert_eq!(codec.blocks_for(|| (0..10).for_each(get)), blocks);
        }
    }
    store.delete("key").unwrap();
    assert_eq!(store.get("key").unwrap(), None);
}

#[test]
fn a_value_replaced_before_its_flush_never_reaches_a_segment() {
    let folder = folder();
    let store = GzStore::open(&folder).unwrap();
    for (key, value) in [("b", "replaced"), ("c", "3"), ("a", "1"), ("b", "2")] {
        store.put(key, value).unwrap();
    }
    store.close().unwrap();
    assert_eq!(crate::support::tool(&["zcat"], &crate::support::segments(&folder)), b"1\n2\n3\n");
    assert_sound(&folder);
}
