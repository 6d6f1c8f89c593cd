//! One round of one store on one corpus.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::corpus::Corpus;
use crate::engines::{Engine, Open};
use crate::figures::seconds;

pub const LOAD: &str = "load MB/s";
pub const RATIO: &str = "ratio";
pub const GET: &str = "get µs";
pub const P99: &str = "p99 µs";
pub const SCALING: &str = "all cores ×";
pub const COLD: &str = "cold µs";
pub const COLD_READ: &str = "cold KB";
pub const ABSENT: &str = "absent µs";
pub const BUSY: &str = "under writer µs";
pub const SCAN: &str = "scan MB/s";
pub const OPEN: &str = "open ms";
pub const COLUMNS: [&str; 11] = [LOAD, RATIO, GET, P99, SCALING, COLD, COLD_READ, ABSENT, BUSY, SCAN, OPEN];

pub type Figures = BTreeMap<&'static str, f64>;

/// Reads the value of the record with the given number.
pub type Get<'a> = dyn FnMut(usize, &mut Vec<u8>) + 'a;

/// The time of each of some random gets, in microseconds. Every value is checked, outside the
/// timing.
pub fn random_gets(corpus: &Corpus, seed: u64, count: usize, get: &mut Get<'_>) -> Vec<f64> {
    let (mut random, mut value) = (fastrand::Rng::with_seed(seed), Vec::new());
    let deadline = Instant::now() + Duration::from_millis(700);
    let timed = |_| {
        let number = random.usize(..corpus.records.len());
        // The key is the caller's, so it should not cost a cache miss.
        std::hint::black_box(corpus.records[number].0.iter().max());
        let time = seconds(|| get(number, &mut value));
        assert!(value == corpus.records[number].1, "a wrong value came back");
        time * 1e6
    };
    (0..count).take_while(|_| Instant::now() < deadline).map(timed).collect()
}

pub fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}

/// Warm gets on one thread and on all.
pub fn warm_gets<'a>(corpus: &Corpus, getter: &(dyn Fn() -> Box<Get<'a>> + Sync), figures: &mut Figures) {
    random_gets(corpus, 1, usize::MAX, &mut *getter());
    let mut times = random_gets(corpus, 2, usize::MAX, &mut *getter());
    times.sort_by(f64::total_cmp);
    let rate: f64 = std::thread::scope(|scope| {
        let thread = |seed| scope.spawn(move || 1.0 / mean(&random_gets(corpus, 3 + seed as u64, usize::MAX, &mut *getter())));
        Vec::from_iter((0..crate::cores()).map(thread)).into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    figures.extend([(GET, mean(&times)), (P99, times[times.len() * 99 / 100]), (SCALING, rate * mean(&times))]);
}

/// Empties the folder, and waits until the disk is idle.
pub fn clear(folder: &Path) {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder).unwrap();
    rustix::fs::sync();
}

fn files(folder: &Path) -> impl Iterator<Item = fs::File> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).filter_map(|entry| fs::File::open(entry.path()).ok())
}

/// The length of the files without their holes, as redb grows its file ahead of need.
pub fn allocated_bytes(folder: &Path) -> u64 {
    let sizes = files(folder).map(|file| file.metadata().unwrap());
    sizes.map(|file| file.len().min(512 * file.blocks())).sum()
}

/// Brings every file into the page cache.
pub fn warm(folder: &Path) {
    for file in files(folder) {
        let mut reader = std::io::BufReader::with_capacity(1 << 20, file);
        while std::io::Read::read(&mut reader, &mut [0; 1 << 16]).unwrap() > 0 {}
    }
}

pub fn evict(folder: &Path) {
    rustix::fs::sync();
    files(folder).for_each(|file| rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap());
}

/// A number from one of this process's files under `/proc`.
pub fn proc_number(file: &str, label: &str) -> f64 {
    let text = fs::read_to_string(Path::new("/proc/self").join(file)).unwrap();
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok()).unwrap()
}

fn getter<'a>(engine: &'a dyn Engine, corpus: &'a Corpus) -> Box<Get<'a>> {
    Box::new(move |number, value| assert!(engine.get(&corpus.records[number].0, value)))
}

pub fn round(open: Open, corpus: &Corpus, folder: &Path) -> Figures {
    let (mut figures, bytes) = (Figures::new(), corpus.bytes() as f64);
    let records = || corpus.records.iter().map(|(key, value)| (&key[..], &value[..]));
    clear(folder);
    let load = seconds(|| {
        let engine = open(folder);
        engine.put_all(&mut records());
        engine.close();
    });
    let engine = open(folder);
    engine.settle();
    engine.close();
    figures.extend([(LOAD, bytes / 1e6 / load), (RATIO, bytes / allocated_bytes(folder) as f64)]);

    evict(folder);
    let engine = open(folder);
    let read_before = proc_number("io", "read_bytes:");
    let times = random_gets(corpus, 0, 300, &mut *getter(&*engine, corpus));
    figures.extend([(COLD, mean(&times)), (COLD_READ, (proc_number("io", "read_bytes:") - read_before) / 1e3 / times.len() as f64)]);
    engine.close();

    warm(folder);
    let start = Instant::now();
    let engine = open(folder);
    figures.insert(OPEN, start.elapsed().as_secs_f64() * 1e3);
    let total: usize = records().map(|(_, value)| value.len()).sum();
    figures.insert(SCAN, bytes / 1e6 / seconds(|| assert_eq!(engine.scan(), total)));
    warm_gets(corpus, &|| getter(&*engine, corpus), &mut figures);

    let absent = Vec::from_iter(records().take(50_000).map(|(key, _)| [key, b"?"].concat()));
    let time = seconds(|| absent.iter().for_each(|key| assert!(!engine.get(key, &mut Vec::new()))));
    figures.insert(ABSENT, time * 1e6 / absent.len() as f64);
    figures.insert(BUSY, gets_under_writer(&*engine, corpus));
    engine.close();
    clear(folder);
    figures
}

/// Every store gets the same writer: overwrites at 20 MB/s, which the slowest can nearly sustain.
fn gets_under_writer(engine: &dyn Engine, corpus: &Corpus) -> f64 {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (start, mut written) = (Instant::now(), 0.0);
            let per_chunk = (corpus.records.len() as u64 * 500_000).div_ceil(corpus.bytes()) as usize;
            for chunk in corpus.records.chunks(per_chunk).cycle().take_while(|_| !done.load(Relaxed)) {
                engine.put_all(&mut chunk.iter().map(|(key, value)| (&key[..], &value[..])));
                written += chunk.iter().map(|(_, value)| value.len() as f64).sum::<f64>();
                std::thread::sleep(Duration::from_secs_f64(written / 20e6).saturating_sub(start.elapsed()));
            }
        });
        let times = Vec::from_iter((0..2).flat_map(|seed| random_gets(corpus, 100 + seed, usize::MAX, &mut *getter(engine, corpus))));
        done.store(true, Relaxed);
        mean(&times)
    })
}
