//! Time and heap of bulk work: gigabytes of JSON files, a folder of pages, and one 5 GiB value.
//!
//! Needs the corpora of `benches/prepare.sh`, Python, and 10 GB of disk.

#[path = "support/corpus.rs"]
mod corpus;
#[path = "support/figures.rs"]
mod figures;

use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

use corpus::Corpus;
use figures::{folder_bytes, median, seconds};
use gzstore::GzStore;
use gzstore::pipeline::{Files, Pipeline, Source};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// The seconds that `work` takes with an empty folder, and the MiB by which it grows the heap.
fn measure(work: impl FnOnce(&Path)) -> (f64, f32) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    Command::new("sync").status().unwrap();
    let before = HEAP.current_usage_as_mb();
    HEAP.reset_peak_usage();
    (seconds(|| work(folder.path())), HEAP.peak_usage_as_mb() - before)
}

fn ingest(source: &Path, path: &Path, minify: bool) {
    let store = GzStore::open(path).unwrap();
    let pipeline = Pipeline::new(Source::files(Files::new(source)).unwrap());
    let pipeline = if minify {
        pipeline.transform(|record| Ok(vec![record.minify_json()?]))
    } else {
        pipeline
    };
    assert_eq!(pipeline.run(&store).unwrap().rejected, 0);
    store.close().unwrap();
}

/// Pretty-printed files of 50 package records each, 500 MB to a folder.
fn write_json_files(corpora: &Path, source: &Path) {
    let records = Corpus::records(corpora).records;
    let document = |group: &[(Vec<u8>, Vec<u8>)]| {
        let values = group.iter().map(|(_, json)| serde_json::from_slice(json).unwrap());
        serde_json::to_vec_pretty(&serde_json::Value::Array(values.collect())).unwrap()
    };
    let documents = Vec::from_iter(records[..records.len() / 10].chunks(50).map(document));
    let mut documents = documents.iter().cycle().enumerate();
    for folder in (0..10).map(|number| source.join(number.to_string())) {
        std::fs::create_dir(&folder).unwrap();
        let mut bytes = 0;
        while let Some((number, document)) = documents.next().filter(|_| bytes < 500_000_000) {
            std::fs::write(folder.join(format!("{number}.json")), document).unwrap();
            bytes += document.len();
        }
    }
}

fn json_files(corpora: &Path) {
    let source = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    write_json_files(corpora, source.path());
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/baseline.py");
    println!(
        "| JSON files | gzstore s | s for each GB | heap MiB | Python s | faster by |\n|--:|--:|--:|--:|--:|--:|"
    );
    for folder in [source.path().join("0"), source.path().into()] {
        let gigabytes = folder_bytes(&folder) as f64 / 1e9;
        let baseline = |path: &Path| {
            let status = Command::new("python3").args([&script, &folder, path]).status();
            assert!(status.unwrap().success());
        };
        let rounds =
            [(); 3].map(|()| (measure(|path| ingest(&folder, path, true)), measure(baseline).0));
        let time = median(rounds.iter().map(|((time, _), _)| *time));
        let heap = rounds.iter().map(|((_, heap), _)| *heap).fold(0.0, f32::max);
        let python = median(rounds.iter().map(|(_, python)| *python));
        println!(
            "| {gigabytes:.1} GB | {time:.1} | {:.1} | {heap:.0} | {python:.1} | {:.1}× |",
            time / gigabytes,
            python / time
        );
    }
}

fn pages_folder(corpora: &Path) {
    let pages = Corpus::pages(corpora);
    let put_loop = |path: &Path| {
        let store = GzStore::open(path).unwrap();
        pages.records.iter().for_each(|(key, value)| store.put(key, value).unwrap());
        store.close().unwrap();
    };
    let share = median((0..5).map(|_| {
        measure(put_loop).0 / measure(|path| ingest(&corpora.join("pages"), path, false)).0
    }));
    let (name, megabytes) = (&pages.name, pages.bytes() as f64 / 1e6);
    println!(
        "\nThe {name} folder, {megabytes:.0} MB, ingests at {:.0}% of the put loop's speed",
        100.0 * share
    );

    // Half pages and half noise, over and over.
    let mut piece =
        Vec::from_iter(pages.records.iter().flat_map(|(_, page)| page).copied().take(8 << 20));
    piece.extend(std::iter::repeat_with(|| fastrand::u8(..)).take(8 << 20));
    let (time, heap) = measure(|path| {
        let store = GzStore::open(path).unwrap();
        let source = (0..320).fold(Box::new(io::empty()) as Box<dyn Read>, |rest, _| {
            Box::new(piece.as_slice().chain(rest))
        });
        assert_eq!(store.put_from("value", source).unwrap(), 5 << 30);
        let mut reader = store.reader("value").unwrap().unwrap();
        let mut buffer = vec![0; 1 << 20];
        for expected in piece.chunks(buffer.len()).cycle().take(5 << 10) {
            reader.read_exact(&mut buffer).unwrap();
            assert!(buffer == expected);
        }
    });
    println!("A 5 GiB value goes in and out in {time:.0} s and {heap:.0} MiB of heap");
}

fn main() {
    let corpora = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/corpora");
    json_files(&corpora);
    pages_folder(&corpora);
}
