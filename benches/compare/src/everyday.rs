//! The everyday workloads, on default gzstore and on RocksDB with zstd.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use gzstore::{Batch, GzStore};
use rocksdb::{DB, DBCompressionType, ReadOptions, WriteBatch, WriteOptions};
use rustix::time::{ClockId, clock_gettime};

use crate::arguments::Arguments;
use crate::corpus::Corpus;
use crate::engines::{Engine, open_rocks, setting};
use crate::measure::{allocated_bytes, clear, evict, warm};

type Record = (Vec<u8>, Vec<u8>);

/// What the workloads need beyond [`Engine`].
pub trait Store: Engine + Sized {
    fn open(path: &Path) -> Self;
    fn put(&self, key: &[u8], value: &[u8]);
    fn put_synced(&self, key: &[u8], value: &[u8]);
    fn put_batch(&self, records: &[Record]);
    fn delete(&self, key: &[u8]);
    /// This and the next two return the length of what they read.
    fn get_many(&self, keys: &[&[u8]]) -> usize;
    fn values_from(&self, start: &[u8], count: usize) -> usize;
    fn keys(&self) -> usize;
    fn first_key(&self, prefix: &[u8]) -> Option<Vec<u8>>;
    fn sort(&self);
}

impl Store for GzStore {
    fn open(path: &Path) -> Self {
        setting(Arguments::read().get("--setting").unwrap_or("gzip")).open(path).unwrap()
    }

    fn put(&self, key: &[u8], value: &[u8]) {
        self.put(key, value).unwrap();
    }

    fn put_synced(&self, key: &[u8], value: &[u8]) {
        self.put(key, value).and_then(|()| self.sync()).unwrap();
    }

    fn put_batch(&self, records: &[Record]) {
        let mut batch = Batch::new();
        records.iter().for_each(|(key, value)| _ = batch.put(key, value));
        self.write(batch).unwrap();
    }

    fn delete(&self, key: &[u8]) {
        self.delete(key).unwrap();
    }

    fn get_many(&self, keys: &[&[u8]]) -> usize {
        self.get_many(keys).unwrap().into_iter().map(|value| value.unwrap().len()).sum()
    }

    fn values_from(&self, start: &[u8], count: usize) -> usize {
        self.range(start..).take(count).map(|entry| entry.unwrap().into_pair().unwrap().1.len()).sum()
    }

    fn keys(&self) -> usize {
        self.iter().map(|entry| entry.unwrap().key().len()).sum()
    }

    fn first_key(&self, prefix: &[u8]) -> Option<Vec<u8>> {
        self.prefix(prefix).next().map(|entry| entry.unwrap().key().to_vec())
    }

    fn sort(&self) {
        self.recompress().unwrap();
    }
}

impl Store for DB {
    fn open(path: &Path) -> Self {
        open_rocks(path, 4, |options| options.set_compression_type(DBCompressionType::Zstd))
    }

    fn put(&self, key: &[u8], value: &[u8]) {
        self.put(key, value).unwrap();
    }

    fn put_synced(&self, key: &[u8], value: &[u8]) {
        let mut options = WriteOptions::new();
        options.set_sync(true);
        self.put_opt(key, value, &options).unwrap();
    }

    fn put_batch(&self, records: &[Record]) {
        let mut batch = WriteBatch::default();
        records.iter().for_each(|(key, value)| batch.put(key, value));
        self.write(batch).unwrap();
    }

    fn delete(&self, key: &[u8]) {
        self.delete(key).unwrap();
    }

    fn get_many(&self, keys: &[&[u8]]) -> usize {
        self.multi_get(keys).into_iter().map(|value| value.unwrap().unwrap().len()).sum()
    }

    fn values_from(&self, start: &[u8], count: usize) -> usize {
        let (mut iterator, mut total) = (self.raw_iterator(), 0);
        iterator.seek(start);
        for read in 1..=count {
            let Some(value) = iterator.value() else { break };
            total += value.len();
            if read < count {
                iterator.next();
            }
        }
        total
    }

    fn keys(&self) -> usize {
        let (mut iterator, mut total) = (self.raw_iterator(), 0);
        iterator.seek_to_first();
        while let Some(key) = iterator.key() {
            total += key.len();
            iterator.next();
        }
        total
    }

    fn first_key(&self, prefix: &[u8]) -> Option<Vec<u8>> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(rocksdb::PrefixRange(prefix));
        let mut iterator = self.raw_iterator_opt(options);
        iterator.seek_to_first();
        iterator.key().map(<[u8]>::to_vec)
    }

    fn sort(&self) {
        self.compact_range(None::<&[u8]>, None::<&[u8]>);
    }
}

pub const ROWS: [&str; 16] = [
    "Size",
    "Load by put",
    "Load by batches of 100",
    "Load by 4 threads",
    "Scan",
    "Get, uniform",
    "Get, Zipf",
    "Get, cold",
    "`get_many` of 64",
    "Seek and read 50 values",
    "The same after sorting",
    "All values in key order",
    "All keys",
    "Half gets, half updates, Zipf",
    "Queue: 5,000 of put, first key, delete",
    "Synced puts from 16 threads",
];

/// Microseconds of wall time and of processor time for each unit of work. For the size, bytes.
pub type Cost = [f64; 2];

/// Times `work`, which returns how many units it did.
pub fn cost(work: impl FnOnce() -> usize) -> Cost {
    let processor = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    let (start, used) = (Instant::now(), processor());
    let units = work() as f64;
    [start.elapsed(), processor() - used].map(|time| time.as_secs_f64() * 1e6 / units)
}

/// Repeats `step` for a while, and counts.
fn repeat(milliseconds: u64, mut step: impl FnMut()) -> usize {
    let end = Instant::now() + Duration::from_millis(milliseconds);
    (0..).take_while(|_| Instant::now() < end).map(|_| (0..8).map(|_| step()).count()).sum()
}

/// The cost of `step` once the caches have filled.
fn steady_cost(mut step: impl FnMut()) -> Cost {
    repeat(600, &mut step);
    cost(|| repeat(600, step))
}

/// Record numbers by Zipf's law with the exponent 0.99, with the popular ones spread over the store.
fn zipf(count: usize) -> impl Iterator<Item = usize> {
    let (mut random, mut sum) = (Rng::with_seed(2), 0.0);
    let mut ranked = Vec::from_iter(0..count);
    random.shuffle(&mut ranked);
    let sums = Vec::from_iter((1..=count).map(|rank| {
        sum += (rank as f64).powf(-0.99);
        sum
    }));
    let draw = |_| {
        let drawn = random.f64() * sum;
        ranked[sums.partition_point(|&sum| sum < drawn).min(count - 1)]
    };
    Vec::from_iter((0..1 << 21).map(draw)).into_iter().cycle()
}

/// Turns of put, first key and delete, on a queue that starts with `backlog` keys.
pub fn queue(store: &impl Store, backlog: usize, turns: usize) -> Cost {
    let key = |number: usize| format!("queue/{number:012}").into_bytes();
    (0..backlog).for_each(|number| store.put(&key(number), b"https://example.org/next"));
    let turn = |number| {
        store.put(&key(backlog + number), b"https://example.org/next");
        let first = store.first_key(b"queue/").unwrap();
        assert_eq!(first, key(number));
        store.delete(&first);
    };
    cost(|| (0..turns).map(turn).count())
}

fn in_threads(count: usize, work: impl Fn(usize) -> usize + Sync) -> usize {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = Vec::from_iter((0..count).map(|number| scope.spawn(move || work(number))));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

/// One round of the `chosen` rows.
pub fn round<S: Store>(corpus: &Corpus, folder: &Path, chosen: &dyn Fn(&str) -> bool) -> BTreeMap<&'static str, Cost> {
    let [size, by_put, by_batches, by_threads, scan, uniform, popular, cold, many, seek, sorted, values, keys, mixed, queued, synced] = ROWS;
    let (records, mut costs) = (&corpus.records[..], BTreeMap::new());
    let mut row = |name, measure: &mut dyn FnMut() -> Cost| {
        if chosen(name) {
            costs.insert(name, measure());
        }
    };
    let close = |store: S| Box::new(store).close();
    let put_each = |store: &S, records: &[Record]| records.iter().map(|(key, value)| store.put(key, value)).count();
    let load = |fill: &dyn Fn(&S) -> usize| {
        clear(folder);
        cost(|| {
            let store = S::open(folder);
            let count = fill(&store);
            close(store);
            count
        })
    };
    row(by_batches, &mut || load(&|store| records.chunks(100).inspect(|batch| store.put_batch(batch)).map(<[_]>::len).sum()));
    let quarters = Vec::from_iter(records.chunks(records.len().div_ceil(4)));
    row(by_threads, &mut || load(&|store| in_threads(quarters.len(), |number| put_each(store, quarters[number]))));
    let loaded = load(&|store| put_each(store, records));
    row(by_put, &mut || loaded);
    let store = S::open(folder);
    store.settle();
    close(store);
    row(size, &mut || [allocated_bytes(folder) as f64 / records.len() as f64; 2]);

    let (mut random, mut value) = (Rng::with_seed(1), Vec::new());
    let mut pick = || &records[random.usize(..records.len())];
    let mut get = |store: &S, (key, expected): &Record| {
        assert!(store.get(key, &mut value));
        // Comparing all of it would cost a tenth of a get, in misses of the processor's cache.
        assert_eq!(value.len(), expected.len());
    };
    row(cold, &mut || {
        evict(folder);
        let store = S::open(folder);
        cost(|| (0..300).map(|_| get(&store, pick())).count())
    });
    warm(folder);
    let store = S::open(folder);
    let whole = |read: &dyn Fn() -> usize, expected: usize| {
        cost(|| {
            assert_eq!(read(), expected);
            records.len()
        })
    };
    let value_bytes = records.iter().map(|(_, value)| value.len()).sum();
    row(scan, &mut || whole(&|| store.scan(), value_bytes));
    row(values, &mut || whole(&|| store.values_from(b"", usize::MAX), value_bytes));
    row(keys, &mut || whole(&|| store.keys(), corpus.bytes() as usize - value_bytes));
    row(uniform, &mut || steady_cost(|| get(&store, pick())));
    row(many, &mut || {
        steady_cost(|| {
            let wanted = [(); 64].map(|()| pick());
            assert_eq!(store.get_many(&wanted.map(|(key, _)| &key[..])), wanted.iter().map(|(_, value)| value.len()).sum::<usize>());
        })
    });
    row(seek, &mut || steady_cost(|| _ = store.values_from(&pick().0, 50)));
    let mut zipf = zipf(records.len()).map(|number| &records[number]);
    row(popular, &mut || steady_cost(|| get(&store, zipf.next().unwrap())));
    row(sorted, &mut || {
        store.sort();
        steady_cost(|| _ = store.values_from(&pick().0, 50))
    });
    row(queued, &mut || queue(&store, 0, 5000));
    row(mixed, &mut || {
        let pair = || {
            get(&store, zipf.next().unwrap());
            let (key, value) = zipf.next().unwrap();
            store.put(key, value);
        };
        cost(|| repeat(2000, pair))
    });
    close(store);
    row(synced, &mut || {
        clear(folder);
        let store = S::open(folder);
        let write = |number| {
            let mut own = records.iter().skip(number).step_by(16).cycle();
            repeat(800, || own.next().map_or((), |(key, value)| store.put_synced(key, value)))
        };
        cost(|| in_threads(16, write))
    });
    clear(folder);
    costs
}
