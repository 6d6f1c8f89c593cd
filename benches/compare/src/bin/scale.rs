//! Loads ever more keys into gzstore and RocksDB. Each phase is a process, so its memory is its
//! own.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gzstore::GzStore;
use gzstore_compare::engines::{Engine, ROWS};
use gzstore_compare::figures::{folder_bytes, median, seconds};
use gzstore_compare::measure::{clear, proc_number, warm};
use gzstore_compare::{small_record, target};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

fn put_range(engine: &dyn Engine, numbers: std::ops::Range<u64>) {
    for (key, value) in numbers.map(small_record) {
        engine.put_all(&mut std::iter::once((&key[..], &value[..])));
    }
}

fn mean_get_us(engine: &dyn Engine, keys: u64) -> f64 {
    let mut value = Vec::new();
    let mut get = |_| {
        let (key, expected) = small_record(fastrand::u64(..keys));
        let time = seconds(|| assert!(engine.get(&key, &mut value)));
        assert_eq!(value, expected);
        time
    };
    median((0..5).map(|_| (0..100_000).map(&mut get).sum::<f64>() * 10.0))
}

/// Runs one phase and prints its figure, then the peak of the Rust heap and of all private memory.
fn phase(name: &str, row: &str, keys: u64) {
    static PEAK_KIB: AtomicU64 = AtomicU64::new(0);
    let sample = || PEAK_KIB.fetch_max(proc_number("status", "RssAnon:") as u64, Relaxed);
    std::thread::spawn(move || std::iter::repeat_with(sample).for_each(|_| std::thread::sleep(Duration::from_millis(50))));
    let (folder, start) = (target().join("compared"), Instant::now());
    let engine: Box<dyn Engine> = match (name, row) {
        ("get" | "watch", "gzstore gzip") => Box::new(GzStore::open_read_only(&folder).unwrap()),
        _ => ROWS.iter().find(|(name, _)| *name == row).unwrap().1(&folder),
    };
    let figure = match name {
        "load" => {
            put_range(&*engine, 0..keys);
            engine.close();
            keys as f64 / 1e3 / start.elapsed().as_secs_f64()
        }
        "settle" => seconds(|| engine.settle()),
        "get" | "watch" => mean_get_us(&*engine, keys),
        "open" => start.elapsed().as_secs_f64() * 1e3,
        _ => {
            put_range(&*engine, keys..keys + 200_000);
            std::process::exit(0)
        }
    };
    sample();
    println!("{figure} {} {}", HEAP.peak_usage_as_mb(), PEAK_KIB.load(Relaxed) / 1024);
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [flag, name, row, keys] = &arguments[..]
        && flag == "--phase"
    {
        return phase(name, row, keys.parse().unwrap());
    }
    let sizes = Vec::from_iter(arguments.iter().map(|keys| keys.parse::<u64>().expect("a number of keys")));
    println!("| | keys | load, thousand/s | get µs | open ms | open after a kill ms | writer MiB | reader MiB | bytes a key | index bytes a key |");
    println!("|---|{}", "--:|".repeat(9));
    for keys in if sizes.is_empty() { vec![500_000, 5_000_000, 50_000_000] } else { sizes } {
        for row in ["gzstore gzip", "RocksDB zstd"] {
            let (folder, ours) = (target().join("compared"), row.starts_with("gzstore"));
            let run = |name: &str| -> Vec<f64> {
                let output = Command::new(std::env::current_exe().unwrap()).args(["--phase", name, row, &keys.to_string()]).output().unwrap();
                assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                String::from_utf8_lossy(&output.stdout).split_whitespace().map(|number| number.parse().unwrap()).collect()
            };
            clear(&folder);
            let load = run("load");
            run("settle");
            let [bytes, index_bytes] = [folder.clone(), folder.join("index")].map(|path| folder_bytes(&path) as f64 / keys as f64);
            warm(&folder);
            let (get, open) = (run("get"), median((0..5).map(|_| run("open")[0])));
            // A reader needs the most memory while journals exist.
            let mut reader = get.clone();
            let killed = median((0..3).map(|attempt| {
                run("kill");
                if ours && attempt == 0 {
                    reader = run("watch");
                }
                run("open")[0]
            }));
            let memory = |phase: &[f64]| if ours { format!("{:.0} (heap {:.1})", phase[2], phase[1]) } else { format!("{:.0}", phase[2]) };
            let index = if ours { format!("{index_bytes:.1}") } else { String::new() };
            println!("| {row} | {keys} | {:.0} | {:.1} | {open:.1} | {killed:.0} | {} | {} | {bytes:.1} | {index} |", load[0], get[0], memory(&load), memory(&reader));
            clear(&folder);
        }
    }
}
